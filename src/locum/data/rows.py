"""Some rows of a stored variable, read only when they are asked for."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.mixins import NDArrayOperatorsMixin

from locum.data.arrays import BATCH_BYTES, ArrayFile
from locum.data.ragged_files import RaggedFile


class Rows(NDArrayOperatorsMixin):
    """Indexing it by rows reads those alone. For anything else it reads the whole array, and acts as that."""

    def __init__(self, read: Callable[[ndarray], ndarray], count: int) -> None:
        """`read` takes an array of row numbers."""
        first = read(np.arange(min(1, count)))
        self._read, self.shape, self.dtype = read, (count, *first.shape[1:]), first.dtype

    @classmethod
    def of(cls, file: ArrayFile, chosen: ndarray | None = None) -> Any:
        """All of a file's rows, or those with the `chosen` numbers. Rows of different sizes come as a `Ragged`."""
        if isinstance(file, RaggedFile):
            return file.mapped() if chosen is None else file.mapped()[chosen]
        count = file.shape[0] if chosen is None else len(chosen)
        return cls(lambda rows: _gather(file, rows if chosen is None else chosen[rows]), count)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> ndarray:
        if isinstance(key, slice):
            return self._read(np.arange(*key.indices(len(self))))
        if isinstance(key, int | np.integer):
            return self._read(np.array([range(len(self))[key]]))[0]
        if isinstance(key, ndarray) and key.ndim == 1 and key.dtype.kind in "iu" and not (key < 0).any():
            return self._read(key)
        return self[:][key]

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        arrays = [operand[:] if isinstance(operand, Rows) else operand for operand in operands]
        return getattr(function, method)(*arrays, **options)


def _gather(file: ArrayFile, rows: ndarray) -> ndarray:
    """Read some rows. Mapped pages count as the process's memory, so each stretch of the file is mapped anew."""
    gathered = np.empty((len(rows), *file.shape[1:]), file.dtype)
    stretch = rows // max(1, BATCH_BYTES // max(1, file.row_bytes))
    for first, stop in pairwise([0, *np.flatnonzero(np.diff(stretch)) + 1, len(rows)]):
        gathered[first:stop] = file.mapped()[rows[first:stop]]
    return gathered
