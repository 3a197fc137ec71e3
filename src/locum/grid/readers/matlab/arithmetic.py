"""Values, and the operators on them.

A value is text, a struct (a dict) or a two-dimensional array: of floats, of flags or, for a cell array, of objects.
None is ever changed in place.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from locum.grid.readers.matlab.limits import Budget, Refusal

Value: TypeAlias = ndarray | str | dict[str, Any]

ELEMENTWISE: dict[str, Callable[..., ndarray]] = {
    **{"+": np.add, "-": np.subtract, ".*": np.multiply, "./": np.divide, ".^": np.power},
    **{"==": np.equal, "~=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"&": np.logical_and, "|": np.logical_or},
}
PREFIX: dict[str, Callable[..., ndarray]] = {"+": np.positive, "-": np.negative, "~": np.logical_not}


def array(value: Value) -> ndarray:
    if not isinstance(value, ndarray):
        raise Refusal(f"expected a matrix, but found {'text' if isinstance(value, str) else 'a struct'}")
    return value


def numeric(value: Value) -> ndarray:
    if array(value).dtype == object:
        raise Refusal("expected numbers, but found a cell array")
    return np.asarray(value, float)


def scalar(value: Value) -> float:
    numbers = numeric(value)
    if numbers.size != 1 or not np.isfinite(numbers).all():
        raise Refusal("expected one finite number")
    return numbers.item()


def is_true(value: Value) -> bool:
    numbers = numeric(value)
    if np.isnan(numbers).any():
        raise Refusal("NaN is neither true nor false")
    return bool(numbers.size and numbers.all())


def size_of(matrix: ndarray) -> str:
    return "x".join(map(str, matrix.shape))


def real_valued(function: Callable[..., ndarray], *operands: ndarray) -> ndarray:
    """Where NumPy would give NaN, MATLAB goes on with complex numbers."""
    try:
        with np.errstate(invalid="raise"):
            return function(*operands)
    except FloatingPointError:
        raise Refusal("the result is not a real number") from None


def operate(operator: str, left: ndarray, right: ndarray, budget: Budget) -> ndarray:
    mismatch = f"{operator!r} cannot combine a {size_of(left)} matrix with a {size_of(right)} one"
    if {"*": 1 in (left.size, right.size), "/": right.size == 1, "^": left.size == right.size == 1}.get(operator):
        operator = f".{operator}"
    if operator == "*" and left.shape[1] == right.shape[0]:
        budget.spend(*left.shape, right.shape[1])
        return left @ right
    lengths = list(zip(left.shape, right.shape, strict=True))
    if operator not in ELEMENTWISE or any(a != b and 1 not in (a, b) for a, b in lengths):
        raise Refusal(mismatch)
    budget.spend(*map(max, lengths))
    return real_valued(np.power, left, right) if operator == ".^" else ELEMENTWISE[operator](left, right)


def stepped(bounds: list[float], budget: Budget) -> ndarray:
    """`first:last` or `first:step:last`."""
    first, step, last = bounds if len(bounds) == 3 else (bounds[0], 1.0, bounds[1])
    count = max(np.floor((last - first) / step + 1e-10) + 1, 0) if step else 0  # 0:0.1:0.3 reaches 0.3
    budget.spend(count)
    return (first + step * np.arange(int(count)))[None]


def as_cell_array(value: Value) -> ndarray:
    if isinstance(value, ndarray) and value.dtype == object:
        return value
    cell = np.empty((1, 1), object)
    cell[0, 0] = value if isinstance(value, str) else numeric(value)
    return cell


def joined(parts: list[tuple[int, ndarray]], axis: int, budget: Budget) -> ndarray:
    """Parts come with their offsets. Empty ones are passed over, as in MATLAB."""
    parts = [(offset, part) for offset, part in parts if part.size]
    if not parts:
        return np.zeros((0, 0))
    first = parts[0][1]
    for offset, part in parts:
        if (part.dtype == object) != (first.dtype == object):
            raise Refusal("numbers and cell arrays cannot be joined", offset)
        if axis == 0 and part.shape[1] != first.shape[1]:
            raise Refusal(f"this row has {part.shape[1]} values, but those above it have {first.shape[1]}", offset)
        if axis == 1 and len(part) != len(first):
            raise Refusal(f"a {size_of(part)} matrix cannot stand beside a {size_of(first)} one", offset)
    if len(parts) == 1:
        return first
    budget.spend(sum(part.size for _, part in parts))
    return np.concatenate([part for _, part in parts], axis)
