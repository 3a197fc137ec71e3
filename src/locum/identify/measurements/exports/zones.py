"""Local times, with their skipped and repeated hours, on one clock that never changes."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy import ndarray

from locum.errors import LocumError

NEVER = np.iinfo(np.int64).min  # numpy's NaT
HOUR, DAY = 3600, 86400
# One zone for each common rule by which clocks change.
RULES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Santiago", "Asia/Jerusalem", "Africa/Cairo", "Asia/Beirut", "Atlantic/Azores", "America/Havana"),
)


@dataclass(frozen=True)
class Clock:
    """For each stamp, its seconds since 1970. In the hour that comes twice they differ; in the skipped one, `NEVER`."""

    first: ndarray
    second: ndarray


def steady_clock(seconds: ndarray, is_utc: ndarray, uses: ndarray, zone: str | None, notes: list[str]) -> Clock:
    """`uses` counts each stamp's readings. Without a `zone`, they show whether the clocks change."""
    if is_utc.all() or not uses.any():
        return Clock(seconds, seconds)
    if zone is None and is_utc.any():
        raise LocumError(
            "Some times state their offset from UTC and others do not, so they cannot be lined up. "
            "Name the zone of the others, as in --time-zone Europe/Berlin."
        )
    local = seconds[~is_utc]
    # A meter may stamp an interval with its end, by the clock that held during it.
    options = [(name, nudge) for name in ([zone] if zone else RULES) for nudge in (0, 1)]
    distinct, position = np.unique(local, return_inverse=True)
    counts = np.bincount(position, uses[~is_utc])
    support = [_support(distinct, counts, name, nudge) for name, nudge in options]
    if zone is None and max(support) <= 0:
        return Clock(seconds, seconds)
    name, nudge = options[int(np.argmax(support))]
    first, second = seconds.copy(), seconds.copy()
    first[~is_utc], second[~is_utc] = _in_utc(local, name, nudge)
    if zone is None:
        winter = min(pd.Timestamp(2025, month, 1, tz=name).utcoffset().total_seconds() for month in (1, 7))
        for times in (first, second):
            times[times != NEVER] += int(winter)
        notes.append(f"The clocks change as in {name}, so all times are given in local winter time.")
    elif (skipped := (first == NEVER) & (uses > 0)).any():
        hour = seconds[skipped].min().astype("datetime64[s]")
        notes.append(f"The readings from {hour} are left out, as the clocks of {zone} skip that hour.")
    return Clock(first, second)


def _in_utc(local: ndarray, zone: str, nudge: int) -> tuple[ndarray, ndarray]:
    naive = pd.DatetimeIndex((local - nudge).astype("datetime64[s]"))
    readings = (naive.tz_localize(zone, np.full(len(local), summer), nonexistent="NaT") for summer in (True, False))
    one, other = (times.tz_convert(None).to_numpy("datetime64[s]").astype(np.int64) for times in readings)
    first, second = np.minimum(one, other), np.maximum(one, other)
    return np.where(first == NEVER, NEVER, first + nudge), np.where(first == NEVER, NEVER, second + nudge)


def _support(local: ndarray, counts: ndarray, zone: str, nudge: int) -> float:
    """How well the stamps follow a zone's changes: positive if its hours are skipped and repeated, negative if not."""
    local, counts = local[counts > 0], counts[counts > 0]
    weeks = range(int(local[0]) - DAY, int(local[-1]) + 8 * DAY, 7 * DAY)
    if len({datetime.fromtimestamp(max(week, 0), ZoneInfo(zone)).utcoffset() for week in weeks}) == 1:
        return 0.0
    first, second = _in_utc(local, zone, nudge)
    usual, exists = np.median(counts), first != NEVER
    repeated = np.sum(np.where(counts[first != second] > 1.5 * usual, 1, -0.5))
    steps, true_steps = np.diff(local[exists]), np.diff(first[exists])
    skipped = np.sum((steps - true_steps == HOUR) & (true_steps <= np.median(steps))) if len(steps) else 0
    return float(repeated + skipped - 10 * np.sum(~exists))
