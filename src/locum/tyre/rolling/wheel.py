"""The rolling tyre: Mooney-Rivlin rubber on a rim that turns and travels at a fixed height."""

from collections.abc import Iterator
from functools import lru_cache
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
from locum.tyre.rolling.equilibrium import Body, Equilibrium, Inverted, Pose, State
from locum.tyre.rolling.factors import Pattern
from locum.tyre.solution import Solution, Status
from locum.tyre.symmetry import Tread

SLIDING_ANGLE = 1.0  # radians. Beyond it, friction without memory slides everywhere.
SMALLEST_SHARE = 1 / 64  # of a step, when it has to be taken in pieces


class Step(NamedTuple):
    """A solved step, in the numbering of its own `turns`."""

    turns: int
    phase: float
    state: State


@lru_cache(maxsize=2)
def _prepared(mesh: Mesh) -> tuple[Pattern, Tread]:
    return Pattern(mesh), Tread(mesh)


class RollingWheel:
    """The defaults are LIPS's problem, whose rubber has no volume penalty and whose friction has no memory.

    For the physical one, give a `bulk` modulus, and `incremental=True` to measure slip from the previous step.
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
        parameters.check_rolling(self.mesh, self.material, self.drop)
        pattern, self.tread = _prepared(self.mesh)
        self._body = Body(self.mesh, pattern, self.material)

    def solve(self, time: Any) -> Solution:
        """One row for each time. With `incremental`, they are the steps of one journey and must rise."""
        time, mesh = parameters.column("time", time), self.mesh
        if self.incremental and (late := np.flatnonzero(np.diff(time) <= 0)).size:
            raise LocumError(
                f"time is {time[late[0] + 1]:g} in row {late[0] + 1}, after {time[late[0]]:g}. "
                "With incremental=True each step starts from the one before, so times must rise."
            )
        angles = self.omega * time
        field = parameters.empty_displacement(len(time), len(mesh.points))
        traction, status = np.zeros((len(time), len(mesh.contact.vertices), 2)), np.zeros(len(time), np.int8)
        self.solver = solver = Equilibrium(self._body, self.friction)
        for rows, by_phase in self._routes(angles):
            solver.restart()
            past: list[Step] = []
            for row in rows:
                origin = field[row - 1, :, 0] if self.incremental and row else np.zeros(len(mesh.points))
                turns, phase = self.tread.split(angles[row])
                if past and turns != past[-1].turns and not by_phase:
                    past = [self._renumbered(step, turns) for step in past]
                    solver.expire()
                nodes, spin = self.tread.nodes(turns), np.exp(-1j * phase)
                rigid = rigid_displacement(mesh, angles[row], self.drop)
                near = nodes[mesh.contact.nodes]
                pose = Pose(spin, rigid[near] - origin[near] + 1j * (mesh.points[near, 1] - mesh.ground))
                try:
                    state = self._step(solver, pose, phase, past)
                except NoEquilibrium as failure:
                    status[row] = Status.INVERTED if isinstance(failure, Inverted) else Status.DIVERGED
                    if self.incremental:
                        status[row + 1 :] = Status.DIVERGED
                        break
                    past = []
                    solver.restart()
                    continue
                past = [*past[-2:], Step(turns, phase, state)]
                rigid[nodes] += spin * state.deflection
                field[row], traction[row, self.tread.vertices(nodes)] = as_vectors(rigid), as_vectors(state.traction)
        return Solution(mesh, self.material, field, traction, status)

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
        state = State(step.state.deflection[nodes] * np.exp(-1j * angle), step.state.traction[self.tread.vertices(nodes)])
        return Step(turns, step.phase - angle, state)

    def _rest(self) -> State:
        return State(np.zeros(len(self.mesh.points), complex), np.zeros(len(self.mesh.contact.vertices), complex))

    def _step(self, solver: Equilibrium, pose: Pose, phase: float, past: list[Step]) -> State:
        if past and abs(phase - past[-1].phase) < FAR:
            try:
                return solver.solve(pose, _extrapolated(past, phase))
            except NoEquilibrium:
                if DEBUG: print("FAILED")
        return self._lowered(solver, pose)

    def _lowered(self, solver: Equilibrium, pose: Pose) -> State:
        """From rest: at once if that works, or else in stages from just above the ground."""
        depth = max(0.0, -pose.offsets.imag.min())
        state, done, share = self._rest(), 0.0, 1.0
        solver.restart()
        while done < 1:
            reached = min(1.0, done + share)
            try:
                state = solver.solve(pose._replace(offsets=pose.offsets + 1j * depth * (1 - reached)), state)
                done = reached
            except NoEquilibrium:
                if DEBUG: print("FAILED", reached)
                share /= 2
                if share < SMALLEST_SHARE:
                    raise
                solver.expire()
        return state


def _extrapolated(past: list[Step], phase: float) -> State:
    """Along the line through the last two steps, when they are near enough for that to help."""
    last = past[-1]
    if len(past) < 2 or not 0 < abs(last.phase - past[-2].phase) < NEAR:
        return last.state
    lead = np.clip((phase - last.phase) / (last.phase - past[-2].phase), 0, 10)
    return State(*(now + lead * (now - before) for now, before in zip(last.state, past[-2].state, strict=True)))

FAR, NEAR, DEBUG = 0.2, 0.03, False
