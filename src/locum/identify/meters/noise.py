"""What the lines leave unexplained: each meter's own noise, and patterns that many meters share."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.identify.meters.circuit import Channels

SMALLEST = 2e-5  # of the voltage: the model itself is no more exact than this


@dataclass(frozen=True)
class Noise:
    """A covariance of white noise plus a few patterns. The voltage of each phase of the busbar is wholly unknown."""

    variance: ndarray  # (channel,) V², of the white part
    patterns: ndarray  # (channel, pattern) orthonormal, in units of the white noise; the busbar's come first
    sizes: ndarray  # (pattern,) variance along each, in the same units

    @property
    def weights(self) -> ndarray:
        """(channel, channel): the inverse of the covariance."""
        scaled = self.patterns / np.sqrt(self.variance)[:, None]
        return np.diag(1 / self.variance) - (scaled * (1 - 1 / self.sizes)) @ scaled.T

    @property
    def shared_variance(self) -> ndarray:
        """(channel,) V², of the patterns other than the busbar's."""
        return self.patterns**2 @ np.where(np.isinf(self.sizes), 0, self.sizes - 1) * self.variance

    def shared(self, residual: ndarray) -> ndarray:
        """(time, channel): the expected part of each residual that is not its meter's own noise."""
        deviation = np.sqrt(self.variance)[:, None]
        strength = residual @ (self.patterns / deviation * (1 - 1 / self.sizes)).astype(residual.dtype)
        return strength @ (self.patterns * deviation).T.astype(residual.dtype)


def white_noise(variance: ndarray, channels: Channels) -> Noise:
    busbar = channels.on_wires[channels.on_wires.any(axis=1)].T / np.sqrt(variance)[:, None]
    return Noise(variance, busbar / np.linalg.norm(busbar, axis=0), np.full(busbar.shape[1], np.inf))


def fit_noise(residual: ndarray, channels: Channels, coverage: ndarray, level: float) -> Noise:
    """Factor analysis of (row, channel) residuals. A pattern counts if white noise alone would not give it.

    `coverage` is the share of each channel's rows that were read; `level` is the usual voltage.
    """
    rows, count = residual.shape
    covariance = (residual.T @ residual).astype(float) / rows
    floor, coverage = (SMALLEST * level) ** 2, coverage.clip(1e-4)
    variance, usual = np.diag(covariance) + floor, np.median(np.diag(covariance)) + floor
    variance = np.where(variance > 6 * usual, variance, usual)  # so that one stray meter is noise, and not a pattern
    edge = 1.1 * (1 + np.sqrt(count / rows)) ** 2  # Marchenko and Pastur's, for the largest eigenvalue
    for _ in range(4):
        busbar, scale = white_noise(variance, channels).patterns, np.sqrt(np.outer(variance, variance))
        contrasts = np.eye(count) - busbar @ busbar.T
        sizes, patterns = np.linalg.eigh(contrasts @ (covariance / scale) @ contrasts)
        sizes, patterns = sizes[busbar.shape[1] :][::-1], patterns[:, busbar.shape[1] :][:, ::-1]
        bulk = np.cumsum(sizes[::-1])[::-1] / np.arange(len(sizes), 0, -1)  # the mean from each one on
        most = min(len(sizes) // 2, rows // 4)
        found = np.r_[sizes[:most] > edge * bulk[:most], False].argmin()
        rest = contrasts - patterns[:, :found] @ patterns[:, :found].T
        left = ((rest @ (covariance / scale)) * rest).sum(axis=1)
        before = variance
        # A channel that the patterns explain almost alone says little of its own noise.
        white = variance * (left + 0.1 * bulk[found]) / (np.diag(rest) + 0.1) + floor
        variance = white + np.median(white[coverage > coverage.max() / 2]) * (1 / coverage - coverage)
    spread = patterns[:, :found] * np.sqrt((sizes[:found] - bulk[found]).clip(0) * before[:, None] / variance[:, None])
    base = white_noise(variance, channels)
    spread -= base.patterns @ (base.patterns.T @ spread)
    patterns, singular, _ = np.linalg.svd(spread, full_matrices=False)
    return Noise(variance, np.hstack([base.patterns, patterns]), np.r_[base.sizes, 1 + singular**2])
