"""One meter's readings under one heading, at even steps and without impossible values."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from locum.errors import LocumError
from locum.identify.measurements.exports.collecting import Piece
from locum.identify.measurements.exports.headings import Heading
from locum.identify.measurements.exports.zones import NEVER, Clock

INTERVALS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 360, 600, 900, 1200, 1800, 3600, 7200, 86400])
SENTINELS = [
    sign * value for sign in (1, -1) for value in (999, 999.9, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)
]
MOST_CONFLICTS = 0.01  # of a series' readings
MOST_STEPS = 1 << 23
MOST_EMPTY = 1000  # steps for each reading
CHANGED_RUN = 48  # longer steps in a row, which show that the interval was changed
SAMPLED = 2000


@dataclass(frozen=True)
class Series:
    start: int  # the first stamp, in seconds since 1970
    interval: int
    values: ndarray  # in V, A, W or Wh. A voltage that shows an outage is 0
    side: str  # the end of the interval that the stamps mark, if the table says
    is_register: bool = False  # it held running totals, and now holds what each interval up to its stamp added

    @property
    def last(self) -> int:
        return self.start + self.interval * (len(self.values) - 1)

    def means(self, start: int, interval: int, count: int, side: str) -> ndarray:
        """The mean over each of `count` intervals; NaN unless the series covers it."""
        own_start = self.start - (self.interval if side == "end" else 0)
        skip, rest = divmod(own_start - start, interval)
        if interval == self.interval and not rest:
            means, low, high = np.full(count, np.nan), max(skip, 0), min(skip + len(self.values), count)
            means[low : max(low, high)] = self.values[low - skip : max(low, high) - skip]
            return means
        own_edges, edges = (
            own_start + self.interval * np.arange(len(self.values) + 1),
            start + interval * np.arange(count + 1),
        )
        known = np.isfinite(self.values)
        total, cover = (
            np.diff(np.interp(edges, own_edges, np.r_[0, np.cumsum(part, dtype=float)]))
            for part in (np.where(known, self.values, 0), known)
        )
        return np.divide(total, cover, out=np.full(count, np.nan), where=cover * self.interval > 0.9 * interval)


def describe(key: Heading) -> str:
    what = {"vm": "voltage", "i": "current", "pf": "power factor", "p": "active power", "q": "reactive power"}
    return f"the {what.get(key.quantity, 'apparent power')} of meter {key.meter}"


def regular(key: Heading, pieces: list[Piece], clock: Clock, good: ndarray, tally: Counter[str]) -> Series | None:
    """None if there are too few readings to show an interval. `tally` counts what is left out, by cause."""
    stamps = np.concatenate([piece.stamps for piece in pieces])
    values = np.concatenate([_sound(key, piece, good, tally) for piece in pieces])
    times, values = _in_seconds(stamps, values, clock)
    if not np.isfinite(values).any():
        return None
    steps = np.diff(np.sort(times))
    steps = steps[steps > 0]
    if len(steps) < 2:
        return None
    interval = _interval(key, steps)
    # Clocks stray by seconds. A meter that is read well off the hour keeps its own times.
    offset = int(np.median((_sample(times) + interval // 4) % interval)) - interval // 4
    offset = 0 if abs(offset) <= interval / 10 else offset
    slots = (times - offset + interval // 2) // interval
    first, length = int(slots.min()), int(np.ptp(slots)) + 1
    if length > min(MOST_STEPS, MOST_EMPTY * len(slots)):
        ends = [time.astype("datetime64[s]") for time in (times.min(), times.max())]
        raise LocumError(
            f"The times of {describe(key)} run from {ends[0]} to {ends[1]}. Remove rows with a wrong date."
        )
    known = np.isfinite(values)
    slots, values, even = slots[known] - first, values[known], np.full(length, np.nan, values.dtype)
    even[slots] = values
    if repeats := len(slots) - np.count_nonzero(np.isfinite(even)):
        conflicts = np.unique(slots[~np.isclose(even[slots], values, rtol=1e-6, atol=0)])
        if len(conflicts) > max(MOST_CONFLICTS * length, 3600 / interval):
            moment = np.datetime64(int(first + conflicts[0]) * interval + offset, "s")
            raise LocumError(
                f"There are different readings of {describe(key)} at {len(conflicts):,} times, from {moment}. A phase, "
                "a time of day or a meter's name may be missing from the export, or its interval may change. "
                "Keep one reading for each time, or name the column that tells them apart."
            )
        even[conflicts] = np.nan
        tally["contradict another at the same time"] += len(conflicts)
        tally["repeat another"] += int(repeats) - len(conflicts)
    return Series(first * interval + offset, interval, even, pieces[0].side)


def is_register(series: Series) -> bool | None:
    """Whether energies are running totals; None if they hardly change. A net total may fall, but only slowly."""
    values = series.values[np.isfinite(series.values)]
    steps = np.diff(values)
    steps = steps[steps != 0]
    if len(steps) < 10:
        return None
    return bool(
        np.mean(steps < 0) < 0.1
        or np.median(abs(steps)) < 0.01 * np.subtract(*np.percentile(_sample(values), [75, 25]))
    )


def as_power(key: Heading, series: Series, register: bool, tally: Counter[str]) -> Series:
    """Mean watts, from the watt-hours of each interval or from their running total."""
    energy = series.values
    if register:
        if np.nanmax(energy) > 0 and not (energy < 0).any():  # an outage may read as zero
            energy = np.where((energy == 0) & (np.fmax.accumulate(energy) > 0), np.nan, energy)
        energy = np.diff(energy, prepend=np.nan)
        moving = abs(energy[abs(energy) > 0])
        is_reset = abs(energy) > 1000 * (np.median(_sample(moving)) if len(moving) else np.inf)
        if np.sum(energy < 0) < 0.02 * len(moving) or key.direction:
            is_reset |= energy < 0
        energy[is_reset] = np.nan
        tally["follow a register's reset"] += int(is_reset.sum())
    return replace(series, values=(energy * (3600 / series.interval)).astype(np.float32), is_register=register)


def _sample(values: ndarray) -> ndarray:
    return values[:: max(1, len(values) // SAMPLED) | 1]


def _sound(key: Heading, piece: Piece, good: ndarray, tally: Counter[str]) -> ndarray:
    """In base units, without flagged readings and the numbers that stand for none."""
    values = piece.values
    if key.quantity != "vm":  # a voltage is judged by its level
        large = np.flatnonzero(abs(values) >= min(map(abs, SENTINELS)))
        marks = large[np.isin(values[large], np.array(SENTINELS, values.dtype)) | (abs(values[large]) > 2e9)]
        if len(marks):
            others = np.delete(values, marks)
            reach = np.nanmax(abs(others), initial=0) * 1.5
            marks = marks[(abs(values[marks]) > reach) | ((values[marks] < 0) & ~(others < 0).any())]
            values[marks] = np.nan
            tally["are impossible"] += len(marks)
    for flags in piece.flags:
        values[~good[flags]] = np.nan
    return values * values.dtype.type(piece.size)


def _in_seconds(stamps: ndarray, values: ndarray, clock: Clock) -> tuple[ndarray, ndarray]:
    """In the hour that comes twice, the order of the rows tells the two readings of a stamp apart."""
    times = clock.first[stamps]
    if clock.first is clock.second:
        return times, values
    twice = np.flatnonzero(times != clock.second[stamps])
    if np.median(np.sign(np.diff(_sample(times[times != NEVER]))).tolist() or [1]) < 0:  # the newest come first
        twice = twice[::-1]
    for stamp in np.unique(stamps[twice]):
        rows = twice[stamps[twice] == stamp]
        if len(rows) == 1:
            values[rows] = np.nan
        else:
            times[rows[1:][(values[rows[1:]] != values[rows[0]]) | (rows[1:] == rows[-1])]] = clock.second[stamp]
    return times[times != NEVER], values[times != NEVER]


def _interval(key: Heading, steps: ndarray) -> int:
    usual = float(np.quantile(_sample(steps), 0.4, method="lower"))
    nearest = int(INTERVALS[abs(np.log(INTERVALS / usual)).argmin()])
    interval = nearest if abs(nearest - usual) < 0.1 * usual else int(usual)
    for is_other in (steps > 1.4 * interval, steps < 0.7 * interval):
        if is_other.sum() >= CHANGED_RUN and np.diff(np.flatnonzero(np.r_[True, ~is_other, True])).max() > CHANGED_RUN:
            raise LocumError(
                f"The interval of {describe(key)} changes, between {interval / 60:g} and "
                f"{np.median(steps[is_other]) / 60:g} minutes. Export it at one interval, or keep one of the periods."
            )
    return interval
