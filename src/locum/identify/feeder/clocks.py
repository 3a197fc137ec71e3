"""Find and correct clocks that are off: of one meter, of its powers alone, or of all powers.

A channel that is late by τ leaves a residual of -τ times its rate of change, so the lags are fitted by Gauss-Newton.
Part of a lag may be undone exactly, as it blends two intervals' values; the rest can only be interpolated. The data
choose that share, which is called the sharpness here.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from locum.errors import listed
from locum.identify.feeder.channels import filtered, whitening
from locum.identify.feeder.excerpt import Excerpt
from locum.identify.laws.algebra import adjoint, inverse
from locum.identify.measurements import Measurements

MOST_LAG = 16  # intervals
FIRST_LEVEL, LEVEL = 7, 3.5  # standard errors, of the first lag and of further ones
LEAST_LAG = 0.003  # intervals
ROUNDS = 10
REACH = 5  # rows beside a break in the record that the correction spoils


@dataclass(frozen=True)
class Lags:
    """In intervals, for each voltage and then each power."""

    values: ndarray
    sharpness: float = 1.0

    def undone(self, excerpt: Excerpt) -> Excerpt:
        """Without the rows that this spoils."""
        if not self.values.any():
            return excerpt
        whole = np.round(self.values)
        delay, part = np.exp(-2j * np.pi * np.fft.fftfreq(len(excerpt)))[:, None], self.values - whole

        def blend(share: ndarray) -> ndarray:
            return 1 - abs(share) + abs(share) * np.where(share > 0, delay, delay.conj())

        exact = np.clip(self.sharpness * part, -0.45, 0.45)  # a blend of halves cannot be undone
        spectrum = np.fft.fft(np.hstack([excerpt.voltage, excerpt.power]), axis=0)
        values = np.fft.ifft(spectrum * delay**-whole * blend(exact - part) / blend(exact), axis=0)
        voltage, power = np.split(values, [excerpt.voltage.shape[1]], axis=1)
        reach = REACH + int(abs(whole).max())
        steps = np.pad(excerpt.steps, reach, constant_values=-(1 << 60))
        return replace(excerpt, voltage=voltage, power=power)[steps[2 * reach :] - steps[: -2 * reach] == 2 * reach]


class _Misfit:
    """The voltages and the supply, regressed on the loads' currents and the substation's voltage."""

    def __init__(self, excerpt: Excerpt, taps: ndarray) -> None:
        inputs = excerpt.voltage.shape[1]
        values = filtered(np.hstack([excerpt.voltage, excerpt.current]), taps)
        values -= values.mean(axis=0)
        values, self.rate = values[1:-1], (values[2:] - values[:-2]) / 2
        causes = np.r_[excerpt.substation, inputs + np.flatnonzero(excerpt.loads)]
        effects = np.r_[excerpt.buses, inputs + np.flatnonzero(excerpt.own_input == excerpt.substation)]
        self.x = values[:, causes]
        gram = self.x.T @ self.x.conj()
        self.precision = inverse(gram + np.diag(1e-12 * gram.diagonal() + 1e-24 * gram.diagonal().max()))
        self.law = np.zeros((len(effects), values.shape[1]), complex)
        self.law[np.arange(len(effects)), effects] = 1
        self.law[:, causes] = -values[:, effects].T @ self.x.conj() @ self.precision
        self.residual = values @ self.law.T
        floor = 1e-7 * np.mean(abs(values[:, effects]) ** 2, axis=0) + 1e-300
        self.covariance = self.residual.T @ self.residual.conj() / len(values) + np.diag(floor)

    @property
    def cost(self) -> float:
        return float(np.linalg.slogdet(self.covariance)[1])

    def source_lags(self, substation: int) -> ndarray:
        """Each other voltage's lag behind the source's swings, or 0 if none is clear.

        The full fit can miss these: together they leave one pattern in the residuals, which it weighs as noise.
        """
        rate = self.rate[:, substation]
        rate = rate - self.x @ (rate @ self.x.conj() @ self.precision)
        size = np.vdot(rate, rate).real + 1e-300
        lags = -(rate.conj() @ self.residual[:, :-1]).real / size
        scores = abs(lags) * np.sqrt(size / self.covariance.diagonal()[:-1].real) * (abs(lags) > LEAST_LAG)
        return np.where(scores > LEVEL, lags.clip(-0.5, 0.5), 0) * (scores.max() > FIRST_LEVEL)

    def equations(self) -> tuple[ndarray, ndarray]:
        """The normal matrix and the target, for every channel's lag."""
        crossed, weighted = self.rate.T @ self.x.conj(), inverse(self.covariance) @ self.law
        rates = self.rate.T @ self.rate.conj() - crossed @ self.precision @ adjoint(crossed)
        target = -np.einsum("ij,ij->j", weighted.conj(), self.residual.T @ self.rate.conj())
        return ((adjoint(self.law) @ weighted) * rates.conj()).real, target.real


