"""Write answers to a file, with one row for each row of the inputs."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy import ndarray

from locum._support.folders import PathLike, check_inputs_survive, replacing
from locum._support.tables import write_csv
from locum.contracts import Fields
from locum.data.problem import Problem
from locum.errors import LocumError
from locum.prediction.answer import Answer
from locum.prediction.field_files import check_mesh_destinations, places_for, write_meshes
from locum.prediction.reading import Given
from locum.ragged import Ragged

SUFFIXES = (".csv", ".parquet", ".npz")
VERDICTS = ("trusted", "simulated", "reason")
MOST_CSV_COLUMNS = 100_000


def check_destination(out: PathLike, inputs: Any, problem: Problem) -> Path:
    """Refuse, before any work, a file that cannot be written or that holds anything but earlier answers."""
    path = Path(out).expanduser()
    is_for_meshes = path.suffix.lower() == ".vtu" or path.is_dir() or not (path.suffix or path.exists())
    if is_for_meshes and _on_meshes(problem):
        _check_table(places_for(path, 1).table, inputs)
        return path
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        more = " For the fields, name a folder or a .vtu file." if _on_meshes(problem) else ""
        raise LocumError(f"Answers cannot be written to {path}. Name a file that ends in .csv, .parquet or .npz.{more}")
    _check_table(path, inputs)
    return path


def _on_meshes(problem: Problem) -> list[str]:
    return [name for name in problem.benchmark.outputs if problem.variables[name].location]


def _check_table(path: Path, inputs: Any) -> None:
    check_inputs_survive([inputs], [path])
    if path.exists() and path.stat().st_size and not set(VERDICTS) <= set(_names_in(path)):
        raise LocumError(f"{path} exists and holds no answers of locum's. Nothing was written. Give another name.")


def _names_in(path: Path) -> list[str]:
    from pyarrow import ArrowException, parquet

    try:
        if path.suffix.lower() == ".npz":
            with ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()]
        if path.suffix.lower() == ".parquet":
            return parquet.read_schema(path).names
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.readline(2**16).rstrip("\n").split(",")
    except (BadZipFile, ArrowException):
        return []


def write_answer(answer: Answer, path: Path, given: Given, problem: Problem) -> None:
    """Fields on meshes go to a VTU file for each row, which the table names. Parquet and `.npz` hold them too."""
    on_meshes = _on_meshes(problem)
    if not on_meshes or (path.suffix.lower() in (".parquet", ".npz") and not path.is_dir()):
        _write_table(answer, answer, path)
        return
    table, files = places_for(path, len(answer.trusted))
    check_mesh_destinations(files, given)
    write_meshes(answer, files, given, problem)
    names = np.array([file.relative_to(table.parent).as_posix() for file in files], object)
    _write_table(answer, {"vtu": names} | {name: answer[name] for name in answer if name not in on_meshes}, table)


def _write_table(answer: Answer, outputs: Fields, path: Path) -> None:
    verdicts = {"trusted": answer.trusted, "simulated": answer.simulated, "reason": answer.reason}
    bounds = {f"{name}_error_bound": values for name, values in answer.error_bound.items()}
    suffix = path.suffix.lower()
    columns: dict[str, Any] = {}
    for group in answer.labels, verdicts, bounds, _flat(outputs) if suffix == ".csv" else outputs:
        if taken := sorted(columns.keys() & group.keys()):
            raise LocumError(f"The answers need the name {taken[0]!r} for a column of their own. Rename yours.")
        columns |= group
    with replacing(path) as unfinished:
        if suffix == ".csv":
            write_csv(unfinished, {name: _for_text(values) for name, values in columns.items()})
        elif suffix == ".parquet":
            _write_parquet(unfinished, columns)
        else:
            arrays: dict[str, Any] = {}
            for name, values in columns.items():
                is_ragged = isinstance(values, Ragged)
                arrays |= (
                    {name: values.values, f"{name}_sizes": values.sizes}
                    if is_ragged
                    else {name: _without_objects(values)}
                )
            with unfinished.open("wb") as file:
                np.savez(file, **arrays)


def _flat(outputs: Fields) -> dict[str, ndarray]:
    """A column for each value in a row: `a_or_0`, `a_or_1` and so on."""
    for name, values in outputs.items():
        if isinstance(values, Ragged) and (values.sizes != values.sizes[0]).any():
            raise LocumError(f"The rows of {name!r} differ in size, so they fit no CSV file. Write .parquet or .npz.")
    arrays = {name: np.asarray(values) for name, values in outputs.items()}
    if (count := sum(values[:1].size for values in arrays.values())) > MOST_CSV_COLUMNS:
        raise LocumError(
            f"A row has {count:,} values, and a CSV file takes {MOST_CSV_COLUMNS:,}. Write .parquet or .npz."
        )
    columns = {}
    for name, values in arrays.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}_{k}": column for k, column in enumerate(values.reshape(len(values), -1).T)}
    return columns


def _for_text(values: ndarray) -> ndarray:
    return values.astype(str) if values.dtype.kind == "M" else values


def _without_objects(values: ndarray) -> ndarray:
    """numpy would pickle them."""
    return values.astype(str) if values.dtype == object else values


def _write_parquet(path: Path, columns: dict[str, ndarray]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    from locum.data.parquet import nested_column

    parquet.write_table(
        pa.table({name: nested_column(_without_objects(values)) for name, values in columns.items()}), path
    )
