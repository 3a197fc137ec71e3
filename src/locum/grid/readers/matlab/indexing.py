"""Reading, writing and deleting parts of a matrix. A subscript of None is a bare colon."""

import numpy as np
from numpy import ndarray

from locum.grid.readers.matlab import limits
from locum.grid.readers.matlab.arithmetic import numeric, size_of
from locum.grid.readers.matlab.limits import Budget, Refusal

Subscripts = list[ndarray | None]


def lengths(matrix: ndarray, subscripts: int) -> tuple[int, ...]:
    """What `end` means in each subscript."""
    if subscripts not in (1, 2):
        raise Refusal("a matrix takes one or two subscripts")
    return matrix.shape if subscripts == 2 else (matrix.size,)


def read(matrix: ndarray, subscripts: Subscripts, budget: Budget) -> ndarray:
    positions = _positions(matrix, subscripts, budget, may_grow=False)
    if len(positions) == 2:
        return matrix[np.ix_(*positions)]
    values, subscript = matrix[np.unravel_index(positions[0], matrix.shape, order="F")], subscripts[0]
    if subscript is None:
        return values[:, None]
    if matrix.size != 1 and 1 in matrix.shape and 1 in subscript.shape:  # a vector keeps its direction
        return values[None] if len(matrix) == 1 else values[:, None]
    if subscript.dtype == bool:
        return values[None] if len(subscript) == 1 else values[:, None]
    return values.reshape(subscript.shape, order="F")


def written(matrix: ndarray, subscripts: Subscripts, value: ndarray, budget: Budget) -> ndarray:
    """With two subscripts, the matrix grows as needed."""
    if (matrix.dtype == object) != (value.dtype == object):
        raise Refusal("numbers and cell arrays cannot be mixed")
    positions = _positions(matrix, subscripts, budget, may_grow=len(subscripts) == 2)
    wanted = [len(position) for position in positions]
    given = value.shape if len(wanted) == 2 else [value.size]
    if value.size != 1 and [n for n in wanted if n != 1] != [n for n in given if n != 1]:
        raise Refusal(f"a {size_of(value)} matrix does not fit into {'x'.join(map(str, wanted))} places")
    if len(positions) == 2:
        places = np.ix_(*positions)
        rows, columns = (max(n, int(p.max(initial=-1)) + 1) for n, p in zip(matrix.shape, positions, strict=True))
    else:
        places = np.unravel_index(positions[0], matrix.shape, order="F")
        rows, columns = matrix.shape
    budget.spend(rows, columns)
    result = np.zeros((rows, columns), np.result_type(matrix, value))
    result[: len(matrix), : matrix.shape[1]] = matrix
    result[places] = value.reshape(wanted if value.size != 1 else 1, order="F")
    return result


def without(matrix: ndarray, subscripts: Subscripts, budget: Budget) -> ndarray:
    """`matrix(rows, :) = []`, or the same for columns."""
    if len(subscripts) != 2 or all(subscript is not None for subscript in subscripts):
        raise Refusal("only whole rows or columns can be deleted")
    axis = 0 if subscripts[1] is None else 1
    budget.spend(matrix.size)
    return np.delete(matrix, _positions(matrix, subscripts, budget, may_grow=False)[axis], axis)


def _positions(matrix: ndarray, subscripts: Subscripts, budget: Budget, may_grow: bool) -> list[ndarray]:
    positions = []
    for subscript, length in zip(subscripts, lengths(matrix, len(subscripts)), strict=True):
        budget.spend(length if subscript is None else subscript.size)
        if subscript is None:
            numbers = np.arange(1, length + 1)
        elif subscript.dtype == bool:
            numbers = np.flatnonzero(subscript.T) + 1
        else:
            numbers = numeric(subscript).ravel(order="F")
        valid = (numbers >= 1) & (numbers <= (limits.MATRIX_VALUES if may_grow else length)) & (numbers % 1 == 0)
        if not valid.all():
            raise Refusal(f"a {size_of(matrix)} matrix has no position {numbers[~valid][0]:g}")
        positions.append(numbers.astype(np.int64) - 1)
    budget.spend(*map(len, positions))
    return positions
