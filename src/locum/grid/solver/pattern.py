"""Which entries the LU factors have. Nodes are busbars: k and n + k are the two of substation k."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import splu

from locum.compiled import inline, step


class Triangle(NamedTuple):
    start: ndarray  # per node, its range in `column`
    stop: ndarray
    column: ndarray  # in the order of elimination


class Pattern(NamedTuple):
    order: ndarray  # the nodes, as they are eliminated
    size: ndarray  # [how many of `order` are in use]
    lower: Triangle
    upper: Triangle


def analyse(buses: int, origin: ndarray, end: ndarray) -> tuple[ndarray, Pattern]:
    """Each bus's rank in a minimum-degree order, and the filled pattern in terms of those ranks."""
    # The factors of a Laplacian have no cancellation, so their non-zeros are the structural ones.
    every, ones = np.arange(buses), np.ones(2 * len(origin))
    ends, others = np.concatenate([origin, end]), np.concatenate([end, origin])
    degree = np.bincount(ends, minlength=buses) + 1e-6
    entries = np.concatenate([-ones, degree]), (np.concatenate([ends, every]), np.concatenate([others, every]))
    options = {"SymmetricMode": True}
    factors = splu(sparse.csc_array(entries), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, relax=1, panel_size=1, options=options)
    lower = sparse.tril(factors.L, -1, format="csr")
    triangles = []
    for matrix in lower, lower.T.tocsr():
        matrix.sort_indices()
        bounds = matrix.indptr.astype(np.uint32)
        triangles.append(Triangle(bounds[:-1], bounds[1:], matrix.indices.astype(np.uint32)))
    return factors.perm_c.astype(np.int64), Pattern(every.astype(np.uint32), np.array([buses]), *triangles)


def room_for_splits(base: Pattern) -> Pattern:
    """Empty arrays that can hold the pattern with every substation split."""
    nodes, entries = 2 * len(base.order), 4 * len(base.lower.column) + len(base.order)
    triangles = [Triangle(*(np.zeros(size, np.uint32) for size in (nodes, nodes, entries))) for _ in range(2)]
    return Pattern(np.zeros(nodes, np.uint32), np.zeros(1, np.int64), *triangles)


@step
def expand(base: Pattern, busbars: ndarray, pattern: Pattern) -> None:
    """Double the substations that use two `busbars`.

    A second busbar follows its first and has the same neighbours, so it causes no other fill.
    """
    n, size, lower, upper = len(base.order), 0, 0, 0
    for bus in range(n):
        for side in range(busbars[bus]):
            node = bus + n * side
            pattern.order[size] = node
            size += 1
            pattern.lower.start[node], pattern.upper.start[node] = lower, upper
            lower = _copy_row(base.lower, bus, busbars, pattern.lower.column, lower)
            if side == 1:
                pattern.lower.column[lower] = bus
                lower += 1
            elif busbars[bus] == 2:
                pattern.upper.column[upper] = bus + n
                upper += 1
            upper = _copy_row(base.upper, bus, busbars, pattern.upper.column, upper)
            pattern.lower.stop[node], pattern.upper.stop[node] = lower, upper
    pattern.size[0] = size


@inline
def _copy_row(base: Triangle, bus: int, busbars: ndarray, columns: ndarray, filled: int) -> int:
    for entry in range(base.start[bus], base.stop[bus]):
        other = base.column[entry]
        columns[filled] = other
        if busbars[other] == 2:
            columns[filled + 1] = other + len(busbars)
        filled += busbars[other]
    return filled