class _Search:
    def __init__(self, excerpt: Excerpt, taps: ndarray) -> None:
        self.excerpt, self.taps, self.clocks = excerpt, taps, _clocks(excerpt)
        self.chosen: list[int] = []  # the clocks that are off
        self.last: _Misfit

    def converged(self, lags: Lags) -> tuple[Lags, ndarray, float]:
        """The best lags of this sharpness, their standard errors, and their cost."""
        damping, last = 0.6, np.zeros(len(lags.values))
        for round_ in range(ROUNDS):
            misfit = _Misfit(lags.undone(self.excerpt), self.taps)
            normal, target = misfit.equations()
            step, error = _selected(self.clocks.T @ normal @ self.clocks, self.clocks.T @ target, self.chosen)
            step = (self.clocks @ step).clip(-0.5, 0.5)
            if abs(step).max() < LEAST_LAG / 2 or round_ == ROUNDS - 1:
                break
            if round_:  # central differences understate quick changes, so whole steps would overshoot
                damping = min(damping / max(1 - step @ last / (last @ last), 0.5), 1)
            lags, last = replace(lags, values=lags.values + damping * step), step
        self.last = misfit
        return lags, self.clocks @ error + abs(step), misfit.cost

    def started(self) -> tuple[Lags, ndarray, float]:
        """As `converged`, from no knowledge of the lags."""
        whole = Lags(_whole_lags(self.excerpt))
        fit = self.converged(whole)
        behind = self.last.source_lags(self.excerpt.substation)
        if not behind.any():
            return fit
        meters = 1 + self.excerpt.buses
        self.chosen = [0] * (0 in self.chosen) + meters[behind != 0].tolist()
        return self.converged(Lags(whole.values + self.clocks[:, meters] @ behind))


def aligned(measurements: Measurements, substation: int) -> tuple[Measurements, list[str], float]:
    """The measurements on one clock, notes on the lags, and the relative error that they may leave in an impedance."""
    excerpt = Excerpt.of(measurements, substation)
    fewest = 3 * (len(measurements.inputs) + len(measurements.outputs)) + 100
    if np.sum(excerpt.steps[2 * MOST_LAG :] - excerpt.steps[: -2 * MOST_LAG] == 2 * MOST_LAG) < fewest:
        return measurements, [], 0.0
    taps = whitening(excerpt.current[:, excerpt.own_input == substation][:, 0])
    search = _Search(excerpt, taps)
    lags, error, cost = search.started()
    if not lags.values.any():
        return measurements, [], 0.0
    if search.chosen:
        fits = {1.0: (lags, error, cost)}
        for sharpness in (0.5, 0.0):
            fits[sharpness] = search.converged(replace(lags, sharpness=sharpness))
        best = min(fits.values(), key=lambda fit: fit[2])[0]
        for sharpness in {max(best.sharpness - 0.25, 0), min(best.sharpness + 0.25, 1)} - set(fits):
            fits[sharpness] = search.converged(replace(best, sharpness=sharpness))
        lags, error, _ = min(fits.values(), key=lambda fit: fit[2])
    right = lags.undone(excerpt)
    loads = len(measurements.inputs) + np.flatnonzero(excerpt.loads)
    part = np.median(abs(lags.values - np.round(lags.values))[loads])
    systematic = part * (0.01 + 0.2 * (1 - lags.sharpness)) + np.median(error[loads])
    return measurements.holding(right.rows, right.voltage, right.current), _notes(measurements, lags), systematic


def _clocks(excerpt: Excerpt) -> ndarray:
    """(channel, clock): which channels each clock stamps. That of all powers comes first."""
    inputs, outputs = excerpt.voltage.shape[1], len(excerpt.own_input)
    powers = np.eye(inputs + outputs)[:, inputs:]
    meters = np.vstack([np.eye(inputs), np.eye(inputs)[excerpt.own_input]])
    return np.column_stack([powers.sum(axis=1), meters, powers])


