"""Bring whatever a user gives to `predict` into arrays by name. Each column is used, copied or refused by name."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy import ndarray

from locum._support.tables import is_number, numbers, read_table
from locum._support.tables.units import power_units
from locum.contracts import Fields
from locum.data.dataset import MANIFEST, Dataset, Split, open_dataset
from locum.data.own_arrays import as_rows
from locum.data.problem import Problem
from locum.errors import LocumError, LocumWarning, listed, unknown
from locum.fields import count_rows, take
from locum.geometry import MESH_INPUTS, POINTS, Geometry, mesh_inputs
from locum.mesh_files import MeshFields
from locum.models.inputs import checked_inputs
from locum.prediction.designs import Meshes, choices, mesh_heading, read_meshes, takes_meshes
from locum.prediction.headings import Heading, Headings
from locum.ragged import Ragged

_LABEL = re.compile(
    r"(.*[\W_])?(id|index|row|run|case|scenario|sample|step|timestamp|date|name|label)|column 1|unnamed.*"
)

_UNITS = re.compile(r"(.*[\W_])?units?")  # the heading of a column of units
_OTHER_UNIT = re.compile(r"[kMGcmµ]?(m|s|g|N|Pa|V|A|J|Hz)(/\w+)?|%|p\.?u|°[CF]?|K|bar|psi|deg\w*|rad\w*|rpm|mph|ft")


class Given(NamedTuple):
    fields: Fields
    labels: dict[str, ndarray]  # columns that name the rows
    faults: dict[str, ndarray]  # by reason, the rows that no model can be asked
    meshes: Sequence[MeshFields] = ()  # each row's, if they came as files or objects
    files: Sequence[Path] = ()
    are_meshes_made: bool = False  # by the model or the solver, and not by the user


Mesher = Callable[[Fields], Sequence[Geometry]]


def as_dataset(inputs: Any) -> Dataset | None:
    """The dataset that `inputs` is, or of which it is a split."""
    if isinstance(inputs, Dataset):
        return inputs
    if isinstance(inputs, str | os.PathLike) and (folder := Path(inputs).expanduser()).is_dir():
        is_split = (folder.resolve().parent / MANIFEST).is_file()
        return open_dataset(folder.resolve().parent if is_split else folder)
    return None


def read_inputs(
    inputs: Any,
    problem: Problem,
    split: str | None = None,
    keep: Iterable[str] = (),
    mesher: Mesher | None = None,
    is_meshed_later: bool = False,
) -> Given:
    """`mesher` makes the meshes of designs that come without one, unless the caller will: it `is_meshed_later`."""
    dataset, source, folder = as_dataset(inputs), "The inputs", Path()
    if dataset is not None:
        inputs = _split_of(dataset, inputs, split, problem)
    elif split is not None:
        raise LocumError("--split needs a dataset as the inputs. Leave it out.")
    elif isinstance(inputs, str | os.PathLike):
        source, folder = str(inputs), Path(inputs).expanduser().parent
        inputs = _read_file(Path(inputs).expanduser(), problem)
    names = problem.benchmark.inputs
    if isinstance(inputs, Split):
        inputs = {name: inputs[name] for name in inputs if name in names or name in problem.constants}
    labels: dict[str, ndarray] = {}
    meshes = Meshes([], [], {})
    if not (type(inputs) is dict and inputs.keys() == set(names) and all(map(_is_array, inputs.values()))):
        if takes_meshes(problem) and POINTS not in getattr(inputs, "keys", tuple)():
            if not is_meshed_later or mesh_heading(inputs) is not None:
                inputs, meshes, labels = _without_meshes(inputs, problem, folder, source, mesher)
            if not meshes.meshes:
                names = [name for name in names if name not in MESH_INPUTS and not problem.variables[name].location]
        kept, columns = [keep] if isinstance(keep, str) else list(keep), [n for n in names if n not in meshes.fields]
        inputs, found_labels = _by_variable(inputs, problem, source, kept, columns)
        inputs, labels = {**inputs, **meshes.fields}, found_labels | labels
    shapes = {name: problem.variables[name].shape for name in names}
    fields = checked_inputs(_with_single_rows_repeated(inputs, shapes), shapes)
    if not (rows := len(fields[names[0]])):
        raise LocumError("The inputs have no rows. Give at least one.")
    for name, values in labels.items():
        if values.shape != (rows,):
            raise LocumError(f"{name!r} is no input, and has not one value for each of the {rows:,} rows. Remove it.")
    typed: dict[str, ndarray] = {}
    faults: dict[str, ndarray] = {}
    for name, values in fields.items():
        typed[name], found = _typed(name, values, np.dtype(problem.variables[name].dtype))
        faults |= found
    are_made = len(names) < len(problem.benchmark.inputs)
    if mesher and are_made and not is_meshed_later:
        typed |= _made_meshes(mesher, typed, faults)
    return Given(typed, labels, faults, meshes.meshes, meshes.files, are_made)


def _without_meshes(
    given: Any, problem: Problem, folder: Path, source: str, mesher: Mesher | None
) -> tuple[Any, Meshes, dict[str, ndarray]]:
    """The other columns, the meshes, and their files' names as a label."""
    key = mesh_heading(given)
    if key is None:
        if mesher is None or any(problem.variables[name].location for name in problem.benchmark.inputs):
            raise LocumError(f"{source}: the model needs each design's mesh. Name its file in a column `mesh`.")
        return given, Meshes([], [], {}), {}
    others = {own: given[own] for own in given if own != key} if isinstance(given, Mapping) else given.drop(columns=key)
    stated = {heading.variable for own in others if (heading := Headings(problem).read(str(own)))}
    meshes = read_meshes(given[key], folder, problem, stated)
    are_files = len(meshes.files) == len(meshes.meshes)
    return others, meshes, {str(key): np.atleast_1d(np.asarray(given[key], str))} if are_files else {}


