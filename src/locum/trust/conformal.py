"""Conformal prediction: the margin by which estimated errors must be raised to become bounds.

A row's score is the logarithm of its error over its estimate, for the output where that is largest. So one margin
covers all the outputs of a row together. Every `val` row is scored by an estimator that left out its fold of the rows.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.special import bdtr

MISS_RATE, CONFIDENCE = 0.01, 0.99  # at most this share of rows may exceed their bounds, with this confidence
AIMED_MISS_RATE = 0.005  # however many rows there are, since rows in use are never quite like those of `val`
LEAST_ROWS, LEAST_OF_FEW = 20, 10
TAIL_OF_FEW = 20  # at most, and a third of the rows
USUAL_SPREAD, USUAL_SPREAD_ROWS = 0.35, 8  # how fast such a tail usually falls off, and how many rows that counts for
MOST_TAIL_ROWS = 10
FOLDS = 4


class Known(NamedTuple):
    """Rows whose errors are known: those of `val`, and then some of `train`."""

    features: ndarray
    errors: ndarray  # (rows, outputs), as logarithms
    fold: ndarray  # -1 for training rows, which are never left out

    @property
    def val_rows(self) -> int:
        return int(np.count_nonzero(self.fold >= 0))


def margin(scores: ndarray) -> float:
    """The score that new rows exceed at under the miss rate. It is infinite if there are too few rows to tell."""
    rows = len(scores)
    if rows < LEAST_ROWS:
        return np.inf
    worst_first = np.sort(scores)[::-1]
    allowed = np.flatnonzero(bdtr(np.arange(int(AIMED_MISS_RATE * rows) + 1), rows, MISS_RATE) <= 1 - CONFIDENCE)
    if len(allowed):
        return float(worst_first[allowed[-1]])
    # Under 459 rows, even the worst score gives too little confidence. Go on beyond it, as an exponential tail would.
    tail = min(MOST_TAIL_ROWS, 2 + rows // 12)
    spread = np.mean(worst_first[:tail] - worst_first[tail])
    return float(worst_first[0] + spread * np.log(np.log1p(-CONFIDENCE) / np.log1p(-MISS_RATE) / rows))


def margin_of_few(scores: ndarray) -> float:
    """The score that new rows exceed at the miss rate, on average over the rows that might have been drawn.

    The worst third is taken to fall off exponentially. A few scores hardly show how fast, so that is drawn towards the
    usual rate. The margin is then too low where errors scatter far more than is usual.
    """
    rows = len(scores)
    if rows < LEAST_OF_FEW:
        return np.inf
    worst_first, tail = np.sort(scores)[::-1], min(TAIL_OF_FEW, rows // 3)
    weight = tail + USUAL_SPREAD_ROWS
    spread = (np.sum(worst_first[:tail] - worst_first[tail]) + USUAL_SPREAD_ROWS * USUAL_SPREAD) / weight
    # A new row passes worst_first[tail] with a chance of (tail + 1) / (rows + 1), and then passes that by c times the
    # spread with a chance of (1 + c / weight) ** -weight.
    rarity = (tail + 1) / (rows + 1) / MISS_RATE
    return float(worst_first[tail] + spread * weight * (rarity ** (1 / weight) - 1))


def worst_of_each(scores: ndarray, cases: int) -> ndarray:
    """One score for each of this many stretches of rows, since the steps of a trajectory err together."""
    return np.maximum.reduceat(scores, np.unique(np.arange(cases) * len(scores) // cases))


def margin_among_trusted(scores: ndarray, room: ndarray, least: float, rate: float = AIMED_MISS_RATE) -> float:
    """Raise the margin `least` until it holds among the rows that it leaves trusted.

    A row is trusted while the margin is at most its `room`. Trusting the rows with small estimates favours those whose
    errors were underestimated, so a margin that holds for all rows need not hold for these.
    """
    while True:
        trusted = np.sort(scores[room >= least])[::-1]
        if not len(trusted) or (needed := float(trusted[int(rate * len(trusted))])) <= least:
            return least
        least = needed
