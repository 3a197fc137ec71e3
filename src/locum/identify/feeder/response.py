"""How a feeder's voltages respond to its metered currents: u = Z·i, plus the effect of unmetered loads.

Regressing currents on voltages fails, since voltages carry both the noise and the unmetered loads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from locum.errors import LocumError, listed
from locum.identify.algebra import Moments, adjoint, inverse, serial_inflation
from locum.identify.estimators.regression import require_rows
from locum.identify.measurements import Measurements

FILTER_ORDER = 26  # spans a day of hourly readings
RESOLUTION = 0.002  # of a line: finer than this, the model's own approximations show
USUAL_ROWS = 6400
MOST_INSTRUMENTED = 500  # buses; the instruments make the moments four times as costly


@dataclass(frozen=True)
class Response:
    """Rows and columns are the metered buses other than the substation."""

    buses: ndarray  # their places among all metered buses
    loaded: ndarray  # bool: its current is metered, and varies
    impedance: ndarray  # columns of the others are zero
    covariance: ndarray  # of the residual voltages
    gram: ndarray  # of the currents, as far as they vary on their own; zero for the others
    rows: int
    systematic: float  # a relative error that more rows would not reduce
    voltage: ndarray  # means, at all metered buses
    current: ndarray

    @cached_property
    def weight(self) -> ndarray:
        return inverse(self.covariance)

    @cached_property
    def entries(self) -> int:
        return len(self.buses) * int(self.loaded.sum())

    @cached_property
    def current_information(self) -> ndarray:
        """One over each column's variance, per unit of residual variance."""
        information = np.zeros(len(self.buses))
        information[self.loaded] = 1 / inverse(self.gram[np.ix_(self.loaded, self.loaded)]).diagonal().real
        return information

    @cached_property
    def typical(self) -> complex:
        """The impedance between the substation and a typical loaded bus."""
        own, weights = self.impedance.diagonal(), self.current_information / self.covariance.diagonal().real
        return complex(np.median(abs(own[self.loaded])) * np.exp(1j * np.angle(own @ weights)))

    def strain(self, excess: float) -> float:
        """A misfit's excess as a record of usual length would show it, since a longer one reveals any faint bias."""
        return 1 + (excess - 1) * min(1, USUAL_ROWS / self.rows)

    def misfit(self, model: ndarray) -> float:
        error = self.impedance - model
        return float(np.vdot(error, self.weight @ error @ self.gram).real)


def find_substation(measurements: Measurements) -> int:
    _, current = measurements.sample
    return int(measurements.own_input[np.mean(abs(current) ** 2, axis=0).argmax()])


