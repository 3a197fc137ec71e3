"""Rows of a feeder's record that are few enough to examine in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.identify.feeder.channels import varying_loads
from locum.identify.measurements import Measurements

MOST_CELLS = 1 << 20  # or ten rows for each bus
RUN = 500  # rows that stay together, where a longer record is thinned


@dataclass(frozen=True)
class Excerpt:
    rows: ndarray  # their places in the record
    steps: ndarray  # and in time, counted in intervals
    voltage: ndarray  # (rows, inputs)
    power: ndarray  # (rows, outputs)
    own_input: ndarray
    substation: int
    loads: ndarray  # (outputs,) bool: it varies, and is not the substation's

    @classmethod
    def of(cls, measurements: Measurements, substation: int) -> "Excerpt":
        """All rows, or evenly spaced runs of them that include the last."""
        buses, own_input = len(measurements.inputs), measurements.own_input
        stride = -(-measurements.rows // max(MOST_CELLS // buses, 10 * buses))
        taken = np.arange(measurements.rows)[::-1] // RUN % stride == 0
        parts, start = [], 0
        for x, y in measurements.blocks():
            own = taken[start : (start := start + len(x))]
            parts.append((x[own], x[own][:, own_input] * y[own].conj()))
        voltage, power = (np.concatenate(part) for part in zip(*parts, strict=True))
        rows = measurements.used_rows[taken]
        loads = varying_loads(*measurements.sample, own_input, substation)
        return cls(rows, measurements.steps[rows], voltage, power, own_input, substation, loads)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | ndarray) -> "Excerpt":
        parts = {name: getattr(self, name)[which] for name in ("rows", "steps", "voltage", "power")}
        return replace(self, **parts)

    @cached_property
    def buses(self) -> ndarray:
        """The inputs other than the substation."""
        return np.flatnonzero(np.arange(self.voltage.shape[1]) != self.substation)

    @cached_property
    def current(self) -> ndarray:
        return (self.power / self.voltage[:, self.own_input]).conj()

    @cached_property
    def drop(self) -> ndarray:
        return self.voltage[:, self.buses] - self.voltage[:, [self.substation]]
