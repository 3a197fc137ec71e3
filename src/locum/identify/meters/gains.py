"""Split each meter's mean offset in voltage into its own gain, and the drop that unmetered currents cause."""

from itertools import product

import numpy as np
from numpy import ndarray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from locum.identify.meters.circuit import Channels

GAINS = (2e-5, 3e-4, 1e-3, 2e-3, 3e-3, 5e-3, 1e-2)  # standard deviations that a feeder's meters may have
UNMETERED = (0.01, 0.1, 0.3, 1.0)  # likewise of the current beside a meter, as a share of a meter's usual one
FAR_OFF = 0.015  # a larger gain is a fault, and says nothing of the other meters


def voltage_gains(
    offsets: ndarray, is_read: ndarray, matrix: ndarray, channels: Channels, amps: float, level: float
) -> tuple[ndarray, ndarray]:
    """By how many volts each channel reads too high, and the standard error of its corrected voltage.

    `offsets` are the means of what the model leaves. Gains are independent with zero mean, while unmetered load and
    the cables' charging current move neighbours alike. Each phase of the busbar has a level of its own.
    """
    parts = matrix.real, matrix.imag
    along_lines = sum(part @ part.T + np.outer(part.sum(axis=1), part.sum(axis=1)) for part in parts) * amps**2
    busbar = (0.05 * level) ** 2 * (channels.phase[:, None] == channels.phase)
    read, identity = np.ix_(is_read, is_read), np.eye(is_read.sum())
    usual = np.array(
        [np.median(offsets[wire & is_read]) if (wire & is_read).any() else 0 for wire in channels.on_wires]
    )
    apart = abs(offsets - usual[channels.phase])[is_read]
    is_faulty = apart > max(FAR_OFF * level, 6 * np.median(apart))
    evidence, means, squares = [], [], []
    for gain, unmetered in product(GAINS, UNMETERED):
        variance = (np.where(is_faulty, 0.1, gain) * level) ** 2
        factor = cho_factor(variance * identity + (unmetered**2 * along_lines + busbar)[read])
        inverse = cho_solve(factor, identity)
        pull = inverse @ offsets[is_read]
        evidence.append(-np.log(np.diag(factor[0])).sum() - pull @ offsets[is_read] / 2)
        means.append(variance * pull)
        squares.append(variance - variance**2 * np.diag(inverse) + means[-1] ** 2)
    chances = softmax(evidence)
    excess, error = np.zeros(len(offsets)), np.zeros(len(offsets))
    excess[is_read] = chances @ means
    error[is_read] = np.sqrt((chances @ squares - excess[is_read] ** 2).clip(0))
    error[~is_read] = 2 * error.max()
    return excess, error
