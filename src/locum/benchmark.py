"""A benchmark: a use case, its variables, its splits and the thresholds that grade a model."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from locum._support.display import html_table
from locum._support.folders import PathLike
from locum._support.settings import Settings, merged, read_toml, validated
from locum.contracts import Rules, SupportsInheritance, SupportsShortFiles, SupportsTranslation, Translation, UseCase
from locum.errors import LocumError, unknown
from locum.scorecard import LawMeasure, Metric

MOST_ROWS = 10**10
OUR_RULES = "locum-2"
OUTSIDE_SOLVER = "command"  # the use case of a file that describes a solver and names none
TRANSLATORS = {".ini": "locum.lips.translation:translate"}  # by name, since they build on this module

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


class Correlations(Settings):
    """The smallest correlations that earn each of the two better grades."""

    great: float = Field(ge=0, lt=1)
    acceptable: float = Field(ge=0, lt=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.great < self.acceptable:
            raise ValueError("`great` must not be below `acceptable`")
        return self


class AccuracyRule(Thresholds):
    """The metric that grades one output, and its thresholds. A scalar may be graded on its ranking of rows too."""

    metric: Metric
    spearman: Correlations | None = None


class LawRule(Thresholds):
    """How far a model may break one law, beyond what the truth does."""

    measure: LawMeasure = "violation"
    tolerance: NonNegativeFloat | None = None  # the law's own by default


class Floors(Settings):
    """In each variable's unit. MAPE divides by at least its floor; the other two leave out values up to theirs."""

    mape: PositiveFloat = 0.1
    mape90: NonNegativeFloat = 0.1
    mape10: NonNegativeFloat = 0.9


class Split(Settings, Generic[Sampling]):
    """How many rows a split has, and how the use case draws them."""

    rows: int = Field(gt=0, le=MOST_ROWS)
    sampling: Sampling = Field(default={}, validate_default=True)


class Benchmark(Settings, Generic[System, Sampling]):
    """What is simulated, what a model sees and predicts, and what grades it. Its attributes are the TOML file's keys.

    It cannot be changed: give `settings` to `load_benchmark` for a variant.
    """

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
    accuracy: dict[str, AccuracyRule]
    time_axis: dict[str, NonNegativeInt] = {}  # by output whose row is a whole trajectory
    laws: dict[str, LawRule] = {}
    floors: Floors = Floors()
    rules: str | None = None  # that make the score; our own by default

    def __repr__(self) -> str:
        splits = ", ".join(f"{split.rows:,} {name}" for name, split in self.splits.items())
        return f"<Benchmark {self.name}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}; {splits} rows>"

    def _repr_html_(self) -> str:
        rows = [("Inputs", ", ".join(self.inputs)), ("Outputs", ", ".join(self.outputs))]
        rows += [("System", _brief(self.system)), ("Models", ", ".join(self.models))]
        for name, split in self.splits.items():
            rows.append((f"Split {name}", f"{split.rows:,} rows. {_brief(split.sampling)}"))
        rows += [
            (f"Accuracy of {name}", f"{rule.metric}: great up to {rule.great:g}, acceptable up to {rule.acceptable:g}")
            for name, rule in self.accuracy.items()
        ]
        rows += [("Laws", ", ".join(self.laws) or "none"), ("Industrial batch", f"{self.industrial_batch:,} rows")]
        return html_table(f"Benchmark {self.name}. {self.description}", (), rows)

    @field_validator("model_settings", mode="before")
    @classmethod
    def _read_files(cls, given: Any, info: ValidationInfo) -> Any:
        """A model's settings may be given as the name of a file."""
        if not isinstance(given, Mapping):
            return given
        folders = (info.context or {}).get("folders", ())
        return {
            name: load_settings(value, folders) if isinstance(value, str) else value for name, value in given.items()
        }

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len({*self.inputs, *self.outputs}) != len(self.inputs) + len(self.outputs):
            raise ValueError("a variable is listed twice in `inputs` and `outputs`")
        if not self.accuracy:
            raise ValueError(
                f"no output is graded. Add [accuracy.{self.outputs[0]}], with `metric`, `great` and `acceptable`"
            )
        _check_among("output under `accuracy`:", self.accuracy, self.outputs)
        _check_among("output under `time_axis`:", self.time_axis, self.outputs)
        laws = find_use_case(self.use_case).laws
        _check_among("law", self.laws, laws)
        for name in self.laws:
            if missing := [variable for variable in laws[name].needs if variable not in self.outputs]:
                raise ValueError(f"the law {name!r} needs {missing[0]!r} among the outputs")
        self.find_rules()
        return self

    def find_rules(self, name: str | None = None) -> tuple[str, Rules | None]:
        """The scoring rules of this name, or else the benchmark's, with their name. locum's own are None."""
        name, known = (name or self.rules or OUR_RULES).lower(), find_use_case(self.use_case)
        if name in (OUR_RULES, "locum"):
            return OUR_RULES, None
        _check_among("rules", [name], [OUR_RULES, *known.rules])
        known.rules[name].check(self)
        return name, known.rules[name]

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


