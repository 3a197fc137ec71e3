"""Choose the rows to learn from, where there are more than a Gaussian process can hold."""

import numpy as np
from numpy import ndarray
from scipy.spatial.distance import cdist

MOST_ROWS = (1, 400, 1600, 2500)  # by the number of axes that vary
MOST_CANDIDATES = 20_000
MOST_AXES = 10  # with more, the furthest rows are only the oddest, and a random choice is better


def unit_scale(points: ndarray) -> ndarray:
    """One over the range of each axis, or zero for one that is constant."""
    spread = np.ptp(points, axis=0)
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * abs(points).max(axis=0))


def spread_out(points: ndarray, rng: np.random.Generator, most: int | None = None) -> ndarray:
    """Rows in an order in which each is the furthest from those before it, up to as many as are worth having."""
    scale = unit_scale(points)
    most = most or MOST_ROWS[min(int(np.count_nonzero(scale)), len(MOST_ROWS) - 1)]
    if np.count_nonzero(scale) > MOST_AXES:
        return rng.permutation(len(points))[:most]
    candidates = rng.permutation(len(points))[: max(most, MOST_CANDIDATES)]
    scaled, nearest, chosen = points[candidates] * scale, np.full(len(candidates), np.inf), []
    for _ in range(min(most, len(candidates))):
        chosen.append(nearest.argmax())
        np.minimum(nearest, cdist(scaled[chosen[-1:]], scaled)[0], out=nearest)
        nearest[chosen[-1]] = -1
    return candidates[chosen]
