"""Arrays on disk, read and written a few rows at a time.

Batches and writes use no mapping: memory stays small, and a full disk is an error, not a crash.
"""

import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy import ndarray
from numpy.lib import format as npy

from locum._support.folders import naming
from locum.errors import LocumError

BATCH_BYTES = 16 * 2**20
SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "test": "test",
    "ood": "ood",
    "test_ood_topo": "ood",
    "test_ood": "ood",
}
_DAMAGE = OSError, ValueError, EOFError, KeyError, SyntaxError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error


class ArrayFile:
    """A `.npy` file, or an `.npz` file of one array, as LIPS writes. Nothing in it is ever unpickled."""

    def __init__(self, path: Path, remedy: str = "Restore it, or make it again.") -> None:
        self.path, self.remedy = path, remedy
        with self._stream() as (stream, size):
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._by_column, self.dtype = read_header(stream)
            self._start = stream.tell()
        if self.dtype.kind not in "biuf" or not self.shape:
            raise LocumError(f"{path} holds {self.dtype} of shape {self.shape}. Save rows of real numbers.")
        self.row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        if size < self._start + self.row_bytes * self.shape[0]:
            raise LocumError(f"{path} is cut short: {size:,} bytes cannot hold {self.shape}. {remedy}")

    @contextmanager
    def _stream(self) -> Iterator[tuple[IO[bytes], int]]:
        try:
            with ExitStack() as stack:
                if self.path.suffix.lower() != ".npz":
                    yield stack.enter_context(self.path.open("rb")), self.path.stat().st_size
                    return
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                names = archive.namelist()
                own = f"{self.path.stem}.npy"
                member = names[0] if len(names) == 1 else own if own in names else "data.npy"
                yield stack.enter_context(archive.open(member)), archive.getinfo(member).file_size
        except _DAMAGE as error:
            raise LocumError(f"{self.path} is missing or damaged ({error}). {self.remedy}") from error

    def mapped(self) -> ndarray:
        """Read-only, of a `.npy` file."""
        try:
            return np.memmap(self.path, self.dtype, "r", self._start, self.shape, "F" if self._by_column else "C")
        except ValueError as error:
            raise LocumError(f"{self.path} was cut short while in use. {self.remedy}") from error

    def read(self, first: int, stop: int) -> ndarray:
        """A fresh array of these rows."""
        rows = np.empty((stop - first, *self.shape[1:]), self.dtype)
        with self._stream() as (stream, _):
            if self._by_column:
                return npy.read_array(stream, allow_pickle=False)[first:stop]
            stream.seek(self._start + int(first) * self.row_bytes)
            if stream.readinto(rows.reshape(-1).view(np.uint8)) != rows.nbytes:  # type: ignore[attr-defined]
                raise EOFError("it ends early")
        return rows

    def batches(self, rows: int) -> Iterator[ndarray]:
        """Fresh arrays of `rows` rows each, and then of the remainder."""
        with self._stream() as (stream, _):
            whole = npy.read_array(stream, allow_pickle=False) if self._by_column else None
            stream.seek(self._start)
            for first in range(0, self.shape[0], rows):
                batch = np.empty((min(rows, self.shape[0] - first), *self.shape[1:]), self.dtype)
                if whole is not None:
                    batch[:] = whole[first : first + rows]
                elif stream.readinto(batch.reshape(-1).view(np.uint8)) != batch.nbytes:  # type: ignore[attr-defined]
                    raise EOFError("it ends early")
                yield batch

    def write(self, first: int, rows: ndarray, synchronous: bool = False) -> int:
        """Returns the checksum of the bytes written."""
        raw = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data
        flags = os.O_WRONLY | getattr(os, "O_BINARY", 0) | (getattr(os, "O_DSYNC", 0) if synchronous else 0)
        with naming(self.path), os.fdopen(os.open(self.path, flags), "wb") as file:
            file.seek(self._start + first * self.row_bytes)
            file.write(raw)
        return zlib.crc32(raw)

    def checksum(self, rows: range) -> int:
        with self.path.open("rb") as file:
            file.seek(self._start + rows.start * self.row_bytes)
            checksum, size = 0, len(rows) * self.row_bytes
            for done in range(0, size, BATCH_BYTES):
                checksum = zlib.crc32(file.read(min(BATCH_BYTES, size - done)), checksum)
        return checksum


def reserve(path: Path, shape: tuple[int, ...], dtype: str) -> ArrayFile:
    """A `.npy` file of this size. Rows that it already holds stay."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with naming(path), path.open("r+b") as file:
        npy.write_array_header_1_0(file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
        file.truncate(file.tell() + np.dtype(dtype).itemsize * math.prod(shape))
    return ArrayFile(path)


def by_variable(paths: Mapping[str, Path], names: Iterable[str]) -> dict[str, Path]:
    """Those of one split's files that hold these variables, whatever the letter case."""
    return {name: path for name in names if (path := paths.get(name) or paths.get(name.lower()))}


def find_arrays(folder: Path) -> dict[str, dict[str, Path]]:
    """`<split>/<variable>.npy` or `.npz` by split and lower-case variable, under our split names or LIPS's."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.glob("*/*.[nN][pP][yYzZ]")):
        if split := SPLIT_FOLDERS.get(path.parent.name.lower()):
            if other := found.setdefault(split, {}).get(path.stem.lower()):
                raise LocumError(f"Both {other} and {path} hold {path.stem} for {split}. Remove one.")
            found[split][path.stem.lower()] = path
    return found
