"""Confidence bounds from groups of rows. Rows that depend on each other are in one group, and are left out together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy.special import betaincinv, nctdtrit, ndtri, stdtrit

CONFIDENCE = 0.95  # of each bound on its own


class Bounded(NamedTuple):
    """A measured value that cannot be negative, with a lower and an upper confidence bound."""

    value: float
    low: float
    high: float

    @classmethod
    def certain(cls, value: float) -> "Bounded":
        """Something that was seen, such as the worst row, and is not an estimate."""
        return cls(value, value, value)


@np.errstate(invalid="ignore", over="ignore")
def standard_error(left_out: Sequence[Any] | ndarray) -> ndarray:
    """The jackknife's, from a statistic that was computed again without each group in turn."""
    values = np.asarray(left_out, float)
    return np.sqrt((len(values) - 1) * values.var(axis=0))


def margin(left_out: Sequence[Any] | ndarray, confidence: float = CONFIDENCE) -> ndarray:
    """How far a one-sided bound lies from the statistic. One group says nothing of it, so it is then infinite."""
    if len(left_out) < 2:
        return np.array(np.inf)
    width = stdtrit(len(left_out) - 1, confidence) * standard_error(left_out)
    return np.where(np.isnan(width), np.inf, width)


def bounded(value: float, left_out: Sequence[float] | ndarray) -> Bounded:
    if not np.isfinite(value):
        return Bounded.certain(np.inf)
    width = float(margin(left_out))
    return Bounded(value, max(0.0, value - width), value + width)


@np.errstate(invalid="ignore", divide="ignore")
def ratios_left_out(numerators: ndarray, denominators: ndarray) -> ndarray:
    """The ratio of two sums without each group in turn. Groups run along the first axis."""
    return (numerators.sum(axis=0) - numerators) / (denominators.sum(axis=0) - denominators)


def highest_usual(sizes: ndarray, share: float) -> Bounded:
    """What all but `share` of such values stay under, from a few of them: a tolerance limit.

    It takes their cube roots to be normal, which nearly holds for the magnitudes of errors and for their norms.
    """
    roots, root_count = np.cbrt(sizes), np.sqrt(len(sizes))
    low, high = nctdtrit(len(sizes) - 1, ndtri(1 - share) * root_count, [1 - CONFIDENCE, CONFIDENCE]) / root_count
    return Bounded(*(float(roots.mean() + k * roots.std(ddof=1)) ** 3 for k in (ndtri(1 - share), low, high)))


def bounded_share(events: ndarray, cases: ndarray, blocks: int) -> Bounded:
    """Clopper and Pearson's bounds on a share, from its counts in each group.

    Cases count only as far as the groups show them to be independent. Where that cannot be seen, as with no event at
    all, each of the `blocks` counts as one case.
    """
    events, cases = events[cases > 0], cases[cases > 0]
    if not len(cases):
        return Bounded(0.0, 0.0, 1.0)
    share = float(events.sum() / cases.sum())
    variance = float(standard_error(ratios_left_out(events, cases)) ** 2)
    trials = float(blocks)
    if variance > 0:
        trials = min(float(cases.sum()), share * (1 - share) / variance)
    hits = share * trials
    low = betaincinv(hits, trials - hits + 1, 1 - CONFIDENCE) if share > 0 else 0.0
    high = betaincinv(hits + 1, trials - hits, CONFIDENCE) if share < 1 else 1.0
    return Bounded(share, float(low), float(high))
