"""A dataset's checksums. Each file is checked when its rows are first used, so opening a dataset reads none."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from numpy import ndarray
from pydantic import PositiveInt

from locum._support.reuse.checksums import damaged, remembered, state_of
from locum._support.settings import Settings
from locum.data.arrays import ArrayFile


class Checksums(Settings):
    block_rows: PositiveInt  # workers sum their own blocks as they write, so generating reads nothing back
    arrays: dict[str, int]  # by "split/variable": the CRC-32 of its blocks' CRC-32s
    system: str  # of the system's file


def combined(checksums: Iterable[int], start: int = 0) -> int:
    return zlib.crc32(b"".join(checksum.to_bytes(4) for checksum in checksums), start)


def checksum_of(file: ArrayFile, block_rows: int) -> int:
    rows = file.shape[0]
    firsts = range(0, max(1, rows), block_rows)  # a cloud of points has no cells, which are one empty block
    return combined(file.checksum(range(first, min(first + block_rows, rows))) for first in firsts)


class CheckedFile(ArrayFile):
    """An array of a dataset, which gives no rows unless it has the checksum that was recorded."""

    def __init__(self, path: Path, remedy: str, checksum: int, block_rows: int | None) -> None:
        """Without `block_rows`, the whole array is one block."""
        super().__init__(path, remedy)
        self._expected, self._block_rows = str(checksum), block_rows or max(1, self.shape[0])
        self._checked_state: tuple[int, ...] = ()

    def verify(self) -> None:
        if (state := state_of(self.path)) != self._checked_state:
            if remembered([self.path], self._method, self._read_checksum) != self._expected:
                raise damaged(self.path, self.remedy)
            self._checked_state = state

    @property
    def _method(self) -> str:
        return f"crc32 of {self._block_rows} rows"

    def _read_checksum(self) -> str:
        return str(checksum_of(self, self._block_rows))

    def mapped(self) -> ndarray:
        mapping = super().mapped()
        self.verify()
        return mapping

    def read(self, first: int, stop: int) -> ndarray:
        rows = super().read(first, stop)
        if stop > first:
            self.verify()
        return rows

    def batches(self, rows: int) -> Iterator[ndarray]:
        self.verify()
        return super().batches(rows)
