"""The even steps that all meters share, and which end of its interval each stamp marks."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy import ndarray

from locum.errors import LocumError
from locum.identify.measurements.exports.headings import Heading
from locum.identify.measurements.exports.series import Series

SIDES = ("start", "end")
COMMON = 0.2  # an interval counts if this share of the voltages, or of the powers, has it
MOST_COMPARED = 20  # meters
CLEARLY = 1.15  # times the correlation


@dataclass(frozen=True)
class Steps:
    start: int  # seconds since 1970
    interval: int
    count: int
    voltage_side: str
    power_side: str

    def side(self, key: Heading, series: Series) -> str:
        stated = "" if series.is_register else series.side
        return stated or (self.voltage_side if key.quantity in ("vm", "i", "pf") else self.power_side)

    def of(self, key: Heading, series: Series) -> ndarray:
        return series.means(self.start, self.interval, self.count, self.side(key, series))


def common_interval(series: dict[Heading, Series]) -> int:
    """The shortest that holds a whole number of each common interval, if that is an hour or less."""
    common = set()
    for quantities in (("vm",), ("p", "i", "s")):
        counts = Counter(own.interval for key, own in series.items() if key.quantity in quantities)
        common |= {interval for interval, count in counts.items() if count >= COMMON * counts.total()}
        common |= {interval for interval, _ in counts.most_common(1)}
    return math.lcm(*common) if math.lcm(*common) <= 3600 else max(common)


def shared_steps(series: dict[Heading, Series], interval: int, stamps: str | None, notes: list[str]) -> Steps:
    """Unless `stamps` or a heading says, the calendar and the voltages' response show which end is stamped."""
    volts = {key: own for key, own in series.items() if key.quantity == "vm"}
    powers = {key: own for key, own in series.items() if key.quantity == "p"}
    registers = any(own.is_register for own in powers.values())
    by_calendar = _by_calendar(volts), "end" if registers else _by_calendar(powers)
    guess = [stamps or side or by_calendar[1 - k] or "start" for k, side in enumerate(by_calendar)]
    guess[1] = "end" if registers else guess[1]
    best = _steps(series, interval, *guess)
    timings = [Counter((own.interval, own.start) for own in part.values()).most_common(1) for part in (volts, powers)]
    if not powers or not (registers or (timings[0][0][0] != timings[1][0][0] and not stamps)):
        return best
    choices = product([stamps] if stamps else SIDES, SIDES)
    scores = {
        steps: _response(volts, powers, steps) for steps in (_steps(series, interval, *sides) for sides in choices)
    }
    rival = max(scores, key=scores.__getitem__)
    is_evident = scores[rival] > 0.1
    is_stated = stamps or any(by_calendar) or all(own.side for own in series.values())
    if is_evident and scores[rival] > (CLEARLY if is_stated else 1.01) * scores[best]:
        best = rival
    if not (is_evident or is_stated) and timings[0][0][0][0] != timings[1][0][0][0]:
        raise LocumError(
            "Voltages and powers come at different intervals, and nothing shows whether a time marks the start or "
            "the end of its interval. Give --stamps start or --stamps end."
        )
    if not registers and not all(own.side for own in series.values()):
        notes.append(
            f"Times mark the {best.voltage_side} of a voltage's interval, and the {best.power_side} of a power's."
        )
    return best


def _by_calendar(series: dict[Heading, Series]) -> str:
    """An export of whole days starts at midnight if it stamps the starts, and ends at midnight if the ends."""
    votes: Counter[str] = Counter()
    for own in series.values():
        whole = 3600 if own.interval < 3600 else 86400  # in UTC, a local midnight is only a whole hour
        first, last = own.start % whole, own.last % whole
        votes["start"] += first == 0 and last == whole - own.interval
        votes["end"] += first == own.interval and last == 0
    return next((side for side in SIDES if 2 * votes[side] > len(series)), "")


def _steps(series: dict[Heading, Series], interval: int, voltage_side: str, power_side: str) -> Steps:
    sides = Steps(0, interval, 0, voltage_side, power_side)
    starts, ends = [], []
    for key, own in series.items():
        start = own.start - (own.interval if sides.side(key, own) == "end" else 0)
        starts.append(start + (own.interval if own.is_register else 0))
        ends.append(start + own.interval * len(own.values))
    longest = max(own.interval for own in series.values())
    phases = Counter(
        start % interval for start, own in zip(starts, series.values(), strict=True) if own.interval == longest
    )
    phase = phases.most_common(1)[0][0] % longest
    start = min(starts) + (phase - min(starts)) % interval
    return Steps(start, interval, max(0, (max(ends) - start) // interval), voltage_side, power_side)


def _response(volts: dict[Heading, Series], powers: dict[Heading, Series], steps: Steps) -> float:
    """How closely each meter's voltage, less the others', follows its own power from step to step."""
    voltage_of = {key.meter: key for key in volts}
    pairs = [(voltage_of[key.meter], key) for key in powers if key.meter in voltage_of and key.direction >= 0]
    pairs = pairs[:: len(pairs) // MOST_COMPARED + 1]
    if len(pairs) < 2 or not 10 < steps.count < 1 << 22:
        return 0.0
    voltage = np.array([steps.of(key, volts[key]) for key, _ in pairs])
    voltage = np.nan_to_num(np.diff(np.log(np.where(voltage > 0, voltage, np.nan))))
    power = np.nan_to_num(np.diff([steps.of(key, powers[key]) for _, key in pairs]))
    voltage -= np.median(voltage, axis=0)
    sizes = np.linalg.norm(voltage, axis=1) * np.linalg.norm(power, axis=1)
    return float(np.mean(abs(np.sum(voltage * power, axis=1)) / (sizes + 1e-300)))
