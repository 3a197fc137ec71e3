"""How a feeder's voltages respond to its metered currents: u = Z·i, plus the effect of unmetered loads.

Regressing currents on voltages fails, since voltages carry both the noise and the unmetered loads.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.identify.feeder.channels import Channels
from locum.identify.laws.algebra import Moments, adjoint, inverse, serial_inflation
from locum.identify.measurements import Measurements

RESOLUTION = 0.002  # of a line: finer than this, the model's own approximations show
USUAL_ROWS = 6400
SOURCE_SHARE = 0.005  # of the source's swings, which cable charging or a gain error puts into a drop
RESTRAINT = 4  # a plausible slope, over the error that shared noise may give it
FOLLOWING = 0.3  # how much of the unmetered loads' spread over the feeder is feared in those that follow metered ones
LEAST_FOLLOWING = 0.15  # of the total's own variance; less is what the filter leaves of the daily swing
FEWEST_DISCOUNTED = 3  # loads; fewer cannot spare a direction


@dataclass(frozen=True)
class Response:
    """How the voltages respond to the currents. Rows and columns are the metered buses but the substation."""

    buses: ndarray  # their places among all metered buses
    loaded: ndarray  # bool: its current is metered, and varies
    impedance: ndarray  # columns of the others are zero
    covariance: ndarray  # of the residual voltages
    gram: ndarray  # of the currents, as far as they vary on their own; zero for the others
    rows: int
    systematic: float  # a relative error that more rows would not reduce
    voltage: ndarray  # means, at all metered buses
    current: ndarray
    discounted: float = 0.0  # how much of one direction of the currents `gram` leaves out, from 0 to 1

    @cached_property
    def weight(self) -> ndarray:
        return inverse(self.covariance)

    @cached_property
    def entries(self) -> float:
        return len(self.buses) * (int(self.loaded.sum()) - self.discounted)

    @cached_property
    def current_information(self) -> ndarray:
        """One over each column's variance, per unit of residual variance."""
        information = np.zeros(len(self.buses))
        information[self.loaded] = 1 / inverse(self.gram[np.ix_(self.loaded, self.loaded)]).diagonal().real
        return information

    @cached_property
    def typical(self) -> complex:
        """The impedance between the substation and a typical loaded bus."""
        self_impedance, weights = self.impedance.diagonal(), self.current_information / self.covariance.diagonal().real
        return complex(np.median(abs(self_impedance[self.loaded])) * np.exp(1j * np.angle(self_impedance @ weights)))

    def strain(self, excess: float) -> float:
        """A misfit's excess as a record of usual length would show it, since a longer one reveals any faint bias."""
        return 1 + (excess - 1) * min(1, USUAL_ROWS / self.rows)

    def misfit(self, model: ndarray) -> float:
        error = self.impedance - model
        return float(np.vdot(error, self.weight @ error @ self.gram).real)


def measure_response(measurements: Measurements, substation: int, systematic: float = 0.0) -> Response:
    """`systematic` is a relative error that the readings are known to carry."""
    channels = Channels(measurements, substation)
    moments, n, m = Moments.of(channels.blocks()), len(channels.buses), len(channels.loads)
    demand = channels.demand
    _require_independent_loads(moments.gram[np.ix_(demand, demand)], np.array(measurements.inputs)[channels.loads])
    # Unmetered loads answer a change in voltage with the conjugate of a current. At a fixed power factor
    # that cannot be told from the current itself.
    free = np.zeros(m, bool)
    if channels.instrumented:
        free = abs(moments.gram[demand, channels.conjugate]) < 0.98 * moments.gram[demand, demand].real
    controls = np.r_[channels.conjugate[np.flatnonzero(free)], channels.unmetered, channels.source]
    faint = _restrain_controls(moments.gram, channels)
    slopes, by_control, information, scatter = _instrumented_fit(moments.gram, channels, controls)
    covariance = scatter / (moments.rows - n - m - len(controls)) * measurements.gap_inflation

    place = np.searchsorted(channels.buses, channels.loads)
    self_impedance, mirrored = slopes[place, np.arange(m)], by_control[place[free], np.arange(free.sum())]
    _require_conventions(
        self_impedance, mirrored, free, information.diagonal().real / covariance.diagonal().real[place]
    )

    head, some = next(channels.blocks()), np.linspace(0, n - 1, min(n, 50)).astype(int)
    residual = head[:, some] - head[:, channels.current] @ slopes[some].T - head[:, controls] @ by_control[some].T
    covariance *= serial_inflation(head[:, channels.current], residual)
    line = np.median(abs(self_impedance)) / np.sqrt(n)
    covariance[np.diag_indices(n)] += (RESOLUTION * line) ** 2 * np.median(information.diagonal().real)
    information, discounted = _discounted(information, moments, channels, faint)
    voltage, current = measurements.means[0], np.zeros(n + 1, complex)
    current[measurements.own_input] = measurements.means[1] * channels.sign
    systematic += _rounding_bias(measurements.sample[0][:, channels.buses])
    systematic += 0.0 if free.mean() > 0.9 else float(abs(voltage / voltage[substation] - 1).max()) / 4
    if systematic:  # that error has the shape of the response itself
        covariance += systematic**2 / m * slopes @ information @ adjoint(slopes)

    impedance, gram, loaded = np.zeros((n, n), complex), np.zeros((n, n), complex), np.isin(channels.drop, place)
    impedance[:, place], gram[np.ix_(place, place)] = slopes, information
    return Response(
        channels.buses, loaded, impedance, covariance, gram, moments.rows, systematic, voltage, current, discounted
    )


