"""Shuffled batches for the training loop, from stored rows or from rows that are made as it goes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

WINDOW_BYTES, BLOCKS_PER_WINDOW = 2**28, 64
ENCODED_AT_ONCE_BYTES = 2**24
GPU_SHARE = 1 / 32  # of a GPU's memory may hold all the rows, since it trains far faster than the host encodes
FEWEST_PREPARED = 4
Batch = tuple[Tensor, ...]
Encoded = tuple[ndarray, ...]


class Batches(Protocol):
    """What the training loop draws from."""

    rows: int  # in one epoch
    device: torch.device

    def batches(self, size: int, rng: np.random.Generator, epoch: int = 0) -> Iterator[Batch]: ...


def _shuffled(window: Batch, size: int, rng: np.random.Generator) -> Iterator[Batch]:
    order = torch.from_numpy(rng.permutation(len(window[0]))).to(window[0].device)
    for rows in order.tensor_split(math.ceil(len(order) / size)):
        yield tuple(part.index_select(0, rows) for part in window)


def on_device(encoded: Encoded, device: torch.device) -> Batch:
    return tuple(torch.from_numpy(part).to(device) for part in encoded)


@dataclass
class Feed:
    """Rows are encoded once if they fit in a window, and else window by window in each epoch."""

    rows: int
    encode: Callable[[ndarray | slice], Encoded]
    device: torch.device

    def __post_init__(self) -> None:
        self._first = self.encode(slice(1))
        self._row_bytes = sum(part.nbytes for part in self._first)
        self._window_rows = max(1, WINDOW_BYTES // self._row_bytes)
        gpu_bytes = torch.cuda.get_device_properties(self.device).total_memory if self.device.type == "cuda" else 0
        fits = self.rows <= self._window_rows or self.rows * self._row_bytes <= GPU_SHARE * gpu_bytes
        self._whole = self._window(np.arange(self.rows)) if fits else None

    def _window(self, rows: ndarray) -> Batch:
        """Encode these rows. It goes a few at a time, because encoding makes several copies."""
        window = tuple(np.empty((len(rows), *part.shape[1:]), part.dtype) for part in self._first)
        step = max(1, ENCODED_AT_ONCE_BYTES // self._row_bytes)
        for first in range(0, len(rows), step):
            for whole, part in zip(window, self.encode(rows[first : first + step]), strict=True):
                whole[first : first + step] = part
        return on_device(window, self.device)

    def batches(self, size: int, rng: np.random.Generator, epoch: int = 0) -> Iterator[Batch]:
        if self._whole is not None:
            yield from _shuffled(self._whole, size, rng)
            return
        block = max(1, self._window_rows // BLOCKS_PER_WINDOW)
        firsts = rng.permutation(np.arange(0, self.rows, block))
        for chosen in np.array_split(firsts, math.ceil(len(firsts) / BLOCKS_PER_WINDOW)):
            rows = (np.sort(chosen)[:, None] + np.arange(block)).ravel()
            yield from _shuffled(self._window(rows[rows < self.rows]), size, rng)


@dataclass
class FreshFeed:
    """Each epoch has `rows` rows of its own, which come a part at a time and are dropped after use."""

    rows: int
    parts: Callable[[int], Iterator[Encoded]]  # of an epoch
    device: torch.device

    def batches(self, size: int, rng: np.random.Generator, epoch: int = 0) -> Iterator[Batch]:
        for part in self.parts(epoch):
            yield from _shuffled(on_device(part, self.device), size, rng)


@dataclass
class GroupedFeed:
    """Rows of different sizes. Each batch is made of rows from one of the `groups`, which hold their numbers."""

    groups: Sequence[ndarray]
    batch_of: Callable[[ndarray, np.random.Generator], Encoded]
    device: torch.device
    most_rows: int  # in a batch, so that it fits in memory
    passes: int = 1  # over the rows in one epoch

    def __post_init__(self) -> None:
        self.rows = self.passes * sum(map(len, self.groups))

    def batches(self, size: int, rng: np.random.Generator, epoch: int = 0) -> Iterator[Batch]:
        size = min(size, self.most_rows)
        for _ in range(self.passes):
            batches = [
                rows
                for group in self.groups
                for rows in np.array_split(rng.permutation(group), math.ceil(len(group) / size))
            ]
            for index in rng.permutation(len(batches)):
                yield on_device(self.batch_of(batches[index], rng), self.device)


class KeptRows:
    """Encodes a row when it is first asked for, and keeps it if there is room."""

    def __init__(self, encode: Callable[[int], Encoded], room_bytes: int) -> None:
        self._encode, self._room_bytes = encode, room_bytes
        self._kept: dict[int, Encoded] = {}

    def __getitem__(self, row: int) -> Encoded:
        if row in self._kept:
            return self._kept[row]
        encoded = self._encode(int(row))
        self._room_bytes -= sum(part.nbytes for part in encoded)
        if self._room_bytes >= 0:
            self._kept[row] = encoded
        return encoded

    def prepare(self, rows: ndarray, deadline: float, clock: Callable[[], float]) -> int:
        """Encode rows until the clock passes `deadline`, and return how many may be used.

        If there is no deadline, those for which there is no room are left to be encoded when they are asked for.
        """
        for done, row in enumerate(rows, start=1):
            self[row]
            if self._room_bytes < 0 and math.isinf(deadline):
                break
            if self._room_bytes < 0 or (clock() > deadline and done >= FEWEST_PREPARED):
                return done
        return len(rows)
