"""The built-in functions that a file may call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from locum.grid.readers.matlab.arithmetic import Value, array, numeric, real_valued, scalar
from locum.grid.readers.matlab.limits import Budget, Refusal

CONSTANTS = {"pi": np.pi, "Inf": np.inf, "inf": np.inf, "NaN": np.nan, "nan": np.nan, "true": True, "false": False}
OF_NUMBERS: dict[str, Callable[[ndarray], Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "floor", "ceil", "isinf", "isnan")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "sum": lambda x: x.sum() if len(x) == 1 or x.shape == (0, 0) else x.sum(axis=0),
    "find": lambda x: (np.flatnonzero(x.T) + 1.0)[np.s_[None, :] if len(x) == 1 else np.s_[:, None]],
}
OF_SHAPE: dict[str, Callable[[ndarray], Any]] = {
    "size": lambda x: np.array(x.shape, float),
    "numel": lambda x: float(x.size),
    "length": lambda x: float(x.size and max(x.shape)),
    "isempty": lambda x: x.size == 0,
}
FILLED = {"zeros": 0.0, "ones": 1.0}


def call(name: str, arguments: list[Value], budget: Budget) -> ndarray:
    return np.atleast_2d(_result(name, arguments, budget))


def check_known(name: str) -> None:
    if not any(name in group for group in (CONSTANTS, OF_NUMBERS, OF_SHAPE, FILLED)):
        raise Refusal(f"{name!r} is neither a variable nor a supported function")


def _result(name: str, arguments: list[Value], budget: Budget) -> Any:
    match arguments:
        case [] if name in CONSTANTS:
            return CONSTANTS[name]
        case [x] if name in OF_NUMBERS:
            budget.spend(*array(x).shape)
            return real_valued(OF_NUMBERS[name], numeric(x))
        case [x] if name in OF_SHAPE:
            return OF_SHAPE[name](array(x))
        case [x, axis] if name == "size" and scalar(axis) in (1, 2):
            return float(array(x).shape[int(scalar(axis)) - 1])
        case [_] | [_, _] if name in FILLED:
            rows, columns = (max(scalar(length), 0) for length in (arguments[0], arguments[-1]))
            if rows % 1 == columns % 1 == 0:
                budget.spend(rows, columns)
                return np.full((int(rows), int(columns)), FILLED[name])
    raise Refusal(f"{name!r} is not supported with these arguments")