def _selected(normal: ndarray, target: ndarray, chosen: list[int]) -> tuple[ndarray, ndarray]:
    """Adds to `chosen` the clocks that are clearly off, best first. Returns their lags and standard errors."""
    rest, pull, floor = normal.copy(), target.copy(), 1e-6 * normal.diagonal() + 1e-300
    for turn in range(len(target)):
        if turn == len(chosen):
            curvature = np.where(rest.diagonal() > floor, rest.diagonal(), np.inf)
            scores = np.where(abs(pull) > LEAST_LAG * curvature, abs(pull) / np.sqrt(curvature), 0)
            scores[0] *= 1.2  # one cause for all is likelier than one meter's
            if scores.max() < (LEVEL if chosen else FIRST_LEVEL):
                break
            chosen.append(int(scores.argmax()))
        column = rest[chosen[turn]] / max(rest[chosen[turn], chosen[turn]], floor[chosen[turn]])
        pull, rest = pull - column * pull[chosen[turn]], rest - np.outer(column, rest[chosen[turn]])
    lags, error = np.zeros((2, len(target)))
    covariance = inverse(normal[np.ix_(chosen, chosen)])
    lags[chosen], error[chosen] = covariance @ target[chosen], np.sqrt(covariance.diagonal())
    return lags, error


def _whole_lags(excerpt: Excerpt) -> ndarray:
    """Of each meter, from the swings that all voltages share; then of all powers, from the drops that they cause."""
    size = abs(excerpt.voltage)
    shared = np.median(np.diff(size, axis=0), axis=1, keepdims=True)
    meters = _peak(_correlations(np.diff(size, axis=0), shared), len(size))
    lags = np.r_[meters, meters[excerpt.own_input]].astype(float)
    right = Lags(lags).undone(excerpt)
    drop = right.drop[:, np.searchsorted(right.buses, right.own_input[right.loads])]
    by_load = _correlations(np.diff(right.current[:, right.loads], axis=0), np.diff(drop, axis=0))
    lags[len(meters) :] += _peak(np.sqrt(np.mean(by_load**2, axis=1, keepdims=True)), len(right))
    return lags


def _correlations(late: ndarray, early: ndarray) -> ndarray:
    """(lag, column), for lags from -MOST_LAG to MOST_LAG."""
    spectra = [np.fft.fft(part / (np.linalg.norm(part, axis=0) + 1e-300), axis=0) for part in (late, early)]
    return abs(np.fft.ifft(spectra[0] * spectra[1].conj(), axis=0)[np.arange(-MOST_LAG, MOST_LAG + 1)])


def _peak(correlations: ndarray, rows: int) -> ndarray:
    """The lag of each column's peak, if that stands far above the value at no lag, and above the usual one."""
    peak = correlations.max(axis=0)
    is_clear = (peak > 1.3 * correlations[MOST_LAG]) & (peak > 2 * np.median(correlations, axis=0) + 6 / np.sqrt(rows))
    return np.where(is_clear, correlations.argmax(axis=0) - MOST_LAG, 0)


def _notes(measurements: Measurements, lags: Lags) -> list[str]:
    def span(lag: float) -> str:
        if measurements.interval is None:
            return f"{abs(lag):.2g} rows"
        seconds = abs(lag) * measurements.interval
        return f"{seconds / 60:.3g} minutes" if seconds >= 60 else f"{seconds:.2g} seconds"

    def each(names: list[str], values: ndarray) -> str:
        worst = [k for k in np.argsort(-abs(values)) if abs(values[k]) > LEAST_LAG]
        return listed(f"{names[k]} ({span(values[k])} {'late' if values[k] > 0 else 'early'})" for k in worst)

    voltage, power = np.split(lags.values, [len(measurements.inputs)])
    power = power - voltage[measurements.own_input]
    common, notes = float(np.median(power)), []
    if abs(common) > LEAST_LAG:
        notes.append(
            f"The powers {'trail' if common > 0 else 'lead'} the voltages by {span(common)}, which is corrected."
        )
    if meters := each(measurements.inputs, voltage - np.median(voltage)):
        notes.append(f"These meters' clocks are off, which is corrected: {meters}.")
    if powers := each(measurements.outputs, power - common):
        notes.append(f"These meters' powers are out of step with their voltages, which is corrected: {powers}.")
    return notes
