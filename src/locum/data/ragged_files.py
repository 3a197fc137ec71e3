"""Rows of different sizes on disk: `NAME.npy` holds them end to end, and `sizes/NAME.npy` holds their sizes."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum._support.folders import naming
from locum.data.arrays import ArrayFile, reserve
from locum.errors import LocumError
from locum.ragged import ONE_ROW_FIRST, VARIES, Ragged

SIZES = "sizes"


class StoredRagged(Ragged):
    """A `Ragged` that stays on disk. `x[3]` reads one row, and `x[2:5]` reads nothing yet. `copy()` reads it all."""

    def __init__(self, read: Callable[[int, int], ndarray], sizes: ndarray, starts: ndarray | None = None) -> None:
        """`read(start, stop)` gives those entries. Each row begins at its `starts`; by default they are end to end."""
        self._read, self.sizes = read, sizes
        self._starts = self.offsets[:-1] if starts is None else starts

    @cached_property
    def values(self) -> ndarray:  # type: ignore[override]
        return self._read_all()

    @cached_property
    def _no_entries(self) -> ndarray:
        return self._read(0, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *[VARIES] * self.sizes.shape[1], *self._no_entries.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self._no_entries.dtype

    def copy(self) -> Ragged:
        return Ragged(self._read_all(), self.sizes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            start, size = int(self._starts[key]), self.sizes[key]
            entries = self._read(start, start + int(size.prod()))
            return entries.reshape(*size, *entries.shape[1:])
        if isinstance(key, tuple):
            raise LocumError(ONE_ROW_FIRST)
        return StoredRagged(self._read, self.sizes[key], self._starts[key])

    def _read_all(self) -> ndarray:
        """Rows that lie next to each other are read together."""
        if not len(self):
            return self._no_entries
        stops = self._starts + np.diff(self.offsets)
        breaks = np.flatnonzero(self._starts[1:] != stops[:-1]) + 1
        runs = [self._read(self._starts[first], stops[stop - 1]) for first, stop in pairwise([0, *breaks, len(self)])]
        return runs[0] if len(runs) == 1 else np.concatenate(runs)


class RaggedFile(ArrayFile):
    """Stands in for an `ArrayFile` whose rows differ in size. Its `row_bytes` are those of its largest row."""

    def __init__(self, values: ArrayFile, sizes: ArrayFile) -> None:
        self.path, self.dtype, self.parts = values.path, values.dtype, (values, sizes)
        self.shape = (sizes.shape[0], *[VARIES] * math.prod(sizes.shape[1:]), *values.shape[1:])

    @cached_property
    def sizes(self) -> ndarray:
        values, file = self.parts
        sizes = file.read(0, file.shape[0]).astype(np.int64).reshape(file.shape[0], math.prod(file.shape[1:]))
        if (sizes < 0).any() or sizes.prod(axis=1).sum() != values.shape[0]:
            raise LocumError(f"The sizes in {file.path} do not add up to the length of {self.path}. {file.remedy}")
        return sizes

    @cached_property
    def row_bytes(self) -> int:  # type: ignore[override]
        return max(1, int(self.sizes.prod(axis=1).max(initial=0)) * self.parts[0].row_bytes)

    def mapped(self) -> Any:
        """Its rows, which are read when they are indexed. No page stays mapped."""
        return StoredRagged(self.parts[0].read, self.sizes)

    def batches(self, rows: int) -> Iterator[Any]:
        stored = self.mapped()
        return (stored[first : first + rows].copy() for first in range(0, len(stored), rows))


def sizes_path(path: Path) -> Path:
    return path.parent / SIZES / path.name


def open_array(path: Path) -> ArrayFile:
    """A variable's file, whether or not its rows differ in size."""
    if sizes_path(path).is_file():
        return RaggedFile(ArrayFile(path), ArrayFile(sizes_path(path)))
    return ArrayFile(path)


def write_ragged(path: Path, parts: Iterable[Ragged], dtype: str) -> tuple[int, int]:
    """Write the rows of one or more parts, holding one part at a time. Returns the checksums of values and sizes."""
    sizes: list[ndarray] = []
    entries, checksum = 0, 0
    for part in parts:
        values = np.ascontiguousarray(part.values, dtype)
        if not sizes:
            reserve(path, (0, *values.shape[1:]), dtype)
        raw = values.reshape(-1).view(np.uint8).data
        with naming(path), path.open("ab") as file:
            file.write(raw)
        sizes.append(part.sizes)
        entries, checksum = entries + len(values), zlib.crc32(raw, checksum)
    reserve(path, (entries, *values.shape[1:]), dtype)  # numpy leaves room in a header for the first axis to grow
    every = np.concatenate(sizes)
    return checksum, reserve(sizes_path(path), every.shape, "int64").write(0, every)
