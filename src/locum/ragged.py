"""Rows of different sizes, such as one field on each case's own mesh."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from locum.errors import LocumError

VARIES = -1  # in a shape: an axis whose length differs from row to row
ONE_ROW_FIRST = "These rows differ in size. Index one row first, as in x[3][:, 0]."


class Ragged:
    """A variable whose rows differ in the lengths of their first axes. `x[3]` is an array, and `x[2:5]` a `Ragged`.

    Attributes:
        values: All rows end to end, shaped (entries, ...). An entry is one node, cell or pixel.
        sizes: The lengths of the axes that vary, shaped (rows, axes).
    """

    def __init__(self, values: ndarray, sizes: ArrayLike) -> None:
        lengths = np.asarray(sizes, np.int64)
        self.values, self.sizes = values, lengths[:, None] if lengths.ndim == 1 else lengths
        if self.offsets[-1] != len(values):
            raise LocumError(f"The rows' sizes add up to {self.offsets[-1]:,}, but there are {len(values):,} values.")

    @classmethod
    def of(cls, rows: Iterable[ArrayLike], axes: int = 1) -> "Ragged":
        """From one array for each row. Their first `axes` axes may differ in length, and the others must agree."""
        arrays = [np.asarray(row) for row in rows]
        if len({(array.ndim, array.shape[axes:]) for array in arrays}) != 1 or arrays[0].ndim < axes:
            shapes = sorted({array.shape for array in arrays})[:4]
            raise LocumError(f"Rows of shapes {shapes} do not fit together. Only the first {axes} axes may differ.")
        flat = [array.reshape(np.prod(array.shape[:axes]), *array.shape[axes:]) for array in arrays]
        return cls(np.concatenate(flat), [array.shape[:axes] for array in arrays])

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of all the parts, one part after another."""
        return cls(np.concatenate([part.values for part in parts]), np.concatenate([part.sizes for part in parts]))

    @cached_property
    def offsets(self) -> ndarray:
        """Row `i` is `values[offsets[i] : offsets[i + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.sizes.prod(axis=1))])

    @property
    def shape(self) -> tuple[int, ...]:
        """As an array's, with -1 for each axis that varies."""
        return (len(self), *[VARIES] * self.sizes.shape[1], *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def with_values(self, values: ndarray) -> "Ragged":
        """Other values at the same nodes, cells or pixels."""
        return Ragged(values, self.sizes)

    def copy(self) -> "Ragged":
        return self.with_values(np.array(self.values))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[ndarray]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer) -> ndarray: ...
    @overload
    def __getitem__(self, key: slice | ndarray | list) -> "Ragged": ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            row = range(len(self))[key]
            entries = self.values[self.offsets[row] : self.offsets[row + 1]]
            return entries.reshape(*self.sizes[row], *entries.shape[1:])
        if isinstance(key, tuple):
            raise LocumError(ONE_ROW_FIRST)
        rows = np.arange(len(self))[key]
        if len(rows) and (np.diff(rows) == 1).all():
            return Ragged(self.values[self.offsets[rows[0]] : self.offsets[rows[-1] + 1]], self.sizes[rows])
        chosen = [self.values[self.offsets[row] : self.offsets[row + 1]] for row in rows]
        return Ragged(np.concatenate([self.values[:0], *chosen]), self.sizes[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        """The rows as one array, if they happen to have one size."""
        if (self.sizes != self.sizes[:1]).any():
            raise LocumError("These rows differ in size, so they make no single array. Go through them one by one.")
        lengths = self.sizes[0] if len(self) else [0] * self.sizes.shape[1]
        return np.array(self.values[:], dtype, copy=copy).reshape(len(self), *lengths, *self.values.shape[1:])

    def __repr__(self) -> str:
        return f"<Ragged {self.shape} of {self.dtype}: {self.offsets[-1]:,} entries>"