def _given(gram: ndarray, kept: ndarray, known: ndarray) -> ndarray:
    """The moments of some columns, less what others explain."""
    crossed = gram[np.ix_(kept, known)]
    return gram[np.ix_(kept, kept)] - crossed @ _loose_inverse(gram[np.ix_(known, known)]) @ adjoint(crossed)


def _restrain_controls(gram: ndarray, channels: Channels) -> float:
    """Adds a ridge to the moments of the unmetered total and of the source's voltage.

    Both are computed from the same noisy voltages as the drops. Where they hold little else, as with rounded voltages
    or no unmetered load, a free fit would give them huge slopes, to cancel that noise, and so bend Z. The ridge keeps
    that error to a fraction of a plausible slope. Returns the sum of squares of a current too faint to show.
    """
    some, controls = channels.drop[:: len(channels.drop) // 50 + 1], np.r_[channels.unmetered, channels.source]
    load = gram[np.ix_(channels.demand, channels.demand)].sum().real
    impedance = abs(gram[np.ix_(some, channels.demand)].sum(axis=1)).max() / load + 1e-100
    per_noise = RESTRAINT * np.r_[np.full(2, channels.load_admittance / impedance), 1 / SOURCE_SHARE]
    left, drops = _given(gram, np.r_[some, controls], channels.current), np.arange(len(some))
    noise = left.diagonal()[drops].real.min()
    for _ in range(5):  # the quietest drop bounds the noise, more tightly as the controls explain more
        ridged = left + np.diag(np.r_[np.zeros(len(some)), per_noise * max(noise, 0)])
        noise = _given(ridged, drops, len(some) + np.arange(3)).diagonal().real.min()
    gram[controls, controls] += per_noise * max(noise, 0)
    return max(noise, 0) / impedance**2


def _discounted(information: ndarray, moments: Moments, channels: Channels, faint: float) -> tuple[ndarray, float]:
    """The information, less that on the one mix of metered loads which the unmetered total follows.

    Panels under one sky do that. Their place on the feeder is unknown, so the response to that mix is too.
    """
    m = len(channels.demand)
    gram = _given(moments.gram, np.r_[channels.demand, channels.unmetered[0]], np.array([channels.source]))
    follows = gram[m, :m] @ inverse(gram[:m, :m])
    explained = float((follows @ gram[:m, m]).real)
    own = (max(gram[m, m].real - explained, 0) + faint) / moments.rows + 1e-300
    clear = max(0.0, 1 - (m + 4 * np.sqrt(m)) * own / max(explained, 1e-300))  # chance alone explains m rows' worth
    if not clear or explained < LEAST_FOLLOWING * own * moments.rows or m < FEWEST_DISCOUNTED:
        return information, 0.0
    along = information @ follows.conj()
    strength = float((follows @ along).real)
    share = min(strength / (strength + own / (FOLLOWING * clear)), 0.999)
    return information - share * np.outer(along, along.conj()) / strength, share


def _rounding_bias(voltage: ndarray) -> float:
    """Rounding acts as noise only while the voltages sweep over its steps. Else it bends the slopes, by this share."""
    sizes = abs(voltage[:5000, :: voltage.shape[1] // 20 + 1])
    rises = np.diff(np.sort(sizes, axis=0), axis=0)
    rises = rises[rises > 1e-6 * sizes.mean()]
    if not len(rises) or len(rises) > 20 * sizes.shape[1]:
        return 0.0
    sweep = max(np.median(sizes.var(axis=0)) / np.median(rises) ** 2 - 1 / 12, 0)
    return float(min(2 * np.exp(-2 * np.pi**2 * sweep), 1))


def _instrumented_fit(moments: ndarray, channels: Channels, controls: ndarray) -> tuple[ndarray, ...]:
    """Two-stage least squares. The slopes on currents and on controls, the information, and the scatter."""
    used, n, m = channels.demand[-1] + 1, len(channels.drop), len(channels.current)
    on_controls = moments[:used, controls] @ _loose_inverse(moments[np.ix_(controls, controls)])
    gram = moments[:used, :used] - on_controls @ moments[controls, :used]
    u, i, s = slice(n), slice(n, n + m), slice(used - m, used)
    first_stage = gram[i, s] @ inverse(gram[s, s])
    information = first_stage @ gram[s, i]
    slopes = gram[u, s] @ adjoint(first_stage) @ inverse(information)
    crossed = slopes @ gram[i, u]
    scatter = gram[u, u] - crossed - adjoint(crossed) + slopes @ gram[i, i] @ adjoint(slopes)
    scatter[np.diag_indices(n)] += 1e-11 * gram[u, u].diagonal()  # what rounding may have taken
    return slopes, on_controls[u] - slopes @ on_controls[i], information, scatter


def _loose_inverse(gram: ndarray) -> ndarray:
    return inverse(gram + np.diag(1e-9 * gram.diagonal() + 1e-30 * gram.diagonal().max() + 1e-300))


def _require_independent_loads(gram: ndarray, names: ndarray) -> None:
    tied = gram.diagonal().real * inverse(gram).diagonal().real > 1e4
    if tied.mean() > 0.5:
        raise LocumError(
            f"The lines cannot be determined: the loads at buses {listed(names[tied])} only move together, so no "
            "voltage change can be traced to one of them. Use readings of the individual loads, not scaled profiles, "
            "or switch loads and inverters on their own."
        )


def _require_conventions(self_impedance: ndarray, mirrored: ndarray, free: ndarray, weights: ndarray) -> None:
    """A bus's own impedance has a positive resistance, and its voltage follows its current, not the conjugate."""
    direct, error = self_impedance @ weights / weights.sum(), weights.sum() ** -0.5
    if free.any():
        forward, backward = (
            values @ weights[free] / weights[free].sum() for values in (self_impedance[free], mirrored)
        )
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
