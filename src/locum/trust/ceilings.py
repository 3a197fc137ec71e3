"""For each signal, the value beyond which a row is unlike those that were calibrated on."""

import numpy as np
from numpy import ndarray

from locum.trust import outlines, shapes
from locum.trust.conformal import margin_of_few
from locum.trust.familiarity import Familiarity, beyond_range
from locum.trust.gaps import CELLS, REASONS
from locum.trust.signals import Signals

HEADROOM, MOST_HEADROOM = 1.25, 3.0  # over the highest level that was calibrated on
# n rows drawn at random leave spaces, at the ends of a range and within it. One of over k / n has a chance of exp(-k).
AT_THE_ENDS, WITHIN = 6.0, 7.0
MOST_BEYOND = 0.1  # of a range


def ceilings(familiarity: Familiarity, held_out: Signals, every: Signals) -> ndarray:
    """From many rows: `held_out` are new to the model, and `every` has its training rows too."""
    least = outlines.least_ceilings(familiarity.arrays) | {shapes.UNLIKE: outlines.USUAL_DEPARTURE}
    levels = np.maximum(HEADROOM * every.levels.max(axis=1) + 1e-6, [least.get(name, 0) for name in every.names])
    return np.concatenate([levels, held_out.counts.max(axis=1)])


def ceilings_of_few(familiarity: Familiarity, held_out: Signals, every: Signals, trained_cases: float) -> ndarray:
    """From a few rows, whose highest values the next usual row would often pass."""
    found = dict(zip([*every.names, *every.count_names], ceilings(familiarity, every, every), strict=True))
    for name, levels in zip(held_out.names, held_out.levels, strict=True):
        if levels.min() > 0:
            rare = min(margin_of_few(np.log(levels)), np.log(MOST_HEADROOM * levels.max()))
            found[name] = max(found[name], np.exp(rare))
    least = dict.fromkeys(map(beyond_range, familiarity.numbers), 2 * min(AT_THE_ENDS / trained_cases, MOST_BEYOND))
    least[REASONS[1]] = (CELLS[1] * WITHIN / trained_cases - 1) // 2  # the depth at the middle of such a space
    return np.array([max(ceiling, least.get(name, 0)) for name, ceiling in found.items()])
