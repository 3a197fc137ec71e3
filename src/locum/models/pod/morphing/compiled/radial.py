"""Evaluate a sum of radial functions at many points."""

import numpy as np
from numpy import ndarray

from locum._support.compiled import kernel

BLOCK = 512  # points that stay in the processor's cache while all centres pass


@kernel
def add_radial(points: ndarray, centres: ndarray, weights: ndarray, sums: ndarray) -> None:
    """Add Σ weight · |point - centre| to `sums`. It and `points` are (3, point), and the others (centre, 3)."""
    for first in range(0, points.shape[1], BLOCK):
        last = first + BLOCK
        x, y, z = points[0, first:last], points[1, first:last], points[2, first:last]
        u, v, w = sums[0, first:last], sums[1, first:last], sums[2, first:last]
        for centre in range(len(centres)):
            cx, cy, cz = centres[centre, 0], centres[centre, 1], centres[centre, 2]
            wx, wy, wz = weights[centre, 0], weights[centre, 1], weights[centre, 2]
            for i in range(len(x)):
                dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
                distance = np.sqrt(dx * dx + dy * dy + dz * dz)
                u[i] += wx * distance
                v[i] += wy * distance
                w[i] += wz * distance
