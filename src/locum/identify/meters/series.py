"""Turn readings into what the estimator works on: the head meter apart, and each channel's power on one phase."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed, unknown
from locum.identify.measurements import Readings
from locum.identify.measurements.readings import TERMINALS

MOST_CHANNELS, FEWEST_CUSTOMERS, FEWEST_ROWS = 1500, 3, 192
LOW_VOLTAGE = 1000.0  # phase to neutral
OUTAGE = 0.25  # a voltage this far from its meter's median is a fault, not a flow
ALIKE = 0.03  # three phases whose powers differ by less than this share of their variation are balanced


@dataclass
class Series:
    """Channels of the head meter come last. Clock errors and signs are corrected in place."""

    times: ndarray
    interval: float
    names: list[str]  # (channel,)
    customers: list[str]
    customer: ndarray  # (channel,) its place in `customers`; -1 for the head
    terminal: ndarray  # (channel,) 0, 1 or 2 as the meter labels them; -1 for its only channel
    volts: ndarray  # (time, channel), NaN in gaps
    power: ndarray  # (time, channel) VA on one phase, consumption positive; NaN in gaps until they are filled
    has_vars: ndarray  # (channel,) bool
    unsigned: ndarray  # (2, channel) bool, for P and for Q
    is_total: ndarray  # (channel,) bool: it stands for three equal phases
    may_export: ndarray  # (hour, channel) bool: where a power of unknown sign may be negative
    notes: list[str]

    @property
    def is_head(self) -> ndarray:
        return self.customer < 0

    @property
    def hour(self) -> ndarray:
        """(time,): hours since the start, modulo 24."""
        return (np.arange(len(self.times)) % self.day) * 24 // self.day

    @property
    def day(self) -> int:
        """Rows in a day."""
        return max(1, round(86400 / self.interval))


def series_of(readings: Readings, substation: object) -> Series:
    meters = list(dict.fromkeys(readings.meters))
    notes: list[str] = []
    if substation is None:
        if (head := _summing_meter(readings, meters)) is not None:
            notes.append(f"The power of {head} is the sum of the others', so it was taken as the head meter.")
    else:
        head = {name.casefold(): name for name in meters}.get(str(substation).strip().casefold())
        if head is None:
            raise unknown("meter at the substation", substation, meters)
    customers = [name for name in meters if name != head]
    _check_size(readings, len(customers))
    owners = np.array(readings.meters)
    own = {name: np.flatnonzero(owners == name) for name in [*customers, *([head] if head else [])]}
    is_balanced = _is_balanced(readings, own, customers)

    # The name, the meter, the terminal, the readings' channels, and whether their voltage is its own.
    columns: list[tuple[str, str, int, ndarray, bool]] = []
    for name, channels in own.items():
        if is_balanced:
            columns.append((name, name, -1, channels, True))
        elif readings.balanced[channels[0]]:
            columns += [(f"{name}_{label}", name, k, channels, False) for k, label in enumerate(TERMINALS)]
            notes.append(f"The voltage of {name} is not that of one phase, so only its power is used, a third on each.")
        else:
            for k in channels:
                label = readings.terminals[k]
                columns.append(
                    (
                        f"{name}_{label}" if label else name,
                        name,
                        "abc".index(label) if label else -1,
                        np.array([k]),
                        True,
                    )
                )

    shape = len(readings.times), len(columns)
    volts, power = np.full(shape, np.nan, np.float32), np.empty(shape, np.complex64)
    has_vars, is_total = np.zeros(len(columns), bool), np.full(len(columns), is_balanced)
    for place, (_, _, _, channels, has_volts) in enumerate(columns):
        if has_volts:
            volts[:, place] = _without_outages(readings.volts[:, channels].mean(axis=1))
        phases = 3 if is_balanced or not has_volts else 1
        watts, reactive = (part[:, channels].sum(axis=1) / phases for part in (readings.watts, readings.vars))
        has_vars[place] = np.isfinite(reactive).any() and np.nanmax(abs(reactive)) > 0
        power[:, place] = watts + 1j * (reactive if has_vars[place] else 0)
    number = {name: k for k, name in enumerate(customers)}
    first = [column[3][0] for column in columns]
    series = Series(
        readings.times,
        readings.interval,
        [column[0] for column in columns],
        customers,
        np.array([number.get(column[1], -1) for column in columns]),
        np.array([column[2] for column in columns]),
        volts,
        power,
        has_vars,
        np.array([readings.unsigned_watts[first], readings.unsigned_vars[first] & has_vars]),
        is_total,
        np.zeros((24, len(columns)), bool),
        notes,
    )
    _check_levels(series)
    return series


def _summing_meter(readings: Readings, meters: list[str]) -> str | None:
    """The meter, if any, in whose power the steps of most others appear whole."""
    owners, rows = np.array(readings.meters), np.flatnonzero(usable_rows(readings))[-4096:]
    if len(meters) <= FEWEST_CUSTOMERS or len(rows) < FEWEST_ROWS:
        return None
    steps = np.nan_to_num(np.diff(readings.watts[rows], axis=0)) @ (owners[:, None] == np.array(meters))
    largest = steps.std(axis=0).argmax()
    shares = np.linalg.lstsq(np.delete(steps, largest, axis=1), steps[:, largest], rcond=1e-4)[0]
    return meters[largest] if np.mean(abs(abs(shares) - 1) < 0.3) > 0.5 else None


def in_single_precision(readings: Readings) -> Readings:
    """No meter is more exact, and it takes half the memory."""
    return replace(
        readings, **{name: getattr(readings, name).astype(np.float32) for name in ("volts", "watts", "vars")}
    )


def usable_rows(readings: Readings) -> ndarray:
    return readings.complete.mean(axis=1) >= 0.25


def _check_size(readings: Readings, customers: int) -> None:
    if len(readings.meters) > MOST_CHANNELS:
        raise LocumError(
            f"There are {len(readings.meters):,} channels, and the limit is {MOST_CHANNELS:,}. "
            "Give the meters of one transformer at a time."
        )
    if customers < FEWEST_CUSTOMERS:
        raise LocumError(f"A feeder needs at least {FEWEST_CUSTOMERS} customers' meters, and there are {customers}.")
    rows = usable_rows(readings).sum()
    if rows < FEWEST_ROWS:
        raise LocumError(
            f"Only {rows} times have a voltage and an active power from at least a quarter of the meters, and "
            f"{FEWEST_ROWS} are needed. Give a longer record, with both quantities; a week or more is best."
        )


def _is_balanced(readings: Readings, own: dict[str, ndarray], customers: list[str]) -> bool:
    """Whether most meters give totals of three phases, or nothing in the data tells the phases apart."""
    if np.mean([readings.balanced[own[name][0]] for name in customers]) > 0.5:
        return True
    if any(len(own[name]) < 3 for name in customers):
        return False
    for name in customers:
        watts = readings.watts[:, own[name]]
        watts = watts[np.isfinite(watts).all(axis=1)]
        if len(watts) and watts.std(axis=1).mean() > ALIKE * watts.std(axis=0).mean():
            return False
    return True


def _without_outages(volts: ndarray) -> ndarray:
    live = volts > 0
    usual = np.median(volts[live]) if live.any() else 0
    return np.where(live & (abs(volts - usual) < OUTAGE * usual), volts, np.nan)


def _check_levels(series: Series) -> None:
    read = np.isfinite(series.volts).any(axis=0)
    levels = np.nanmean(series.volts[:, read], axis=0, dtype=float)
    usual = np.median(levels)
    if usual < 50:
        raise LocumError(f"The meters read about {usual:.3g} V. State the unit of voltage, such as --units vm=kV.")
    if (odd := abs(levels / usual - 1) > OUTAGE).any():
        raise LocumError(
            f"Most meters read about {usual:.4g} V from phase to neutral, but not "
            f"{listed(np.array(series.names)[read][odd])} ({levels[odd][0]:.4g} V). "
            "Give meters of one voltage level, and check their units."
        )


def fill_powers(series: Series) -> ndarray:
    """Fill each gap with the power to expect, from the time of day and the other meters. Returns where the gaps were.

    A regression on expected values stays unbiased, as what they miss is independent of them.
    """
    lost = np.isnan(series.power)
    gappy = np.flatnonzero(lost.any(axis=0))
    if not len(gappy):
        return lost
    power, day = series.power, series.day
    power[lost] = 0
    usual = np.array([power[k::day].sum(axis=0) / (~lost[k::day]).sum(axis=0).clip(1) for k in range(day)])
    usual = usual.astype(np.complex64)[np.arange(len(power)) % day]
    excess = np.where(lost | series.is_head, 0, power.real - usual.real)
    spread = excess.std(axis=0) + 1e-9
    excess /= spread
    precision = np.linalg.inv(
        excess.T @ excess / len(excess) + (0.02 + 10 / len(excess) * len(spread)) * np.eye(len(spread))
    )
    expected = excess - excess @ (precision / np.diag(precision)).astype(np.float32)
    usual.real += expected * spread
    power[lost] = usual[lost]
    return lost
