"""The part of the contact boundary that is near the ground. Only there is the dense contact problem solved."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.tyre.boundary import Boundary
from locum.tyre.contact import Contact, Patch
from locum.tyre.elements import CONTACT_RULE, as_complex, as_vectors
from locum.tyre.mesh import Mesh
from locum.tyre.rolling.factors import Factors, Pattern


class Pose(NamedTuple):
    """Where the rim puts a rigid tyre."""

    spin: complex  # from the hub's axes to the world's
    offsets: ndarray  # [contact node]: slip + i gap


class Footprint:
    def __init__(self, mesh: Mesh, pattern: Pattern, chosen: ndarray) -> None:
        self.chosen = chosen  # a mask of the contact edges
        self.boundary = boundary = Boundary(mesh.points, mesh.contact_edges[chosen], CONTACT_RULE)
        self.patch = Patch(boundary)
        self.unknowns = pattern.basis[boundary.nodes].indices  # off the rim, each node is one unknown
        self.reach = pattern.reach(self.unknowns)
        self.load = boundary.load.toarray()
        self.nodes = np.searchsorted(mesh.contact.nodes, boundary.nodes)  # as numbered in the whole boundary
        self.vertices = np.searchsorted(mesh.contact.vertices, boundary.vertices)
        self.cut_ends = np.isin(boundary.vertices, mesh.contact_edges[~chosen])
        self._factors: Factors | None = None

    def compliance(self, factors: Factors, spin: complex) -> ndarray:
        """[direction, node, load] in the world's axes. That in the hub's axes is kept while the factors last."""
        nodes, vertices = self.load.shape
        if factors is not self._factors:
            loads = np.zeros((nodes, 2, 2, vertices))
            loads[:, 0, 0] = loads[:, 1, 1] = self.load
            moves = factors.compliance(self.unknowns, loads.reshape(nodes, 2, -1), self.reach)
            self._factors, self._in_hub = factors, moves.swapaxes(0, 1).reshape(2, -1)
        turn = np.array([[spin.real, -spin.imag], [spin.imag, spin.real]])
        return (turn @ (turn @ self._in_hub).reshape(2, nodes, 2, vertices)).reshape(2, nodes, -1)


class Ground:
    """The ground under a footprint during one step. Each of its answers starts from the labels of the last."""

    def __init__(self, footprint: Footprint, pose: Pose, friction: float, guess: ndarray) -> None:
        self._footprint, self._pose, self._friction, self._guess = footprint, pose, friction, guess
        self._z = as_vectors(guess[footprint.vertices]).T.ravel()
        self._labels: ndarray | None = None
        self._factors: Factors | None = None

    def correction(self, factors: Factors, deflection: ndarray, force: ndarray) -> ndarray:
        """[node, 2]: K⁻¹ (B t - force), with the traction t that the corrected tyre meets. It overwrites `force`.

        Between the two sweeps of one solve, the footprint's reach alone gives the motion without traction, and then
        takes in the traction.
        """
        footprint, spin, pattern = self._footprint, self._pose.spin, factors.pattern
        if factors is not self._factors:
            self._factors = factors
            self._contact = Contact(footprint.patch, footprint.compliance(factors, spin), self._friction)
        factors.forward(force, pattern.everything)
        work = force.copy()
        factors.backward(work, footprint.reach)
        unloaded = as_complex(deflection[footprint.boundary.nodes] - work[footprint.unknowns])
        slip_and_gap = as_vectors(self._pose.offsets[footprint.nodes] + spin * unloaded).T
        labels = self._contact.labels(self._z, slip_and_gap) if self._labels is None else self._labels
        self._z, self._labels = self._contact.solve(labels, slip_and_gap, np.zeros(0))
        work.fill(0)
        work[footprint.unknowns] = footprint.load @ as_vectors(self.traction()[footprint.vertices] / spin)
        factors.forward(work, footprint.reach)
        work -= force
        factors.backward(work, pattern.everything)
        return pattern.basis @ work

    def traction(self) -> ndarray:
        """[contact vertex], as x + iy."""
        whole = np.zeros_like(self._guess)
        whole[self._footprint.vertices] = as_complex(self._z.reshape(2, -1).T)
        return whole
