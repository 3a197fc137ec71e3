"""Rank a folder of scorecards: a sortable page, JSON and CSV."""

from bisect import bisect_left
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pandas import DataFrame

from locum.contracts import Given
from locum.errors import LocumError
from locum.folders import PathLike, claim, read_record, replacing, write_record
from locum.report import words
from locum.report.page import write_page
from locum.scoring.scorecard import Scorecard, open_scorecard
from locum.spreadsheet import write_csv

KIND, FORMAT, RECORD = "leaderboard", 1, "leaderboard.json"
CLASSES = (*get_args(Given), "unknown", "failed")


class _Failure(NamedTuple):
    kind: str = "failed submission"
    format: int = 1
    suffix: str = ".failed"


FAILURE = _Failure()


def summary(card: Scorecard) -> dict[str, Any]:
    """The figures that a leaderboard shows."""
    speed_up = card["speed"]["largest"]["speed_up"].get("exact") if card["speed"] else None
    return {
        "score": card["score"],
        **{part: card["points"].get(part) for part in ("test", "ood", "speed")},
        "speed_up": speed_up,
    }


def boards(folder: Path) -> list[dict[str, Any]]:
    """One for each dataset and set of rules. Entries are ranked within their class, and equal scores share a rank."""
    found: dict[tuple[str, str], dict[str, Any]] = {}

    def entries(data: str, rules: str, benchmark: str) -> list[dict[str, Any]]:
        return found.setdefault((data, rules), {"benchmark": benchmark, "data": data, "rules": rules, "entries": []})[
            "entries"
        ]

    for card in map(open_scorecard, sorted(folder.glob("*.json"))):
        entry = {"name": card["model"]["name"], "given": card["model"]["given"], **summary(card)}
        entries(card["data"]["id"], card.get("rules", "locum"), card["benchmark"]["name"]).append(entry)
    for path in sorted(folder.glob(f"*{FAILURE.suffix}")):
        failure = read_record(path, FAILURE.kind, FAILURE.format, ("name", "reason", "data", "benchmark"))
        rules = next((rules for data, rules in found if data == failure["data"]), "locum")
        entries(failure["data"], rules, failure["benchmark"]).append(
            {"name": failure["name"], "given": "failed", "reason": failure["reason"]}
        )
    for board in found.values():
        board["entries"].sort(key=lambda entry: (CLASSES.index(entry["given"]), -entry.get("score", 0)))
        for given in CLASSES:
            peers = [entry for entry in board["entries"] if entry["given"] == given]
            scores = [-entry.get("score", 0) for entry in peers]
            for entry in peers:
                entry["rank"] = None if given == "failed" else 1 + bisect_left(scores, -entry["score"])
    return list(found.values())


def write_leaderboard(scorecards: PathLike, out: PathLike) -> Path:
    """From a folder of scorecards, or the folder of a run or competition. Returns the page."""
    source = Path(scorecards).expanduser()
    ranked = boards(source / "scorecards" if (source / "scorecards").is_dir() else source)
    if not ranked:
        raise LocumError(
            f"There is no scorecard in {source}. Write some with `locum score --json`, or `locum compete`."
        )
    with claim(out, KIND, RECORD) as folder:
        write_record(folder / RECORD, KIND, FORMAT, {"boards": ranked})
        rows = [
            {key: board[key] for key in ("benchmark", "data", "rules")} | entry
            for board in ranked
            for entry in board["entries"]
        ]
        with replacing(folder / "leaderboard.csv") as unfinished:
            write_csv(unfinished, DataFrame(rows).astype({"rank": "Int64"}))
        return write_page(
            folder / "index.html",
            Path(__file__).parent / "templates" / "leaderboard.html",
            boards=ranked,
            classes=CLASSES,
            words=words,
        )
