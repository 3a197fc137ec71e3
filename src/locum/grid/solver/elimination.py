"""Sparse LU with static pivots, row by row, for entries of either kind."""

from typing import NamedTuple

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.solver.arithmetic import Value
from locum.grid.solver.blocks import apply, erase, invert, minus_applied, minus_product, product, read, write
from locum.grid.solver.lanes import load, store
from locum.grid.solver.pattern import Pattern


class Factors(NamedTuple):
    """Work arrays, or one-dimensional arrays if all lanes share the factors."""

    lower: ndarray
    inverse_pivot: ndarray
    upper: ndarray  # already divided by the pivot


@inline
def eliminate(pattern: Pattern, factors: Factors, row: ndarray, node: int, free_p: Value, free_q: Value) -> None:
    """Factor the matrix's row `node`, which the caller has added into `row`; that is left at zero again."""
    lower, upper = pattern.lower, pattern.upper
    for entry in range(lower.start[node], lower.stop[node]):
        pivot = load(lower.column, entry)
        multiplier = read(row, pivot)
        erase(row, pivot)
        write(factors.lower, entry, multiplier)
        for other in range(upper.start[pivot], upper.stop[pivot]):
            column = load(upper.column, other)
            write(row, column, minus_product(multiplier, read(factors.upper, other), read(row, column)))
    inverse = invert(read(row, node), free_p, free_q)
    erase(row, node)
    write(factors.inverse_pivot, node, inverse)
    for entry in range(upper.start[node], upper.stop[node]):
        column = load(upper.column, entry)
        write(factors.upper, entry, product(inverse, read(row, column)))
        erase(row, column)


@step
def substitute(pattern: Pattern, factors: Factors, x: ndarray) -> None:
    """Replace the right-hand side `x` by the solution."""
    lower, upper = pattern.lower, pattern.upper
    for position in range(pattern.size[0]):
        node = load(pattern.order, position)
        total = load(x, node)
        for entry in range(lower.start[node], lower.stop[node]):
            total = minus_applied(read(factors.lower, entry), load(x, load(lower.column, entry)), total)
        store(x, node, apply(read(factors.inverse_pivot, node), total))
    for position in range(pattern.size[0] - 1, -1, -1):
        node = load(pattern.order, position)
        total = load(x, node)
        for entry in range(upper.start[node], upper.stop[node]):
            total = minus_applied(read(factors.upper, entry), load(x, load(upper.column, entry)), total)
        store(x, node, total)
