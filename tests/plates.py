"""Small meshes for tests."""

import numpy as np

from locum import Geometry

QUAD = 9


def plate(columns, rows, width=1.0):
    """A rectangle of quadrilaterals, with this many points along each side."""
    x, y = np.meshgrid(np.linspace(0, width, columns), np.linspace(0, 1, rows))
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    nodes = (corner + np.array([0, 1, columns + 1, columns])).astype(np.int32)
    types, sizes = np.full(len(nodes), QUAD, np.uint8), np.full(len(nodes), 4, np.int32)
    return Geometry(np.column_stack([x.ravel(), y.ravel()]), types, sizes, nodes.ravel())
