"""Keep what matters of each batch of flows, so that a study of any size fits in memory."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

WORSENED = {"overload": 0.01, "undervoltage": 0.001, "overvoltage": 0.001}  # of the rating, or per unit
ROUNDING = 1e-6  # a voltage held at its limit is not beyond it


class Worst:
    """The records of greatest severity; among equals, the earliest."""

    def __init__(self, most: int) -> None:
        self._most, self._bar, self.seen = most, -np.inf, 0
        self._parts: list[dict[str, ndarray]] = []

    def add(self, severity: ndarray, **columns: ndarray) -> None:
        self.seen += len(severity)
        kept = np.flatnonzero(severity > self._bar)
        self._parts.append({name: values[kept] for name, values in {"severity": severity, **columns}.items()})
        if sum(len(part["severity"]) for part in self._parts) > 2 * self._most or len(self._parts) > 100:
            self.ranked()

    def ranked(self) -> dict[str, ndarray]:
        merged = {name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]}
        order = np.argsort(-merged["severity"], kind="stable")[: self._most]
        self._parts = [{name: values[order] for name, values in merged.items()}]
        if len(order) == self._most:
            self._bar = merged["severity"][order[-1]]
        return self._parts[0]


class RowSummary(NamedTuple):
    extreme: ndarray  # the highest value, or the lowest for undervoltage
    element: ndarray
    violations: ndarray
    new: ndarray  # of those, how many the base case lacks or has less of
    severity: ndarray  # of the worst new one


class Watch:
    """One kind of limit, on every line or every bus."""

    def __init__(self, kind: str, limit: ndarray, most: int) -> None:
        self.kind, self.limit, self._sign = kind, limit, np.float32(-1 if kind == "undervoltage" else 1)
        self._bar = (self._sign * limit + ROUNDING).astype(np.float32)
        self._peak = np.full(len(limit), -np.inf, np.float32)
        self.peak_row, self.count = np.zeros(len(limit), int), np.zeros(len(limit), int)
        self.violations = Worst(most)

    @property
    def peak(self) -> ndarray:
        """Each element's worst value; NaN if it never had one."""
        return np.where(np.isfinite(self._peak), self._sign * self._peak, np.nan)

    def add(self, values: ndarray, rows: ndarray, base: ndarray, base_of: ndarray, is_base: ndarray) -> RowSummary:
        """`base[base_of]` are the same rows' values with nothing out. NaN, as at a dead bus, is passed over."""
        signed = np.fmax(self._sign * values, -np.inf)
        peak = signed.max(axis=0)
        if len(higher := np.flatnonzero(peak > self._peak)):
            self._peak[higher], self.peak_row[higher] = peak[higher], rows[signed[:, higher].argmax(axis=0)]
        row, element = np.divmod(np.flatnonzero(signed > self._bar), len(self._bar))
        self.count += np.bincount(element, minlength=len(self._bar))
        value, before = values[row, element], base[base_of[row], element]
        was_so = (self._sign * before > self._bar[element]) & (self._sign * (value - before) < WORSENED[self.kind])
        new = np.flatnonzero(is_base[row] | ~was_so)
        excess = self._sign * (value[new] - self.limit[element[new]])
        self.violations.add(excess, row=rows[row[new]], element=element[new], value=value[new], before=before[new])
        severity, extreme = np.zeros(len(rows)), signed.argmax(axis=1)
        np.maximum.at(severity, row[new], excess)
        every, new_ones = (np.bincount(own, minlength=len(rows)) for own in (row, row[new]))
        return RowSummary(values[np.arange(len(rows)), extreme], extreme, every, new_ones, severity)
