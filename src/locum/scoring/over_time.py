"""Errors against time, where a row is one snapshot with an input `time`, or holds a whole trajectory."""

from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, SupportsBlocks
from locum.data.dataset import Dataset, Split
from locum.fields import count_rows
from locum.ragged import Ragged
from locum.scorecard import Rollout
from locum.scoring.blocks import row_keys
from locum.trust.rowwise import relative_l2

TIME = "time"
MOST_SNAPSHOTS = 2**18  # of each output; later rows are left out of its curves
MOST_TIMES, BINS, LISTED_TRAJECTORIES = 200, 50, 20


class OverTime:
    def __init__(self, data: Dataset, split: Split, names: list[str]) -> None:
        self._data, self._axes, self._rows = data, data.benchmark.time_axis, 0
        has_time = TIME in data.benchmark.inputs and data.variables[TIME].shape in ((), (1,))
        followed = [name for name in names if has_time or name in self._axes] if split.name != "train" else []
        self._parts: dict[str, list[tuple[ndarray, ...]]] = {name: [] for name in followed}

    @np.errstate(all="ignore")
    def add(self, stored: Fields, predicted: Fields) -> None:
        floor, trajectories = self._data.benchmark.floors.mape, None
        for name, parts in self._parts.items():
            if sum(len(times) for _, times, _ in parts) >= MOST_SNAPSHOTS:
                continue
            if name in self._axes:
                frames, truth = (_frames(fields[name], self._axes[name]) for fields in (predicted, stored))
                counts = [row.shape[self._axes[name]] for row in stored[name]]
                rows = np.repeat(self._rows + np.arange(len(counts)), counts)
                parts.append(
                    (rows, np.hstack([np.arange(count) for count in counts]), relative_l2(frames, truth, floor))
                )
            else:
                trajectories = self._trajectories(stored) if trajectories is None else trajectories
                parts.append((trajectories, stored[TIME].ravel(), relative_l2(predicted[name], stored[name], floor)))
        self._rows += count_rows(stored)

    def _trajectories(self, stored: Fields) -> ndarray:
        """Unless the use case names them, the rows of a trajectory are those that differ in nothing but time."""
        if isinstance(self._data.use_case, SupportsBlocks):
            return row_keys([self._data.use_case.blocks(self._data.system, stored)])
        others = [stored[name] for name in self._data.benchmark.inputs if name != TIME]
        return row_keys([np.zeros(count_rows(stored)), *others])

    def rollouts(self) -> dict[str, Rollout]:
        found = {}
        for name, parts in self._parts.items():
            trajectories, times, errors = map(np.concatenate, zip(*parts, strict=True))
            if 2 * len(np.unique(trajectories)) <= len(times):  # or time is merely a parameter
                found[name] = summary(trajectories, times, errors, is_fed_back=False)
        return found


def _frames(values: Any, axis: int) -> Any:
    """Each snapshot of each row, as a row of its own."""
    if isinstance(values, Ragged):
        return Ragged.of(frame.ravel() for row in values for frame in np.moveaxis(row, axis, 0))
    frames = np.moveaxis(values, axis + 1, 1)
    return frames.reshape(-1, *frames.shape[2:])


def summary(trajectories: ndarray, times: ndarray, errors: ndarray, *, is_fed_back: bool) -> Rollout:
    """From one entry for each snapshot. Many different times are gathered into bins."""
    moments, column = np.unique(times, return_inverse=True)
    if len(moments) > MOST_TIMES:
        bins = np.minimum((times - moments[0]) / np.ptp(moments) * BINS, BINS - 1).astype(int)
        column = np.unique(bins, return_inverse=True)[1]
        moments = np.bincount(column, times) / np.bincount(column)
    _, firsts, trajectory = np.unique(trajectories, return_index=True, return_inverse=True)
    errors = np.where(np.isnan(errors), np.inf, errors)
    worst = np.zeros(len(moments))
    np.maximum.at(worst, column, errors)

    @np.errstate(invalid="ignore")
    def mean_of(rows: ndarray | slice) -> list[float | None]:
        totals, counts = (np.bincount(column[rows], weights, len(moments)) for weights in (errors[rows], None))
        return [float(f"{value:.4g}") for value in totals / counts]

    return {
        "is_fed_back": is_fed_back,
        "trajectories": len(firsts),
        "time": moments.tolist(),
        "mean": mean_of(slice(None)),
        "worst": [float(error) for error in worst],
        "each": [mean_of(trajectory == k) for k in np.argsort(firsts)[:LISTED_TRAJECTORIES]],
    }
