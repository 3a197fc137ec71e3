"""Which rows are independent evidence.

A block is a set of rows that depend on each other, such as those of one time step. Blocks are dealt into a few groups,
and every sum is kept for each group, so memory does not grow with the rows.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum._support.compiled import kernel
from locum.contracts import Fields, SupportsBlocks
from locum.data.dataset import Dataset, Split
from locum.fields import count_rows, row_slices, take
from locum.ragged import Ragged

GROUPS = 20
MOST_COUNTED = 10_000  # more blocks than this change no conclusion


def row_keys(arrays: Iterable[ndarray]) -> ndarray:
    """A 64-bit hash of each row of these arrays, which is the same for rows with the same values."""
    keys = None
    for given in arrays:
        values = _checksums(given) if isinstance(given, Ragged) else given
        flat = values.reshape(len(values), -1)
        if flat.dtype.itemsize not in (1, 4, 8):
            flat = flat.astype(np.float32)
        keys = np.zeros(len(flat), np.uint64) if keys is None else keys
        _mix(np.require(flat, None, ["C", "W"]).view(np.uint8 if flat.dtype.itemsize == 1 else np.uint32), keys)
    assert keys is not None
    return keys


def _checksums(values: Ragged) -> ndarray:
    return np.column_stack([values.sizes, [zlib.crc32(np.ascontiguousarray(row).ravel().data) for row in values]])


@kernel
def _mix(words: ndarray, keys: ndarray) -> None:
    for row in range(len(words)):
        key = keys[row]
        for word in words[row]:
            key = (key + np.uint64(word) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
        keys[row] = key


class Distinct:
    """Counts different keys, up to about `MOST_COUNTED`."""

    def __init__(self) -> None:
        self._seen = np.empty(0, np.uint64)

    def add(self, keys: ndarray) -> None:
        if len(self._seen) < MOST_COUNTED:
            self._seen = np.union1d(self._seen, keys)

    def __len__(self) -> int:
        return min(len(self._seen), MOST_COUNTED)


class Piece(NamedTuple):
    """The rows of one batch that are in one group."""

    group: int
    stored: Fields
    predicted: Fields
    blocks: ndarray  # each row's key


class Grouping:
    """Deals a split's rows into groups, batch by batch.

    Where the use case names no blocks, a group is a run of consecutive rows, since neighbours may be steps of one
    simulation. Rows with the same inputs then count as one block.
    """

    def __init__(self, data: Dataset, split: Split) -> None:
        self._data, self._rows = data, split.solved_rows
        self._named = _naming_use_case(data, split)
        self._first_blocks: list[np.uint64] = []
        self._dealt = 0
        self.sizes = np.zeros(GROUPS, int)
        self.blocks = Distinct()

    @property
    def used(self) -> list[int]:
        """The groups that hold a row."""
        return np.flatnonzero(self.sizes).tolist()

    def deal(self, stored: Fields, predicted: Fields) -> tuple[ndarray, list[Piece]]:
        """The group of each row of the next batch, and the batch cut up by group."""
        rows = count_rows(stored)
        if self._named:
            keys = row_keys([self._named.blocks(self._data.system, stored)])
            groups = self._groups_of(keys)
        else:
            keys = row_keys(stored[name] for name in self._data.benchmark.inputs)
            groups = (self._dealt + np.arange(rows)) * GROUPS // self._rows
        self._dealt += rows
        self.blocks.add(keys)
        self.sizes += np.bincount(groups, minlength=GROUPS)
        pieces = []
        for group in np.unique(groups).tolist():
            chosen = np.flatnonzero(groups == group)
            where = slice(chosen[0], chosen[-1] + 1) if chosen[-1] - chosen[0] < len(chosen) else chosen
            pieces.append(Piece(group, take(stored, where), take(predicted, where), keys[where]))
        return groups, pieces

    def _groups_of(self, keys: ndarray) -> ndarray:
        """The first blocks get a group each, so that a few blocks never share one. The rest go by their keys."""
        if len(self._first_blocks) < GROUPS:
            new = np.setdiff1d(keys, np.array(self._first_blocks, np.uint64))
            self._first_blocks += list(new[: GROUPS - len(self._first_blocks)])
        groups = (keys % np.uint64(GROUPS)).astype(int)
        for group, key in enumerate(self._first_blocks):
            groups[keys == key] = group
        return groups


def _naming_use_case(data: Dataset, split: Split) -> SupportsBlocks | None:
    """The use case, if it finds more than one block in the split. Training rows give no verdict, and need none.

    A split that is one trajectory asks about that trajectory alone, so its steps are the evidence.
    """
    if split.name == "train" or not isinstance(data.use_case, SupportsBlocks):
        return None
    found = Distinct()
    for rows in row_slices(split.rows, 64):
        found.add(row_keys([data.use_case.blocks(data.system, take(split, rows))]))
        if len(found) > 1:
            return data.use_case
    return None
