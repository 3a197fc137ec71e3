"""Which axes of a task's variables are those of a regular grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.contracts import Shapes, Task
from locum.errors import LocumError
from locum.ragged import VARIES

SHORTEST_AXIS = 8  # a shorter one holds channels
MOST_SCALARS = 64  # in a variable that does not lie on the grid
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """Each field has the grid's axes from `first_axis[name]` on. Its other axes, such as time, count as channels."""

    dimensions: int
    first_axis: Mapping[str, int]

    @classmethod
    def of(cls, task: Task) -> "Layout | None":
        """The grid is the part of the largest variable's shape that most variables share."""
        shapes = {**task.inputs, **task.outputs}
        largest = max(shapes.values(), key=_size)
        parts = [largest[first : first + axes] for axes in (3, 2, 1) for first in range(len(largest) - axes + 1)]
        grids = [part for part in parts if all(length == VARIES or length >= SHORTEST_AXIS for length in part)]
        if not grids:
            return None
        grid = max(grids, key=lambda grid: (len(_found(grid, shapes)), _size(grid)))
        first_axis = _found(grid, shapes)
        if any(_size(shape) > MOST_SCALARS for name, shape in shapes.items() if name not in first_axis):
            return None
        return cls(len(grid), first_axis)

    def resolution(self, name: str, shape: Shape) -> Shape:
        """The lengths of the grid's axes, given the shape of one row of a field."""
        lengths = tuple(shape[self.first_axis[name] :][: self.dimensions])
        if len(lengths) < self.dimensions or min(lengths) < 2:
            raise LocumError(f"A row of {name!r} has shape {shape}, which is no grid of {self.dimensions} dimensions.")
        return lengths

    def other_axes(self, name: str, shape: Shape) -> Shape:
        first = self.first_axis[name]
        return shape[:first] + shape[first + self.dimensions :]

    def matrix(self, name: str, row: ndarray) -> ndarray:
        """One row of a field, shaped (point, channel)."""
        before = math.prod(row.shape[: self.first_axis[name]])
        points = math.prod(self.resolution(name, row.shape))
        return row.reshape(before, points, -1).swapaxes(0, 1).reshape(points, -1)

    def row(self, name: str, matrix: ndarray, resolution: Shape, other_axes: Shape) -> ndarray:
        """Undo `matrix`."""
        before, after = other_axes[: self.first_axis[name]], other_axes[self.first_axis[name] :]
        values = np.swapaxes(matrix.reshape(len(matrix), math.prod(before), -1), 0, 1)
        return values.reshape(*before, *resolution, *after)


def _size(shape: Shape) -> int:
    return math.prod(2**20 if length == VARIES else length for length in shape)


def _found(grid: Shape, shapes: Shapes) -> dict[str, int]:
    """Where the grid starts in each shape that holds it. Of two places the later wins, as time usually comes first."""
    return {
        name: first
        for name, shape in shapes.items()
        for first in range(len(shape))
        if shape[first : first + len(grid)] == grid
    }
