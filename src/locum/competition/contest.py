"""Run submissions on a dataset, and keep a scorecard or a failure for each."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from locum._support.folders import PathLike, claim, write_record
from locum._support.progress import progress
from locum._support.reuse.code import Code, code_of, joined
from locum._support.reuse.rule import MADE_BY, made_by, set_aside, why_stale
from locum._support.settings import validated
from locum.competition.leaderboard import FAILURE_SUFFIX, save_failure, write_leaderboard
from locum.competition.process import Limits
from locum.competition.sandbox import why_no_sandbox
from locum.competition.secrecy import check_secret, hidden_splits, with_secret_rows
from locum.competition.starting import Terms
from locum.competition.submissions import fingerprint
from locum.competition.trial import Outcome, run_trial
from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError, listed
from locum.models.catalogue import built_in_models
from locum.scorecard import ModelInfo, Scorecard
from locum.scoring.identity import scoring_code
from locum.scoring.predictions import Predictions
from locum.scoring.scorer import score
from locum.scoring.storage import open_scorecard, save_scorecard

KIND, FORMAT, RECORD = "competition", 1, "competition.json"


def scorecard_of(name: str, predictions: Path, outcome: Outcome, data: Dataset) -> Scorecard:
    """Score the predictions that a trial wrote. The pictures and pairs that show hidden answers are left out."""
    about: ModelInfo = {"name": name, "given": outcome["given"], "sandboxed": outcome["is_sandboxed"], "training": {}}
    scorecard = score(Predictions(predictions, about=about, speed=outcome["speed"]), data, splits=hidden_splits(data))
    scorecard.pop("cases", None)
    for result in scorecard["splits"].values():
        result.pop("parity", None)
    return scorecard


def compete(
    submissions: PathLike | Iterable[PathLike],
    data: PathLike | Dataset,
    out: PathLike,
    *,
    seconds: float = 1800,
    memory_gb: float = 8,
    trusted: bool = False,
) -> Path:
    """Run each zip file, folder or Python file in a sandbox, score it, and return the leaderboard's page.

    Entries are scored on test and ood rows that are drawn anew from a secret seed, and kept in `out`. Entries already
    in `out` stay on the board. One that was scored there is run again only if it or the limits have changed.
    If the code that judges entries has changed, their scores move to `earlier/`.

    Args:
        submissions: One path, or several.
        data: A dataset, or its folder. Entries get its train and val rows.
        out: A new or empty folder, or that of this competition.
        seconds: Each entry's time, training included.
        memory_gb: Each entry's memory.
        trusted: Use no sandbox. The entries then run with your rights, and can read the answers.
    """
    dataset, entries = open_dataset(data), _by_name(submissions)
    limits = validated(Limits, {"seconds": seconds, "memory_gb": memory_gb}, "the limits")
    hidden_splits(dataset)
    if not trusted and (obstacle := why_no_sandbox()):
        raise LocumError(
            f"There is no sandbox here: {obstacle}. Nothing was run. Use Linux with bubblewrap 0.8 or later "
            "(`apt install bubblewrap`), or give --trusted if the entries may read and change all of your files."
        )
    with claim(out, KIND, RECORD) as folder:
        write_record(folder / RECORD, KIND, FORMAT, {})
        secret = with_secret_rows(dataset, folder / "secret" / dataset.id)
        if not trusted:
            check_secret(dataset, secret)
        code = _judging_code(dataset)
        _set_aside_stale(folder, (dataset.id, secret.id), code)
        terms = Terms(limits, is_sandboxed=not trusted, private=(dataset.folder, folder, *entries.values()))
        conditions = {**limits.model_dump(), "trusted": trusted, "data": secret.id}
        paths = {name: _scorecard_path(folder, name, dataset) for name in entries}
        identities = {name: {"files": fingerprint(source), **conditions} for name, source in entries.items()}
        due = [name for name in entries if not _is_scored(paths[name], identities[name])]
        with progress("Running submissions", len(entries), len(entries) - len(due)) as advance:
            for name in due:
                advance(0, name)
                failure_path = paths[name].with_suffix(FAILURE_SUFFIX)
                failure_path.unlink(missing_ok=True)
                try:
                    scorecard = _judge(name, entries[name], secret, terms)
                except LocumError as error:
                    save_failure(failure_path, name, str(error), secret)
                    paths[name].unlink(missing_ok=True)
                else:
                    scorecard["submission"] = identities[name]
                    scorecard[MADE_BY] = made_by(code)
                    save_scorecard(scorecard, paths[name])
                advance(1)
        return write_leaderboard(folder / "scorecards", folder / "leaderboard")


def _judging_code(data: Dataset) -> Code:
    """All of ours that runs and scores an entry, which may be any built-in model."""
    running = code_of(f"{__name__}:_judge", "locum.competition.worker:serve", *built_in_models(data.use_case).values())
    return joined(running, scoring_code(data))


def _set_aside_stale(folder: Path, data_ids: tuple[str, ...], code: Code) -> None:
    """Move away the scores that other code gave, so that they are not ranked among new ones."""
    reasons, names = {}, []
    for path in sorted(folder.glob("scorecards/*.json")):
        with suppress(LocumError):
            scorecard = open_scorecard(path)
            if scorecard["data"]["id"] in data_ids and (reason := why_stale(scorecard.get(MADE_BY), code)):
                reasons[path] = reason
                names.append(scorecard["model"]["name"])
    if reasons:
        sequel = "Each of these entries returns to the board when you give it again."
        what = f"the leaderboard in {folder}, with the scores of {listed(names, 20)}"
        set_aside(folder, [*reasons, folder / "leaderboard"], what, next(iter(reasons.values())), sequel)


def _by_name(submissions: PathLike | Iterable[PathLike]) -> dict[str, Path]:
    entries: dict[str, Path] = {}
    for source in [submissions] if isinstance(submissions, str | os.PathLike) else submissions:
        path = Path(source).expanduser().resolve()
        name = path.name if path.is_dir() else path.stem
        if not path.exists():
            raise LocumError(f"{path} does not exist. Nothing was run. Check the path.")
        if name in entries:
            raise LocumError(f"{path} and {entries[name]} have the same name. Nothing was run. Rename one.")
        entries[name] = path
    return entries


def _scorecard_path(folder: Path, name: str, data: Dataset) -> Path:
    digest = hashlib.sha256(ascii((name, data.id)).encode()).hexdigest()[:8]
    return folder / "scorecards" / f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}-{digest}.json"


def _is_scored(path: Path, identity: Mapping[str, Any]) -> bool:
    """Whether these very files were scored under these limits."""
    try:
        return path.exists() and open_scorecard(path).get("submission") == identity
    except LocumError as error:
        raise LocumError(f"{error} To run that submission anew, delete the file.") from error


def _judge(name: str, source: Path, secret: Dataset, terms: Terms) -> Scorecard:
    hidden = {
        split: {variable: secret[split].files[variable] for variable in secret.benchmark.inputs}
        for split in hidden_splits(secret)
    }
    with tempfile.TemporaryDirectory(prefix="locum-") as predictions:
        outcome = run_trial(source, secret, hidden, Path(predictions), terms)
        return scorecard_of(name, Path(predictions), outcome, secret)
