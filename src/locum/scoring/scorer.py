"""Score a model, or predictions made elsewhere, on a dataset."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from locum._support.devices import check_device
from locum._support.folders import PathLike, check_replaceable
from locum._support.progress import progress
from locum.contracts import SupportsDescription
from locum.data.arrays import SPLIT_FOLDERS, find_arrays
from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError, listed, unknown
from locum.fields import take
from locum.models.catalogue import built_in_models, is_built_in
from locum.models.trained import RECORD, Trained, load_model, train
from locum.models.user.adapters import is_foreign
from locum.models.user.loading import is_source
from locum.scorecard import ModelInfo, Scorecard
from locum.scoring.grades import JUDGED
from locum.scoring.identity import scorer_id
from locum.scoring.pictures.cases import pictured_cases
from locum.scoring.points import Formula, overall_points, score_interval
from locum.scoring.predictions import Batches, Predictions, from_files, from_model
from locum.scoring.rollouts import roll_out
from locum.scoring.splits import add_up, score_split
from locum.scoring.storage import FORMAT, KIND, displayable, plain, save_scorecard
from locum.scoring.timed_answers import FirstAnswers, OtherAnswers
from locum.scoring.timing import measure_speed, timed_batches
from locum.scoring.trust import measure_trust
from locum.scoring.verdict import overrule

DESCRIBED_ROWS = 16


def score(
    what: Any,
    data: PathLike | Dataset,
    *,
    json: PathLike | None = None,
    splits: Iterable[str] | None = None,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
    code: Any = None,
    rename: Mapping[str, str] | None = None,
    rules: str | None = None,
    trust: bool = True,
) -> Scorecard:
    """Measure accuracy, physical laws and speed, and grade them.

    Args:
        what: Anything that `train` takes, a trained or saved model, or a folder of predictions.
        data: A dataset, or its folder.
        json: A file to write the scorecard to.
        splits: All that the dataset has by default.
        device: Where the model runs.
        settings: Of a model that is yet to be trained.
        code: As for `load_model`.
        rename: From the names of prediction files to those of outputs.
        rules: The name of the score's formula, in place of the benchmark's.
        trust: Also measure the model's error bounds, and calibrate them if it has none.

    Returns:
        The scorecard, a dict: `["score"]`, `["splits"]["test"]["accuracy"]["a_or"]["mae"]` and so on.
    """
    dataset = open_dataset(data)
    check_device(device)
    rules, formula = dataset.benchmark.find_rules(rules)
    if json is not None:
        check_replaceable(Path(json).expanduser(), KIND)
    names = _splits_to_score(dataset, splits)
    subject = _resolve(what, dataset, device, settings, code, rename)
    sources: dict[str, Callable[[], Batches]]
    if isinstance(subject, Trained):
        about = cast(ModelInfo, subject.record())
        sources = {name: partial(from_model, subject, dataset, dataset[name]) for name in names}
    else:
        found = subject.paths()
        about = subject.about or {"name": subject.folder.resolve().name, "given": "unknown", "training": {}}
        sources = {name: partial(from_files, found[name], dataset, dataset[name]) for name in names if name in found}
    if not sources:
        raise LocumError(
            f"There is nothing to score: {about['name']} has no rows for {listed(names) or 'any split'}. Check --data."
        )
    scorecard = _measure(about, sources, subject, dataset)
    if trust and isinstance(subject, Trained) and (found_trust := measure_trust(subject, dataset, names, scorecard)):
        scorecard["trust"] = found_trust
    scorecard["rules"] = rules
    scorecard["scorer"] = scorer_id(dataset)
    _award(scorecard, partial(overall_points, judged=_judged_splits(dataset)))
    if formula:  # other rules may build on our points
        _award(scorecard, formula.points)
    if json is not None:
        save_scorecard(scorecard, json)
    return displayable(scorecard)


def _splits_to_score(data: Dataset, splits: Iterable[str] | None) -> list[str]:
    if splits is None:
        splits = data
    elif isinstance(splits, str):
        splits = [splits]
    names = list(dict.fromkeys(splits))
    for name in names:
        if name not in data:
            raise unknown("split", name, data)
    return [name for name in names if data[name].solved_rows]


def _resolve(
    what: Any,
    data: Dataset,
    device: str,
    settings: Mapping[str, Any] | None,
    code: Any,
    rename: Mapping[str, str] | None,
) -> Trained | Predictions:
    """Turn what the user gave into a model that is ready to predict, or into predictions."""
    path = Path(what).expanduser() if isinstance(what, str | os.PathLike) else None
    is_saved, is_predicted = bool(path and (path / RECORD).is_file()), bool(path and find_arrays(path))
    is_named = is_source(what) or is_built_in(what, data.use_case)
    is_untrained = (is_named and not (is_saved or is_predicted)) or isinstance(what, type) or is_foreign(what)
    for option, applies, needs in (
        (settings, is_untrained, "Settings need a model that is yet to be trained"),
        (code, is_saved, "--code needs a saved model"),
        (rename, is_predicted, "--rename needs a folder of predictions"),
    ):
        if option and not applies:
            raise LocumError(f"{needs}. Leave that out.")
    for name in (rename or {}).values():
        if name not in data.benchmark.outputs:
            raise unknown("output", name, data.benchmark.outputs)
    if is_untrained:
        return train(what, data, device=device, settings=settings)
    if path is None:
        if not (isinstance(what, Predictions) or hasattr(what, "predict")):
            raise LocumError(f"A {type(what).__name__} has no `predict`. Give a model, or a folder of predictions.")
        return what if isinstance(what, Trained | Predictions) else Trained(type(what).__name__, what, device=device)
    if is_saved:
        return load_model(path, data, device=device, code=code)
    if is_predicted:
        return Predictions(path, rename or {})
    if path.exists():
        raise LocumError(
            f"{path} holds neither a {RECORD} nor arrays in a folder named {listed(SPLIT_FOLDERS, 6)}. Check the path."
        )
    others = ", or give file.py:Class or the folder of a saved model or of predictions"
    raise unknown("model", str(what), sorted(built_in_models(data.use_case)), others)


def _judged_splits(data: Dataset) -> list[str]:
    """The splits that earn points: test and ood, or the last one of a dataset that has neither."""
    return [name for name in JUDGED if name in data] or list(data)[-1:]


def _award(scorecard: Scorecard, formula: Formula) -> None:
    scorecard["points"] = points = formula(scorecard)
    scorecard["score"] = round(sum(points.values()), 2)
    scorecard["score_interval"] = score_interval(scorecard, formula)


def _measure(
    about: ModelInfo, sources: Mapping[str, Callable[[], Batches]], model: Trained | Predictions, data: Dataset
) -> Scorecard:
    """Make a scorecard that has all of its measurements, and no points yet."""
    benchmark, manifest = data.benchmark, data.manifest
    shown = next((name for name in _judged_splits(data) if name in sources), next(iter(sources)))
    first = FirstAnswers(timed_batches(data, data[shown])[0] if isinstance(model, Trained) else 0)
    splits, cases, speed, timing_fault = {}, {}, None, None
    with progress(f"Scoring {about['name']}", sum(data[name].solved_rows for name in sources)) as advance:
        for name, source in sources.items():
            sums = add_up(data, data[name], first.keep(source()) if name == shown else source(), advance)
            fed_back, checks = roll_out(model, data, data[name]) if isinstance(model, Trained) else ({}, [])
            splits[name] = score_split(data, data[name], sums, checks)
            splits[name].get("rollouts", {}).update(fed_back)
            if name == shown:
                cases = pictured_cases(data, data[name], sums.by_row, sums.sample)
        advance(0, "timing")
        if isinstance(model, Trained):
            try:
                speed = measure_speed(model, data, data[shown], first.fields(), splits[shown]["accuracy"])
            except OtherAnswers as error:
                timing_fault = str(error)
                overrule(splits, timing_fault)
        else:
            speed = model.speed
    scorecard: Scorecard = {
        "locum": KIND,
        "format": FORMAT,
        "score": 0.0,
        "points": {},
        "model": about,
        "benchmark": {"name": benchmark.name, "use_case": benchmark.use_case, "description": benchmark.description},
        "data": {
            "id": data.id,
            "seed": manifest.seed,
            "notes": manifest.notes,
            "units": {name: data.variables[name].unit for name in benchmark.outputs},
            "splits": {
                name: {"rows": split.rows, "rejected": split.rejected} for name, split in manifest.splits.items()
            },
        },
        "speed": speed,
        "splits": splits,
        "system": {},
    }
    if cases:
        scorecard["cases"] = cases
    if timing_fault:
        scorecard["timing_fault"] = timing_fault
    if isinstance(data.use_case, SupportsDescription):
        truth, predicted = (take(fields, slice(DESCRIBED_ROWS)) for fields in next(sources[shown]()))
        inputs = {name: truth[name] for name in benchmark.inputs}
        scorecard["system"] = data.use_case.describe(data.system, inputs, predicted, truth)
    return plain(scorecard)
