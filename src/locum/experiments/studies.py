"""Studies: how models' results vary with the seed, the volume of data, the batch size, and online training."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from pandas import DataFrame

from locum._support.devices import NeedsDevice, check_device
from locum._support.display import html_table
from locum._support.folders import PathLike, claim, write_record
from locum._support.pages.latex import figures_folder
from locum._support.workers import Cluster, working
from locum.benchmark import Benchmark, find_use_case, load_benchmark
from locum.data.dataset import Dataset, open_dataset
from locum.data.generation import generate
from locum.errors import LocumError, unknown
from locum.experiments.summary import QUESTIONS, readable, summarise, write_summary
from locum.experiments.trials import Trial, judged_splits, largest_batch
from locum.models.catalogue import built_in_models
from locum.models.selection import check_stored_models, named_models, select_models
from locum.models.spec import ModelSpec
from locum.scorecard import speed_up_of

KIND, FORMAT, RECORD = "study", 1, "study.json"
MOST_SEEDS = 1000
Source = PathLike | Benchmark | Dataset


class Study(NamedTuple):
    """What `study` returns: its numbers as data frames, and the paths of its table and of its page of plots."""

    table: DataFrame  # mean and deviation over seeds
    trials: DataFrame  # one row per seed
    csv: Path
    markdown: Path
    page: Path

    @property
    def latex(self) -> Path:
        """The table for a paper."""
        return self.page.with_suffix(".tex")

    @property
    def figures(self) -> list[Path]:
        """The plots for a paper, as PDF files."""
        return sorted(figures_folder(self.latex).glob("*.pdf"))

    def __repr__(self) -> str:
        header, *lines = readable(self.table)
        return f"{DataFrame(lines, columns=header).to_string(index=False)}\nPlots: {self.page}"

    def _repr_html_(self) -> str:
        header, *lines = readable(self.table)
        return html_table(QUESTIONS[self.page.stem], header, lines)


def study(
    kind: str,
    benchmarks: Source | Iterable[Source],
    out: PathLike = "studies",
    *,
    models: Any = None,
    seeds: int | Iterable[int] | None = None,
    rows: int | None = None,
    seconds: float | None = None,
    sizes: Iterable[int] | None = None,
    cluster: Cluster = None,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Train and measure each model on each benchmark or dataset. What `out` holds is not done again, unless stale.

    Args:
        kind: "seeds", "volume", "batch" or "online".
        benchmarks: One or more built-in names, benchmark files or datasets.
        out: A new or empty folder, or that of an earlier study.
        models: As for `run`. Each benchmark's own list by default. A model is left out where its use case lacks it.
        seeds: How many, or which; they seed the training, and the data stays the same. 3 for "seeds", and else 1.
        rows: Training rows to generate; the other splits keep their proportion.
        seconds: The training budget of each model that has a `seconds` setting.
        sizes: Training rows for "volume" and "online", or batch sizes for "batch".
        cluster: A Dask scheduler's address or a `Client`. Each worker process trains and times one model at a time.
        device: Where the models run.
        settings: Changes to every benchmark, such as {"model_settings.fc.layers": [64]}.
    """
    if kind not in QUESTIONS:
        raise unknown("study", kind, QUESTIONS)
    if seeds is None:
        seeds = 3 if kind == "seeds" else 1
    seeds = _seeds(seeds)
    sizes = None if sizes is None else sorted(set(sizes))
    if sizes is not None and (kind == "seeds" or not sizes or sizes[0] < 1):
        raise LocumError("Sizes are for the studies volume, batch and online. Give those one or more, each above 0.")
    if seconds is not None and not 0 < seconds < float("inf"):
        raise LocumError(f"The training budget must be a positive number of seconds, not {seconds}.")
    sources = [benchmarks] if isinstance(benchmarks, str | os.PathLike | Benchmark | Dataset) else list(benchmarks)
    plans = [_planned(source, rows, settings or {}) for source in sources]
    if not plans or len({plan.name for plan, _ in plans}) < len(plans):
        raise LocumError("Give one or more benchmarks, each with a name of its own.")
    asked = named_models(models)
    for _, given in plans:
        if given and asked is None:
            check_stored_models(given)
    known = {name for plan, _ in plans for name in built_in_models(find_use_case(plan.use_case))}
    chosen = [
        select_models(plan, asked, known, given.benchmark.model_settings if given else ()) for plan, given in plans
    ]
    if cluster is None:
        check_device(device)
    needs = chosen, [given for _, given in plans], NeedsDevice(device)
    with (
        claim(out, KIND, RECORD) as folder,
        working(partial(_measure, kind), cluster, folder=folder, needs=needs, alone=True) as measure,
    ):
        write_record(folder / RECORD, KIND, FORMAT, {})
        planned: list[tuple[Trial, list[int]]] = []
        for (plan, given), specs in zip(plans, chosen, strict=True):
            if given:
                data = Dataset(given.folder)
            else:
                data = generate(plan, folder / "data" / Path(plan.name).name, cluster=cluster)
            # The plan's model settings hold, not those that the rows were first made under.
            data.benchmark = data.benchmark.model_copy(update=plan.model_dump(include={"models", "model_settings"}))
            for model in specs:
                first = Trial(folder.absolute(), data, model, _settings(model, data, seconds), seeds[0], device)
                if _takes_part(kind, first, cluster):
                    planned += _variations(kind, first, seeds, _sizes(kind, data, sizes))
        if not planned:
            raise LocumError(f"None of the models can take part in the study {kind!r}. Name one that learns, as fc.")
        found = DataFrame(chain.from_iterable(measure(planned)))
        table = summarise(found)
        return Study(table, found, *write_summary(kind, table, found, folder, seconds))


