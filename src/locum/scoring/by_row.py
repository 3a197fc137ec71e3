"""Each row's relative L2 error in the outputs that are fields, and the row in which they are worst."""

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.data.dataset import Dataset, Split
from locum.data.simple import SimpleUseCase
from locum.fields import copy_fields, take
from locum.ragged import VARIES
from locum.trust.rowwise import relative_l2

LISTED_ROWS = 1000  # a scorecard lists the errors of a split of up to this many
LEAST_PIXELS = 10  # along each axis of a regular grid


def grid_axes(shape: tuple[int, ...]) -> int:
    """How many of a shape's first axes are those of a regular grid. Any others hold channels."""
    return next((axis for axis, length in enumerate(shape) if VARIES != length < LEAST_PIXELS), len(shape))


class ByRow:
    """`names` are the fields: outputs whose rows differ in size, and a user's own grids of two or more axes."""

    def __init__(self, data: Dataset, split: Split, names: list[str]) -> None:
        is_own = isinstance(data.use_case, SimpleUseCase)
        shapes = {name: data.variables[name].shape for name in names if split.name != "train"}
        self.names = [name for name, shape in shapes.items() if VARIES in shape or (is_own and grid_axes(shape) > 1)]
        self._floor = data.benchmark.floors.mape
        self._parts: list[ndarray] = []
        self._rows, self._highest = 0, -1.0
        self.worst: tuple[int, Fields, Fields] | None = None  # its number, all that is stored, and the answers

    @np.errstate(all="ignore")
    def add(self, stored: Fields, predicted: Fields) -> None:
        if not self.names:
            return
        errors = np.array([relative_l2(predicted[name], stored[name], self._floor) for name in self.names])
        self._parts.append(np.where(np.isnan(errors), np.inf, errors))
        overall = self._parts[-1].mean(axis=0)
        if overall.max() > self._highest:
            row = int(overall.argmax())
            truth, answers = (copy_fields(take(fields, slice(row, row + 1))) for fields in (stored, predicted))
            self._highest, self.worst = overall[row], (self._rows + row, truth, answers)
        self._rows += len(overall)

    @property
    def errors(self) -> ndarray:
        """(fields, rows)."""
        return np.hstack(self._parts)

    def listed(self) -> dict[str, ndarray]:
        return dict(zip(self.names, self.errors, strict=True)) if 0 < self._rows <= LISTED_ROWS else {}
