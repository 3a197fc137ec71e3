"""Coulomb contact with rigid ground, for a body whose boundary answers linearly to traction.

At each Gauss point, with gap g and slip s,

    p_y = max(0, t_y - r g)        p_x = clip(t_x - r s, -mu p_y, mu p_y)

and the traction t is the L2 projection of p. Once every point is labelled open, sticking or sliding these
equations are linear, so labels that reproduce themselves give the exact solution: semi-smooth Newton.
"""

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.linalg import lapack

from locum.tyre.boundary import Boundary

AUGMENTATION = 0.2  # r
OPEN, STICKING, SLIDING_BACK, SLIDING_FORWARD = range(4)  # a tyre that slides back is pushed forward
MOST_ITERATIONS = 200

# Each term is the integral of one field against the test functions of one equation, weighted by label.
_TRACTION_X, _TRACTION_Y, _SLIP, _GAP = range(4)
_TERMS = (  # equation, field, weight by label, further weight by label times mu
    (0, _TRACTION_X, (1, 0, 1, 1), (0, 0, 0, 0)),
    (0, _SLIP, (0, 1, 0, 0), (0, 0, 0, 0)),
    (0, _TRACTION_Y, (0, 0, 0, 0), (0, 0, -1, 1)),
    (0, _GAP, (0, 0, 0, 0), (0, 0, 1, -1)),
    (1, _TRACTION_Y, (1, 0, 0, 0), (0, 0, 0, 0)),
    (1, _GAP, (0, 1, 1, 1), (0, 0, 0, 0)),
)
_EQUATION, _FIELD, _WEIGHT, _FRICTION_WEIGHT = map(np.array, zip(*_TERMS, strict=True))


class NoEquilibrium(ArithmeticError):
    """An iteration gave up. Solvers turn this into a row's status."""


class Patch:
    """The sparse integrals of the contact equations on one boundary."""

    def __init__(self, boundary: Boundary) -> None:
        self.boundary = boundary
        vertices, nodes = len(boundary.vertices), len(boundary.nodes)
        rows = _EQUATION[:, None, None, None] * vertices + boundary.edge_vertices[:, :, None]
        columns = _FIELD[:, None, None, None] * nodes + boundary.edge_nodes[:, None, :]
        rows, columns = (places.ravel() for places in np.broadcast_arrays(rows, columns))
        self._order = np.argsort(rows, kind="stable")
        self._pattern = columns[self._order].astype(np.int32), np.r_[0, np.bincount(rows).cumsum()].astype(np.int32)
        self._shape = 2 * vertices, 4 * nodes

    def integrals(self, weights: ndarray) -> sparse.csr_array:
        """[equation and vertex, field and node], from each term's weights [term, edge, point]."""
        local = (weights * self.boundary.weights).reshape(-1, 6) @ self.boundary.rule.products.reshape(6, 6)
        matrix = sparse.csr_array((local.ravel()[self._order], *(part.copy() for part in self._pattern)), self._shape)
        matrix.eliminate_zeros()
        return matrix


class Contact:
    """The unknowns z are t_x and t_y at the vertices, then any rigid motions.

    `compliance` [2, node, unknown] turns them into slip and gap, which add to the `offsets` [2, node] of an
    unloaded body. `balance` [rigid motion, unknown] holds one more equation for each rigid motion.
    """

    def __init__(self, patch: Patch, compliance: ndarray, friction: float, balance: ndarray | None = None) -> None:
        boundary, (_, nodes, self.size) = patch.boundary, compliance.shape
        vertices = len(boundary.vertices)
        fields = np.zeros((4, nodes, self.size))
        fields[_TRACTION_X, :, :vertices] = fields[_TRACTION_Y, :, vertices : 2 * vertices] = boundary.spread
        np.multiply(compliance, AUGMENTATION, out=fields[_SLIP:])
        self._patch, self._friction = patch, friction
        self._live = slice(0 if friction else vertices, None)  # without friction t_x is zero
        self._fields = np.ascontiguousarray(fields.reshape(4 * nodes, -1)[:, self._live])
        self._trial = (fields[:_SLIP] - fields[_SLIP:]).reshape(2 * nodes, -1)
        self._balance = np.zeros((0, self.size)) if balance is None else balance
        self._weights = _WEIGHT + friction * _FRICTION_WEIGHT
        self._factored = b""

    def labels(self, z: ndarray, offsets: ndarray) -> ndarray:
        """[..., edge, point], for unknowns [..., unknown]."""
        nodal = (z @ self._trial.T).reshape(*z.shape[:-1], 2, -1) - AUGMENTATION * offsets
        trial = self._patch.boundary.at_points(nodal)
        drag, pressure = trial[..., 0, :, :], trial[..., 1, :, :]
        if not self._friction:
            return (pressure > 0) * np.int8(SLIDING_BACK)
        limit = self._friction * pressure
        return (pressure > 0) * (STICKING + (abs(drag) >= limit).view(np.int8) + (drag <= -limit))

    def linear_solution(self, labels: ndarray, offsets: ndarray, loads: ndarray) -> ndarray:
        """The unknowns if `labels` hold. `loads` are the right-hand sides of `balance`."""
        if labels.tobytes() != self._factored:
            self._factor(labels)
        known = np.concatenate([np.zeros(offsets.size), -AUGMENTATION * offsets.ravel()])
        right = np.concatenate([self._integrals @ known, loads])[self._live]
        z = np.zeros(self.size)
        z[self._live] = lapack.dgetrs(self._factors, self._pivots, right / self._row_scale, trans=1)[0]
        return z

    def _factor(self, labels: ndarray) -> None:
        self._factored = b""
        self._integrals = self._patch.integrals(self._weights[:, labels])
        matrix = np.concatenate([(self._integrals @ self._fields)[self._live], self._balance[:, self._live]])
        self._row_scale = abs(matrix).max(1)
        matrix /= self._row_scale[:, None]
        self._factors, self._pivots, singular = lapack.dgetrf(matrix.T, overwrite_a=True)
        if singular:
            raise NoEquilibrium
        self._factored = labels.tobytes()

    def solve(self, labels: ndarray, offsets: ndarray, loads: ndarray) -> tuple[ndarray, ndarray]:
        """The unknowns and their labels, starting from a guess at the labels."""
        seen, z = set(), None
        for iteration in range(MOST_ITERATIONS):
            seen.add(labels.tobytes())
            target = self.linear_solution(labels, offsets, loads)
            following = self.labels(target, offsets)
            if following.tobytes() == labels.tobytes():
                return target, labels
            if z is not None and following.tobytes() in seen:
                if abs(target - z).max() <= 1e-12 * abs(z).max():  # a point on the verge, flipped by rounding
                    return target, labels
                # A cycle. Stop part of the way, and never the same part twice.
                target = z + (0.1 + 0.8 * (iteration * 0.618034 % 1)) * (target - z)
                following = self.labels(target, offsets)
            z, labels = target, following
        raise NoEquilibrium
