"""A feeder's readings, arranged and filtered for regression."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from locum.errors import LocumError
from locum.identify.laws.regression import require_rows
from locum.identify.measurements import Measurements

FILTER_ORDER = 26  # spans a day of hourly readings
MOST_INSTRUMENTED = 500  # buses; the instruments make the moments four times as costly


def find_substation(measurements: Measurements) -> int:
    _, current = measurements.sample
    return int(measurements.own_input[np.mean(abs(current) ** 2, axis=0).argmax()])


def varying_loads(voltage: ndarray, current: ndarray, own_input: ndarray, substation: int) -> ndarray:
    """Flags the outputs whose power varies, other than the substation's."""
    source, swing = own_input == substation, (voltage[:, own_input] * current.conj()).std(axis=0)
    return ~source & (swing > 1e-4 * swing[~source].max(initial=0)) & (swing > 1e-10 * abs(current).max())


class Channels:
    """The columns: drops, metered currents, demands, conjugate demands, the unmetered total twice, and the source.

    A demand is the current that a load would draw if its voltage stood still. Unlike the current, it does not
    depend on the unmetered loads, so it serves as an instrument. A large feeder has only the demands.
    """

    def __init__(self, measurements: Measurements, substation: int) -> None:
        self.measurements, self.substation, own_input = measurements, substation, measurements.own_input
        if substation not in own_input or len(own_input) < 2:
            raise LocumError(
                "A feeder needs working power meters at its substation and at one load or more. "
                + " ".join([*measurements.notes, "Add them, or name the substation."])
            )
        voltage, current = measurements.sample
        source, self.varies = own_input == substation, varying_loads(voltage, current, own_input, substation)
        if not self.varies.any():
            raise LocumError("No metered load varies, so the voltages show nothing of the lines. Meter loads that do.")
        self.buses, self.loads = np.flatnonzero(np.arange(voltage.shape[1]) != substation), own_input[self.varies]
        n, m = len(self.buses), len(self.loads)
        require_rows(measurements.rows, n + 2 * m + 2, measurements.notes)
        self.sign = np.where(source, _source_sign(current, source, measurements.inputs[substation]), 1)
        self._taps, self._nominal = whitening(current @ self.sign), voltage[:, self.loads].mean(axis=0)

        self.instrumented = n <= MOST_INSTRUMENTED
        self.drop, self.current = np.arange(n), n + np.arange(m)
        self.demand = self.current + m * self.instrumented
        self.conjugate = (self.demand + m)[: m * self.instrumented]
        self.unmetered = self.demand[-1] + len(self.conjugate) + np.array([1, 2])
        self.source = self.unmetered[-1] + 1  # its voltage, which drives the cables' charging and shows gain errors
        self.load_admittance = float(np.sqrt(np.mean(abs(current[:, source] / voltage[:, [substation]]) ** 2)))

    def _columns(self, voltage: ndarray, current: ndarray) -> ndarray:
        drop, metered = voltage[:, self.buses] - voltage[:, [self.substation]], current[:, self.varies]
        demand, unmetered = metered * (voltage[:, self.loads] / self._nominal).conj(), (current @ self.sign)[:, None]
        parts = [drop, metered, demand, demand.conj()] if self.instrumented else [drop, demand]
        return np.hstack([*parts, unmetered, unmetered.conj(), voltage[:, [self.substation]]])

    def blocks(self) -> Iterator[ndarray]:
        """One filter serves every column, so the law that links them is unchanged."""
        earlier, order = np.empty((0, self.source + 1), complex), len(self._taps) - 1
        for voltage, current in self.measurements.blocks():
            block = np.concatenate([earlier, self._columns(voltage, current)])
            earlier = block[-order:].copy()
            if len(block) > order:
                yield filtered(block, self._taps)


def filtered(values: ndarray, taps: ndarray) -> ndarray:
    """Complex columns after a filter, without the first rows, which lack a past."""
    windows = sliding_window_view(np.ascontiguousarray(values).view(float), len(taps), axis=0)
    return (taps[::-1].copy() @ windows.mT).view(complex)


def whitening(unmetered: ndarray) -> ndarray:
    """An autoregressive filter. It removes the daily swing, which unmetered loads share with metered ones."""
    centred = unmetered - unmetered.mean()
    lags = sliding_window_view(centred, min(FILTER_ORDER, len(centred) // 100 + 1) + 1)[:, ::-1]
    lags = np.concatenate([lags.real, lags.imag])
    return np.r_[1, -np.linalg.lstsq(lags[:, 1:], lags[:, 0], rcond=1e-6)[0]]


def _source_sign(current: ndarray, source: ndarray, name: str) -> int:
    """The substation supplies each change in load. Its meter often counts that supply with the loads' own sign."""
    steps = np.diff(current, axis=0)
    supply, load = steps[:, source][:, 0], steps[:, ~source].sum(axis=1)
    share = -(np.vdot(load, supply) / max(np.vdot(load, load).real, 1e-300)).real
    if abs(share) < 0.6:
        raise LocumError(
            f"Bus {name} does not supply the other metered buses: it carries {abs(share):.0%} of a change in their "
            "load. A feeder needs a meter on its only source. Name that bus as the substation, or check the units."
        )
    return 1 if share > 0 else -1
