"""Flows with known answers."""

import numpy as np

from locum.geometry import Geometry


def ring(points):
    """Quadrangles between closed loops of complex points, shaped (loop, point). Every other one runs backwards."""
    nodes = np.arange(points.size).reshape(points.shape)
    following = np.roll(nodes, -1, axis=1)
    cells = np.stack([nodes[:-1], nodes[1:], following[1:], following[:-1]], axis=-1).reshape(-1, 4)
    cells[::2] = cells[::2, ::-1]
    return Geometry(as_vectors(points), np.full(len(cells), 9), np.full(len(cells), 4), cells.ravel())


def as_vectors(values):
    return np.column_stack([values.real.ravel(), values.imag.ravel()])


def cylinder(speed, angle, count=64):
    """A circle of 1 m across, with its points, velocity and pressure.

    The pressure gives a lift of π / 4 and a drag of π / 40. The air slides along the wind with a shear rate of
    100 speed² per second, which adds a drag of 200 π ν.
    """
    heights, outward = np.array([[0], [1e-4], [1e-3], [1.0]]), np.exp(2j * np.pi * np.arange(count) / count)
    wind = np.exp(1j * np.radians(angle))
    along = (outward / wind) * np.ones_like(heights)
    pressure = -(speed**2) / 4 * (along.imag + along.real / 10)
    velocity = 100 * speed**2 * np.minimum(heights, 1e-3) * wind * np.ones(count)
    return (0.5 + heights) * outward, velocity, pressure
