"""The regression of each state's derivative on the terms, over windows of one width."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from numpy import ndarray

from locum.identify.dynamics.weak_form import OVERLAP
from locum.identify.laws.algebra import inverse

MOST_NOISE = 0.9  # the share of a direction's variance that may be removed as noise
SHARED = 3 * OVERLAP  # neighbouring windows whose errors may be correlated


@dataclass(frozen=True)
class Solution:
    """Of one equation, for the terms that it keeps."""

    values: ndarray
    std_error: ndarray
    bias: ndarray  # what the correction for noise, and the interpolation, may leave
    precision: ndarray  # the inverse of the corrected Gram matrix
    variance: float  # times `precision`, a covariance of about the right size


class Scale:
    """Each array is (windows, terms and then targets), centred and in units of the terms' own sizes."""

    def __init__(self, means: ndarray, noise: ndarray, coarse: ndarray, terms: int) -> None:
        """`noise` is what simulated sensor noise adds to `means`, and `coarse` what half the readings would change."""
        self.centre, self.terms = means.mean(axis=0), terms
        self.means, self.noise, self.coarse = means - self.centre, noise, coarse - coarse.mean(axis=0)
        self.gram = self.means.T @ self.means
        self.gram[np.diag_indices(len(self.gram))] += 1e-13 * len(means)
        self.independent = 1.6 * len(means) / OVERLAP

    @cached_property
    def law(self) -> ndarray:
        """(terms and targets, targets): by plain least squares, the combinations that should be zero."""
        slopes = inverse(self.gram[: self.terms, : self.terms]) @ self.gram[: self.terms, self.terms :]
        return np.vstack([-slopes, np.eye(slopes.shape[1])])

    @cached_property
    def misfit(self) -> ndarray:
        """The variance of each equation's residual."""
        return np.mean((self.means @ self.law) ** 2, axis=0) / (1 - self.terms / self.independent)

    def along(self, effect: ndarray) -> tuple[float, float]:
        """How much of an effect, shaped (windows, targets), the residuals of all equations hold; and its error."""
        x, effect = self.means[:, : self.terms], effect - effect.mean(axis=0)
        effect = effect - x @ (inverse(self.gram[: self.terms, : self.terms]) @ (x.T @ effect))
        weights = 1 / (self.misfit + 1e-12)
        information = np.sum(effect**2 @ weights) + 1e-300
        amount = np.sum((self.means @ self.law * effect) @ weights) / information
        return float(amount), float(np.sqrt(len(x) / self.independent / information))

    def noise_from(self, columns: ndarray) -> ndarray:
        """The variance that the noise of these columns gives each residual."""
        return np.mean((self.noise[:, columns] @ self.law[columns]) ** 2, axis=0)

    def is_explained(self) -> ndarray:
        """For each equation, whether sensor noise and interpolation account for its residual."""
        expected = self.noise_from(np.arange(len(self.gram))) + np.mean((self.coarse @ self.law) ** 2, axis=0) / 9
        floor = 1e-6 * self.gram.diagonal()[self.terms :] / len(self.means)
        return self.misfit < (1.5 + 6 / np.sqrt(self.independent - self.terms)) * expected + floor

    @cached_property
    def noise_gram(self) -> ndarray:
        return self.noise.T @ self.noise

    def is_noise(self) -> ndarray:
        """Flags the terms whose own variation, beyond the others', is mostly noise or next to nothing."""
        among = slice(self.terms)
        precision = inverse(self.gram[among, among])
        share = np.einsum("ij,ji->i", precision @ self.noise_gram[among, among], precision) / precision.diagonal()
        return (share > 0.5) | (precision.diagonal() * self.gram.diagonal()[among] > 1e8)

    def solve(self, equation: int, kept: ndarray) -> Solution:
        """Least squares, less the moments of the noise, which would shrink and mix the coefficients."""
        target, among, x = self.terms + equation, np.ix_(kept, kept), self.means[:, kept]
        shares, vectors = scipy.linalg.eigh(self.noise_gram[among], self.gram[among])
        precision = vectors / (1 - shares.clip(0, MOST_NOISE)) @ vectors.T
        values = precision @ (self.gram[kept, target] - self.noise_gram[kept, target])
        plain = vectors @ (vectors.T @ self.gram[kept, target])
        scores = x * (self.means[:, target] - x @ values)[:, None]
        sums = np.cumsum(np.pad(scores - scores.mean(axis=0), ((SHARED, SHARED), (0, 0))), axis=0)
        effects = (sums[SHARED:] - sums[:-SHARED]) @ precision  # Newey and West's estimate, by moving sums
        variances = np.sum(effects**2, axis=0) / SHARED / (1 - len(kept) / self.independent)
        # Halving the readings makes the error of interpolation at least four times as large.
        coarser = precision @ (x.T @ (self.coarse[:, target] - self.coarse[:, kept] @ values))
        bias = abs(values - plain) / 2 + abs(coarser) / 3
        return Solution(
            values, np.sqrt(variances), bias, precision, float(np.quantile(variances / precision.diagonal(), 0.75))
        )
