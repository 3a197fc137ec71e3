"""Arrays that two processes share, so that handing rows over costs one copy and no pickle.

A variable whose rows differ in size is two arrays: its entries end to end, and its rows' sizes.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum.competition.briefing import Briefing
from locum.errors import LocumError
from locum.ragged import VARIES, Ragged

SIZES = "#sizes"  # after a variable's name, which cannot hold that sign


class _End(ABC):
    """Has room for the most rows of a request, in each input and output."""

    def __init__(self, folder: Path, briefing: Briefing) -> None:
        self._rooms: dict[str, tuple[tuple[int, ...], str]] = {}  # each array's shape and type
        for name, variable in briefing.variables.items():
            rows, shape = briefing.most_rows, variable.shape
            if axes := shape.count(VARIES):
                self._rooms[name + SIZES] = (rows, axes), "int64"
            self._rooms[name] = (rows * briefing.most_entries.get(name, 1), *shape[axes:]), variable.dtype
        self.paths = {name: folder / f"{name}.shared" for name in self._rooms}

    def write(self, name: str, values: Any) -> None:
        if isinstance(values, Ragged):
            self._check_room(name, values.sizes)
            self._put(name + SIZES, values.sizes)
            values = values.values
        self._put(name, values)

    def read(self, name: str, rows: int) -> Any:
        if name + SIZES not in self._rooms:
            return self._get(name, rows)
        sizes = self._get(name + SIZES, rows)
        self._check_room(name, sizes)
        return Ragged(self._get(name, int(sizes.prod(axis=1).sum())), sizes)

    def _check_room(self, name: str, sizes: ndarray) -> None:
        if (sizes < 0).any() or sizes.prod(axis=1, dtype=float).sum() > self._rooms[name][0][0]:
            raise LocumError(f"Its {name} does not have one value for each of a row's points, cells or pixels.")

    @abstractmethod
    def _put(self, name: str, values: ndarray) -> None: ...

    @abstractmethod
    def _get(self, name: str, count: int) -> ndarray: ...


class Exchange(_End):
    """The organiser's end. It maps nothing, since a mapped file that the other end cut short would crash it."""

    def __init__(self, folder: Path, briefing: Briefing) -> None:
        super().__init__(folder, briefing)
        for name, room in self._rooms.items():
            np.zeros(*room).tofile(self.paths[name])
        self._files = {name: path.open("r+b", buffering=0) for name, path in self.paths.items()}

    def _put(self, name: str, values: ndarray) -> None:
        self._files[name].seek(0)
        self._files[name].write(np.ascontiguousarray(values, self._rooms[name][1]).reshape(-1).data)

    def _get(self, name: str, count: int) -> ndarray:
        shape, dtype = self._rooms[name]
        values = np.empty((count, *shape[1:]), dtype)
        self._files[name].seek(0)
        if self._files[name].readinto(values.reshape(-1).data) != values.nbytes:
            raise LocumError("It cut short the file through which it answers.")
        return values

    def close(self) -> None:
        for file in self._files.values():
            file.close()


class MappedRows(_End):
    """The submission's end."""

    def __init__(self, folder: Path, briefing: Briefing) -> None:
        super().__init__(folder, briefing)
        self._arrays = {
            name: np.asarray(np.memmap(self.paths[name], dtype, "r+", shape=shape))
            for name, (shape, dtype) in self._rooms.items()
        }

    @np.errstate(over="ignore")
    def _put(self, name: str, values: ndarray) -> None:
        self._arrays[name][: len(values)] = values

    def _get(self, name: str, count: int) -> ndarray:
        return self._arrays[name][:count]
