"""Find the last time that a feeder was switched.

The cumulative sum of residuals times loads points to the likeliest change. It counts as a switching only if the voltage
between two buses answers a load quite differently after it, and if the change in Z is symmetric. Warmer cables change
no response that much, and unmetered loads that follow metered ones do not change Z symmetrically.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy import ndarray

from locum.identify.feeder.excerpt import Excerpt
from locum.identify.laws.algebra import inverse, whitener

PLACES = 48  # that are tried at first
EXCESS = 4  # times the change in Z that noise would give
LEVEL = 3.5  # standard errors
LARGE, SMALL = 0.2, 0.01  # a change must exceed these shares of the response, and of the largest one
MOST_LOADS = 20  # whose responses are compared
FEWEST_LATE = 4  # rows that show a change at the very end


@dataclass(frozen=True)
class Change:
    step: int  # the first in the new state
    has_enough_since: bool  # rows to fit that state


class _Fit:
    """Least squares of drops on loads."""

    def __init__(self, x: ndarray, y: ndarray) -> None:
        self.x_mean, self.y_mean = x.mean(axis=0), y.mean(axis=0)
        x, y = x - self.x_mean, y - self.y_mean
        self.gram = x.T @ x.conj()
        self.precision = inverse(self.gram + 1e-12 * self.gram.diagonal().max() * np.eye(len(self.gram)))
        self.slopes = y.T @ x.conj() @ self.precision
        self.residual = y - x @ self.slopes.T
        floor = 1e-8 * np.mean(abs(y) ** 2) + 1e-300
        self.covariance = self.residual.T @ self.residual.conj() / (len(x) - x.shape[1]) + floor * np.eye(y.shape[1])

    def distance(self, x: ndarray, y: ndarray) -> ndarray:
        """Each row's squared Mahalanobis distance from the fit."""
        residual = y - self.y_mean - (x - self.x_mean) @ self.slopes.T
        return np.sum(abs(residual @ whitener(self.covariance).T) ** 2, axis=1)

    def cost(self, x: ndarray, y: ndarray) -> ndarray:
        """Minus each row's log-likelihood, with heavy tails."""
        return (y.shape[1] + 4) * np.log1p(self.distance(x, y) / 4) + np.linalg.slogdet(self.covariance)[1]


def last_change(excerpt: Excerpt) -> Change | None:
    # Unlike currents, these do not share the voltages' noise.
    nominal = excerpt.voltage[:, excerpt.own_input[excerpt.loads]].mean(axis=0)
    x, y = (excerpt.power[:, excerpt.loads] / nominal).conj(), excerpt.drop
    places = np.searchsorted(excerpt.buses, excerpt.own_input[excerpt.loads])
    fewest, start = y.shape[1] + 2 * x.shape[1] + 40, 0
    if len(x) < 3 * fewest:
        return None
    while len(x) - start > 2 * fewest + 2:
        row = start + _likeliest(x[start:], y[start:], fewest)
        before, after = (
            _Fit(np.diff(x[rows], axis=0), np.diff(y[rows], axis=0)) for rows in (slice(start, row), slice(row, None))
        )
        if not _differ(before, after, places):
            break
        start += _sharpened(x[start:], y[start:], row - start, fewest)
    if len(x) - start >= 2 * fewest and (late := _late_change(x[start:], y[start:], fewest)):
        return Change(int(excerpt.steps[start + late]), False)
    return Change(int(excerpt.steps[start]), len(x) - start >= fewest) if start else None


def _likeliest(x: ndarray, y: ndarray, fewest: int) -> int:
    x, y = np.diff(x, axis=0), np.diff(y, axis=0)
    fit = _Fit(x, y)
    loads = x @ whitener(fit.gram + 1e-12 * fit.gram.diagonal().max() * np.eye(len(fit.gram))).T
    residual = fit.residual @ whitener(fit.covariance).T
    size = np.linalg.norm(loads, axis=1) * np.linalg.norm(residual, axis=1)
    residual /= np.maximum(size, 2 * np.median(size) + 1e-300)[:, None]  # so that no few rows decide
    total, running, scores = residual.T @ loads.conj(), 0.0, {}
    rows = np.linspace(fewest, len(x) - fewest, PLACES).astype(int).tolist()
    for low, row in zip([0, *rows], rows, strict=False):
        running = running + residual[low:row].T @ loads[low:row].conj()
        share = row / len(x)
        scores[row] = np.sum(abs(running - share * total) ** 2) / (share * (1 - share))
    return max(scores, key=scores.__getitem__)


def _sharpened(x: ndarray, y: ndarray, row: int, fewest: int) -> int:
    """The row that divides the record best, by the likelihood of the values and of their steps."""
    for _ in range(4):
        advantage, split = np.zeros(len(x)), int(np.clip(row, fewest, len(x) - fewest))
        for a, b in ((x, y), (np.diff(x, axis=0, prepend=x[:1]), np.diff(y, axis=0, prepend=y[:1]))):
            before, after = _Fit(a[:split], b[:split]), _Fit(a[split + 1 :], b[split + 1 :])
            advantage += after.cost(a, b) - before.cost(a, b)
        row, earlier = int(np.cumsum(advantage[:-1]).argmax()) + 1, row
        if row == earlier:
            break
    return row


def _differ(before: _Fit, after: _Fit, places: ndarray) -> bool:
    """`places` are the loads' own rows of Z."""
    covariance, spread = (before.covariance + after.covariance).real / 2, (before.precision + after.precision).real
    change, left, right = after.slopes - before.slopes, whitener(covariance), whitener(spread).T
    scalings = np.column_stack([(left @ part @ right).ravel() for part in (before.slopes.real, before.slopes.imag)])
    score = np.linalg.lstsq(scalings.astype(complex), (left @ change @ right).ravel())[1].sum()
    if score < EXCESS * change.size + 60:
        return False
    # In a basis where the errors of Z's entries are independent, each can be compared with its mirror image.
    sizes, basis = scipy.linalg.eigh(spread, covariance[np.ix_(places, places)])
    square = basis.T @ change[places] @ basis
    lopsided = np.sum(abs(square - square.T) ** 2 / (sizes + sizes[:, None])) / 2
    if lopsided > 1.5 * square.size + 0.15 * score:
        return False
    for load in np.argsort(-np.sum(abs(left @ change) ** 2, axis=0) / spread.diagonal())[:MOST_LOADS]:
        responses, noise = [], 0.0
        for fit in (before, after):  # of the voltage between each two buses, the substation included
            column, padded = np.r_[fit.slopes[:, load], 0], np.pad(fit.covariance.real, (0, 1))
            responses.append(column[:, None] - column)
            between = padded.diagonal() + padded.diagonal()[:, None] - 2 * padded
            noise = noise + between.clip(0) * fit.precision[load, load].real
        least = LEVEL * np.sqrt(noise) + LARGE * np.maximum(*map(abs, responses)) + SMALL * abs(responses[0]).max()
        if (abs(responses[1] - responses[0]) > least).any():
            return True
    return False


def _late_change(x: ndarray, y: ndarray, fewest: int) -> int | None:
    """The row from which the last few all lie far beyond any earlier misfit."""
    distance = _Fit(x[:-fewest], y[:-fewest]).distance(x, y)
    usual = np.flatnonzero(distance <= 10 * np.quantile(distance[:-fewest], 0.99))
    return int(usual[-1]) + 1 if usual[-1] + FEWEST_LATE < len(x) else None
