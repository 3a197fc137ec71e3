"""A Gaussian process with a linear trend, for several columns that share one kernel but not their variances."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack, lu_factor, lu_solve, orth
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

Family = Literal["cubic", "matern", "gaussian"]
FAMILIES: tuple[Family, ...] = ("cubic", "matern", "gaussian")  # from rough to smooth; saved by their places here
TUNING_ROWS = 400
SCALES, NOISES = (1e-3, 1e2), (1e-12, 10.0)  # the bounds of each
PRIOR_WIDTH = 1.5  # of the logarithms of the scales, about their mean


class Kernel(NamedTuple):
    family: Family
    scales: ndarray  # one over each feature's length scale
    noise: float  # a variance, as a share of the process's own
    cost: float = np.inf  # minus the log likelihood for each value, on the rows that it was tuned on


def covariance(family: Family, one: ndarray, other: ndarray) -> tuple[ndarray, ndarray]:
    """Between scaled points, and its derivative by their squared distance."""
    squares = cdist(one, other, "sqeuclidean")
    if family == "gaussian":
        values = np.exp(-0.5 * squares.clip(max=600))  # smaller numbers would slow the processor down
        return values, -0.5 * values
    if family == "cubic":
        distances = np.sqrt(squares)
        return squares * distances, 1.5 * distances
    distances = np.sqrt(5 * squares).clip(max=300)
    decay = np.exp(-distances)
    slopes = (1 + distances) * decay
    return slopes + 5 / 3 * squares * decay, -5 / 6 * slopes


def has_slopes(points: ndarray) -> bool:
    """Whether there are enough rows for a linear trend."""
    return len(points) > 2 * points.shape[1] + 3


def _trend(points: ndarray, is_linear: bool) -> ndarray:
    return np.column_stack([points * is_linear, np.ones(len(points))])


def _precision(matrix: ndarray, trend: ndarray) -> tuple[ndarray, float]:
    """The inverse of a covariance on what the orthonormal `trend` leaves, and its log determinant there."""
    product = matrix @ trend
    product -= trend @ (trend.T @ product + np.eye(trend.shape[1])) / 2
    sides = np.hstack([trend, product]), np.hstack([product, trend])
    factor, failed = lapack.dpotrf((matrix - sides[0] @ sides[1].T).T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    logarithm = 2 * np.log(np.diag(factor)).sum()
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = inverse + inverse.T
    inverse[np.diag_indices(len(inverse))] /= 2
    return inverse - trend @ trend.T, logarithm


class Likelihood:
    """The restricted likelihood of some columns, each weighted by its spread, on at most `TUNING_ROWS` rows."""

    def __init__(self, points: ndarray, values: ndarray) -> None:
        rows = np.random.default_rng(0).permutation(len(points))[:TUNING_ROWS]
        self._points = points[rows] - points[rows].mean(axis=0)
        self._trend = orth(_trend(self._points, has_slopes(self._points)))
        spreads = values.std(axis=0) + 1e-300
        self._values, self._weights = (values[rows] - values.mean(axis=0)) / spreads, spreads / spreads.sum()
        self._freedom = len(rows) - self._trend.shape[1]
        self._prior = (self._weights**2).sum() / PRIOR_WIDTH**2 / max(1, self._freedom)

    def __call__(self, logarithms: ndarray, family: Family) -> tuple[float, ndarray]:
        """The cost and its gradient, from the logarithms of the scales and of the noise."""
        scaled, noise = self._points * np.exp(logarithms[:-1]), np.exp(logarithms[-1])
        matrix, slopes = covariance(family, scaled, scaled)
        matrix[np.diag_indices(len(matrix))] += noise
        try:
            precision, determinant = _precision(matrix, self._trend)
        except np.linalg.LinAlgError:
            return 100.0 - logarithms[-1], np.append(np.zeros(len(logarithms) - 1), -1.0)
        solved = precision @ self._values
        variances = np.vecdot(solved.T, self._values.T).clip(0) / self._freedom + 1e-20
        cost = (self._weights @ np.log(variances) + determinant / self._freedom) / 2
        by_matrix = (precision - (solved * (self._weights / variances)) @ solved.T) / (2 * self._freedom)
        slopes *= by_matrix
        by_scales = 4 * (slopes.sum(axis=1) @ scaled**2 - np.vecdot(scaled.T, (slopes @ scaled).T))
        apart = logarithms[:-1] - logarithms[:-1].mean()
        gradient = np.append(by_scales + self._prior * apart, noise * np.trace(by_matrix))
        return cost + self._prior * (apart @ apart) / 2, gradient

    def tuned(self, family: Family, starts: Sequence[Kernel], deadline: float, steps: int = 40) -> Kernel:
        """The best kernel found from the best of `starts`, or of a coarse grid, which avoids most local minima."""
        count = self._points.shape[1]
        if not count or self._freedom < 2:
            return Kernel(family, np.ones(count), 1e-6, 0.0)
        if not starts:
            unit = 1 / (np.linalg.norm(self._points.std(axis=0)) or 1.0)
            grid = [(0.1, 1e-7), (0.1, 1e-4), (0.4, 1e-6), (0.4, 1e-2), (1.5, 1e-3), (6, 1e-3)]
            starts = [Kernel(family, np.full(count, scale * unit), noise) for scale, noise in grid]
        bounds = np.log([SCALES] * count + [NOISES])
        guesses = [np.log([*start.scales, start.noise]).clip(*bounds.T) for start in starts]

        def stop_if_late(_: ndarray) -> None:
            if time.monotonic() > deadline:
                raise StopIteration

        found = minimize(
            self,
            min(guesses, key=lambda guess: self(guess, family)[0]) if len(guesses) > 1 else guesses[0],
            (family,),
            "L-BFGS-B",
            jac=True,
            bounds=bounds,
            callback=stop_if_late,
            options={"maxfun": steps, "maxls": 6, "ftol": 2e-5, "gtol": 3e-4},
        )
        return Kernel(family, np.exp(found.x[:-1]), np.exp(found.x[-1]), found.fun)


class LeftOut(NamedTuple):
    """What a process would have said of each row, had it been fitted without it."""

    errors: ndarray  # (row, column)
    variances: ndarray  # (row,), as a share of each column's own


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted process. With the cubic kernel, its mean is a spline that goes on along straight lines.

    Attributes:
        centres: The training rows' features, less `origin` and scaled.
        weights: Of each centre, then of each feature, then of the constant; shaped (term, column).
        variance: The sum of the columns' own.
    """

    kernel: Kernel
    origin: ndarray
    centres: ndarray
    weights: ndarray
    variance: float

    @classmethod
    def fitted(cls, kernel: Kernel, points: ndarray, values: ndarray) -> tuple["Process", LeftOut]:
        origin = points.mean(axis=0)
        centres = (points - origin) * kernel.scales
        matrix, terms = covariance(kernel.family, centres, centres)[0], _trend(centres, has_slopes(points))
        trend, identity = orth(terms), np.eye(len(points))
        while True:
            try:
                precision = _precision(matrix + kernel.noise * identity, trend)[0]
                break
            except np.linalg.LinAlgError:  # more rows than it was tuned on can need more noise
                kernel = kernel._replace(noise=10 * kernel.noise)
        # The inverse is too inexact for the weights of a fit that has next to no noise.
        weights = lu_solve(_bordered(matrix, terms, kernel.noise), np.pad(values, [(0, terms.shape[1]), (0, 0)]))
        solved, variances = weights[: len(points)], 1 / np.diag(precision).clip(1e-12)
        errors = solved * variances[:, None]
        variance = np.mean((errors**2).sum(axis=1) / variances)
        return cls(kernel, origin, centres, weights, float(variance)), LeftOut(errors, variances)

    def _terms(self, points: ndarray) -> ndarray:
        scaled = (points - self.origin) * self.kernel.scales
        return np.hstack(
            [covariance(self.kernel.family, scaled, self.centres)[0], _trend(scaled, has_slopes(self.centres))]
        )

    def __call__(self, points: ndarray) -> ndarray:
        return self._terms(points) @ self.weights

    @cached_property
    def _factors(self) -> tuple[ndarray, ndarray]:
        matrix = covariance(self.kernel.family, self.centres, self.centres)[0]
        return _bordered(matrix, _trend(self.centres, has_slopes(self.centres)), self.kernel.noise)

    def variances(self, points: ndarray) -> ndarray:
        """The expected squared error at each point, summed over the columns."""
        terms, own = self._terms(points), float(self.kernel.family != "cubic")
        explained = np.vecdot(terms, lu_solve(self._factors, terms.T, check_finite=False).T)
        return self.variance * ((own - explained).clip(0) + self.kernel.noise)

    def arrays(self) -> dict[str, ndarray]:
        numbers = np.array([FAMILIES.index(self.kernel.family), self.kernel.noise, self.variance])
        arrays = {"origin": self.origin, "scales": self.kernel.scales, "centres": self.centres}
        return arrays | {"weights": self.weights, "numbers": numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ndarray]) -> "Process":
        family, noise, variance = arrays["numbers"].tolist()
        kernel = Kernel(FAMILIES[int(family)], arrays["scales"], noise)
        return cls(kernel, arrays["origin"], arrays["centres"], arrays["weights"], variance)


def _bordered(matrix: ndarray, trend: ndarray, noise: float) -> tuple[ndarray, ndarray]:
    """The factors of the system for the weights. Its last block gives no slope to an axis that is constant."""
    system = np.block([[matrix, trend], [trend.T, -1e-11 * np.diag(np.append(np.ones(trend.shape[1] - 1), 0))]])
    system[np.diag_indices(len(matrix))] += noise
    return lu_factor(system.T, overwrite_a=True, check_finite=False)
