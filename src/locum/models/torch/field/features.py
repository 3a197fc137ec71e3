"""What the network is told of a case: at any of its points, on a coarse grid around it, and as a whole."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.spatial import KDTree

from locum.contracts import Location
from locum.geometry import Geometry
from locum.models.torch.field.potentials import Potentials
from locum.models.torch.field.simplices import Simplices
from locum.models.torch.field.walls import Nearest, box_share, outer_and_inner, walls_of

PIXELS = {2: 1024, 3: 1728}  # of the grid, by the number of coordinates
SOLVED_CHANNELS = 6  # of the input fields; any further ones get no potentials


class Frame(NamedTuple):
    """What all cases are measured against. It is fixed by some training meshes."""

    origin: ndarray  # the middle of their nodes
    size: ndarray  # their longest side: the unit of all other lengths
    spread: ndarray  # of their nodes around the origin
    wall_layer: ndarray  # how close to a wall the nearest nodes come
    is_boxed: ndarray  # most of the outer wall lies in the sides of the bounding box
    grid: ndarray  # pixels along each axis

    @classmethod
    def of(cls, meshes: Sequence[Geometry]) -> "Frame":
        origin = np.median([np.median(mesh.points, axis=0) for mesh in meshes], axis=0).astype(float)
        sides = np.median([np.ptp(mesh.points, axis=0) for mesh in meshes], axis=0).astype(float)
        size = sides.max() or 1.0
        spreads, layers, shares = [], [], []
        for mesh in meshes:
            simplices = Simplices(mesh, (mesh.points - origin) / size)
            boundary, points = walls_of(simplices), simplices.points[:: math.ceil(len(simplices.points) / 2000)]
            distances = boundary.nearest(points).distance
            spreads.append(np.median(np.linalg.norm(points, axis=1)))
            layers.append(np.quantile(np.append(distances[distances > 1e-9], 0.1), 0.03))
            shares.append(box_share(boundary))
        sides = (sides / size).clip(1 / 8)
        grid = 4 * np.round(sides * (PIXELS[len(sides)] / sides.prod()) ** (1 / len(sides)) / 4).clip(1).astype(int)
        spread = max(np.median(spreads), 1e-6)
        return cls(*map(np.asarray, (origin, size, spread, np.median(layers), np.median(shares) > 0.4, grid)))


class Domain:
    """All that follows from a mesh alone. Rows on one mesh, such as a trajectory's, share it."""

    def __init__(self, mesh: Geometry, frame: Frame) -> None:
        self.mesh, self.frame, self.points = mesh, frame, (mesh.points - frame.origin) / frame.size
        self.low, self.sides = self.points.min(axis=0), np.ptp(self.points, axis=0).clip(1e-6)
        self.simplices = Simplices(mesh, self.points)
        self.outer, self.inner = outer_and_inner(walls_of(self.simplices), bool(frame.is_boxed))
        self.potentials = Potentials(self.simplices, self.outer, self.inner)
        self.tree = KDTree(self.simplices.points)
        self.of_shape = self.potentials.of_shape()
        if self.points.shape[1] == 3:
            self.of_shape = np.column_stack([self.of_shape, self.simplices.surface_normals()])

    @cached_property
    def cell_weights(self) -> sparse.csr_array:
        """Averages the nodes of each cell."""
        mesh = self.mesh
        weights = np.repeat(1 / mesh.cell_sizes.clip(1), mesh.cell_sizes)
        shape = len(mesh.cell_sizes), len(mesh.points)
        return sparse.csr_array((weights, mesh.cell_nodes.astype(np.int64), mesh.cell_offsets), shape=shape)

    @cached_property
    def nearest_corners(self) -> ndarray:
        """For each of the mesh's nodes, its own number among the simplices' nodes, or else that of the nearest."""
        corners = np.full(len(self.points), -1)
        corners[self.simplices.used] = np.arange(len(self.simplices.used))
        corners[corners < 0] = self.tree.query(self.points[corners < 0])[1]
        return corners

    @cached_property
    def pixels(self) -> tuple[ndarray, ndarray, ndarray]:
        """The pixels' centres, the node that is nearest to each, and their features. The first is the filled share."""
        axes = [(np.arange(count) + 0.5) / count for count in self.frame.grid]
        shares = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        centres, pixel = self.low + shares * self.sides, (self.sides / self.frame.grid).max()
        to_node, nodes = self.tree.query(centres)
        outer, inner = self.outer.nearest(centres), self.inner.nearest(centres)
        if self.simplices.fills_space:
            depths = [np.where(wall.is_inside, wall.distance, -wall.distance) / pixel for wall in (outer, inner)]
            depth = np.where(outer.distance < inner.distance, *depths)
        else:
            depth = 1 - to_node / pixel
        nearness = [np.exp(-wall.distance / pixel) for wall in (outer, inner)]
        columns = [(depth + 0.5).clip(0, 1), np.arcsinh(depth), *nearness, inner.normal * nearness[1][:, None], shares]
        return centres, nodes, np.column_stack(columns)

    def wall_features(self, positions: ndarray) -> list[ndarray]:
        outer, inner, layer = self.outer.nearest(positions), self.inner.nearest(positions), self.frame.wall_layer
        columns = [outer.normal * np.exp(-outer.distance[:, None] / 0.05)]
        for wall in outer, inner:
            columns += [np.arcsinh(wall.distance / layer), np.exp(-wall.distance / layer)]
        return columns + _body_features(inner)