def _made_meshes(mesher: Mesher, fields: Fields, faults: Fields) -> Fields:
    """A row that no model can be asked borrows the mesh of one that can."""
    is_sound = ~np.any([np.zeros(count_rows(fields), bool), *faults.values()], axis=0)
    if not is_sound.any():
        raise LocumError(f"No mesh can be made, since {next(iter(faults))}.")
    warnings.warn(
        "No mesh was given, so the model estimates each design's. The error bounds do not cover its shape.",
        LocumWarning,
        stacklevel=4,
    )
    return mesh_inputs(mesher(take(fields, np.where(is_sound, np.arange(len(is_sound)), is_sound.argmax()))))


def _is_array(values: Any) -> bool:
    return (type(values) in (ndarray, np.memmap) or isinstance(values, Ragged)) and values.dtype.kind in "biuf"


def _split_of(dataset: Dataset, given: Any, split: str | None, problem: Problem) -> Split:
    if split is None:
        name = "" if isinstance(given, Dataset) else Path(given).expanduser().resolve().name
        is_named = name in dataset and Path(given).expanduser().resolve() != dataset.folder.resolve()
        split = name if is_named else "test"
    if split not in dataset:
        raise unknown("split", split, dataset)
    if dataset.folder != problem.folder and not problem.has_system_of(dataset):
        raise LocumError(
            f"{dataset.folder} is of another system than the model's. To use the model on that system, "
            "calibrate it there: locum calibrate MODEL --data DATASET."
        )
    return dataset[split]


def _read_file(path: Path, problem: Problem) -> Any:
    if not path.exists():
        raise LocumError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() not in (".npz", ".npy"):
        table = read_table(path, known=Headings(problem).read)
        for note in table.attrs.get("notes", ()):
            warnings.warn(note, LocumWarning, stacklevel=4)
        return table
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, ndarray) else dict(loaded)
    except (ValueError, EOFError, BadZipFile) as error:
        raise LocumError(f"Cannot read {path} as arrays of numbers. Save it again with numpy.savez.") from error


def _columns(given: Any, problem: Problem) -> Iterator[tuple[str, Any, Any]]:
    """Each heading, with what holds its values and their key there."""
    if getattr(getattr(given, "dtype", None), "names", None):
        given = {name: given[name] for name in given.dtype.names}
    if not isinstance(given, Mapping) and not _has_headings(given):
        names = problem.benchmark.inputs
        if len(names) > 1:
            raise LocumError(f"The inputs have no names. Give a dict or a data frame of {listed(names, 12)}.")
        given = {names[0]: given}
    if not isinstance(given, Mapping) and given.columns.has_duplicates:
        raise LocumError(f"Two columns are named {given.columns[given.columns.duplicated()][0]!r}. Remove one.")
    for key in given:
        if isinstance(key, tuple):
            yield " ".join(map(str, key)), given, key
        elif _has_headings(given[key]):
            yield from ((f"{key} {column}", given[key], column) for column in given[key].columns)
        else:
            yield str(key), given, key


