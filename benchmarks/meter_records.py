"""What happens on a feeder every five minutes, and what each kind of meter records of it, for `smart_meters.py`."""

from dataclasses import dataclass, replace

import numpy as np
from meter_feeders import BALANCED, ENGINES, Feeder
from numpy import ndarray
from scipy.signal import lfilter

from locum.identify.measurements import Readings

DAY, PARTS = 96, 3  # readings a day, and power flows in a reading
HOMES = ("H0-A", "H0-B", "H0-C", "H0-G", "H0-L")
DISTRICTS = ("lv_rural1", "lv_rural2", "lv_rural3", "lv_semiurb4", "G0-A", "G0-M", "G3-M", "L0-A")
SWITCHED_FOR = 0.2  # the last share of the time


@dataclass(frozen=True)
class Kind:
    """Volts are on a base of 230, and scale with the feeder's voltage."""

    days: int = 28
    gain: float = 0.005  # the limit of the constant errors of V, P and Q
    volt_noise: float = 0.05
    power_noise: float = 0.005  # relative. Powers are also rounded to 1 Wh an interval
    volt_step: float = 0.1
    snapshot: bool = False  # V is sampled at the interval's end
    clock: float = 10  # the limit of each clock's error, in seconds
    gaps: float = 0.0  # the share of meter-days lost
    unmetered: float = 0.0  # the share of customers
    head: bool = True
    reactive: bool = True
    lag: float = 0.0  # seconds by which all powers trail the voltages
    hours_off: float = 0.0  # the share of clocks that are an hour wrong
    unsigned: bool = False  # only the sizes of P and Q are known
    event: str = ""  # on the feeder itself


KINDS = {
    "ideal": Kind(gain=0, volt_noise=0, power_noise=0, volt_step=0, clock=0),
    "typical": Kind(),
    "week": Kind(days=7),
    "quarter": Kind(days=91),
    "coarse": Kind(gain=0.01, power_noise=0.01, volt_step=1),
    "noisy": Kind(volt_noise=0.38),
    "snapshot": Kind(snapshot=True),
    "clock": Kind(clock=120),
    "gaps": Kind(gaps=0.03),
    "unmetered": Kind(unmetered=0.3),
    "nohead": Kind(head=False),
    "noq": Kind(reactive=False),
    "field": Kind(clock=60, gaps=0.03, unmetered=0.1),
    "worst": Kind(gain=0.01, power_noise=0.01, volt_step=1, clock=60, gaps=0.03, unmetered=0.2, head=False),
    "lag": Kind(lag=270, hours_off=0.1),
    "switched": Kind(event="switched"),
    "cables": Kind(event="cables"),
    "solar": Kind(event="solar"),
    "unsigned": Kind(unsigned=True),
}


