"""Lay a mesh or a grid out in pixels, so that a picture's size does not depend on the mesh's."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.geometry import Geometry
from locum.scoring.pictures.surface import visible_triangles

WIDTH, HEIGHT = 280, 200  # pixels, at most
ACTION, MARGIN = 0.1, 0.3  # the frame leaves out this share of the action on each side, and then grows by this share
WHOLE = 0.25  # a frame that would be over this share of the mesh's length shows all of it
CAMERA = np.array([0.55, 0.7, 0.45])  # where it stands in 3-D, but for the signs


class Canvas(NamedTuple):
    """Each pixel is a weighted sum of some nodes' or cells' values. The first row of pixels is the lowest."""

    sources: ndarray  # (rows, columns, any)
    weights: ndarray  # likewise; NaN in the background
    frame: list[float] | None = None
    light: ndarray | None = None  # (rows, columns), from 0 to 1

    def painted(self, values: ndarray) -> ndarray:
        return (values[self.sources] * self.weights).sum(axis=-1)


def grid_canvas(sizes: tuple[int, ...]) -> Canvas:
    """The first axis runs upwards. Of further axes it shows the middle, and of a fine grid every few pixels."""
    numbers = np.arange(np.prod(sizes)).reshape(sizes)
    for length in sizes[2:]:
        numbers = numbers[:, :, length // 2]
    step = -(-max(sizes[:2]) // WIDTH)
    sources = numbers[::step, ::step, None]
    return Canvas(sources, np.ones(sources.shape))


def mesh_canvas(mesh: Geometry, action: ndarray, *, is_on_cells: bool) -> Canvas:
    """Frame the nodes or cells where `action` is high. A solid is seen from their side."""
    points = mesh.points.astype(float)
    points = points[:, np.ptp(points, axis=0) > 0] if np.count_nonzero(np.ptp(points, axis=0)) == 2 else points
    places = mesh.cell_means(points) if is_on_cells else points
    action = action if action.any() else np.ones(len(action))
    is_plane = points.shape[1] == 2
    axes = np.eye(2, 3) if is_plane else _camera(places, action)
    points, places = points @ axes, places @ axes
    low, high = _frame(points[:, :2], places[:, :2], action)
    pixel = max((high - low) / (WIDTH, HEIGHT)) or 1.0
    columns, rows = np.ceil((high - low) / pixel - 1e-9).astype(int).clip(1)
    triangles, cells = visible_triangles(mesh)
    origin = np.append(low + pixel / 2, 0)  # so that pixels' centres are at whole numbers
    frame = [low[0], low[0] + columns * pixel, low[1], low[1] + rows * pixel] if is_plane else None
    if not len(triangles):
        return Canvas(*_dots((places - origin) / pixel, rows, columns), frame)
    corners = ((points - origin) / pixel)[triangles]
    seen, weights = _rasterised(corners, rows, columns)
    light = None
    if not is_plane:
        normals = np.cross(corners[seen, 1] - corners[seen, 0], corners[seen, 2] - corners[seen, 0])
        light = abs(normals[..., 2]) / np.linalg.norm(normals, axis=-1).clip(1e-300)
    if is_on_cells:
        return Canvas(cells[seen][..., None], weights.sum(axis=-1, keepdims=True), frame, light)
    return Canvas(triangles[seen], weights, frame, light)


def _camera(places: ndarray, action: ndarray) -> ndarray:
    """Columns for right, up and towards the viewer. The last coordinate is up."""
    offset = np.average(places, axis=0, weights=action) - (places.min(axis=0) + places.max(axis=0)) / 2
    towards = CAMERA * np.where(offset < -0.02 * np.ptp(places, axis=0), -1, 1)
    right = np.cross([0, 0, 1], towards)
    axes = np.column_stack([right, np.cross(towards, right), towards])
    return axes / np.linalg.norm(axes, axis=0)


def _frame(points: ndarray, places: ndarray, action: ndarray) -> tuple[ndarray, ndarray]:
    """Its lower left and upper right corners, around the action and the place where the mesh is fine."""
    least, most = points.min(axis=0), points.max(axis=0)
    ends = [
        [np.quantile(line, [ACTION, 1 - ACTION], weights=weights, method="inverted_cdf") for line in places.T]
        for weights in (action, None)
    ]
    low, high = np.min(ends, axis=(0, 2)), np.max(ends, axis=(0, 2))
    half = (0.5 + MARGIN) * max((high - low) / (WIDTH, HEIGHT)) * np.array([WIDTH, HEIGHT])
    if not 0 < 2 * half.max() < WHOLE * (most - least).max():
        return least, most
    return np.maximum((low + high) / 2 - half, least), np.minimum((low + high) / 2 + half, most)


def _rasterised(corners: ndarray, rows: int, columns: int) -> tuple[ndarray, ndarray]:
    """For each pixel, the nearest triangle that covers its centre, and the weights of that one's corners."""
    first = np.ceil(corners[..., :2].min(axis=1)).clip(0, (columns, rows)).astype(int)
    stop = (np.floor(corners[..., :2].max(axis=1)) + 1).clip(0, (columns, rows)).astype(int)
    spans = (stop - first).clip(0)
    counts = spans.prod(axis=1)
    triangle = np.repeat(np.arange(len(corners)), counts)  # once for each pixel of its bounding box
    up, across = np.divmod(np.arange(len(triangle)) - np.repeat(np.cumsum(counts) - counts, counts), spans[triangle, 0])
    x, y = first[triangle, 0] + across, first[triangle, 1] + up
    dx, dy = corners[triangle, :, 0] - x[:, None], corners[triangle, :, 1] - y[:, None]
    areas = np.roll(dx, -1, 1) * np.roll(dy, -2, 1) - np.roll(dx, -2, 1) * np.roll(dy, -1, 1)  # opposite each corner
    with np.errstate(all="ignore"):
        shares = areas / areas.sum(axis=1, keepdims=True)
    inside = np.flatnonzero((shares >= -1e-9).all(axis=1) & np.isfinite(shares).all(axis=1))
    inside = inside[np.argsort((shares[inside] * corners[triangle[inside], :, 2]).sum(axis=1), kind="stable")]
    seen, weights = np.zeros((rows, columns), int), np.full((rows, columns, 3), np.nan)
    seen[y[inside], x[inside]], weights[y[inside], x[inside]] = triangle[inside], shares[inside]  # the last is nearest
    return seen, weights


def _dots(places: ndarray, rows: int, columns: int) -> tuple[ndarray, ndarray]:
    """Draw points with no cells as squares that about fill the picture, the nearest last."""
    reach = int(np.clip(np.sqrt(rows * columns / len(places)) / 2, 1, 4))
    order = np.argsort(places[:, 2], kind="stable")
    steps = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    x, y = (np.rint(places[order, None, :2]).astype(int) + steps).reshape(-1, 2).T
    is_shown = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    sources, weights = np.zeros((rows, columns, 1), int), np.full((rows, columns, 1), np.nan)
    sources[y[is_shown], x[is_shown], 0] = order.repeat(len(steps))[is_shown]
    weights[y[is_shown], x[is_shown]] = 1
    return sources, weights