def _has_headings(given: Any) -> bool:
    """Whether it is a data frame, whose columns are not merely numbered in order."""
    return hasattr(given, "columns") and list(given.columns) != list(range(len(given.columns)))


def _by_variable(
    given: Any, problem: Problem, source: str, keep: list[str], names: Sequence[str]
) -> tuple[Fields, dict[str, ndarray]]:
    """These inputs by name, and the columns that name the rows."""
    headings, wanted = Headings(problem), [*names, *problem.constants]
    chosen = choices(given, problem)
    found = {name: [("", values)] for name, values in chosen.items()}
    labels: dict[str, ndarray] = {}
    strangers, unstated = [], set()
    for text, holder, key in _columns(given, problem):
        heading = headings.read(text)
        if heading and heading.variable in wanted:
            _check_unit(heading, problem, text)
            if not heading.unit:
                unstated.add(heading.variable)
            found.setdefault(heading.variable, []).append((heading.column, _values(holder, key, text)))
        elif any(name.lower().startswith(f"{text.lower()}.") for name in chosen):
            labels |= {text: np.asarray(holder[key])} if np.ndim(holder[key]) else {}
        elif text in keep or (not heading and _is_label(text, holder[key])):
            labels[text] = np.asarray(holder[key])
        elif not heading:  # other variables of the dataset, such as true outputs, are passed over
            strangers.append(text)
    if missing := [name for name in names if name not in found]:
        others = f" It has {listed(map(repr, strangers))}, which the model does not take." if strangers else ""
        raise LocumError(
            f"{source}: the input {listed(missing, 12)} is missing.{others} Name a column for each input, as in "
            f"{missing[0]}{'_0' if problem.variables[missing[0]].shape else ''}."
        )
    if strangers:
        raise LocumError(
            f"{source}: the model does not take {listed(map(repr, strangers))}, and its answers would ignore that. "
            "Remove it, or name it with --keep to copy it to the answers."
        )
    _check_remarks(given, labels, unstated, problem, source)
    fields = {name: _joined(name, columns, headings, problem, source) for name, columns in found.items()}
    for name in fields.keys() & problem.constants.keys():
        if not np.allclose(fields.pop(name), problem.constants[name], rtol=1e-5, atol=0):
            raise LocumError(
                f"{source}: the model was made for one {name}, {problem.constants[name]!s:.60}, and cannot answer for "
                f"another. Train it on a benchmark that has {name} among its inputs."
            )
    return fields, labels


def _is_label(heading: str, values: Any) -> bool:
    """Whether a column names rows: by its heading, or because it holds words or dates."""
    if _LABEL.fullmatch(heading.lower()):
        return True
    cells = np.asarray(values)
    if cells.dtype.kind in "biuf" or cells.ndim != 1:
        return cells.dtype.kind == "f" and bool(np.isnan(cells).all())
    return not any(np.ndim(cell) or is_number(str(cell)) for cell in cells[:100])


def _check_unit(heading: Heading, problem: Problem, text: str) -> None:
    unit = problem.variables[heading.variable].unit
    # Letter case tells milli from mega, but a heading in one case throughout cannot show it.
    is_same = heading.unit == unit or (heading.unit.lower() == unit.lower() and (text.isupper() or text.islower()))
    if heading.unit not in ("", "-") and not is_same and not problem.is_guessed:
        raise LocumError(
            f"The column {text!r} is in {heading.unit}, and the model takes {unit or 'no unit'}. Convert it."
        )


