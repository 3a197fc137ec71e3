"""Means of a record, and of its derivatives, over overlapping windows.

With a bump φ that vanishes at a window's ends, ∫φ·x' = -∫φ'·x and ∫φ·x'' = ∫φ''·x. So no reading is differentiated.
"""

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.interpolate import CubicSpline

OVERLAP = 4  # windows that share each moment
HOLDS = ("smooth", "after", "before")  # an input varies smoothly, or holds after or before each reading
_BUMP = np.polynomial.Polynomial([1, 0, -1]) ** 3 * (35 / 32)  # its integral from -1 to 1 is 1
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


class Quadrature:
    """Three Gauss points in each step of a record."""

    def __init__(self, times: ndarray, known: ndarray) -> None:
        """`known` is (rows, channels), and false in gaps."""
        self.times, steps = times, np.diff(times)
        self.points = (times[:-1, None] + steps[:, None] * (_NODES + 1) / 2).ravel()
        self.weights, self.step = (steps[:, None] * _WEIGHTS / 2).ravel(), float(np.median(steps))
        longest, is_gap = max(4.5 * self.step, 3 * np.quantile(steps, 0.9)), np.zeros(len(steps), bool)
        for flags in np.unique(known, axis=1).T:
            edges = np.r_[-np.inf, times[flags], np.inf]
            is_gap |= np.diff(edges)[np.cumsum(flags)[:-1]] > longest
        self._gaps_before = np.r_[0, np.cumsum(is_gap)]

    def at_points(self, values: ndarray, hold: str = "smooth", every: int = 1) -> ndarray:
        """Interpolate each column, from `every` so many of its readings."""
        result = np.empty((len(self.points), values.shape[1]))
        for k, column in enumerate(values.T):
            rows = np.flatnonzero(np.isfinite(column))
            if hold == "smooth":  # readings that nearly coincide would make the spline swing
                rows = rows[np.diff(self.times[rows], prepend=-np.inf) > 0.3 * self.step][::every]
                result[:, k] = CubicSpline(self.times[rows], column[rows])(self.points)
            else:
                place = np.searchsorted(self.times[rows], self.points) - (hold == "after")
                result[:, k] = column[rows[place.clip(0, len(rows) - 1)]]
        return result

    def integral(self, values: ndarray) -> tuple[ndarray, ndarray]:
        """At the readings and at the points, of values that are constant within each step."""
        level = values[1 :: len(_NODES)]
        total = np.cumsum(np.vstack([0 * level[:1], level * np.diff(self.times)[:, None]]), axis=0)
        since = self.points - np.repeat(self.times[:-1], len(_NODES))
        return total, np.repeat(total[:-1], len(_NODES), axis=0) + since[:, None] * np.repeat(
            level, len(_NODES), axis=0
        )

    def starts(self, width: int) -> ndarray:
        """The first rows of the windows of so many steps that hold no gap."""
        starts = np.arange(0, len(self.times) - width, max(1, width // OVERLAP))
        return starts[self._gaps_before[starts + width] == self._gaps_before[starts]]

    def windows(self, width: int) -> list[sparse.csr_array]:
        """Matrices from values at the points to each window's mean of them, of their rate, and of its rate."""
        starts, count = self.starts(width), width * len(_NODES)
        columns = len(_NODES) * starts[:, None] + np.arange(count)
        half = (self.times[starts + width] - self.times[starts])[:, None] / 2
        place = (self.points[columns] - self.times[starts, None]) / half - 1
        layout = columns.ravel(), count * np.arange(len(starts) + 1)
        entries = (_BUMP.deriv(k)(place) * (-1 / half) ** k * self.weights[columns] / half for k in range(3))
        return [sparse.csr_array((own.ravel(), *layout), (len(starts), len(self.points))) for own in entries]


def roughness(times: ndarray, values: ndarray) -> tuple[ndarray, ndarray]:
    """Each column's noise, were all else smooth: as a root mean square, and as one that ignores rare jumps."""
    whole, typical = np.zeros((2, values.shape[1]))
    for k, column in enumerate(values.T):
        known = np.isfinite(column)
        t, v = (np.lib.stride_tricks.sliding_window_view(part[known], 5) for part in (times, column))
        apart = (t[:, :, None] - t[:, None, :]) / (t[:, -1] - t[:, 0])[:, None, None] + np.eye(5)
        weights = 1 / apart.prod(axis=2)  # of the fourth divided difference
        left = np.sum(weights * (v - v[:, :1]), axis=1) / np.linalg.norm(weights, axis=1)
        whole[k], typical[k] = np.sqrt(np.mean(left**2)), np.median(abs(left)) / 0.6745
    return whole, np.minimum(typical, whole)
