"""Find and correct meters' clock errors, and a delay between the powers and the voltages."""

import numpy as np
from numpy import ndarray
from scipy.fft import fft, fftfreq, ifft, irfft, next_fast_len, rfft

from locum.identify.meters.circuit import Channels, chunks
from locum.identify.meters.series import Series

NOTABLE = 0.02  # of an interval
ROWS_COMPARED = 8192


def steps_of(values: ndarray) -> ndarray:
    """Changes from row to row, with zero at gaps."""
    return np.nan_to_num(np.diff(values, axis=0), copy=False)


def align_whole_intervals(series: Series) -> tuple[ndarray, int]:
    """Shift each meter so that its voltage steps with the others', then all powers so that they move the voltages.

    Returns, in intervals, how early each channel's readings were stamped, and how late the powers were.
    """
    stretch = _fullest(series.volts)
    steps = steps_of(series.volts[stretch])
    read = np.isfinite(np.diff(series.volts[stretch], axis=0))
    most = min(series.day + 8, len(steps) // 4)
    others = (steps.sum(axis=1, keepdims=True) - steps) / (read.sum(axis=1, keepdims=True) - read).clip(1)
    match = _correlations(others, steps, most)
    early = np.zeros(len(series.names), int)
    for customer in np.unique(series.customer):
        channels = series.customer == customer
        early[channels] = _clear_peak(match[:, channels].mean(axis=1), len(steps))
    for channel in np.flatnonzero(early):
        for values in (series.volts, series.power):
            values[:, channel] = _shifted(values[:, channel], early[channel])

    local, mine = steps_of(series.volts[stretch]), ~series.is_head
    local = np.where(local != 0, local - local.mean(axis=1, keepdims=True), 0)
    match = _correlations(steps_of(series.power.real[stretch][:, mine]), local[:, mine], most)
    late = _clear_peak(abs(match.mean(axis=1)), local.size)
    if late:
        series.power[:] = _shifted(series.power, -late)
    return early, late


def _fullest(volts: ndarray) -> slice:
    starts = range(0, max(len(volts) - ROWS_COMPARED, 0) + 1, ROWS_COMPARED // 4)
    return max((slice(k, k + ROWS_COMPARED) for k in starts), key=lambda rows: np.isfinite(volts[rows]).sum())


def _correlations(first: ndarray, second: ndarray, most: int) -> ndarray:
    """(shift, column): of `first` with `second` as it was from -most to most rows before."""
    size = next_fast_len(len(first) + most, real=True)
    sums = irfft(rfft(first, size, axis=0) * rfft(second, size, axis=0).conj(), size, axis=0)
    return sums[np.arange(-most, most + 1)] / (np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0) + 1e-20)


def _clear_peak(match: ndarray, samples: int) -> int:
    middle, peak = len(match) // 2, match.argmax()
    return int(peak - middle) if match[peak] > max(1.2 * match[middle], 8 / np.sqrt(samples)) else 0


def _shifted(values: ndarray, rows: int) -> ndarray:
    result = np.roll(values, rows, axis=0)
    result[slice(rows) if rows > 0 else slice(rows, None)] = np.nan
    return result


def slope_and_bend(values: ndarray) -> tuple[ndarray, ndarray]:
    """The first and second differences in time, centred. Both are zero at the ends."""
    slope, bend = np.zeros_like(values), np.zeros_like(values)
    slope[1:-1] = (values[2:] - values[:-2]) / 2
    bend[1:-1] = values[2:] + values[:-2] - 2 * values[1:-1]
    return slope, bend


def clock_errors(residual: ndarray, fitted: ndarray, read: ndarray, channels: Channels) -> tuple[ndarray, ndarray]:
    """How early each channel is stamped, in intervals, and how much that has smoothed its voltage.

    Both are zero if no clock is notably wrong. A meter's channels share its clock.
    """
    sums = np.zeros((5, residual.shape[1]))
    for rows in chunks(len(residual)):
        left = residual[rows]
        slope, bend = (part * read[rows] for part in slope_and_bend(fitted[rows]))
        pairs = (slope, left), (slope, slope), (bend, left), (bend, bend), (left, left)
        sums += [np.einsum("tc,tc->c", a, b) for a, b in pairs]
    along, slopes, curved, bends, squares = sums @ (channels.customer[:, None] == channels.customer) + 1e-12
    early, variance = -along / slopes, squares / len(residual) / slopes
    if not (abs(early) > NOTABLE + 4 * np.sqrt(variance)).any():
        return np.zeros_like(early), np.zeros_like(early)
    spread = max((early**2 - variance).mean(), NOTABLE**2)
    early *= (spread + early**2) / (spread + early**2 + variance)
    return early.clip(-0.6, 0.6), (-curved / bends).clip(-0.25, 0.25)


def delay(series: ndarray, intervals: ndarray) -> None:
    """Delay each column by a fraction of an interval, in place, leaving the size of every frequency as it is."""
    for column in np.flatnonzero(intervals):
        mirrored = np.r_[series[:, column], series[::-1, column]]
        turn = np.exp(-2j * np.pi * fftfreq(len(mirrored)) * intervals[column])
        series[:, column] = ifft(fft(mirrored) * turn)[: len(series)]


def power_filter(residual: ndarray, drops: ndarray, weights: ndarray) -> tuple[float, float]:
    """The shares of their slope and of their bend that all powers lack. The first is their delay, in intervals."""
    normal, target = np.zeros((3, 3)), np.zeros(3)
    for rows in chunks(len(residual)):
        terms = np.array([drops[rows] - drops[rows].mean(axis=0), *slope_and_bend(drops[rows])])
        weighted = (terms @ weights.astype(np.float32)).reshape(3, -1)
        normal += weighted @ terms.reshape(3, -1).T
        target += weighted @ residual[rows].ravel()
    inverse = np.linalg.pinv(normal)
    found = inverse @ target
    more, slope, bend = found * found**2 / (found**2 + 9 * np.diag(inverse) + 1e-20)  # what noise may give is left
    scale = max(1 + more, 0.5)
    return float(np.clip(slope / scale, -0.6, 0.6)), float(np.clip(bend / scale, -0.3, 0.3))
