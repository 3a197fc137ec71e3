"""A scorecard is plain data, stored as strict JSON. Every table and plot is drawn from it."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from locum.errors import LocumError
from locum.folders import PathLike, read_record, write_record

KIND, FORMAT = "scorecard", 1
Scorecard = dict[str, Any]


def plain(value: Any) -> Any:
    """In JSON's types. A number that is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        numbers: Any = value
        return (np.where(np.isfinite(numbers), numbers, np.array(None)) if value.dtype.kind == "f" else value).tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def save_scorecard(card: Scorecard, path: PathLike) -> None:
    write_record(Path(path).expanduser(), KIND, FORMAT, card)


def open_scorecard(path: PathLike) -> Scorecard:
    return read_record(
        Path(path).expanduser(), KIND, FORMAT, ("model", "benchmark", "data", "splits", "speed", "points", "score")
    )


def open_scorecards(sources: PathLike | Iterable[Scorecard | PathLike]) -> list[Scorecard]:
    """Scorecards, their files, or folders of those; a run's folder will do."""
    cards: list[Scorecard] = []
    for source in [sources] if isinstance(sources, str | os.PathLike | dict) else sources:
        if isinstance(source, dict):
            cards.append(source)
            continue
        path = Path(source).expanduser()
        path = path / "scorecards" if (path / "scorecards").is_dir() else path
        cards += map(open_scorecard, sorted(path.glob("*.json")) if path.is_dir() else [path])
    if not cards:
        raise LocumError(f"There is no scorecard in {sources}. Write one with `locum score --json`.")
    return cards