def _brief(settings: Any) -> str:
    """Word the settings that are not defaults, with long lists and tables counted."""

    def shown(value: object) -> object:
        return f"{len(value)} entries" if isinstance(value, list | dict) and len(str(value)) > 50 else value

    changed = settings.model_dump(mode="json", exclude_defaults=True).items()
    return "; ".join(f"{key} = {shown(value)}" for key, value in changed)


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


def _use_cases() -> Iterable[UseCase]:
    return map(find_use_case, sorted(entry_points(group="locum.use_cases").names))


def built_in_benchmarks() -> dict[str, Path]:
    return {path.stem: path for use_case in _use_cases() for path in sorted(use_case.benchmarks.glob("*.toml"))}


def _built_in(name: str) -> Path:
    """Find a built-in benchmark's file, loading no more use cases than that takes."""
    for use_case in _use_cases():
        for path in use_case.benchmarks.glob("*.toml"):
            if path.stem == name.lower():
                return path
    raise unknown("benchmark", name, built_in_benchmarks(), ", or give a TOML or .ini file")


def translate(source: PathLike, folders: Iterable[Path] = ()) -> tuple[Path, Translation] | None:
    """Read another tool's `FILE` or `FILE:SECTION`, and log what is not honoured. Any other source gives None."""
    found = re.fullmatch(r"(.+?(\.\w+))(?::([^/\\]*))?", os.fspath(source))
    if not found or found[2].lower() == ".toml":
        return None
    name, suffix, section = found.groups("")
    for read in _translators(suffix.lower()):
        path = _existing(name, folders)
        translation = read(path, section.strip() or None)
        if translation is None:
            continue
        if translation.ignored:
            logging.getLogger("locum").warning("\n  ".join([f"In {source}:", *translation.remarks]))
        return path, translation
    return None


def _translators(suffix: str) -> Iterator[Callable[[Path, str | None], Translation | None]]:
    """The functions that read files with this suffix: first those of use cases, and then ours."""
    for use_case in _use_cases():
        if isinstance(use_case, SupportsTranslation) and suffix in use_case.translated_suffixes:
            yield use_case.translate
    if suffix in TRANSLATORS:
        yield resolve_name(TRANSLATORS[suffix])


def load_settings(source: PathLike, folders: Iterable[Path] = ()) -> dict[str, Any]:
    """Read a model's settings, to give to `train`.

    Args:
        source: A TOML file, or a section of one of LIPS's: `tf_fc.ini:CONFIG1`.
        folders: Where a relative path is looked for; the working folder by default.
    """
    found = translate(source, folders)
    if found is None:
        return read_toml(_existing(source, folders))
    _, translation = found
    if translation.model is None:
        raise LocumError(f"{source} is a benchmark. Give a file of a model's settings.")
    return dict(translation.table)


def _existing(name: PathLike, folders: Iterable[Path]) -> Path:
    paths = [folder / Path(name).expanduser() for folder in list(folders) or [Path()]]
    for path in paths:
        if path.is_file():
            return path
    raise LocumError(f"There is no file {paths[0]}. Check the path.")


