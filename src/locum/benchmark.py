"""A benchmark: a use case, its variables, its splits and the thresholds that grade a model."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from locum.contracts import UseCase
from locum.errors import LocumError, unknown
from locum.folders import PathLike
from locum.settings import Settings, merged, read_toml, validated

MOST_ROWS = 10**10
Metric = Literal["mse", "mae", "rmse", "nrmse", "mape", "mape90", "mape10"]
System = TypeVar("System")
Sampling = TypeVar("Sampling")


class Thresholds(Settings):
    """The largest values that earn each of the two better grades."""

    great: NonNegativeFloat
    acceptable: NonNegativeFloat

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.great > self.acceptable:
            raise ValueError("`great` must not exceed `acceptable`")
        return self


class AccuracyRule(Thresholds):
    metric: Metric


class LawRule(Thresholds):
    measure: Literal["violation", "weighted_error"] = "violation"
    tolerance: NonNegativeFloat | None = None  # the law's own by default


class Floors(Settings):
    """In each variable's unit. MAPE divides by at least its floor; the other two leave out values up to theirs."""

    mape: PositiveFloat = 0.1
    mape90: NonNegativeFloat = 0.1
    mape10: NonNegativeFloat = 0.9


class Split(Settings, Generic[Sampling]):
    rows: int = Field(gt=0, le=MOST_ROWS)
    sampling: Sampling = Field(default={}, validate_default=True)


class Benchmark(Settings, Generic[System, Sampling]):
    name: str
    use_case: str
    description: str = ""
    inputs: list[str] = Field(min_length=1)
    outputs: list[str] = Field(min_length=1)
    models: list[str] = ["fc", "exact"]  # what `locum run` compares
    model_settings: dict[str, dict[str, Any]] = {}
    industrial_batch: PositiveInt = Field(le=10**6)
    keep_failed: bool = False
    system: System
    splits: dict[Literal["train", "val", "test", "ood"], Split[Sampling]] = Field(min_length=1)
    accuracy: dict[str, AccuracyRule] = Field(min_length=1)
    laws: dict[str, LawRule] = {}
    floors: Floors = Floors()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len({*self.inputs, *self.outputs}) != len(self.inputs) + len(self.outputs):
            raise ValueError("a variable is listed twice in `inputs` and `outputs`")
        _check_among("output under `accuracy`:", self.accuracy, self.outputs)
        laws = find_use_case(self.use_case).laws
        _check_among("law", self.laws, laws)
        for name in self.laws:
            if missing := [variable for variable in laws[name].needs if variable not in self.outputs]:
                raise ValueError(f"the law {name!r} needs {missing[0]!r} among the outputs")
        return self

    def with_rows(self, rows: int) -> Self:
        """With this many training rows, and the other splits in proportion."""
        if not 0 < rows <= MOST_ROWS:
            raise LocumError(f"The number of rows must be between 1 and {MOST_ROWS:,}, not {rows:,}.")
        scale = rows / self.splits.get("train", next(iter(self.splits.values()))).rows
        splits = {
            name: split.model_copy(update={"rows": max(1, round(split.rows * scale))})
            for name, split in self.splits.items()
        }
        return self.model_copy(update={"splits": splits})


def _check_among(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


@cache
def find_use_case(name: str) -> UseCase:
    installed = entry_points(group="locum.use_cases")
    if name not in installed.names:
        raise unknown("use case", name, sorted(installed.names))
    return installed[name].load()()


def built_in_benchmarks() -> dict[str, Path]:
    use_cases = map(find_use_case, sorted(entry_points(group="locum.use_cases").names))
    return {path.stem: path for use_case in use_cases for path in sorted(use_case.benchmarks.glob("*.toml"))}


def load_benchmark(source: PathLike | Benchmark, settings: Mapping[str, Any] | None = None) -> Benchmark:
    """A built-in name or a TOML file, with any `settings` (whose keys may be dotted) laid over it."""
    if isinstance(source, Benchmark):
        table, where, folders = source.model_dump(mode="json"), source.name, []
    else:
        files = _with_ancestors(source, Path())
        table, where, folders = {}, str(source), [path.parent for path, _ in files]
        for _, own in reversed(files):
            table = merged(table, own)
        table["name"] = files[0][1].get("name", files[0][0].stem)
    changes = settings or {}
    return parse_benchmark(merged(table, changes), where, [Path(), *folders] if changes else [*folders, Path()])


def parse_benchmark(table: Mapping[str, Any], where: str, folders: Iterable[Path] = ()) -> Benchmark:
    if not isinstance(table, Mapping) or not isinstance(table.get("use_case"), str):
        raise LocumError(f'In {where}, `use_case` is missing. Add a line such as use_case = "grid".')
    use_case = find_use_case(table["use_case"])
    kind: Any = Benchmark.__class_getitem__((use_case.system_settings, use_case.sampling_settings))
    return validated(kind, table, where, folders)


def _with_ancestors(source: PathLike, folder: Path, depth: int = 0) -> list[tuple[Path, dict[str, Any]]]:
    """A file's table, then that of the one it `extends`, and so on."""
    path = folder / Path(source).expanduser()
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise LocumError(f"There is no benchmark file {path}. Check the path.")
        built_in = built_in_benchmarks()
        if str(source).lower() not in built_in:
            raise unknown("benchmark", str(source), built_in, ", or give a TOML file")
        path = built_in[str(source).lower()]
    table = read_toml(path)
    if "extends" not in table:
        return [(path, table)]
    if depth == 8:
        raise LocumError(f"{path} extends itself, or a chain of over 8 benchmarks. Shorten the chain.")
    return [(path, table), *_with_ancestors(str(table.pop("extends")), path.parent, depth + 1)]
