"""Identified equations of motion."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.identify.dynamics.terms import INPUT, TermsInTime
from locum.identify.measurements import channel_values
from locum.identify.measurements.times import read_times
from locum.identify.result import Identification


class Dynamics(Identification):
    """Each state's first or second derivative, as a sum of terms in the states x, their rates and the inputs y.

    `outputs` are the nodes with a state, and `matrix` has a row for each.
    """

    @cached_property
    def library(self) -> TermsInTime:
        """Its `terms` name the columns of `matrix`."""
        return TermsInTime(self.bases, self.inputs)

    def _left_side(self, node: str) -> str:
        return f"dx_{node}/dt" if self.library.order == 1 else f"d²x_{node}/dt²"

    def predict(self, x: Any) -> ndarray:
        """Integrate the equations from a table's first row, and return the states at its times, as (rows, outputs).

        The table gives the inputs, which are joined by straight lines. It also gives throughout any state that the
        equations do not explain, such as the weather. For the second order, its first three rows give the rates.
        """
        from scipy.integrate import solve_ivp

        times, states, inputs = self._columns_of(x)
        count, order = len(self.outputs), self.library.order
        given = np.isfinite(states[3:]).any(axis=0) & np.asarray(self.estimate.beside_hidden)
        constant = self.mean_outputs - self.matrix @ self.mean_terms
        start = [states[0], np.gradient(states[:3], times[:3], axis=0, edge_order=2)[0]][:order]
        if not np.isfinite(start).all():
            raise LocumError(f"A prediction needs every state in its first {'row' if order == 1 else 'three rows'}.")
        known = np.hstack([states[:, given], inputs])
        known = pd.DataFrame(known, times).interpolate("index", limit_direction="both").to_numpy()
        slopes, unmetered = np.diff(known, axis=0) / np.diff(times)[:, None], np.ones(len(self.inputs) - count)

        def change(time: float, state: ndarray) -> ndarray:
            row = min(int(np.searchsorted(times, time, "right")), len(times) - 1) - 1
            outside, (level, *rates) = known[row] + (time - times[row]) * slopes[row], state.reshape(order, -1).copy()
            level[given] = outside[: given.sum()]
            for rate in rates:
                rate[given] = slopes[row, : given.sum()]
            functions = self.library(np.r_[level, unmetered][None])[0]
            terms = np.concatenate([functions, *(np.r_[rate, unmetered] for rate in rates), outside[given.sum() :]])
            return np.concatenate([*rates, np.where(given, 0, self.matrix @ terms + constant)])

        size = 1e-8 * (np.nanmax(abs(states)) or 1)
        options = {"t_eval": times, "max_step": np.median(np.diff(times)), "rtol": 1e-6, "atol": size}
        path = solve_ivp(change, times[[0, -1]], np.concatenate(start), **options)
        if not path.success:
            raise LocumError(f"The equations cannot be followed beyond the time {path.t[-1]:g}. Check their labels.")
        result = path.y[:count].T
        result[:, given] = known[:, : given.sum()]
        return result

    def _columns_of(self, source: Any) -> tuple[ndarray, ndarray, ndarray]:
        channels, _, _, blocks = channel_values(source, None, self.conventions, strict=False)
        parts, stamps = zip(*blocks, strict=True)
        read = None if stamps[0] is None else read_times(pd.concat(stamps, ignore_index=True))
        if read is None or len(read) < 3 or not (read.is_monotonic_increasing and read.is_unique):
            raise LocumError("A prediction needs a table with three rows or more, and a rising column 'time'.")
        times = read - read.iloc[0]
        self._require_same_units("", channels)
        table = pd.DataFrame(np.concatenate(parts), columns=[str(channel).casefold() for channel in channels])
        drives = [term.name for term in self.library.terms if term.basis == INPUT]
        acting = {term.name for term, column in zip(self.library.terms, self.matrix.T, strict=True) if column.any()}
        states = [f"x_{node}" for node in self.outputs]
        if absent := [name for name in states + drives if name.casefold() not in table and name in {*states, *acting}]:
            raise LocumError(f"A prediction needs the columns {listed(absent)}. Add them.")
        x, y = (table.reindex(columns=[n.casefold() for n in names], fill_value=0.0) for names in (states, drives))
        seconds = times.dt.total_seconds() if times.dtype.kind == "m" else times
        return seconds.to_numpy(float), x.to_numpy(), y.to_numpy()