def load_benchmark(source: PathLike | Benchmark, settings: Mapping[str, Any] | None = None) -> Benchmark:
    """Read a benchmark, and check it.

    Args:
        source: A built-in name, a TOML file, one of LIPS's as `FILE.ini:SECTION`, or a benchmark to start from.
        settings: Changes to its keys, which may be dotted: `{"system.variation": 0.1}`.
    """
    if isinstance(source, Benchmark):
        table, where, folders = source.model_dump(mode="json"), source.name, []
    else:
        files = _with_ancestors(source, Path())
        table, where, folders = {}, str(source), [path.parent for path, _ in files]
        for _, content in reversed(files):
            table = _extended(table, content)
        table["name"] = files[0][1].get("name", files[0][0].stem)
    changes = settings or {}
    return parse_benchmark(_extended(table, changes), where, [Path(), *folders] if changes else [*folders, Path()])


def with_inherited(table: Mapping[str, Any]) -> dict[str, Any]:
    """A translated table, with what it takes from the built-in benchmark that it `extends`."""
    changes = dict(table)
    if "extends" not in changes:
        return changes
    return _extended(load_benchmark(changes.pop("extends")).model_dump(mode="json"), changes)


def _extended(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`. Where these leave out an output, what `base` grades it by goes too."""
    nested = merged({}, changes)  # dotted keys become tables
    if "system" in nested and isinstance(base.get("use_case"), str):
        use_case = find_use_case(base["use_case"])
        if isinstance(use_case, SupportsInheritance):
            base = use_case.inherited(base, nested)
    table = merged(base, changes)
    outputs = nested.get("outputs")
    if not isinstance(outputs, list | tuple) or not isinstance(base.get("outputs"), list):
        return table
    removed = [name for name in base["outputs"] if name not in outputs]
    laws = find_use_case(base["use_case"]).laws if isinstance(base.get("use_case"), str) else {}
    broken = [name for name, law in laws.items() if any(variable in removed for variable in law.needs)]
    if "rules" not in nested and any(name in broken for name in base.get("laws", ())):
        table.pop("rules", None)  # another's scoring rules count on all of their laws
    for key, obsolete in ("accuracy", removed), ("time_axis", removed), ("laws", broken):
        rules, restated = table.get(key), nested.get(key, {})
        if isinstance(rules, Mapping) and isinstance(restated, Mapping):
            table[key] = {name: rule for name, rule in rules.items() if name not in obsolete or name in restated}
    return table


def parse_benchmark(table: Mapping[str, Any], where: str, folders: Iterable[Path] = ()) -> Benchmark:
    """Read a benchmark's table. One that was stored in a dataset or a model has no `folders`."""
    if isinstance(table, Mapping) and ("solver" in table or "parameters" in table):
        table = {"use_case": OUTSIDE_SOLVER, **table}
    if not isinstance(table, Mapping) or not isinstance(table.get("use_case"), str):
        raise LocumError(f'In {where}, `use_case` is missing. Add a line such as use_case = "grid".')
    use_case = find_use_case(table["use_case"])
    if isinstance(use_case, SupportsShortFiles):
        table = use_case.completed(table)
    kind: Any = Benchmark.__class_getitem__((use_case.system_settings, use_case.sampling_settings))
    return validated(kind, table, where, folders)


def _with_ancestors(source: PathLike, folder: Path, depth: int = 0) -> list[tuple[Path, dict[str, Any]]]:
    """A file's table, then that of the one it `extends`, and so on."""
    if found := translate(source, [folder]):
        path, translation = found
        if translation.model:
            raise LocumError(
                f"{source} holds settings of {translation.model}, and no benchmark. Give it to --settings."
            )
        return [(path, with_inherited(translation.table))]
    path = folder / Path(source).expanduser()
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise LocumError(f"There is no benchmark file {path}. Check the path.")
        path = _built_in(str(source))
    table = read_toml(path)
    if "extends" not in table:
        return [(path, table)]
    if depth == 8:
        raise LocumError(f"{path} extends itself, or a chain of over 8 benchmarks. Shorten the chain.")
    return [(path, table), *_with_ancestors(str(table.pop("extends")), path.parent, depth + 1)]
