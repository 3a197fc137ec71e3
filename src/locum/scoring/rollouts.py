"""Run a one-step model along a split's trajectories, with each of its answers as its next input.

The rows show which output becomes which input: it is the one that the next row repeats.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum._support.pages.words import short_number
from locum.contracts import Fields, Predictor
from locum.data.dataset import Dataset, Split
from locum.fields import batch_slices, copy_fields, count_rows, largest_row, take
from locum.ragged import Ragged
from locum.scorecard import Check, Rollout
from locum.scoring.blocks import row_keys
from locum.scoring.bounds import Bounded
from locum.scoring.checks import check, failed, unsettled
from locum.scoring.mesh_tails import acceptable_norm
from locum.scoring.over_time import summary
from locum.scoring.predictions import checked_against, output_shapes
from locum.scoring.tails import RELATIVE_METRICS
from locum.scoring.worst_rows import BAD, times
from locum.trust.rowwise import difference, relative_l2, root_mean_squares
from locum.trust.scans import largest_magnitudes

INSPECTED_ROWS = 32
MOST_TRAJECTORIES, MOST_STEPS, NUMBERS_AT_ONCE = 64, 1000, 2**24
BLOWN_UP = 10  # an error of this many times the largest true value, which mere chaos never reaches


class Step(NamedTuple):
    """One output's errors in one step of the trajectories that are that long. Each has a value for each."""

    trajectory: ndarray
    number: ndarray
    relative_l2: ndarray
    rmse: ndarray
    peak: ndarray  # of the truth


def roll_out(model: Predictor, data: Dataset, split: Split) -> tuple[dict[str, Rollout], list[Check]]:
    """Each output's errors against the steps, and the verdict's checks on them. Both are empty for other datasets."""
    stored: dict = split.streamed([*data.benchmark.inputs, *data.benchmark.outputs])
    feeds = {} if split.name == "train" else _feeds(data, take(stored, slice(INSPECTED_ROWS)))
    if not feeds:
        return {}, []
    starts, lengths = _trajectories(stored, feeds)
    steps: dict[str, list[Step]] = {}
    for name, step in _steps(model, data, stored, feeds, starts, lengths):
        steps.setdefault(name, []).append(step)
    every = {name: Step(*map(np.concatenate, zip(*parts, strict=True))) for name, parts in steps.items()}
    rollouts = {name: summary(*found[:3], is_fed_back=True) for name, found in every.items()}
    return rollouts, [_check(data, name, found) for name, found in every.items() if name in data.benchmark.accuracy]


def _feeds(data: Dataset, first: Mapping[str, Any]) -> dict[str, str]:
    """For each input that is the last row's output, that output. At least half of the rows must show it."""
    feeds = {}
    for target in data.benchmark.inputs:
        for source in data.benchmark.outputs:
            if first[target].dtype.kind == "f" and first[target].shape == first[source].shape:
                given, answered = _keys(first[target]), _keys(first[source])
                is_fed = (given[1:] == answered[:-1]) & (given[1:] != given[:-1])
                if len(np.unique(given[1:][is_fed])) >= max(2, (len(given) - 1) // 2):
                    feeds[target] = source
    return feeds


def _keys(values: Any) -> ndarray:
    """An input and an output may be stored with different precision."""
    return row_keys([_as_type(values, np.dtype(np.float32))])


def _trajectories(stored: Fields, feeds: Mapping[str, str]) -> tuple[ndarray, ndarray]:
    """The first rows and the lengths of some trajectories, evenly spaced."""
    rows = count_rows(stored)
    follows = np.ones(rows - 1, bool)
    for names in feeds.items():
        given, answered = (np.hstack([_keys(stored[name][part]) for part in batch_slices(stored)]) for name in names)
        follows &= given[1:] == answered[:-1]
    starts = np.flatnonzero(np.append(True, ~follows))
    most = min(len(starts), MOST_TRAJECTORIES, max(1, NUMBERS_AT_ONCE // largest_row(stored)))
    chosen = np.arange(most) * len(starts) // most
    return starts[chosen], np.diff(starts, append=rows)[chosen].clip(max=MOST_STEPS)


def _steps(
    model: Predictor, data: Dataset, stored: Fields, feeds: Mapping[str, str], starts: ndarray, lengths: ndarray
) -> Iterator[tuple[str, Step]]:
    """A trajectory ends with its first answer that is not finite."""
    running, state, floor = np.arange(len(starts)), dict[str, Any](), data.benchmark.floors.mape
    for number in range(lengths.max()):
        truth = copy_fields(take(stored, starts[running] + number))
        inputs = copy_fields({name: truth[name] for name in data.benchmark.inputs} | state)
        with np.errstate(all="ignore"):
            predicted = checked_against(model.predict(inputs), output_shapes(data), truth)
            if not predicted.keys() >= set(feeds.values()):
                return
            state = {target: _as_type(predicted[source], truth[target].dtype) for target, source in feeds.items()}
            found = {
                name: Step(
                    running,
                    np.full(len(running), number + 1),
                    relative_l2(values, truth[name], floor),
                    root_mean_squares(difference(values, truth[name], float)),
                    largest_magnitudes(truth[name]),
                )
                for name, values in predicted.items()
            }
        yield from found.items()
        is_finite = np.isfinite([largest_magnitudes(values) for values in state.values()]).all(axis=0)
        goes_on = is_finite & (lengths[running] > number + 1)
        if not goes_on.any():
            return
        running, state = running[goes_on], take(state, goes_on)


def _as_type(values: Any, dtype: np.dtype) -> Any:
    return values.with_values(values.values.astype(dtype)) if isinstance(values, Ragged) else values.astype(dtype)


def _check(data: Dataset, name: str, found: Step) -> Check:
    """Drift leaves the verdict open, since no model can follow a chaotic system for long. Blowing up is a no."""
    rule, fed = data.benchmark.accuracy[name], f"fed its own answers, its {name}"
    is_lost = ~(found.rmse <= BLOWN_UP * max(found.peak.max(), data.benchmark.floors.mape))
    if is_lost.any():
        return failed("rollout", name, f"{fed} blows up by step {found.number[is_lost].min():,}")
    errors = found.relative_l2 if rule.metric in RELATIVE_METRICS else found.rmse
    multiple = float(errors.mean() / acceptable_norm(rule, 2 * found.peak.max()))
    finding = f"{fed} is off by {times(multiple, BAD)}, over {short_number(found.number.max())} steps"
    if multiple <= BAD:
        return check("rollout", name, Bounded.certain(multiple), BAD, finding)
    return unsettled("rollout", name, multiple, BAD, finding, "Score trajectories only as long as those that you need.")