def _check_remarks(given: Any, labels: Fields, unstated: set[str], problem: Problem, source: str) -> None:
    """Refuse another unit than the model's in a title, a footnote or a column of units. `unstated` inputs have none."""
    units = {problem.variables[name].unit for name in unstated} - {""}
    if not units or problem.is_guessed:
        return
    remarks = getattr(given, "attrs", {}).get("remarks", "")
    stated = power_units(remarks) if any(map(power_units, units)) else []
    for name in unstated:  # as in "load in MW" or "speed [km/h]"
        words = re.findall(rf"\b{re.escape(name)} ?(?:in |\[|\()([^\s\]),;]+)", remarks, flags=re.IGNORECASE)
        stated += [unit for word in words if _OTHER_UNIT.fullmatch(unit := word.rstrip(".:"))]
    for heading, cells in labels.items():
        if _UNITS.fullmatch(heading.lower()):
            words = [str(cell).strip() for cell in dict.fromkeys(cells.tolist())]
            stated += [word for word in words if power_units(word) == [word] or _OTHER_UNIT.fullmatch(word)]
    known = {variable.unit.lower() for variable in problem.variables.values()}
    if other := [unit for unit in stated if unit.lower() not in known]:
        name = min(name for name in unstated if problem.variables[name].unit)
        raise LocumError(
            f"{source} mentions {other[0]}, and the model takes {listed(sorted(units))}. Convert the values if needed, "
            f"and state the unit in each heading, as in '{name} [{problem.variables[name].unit}]'."
        )


def _values(holder: Any, key: Any, heading: str) -> ndarray:
    """A column as numbers, with NaN for blanks."""
    column = holder[key]
    if isinstance(holder, Mapping):
        is_scalar = isinstance(column, int | float)
        return np.asarray(column) if is_scalar else as_rows(column, f"The input {heading!r}")
    cells = column.dropna()
    if len(cells) and np.ndim(cells.iloc[0]):  # a list in each cell, as in Parquet
        return as_rows([np.array(cell.tolist()) if isinstance(cell, ndarray) else cell for cell in column], heading)
    if column.dtype.kind == "O" and len(cells) and str(cells.iloc[0]).lower() in ("true", "false"):
        spelled = {"true": "1", "false": "0"}
        holder = holder[[key]].map(lambda cell: spelled.get(str(cell).lower(), cell))
    return numbers(holder, key, gaps=True)


def _joined(
    name: str, columns: list[tuple[str, ndarray]], headings: Headings, problem: Problem, source: str
) -> ndarray:
    shape, (first_label, first) = problem.variables[name].shape, columns[0]
    if len(columns) == 1 and not first_label:
        is_one_column = len(first.shape) and {first.shape[1:], shape} == {(), (1,)}
        return first.reshape(-1, *shape) if is_one_column else first
    order = headings.order(name, [label for label, _ in columns], source)
    if any(values.ndim != 1 or len(values) != len(first) for _, values in columns):
        raise LocumError(f"{source}: the columns of {name} must each have one number a row, and equally many rows.")
    return np.stack([columns[k][1] for k in order], axis=1).reshape(-1, *shape)


def _with_single_rows_repeated(fields: Fields, shapes: Mapping[str, tuple[int, ...]]) -> Fields:
    """An input that has the shape of one row serves every row."""
    single = [name for name in shapes if fields[name].shape == shapes[name]]
    rows = max((len(fields[name]) for name in shapes if name not in single and fields[name].shape), default=1)
    return {**fields, **{name: np.repeat(fields[name][None], rows, axis=0) for name in single}}


def _typed(name: str, values: Any, dtype: np.dtype) -> tuple[Any, dict[str, ndarray]]:
    """The values in the type that the model was trained on, and any rows that this cannot hold, by reason."""
    if isinstance(values, Ragged):
        is_faulty = np.array([not np.isfinite(row).all() for row in values])
        return values, {f"{name} is blank or not finite": is_faulty} if is_faulty.any() else {}
    with np.errstate(invalid="ignore", over="ignore"):
        typed = values.astype(dtype, copy=False)
    if dtype.kind == "f":
        is_sound, reason = np.isfinite(typed), f"{name} is blank or not finite"
    elif values.dtype == dtype:
        return typed, {}
    else:
        kind = "0 or 1" if dtype.kind == "b" else "a whole number"
        is_sound, reason = typed == values, f"{name} is blank or not {kind}"
    return typed, {} if is_sound.all() else {reason: ~is_sound.reshape(len(values), -1).all(axis=1)}
