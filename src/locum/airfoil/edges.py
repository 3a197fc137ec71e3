"""The edges of a plane mesh's cells, for integrals around cells and along the wall. Vectors are complex numbers."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.geometry import Geometry


def as_complex(vectors: ndarray) -> ndarray:
    return vectors[:, :2] @ np.array([1, 1j])


def dot(first: ndarray, second: ndarray) -> ndarray:
    return (first * second.conj()).real


def on_wall(velocity: ndarray) -> ndarray:
    """The nodes at which a solver's air is at rest."""
    return as_complex(velocity) == 0


class Edges(NamedTuple):
    """Each cell's own, so an inner edge comes twice.

    Attributes:
        nodes: Shaped (4, edge): the cell's node before the edge, the edge's two ends, and the node after it.
        normals: Out of the cell, and as long as the edge.
    """

    cells: ndarray
    nodes: ndarray
    normals: ndarray

    @classmethod
    def of(cls, mesh: Geometry) -> "Edges":
        cells = np.repeat(np.arange(len(mesh.cell_sizes)), mesh.cell_sizes)
        first = mesh.cell_offsets[cells]
        corners = np.arange(len(cells)) - first + np.arange(-1, 3)[:, None]
        nodes = mesh.cell_nodes[first + corners % mesh.cell_sizes[cells]]
        start, end = as_complex(mesh.points)[nodes[1:3]]
        turning = np.sign(np.bincount(cells, (start.conj() * end).imag))  # 1 if the cell runs anticlockwise
        return cls(cells, nodes, -1j * (end - start) * turning[cells])

    def means(self, at_nodes: ndarray) -> ndarray:
        return at_nodes[self.nodes[1:3]].mean(axis=0)

    def among(self, is_chosen: ndarray) -> "Edges":
        """Those with both ends at chosen nodes."""
        is_kept = is_chosen[self.nodes[1:3]].all(axis=0)
        return Edges(*(values[..., is_kept] for values in self))
