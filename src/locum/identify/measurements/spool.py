"""Blocks of rows that can be read many times, and move to a temporary file when they outgrow memory."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from locum.errors import LocumError

MEMORY_BYTES = 1 << 29
BLOCK_CELLS = 1 << 21


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 (lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._lengths: list[int] = []
        self.width = 0

    def __len__(self) -> int:
        return sum(self._lengths)

    def append(self, block: ndarray) -> None:
        self.width = block.shape[1]
        try:
            self._file.seek(8 * self.width * len(self))
            self._file.write(np.ascontiguousarray(block, np.float64).data)
        except OSError as error:
            remedy = "Free some space, or set TMPDIR to a larger disk."
            raise LocumError(f"Cannot hold the measurements in {tempfile.gettempdir()}: {error}. {remedy}") from error
        self._lengths.append(len(block))

    def blocks(self, rows: int | None = None) -> Iterator[tuple[slice, ndarray]]:
        """Equal blocks, whatever the sizes that were appended, so that sums do not depend on the file's format."""
        total, rows = len(self), rows or 8 * max(128, BLOCK_CELLS // 8 // self.width)  # their flags fill whole bytes
        for start in range(0, total, rows):
            block = np.empty((min(rows, total - start), self.width))
            self._file.seek(8 * self.width * start)
            self._file.readinto(block.data)
            yield slice(start, start + len(block)), block
