"""Whether the sensors' noise alone accounts for a law's residuals, if its level is not stated."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy import ndarray
from scipy.optimize import nnls

from locum.identify.laws.algebra import adjoint, inverse, persistence
from locum.identify.laws.regression import FOLLOWER, INDEPENDENT, Regression

MOST_CHANNELS = 600
EVEN = 30  # the ratio of variances within which sensors count as alike


@dataclass(frozen=True)
class SensorNoise:
    """Variances, in the regression's units."""

    x: ndarray
    y: ndarray
    most_x: ndarray  # what the residuals allow


def sensor_noise(regression: Regression, x: ndarray, residual: ndarray) -> SensorNoise | None:
    """None if a hidden node may be at work.

    Independent noise gives the residuals the covariance D_y + A·D_x·Aᴴ. A hidden node with one metered neighbour
    looks like a noisier sensor there. So the residuals must also be white while the states evolve, as a hidden state
    would; or else be faint, and alike at every node.
    """
    outputs, inputs = regression.slopes.shape
    if outputs + inputs > MOST_CHANNELS or regression.freedom < 10 * outputs:
        return None
    covariance = regression.scatter / regression.freedom + 1e-14 * np.eye(outputs)
    shapes, weight = np.hstack([regression.slopes, np.eye(outputs)]), inverse(covariance)
    overlap = adjoint(shapes) @ weight @ shapes
    alone = 1 / (overlap.diagonal().real + 1e-300)  # the most that each sensor could add
    normal = abs(overlap) ** 2 * np.outer(alone, alone) + 1e-6 * np.eye(len(alone))
    shares = _not_negative(normal, np.ones(len(alone)))
    variances = shares * alone
    levels = scipy.linalg.eigvalsh((shapes * variances) @ adjoint(shapes), covariance)
    if abs(levels - 1).max() > 0.1 + 3 * np.sqrt(outputs / regression.freedom):
        return None

    is_white = abs(persistence(residual)).max() < 0.02 + INDEPENDENT / np.sqrt(len(x))
    left = regression.residual_variance
    passed_on = [abs(regression.slopes) ** 2 @ size for size in (regression.x_power, regression.x_scale**-2.0)]
    sizes = [np.ones(outputs), regression.y_power, regression.y_scale**-2.0, *passed_on]
    is_even = outputs > 2 and any(
        (left / (size + 1e-300)).max() < EVEN * (left / (size + 1e-300)).min() for size in sizes
    )
    if not is_white or not (np.median(persistence(x)) > 0.5 or (is_even and left.max() < FOLLOWER)):
        return None
    error = np.sqrt(2 * inverse(normal).diagonal() / regression.freedom)
    most = np.minimum(shares + 2 * error, 1) * alone
    is_felt = (abs(regression.slopes) > INDEPENDENT * regression.std_error).any(axis=0)  # else nothing shows its noise
    x_variance = np.where(is_felt, (shares - 2 * error).clip(0)[:inputs] * alone[:inputs], 0)
    y_variance = np.maximum(left - abs(regression.slopes) ** 2 @ x_variance, 0.01 * left)
    return SensorNoise(x_variance, y_variance, np.where(is_felt, most[:inputs], 0))


def _not_negative(normal: ndarray, target: ndarray) -> ndarray:
    root = scipy.linalg.cholesky(normal)
    return nnls(root, scipy.linalg.solve_triangular(root.T, target, lower=True), maxiter=50 * len(target))[0]
