"""Phasor meters' records of a cable feeder, simulated by power-grid-model, with the faults that real ones have."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from power_grid_model import PowerGridModel, initialize_array
from scipy.signal import lfilter

from locum.identify.laws.algebra import kron_reduced, laplacian

VOLTS, DAY = 20e3, 96
PER_KM = 0.501 + 0.716j, 151e-9  # ohms and farads, of CIGRE's medium-voltage cable


@dataclass(frozen=True)
class Case:
    buses: int = 11
    days: int = 14
    unmetered: float = 0.0  # share of the buses
    solar: float = 0.0  # share of the buses with panels, all under one sky
    within: int = 1  # power flows in each reading; with more, a lag is a true shift and no blend of readings
    lag: float = 0.0  # of all powers, in intervals
    clocks: float = 0.0  # each meter's is off by up to this many intervals
    step: float = 0.0  # of the voltages, as a share
    gain: float = 0.0
    noise: float = 1e-5
    gaps: float = 0.0  # share of the meter-days
    switched: float = 1.0  # a branch moves after this share of the record
    drift: float = 0.005  # of the source


@dataclass(frozen=True)
class Feeder:
    parent: np.ndarray  # of each bus; the source, 0, has none
    km: np.ndarray

    def solve(self, power, source):
        """Voltages in kV, and injected MW with the source's in the first column. `power` is consumed MW."""
        size = len(self.parent)

        def table(kind, name, shape, **columns):
            array = initialize_array(kind, name, shape)
            for key, value in columns.items():
                array[key] = value
            return array

        buses, (z, c) = np.arange(size), np.outer(PER_KM, self.km[1:])
        ends = {"from_node": self.parent[1:], "to_node": buses[1:], "from_status": 1, "to_status": 1}
        loads = {"id": 2 * size + buses, "p_specified": 1e6 * power.real, "q_specified": 1e6 * power.imag}
        parts = {
            "node": table("input", "node", size, id=buses, u_rated=VOLTS),
            "line": table(
                "input", "line", size - 1, id=size + buses[1:], r1=z.real, x1=z.imag, c1=c.real, tan1=0, **ends
            ),
            "sym_load": table("input", "sym_load", size, id=loads["id"], node=buses, status=1, type=0),
            "source": table("input", "source", 1, id=size, node=0, status=1, u_ref=1, sk=self.strength, rx_ratio=0.05),
        }
        update = {
            "sym_load": table("update", "sym_load", power.shape, **loads),
            "source": table("update", "source", (len(power), 1), id=size, u_ref=np.reshape(source, (-1, 1))),
        }
        out = PowerGridModel(parts).calculate_power_flow(update_data=update, output_component_types=["node", "source"])
        supply = (out["source"]["p"] + 1j * out["source"]["q"]) / 1e6
        return out["node"]["u"] * np.exp(1j * out["node"]["u_angle"]) / 1e3, np.hstack([supply, -power[:, 1:]])

    strength = 2e8  # the source's short-circuit power

    def below(self):
        """(line, bus), where line k ends at bus k."""
        below = np.eye(len(self.parent), dtype=bool)
        for _ in self.parent:
            np.logical_or.at(below, self.parent[1:], below[1:].copy())
        return below


@dataclass(frozen=True)
class Record:
    table: pd.DataFrame
    feeder: Feeder  # as it is at the end
    metered: np.ndarray
    mean_power: np.ndarray
    mean_source: float

    def rise(self, bus, mw):
        """In percent, at a bus with new generation, while the source's own voltage holds."""
        stiff = replace(self.feeder)
        object.__setattr__(stiff, "strength", 1e15)
        power = np.array([self.mean_power, self.mean_power - mw * (np.arange(len(self.mean_power)) == bus)])
        before, after = abs(stiff.solve(power, self.mean_source)[0][:, bus])
        return 100 * (after / before - 1)

    def audit(self, result):
        """Counts of the trusted lines and coefficients, and of those that break their promise."""
        impedance, ends = PER_KM[0] * self.feeder.km, np.c_[self.feeder.parent, np.arange(len(self.feeder.km))][1:]
        true = Counter()
        for z, flags in zip(impedance[1:], self.feeder.below()[1:, self.metered], strict=True):
            true[" ".join(map(str, self.metered[flags]))] += z
        lines = result.lines[result.lines["trust"] != "unreliable"]
        ours = lines["r"] + 1j * lines["x"]
        theirs = [true[key] for key in lines.get("metered_buses_below", [""] * len(lines))]
        matrix = kron_reduced(laplacian(len(impedance), ends, 1 / impedance[1:]), self.metered)
        trusted = result.estimate.trust > 0
        counts = {"lines": len(result.lines), "trusted lines": len(lines), "trusted coefficients": trusted.sum()}
        counts["wrong lines"] = np.sum(abs(ours - theirs) > 0.1 * abs(ours))
        counts["wrong coefficients"] = np.sum(trusted & (abs(result.matrix - matrix) > 0.05 * abs(result.matrix)))
        return Counter({name: int(count) for name, count in counts.items()})


