"""How large a row's error bound may be, for the row to be trusted."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from numpy import ndarray

from locum.benchmark import Benchmark
from locum.errors import LocumError, listed, unknown


class Tolerance(NamedTuple):
    """An error in the output's unit, or a share of the largest magnitude that the output has in the row.

    One that `is_of_norm` is a share too, and limits the row's relative L2 error in place of its largest error.
    """

    amount: float
    is_share: bool = False
    is_of_norm: bool = False

    def of_rows(self, largest: ndarray) -> ndarray | float:
        return self.amount * largest if self.is_share else self.amount

    def __str__(self) -> str:
        return f"{100 * self.amount:g}%" if self.is_share else f"{self.amount:g}"


def acceptable_errors(
    benchmark: Benchmark, ranges: Mapping[str, float], averaged: Collection[str] = ()
) -> dict[str, Tolerance]:
    """Read each graded output's acceptable error as a tolerance. `ranges` has each one's typical range of values."""
    tolerances = {}
    for name, rule in benchmark.accuracy.items():
        if name in averaged:
            tolerances[name] = Tolerance(rule.acceptable, is_share=True, is_of_norm=True)
        elif rule.metric == "mse":
            tolerances[name] = Tolerance(math.sqrt(rule.acceptable))
        elif rule.metric == "nrmse":
            tolerances[name] = Tolerance(rule.acceptable * ranges[name])
        else:
            tolerances[name] = Tolerance(rule.acceptable, is_share=rule.metric not in ("mae", "rmse"))
    return tolerances


def chosen_tolerances(given: Any, defaults: Mapping[str, Tolerance], units: Mapping[str, str]) -> dict[str, Tolerance]:
    """The user's tolerances over the defaults: by output, or one for all that have a default."""
    if given is None:
        return dict(defaults)
    if isinstance(given, Mapping):
        for name in given:
            if name not in units:
                raise unknown("output", name, units)
        return {**defaults, **{name: _parsed(value) for name, value in given.items()}}
    tolerance, names = _parsed(given), list(defaults or units)
    if not tolerance.is_share and len({units[name] for name in names}) > 1:
        raise LocumError(
            f"One tolerance of {tolerance} cannot serve {listed(names, 8)}, whose units differ. "
            f"Name the output, as in {names[0]}={tolerance}, or give a share such as 2%."
        )
    return dict.fromkeys(names, tolerance)


def _parsed(given: Any) -> Tolerance:
    text = str(given).strip()
    try:
        amount = float(text.removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not amount >= 0:
        raise LocumError(f"{given!r} is no tolerance. Give an error in the output's unit, or a share such as 2%.")
    return Tolerance(amount / 100, is_share=True) if text.endswith("%") and amount < math.inf else Tolerance(amount)
