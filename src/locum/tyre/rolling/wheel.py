"""The rolling tyre: Mooney-Rivlin rubber on a rim that turns and travels at a fixed height."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.errors import LocumError
from locum.tyre import parameters
from locum.tyre.contact import NoEquilibrium
from locum.tyre.elements import as_vectors
from locum.tyre.materials import MooneyRivlin
from locum.tyre.mesh import Mesh
from locum.tyre.mesh_files import MeshSource, read_mesh
from locum.tyre.motion import rigid_displacement
from locum.tyre.rolling.equilibrium import Body, Equilibrium, Inverted, State
from locum.tyre.rolling.factors import Pattern
from locum.tyre.rolling.footprint import Pose
from locum.tyre.solution import Solution, Status
from locum.tyre.symmetry import Tread

MOST_ANGLE = 1e6
SLIDING_ANGLE = 1.0  # radians. Beyond it, friction without memory slides everywhere.
FAR = 0.2  # radians; the last step is a worse guess than rest
NEAR = 0.03  # radians; extrapolating helps
SUSPECT = 0.75  # of the last step's least J
SMALLEST_STRIDE = 1 / 16
Poses = Callable[[float, float], Pose]


class Step(NamedTuple):
    """A solved step, in the numbering of its own `turns`."""

    turns: int
    phase: float
    state: State


@lru_cache(maxsize=2)
def _prepared(mesh: Mesh) -> tuple[Pattern, Tread]:
    return Pattern(mesh), Tread(mesh)


class RollingWheel:
    """A Mooney-Rivlin tyre in plane strain, whose rim turns clockwise and travels at a fixed height.

    The defaults are LIPS's problem, whose rubber has no volume penalty and whose friction has no memory. For the
    physical one, give a `bulk` modulus and `incremental=True`.

    Args:
        mesh: A built-in name, a file or a `Mesh`; see `read_mesh`.
        c1: The first Mooney-Rivlin constant, a stress.
        c2: The second.
        bulk: The bulk modulus. Rubber's is 100 times `c1` or more.
        friction: Coulomb's coefficient.
        omega: The rim's angular speed, in radians for each unit of time.
        drop: How far the rim is held below its unloaded height.
        incremental: Measure slip from the previous step, and not from the start.
    """

    def __init__(
        self,
        mesh: MeshSource = "tread_fine",
        c1: float = 1.0,
        c2: float = 1.0,
        bulk: float = 0.0,
        friction: float = 0.6,
        omega: float = 150.0,
        drop: float = 1.0,
        incremental: bool = False,
    ) -> None:
        given = {"c1": c1, "c2": c2, "bulk": bulk, "friction": friction, "omega": omega, "drop": drop}
        *moduli, self.friction, self.omega, self.drop = (parameters.number(*item) for item in given.items())
        if np.ndim(incremental) or incremental not in (True, False):
            raise LocumError(f"incremental must be True or False, not {incremental!r}.")
        self.material, self.incremental = MooneyRivlin(*moduli), bool(incremental)
        self.mesh = read_mesh(mesh)
        parameters.check_rolling(self.mesh, self.material.c1, self.material.c2, self.drop)
        pattern, self.tread = _prepared(self.mesh)
        self._body = Body(self.mesh, pattern, self.material)
        self._rest = State(0 * self.mesh.arms, 0 * self.mesh.arms[self.mesh.contact.vertices])

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in ("friction", "omega", "drop", "incremental")}
        settings = ", ".join(f"{name}={value}" for name, value in (self.material._asdict() | given).items())
        return f"<RollingWheel with {settings} on {self.mesh!r}>"

    def solve(self, time: Any) -> Solution:
        """One row for each `time`. With `incremental`, they are the steps of one journey and must rise."""
        time, mesh = parameters.column("time", time), self.mesh
        if self.incremental and (late := np.flatnonzero(np.diff(time) <= 0)).size:
            raise LocumError(
                f"time is {time[late[0] + 1]:g} in row {late[0] + 1}, after {time[late[0]]:g}. "
                "With incremental=True each step starts from the one before, so times must rise."
            )
        angles = self.omega * time
        if abs(angles).max(initial=0) > MOST_ANGLE:
            raise LocumError(
                f"time is {time.max():g}, by when the wheel has turned over {MOST_ANGLE:g} radians and rounding hides "
                "its deformation. Give an earlier time, or a smaller omega."
            )
        parameters.check_tread(mesh, angles, self.drop)
        field = parameters.empty_displacement(len(time), len(mesh.points))
        traction, status = np.zeros((len(time), len(mesh.contact.vertices), 2)), np.zeros(len(time), np.int8)
        solver = Equilibrium(self._body, self.friction)
        for rows, by_phase in self._routes(angles):
            past: list[Step] = []
            for row in rows:
                origin = field[row - 1, :, 0] if self.incremental and row else np.zeros(len(mesh.points))
                turns, phase = self.tread.split(angles[row])
                if past and turns != past[-1].turns and not by_phase:
                    past = [self._renumbered(step, turns) for step in past]
                    solver.expire()
                nodes = self.tread.nodes(turns)
                try:
                    pose = partial(self._pose, nodes[mesh.contact.nodes], origin, angles[row], phase)
                    state = _next_state(solver, pose, phase, past, self._rest)
                except NoEquilibrium as failure:
                    status[row], past = Status.INVERTED if isinstance(failure, Inverted) else Status.DIVERGED, []
                    if self.incremental:
                        status[row + 1 :] = Status.DIVERGED
                        break
                    continue
                past = [*past[-1:], Step(turns, phase, state)]
                displacement = rigid_displacement(mesh, angles[row], self.drop)
                displacement[nodes] += np.exp(-1j * phase) * state.deflection
                field[row] = as_vectors(displacement)
                traction[row, self.tread.vertices(nodes)] = as_vectors(state.traction)
        return Solution(mesh, self.material, field, traction, status)

    def _pose(self, nodes: ndarray, origin: ndarray, angle: float, phase: float, back: float, lift: float) -> Pose:
        """The rigid tyre at `angle`, but turned `back` by an angle and with a share of its drop undone."""
        rigid = rigid_displacement(self.mesh, angle - back, self.drop, nodes)
        height = self.mesh.points[nodes, 1] - self.mesh.ground + lift * self.drop
        return Pose(np.exp(-1j * (phase - back)), rigid - origin[nodes] + 1j * height)

    def _routes(self, angles: ndarray) -> Iterator[tuple[ndarray, bool]]:
        """Rows in the order that makes each most like the last, and whether that is the order of phase.

        A tyre that slides everywhere repeats with its tread. The order only shapes the guesses: every step solves
        its own equations.
        """
        order = np.argsort(abs(angles), kind="stable")
        sliding = (abs(angles[order]) >= SLIDING_ANGLE) & (not self.incremental)
        yield order[~sliding], False
        yield order[sliding][np.argsort(self.tread.split(angles[order[sliding]])[1], kind="stable")], True

    def _renumbered(self, step: Step, turns: int) -> Step:
        shift = turns - step.turns
        nodes, angle = self.tread.nodes(shift), shift * self.tread.pitch
        deflection, traction, least_volume = step.state
        state = State(deflection[nodes] * np.exp(-1j * angle), traction[self.tread.vertices(nodes)], least_volume)
        return Step(turns, step.phase - angle, state)


def _next_state(solver: Equilibrium, pose: Poses, phase: float, past: list[Step], rest: State) -> State:
    """Onward from the last step if it is near, or else from rest. Both fall back on Newton's method, in stages.

    Equilibria are not unique. When a triangle is suddenly much more squeezed, the milder of the two ways wins.
    """
    if past and abs(turn := phase - past[-1].phase) < FAR:
        if abs(turn) > NEAR:
            solver.restart()
        with suppress(NoEquilibrium):
            state = _onward(solver, pose, turn, _extrapolated(past, phase), past[-1].state)
            if state.least_volume < SUSPECT * past[-1].state.least_volume:
                with suppress(NoEquilibrium):
                    state = max(_from_rest(solver, pose, rest), state, key=lambda state: state.least_volume)
            return state
    return _from_rest(solver, pose, rest)


def _onward(solver: Equilibrium, pose: Poses, turn: float, guess: State, last: State) -> State:
    with suppress(NoEquilibrium):
        return solver.solve(pose(0, 0), guess)
    return _in_stages(solver, lambda left: pose(left * turn, 0), last)


def _from_rest(solver: Equilibrium, pose: Poses, rest: State) -> State:
    solver.restart()
    with suppress(NoEquilibrium):
        return solver.solve(pose(0, 0), rest)
    return _in_stages(solver, lambda left: pose(0, left), rest)


def _in_stages(solver: Equilibrium, pose: Callable[[float], Pose], state: State) -> State:
    """From the equilibrium at `pose(1)` to that at `pose(0)`, halving the stride at each failure."""
    left = stride = 1.0
    while left > 0:
        try:
            state = solver.solve(pose(left - stride), state, newton=True)
            left -= stride
        except NoEquilibrium:
            stride /= 2
            if stride < SMALLEST_STRIDE:
                raise
    return state


def _extrapolated(past: list[Step], phase: float) -> State:
    """Along the line through the last two steps, when they are near enough for that to help."""
    last = past[-1]
    if len(past) < 2 or not 0 < abs(last.phase - past[-2].phase) < NEAR:
        return last.state
    lead = np.clip((phase - last.phase) / (last.phase - past[-2].phase), 0, 10)
    return State(*(now + lead * (now - before) for now, before in zip(last.state[:2], past[-2].state[:2], strict=True)))
