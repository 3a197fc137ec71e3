"""Codabench's two programs. Ingestion runs a submission without the answers; scoring has them, and does not.

Codabench copies a submission's own files into ingestion's output, and runs scoring even if ingestion failed. So
ingestion signs what it found, with a key that only the two programs hold, and scoring believes nothing else.
"""

import hmac
import json
import shutil
import sys
from pathlib import Path
from typing import Any, get_args

from locum._support.folders import read_record, write_record, write_text
from locum._support.reuse.checksums import checksums_in
from locum.competition.contest import scorecard_of
from locum.competition.leaderboard import summary
from locum.competition.process import Limits
from locum.competition.sandbox import why_no_sandbox
from locum.competition.starting import Terms
from locum.competition.trial import run_trial
from locum.contracts import Given
from locum.data.arrays import by_variable, find_arrays
from locum.data.dataset import Dataset
from locum.data.ragged_files import open_array
from locum.errors import LocumError
from locum.models.given import knowledge
from locum.report.html import write_report

KIND, FORMAT, RECORD = "trial", 2, "outcome.json"
PREDICTIONS, KEY, TERMS = "predictions", "key.txt", "terms.json"
# Codabench gives a competition one table, and sorts it by each column in turn. A score stands in the column of its
# class, and the other two hold 0, so each class is ranked by itself. A heading may have 36 characters.
COLUMNS = {
    **{f"score_{given}": f"Score, given {given}" for given in get_args(Given)},
    "score_low": "Score at least",
    "score_high": "Score at most",
    "test": "Test",
    "ood": "Out of distribution",
    "speed": "Speed",
    "speed_up": "Speed-up on exact",
    "score": "Score",
    "given": "Given (0 data, 1 wiring, 2 physics)",
}
HIDDEN_COLUMNS = ("score", "given")  # they are in the download only


def ingest(input_data: Path, submission: Path, output: Path, key: bytes) -> None:
    public, stated = Dataset(input_data / "public"), json.loads((input_data / TERMS).read_bytes())
    terms = Terms(Limits(**stated["limits"]), is_sandboxed=why_no_sandbox() is None, tasks=stated["tasks"])
    hidden = {
        split: {name: open_array(path) for name, path in by_variable(paths, public.benchmark.inputs).items()}
        for split, paths in find_arrays(input_data / "hidden").items()
    }
    for planted in output / RECORD, output / PREDICTIONS:
        if planted.is_dir():
            shutil.rmtree(planted)
        planted.unlink(missing_ok=True)
    (output / PREDICTIONS).mkdir(parents=True)
    try:
        outcome = run_trial(submission, public, hidden, output / PREDICTIONS, terms)
    except LocumError as error:
        _write_signed(output, {"failure": str(error)}, key)
        raise
    _write_signed(output, {"outcome": outcome}, key)


def grade(inputs: Path, output: Path, key: bytes) -> None:
    found = _read_signed(inputs / "res", key)
    if "failure" in found:
        raise LocumError(found["failure"])
    scorecard = scorecard_of("submission", inputs / "res" / PREDICTIONS, found["outcome"], Dataset(inputs / "ref"))
    given = found["outcome"]["given"]
    figures = summary(scorecard) | {f"score_{given}": scorecard["score"], "given": knowledge(given)}
    scores = {column: round(min(figures.get(column) or 0.0, 1e9), 6) for column in COLUMNS}
    write_text(output / "scores.json", json.dumps(scores))
    # A use case's own plots may draw the hidden answers.
    write_report([scorecard], output / "detailed_results.html", own_plots=False)


def _signature(folder: Path, found: Any, key: bytes) -> str:
    """Of what ingestion found, and of the predictions beside it."""
    files = checksums_in(folder, [path for path in (folder / PREDICTIONS).rglob("*") if path.is_file()])
    return hmac.new(key, json.dumps([found, files], sort_keys=True).encode(), "sha256").hexdigest()


def _write_signed(folder: Path, found: dict[str, Any], key: bytes) -> None:
    write_record(folder / RECORD, KIND, FORMAT, {"found": found, "signature": _signature(folder, found, key)})


def _read_signed(folder: Path, key: bytes) -> dict[str, Any]:
    unfinished = "Ingestion did not finish, so there is nothing to score. Its log says why."
    try:
        record = read_record(folder / RECORD, KIND, FORMAT, ("found", "signature"))
    except LocumError as error:
        raise LocumError(unfinished) from error
    if record["signature"] != _signature(folder, record["found"], key):
        raise LocumError(unfinished)
    return record["found"]


def main(program: str) -> None:
    """Run "ingestion" or "scoring" on the folders that the command line names. The key lies beside the script."""
    folders, key = list(map(Path, sys.argv[1:])), Path(sys.argv[0]).with_name(KEY).read_bytes()
    try:
        if program == "ingestion":
            ingest(folders[0], folders[1], folders[2], key)
        else:
            grade(folders[0], folders[1], key)
    except LocumError as error:
        sys.exit(f"The submission failed. {error}")
