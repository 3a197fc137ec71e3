"""One step of the rolling tyre.

In the hub's frame the stiffness K changes little from step to step, so one factorisation serves many. Iterate

    w <- w + K⁻¹ (B t - f(w))

where f is the internal force, and t solves the contact problem for the updated w.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.tyre.contact import Contact, NoEquilibrium
from locum.tyre.elements import as_complex, as_vectors
from locum.tyre.materials import MooneyRivlin
from locum.tyre.mesh import Mesh
from locum.tyre.rolling import rubber
from locum.tyre.rolling.factors import Factors, Pattern
from locum.tyre.rolling.footprint import Footprint, in_world_axes
from locum.tyre.rolling.mixing import Mixer

TOLERANCE = 1e-7  # of the last correction, as a share of the drop
MOST_ITERATIONS, MOST_NEWTON_ITERATIONS, MOST_HALVINGS = 60, 16, 6
# A tangent costs about as much as PATIENCE iterations. It is renewed once its age has cost that many.
PATIENCE, FREE_ITERATIONS = 12, 3
CLOSE = 0.01  # of the drop
MARGIN = 12  # edges beyond the last that touches: the projected traction decays 3.7-fold along each
SLACK = 3
_NO_LOADS = np.zeros(0)


class Inverted(NoEquilibrium):
    """The iteration kept turning a triangle inside out."""


class State(NamedTuple):
    deflection: ndarray  # [node]: displacement from the rigid motion, in the hub's axes, as x + iy
    traction: ndarray  # [contact vertex], in the world's axes
    least_volume: float = 1.0  # J


class Pose(NamedTuple):
    """Where the rim puts a rigid tyre."""

    spin: complex  # from the hub's axes to the world's
    offsets: ndarray  # [contact node]: slip + i gap


class Body:
    """The compiled operators of one mesh and material."""

    def __init__(self, mesh: Mesh, pattern: Pattern, material: MooneyRivlin) -> None:
        self.mesh, self.pattern = mesh, pattern
        self._tables = rubber.tables(mesh, material)
        self._reduction = pattern.basis.T.tocsr()
        self.undeformed = self.factors(np.zeros_like(mesh.points), np.zeros_like(mesh.points))

    def force(self, deflection: ndarray) -> tuple[ndarray, float]:
        """[unknown, 2], and the least J. If that is 0, a triangle is inverted and the force means nothing."""
        force = np.empty_like(deflection)
        least = rubber.internal_force(*self._tables, deflection, force)
        return self._reduction @ force, least

    def factors(self, deflection: ndarray, move: ndarray) -> Factors:
        return Factors(self.pattern, rubber.tangent(*self._tables, deflection, move))


class Equilibrium:
    """Solves steps one after another, keeping the factors and the footprint for as long as they serve."""

    def __init__(self, body: Body, friction: float) -> None:
        self._body, self._friction = body, friction
        self._mixer = Mixer(body.mesh.points.size)
        self._footprint: Footprint | None = None
        self._margin = MARGIN
        self.restart()

    def restart(self) -> None:
        """From the undeformed tangent, which is positive definite and so leads to the stable equilibrium."""
        self._use(self._body.undeformed)

    def expire(self) -> None:
        """The next step is unlike the last, so its tangent is renewed as soon as may be."""
        self._credit = 0

    def _use(self, factors: Factors) -> None:
        self._factors, self._credit, self._mixer.count = factors, PATIENCE, 0
        self._compliance: ndarray | None = None

    def solve(self, pose: Pose, guess: State, newton: bool = False) -> State:
        """With `newton`, every iteration has a fresh tangent."""
        contact = self._body.mesh.contact
        near = pose.offsets.imag[contact.edge_nodes].min(1) <= max(0, pose.offsets.imag.min())
        while True:
            needed = contact.widened(near, self._margin)
            if self._footprint is None or (needed & ~self._footprint.chosen).any():
                self._footprint = Footprint(self._body.mesh, self._body.pattern, contact.widened(needed, SLACK))
                self._compliance = None
            footprint = self._footprint
            guess = self._iterate(footprint, pose, guess, newton)
            gaps = (pose.offsets + pose.spin * guess.deflection[contact.nodes]).imag
            missed = (gaps[contact.edge_nodes].min(1) < 0) & ~footprint.chosen
            traction = abs(guess.traction[footprint.places])
            if not missed.any() and traction[footprint.cut_ends].max(initial=0) <= TOLERANCE * traction.max():
                return guess
            near, self._margin = near | missed, self._margin + SLACK

    def _iterate(self, footprint: Footprint, pose: Pose, guess: State, newton: bool) -> State:
        body, offsets = self._body, pose.offsets[footprint.nodes]
        depth = max(-offsets.imag.min(), 1e-4 * body.mesh.radius)
        deflection, z = as_vectors(guess.deflection), as_vectors(guess.traction[footprint.places]).T.ravel()
        sound, contact, labels, sizes = deflection, None, None, []
        self._mixer.count = 0
        for iteration in range(MOST_NEWTON_ITERATIONS if newton else MOST_ITERATIONS):
            for _ in range(MOST_HALVINGS):
                force, least_volume = body.force(deflection)
                if least_volume:
                    break
                deflection, self._mixer.count = (deflection + sound) / 2, 0
            else:
                raise Inverted
            self._credit -= iteration >= FREE_ITERATIONS
            # Far from equilibrium, a tangent can point to a branch on which the corner of a groove collapses.
            is_close = bool(sizes) and sizes[-1] < CLOSE * depth
            if newton or self._credit <= (0 if is_close else -2 * PATIENCE):
                self._use(body.factors(deflection, deflection - sound))
            if contact is None or self._compliance is None:
                if self._compliance is None:
                    self._compliance = footprint.compliance(self._factors)
                contact = Contact(footprint.patch, in_world_axes(self._compliance, pose.spin), self._friction)

            # The ground needs the free motion only on the footprint, and its answer touches only that reach.
            self._factors.forward(force, body.pattern.everything)
            work = force.copy()
            self._factors.backward(work, footprint.reach)
            unloaded = as_complex(deflection[footprint.boundary.nodes] - work[footprint.unknowns])
            slip_and_gap = as_vectors(offsets + pose.spin * unloaded).T
            labels = contact.labels(z, slip_and_gap) if labels is None else labels
            z, labels = contact.solve(labels, slip_and_gap, _NO_LOADS)
            traction = as_complex(z.reshape(2, -1).T)
            work.fill(0)
            work[footprint.unknowns] = footprint.load @ as_vectors(traction / pose.spin)
            self._factors.forward(work, footprint.reach)
            work -= force
            self._factors.backward(work, body.pattern.everything)
            correction = body.pattern.basis @ work

            sizes.append(max(correction.max(), -correction.min()))
            if sizes[-1] <= TOLERANCE * depth:
                whole = np.zeros_like(guess.traction)
                whole[footprint.places] = traction
                return State(as_complex(deflection + correction), whole, least_volume)
            if not sizes[-1] <= 2 * max(sizes[0], depth):
                break
            sound, deflection = deflection, self._mixer.mixed(deflection, correction)
        raise NoEquilibrium if body.force(deflection + correction)[1] else Inverted
