"""Where a grid's buses and lines stand in a picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

PIVOTS, MOST_LABELS = 40, 40
MOST_RELAXED, RELAXING_STEPS = 200, 60


def positions(buses: int, origin: ndarray, end: ndarray) -> ndarray:
    """For a grid without coordinates: scaling of hop distances to a few far-apart buses, in linear time."""
    graph = sparse.csr_array((np.ones(len(origin)), (origin, end)), shape=(buses, buses))
    distances, nearest = [], np.full(buses, np.inf)
    for _ in range(min(PIVOTS, buses)):
        hops = shortest_path(graph, directed=False, unweighted=True, indices=int(nearest.argmax()))
        distances.append(np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 2))
        nearest = np.minimum(nearest, hops)
    squares = np.array(distances).T ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    vectors, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    flat = np.pad(vectors * np.sqrt(sizes), ((0, 0), (0, 1)))[:, :2]
    flat += np.ptp(flat) * 0.006 * np.random.default_rng(0).standard_normal(flat.shape)  # twins would coincide
    return _relaxed(flat, shortest_path(graph, directed=False, unweighted=True)) if 1 < buses <= MOST_RELAXED else flat


def _relaxed(xy: ndarray, hops: ndarray) -> ndarray:
    """Stress majorisation: distances come to match hops, near ones most, which parts buses that overlap."""
    hops = np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 1)
    weight = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weight.sum(axis=1)) - weight + 1)  # the 1 pins the centre
    for _ in range(RELAXING_STEPS):
        pull = weight * hops / np.hypot(*(axis - axis[:, None] for axis in xy.T)).clip(1e-9)
        xy = inverse @ (pull.sum(axis=1)[:, None] * xy - pull @ xy)
    return xy


def segments(system: Mapping[str, Any]) -> tuple[ndarray, ndarray]:
    """Each bus's place, and each line's three points. Parallel lines bow apart."""
    origin, end = np.array(system["origin"], int), np.array(system["end"], int)
    xy = np.array(system["position"], float) if system["position"] else positions(system["buses"], origin, end)
    low, high = np.minimum(origin, end), np.maximum(origin, end)
    pairs = low * len(xy) + high
    order = np.argsort(pairs, kind="stable")
    first, last = np.searchsorted(pairs[order], pairs), np.searchsorted(pairs[order], pairs, "right") - 1
    bow = 0.2 * (np.argsort(order) - (first + last) / 2)[:, None] * ((xy[high] - xy[low]) @ [[0, 1], [-1, 0]])
    return xy, np.stack([xy[origin], (xy[origin] + xy[end]) / 2 + bow, xy[end]], axis=1)
