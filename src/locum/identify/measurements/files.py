"""The table files that a folder, a zip archive or a list of paths holds."""

import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from locum._support.tables import PARQUET, WORKBOOKS
from locum.errors import LocumError, listed
from locum.identify.measurements.columns import natural_order

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *PARQUET, *WORKBOOKS)
MOST_FILES = 100_000
MOST_UNPACKED = 20 << 30  # bytes


@dataclass(frozen=True)
class File:
    path: Path
    shown: str  # its place, as the user knows it
    name: str  # of the meter, should it hold only one


def is_several(source: Any) -> bool:
    """Whether the source is a folder, an archive or a list of paths."""
    if isinstance(source, str | PathLike):
        return Path(source).expanduser().is_dir() or Path(source).suffix.lower() == ".zip"
    return isinstance(source, list | tuple) and bool(source) and all(isinstance(s, str | PathLike) for s in source)


@contextmanager
def table_files(source: Any, notes: list[str]) -> Iterator[list[File]]:
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    with ExitStack() as folders:
        found: dict[Path, str] = {}
        for path in (Path(each).expanduser() for each in sources):
            folder = path
            if path.suffix.lower() == ".zip" and not path.is_dir():
                folder = Path(folders.enter_context(tempfile.TemporaryDirectory()))
                _unpack(path, folder)
            if folder.is_dir():
                found |= {file: str(path / file.relative_to(folder)) for file in _tables_in(folder, path, notes)}
            else:
                found[path] = str(path)
        # Where folders repeat their files' names, as in house/january.csv, the folders are the meters, or the periods.
        stems, parents = Counter(path.stem for path in found), {path.parent for path in found}
        by_folder = max(stems.values()) > 1 and len(parents) > len(stems) and not _are_periods(parents)
        yield [File(path, shown, path.parent.name if by_folder else path.stem) for path, shown in found.items()]


def _are_periods(folders: set[Path]) -> bool:
    return all(folder.name[:2] == "20" and folder.name[:4].isdecimal() and len(folder.name) <= 10 for folder in folders)


def _tables_in(folder: Path, shown: Path, notes: list[str]) -> list[Path]:
    tables, others = [], []
    for path in folder.rglob("*"):
        if path.is_dir() or any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() in SUFFIXES and not path.stem.lower().startswith("readme"):
            tables.append(path)
        else:
            others.append(path.name)
        if len(tables) + len(others) > MOST_FILES:
            raise LocumError(f"{shown} holds over {MOST_FILES:,} files, which is the limit. Give one feeder's folder.")
    if not tables:
        raise LocumError(f"{shown} holds no table ({listed(SUFFIXES)}). Check the path.")
    if others:
        notes.append(f"These files are not read: {listed(sorted(others))}.")
    return sorted(tables, key=lambda path: natural_order(str(path)))


def _unpack(archive: Path, folder: Path) -> None:
    try:
        with ZipFile(archive) as members:
            if len(members.infolist()) > MOST_FILES or sum(m.file_size for m in members.infolist()) > MOST_UNPACKED:
                raise LocumError(
                    f"{archive} is over the limit of {MOST_FILES:,} files or {MOST_UNPACKED >> 30} GB. Split it."
                )
            members.extractall(folder)
    except (OSError, BadZipFile, RuntimeError, EOFError, zlib.error) as error:  # RuntimeError: it needs a password
        raise LocumError(
            f"Cannot unpack {archive}: {error}. Check the file, or unpack it and give the folder."
        ) from error
