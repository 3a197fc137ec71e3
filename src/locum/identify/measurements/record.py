"""Cleaned measurements, as the estimators read them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.identify.measurements.faults import Faults
from locum.identify.measurements.spool import Spool

SAMPLE_CELLS = 1 << 22
STEADY = 0.99  # the size of a unit phasor's mean, if its angle strays by about 8 degrees


@dataclass
class Measurements:
    """Inputs x and outputs y. For a grid they are voltage phasors and injected currents."""

    inputs: list[str]  # nodes
    outputs: list[str]
    phasors: bool
    units: dict[str, str]  # of each x and y column; for a grid, {"system": "pu" or "SI"}
    rows_read: int
    notes: list[str]
    _spool: Spool = field(repr=False)
    _columns: dict[str, ndarray] = field(repr=False)  # of the spool, by quantity
    _used: ndarray = field(repr=False)  # (rows read,) bool
    reference: int | None = None  # the input that angles are measured from, if not as they were read
    times: ndarray | None = field(default=None, repr=False)  # of each row: datetime64, or numbers in `time_unit`
    time_unit: str = ""
    unitless: list[str] = field(default_factory=list)  # a grid's quantities that came with no unit
    voltage_factor: float = 1.0  # √3 if the voltages were read from phase to neutral
    filled_share: float = 0.0  # of the readings, which were gaps and are estimated
    unknown_gram: ndarray | None = field(default=None, repr=False)  # what those estimates lack of Σ v·vᴴ, v = (x, y)
    _faults: Faults | None = field(default=None, repr=False)
    _steps: ndarray | None = field(default=None, repr=False)

    @property
    def rows(self) -> int:
        return int(self._used.sum())

    @property
    def used_rows(self) -> ndarray:
        return np.flatnonzero(self._used)

    @property
    def rows_offered(self) -> int:
        """Those that are used, or would be but for their gaps."""
        return self.rows if self._faults is None else int(np.sum(~self._faults.repeated))

    @property
    def gap_inflation(self) -> float:
        """How much variances grow, since filled gaps agree with the fit. An equation spans some four readings."""
        return max(1 - 4 * self.filled_share, 0.3) ** -2.0

    @cached_property
    def interval(self) -> float | None:
        """The usual seconds between rows, if they have dates."""
        if self.times is None or self.times.dtype.kind != "M" or len(self.times) < 2:
            return None
        return float(np.median(np.diff(self.times) / np.timedelta64(1, "s"))) or None

    @cached_property
    def steps(self) -> ndarray:
        """Each row's place in time, in intervals. Rows that the table lacks leave a hole."""
        if self._steps is not None:
            return self._steps
        if self.times is None or self.interval is None:
            return np.arange(len(self._used))
        lengths = np.round(np.diff(self.times) / np.timedelta64(1, "s") / self.interval).astype(int)
        is_repeat = self._faults.repeated[1:] & (lengths == 0) if self._faults else False
        return np.r_[0, np.cumsum(np.where(is_repeat, 0, lengths.clip(1)))]

    def moment(self, step: int) -> str:
        """A step's time, for a message."""
        row = int(np.searchsorted(self.steps, step))
        if self.times is None:
            return f"row {row + 1:,}"
        if self.times.dtype.kind == "M":
            return str(self.times[row].astype("datetime64[s]")).replace("T", " ").removesuffix(":00")
        return f"time {self.times[row]:g} {self.time_unit}".strip()

    def during(self, start: int = 0, stop: float = np.inf) -> "Measurements":
        """Only the rows from one step up to another."""
        outside = (self.steps < start) | (self.steps >= stop)
        faults = self._faults and replace(self._faults, repeated=self._faults.repeated | outside)
        return replace(self, _used=self._used & ~outside, _faults=faults, _steps=self.steps)

    def holding(self, rows: ndarray, x: ndarray, y: ndarray) -> "Measurements":
        """Only these rows, with other values."""
        parts = {"x": x, "y": y}
        if self.phasors:
            power = x[:, self.own_input] * y.conj()
            parts = {"vm": abs(x), "va": np.angle(x), "p": power.real, "q": power.imag}
        spool, ends = Spool(), np.cumsum([part.shape[1] for part in parts.values()])
        spool.append(np.hstack(list(parts.values())))
        return replace(
            self,
            _spool=spool,
            _columns=dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)),
            _used=np.ones(len(rows), bool),
            _faults=None,
            voltage_factor=1.0,
            _steps=self.steps[rows],
            times=None if self.times is None else self.times[rows],
        )

    def with_gaps(self) -> tuple[ndarray, ndarray, ndarray]:
        """The rows on offer, and their x and y, with NaN for a reading that is missing or faulty."""
        ((_, block),) = self._spool.blocks(len(self._spool))
        offered = self._used
        if self._faults is not None:
            offered = ~self._faults.repeated
            block[np.unpackbits(self._faults.bad, axis=1, count=len(block)).T.astype(bool)] = np.nan
        with np.errstate(invalid="ignore"):
            return np.flatnonzero(offered), *self._split(block[offered])

    @cached_property
    def own_input(self) -> ndarray:
        """For each output, the input at the same node, or -1."""
        position = {node: k for k, node in enumerate(self.inputs)}
        return np.array([position.get(node, -1) for node in self.outputs], int)

    def blocks(self) -> Iterator[tuple[ndarray, ndarray]]:
        for rows, block in self._spool.blocks():
            used = self._used[rows]
            if not used.any():
                continue
            yield self._split(block if used.all() else block[used])

    def _split(self, block: ndarray) -> tuple[ndarray, ndarray]:
        part = {quantity: block.take(columns, axis=1) for quantity, columns in self._columns.items()}
        if not self.phasors:
            return part["x"], part["y"]
        angle = part["va"] - (0 if self.reference is None else part["va"][:, [self.reference]])
        voltage = self.voltage_factor * part["vm"] * np.exp(1j * angle)
        return voltage, ((part["p"] + 1j * part["q"]) / voltage.take(self.own_input, axis=1)).conj()

    @cached_property
    def sample(self) -> tuple[ndarray, ndarray]:
        """The first rows, enough for tests of the data's character. Of most files, that is all."""
        return self.first(max(2 * len(self.inputs) + 100, min(50_000, SAMPLE_CELLS // len(self.inputs))))

    @cached_property
    def means(self) -> list[ndarray]:
        """The mean of x, and that of y."""
        totals = np.sum([np.hstack([x.sum(axis=0), y.sum(axis=0)]) for x, y in self.blocks()], axis=0)
        return np.split(totals / self.rows, [len(self.inputs)])

    def steadied(self) -> "Measurements":
        """A phasor meter's angles all drift with the frequency. Then they are taken from the busiest bus's."""
        if not (self.phasors and self.rows) or self.reference is not None:
            return self
        voltage, current = self.sample
        source = int(self.own_input[np.mean(abs(current) ** 2, axis=0).argmax()])
        turn = voltage / abs(voltage)
        if (
            abs(turn[:, source].mean()) > STEADY
            or abs(np.mean(turn * turn[:, [source]].conj(), axis=0)).mean() < STEADY
        ):
            return self
        note = f"The angles drift together, so they are measured from that of bus {self.inputs[source]}."
        return replace(self, reference=source, notes=[*self.notes, note])

    def first(self, rows: int) -> tuple[ndarray, ndarray]:
        taken = []
        for x, y in self.blocks():
            taken.append((x[:rows], y[:rows]))
            rows -= len(x)
            if rows <= 0:
                break
        return np.concatenate([x for x, _ in taken]), np.concatenate([y for _, y in taken])