def measure_response(measurements: Measurements, substation: int) -> Response:
    names, own = np.array(measurements.inputs), measurements.own_input
    if substation not in own or len(own) < 2:
        raise LocumError(
            "A feeder needs working power meters at its substation and at one load or more. "
            + " ".join([*measurements.notes, "Add them, or name the substation."])
        )
    voltage, current = measurements.sample
    source, swing = own == substation, (voltage[:, own] * current.conj()).std(axis=0)
    varies = ~source & (swing > 1e-4 * swing[~source].max()) & (swing > 1e-10 * abs(current).max())
    if not varies.any():
        raise LocumError("No metered load varies, so the voltages show nothing of the lines. Meter loads that change.")
    others, n, m = np.flatnonzero(np.arange(len(names)) != substation), len(names) - 1, int(varies.sum())
    require_rows(measurements.rows, n + 2 * m + 2, measurements.notes)
    sign = np.where(source, _source_sign(current, source, names[substation]), 1)
    taps = _whitening(current @ sign)
    instrumented = n <= MOST_INSTRUMENTED
    nominal, sums = voltage[:, own[varies]].mean(axis=0).conj(), [0.0, 0.0]

    def channels(voltage: ndarray, current: ndarray) -> ndarray:
        drop, metered = voltage[:, others] - voltage[:, [substation]], current[:, varies]
        unmetered = (current @ sign)[:, None]
        demand = metered * voltage[:, own[varies]].conj() / nominal  # the current, had its voltage stood still
        parts = [drop, metered, demand, demand.conj()] if instrumented else [drop, demand]
        return np.hstack([*parts, unmetered, unmetered.conj()])

    def filtered() -> Iterator[ndarray]:
        earlier = None
        for voltage, current in measurements.blocks():
            sums[:] = sums[0] + voltage.sum(axis=0), sums[1] + current.sum(axis=0)
            block = channels(voltage, current)
            block = block if earlier is None else np.concatenate([earlier, block])
            earlier = block[max(0, len(block) - len(taps) + 1) :].copy()
            if len(block) >= len(taps):
                yield _filtered(block, taps)

    moments = Moments.of(filtered())
    drop, metered = np.arange(n), n + np.arange(m)
    demand, controls = metered + m * instrumented, len(moments.gram) - np.array([2, 1])
    _require_independent_loads(moments.gram[np.ix_(demand, demand)], names[own[varies]])
    # Unmetered loads answer a change in voltage with the conjugate of a current. At a fixed power factor
    # that cannot be told from the current itself.
    free = np.zeros(m, bool)
    if instrumented:
        free = abs(moments.gram[demand, demand + m]) < 0.98 * moments.gram[demand, demand].real
        controls = np.r_[(demand + m)[free], controls]
    used = np.r_[drop, metered, demand] if instrumented else np.r_[drop, metered]
    by_control = moments.gram[np.ix_(used, controls)] @ _loose_inverse(moments.gram[np.ix_(controls, controls)])
    gram = moments.gram[np.ix_(used, used)] - by_control @ moments.gram[np.ix_(controls, used)]

    u, i, s = slice(n), slice(n, n + m), slice(len(used) - m, None)
    first_stage = gram[i, s] @ inverse(gram[s, s])
    information = first_stage @ gram[s, i]
    slopes = gram[u, s] @ adjoint(first_stage) @ inverse(information)
    crossed = slopes @ gram[i, u]
    scatter = gram[u, u] - crossed - adjoint(crossed) + slopes @ gram[i, i] @ adjoint(slopes)
    covariance = (scatter + 1e-11 * np.diag(gram[u, u].diagonal())) / (moments.rows - n - m - len(controls))

    place = np.searchsorted(others, own[varies])
    mirrored = (by_control[u] - slopes @ by_control[i])[place[free], np.arange(free.sum())]
    _require_conventions(
        slopes[place, np.arange(m)], mirrored, free, information.diagonal().real / covariance.diagonal().real[place]
    )
    impedance, full, loaded = np.zeros((n, n), complex), np.zeros((n, n), complex), np.isin(drop, place)
    impedance[:, place], full[np.ix_(place, place)] = slopes, information

    head = _filtered(channels(voltage[:4000], current[:4000]), taps)
    some = np.linspace(0, n - 1, min(n, 50)).astype(int)
    residual = (
        head[:, some]
        - head[:, metered] @ slopes[some].T
        - head[:, controls] @ (by_control[some] - slopes[some] @ by_control[i]).T
    )
    covariance *= serial_inflation(head[:, metered], residual)
    line = np.median(abs(slopes[place, np.arange(m)])) / np.sqrt(n)
    covariance[np.diag_indices(n)] += (RESOLUTION * line) ** 2 * np.median(information.diagonal().real)
    mean_voltage, mean_current = sums[0] / measurements.rows, np.zeros(n + 1, complex)
    mean_current[own] = sums[1] * sign / measurements.rows
    systematic = 0.0 if free.mean() > 0.9 else float(abs(mean_voltage / mean_voltage[substation] - 1).max()) / 4
    if systematic:  # that error has the shape of the response itself
        covariance += systematic**2 / m * slopes @ information @ adjoint(slopes)
    return Response(
        others, loaded, impedance, covariance, full, measurements.rows, systematic, mean_voltage, mean_current
    )


def _filtered(block: ndarray, taps: ndarray) -> ndarray:
    return (
        taps[::-1].copy() @ sliding_window_view(np.ascontiguousarray(block).view(float), len(taps), axis=0).mT
    ).view(complex)


def _whitening(unmetered: ndarray) -> ndarray:
    """An autoregressive filter. It removes the daily swing, which unmetered loads share with metered ones."""
    centred = unmetered - unmetered.mean()
    lags = sliding_window_view(centred, min(FILTER_ORDER, len(centred) // 100 + 1) + 1)[:, ::-1]
    lags = np.concatenate([lags.real, lags.imag])
    return np.r_[1, -np.linalg.lstsq(lags[:, 1:], lags[:, 0], rcond=1e-6)[0]]


def _loose_inverse(gram: ndarray) -> ndarray:
    return inverse(gram + np.diag(1e-9 * gram.diagonal() + 1e-30 * gram.diagonal().max() + 1e-300))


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


def _require_independent_loads(gram: ndarray, names: ndarray) -> None:
    tied = gram.diagonal().real * inverse(gram).diagonal().real > 1e4
    if tied.mean() > 0.5:
        raise LocumError(
            f"The lines cannot be determined: the loads at buses {listed(names[tied])} only move together, so no "
            "voltage change can be traced to one of them. Use readings of the individual loads, not scaled profiles, "
            "or switch loads and inverters on their own."
        )


def _require_conventions(own: ndarray, mirrored: ndarray, free: ndarray, weights: ndarray) -> None:
    """A bus's own impedance has a positive resistance, and its voltage follows its current, not the conjugate."""
    direct, error = own @ weights / weights.sum(), weights.sum() ** -0.5
    if free.any():
        forward, backward = (values @ weights[free] / weights[free].sum() for values in (own[free], mirrored))
        ratio = backward / np.conj(forward)
        if abs(ratio) > 0.5 and abs(backward) > 8 * weights[free].sum() ** -0.5:
            if abs(ratio) > 2:
                cause = "Check that q has the same sign convention as p, and that angles lag under load"
            elif abs(ratio - 1) < 0.3:
                cause = "The angles are too small for degrees. If they are in radians, state that unit"
            else:
                cause = "Check the units of va, p and q"
            raise LocumError(f"The voltages do not follow the currents as on any line. {cause}.")
    if direct.real + direct.imag < -8 * error:
        raise LocumError(
            "Voltages rise with load, so the powers have the opposite sign to the one assumed. Injection is "
            "positive unless consumption_positive (--consumption-positive) is set: change that option."
        )
