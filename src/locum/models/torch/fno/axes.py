"""Where a grid's points lie along each axis, as the fields show it, and how to go from one resolution to another."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy import ndarray
from scipy.interpolate import make_interp_spline

FIXED = 0.02  # an edge holds a boundary condition if it varies by less than this share of the other points
LARGEST_JUMP = 2.0  # from the last point to the first, in the steps beside it, if an axis is periodic


class Spacing(IntEnum):
    """Where point i of n lies, between 0 and 1."""

    PERIODIC = 0  # i / n, and the outputs have the same value at 1 as at 0
    START = 1  # i / n
    ENDS = 2  # i / (n - 1)
    CENTRES = 3  # (i + 1/2) / n

    def positions(self, points: int) -> ndarray:
        if self is Spacing.ENDS:
            return np.linspace(0, 1, points)
        return (np.arange(points) + (0.5 if self is Spacing.CENTRES else 0)) / points


def spacing_of(fields: ndarray, axis: int) -> Spacing:
    """Judge an axis by some rows of scaled fields, shaped (row, *grid, channel)."""
    along = np.moveaxis(fields, 1 + axis, 0)
    deviations = np.sqrt(along.var(axis=1).reshape(len(along), -1, along.shape[-1]).mean(axis=1))  # (point, channel)
    first_fixed, last_fixed = deviations[[0, -1]] < FIXED * np.median(deviations, axis=0)

    def step(start: int, end: int) -> float:
        return float(np.sqrt(np.mean((along[end] - along[start]) ** 2)))

    jump, beside = step(-1, 0), min(step(0, 1), step(-2, -1))
    # Two walls that mirror each other also make a small jump, but the points beside them then vary differently.
    is_even = np.allclose(deviations[0], np.median(deviations, axis=0), rtol=0.3)
    if (first_fixed & last_fixed).any() or (is_even and jump < FIXED * beside):
        return Spacing.ENDS
    if jump < LARGEST_JUMP * beside and (is_even or first_fixed.any()):
        return Spacing.PERIODIC
    return Spacing.START if first_fixed.any() else Spacing.CENTRES


def resampled(fields: ndarray, resolution: Sequence[int], spacings: Sequence[Spacing]) -> ndarray:
    """Interpolate fields shaped (row, *grid, channel) by cubic splines."""
    for axis, (points, spacing) in enumerate(zip(resolution, spacings, strict=True), start=1):
        if fields.shape[axis] != points:
            weights = _weights(fields.shape[axis], points, spacing)
            fields = np.moveaxis(np.tensordot(weights, fields, (1, axis)), 0, axis)
    return fields


@lru_cache(maxsize=32)
def _weights(before: int, after: int, spacing: Spacing) -> ndarray:
    positions, values = spacing.positions(before), np.eye(before)
    if spacing is Spacing.PERIODIC:
        positions, values = np.append(positions, 1), np.vstack([values, values[0]])
    spline = make_interp_spline(positions, values, k=min(3, len(positions) - 1))
    return spline(spacing.positions(after)).astype(np.float32)
