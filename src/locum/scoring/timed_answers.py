"""Hold the answers that are timed to those that were scored, so that hurrying under the clock gains nothing."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.errors import LocumError
from locum.fields import concatenate, count_rows
from locum.scoring.predictions import Batches
from locum.trust.rowwise import difference, root_mean_squares

COMPARED_NUMBERS, LEAST_COMPARED_ROWS = 2**13, 8  # of each output, in each call
LOST_ROWS = 0.01  # the share of rows that a nudge may push beyond a solution


class OtherAnswers(LocumError):
    """A model answered otherwise under the clock than when it was scored."""


class FirstAnswers:
    """Keeps a model's answers for the first rows of a split, while they are scored."""

    def __init__(self, rows: int) -> None:
        self._missing = rows
        self._parts: list[Fields] = []

    def keep(self, batches: Batches) -> Batches:
        for stored, predicted in batches:
            if self._missing > 0:
                self._parts.append({name: values[: self._missing].copy() for name, values in predicted.items()})
                self._missing -= count_rows(predicted)
            yield stored, predicted

    def fields(self) -> Fields:
        self._parts = [concatenate(self._parts)]
        return self._parts[0]


class Differences:
    """How far the timed answers are from the expected ones, on some rows of every call."""

    def __init__(self, expected: Fields) -> None:
        self._expected = expected
        self._rng = np.random.default_rng(0)
        self._squares: dict[str, float] = dict.fromkeys(expected, 0.0)
        self._rows, self._lost = Counter[str](), Counter[str]()

    @np.errstate(all="ignore")
    def add(self, answers: Fields, order: ndarray) -> None:
        """`order` says which of the expected rows each answer is for."""
        for name, expected in self._expected.items():
            count = min(len(order), max(LEAST_COMPARED_ROWS, COMPARED_NUMBERS // max(1, expected[0].size)))
            rows = self._rng.choice(len(order), count, replace=False)
            squares = np.full(count, np.nan)
            if name in answers:
                squares = root_mean_squares(difference(answers[name][rows], expected[order[rows]], float)) ** 2
            is_finite = np.isfinite(squares)
            self._squares[name] += float(squares[is_finite].sum())
            self._rows[name] += count
            self._lost[name] += count - int(is_finite.sum())

    def rmse(self, name: str) -> float:
        return math.sqrt(self._squares[name] / max(1, self._rows[name]))

    def lost_share(self, name: str) -> float:
        return self._lost[name] / max(1, self._rows[name])


def check_answers(
    of_model: Differences, of_solver: Differences | None, allowed: Mapping[str, float], batch: int
) -> None:
    """Refuse timed answers that differ by more than `allowed`, beyond what the nudged inputs did to the solver's."""
    for name, rmse in allowed.items():
        moved, lost = (of_solver.rmse(name), of_solver.lost_share(name)) if of_solver else (0.0, 0.0)
        if of_model.rmse(name) > rmse + 2 * moved or of_model.lost_share(name) > LOST_ROWS + 2 * lost:
            raise OtherAnswers(f"when it is timed on {batch:,} rows at once, its {name} is not what was scored")
