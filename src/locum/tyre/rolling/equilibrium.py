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
MOST_ITERATIONS = 80
MARGIN = 12  # edges beyond the last that touches: the projected traction decays 3.7-fold along each
SLACK = 3
_NO_LOADS = np.zeros(0)


class Inverted(NoEquilibrium):
    """The iteration kept turning a triangle inside out."""


class State(NamedTuple):
    deflection: ndarray  # [node]: displacement from the rigid motion, in the hub's axes, as x + iy
    traction: ndarray  # [contact vertex], in the world's axes


class Pose(NamedTuple):
    """Where the rim puts a rigid tyre."""

    spin: complex  # from the hub's axes to the world's
    offsets: ndarray  # [contact node]: slip + i gap


class Body:
    """The compiled operators of one mesh and material."""

    def __init__(self, mesh: Mesh, pattern: Pattern, material: MooneyRivlin) -> None:
        self.mesh, self.pattern = mesh, pattern
        self._tables = mesh.cells.astype(np.uint32), mesh.slopes, mesh.weights, tuple(material)
        self._reduction = pattern.basis.T.tocsr()
        self.undeformed = self.factors(np.zeros((len(mesh.points), 2)))

    def force(self, deflection: ndarray) -> ndarray | None:
        """[unknown, 2], or None if a triangle is inverted."""
        force = np.empty_like(deflection)
        return self._reduction @ force if rubber.internal_force(*self._tables, deflection, force) else None

    def factors(self, deflection: ndarray) -> Factors:
        blocks = np.empty((len(self.mesh.cells), 6, 6, 4))
        rubber.tangent(*self._tables, deflection, blocks)
        return Factors(self.pattern, blocks)


class Equilibrium:
    """Solves steps one after another, keeping the factors and the footprint for as long as they serve."""

    def __init__(self, body: Body, friction: float) -> None:
        self._body, self._friction = body, friction
        self._mixer = Mixer(body.mesh.points.size)
        self._footprint: Footprint | None = None
        self._margin = MARGIN
        self.iterations = self.factorisations = 0
        self.restart()

    def restart(self) -> None:
        """From the undeformed tangent, which is positive definite and so leads to the stable equilibrium."""
        self._factors, self._compliance, self._wasted = self._body.undeformed, None, -COLD

    def expire(self) -> None:
        """The next step is unlike the last, so it starts with a fresh tangent."""
        self._wasted = PATIENCE

    def solve(self, pose: Pose, guess: State, newton: bool = False) -> State:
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
        body, mixer = self._body, self._mixer
        offsets = pose.offsets[np.searchsorted(body.mesh.contact.nodes, footprint.boundary.nodes)]
        tolerance = TOLERANCE * max(-offsets.imag.min(), 1e-4 * body.mesh.radius)
        deflection, z = as_vectors(guess.deflection), as_vectors(guess.traction[footprint.places]).T.ravel()
        sound = contact = labels = None
        mixer.count = inversions = 0
        for iteration in range(MOST_ITERATIONS):
            x = body.force(deflection)
            if x is None:
                if inversions > 12:
                    raise Inverted
                deflection, inversions = (deflection + (0 if sound is None else sound)) / 2, inversions + 1
                mixer.count = 0
                continue
            sound = deflection
            self.iterations += 1
            self._wasted += iteration >= FREE
            if newton or self._wasted >= PATIENCE:
                self._factors, self._compliance, self._wasted = body.factors(deflection), None, 0
                self.factorisations += 1
                contact, mixer.count = None, 0
            if contact is None:
                if self._compliance is None:
                    self._compliance = footprint.compliance(self._factors)
                contact = Contact(footprint.patch, in_world_axes(self._compliance, pose.spin), self._friction)

            # x is minus the correction. The ground needs it only on the footprint, before the traction is known.
            self._factors.forward(x, body.pattern.everything)
            work = x.copy()
            self._factors.backward(work, footprint.reach)
            unloaded = as_complex(deflection[footprint.boundary.nodes] - work[footprint.unknowns])
            slip_and_gap = as_vectors(offsets + pose.spin * unloaded).T
            if labels is None:
                labels = contact.labels(z, slip_and_gap)
            z, labels = contact.solve(labels, slip_and_gap, _NO_LOADS)
            traction = as_complex(z.reshape(2, -1).T)
            work.fill(0)
            work[footprint.unknowns] = footprint.load @ as_vectors(traction / pose.spin)
            self._factors.forward(work, footprint.reach)
            work -= x
            self._factors.backward(work, body.pattern.everything)
            correction = body.pattern.basis @ work

            size = max(correction.max(), -correction.min())
            if DEBUG: print(f"{size:.0e}", end="*" if not self._wasted and not mixer.count else " ")
            if size <= tolerance:
                whole = np.zeros_like(guess.traction)
                whole[footprint.places] = traction
                return State(as_complex(deflection + correction), whole)
            if not size < body.mesh.radius:
                break
            deflection = mixer.mixed(deflection, correction)
        raise Inverted if inversions else NoEquilibrium

PATIENCE, FREE, COLD, DEBUG = 12, 3, 12, False
