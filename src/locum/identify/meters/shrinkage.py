"""The posterior of resistances that are zero or positive, by expectation propagation with a learned prior."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack
from scipy.special import log_ndtr, softmax

ROUNDS, DAMPING = 14, 0.6
SCALES = 3.0 ** np.arange(-4, 2)  # of the half-normal parts of the prior, in units of a long line


class Posterior(NamedTuple):
    mean: ndarray
    covariance: ndarray


def inverse(matrix: ndarray) -> ndarray:
    """Of a positive definite matrix."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    lower += np.tril(lower, -1).T
    return lower.T  # the same matrix, in the order of rows


def non_negative(normal: ndarray, target: ndarray, groups: ndarray, long_line: float) -> Posterior:
    """The likelihood is exp(target·r - r·normal·r / 2).

    The prior is zero with some probability, and otherwise a mixture of half-normals. Each group learns its own.
    """
    scales, weakest = long_line * SCALES, 1 / (3 * long_line) ** 2 + 1e-10 * np.diag(normal)
    precision, pull = weakest + 1 / long_line**2, np.zeros(len(target))  # a Gaussian stands in for each prior
    members = np.unique(groups)[:, None] == groups
    shares = np.full((len(target), len(scales) + 1), 1 / (len(scales) + 1))
    for _ in range(ROUNDS):
        covariance = inverse(normal + np.diag(precision))
        variance, mean = np.diag(covariance), covariance @ (target + pull)
        others = 1 / (1 / variance - precision).clip(1e-3 * weakest)  # what the data and the other priors say
        evidence, means, squares = _parts(others * (mean / variance - pull), others, scales)
        for _ in range(5):
            chances = softmax(evidence + np.log(shares), axis=1)
            shares = members.T @ (members @ chances + 0.3)
        new_mean = (chances * means).sum(axis=1)
        new_variance = ((chances * squares).sum(axis=1) - new_mean**2).clip(1e-3 * np.minimum(others, scales[0] ** 2))
        new_precision = (1 / new_variance - 1 / others).clip(weakest)
        new_pull = new_mean * (new_precision + 1 / others) - (mean / variance - pull)
        precision, pull = precision + DAMPING * (new_precision - precision), pull + DAMPING * (new_pull - pull)
    covariance = inverse(normal + np.diag(precision))
    return Posterior(covariance @ (target + pull), covariance)


def _parts(mean: ndarray, variance: ndarray, scales: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """For N(mean, variance) times each part of the prior, zero first: the log-evidence, mean and mean square."""
    shrink = scales**2 / (scales**2 + variance[:, None])
    deviation = np.sqrt(shrink * variance[:, None])
    z = shrink * mean[:, None] / deviation
    evidence = 0.5 * np.log(variance[:, None] / (scales**2 + variance[:, None])) + z**2 / 2 + np.log(2) + log_ndtr(z)
    z = z.clip(-30)
    hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    means = deviation * (z + hazard)
    squares = deviation**2 * (1 + z * (z + hazard))
    evidence, means, squares = (np.pad(part, ((0, 0), (1, 0))) for part in (evidence, means, squares))
    return evidence, means, squares
