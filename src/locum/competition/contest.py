"""Run submissions on a dataset, and keep a scorecard or a failure for each."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from locum.competition.leaderboard import FAILURE, write_leaderboard
from locum.competition.process import Limits
from locum.competition.secrecy import copy_rows, copy_without_seed, hidden_splits
from locum.competition.trial import run_trial
from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError
from locum.folders import PathLike, claim, write_record
from locum.progress import progress
from locum.scoring.predictions import Predictions
from locum.scoring.scorecard import Scorecard, save_scorecard
from locum.scoring.scorer import score
from locum.settings import validated

KIND, FORMAT, RECORD = "competition", 1, "competition.json"


def scorecard_of(name: str, predictions: Path, outcome: Mapping[str, Any], hidden: Dataset) -> Scorecard:
    about = {"name": name, "given": outcome["given"], "training": {}}
    return score(Predictions(predictions, about=about, speed=outcome["speed"]), hidden)


def compete(
    submissions: Iterable[PathLike],
    data: PathLike | Dataset,
    out: PathLike,
    *,
    seconds: float = 1800,
    memory_gb: float = 8,
) -> Path:
    """Returns the leaderboard's page. Entries already in `out` stay on it, unless one of the same name is run."""
    dataset, limits = open_dataset(data), validated(Limits, {"seconds": seconds, "memory_gb": memory_gb}, "the limits")
    entries: dict[str, Path] = {}
    for path in (Path(source).expanduser().resolve() for source in submissions):
        name = path.name if path.is_dir() else path.stem
        if not path.exists() or name in entries:
            raise LocumError(
                f"{path} {'has the name of another submission' if name in entries else 'does not exist'}. "
                "Nothing was run."
            )
        entries[name] = path
    judged = hidden_splits(dataset)
    with (
        claim(out, KIND, RECORD) as folder,
        tempfile.TemporaryDirectory(prefix="locum-") as shown,
        tempfile.TemporaryDirectory(prefix="locum-") as kept,
    ):
        write_record(folder / RECORD, KIND, FORMAT, {})
        public = copy_without_seed(dataset, [split for split in dataset if split not in judged], Path(shown))
        hidden = copy_without_seed(dataset, judged, Path(kept, "answers"))
        inputs = copy_rows(hidden, judged, dataset.benchmark.inputs, Path(kept, "inputs"))
        with progress("Running submissions", len(entries)) as advance:
            for name, source in entries.items():
                advance(0, name)
                digest = hashlib.sha256(ascii((name, dataset.id)).encode()).hexdigest()[:8]
                stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}-{digest}"
                card_path, failure_path = (
                    folder / "scorecards" / f"{stem}{suffix}" for suffix in (".json", FAILURE.suffix)
                )
                with tempfile.TemporaryDirectory(prefix="locum-") as predictions:
                    try:
                        card = scorecard_of(
                            name,
                            Path(predictions),
                            run_trial(source, public, inputs, Path(predictions), limits),
                            hidden,
                        )
                    except LocumError as error:
                        failure = {
                            "name": name,
                            "reason": str(error),
                            "data": dataset.id,
                            "benchmark": dataset.benchmark.name,
                        }
                        write_record(failure_path, FAILURE.kind, FAILURE.format, failure)
                        card_path.unlink(missing_ok=True)
                    else:
                        save_scorecard(card | {"data": card["data"] | {"id": dataset.id}}, card_path)
                        failure_path.unlink(missing_ok=True)
                advance(1)
        return write_leaderboard(folder / "scorecards", folder / "leaderboard")
