"""Bands of load, each of which may get a surrogate of its own.

What an outage does depends on which generators are at their reactive limits, and that follows the load. One fit for
the whole range then needs wide margins, where a fit for each band does not.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.screening.surrogate.outlook import Surrogate

MOST_BANDS, FEWEST_BAND_STEPS = 5, 1500


class Band(NamedTuple):
    steps: ndarray  # in rising order
    surrogate: Surrogate  # which judges those steps


def by_load(steps: ndarray, load_mw: ndarray) -> list[ndarray]:
    """Equal shares of the steps, from the lightest to the heaviest; none if they are too few for two bands."""
    count = min(MOST_BANDS, len(steps) // FEWEST_BAND_STEPS)
    if count < 2:
        return []
    return [np.sort(some) for some in np.array_split(steps[np.argsort(load_mw[steps], kind="stable")], count)]
