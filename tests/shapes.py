"""Small meshes whose shapes and cells differ, and a way to fit `pod` on them in memory."""

import numpy as np

from locum import Geometry
from locum.contracts import Task
from locum.geometry import mesh_inputs
from locum.models.pod.model import Pod
from locum.ragged import Ragged

TRIANGLE, QUAD, TETRAHEDRON, HEXAHEDRON, WEDGE, PYRAMID = 5, 9, 10, 12, 13, 14


def mesh_of(points, kind, cells):
    cells = np.asarray(cells, np.int32)
    types, sizes = np.full(len(cells), kind, np.uint8), np.full(len(cells), cells.shape[1], np.int32)
    return Geometry(np.asarray(points, float), types, sizes, cells.ravel())


def lattice(counts):
    """The points and the cells of a unit square or cube, with this many points along each side."""
    points = np.stack(np.meshgrid(*(np.linspace(0, 1, count) for count in counts), indexing="ij"), axis=-1)
    node = np.arange(np.prod(counts)).reshape(counts)
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    if len(counts) == 3:
        corners = [(*corner, level) for level in (0, 1) for corner in corners]
    starts = np.indices(np.subtract(counts, 1)).reshape(len(counts), -1).T
    return points.reshape(-1, len(counts)), np.column_stack([node[tuple((starts + step).T)] for step in corners])


def shuffled(points, kind, cells, seed=0):
    """With its nodes in a random order, so that their numbers say nothing."""
    order = np.random.default_rng(seed).permutation(len(points))
    return mesh_of(points[order], kind, order.argsort()[cells])


def box(counts, lengths=1.0, holes=()):
    """A rectangle or a cuboid, without the cells whose centres are within any of the (low, high) `holes`."""
    points, cells = lattice(counts)
    for low, high in holes:
        centres = points[cells].mean(axis=1)
        cells = cells[~((centres > low) & (centres < high)).all(axis=1)]
    used, cells = np.unique(cells, return_inverse=True)
    return shuffled(points[used] * lengths, QUAD if len(counts) == 2 else HEXAHEDRON, cells)


def ring(inner, outer, around, across, start=0.0):
    """Quadrilaterals between two closed curves, each a function from an angle to a complex number."""
    angles, shares = start + np.arange(around) * 2 * np.pi / around, np.linspace(0, 1, across) ** 1.5
    z = (np.outer(inner(angles), 1 - shares) + np.outer(outer(angles), shares)).ravel()
    return shuffled(np.column_stack([z.real, z.imag]), QUAD, lattice((around + 1, across))[1] % len(z))


def circle(radius, centre=0.0):
    return lambda angles: centre + radius * np.exp(1j * angles)


def variables(given):
    """Lists of arrays as ragged variables, and a list of meshes as the inputs that hold it."""
    fields = {
        name: Ragged.of(rows) if isinstance(rows, list) else rows for name, rows in given.items() if name != "mesh"
    }
    return fields | (mesh_inputs(given["mesh"]) if "mesh" in given else {})


def task_of(inputs, outputs, on_cells=()):
    fields = [name for name, rows in (inputs | outputs).items() if isinstance(rows, list) and name != "mesh"]
    shapes = [{name: rows.shape[1:] for name, rows in variables(each).items()} for each in (inputs, outputs)]
    return Task(*shapes, locations={name: "cell" if name in on_cells else "point" for name in fields})


def fitted(inputs, outputs, on_cells=(), **settings):
    model = Pod(task_of(inputs, outputs, on_cells), **settings)
    model.fit(variables(inputs), variables(outputs))
    return model


def relative_errors(predicted, truth):
    return np.array(
        [np.linalg.norm(one - other) / np.linalg.norm(other) for one, other in zip(predicted, truth, strict=True)]
    )
