"""What a model keeps so that it can be used with no dataset at hand: its problem and its calibration."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from locum._support.folders import claim, read_record
from locum._support.reuse.code import Code, code_of
from locum._support.reuse.rule import MADE_BY, made_by, why_stale
from locum.contracts import Fields, Shapes, SupportsRowChecks
from locum.data.dataset import Dataset, open_dataset
from locum.data.problem import Problem, system_checksums
from locum.errors import LocumError
from locum.fields import copy_fields, count_rows
from locum.models.answers import checked
from locum.models.catalogue import is_simulator
from locum.models.saved import FORMAT, KIND, RECORD
from locum.ragged import Ragged
from locum.trust.calibration import Calibration

PROBLEM, CALIBRATION = "problem", "calibration"  # folders within the model's


def ask(model: Any, outputs: Shapes, inputs: Fields) -> tuple[Fields, Fields]:
    """A model's answers, and its own uncertainty if it has one. It gets copies, which it is free to change."""
    rows = count_rows(inputs)
    predicted = checked(model.predict(copy_fields(inputs)), outputs, rows)
    if not callable(getattr(model, "uncertainty", None)):
        return predicted, {}
    return predicted, _checked_uncertainty(model.uncertainty(copy_fields(inputs)), rows)


def _ask_left_out(model: Any, outputs: Shapes, inputs: Fields, rows: np.ndarray) -> tuple[Fields, Fields] | None:
    """As `ask`, of some of the model's training rows, as if it had not seen them."""
    said = model.left_out(copy_fields(inputs), rows)
    return said and (checked(said[0], outputs, len(rows)), _checked_uncertainty(said[1], len(rows)))


def _checked_uncertainty(given: Any, rows: int) -> Fields:
    if not isinstance(given, Mapping) or any(np.shape(values)[:1] != (rows,) for values in given.values()):
        raise LocumError(f"`uncertainty` must return a dict of arrays by output, each with {rows:,} rows.")
    checked_ones: dict[str, Any] = {
        name: values if isinstance(values, Ragged) else np.asarray(values, float) for name, values in given.items()
    }
    return checked_ones


def output_shapes(problem: Problem | Dataset) -> Shapes:
    return {name: problem.variables[name].shape for name in problem.benchmark.outputs}


def calibrate_on(trained: Any, data: Dataset, splits: Sequence[str] = ("val",)) -> Calibration:
    """Calibrate a `Trained` model."""
    from locum.trust.fitting import fit_calibration  # numba is slow to load
    from locum.trust.observing import Subject

    model, shapes = trained.model, output_shapes(data)
    subject = Subject(partial(ask, model, shapes))
    if trained.training.get("rows_id") == data.rows_id:
        left_out = partial(_ask_left_out, model, shapes) if callable(getattr(model, "left_out", None)) else None
        subject = subject._replace(left_out=left_out, optimism=getattr(model, "optimism", {}))
    return fit_calibration(subject, data, trained.training.get("rows"), splits)


def calibration_for(
    trained: Any, data: Dataset, problem: Problem, folder: Path | None, *, calibrate: bool
) -> Calibration | None:
    """After training: calibrate, or reuse the calibration in the model's `folder`, and save there what is new."""
    if folder is not None and _is_current(folder, data):
        with suppress(LocumError):  # a damaged one is made again
            saved = saved_calibration(folder, problem)
            if saved and saved.rows_id == data.rows_id:  # its grading may have changed
                keep(folder, problem, None)
            return saved
    calibration = None
    if calibrate and not is_simulator(trained.model, data.use_case):
        try:
            calibration = calibrate_on(trained, data)
        except Exception as error:  # a user's `predict` may raise anything, and the training must not be lost
            level = logging.INFO if isinstance(error, LocumError) else logging.WARNING
            logging.getLogger("locum").log(level, "%s has no error bounds: %r", trained.name, error)
    if folder is not None:
        keep(folder, problem, calibration)
    return calibration


def keep(folder: Path, problem: Problem, calibration: Calibration | None) -> None:
    """Save these with the model in `folder`."""
    from locum.trust.storage import save_calibration

    with claim(folder, KIND, RECORD):
        if not _holds(folder / PROBLEM, problem):
            problem.save(folder / PROBLEM)
        if calibration:
            about = {"model": _model_id(folder), MADE_BY: made_by(_calibrating_code(problem))}
            save_calibration(calibration, folder / CALIBRATION, about)


def saved_calibration(folder: Path, problem: Problem | None) -> Calibration | None:
    """The folder's calibration, if it was made for the model that is there now, and on the system of `problem`."""
    from locum.trust.storage import calibration_record, load_calibration

    if calibration_record(folder / CALIBRATION).get("model") != _model_id(folder):
        return None
    if problem is not None and not Problem.read(folder / PROBLEM).has_system_of(problem):
        return None
    return load_calibration(folder / CALIBRATION)


def problem_of(folder: Path, record: Mapping[str, Any]) -> Problem:
    """The problem that was saved with a model. For one saved without, that of its run's dataset, or else a guess."""
    if (folder / PROBLEM).is_dir():
        return Problem.read(folder / PROBLEM)
    with suppress(LocumError):
        beside = open_dataset(folder.resolve().parent.parent / "data")
        if beside.rows_id == record.get("rows_id"):
            return Problem.of(beside)
    return Problem.guessed(folder, record["inputs"], record["outputs"])


def _holds(folder: Path, problem: Problem) -> bool:
    with suppress(LocumError):
        saved = Problem.read(folder)
        return saved.benchmark.model_dump() == problem.benchmark.model_dump() and saved.has_system_of(problem)
    return False


def _is_current(folder: Path, data: Dataset) -> bool:
    from locum.trust.storage import calibration_record

    with suppress(LocumError):
        record = calibration_record(folder / CALIBRATION)
        if record.get("model") == _model_id(folder):
            return not why_stale(record.get(MADE_BY), _calibrating_code(data))
    return False


def _calibrating_code(problem: Problem | Dataset) -> Code:
    use_case = problem.use_case
    checks = [type(use_case).row_checker] if isinstance(use_case, SupportsRowChecks) else []
    return code_of("locum.trust.fitting:fit_calibration", *checks)


def _model_id(folder: Path) -> str:
    """Changes with the saved system, and with every training: the record holds the weights' checksums."""
    record = read_record(folder / RECORD, KIND, FORMAT)
    facts = [record.get(key) for key in ("name", "settings", "seed", "training", "checksums", MADE_BY)]
    facts.append(system_checksums(folder / PROBLEM))
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
