"""The part of the contact boundary that is near the ground. Only there is the dense contact problem solved."""

import numpy as np
from numpy import ndarray

from locum.tyre.boundary import Boundary
from locum.tyre.contact import Patch
from locum.tyre.elements import CONTACT_RULE
from locum.tyre.mesh import Mesh
from locum.tyre.rolling.factors import Factors, Pattern


class Footprint:
    def __init__(self, mesh: Mesh, pattern: Pattern, chosen: ndarray) -> None:
        self.chosen = chosen  # a mask of the contact edges
        self.boundary = boundary = Boundary(mesh.points, mesh.contact_edges[chosen], CONTACT_RULE)
        self.patch = Patch(boundary)
        self.unknowns = pattern.basis[boundary.nodes].indices  # off the rim, each node is one unknown
        self.reach = pattern.reach(self.unknowns)
        self.load = boundary.load.toarray()
        self.nodes = np.searchsorted(mesh.contact.nodes, boundary.nodes)  # as numbered in the whole boundary
        self.places = np.searchsorted(mesh.contact.vertices, boundary.vertices)
        self.cut_ends = np.isin(boundary.vertices, mesh.contact_edges[~chosen])

    def compliance(self, factors: Factors) -> ndarray:
        """[direction, node, direction, vertex], in the hub's axes."""
        nodes, vertices = self.load.shape
        loads = np.zeros((nodes, 2, 2, vertices))
        loads[:, 0, 0] = loads[:, 1, 1] = self.load
        moves = factors.compliance(self.unknowns, loads.reshape(nodes, 2, -1), self.reach)
        return np.ascontiguousarray(moves.reshape(loads.shape).swapaxes(0, 1))


def in_world_axes(compliance: ndarray, spin: complex) -> ndarray:
    """[direction, node, load]"""
    turn = np.array([[spin.real, -spin.imag], [spin.imag, spin.real]])
    turned = (turn @ compliance.reshape(2, -1)).reshape(compliance.shape)
    return (turn @ turned).reshape(2, compliance.shape[1], -1)
