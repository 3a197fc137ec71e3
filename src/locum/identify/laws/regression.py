"""Least squares of y on x, and what its residuals say about sensor noise and hidden nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from numpy import ndarray

from locum.errors import LocumError
from locum.identify.laws.algebra import Moments, adjoint, correlation, inverse, persistence

SPARE_ROWS = 30  # beyond one for each unknown of an equation
INDEPENDENT = 5.5  # standard errors of a partial correlation
TIED = 1e-4  # the share of an input's variance below which it hardly varies on its own
FAINT = 1e-8  # a residual with less than this share of the signal's power is noise or rounding
FOLLOWER = 1e-3  # one with more than this share may come from a hidden node, however like noise it looks


def require_rows(rows: int, unknowns: int, notes: list[str]) -> None:
    if rows < unknowns + SPARE_ROWS:
        raise LocumError(
            f"Only {rows:,} rows can be used, and {unknowns:,} unknowns in an equation need {unknowns + SPARE_ROWS:,}. "
            + " ".join([*notes, "Record more rows, or leave out meters."])
        )


@dataclass(frozen=True)
class Directions:
    """Combinations u of outputs, in which the residuals are uncorrelated."""

    vectors: ndarray  # (outputs, directions)
    level: ndarray  # residual power, where sensor noise alone gives its power over the signal's
    share: ndarray  # residual power over that of the signal's variation
    clean: ndarray  # bool: holds only sensor noise


class Regression:
    """The least-squares fit of the outputs on the inputs, in units where every channel has unit variance."""

    @classmethod
    def of(cls, x: ndarray, y: ndarray) -> "Regression":
        return cls(Moments.of([np.hstack([x, y])]), x.shape[1])

    def __init__(self, moments: Moments, inputs: int, noise: float | None = None) -> None:
        self.rows = moments.rows
        deviation = np.sqrt(moments.gram.diagonal().real.clip(0) / self.rows)
        deviation = np.where(deviation > 1e-13 * abs(moments.mean), deviation, np.inf)  # a constant says nothing
        gram = moments.gram / deviation / deviation[:, None]
        np.fill_diagonal(gram, self.rows)
        self.varies = np.isfinite(deviation[:inputs])
        deviation = np.where(np.isfinite(deviation), deviation, 1.0)
        self.x_scale, self.y_scale = np.split(deviation, [inputs])
        # Sensor noise grows with a channel's whole size. A phasor has it in both size and angle.
        x_power, self.y_power = np.split(1 + abs(moments.mean / deviation) ** 2, [inputs])
        self.x_power = x_power * (2 if np.iscomplexobj(gram) else 1)
        self.gram, self._cross = gram[:inputs, :inputs].copy(), gram[inputs:, :inputs].copy()
        self.precision = inverse(self.gram)
        self.slopes = self._cross @ self.precision
        self.slopes += (self._cross - self.slopes @ self.gram) @ self.precision  # one step of refinement
        self.scatter = gram[inputs:, inputs:] - self.slopes @ adjoint(self._cross)
        self.freedom = self.rows - inputs - 1
        self.noise = noise

    @property
    def units(self) -> ndarray:
        """The factors that turn standardised coefficients into physical ones."""
        return self.y_scale[:, None] / self.x_scale

    @cached_property
    def residual_variance(self) -> ndarray:
        return np.maximum(self.scatter.diagonal().real / self.freedom, 1e-14)

    @cached_property
    def std_error(self) -> ndarray:
        return np.sqrt(np.outer(self.residual_variance, self.precision.diagonal().real))

    def doubt_about_independence(self, x: ndarray, neighbours: bool) -> str | None:
        """Why hidden inputs cannot be assumed independent of the metered ones. Metered neighbours are the evidence."""
        partial = abs(correlation(self.precision))
        np.fill_diagonal(partial, 0)
        if partial.max() > max(INDEPENDENT / np.sqrt(self.freedom), 0.01):
            return "the metered inputs move together, so hidden ones probably move with them"
        if np.median(persistence(x)) > 0.1 + INDEPENDENT / np.sqrt(len(x)):
            return "the inputs evolve from row to row, so the network may have coupled them to hidden ones"
        if not neighbours:
            return "no two metered nodes are neighbours, so nothing shows that neighbours move independently"
        return None

    def directions(self, outputs: ndarray) -> Directions:
        slopes = self.slopes[outputs]
        sensed = np.diag(self.y_power[outputs]) + (slopes * self.x_power) @ adjoint(slopes)
        covariance = self.scatter[np.ix_(outputs, outputs)] / (self.freedom - len(outputs))
        level, vectors = scipy.linalg.eigh(covariance, sensed, check_finite=False)
        varied = (abs(vectors) ** 2).sum(axis=0) + (abs(adjoint(slopes) @ vectors) ** 2).sum(axis=0)
        level = np.maximum(level, 1e-14 * varied)
        share = level / varied

        ratio = np.sqrt(len(outputs) / self.freedom)
        spread = max(2.5, 1.2 * ((1 + ratio) / (1 - ratio)) ** 2)  # of the eigenvalues of pure noise
        plateau = len(level) > 1 and level[1] < level[0] * (1.2 + 8 / np.sqrt(self.freedom)) and level[0] < 1.5e-4
        floor = self.noise or (level[0] if share[0] < 10 * FAINT or plateau else 0)
        return Directions(vectors, level, share, (level < spread * floor) | (share < FAINT))

    def take_noise(self, x_variance: ndarray, y_variance: ndarray) -> None:
        """Take each sensor's own noise in the place of one level for all."""
        self.noise = float(np.median(y_variance / self.y_power))
        self.x_power, self.y_power = x_variance / self.noise + 1e-300, y_variance / self.noise

    def tied(self, noise: float) -> ndarray:
        """Flags the inputs that follow from the others, but for rounding or little more than noise of this power."""
        own = 1 / (self.rows * self.precision.diagonal().real)
        return (own < TIED) & (own < np.maximum(100 * noise * self.x_power, 1e-9))

    def allow_for_noise(self, noise: float) -> ndarray:
        """Undo the shrinking of the slopes that noise of this power on x causes, and return the change."""
        weakest = (self.rows * noise * self.x_power * self.precision.diagonal().real).max()
        gram = self.gram - np.diag(self.rows * noise * self.x_power * min(1, 0.5 / weakest))
        if scipy.linalg.get_lapack_funcs("potrf", (gram,))(gram)[1]:
            return self.shrinkage(noise)
        self.gram, precision = gram, inverse(gram)
        change = self._cross @ precision - self.slopes
        self.slopes = self.slopes + change
        return abs(change)

    def shrinkage(self, noise: float) -> ndarray:
        return abs((self.slopes * (self.rows * noise * self.x_power)) @ self.precision)
