"""The main job: generate a dataset, train and score models on it, and write the report."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from locum.benchmark import Benchmark, find_use_case, load_benchmark
from locum.data.generation import generate
from locum.errors import LocumError, unknown
from locum.folders import PathLike, claim, write_record
from locum.models.catalogue import built_in_models, is_built_in, model_class, name_of
from locum.models.trained import train
from locum.report.html import write_report
from locum.scoring.scorecard import Scorecard
from locum.scoring.scorer import score

KIND, FORMAT, RECORD = "run", 1, "run.json"


class Run(NamedTuple):
    scorecards: dict[str, Scorecard]
    report: Path


def run(
    benchmark: PathLike | Benchmark,
    out: PathLike | None = None,
    *,
    models: Iterable[Any] | None = None,
    rows: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Run:
    """Fill `out` with `data/`, `models/`, `scorecards/` and `report.html`. Data and models there are reused."""
    plan = load_benchmark(benchmark, settings)
    plan = plan if rows is None else plan.with_rows(rows)
    use_case = find_use_case(plan.use_case)
    chosen = list(dict.fromkeys(plan.models if models is None else [models] if isinstance(models, str) else models))
    if not chosen:
        raise LocumError("There is no model to run. Name at least one, such as --models exact.")
    named: dict[str, Any] = {}
    for model in chosen:  # a wrong name or a missing extra shows before any work is done
        kind = model_class(model, use_case)
        if (name := name_of(model, kind, use_case)) in named:
            raise LocumError(f"Two of the models are called {name}. Rename one.")
        named[name] = model if is_built_in(model, use_case) else kind
    for name in plan.model_settings.keys() - named.keys() - built_in_models(use_case).keys():
        raise unknown("model under `model_settings`:", name, [*built_in_models(use_case), *named])
    with claim(Path("runs", Path(plan.name).name) if out is None else out, KIND, RECORD) as folder:
        write_record(folder / RECORD, KIND, FORMAT, {})
        data = generate(plan, folder / "data", seed=seed, device=device if use_case.generates_on(device) else "cpu")
        cards = {}
        for name, model in named.items():
            saved = folder / "models" / name if isinstance(model, str) else None
            trained = train(
                model, data, saved, seed=seed, device=device, settings=plan.model_settings.get(name), replace=replace
            )
            cards[name] = score(trained, data, json=folder / "scorecards" / f"{name}.json")
        return Run(cards, write_report(list(cards.values()), folder / "report.html"))
