"""A row's mesh, and the inputs in which it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.ragged import Ragged

POINTS, CELL_TYPES, CELL_SIZES, CELL_NODES = "points", "cell_types", "cell_sizes", "cell_nodes"
MESH_INPUTS = (POINTS, CELL_TYPES, CELL_SIZES, CELL_NODES)


@dataclass(frozen=True, eq=False)
class Geometry:
    """One row's mesh. A cloud of points has no cells.

    Attributes:
        points: Coordinates, shaped (node, 2) for a plane mesh and (node, 3) otherwise.
        cell_types: VTK's number for each cell's kind, such as 5 for a triangle and 12 for a hexahedron.
        cell_sizes: How many nodes each cell has.
        cell_nodes: Every cell's nodes, end to end, each cell's in VTK's order.
    """

    points: ndarray
    cell_types: ndarray
    cell_sizes: ndarray
    cell_nodes: ndarray

    @classmethod
    def of(cls, inputs: Fields, row: int) -> "Geometry":
        """The mesh of one row of a model's inputs."""
        return cls(*(np.asarray(inputs[name][row]) for name in MESH_INPUTS))

    @cached_property
    def cell_offsets(self) -> ndarray:
        """Cell `i` has the nodes `cell_nodes[cell_offsets[i] : cell_offsets[i + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.cell_sizes, dtype=np.int64)])

    def cell_means(self, at_points: ndarray) -> ndarray:
        """A field at the nodes, averaged over each cell. Of `points`, it gives the cells' centres."""
        sums = np.add.reduceat(at_points[self.cell_nodes], self.cell_offsets[:-1], dtype=float)
        return (sums.T / self.cell_sizes).T


def mesh_inputs(meshes: Sequence[Geometry]) -> dict[str, Any]:
    """The inputs that hold these meshes, one a row."""
    return {name: Ragged.of(getattr(mesh, name) for mesh in meshes) for name in MESH_INPUTS}
