"""The scorecard's record of how a model's error bounds fare: the rows trusted, their errors, and the speed-up left."""

import dataclasses
import time
from collections.abc import Iterable

import numpy as np

from locum.data.dataset import Dataset, Split
from locum.data.problem import Problem
from locum.errors import LocumError
from locum.models.calibrated import ask, calibrate_on, output_shapes
from locum.models.catalogue import is_simulator
from locum.models.trained import Trained
from locum.prediction.judging import Judge
from locum.scorecard import Scorecard, SplitTrust, Trust, speed_up_of
from locum.trust.rowwise import difference
from locum.trust.scans import largest_magnitudes

TIMED_CALLS = 3


def measure_trust(trained: Trained, data: Dataset, splits: Iterable[str], scorecard: Scorecard) -> Trust | None:
    """Judge the rows of these splits as `predict` would. The simulator and a model without bounds get None."""
    if is_simulator(trained.model, data.use_case):
        return None
    problem = Problem.of(data)
    calibration = trained.calibration
    if calibration is None or trained.problem is None or not trained.problem.has_system_of(problem):
        try:
            calibration = calibrate_on(trained, data)
        except LocumError:
            return None
    judge = Judge(dataclasses.replace(trained, calibration=calibration), problem)
    # The rows that it was calibrated on would flatter it.
    used = ["train", *calibration.splits] if calibration.rows_id == data.rows_id else []
    return {
        "calibrated_on": calibration.splits,
        "calibration_rows": calibration.rows,
        "tolerance": {name: tolerance._asdict() for name, tolerance in judge.tolerances.items()},
        "splits": {name: _judged(trained, judge, data, data[name], scorecard) for name in splits if name not in used},
    }


def _judged(trained: Trained, judge: Judge, data: Dataset, split: Split, scorecard: Scorecard) -> SplitTrust:
    shapes, trusted, within, check_seconds = output_shapes(data), 0, 0, None
    worst = dict.fromkeys(shapes, 0.0)
    for stored in split.batches():
        inputs = {name: stored[name] for name in data.benchmark.inputs}
        said, seconds = ask(trained.model, shapes, inputs), []
        for _ in range(TIMED_CALLS if check_seconds is None else 1):
            start = time.perf_counter()
            answer = judge.judge(inputs, *said)
            seconds.append(time.perf_counter() - start)
        check_seconds = min(seconds) / len(answer.trusted) if check_seconds is None else check_seconds
        holds = answer.trusted.copy()
        for name, predicted in said[0].items():
            errors = largest_magnitudes(difference(predicted, stored[name]))
            holds &= errors <= answer.error_bound[name]
            worst[name] = max(worst[name], float(errors.max(initial=0, where=answer.trusted)))
        trusted, within = trusted + int(answer.trusted.sum()), within + int(holds.sum())
    share = trusted / split.solved_rows
    return {
        "trusted": share,
        "within_bound": within / trusted if trusted else None,
        "worst_error": {name: worst[name] if trusted else None for name in said[0]},
        "speed_up_with_fallback": _with_fallback(scorecard, share, check_seconds or 0.0),
    }


def _with_fallback(scorecard: Scorecard, trusted_share: float, check_seconds: float) -> float | None:
    """Every row goes through the model and the check, and those that are not trusted through the simulator too."""
    speed, speed_up = scorecard["speed"], speed_up_of(scorecard)
    if not (speed and speed_up and np.isfinite(speed_up)):
        return None
    model_seconds = speed["largest"]["seconds_per_row"]
    simulator_seconds = speed_up * model_seconds
    return simulator_seconds / (model_seconds + check_seconds + (1 - trusted_share) * simulator_seconds)
