"""What decides a dataset's rows: its recipe, and the code of its simulator. Grading is no part of either."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from locum._support.reuse.code import Code, code_of, is_ours
from locum.benchmark import Benchmark, find_use_case
from locum.contracts import Simulator

# Of a benchmark, and of a use case. Anything that is not listed is taken to change the rows.
_OTHER_KEYS = {
    "name", "description", "models", "model_settings", "industrial_batch", "accuracy", "laws", "floors", "rules",
    "time_axis",
}  # fmt: skip
_OTHER_MEMBERS = {
    "benchmarks", "models", "laws", "rules", "wiring", "limits", "peers", "stated_seconds", "describe", "plots",
    "translate", "translated_suffixes", "lips_names", "lips_metadata", "blocks", "trivial_answers",
    "earlier_settings", "solver_modules", "row_limits",
}  # fmt: skip


def recipe_of(benchmark: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a benchmark that decide its rows."""
    return {key: value for key, value in benchmark.items() if key not in _OTHER_KEYS}


def simulator_code(benchmark: Benchmark, simulator: Simulator) -> Code:
    """Digest the code that makes a benchmark's rows.

    Settings count by their values, which are in the recipe, so declaring one more changes nothing here.
    Nor does what the simulator lists as `fingerprinted`: readers whose results are in its provenance.
    Nor does what it lists as `descriptive`, which only words its notes.
    """
    use_case = type(find_use_case(benchmark.use_case))
    settings = set(_settings_classes([benchmark.system, *(split.sampling for split in benchmark.splits.values())]))
    without: dict[Any, Collection[str] | None] = {kind: kind.model_fields for kind in settings}
    without |= dict.fromkeys(use_case.__mro__, _OTHER_MEMBERS)
    without |= dict.fromkeys(getattr(simulator, "fingerprinted", ()))
    without |= dict.fromkeys(getattr(simulator, "descriptive", ()))
    plug_in = [kind for kind in (use_case, getattr(use_case, "exact", None)) if kind and not is_ours(kind)]
    values = benchmark.model_dump(mode="json", include={"system", "splits"})
    return code_of(type(simulator), *settings, *plug_in, without=without, settings=values)


def _settings_classes(value: Any) -> Iterator[type[BaseModel]]:
    if isinstance(value, BaseModel):
        yield from (kind for kind in type(value).__mro__ if issubclass(kind, BaseModel) and kind is not BaseModel)
        value = vars(value)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _settings_classes(item)
