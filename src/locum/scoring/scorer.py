"""Score a model, or predictions made elsewhere, on a dataset."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from locum.data.arrays import SPLIT_FOLDERS, find_arrays
from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError, listed, unknown
from locum.folders import PathLike, check_replaceable
from locum.models.catalogue import built_in_models
from locum.models.scalers import take
from locum.models.trained import RECORD, Trained, load_model, train
from locum.progress import progress
from locum.scoring.grades import JUDGED, overall_points
from locum.scoring.predictions import Batches, from_files, from_model
from locum.scoring.scorecard import FORMAT, KIND, Scorecard, plain, save_scorecard
from locum.scoring.splits import score_split
from locum.scoring.timing import measure_speed

DESCRIBED_ROWS = 16


def score(
    what: Any,
    data: PathLike | Dataset,
    *,
    json: PathLike | None = None,
    splits: Iterable[str] | None = None,
    device: str = "cpu",
) -> Scorecard:
    """Score a built-in name or a class (trained first), a saved or fitted model, or a folder of predictions.

    `splits` defaults to all that the dataset has. The scorecard is also written to `json`, if given.
    """
    dataset = open_dataset(data)
    if json is not None:
        check_replaceable(Path(json).expanduser(), KIND)
    names = list(dataset if splits is None else dict.fromkeys(splits))
    for name in names:
        if name not in dataset:
            raise unknown("split", name, dataset)
    names = [name for name in names if dataset[name].solved_rows]
    subject = _resolve(what, dataset, device)
    if isinstance(subject, Trained):
        about, sources = (
            subject.record(),
            {name: partial(from_model, subject, dataset, dataset[name]) for name in names},
        )
    else:
        about, found = {"name": subject.resolve().name, "given": "unknown", "training": {}}, find_arrays(subject)
        sources = {name: partial(from_files, found[name], dataset, dataset[name]) for name in names if name in found}
    if not sources:
        raise LocumError(
            f"There is nothing to score: {about['name']} has no rows for {listed(names) or 'any split'}. Check --data."
        )
    card = _scorecard(about, dict(sources), subject if isinstance(subject, Trained) else None, dataset)
    if json is not None:
        save_scorecard(card, json)
    return card


def _resolve(what: Any, data: Dataset, device: str) -> Trained | Path:
    """A model that is ready to predict, or a folder of predictions."""
    if isinstance(what, Trained):
        return what
    if isinstance(what, type):
        return train(what, data, device=device)
    if not isinstance(what, str | os.PathLike):
        if not hasattr(what, "predict"):
            raise LocumError(f"A {type(what).__name__} has no `predict`. Give a model, or a folder of predictions.")
        return Trained(type(what).__name__, what, device=device)
    path, built_in = Path(what).expanduser(), built_in_models(data.use_case)
    if (path / RECORD).is_file():
        return load_model(path, data, device=device)
    if find_arrays(path):
        return path
    if isinstance(what, str) and what in built_in:
        return train(what, data, device=device)
    if path.exists():
        raise LocumError(
            f"{path} holds neither a {RECORD} nor arrays in a folder named {listed(SPLIT_FOLDERS, 6)}. Check the path."
        )
    raise unknown("model", str(what), sorted(built_in), ", or give the folder of a saved model or of predictions")


def _scorecard(
    about: dict[str, Any], sources: dict[str, Callable[[], Batches]], model: Trained | None, data: Dataset
) -> Scorecard:
    benchmark, manifest = data.benchmark, data.manifest
    with progress(f"Scoring {about['name']}", sum(data[name].solved_rows for name in sources)) as advance:
        splits = {name: score_split(data, data[name], source(), advance) for name, source in sources.items()}
        judged = [name for name in JUDGED if name in data] or list(data)[-1:]
        shown = next((name for name in judged if name in sources), next(iter(sources)))
        advance(0, "timing")
        speed = measure_speed(model, data, data[shown]) if model else None
    truth, predicted = (take(fields, slice(DESCRIBED_ROWS)) for fields in next(sources[shown]()))
    points = overall_points(splits, judged, speed["largest"]["speed_up"]["exact"] if speed else None)
    card = {
        "locum": KIND,
        "format": FORMAT,
        "score": round(sum(points.values()), 2),
        "points": points,
        "model": about,
        "benchmark": {"name": benchmark.name, "use_case": benchmark.use_case, "description": benchmark.description},
        "data": {
            "id": data.id,
            "seed": manifest.seed,
            "notes": manifest.notes,
            "units": {name: data.variables[name].unit for name in benchmark.outputs},
            "splits": {name: split.model_dump() for name, split in manifest.splits.items()},
        },
        "speed": speed,
        "splits": splits,
        "system": data.use_case.describe(
            data.system, {name: truth[name] for name in benchmark.inputs}, predicted, truth
        ),
    }
    return plain(card)