@dataclass(frozen=True)
class Truth:
    feeder: Feeder  # as it is at the end
    engine: str
    customers: ndarray  # of each channel
    phases: ndarray
    hidden: ndarray  # (time, channel) VA of solar that no meter sees
    power: ndarray  # (time, channel) VA on each phase, as metered
    source: ndarray
    volts: ndarray
    busbar: ndarray
    supply: ndarray

    def solve(self, power: ndarray, source: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        return ENGINES[self.engine](self.feeder, self.feeder.nodes[self.customers], self.phases, power, source)


def simbench_profiles() -> dict[str, ndarray]:
    import simbench

    tables = simbench.get_all_simbench_profiles(0)
    return {
        name: tables[kind][name].to_numpy(np.float32)
        for kind in ("load", "renewables")
        for name in tables[kind].columns[1:]
    }


def simulate(feeder: Feeder, profiles: dict[str, ndarray], engine: str, days: int, event: str, seed: int) -> Truth:
    rng, count, low = np.random.default_rng(seed), len(feeder.nodes), feeder.is_low
    wires = np.where(rng.random(count) < feeder.three_phase_share, 3, 1) if low else np.ones(count, int)
    customers = np.repeat(np.arange(count), wires)
    phases = rng.permutation(count) % 3 if feeder.phases is None else feeder.phases
    phases = np.concatenate([rng.permutation(3) if n == 3 else [p] for n, p in zip(wires, phases, strict=True)])
    if not low:
        phases = np.full(count, BALANCED)

    year, times = 366 * DAY, 120 * DAY + np.arange(days * DAY)
    shifts = DAY * np.resize(rng.permutation(366), len(customers))  # no two customers are alike
    sky = np.repeat(profiles["PV5"][times % year] / profiles["PV5"].max(), PARTS)
    power = np.empty((len(sky), len(customers)), np.complex64)
    for channel, customer in enumerate(customers):
        name = feeder.profiles[customer] or rng.choice(HOMES if low else DISTRICTS)
        peak, at = feeder.peaks[customer] / (1 if low else 3), (times + shifts[channel]) % year
        means = peak.real * profiles[f"{name}_pload"][at] + 1j * peak.imag * profiles[f"{name}_qload"][at]
        within = rng.gamma(4 if low else 400, size=(len(times), PARTS))
        power[:, channel] = (means[:, None] * within / within.mean(axis=1, keepdims=True)).ravel()
        if low and rng.random() < 0.25:
            power[:, channel] -= 4e3 * sky * rng.normal(1, 0.05, len(sky))
    drift = lfilter([0.005 * np.sqrt(1 - 0.983**2)], [1, -0.983], rng.standard_normal(len(sky)))
    taps = np.cumsum(rng.random(len(sky)) < 6 / (DAY * PARTS))
    source = 1.02 + drift + 0.0125 * rng.integers(-1, 2, taps[-1] + 1)[taps]

    hidden = np.zeros((len(sky), 1), np.float32)
    if event == "solar":
        sizes = 4e3 if low else feeder.peaks[customers].real / 3
        hidden = sky[:, None] * sizes * (rng.permutation(len(customers)) < 0.2 * len(customers))
    if event == "cables":
        feeder = replace(feeder, farads=5 * feeder.farads + 1e-7)
    last = feeder.switched() if event == "switched" else feeder
    change = round((1 - SWITCHED_FOR) * len(sky))
    spans = [slice(start, min(start + 4096, change)) for start in range(0, change, 4096)]
    spans += [slice(start, start + 4096) for start in range(change, len(sky), 4096)]
    nodes = feeder.nodes[customers]
    flows = [
        ENGINES[engine](
            feeder if span.start < change else last, nodes, phases, power[span] - hidden[span], source[span]
        )
        for span in spans
    ]
    volts, busbar, supply = (np.concatenate(parts) for parts in zip(*flows, strict=True))
    return Truth(last, engine, customers, phases, hidden, power, source, volts.astype(np.float32), busbar, supply)


def interval_means(series: ndarray) -> ndarray:
    return series.reshape(-1, PARTS, *series.shape[1:]).mean(axis=1)


def record(truth: Truth, kind: Kind, seed: int) -> tuple[Readings, ndarray]:
    """The readings, with the head's last, and which of the truth's channels they are."""
    rng, low = np.random.default_rng([seed, 1]), truth.feeder.is_low
    count, scale = len(truth.feeder.nodes), 1 if low else truth.feeder.volts / 3**0.5 / 230
    metered = rng.permutation(count) < round(count * (1 - kind.unmetered))
    seen = np.flatnonzero(metered[truth.customers])
    clocks = rng.uniform(-kind.clock, kind.clock, count) + 3600 * (rng.permutation(count) < kind.hours_off * count)
    lost = np.repeat(rng.random((kind.days, count)) < kind.gaps, DAY, axis=0)

    def read(series: ndarray, late: float, snapshot: bool = False) -> ndarray:
        steps = np.arange(len(series))
        series = np.interp(steps + late * PARTS / 900, steps, series)
        series = series[PARTS - 1 :: PARTS] if snapshot else interval_means(series)
        return series * (1 + rng.uniform(-kind.gain, kind.gain))

    def meter(volts: ndarray, power: ndarray, late: float) -> ndarray:
        volts = read(volts, late, kind.snapshot) + rng.normal(0, scale * kind.volt_noise, kind.days * DAY)
        if kind.volt_step:
            volts = np.round(volts / scale / kind.volt_step) * scale * kind.volt_step
        parts = [read(part, late - kind.lag) for part in (power.real, power.imag)]
        watts, reactive = (4 * np.round(part * rng.normal(1, kind.power_noise, len(part)) / 4) for part in parts)
        return np.array([volts, watts * (1 if low else 3), reactive * (1 if low else 3)])

    heads = (3 if low else 1) * kind.head
    values = np.empty((3, kind.days * DAY, len(seen) + heads))
    for place, (channel, customer) in enumerate(zip(seen, truth.customers[seen], strict=True)):
        values[..., place] = meter(truth.volts[:, channel], truth.power[:, channel], clocks[customer])
        values[:, lost[:, customer], place] = np.nan
    for wire in range(heads):
        values[..., len(seen) + wire] = meter(truth.busbar[:, wire], truth.supply[:, wire], 0)
    if not kind.reactive:
        values[2] = np.nan
    unsigned = kind.unsigned & (np.arange(values.shape[2]) < len(seen))
    values[1:, :, unsigned] = abs(values[1:, :, unsigned])

    owners, wires = truth.customers[seen], np.bincount(truth.customers)
    terminals = ["abc"[k - np.searchsorted(owners, c)] if wires[c] == 3 else "" for k, c in enumerate(owners)]
    terminals += list("abc") if heads == 3 else [""] * heads
    meters = [f"m{customer}" for customer in owners] + ["head"] * heads
    times = np.datetime64("2024-05-01", "ns") + np.arange(kind.days * DAY) * np.timedelta64(15, "m")
    return Readings(times, 900.0, meters, terminals, *values, unsigned, unsigned, np.full(len(meters), not low)), seen
