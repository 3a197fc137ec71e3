"""Leave local minima. Nearly all have one cause: a current does not show the sign of its reactive power."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from locum.grid.models.twin.bases import median
from locum.grid.models.twin.descent import Descent
from locum.grid.models.twin.misfit import Misfit, Trial
from locum.grid.models.twin.rows import A, P, Q, V
from locum.grid.models.twin.unknowns import CHARGING, LOSS_ANGLE

SUSPECT = 1.6  # a column's median error, over the noise
PATIENCE = 3  # lines in a row for which nothing helps
MOST_ATTEMPTS = 20
GUIDED_STEPS, FREE_STEPS = 5, 8
GUIDE_TEMPERATURE = 0.5  # low, so that one column can pull against the prior


def escape(descent: Descent, trial: Trial) -> Trial:
    """Try the other signs on the lines that fit worst, and keep what lowers the cost."""
    misfit, failures = descent.misfit, 0
    tried: list[int] = []
    for _ in range(MOST_ATTEMPTS):
        excess = (misfit.median_error(trial) / misfit.noise(trial)).max(axis=1)
        excess[tried] = 0
        line, side = (int(k) for k in np.unravel_index(excess.argmax(), excess.shape))
        if excess[line, side] < SUSPECT or failures == PATIENCE:
            break
        tried.append(line)
        failures += 1
        for start in _other_starts(descent, trial, line, side):
            other = descent.run(start, FREE_STEPS)
            if descent.cost(other) < descent.cost(trial) - 1:
                trial, failures = other, 0
                tried.pop()
                break
    return trial


def _other_starts(descent: Descent, trial: Trial, line: int, side: int) -> Iterator[ndarray]:
    misfit = descent.misfit
    if misfit.is_used[:, line, A].any():
        outputs = np.where(misfit.is_used[:, line, None, A], trial.outputs[:, line], np.nan)
        active, reactive = outputs[:, P], outputs[:, Q]  # (rows, 2 ends)
        apparent = misfit.measured[:, line, A] * outputs[:, V]
        yield _guided(descent, trial, line, reactive + _best_offset(apparent, active, reactive))
        usual, size = median(reactive), np.sqrt(median(apparent**2 - active**2).clip(0))
        for sides in [side], [0, 1], [1 - side]:
            sign = np.where(np.isin([0, 1], sides), -1, 1)
            yield _guided(descent, trial, line, reactive - usual + sign * np.copysign(size, usual))
    capacitor, index = trial.vector.copy(), misfit.unknowns.index_of_lines[line, LOSS_ANGLE]
    capacitor[index] = abs(np.pi - capacitor[index])
    yield capacitor


def _best_offset(apparent: ndarray, active: ndarray, reactive: ndarray) -> ndarray:
    """Per end, what a scan would add to the reactive power. How a current varies from row to row hints at the sign."""
    offsets = np.linspace(-1.5, 1.5, 601)[:, None] * median(apparent + abs(reactive))
    error = median(abs(np.hypot(active[:, None], reactive[:, None] + offsets) - apparent[:, None]))
    return offsets[np.nan_to_num(error).argmin(axis=0), [0, 1]]


def _guided(descent: Descent, trial: Trial, line: int, reactive: ndarray) -> ndarray:
    """Fit as if this reactive power had been measured on the line, in place of its currents."""
    misfit, prior = descent.misfit, descent.prior
    measured, unknowns = misfit.measured.copy(), misfit.unknowns
    measured[:, line, A], measured[:, line, Q] = np.nan, reactive
    is_own = (unknowns.owner == line) & (unknowns.kind == CHARGING)
    guide = Descent(
        Misfit(unknowns, misfit.rows, measured, max(misfit.least_noise, 0.01)),
        prior._replace(spread=np.where(is_own, 30, 1) * prior.spread),
        GUIDE_TEMPERATURE,
    )
    return guide.run(trial.vector, GUIDED_STEPS).vector
