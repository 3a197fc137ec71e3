"""Interpolate from the nodes of some cells to any points."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from locum.models.pod.morphing.cells import COUNTS, SHAPES, Cells
from locum.models.pod.morphing.compiled.search import bound_cells, build_tree, find_nearest

BITS = 21  # of a Morton code, for each axis
DEEPEST = 128  # a tree splits at most once for each bit, and then halves cells whose codes are equal
SPREADS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


class Found(NamedTuple):
    weights: csr_array  # (point, node); a row is zero where no cell was found
    distances: ndarray  # from each point to its cell: zero within it, and infinite where none was found


class Locator:
    """Finds for each point the cell that holds it, or else the nearest one."""

    def __init__(self, cells: Cells, normals: ndarray | None = None) -> None:
        points, boxes = np.ascontiguousarray(cells.points, float), np.empty((len(cells.kinds), 6))
        bound_cells(points, np.ascontiguousarray(cells.corners), boxes)
        codes = _morton_codes(boxes)
        order = codes.argsort()
        cell_boxes, self._corners = boxes.take(order, axis=0), cells.corners.take(order, axis=0)
        branches, boxes = np.empty((2 * len(order), 3), np.int32), np.empty((2 * len(order), 6))
        count = build_tree(codes[order], cell_boxes, branches, boxes)
        self._tree = cell_boxes, branches[:count].copy(), boxes[:count].copy()
        self._is_boundary, self._touching = normals is not None, 1e-11 * np.ptp(boxes[0])
        normals = np.empty((0, 3)) if normals is None else normals[order]
        self._mesh = points, self._corners, cells.kinds[order], normals, SHAPES, COUNTS, cells.dimension
        self._nodes = len(points)

    def find(self, points: ndarray, *, within: float = np.inf, facing: ndarray | None = None) -> Found:
        """Look no further than `within`. With `facing`, prefer cells whose normals point as each point's row does."""
        points = np.ascontiguousarray(points, float)
        # A search for the cell that holds a point passes far fewer boxes, so it comes first.
        first = within if self._is_boundary else min(within, self._touching)
        cells, weights, squares = self._search(points, first, np.empty((0, 3)) if facing is None else facing)
        if (first < within or facing is not None) and (lost := cells < 0).any():
            cells[lost], weights[lost], squares[lost] = self._search(points[lost], within, np.empty((0, 3)))
        starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
        entries = weights.ravel(), self._corners.take(cells, axis=0).ravel(), starts
        return Found(csr_array(entries, (len(points), self._nodes)), np.where(cells < 0, np.inf, np.sqrt(squares)))

    def _search(self, points: ndarray, within: float, facing: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        count = len(points)
        found = np.full(count, -1), np.zeros((count, self._corners.shape[1])), np.full(count, float(within) ** 2)
        scratch = np.empty((4, 8)), np.empty(DEEPEST, np.int64)
        find_nearest(self._mesh, self._tree, points, np.ascontiguousarray(facing), found, *scratch)
        return found


def _morton_codes(boxes: ndarray) -> ndarray:
    """The bits of each centre's three coordinates, interleaved, so that close codes are close places."""
    centres = [boxes[:, axis] + boxes[:, axis + 3] for axis in range(3)]
    extent, codes = max(np.ptp(along) for along in centres) or 1.0, np.zeros(len(boxes), np.int64)
    for axis, along in enumerate(centres):
        if np.ptp(along):
            bits = ((along - along.min()) * ((2**BITS - 1) / extent)).astype(np.int64)
            for shift, mask in SPREADS:
                bits |= bits << shift
                bits &= mask
            codes |= bits << axis
    return codes
