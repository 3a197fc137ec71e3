"""Run a model on rows whose truth is known, and keep each row's signals and errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, SupportsBlocks, SupportsRowChecks
from locum.data.dataset import Dataset
from locum.data.problem import Problem
from locum.fields import copy_fields, count_rows, largest_row, row_slices, take
from locum.ragged import VARIES, Ragged
from locum.trust.familiarity import Familiarity
from locum.trust.rowwise import difference, relative_l2
from locum.trust.scans import largest_magnitudes
from locum.trust.signals import RowChecker, Signals, joined, read_signals

Said = tuple[Fields, Fields]  # a model's answers, and its own uncertainty


class Subject(NamedTuple):
    """What calibration asks of a model. The last two are as in `Surrogate`."""

    ask: Callable[[Fields], Said]
    left_out: Callable[[Fields, ndarray], Said | None] | None = None
    optimism: Mapping[str, float] = {}


class Observed(NamedTuple):
    signals: Signals
    errors: ndarray  # (bounds, rows): each output's largest absolute error, and then those of the `averaged` outputs
    blocks: ndarray


def row_checker(problem: Dataset | Problem) -> RowChecker | None:
    return problem.use_case.row_checker(problem.system) if isinstance(problem.use_case, SupportsRowChecks) else None


def averaged_outputs(problem: Dataset | Problem) -> list[str]:
    """The outputs that are trusted by a bound on their relative L2 error, and not on their worst node."""
    rules = problem.benchmark.accuracy
    return [name for name in rules if rules[name].metric == "relative_l2" and VARIES in problem.variables[name].shape]


def together(parts: Sequence[Observed]) -> Observed:
    signals, errors, blocks = zip(*parts, strict=True)
    return Observed(joined(list(signals)), np.concatenate(errors, axis=1), np.concatenate(blocks))


class Observer:
    """Takes up to `most_rows` rows of each source, evenly spaced, and leaves out those with no finite answer."""

    def __init__(self, subject: Subject, data: Dataset, familiarity: Familiarity) -> None:
        self._subject, self._data, self._checker, self.familiarity = subject, data, row_checker(data), familiarity
        self.outputs: list[str] = []
        self.averaged: list[str] = []

    def observe(self, sources: Sequence[Any], most_rows: int) -> Observed:
        batches = (batch for stored in sources for _, batch in _batches(stored, most_rows))
        return _finite([self._compared(batch, self._subject.ask(self._inputs(batch))) for batch in batches])

    def observe_left_out(self, train: Any, most_rows: int) -> Observed | None:
        """The training rows as if each had been left out, if the model can say that."""
        parts = []
        for rows, batch in _batches(train, most_rows):
            said = self._subject.left_out(self._inputs(batch), rows) if self._subject.left_out else None
            if said is None:
                return None
            parts.append(self._compared(batch, said))
        return _finite(parts)

    def _inputs(self, stored: Fields) -> Fields:
        return {name: stored[name] for name in self._data.benchmark.inputs}

    def _compared(self, stored: Fields, said: Said) -> Observed:
        predicted, uncertainty = said
        self.outputs = list(predicted)
        self.averaged = [name for name in averaged_outputs(self._data) if name in predicted]
        errors = [largest_magnitudes(difference(predicted[name], stored[name])) for name in predicted]
        # As a multiple of the answer's size, a relative error is estimated and tolerated as the others are.
        floor = self._data.benchmark.floors.mape
        errors += [
            relative_l2(predicted[name], stored[name], floor) * largest_magnitudes(predicted[name])
            for name in self.averaged
        ]
        signals = read_signals(self.familiarity, self._checker, self._inputs(stored), predicted, uncertainty)
        return Observed(signals, np.array(errors, float), _blocks(self._data, stored))


def _batches(stored: Any, most_rows: int) -> Iterator[tuple[ndarray, Fields]]:
    chosen = np.unique(np.linspace(0, count_rows(stored) - 1, most_rows).astype(int))
    for rows in row_slices(len(chosen), largest_row(stored)):
        batch = take(stored, chosen[rows])
        ragged = {name: values for name, values in batch.items() if isinstance(values, Ragged)}
        yield chosen[rows], batch | copy_fields(ragged)  # which reads them from disk, once


def _finite(parts: Sequence[Observed]) -> Observed:
    signals, errors, blocks = together(parts)
    kept = np.isfinite(errors).all(axis=0) & np.isfinite(signals.levels).all(axis=0)
    return Observed(signals.of_rows(kept), errors[:, kept], blocks[kept])


def _blocks(data: Dataset, stored: Fields) -> ndarray:
    """(rows, any): equal for rows that are not independent, such as those of one time step."""
    rows = count_rows(stored)
    if not isinstance(data.use_case, SupportsBlocks):
        return np.zeros((rows, 1))
    return np.reshape(data.use_case.blocks(data.system, stored), (rows, -1))