def _body_features(wall: Nearest) -> list[ndarray]:
    """The disturbance around a body falls off with powers of the distance, and turns with the normal."""
    radius, normal = wall.radius[:, None], wall.normal
    nearness = radius / (radius + wall.distance[:, None])
    rows, columns = np.triu_indices(normal.shape[1])
    return [
        nearness,
        nearness**4,
        nearness**2 * np.log(radius / 0.1),
        nearness**4 * np.tanh(wall.curvature[:, None] * radius / 4),
        nearness * normal,
        nearness**2 * wall.from_centre / radius,
        nearness**2 * normal[:, rows] * normal[:, columns],
    ]


class Case:
    """A domain with one row's input fields, which are shaped (node, channel) and (cell, channel)."""

    def __init__(self, domain: Domain, at_points: ndarray, at_cells: ndarray) -> None:
        self.domain, self._at_cells, simplices = domain, at_cells, domain.simplices
        around = domain.cell_weights.T
        self._given = np.column_stack([around @ at_cells / around.sum(axis=1).clip(1e-30)[:, None], at_points])
        given = self._given[simplices.used]
        solved = [domain.potentials.of_fields(given[:, :SOLVED_CHANNELS])] if given.size else []
        self._fields = np.column_stack([given, *solved, domain.of_shape])
        self._gradients = simplices.gradients(self._fields)

    def _extrapolated(self, nodes: ndarray, positions: ndarray) -> ndarray:
        offsets = positions - self.domain.simplices.points[nodes]
        return self._fields[nodes] + np.einsum("pcs,ps->pc", self._gradients[nodes], offsets)

    def _at_nodes(self, nodes: ndarray) -> ndarray:
        corners = self.domain.nearest_corners[nodes]
        values = self._extrapolated(corners, self.domain.points[nodes])
        values[:, : self._given.shape[1]] = self._given[nodes]
        return np.column_stack([self.domain.points[nodes], values, self._gradients[corners].reshape(len(nodes), -1)])

    def at(self, location: Location, numbers: ndarray) -> ndarray:
        """The features of some nodes or cells. The first are their coordinates in the grid, from -1 to 1."""
        domain, space = self.domain, len(self.domain.sides)
        if location == "point":
            values = self._at_nodes(numbers)
        else:
            weights = domain.cell_weights[numbers]
            nodes = np.unique(weights.indices)
            values = weights[:, nodes] @ self._at_nodes(nodes)
            values[:, space : space + self._at_cells.shape[1]] = self._at_cells[numbers]
        positions = values[:, :space]
        columns = [2 * (positions - domain.low) / domain.sides - 1, np.arcsinh(2 * positions / domain.frame.spread)]
        return np.column_stack([*columns, values, *domain.wall_features(positions)]).astype(np.float32)

    def on_grid(self) -> ndarray:
        """Shaped (*grid, feature)."""
        centres, nodes, features = self.domain.pixels
        values = self._extrapolated(nodes, centres).clip(self._fields.min(axis=0), self._fields.max(axis=0))
        features = np.column_stack([features, values * features[:, :1]])
        return features.reshape(*self.domain.frame.grid, -1).astype(np.float32)

    def summary(self) -> ndarray:
        """The case's box, volume and inner area, and the means of its fields and of their gradients."""
        domain, masses = self.domain, self.domain.simplices.masses
        means = masses @ self._fields / masses.sum()
        slopes = np.sqrt(masses @ np.vecdot(self._gradients, self._gradients) / masses.sum())
        sizes = [masses.sum(), domain.inner.areas.sum()]
        return np.concatenate([domain.low, domain.sides, sizes, means, slopes], dtype=np.float32)