def simulate(case, seed):
    rng, size, steps = np.random.default_rng(seed), case.buses, case.days * DAY * case.within
    parent = np.array([0, 0, *(rng.integers(max(1, bus - 3), bus) for bus in range(2, size))])
    feeder = Feeder(parent, np.r_[0, 3, rng.lognormal(0, 0.6, size - 2) * 11 / size])

    def wander(columns, memory):
        memory **= 1 / case.within
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal((steps, columns)), axis=0)

    hour = 2 * np.pi * np.arange(steps)[:, None] / DAY / case.within
    daily = (1 - 0.35 * np.cos(hour + rng.normal(0, 0.5, size))) * rng.uniform(0.05, 0.3, size) * 11 / size
    power = daily * (np.exp(0.2 * wander(size, 0.9)) + 0.3j * np.exp(0.3 * wander(size, 0.8)))
    sky = (-np.cos(hour)).clip(0) * (0.7 + 0.25 * wander(1, 0.85)).clip(0)
    power -= sky * (rng.random(size) < case.solar) * 5 / size * (1 + 0.05 * wander(size, 0.1))
    power[:, 0] = 0
    source = 1.02 + case.drift * wander(1, 0.95)
    voltage, injected = feeder.solve(power, source)
    if case.switched < 1:
        bus = rng.integers(size // 2, size)
        homes = [k for k in np.flatnonzero(~feeder.below()[bus]) if k not in (0, parent[bus])]
        feeder = Feeder(np.where(np.arange(size) == bus, rng.choice(homes), parent), feeder.km)
        later = slice(int(case.switched * steps), None)
        voltage[later], injected[later] = feeder.solve(power[later], source[later])
    metered = np.r_[0, np.sort(1 + rng.permutation(size - 1)[round(case.unmetered * size) :])]
    offsets = np.r_[0, rng.uniform(-case.clocks, case.clocks, len(metered) - 1)]

    def read(values, lags):
        times = np.arange(steps)
        late = [
            np.interp(times - lag * case.within, times, own) for own, lag in zip(values.T[metered], lags, strict=True)
        ]
        means = np.transpose(late).reshape(-1, case.within, len(metered)).mean(axis=1)
        noise = case.noise * rng.standard_normal((*means.shape, 2)) @ [1, 1j]
        return means * (1 + case.gain * rng.uniform(-1, 1, len(metered)) + noise)

    u, s = read(voltage, offsets), read(injected, offsets + case.lag)
    rounding = case.step * VOLTS / 1e3
    parts = {"vm_{} [kV]": np.round(abs(u) / rounding) * rounding if rounding else abs(u)}
    parts |= {"va_{} [deg]": np.angle(u, deg=True), "p_{} [MW]": s.real, "q_{} [Mvar]": s.imag}
    lost = np.repeat(rng.random((case.days, len(metered))) < case.gaps, DAY, axis=0)
    columns = {n.format(b): np.where(lost, np.nan, v)[:, k] for n, v in parts.items() for k, b in enumerate(metered)}
    table = pd.DataFrame({"time": pd.date_range("2026-05-01", periods=len(u), freq="15min")} | columns)
    return Record(table, feeder, metered, power.mean(axis=0), 1e3 * abs(voltage[:, 0]).mean() / VOLTS)