def _seeds(given: int | Iterable[int]) -> list[int]:
    seeds = list(range(min(given, MOST_SEEDS + 1)) if isinstance(given, int) else dict.fromkeys(given))
    if not 0 < len(seeds) <= MOST_SEEDS or min(seeds) < 0:
        raise LocumError(f"A study needs 1 to {MOST_SEEDS:,} seeds, none of them negative.")
    return seeds


def _planned(source: Source, rows: int | None, settings: Mapping[str, Any]) -> tuple[Benchmark, Dataset | None]:
    if isinstance(source, Benchmark) or not (isinstance(source, Dataset) or Path(source).expanduser().is_dir()):
        plan = load_benchmark(source, settings)
        return plan if rows is None else plan.with_rows(rows), None
    data = open_dataset(source)
    if rows is not None or any(key.partition(".")[0] not in ("models", "model_settings") for key in settings):
        raise LocumError(
            f"The rows of {data.folder} are made, so only `model_settings` can change. Give a benchmark in its place."
        )
    return load_benchmark(data.benchmark, settings), data


def _settings(model: ModelSpec, data: Dataset, seconds: float | None) -> dict[str, Any]:
    budget = {"seconds": float(seconds)} if seconds and "seconds" in model.setting_names else {}
    return data.benchmark.model_settings.get(model.name, {}) | budget


def _takes_part(kind: str, trial: Trial, cluster: Cluster) -> bool:
    """Whether the model has the method that this study needs. Building it also checks its settings."""
    if cluster is not None:  # only the workers need to have the device
        trial = replace(trial, device="cpu")
    model = trial.untrained()
    return hasattr(model, {"volume": "fit", "online": "fit_online"}.get(kind, "predict"))


def _sizes(kind: str, data: Dataset, given: list[int] | None) -> list[int]:
    if kind == "seeds":
        return []
    if kind == "batch":
        most = largest_batch(data)
        sizes = given or [10**power for power in range(5) if 10**power <= most]
    else:
        most = data["train"].solved_rows if "train" in data else 0
        sizes = given or sorted({max(1, most // 4**power) for power in range(4)})
    if sizes[-1] > most:
        what = "rows in a batch" if kind == "batch" else "training rows"
        raise LocumError(f"{data.benchmark.name} has at most {most:,} {what} here, not {sizes[-1]:,}. Lower --sizes.")
    return sizes


def _variations(kind: str, first: Trial, seeds: list[int], sizes: list[int]) -> Iterator[tuple[Trial, list[int]]]:
    """List the trials of one model, each with the batch sizes at which to time it."""
    for seed in seeds:
        trial = replace(first, seed=seed)
        if kind in ("seeds", "batch"):
            yield trial, sizes
        else:
            for rows, online in product(sizes, (False, True) if kind == "online" else (False,)):
                yield replace(trial, rows=rows, online=online), []


def _measure(kind: str, variation: tuple[Trial, list[int]]) -> list[dict[str, Any]]:
    trial, batches = variation
    about: dict[str, Any] = {"benchmark": trial.data.benchmark.name, "model": trial.model.name, "seed": trial.seed}
    if kind == "batch":
        return [
            about | {"batch": batch, "seconds_per_row": seconds, "speed_up": exact / seconds, "threads": threads}
            for batch, seconds, exact, threads in trial.timings(batches)
        ]
    if kind == "online":
        about["source"] = "online" if trial.online else "stored"
    if trial.rows is not None:
        about["rows"] = trial.rows
    return [about | _scores(trial)]


def _scores(trial: Trial) -> dict[str, Any]:
    """A trial's row of the table. Its errors are those of the benchmark's first graded output."""
    scorecard = trial.scorecard()
    variable, rule = next(iter(trial.data.benchmark.accuracy.items()))
    speed = scorecard["speed"]
    errors = {
        f"{split}_error": scorecard["splits"][split]["accuracy"][variable].get(rule.metric)
        for split in judged_splits(trial.data)
    }
    return {
        "variable": variable,
        "metric": rule.metric,
        "unit": trial.data.variables[variable].unit,
        **errors,
        "score": scorecard["score"],
        "training_seconds": scorecard["model"]["training"].get("seconds"),
        "seconds_per_row": speed["largest"]["seconds_per_row"] if speed else None,
        "speed_up": speed_up_of(scorecard),
        "threads": speed["threads"] if speed else None,
    }
