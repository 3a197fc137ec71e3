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
GUIDED_STEPS, FREE_STEPS = 3, 8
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
    unknowns = descent.misfit.unknowns
    if descent.misfit.is_used[:, line, A].any():
        for sides in [side], [0, 1], [], [1 - side]:
            yield _reversed_reactive_power(descent, trial, line, sides)
    capacitor, index = trial.vector.copy(), unknowns.index_of_lines[line, LOSS_ANGLE]
    capacitor[index] = abs(np.pi - capacitor[index])
    yield capacitor


def _reversed_reactive_power(descent: Descent, trial: Trial, line: int, sides: list[int]) -> ndarray:
    """Fit as if reactive power had been measured at these ends, with the opposite mean, in place of the current."""
    misfit, prior = descent.misfit, descent.prior
    measured, unknowns = misfit.measured.copy(), misfit.unknowns
    reactive = np.where(misfit.is_used[:, line, A], trial.outputs[:, line, Q], np.nan)
    apparent, active = measured[:, line, A] * trial.outputs[:, line, V], trial.outputs[:, line, P]
    usual, size = median(reactive), np.sqrt(median(apparent**2 - active**2).clip(0))
    measured[:, line, A] = np.nan
    measured[:, line, Q] = reactive - usual + np.copysign(size, usual) * np.where(np.isin([0, 1], sides), -1, 1)
    is_own = (unknowns.owner == line) & (unknowns.kind == CHARGING)
    guide = Descent(
        Misfit(unknowns, misfit.rows, measured, max(misfit.least_noise, 0.01)),
        prior._replace(spread=np.where(is_own, 30, 1) * prior.spread),
        GUIDE_TEMPERATURE,
    )
    return guide.run(trial.vector, GUIDED_STEPS).vector
