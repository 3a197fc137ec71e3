"""A row's mesh, and the inputs in which it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.errors import LocumError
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

    @classmethod
    def cloud(cls, points: ndarray) -> "Geometry":
        """Points with no cells between them."""
        return cls(points, np.empty(0, np.uint8), np.empty(0, np.int32), np.empty(0, np.int32))

    def check(self, where: str) -> None:
        """Refuse a mesh whose parts do not fit together. `where` names it in the message."""
        nodes = self.cell_nodes
        if self.points.ndim != 2 or self.points.shape[1] not in (2, 3) or not len(self.points):
            raise LocumError(f"{where} has points of shape {self.points.shape}. Give each point 2 or 3 coordinates.")
        if not np.isfinite(self.points).all():
            raise LocumError(f"{where} has a point whose coordinates are not finite.")
        if len(self.cell_types) != len(self.cell_sizes) or self.cell_sizes.sum() != len(nodes):
            raise LocumError(f"{where} has cell types, sizes and nodes that do not add up.")
        if len(nodes) and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= len(self.points)):
            raise LocumError(f"{where} has a cell with a node that is not among its points, which count from 0.")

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
