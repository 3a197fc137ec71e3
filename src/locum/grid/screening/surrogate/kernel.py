"""The filter's inner loop: each contingency's few moved elements, against one limit, for a block of time steps."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum._support.compiled import inline, kernel
from locum.grid.screening.surrogate.regression import FEATURES
from locum.grid.screening.surrogate.training import Pairs
from locum.grid.screening.watches import ROUNDING


class Levels(NamedTuple):
    """Signed so that more is worse. The last axis of all but the last two is that of the steps."""

    before: ndarray  # (elements, parts, steps): the intact grid's values, as in `Pairs.coefficients`
    limit: ndarray  # (elements, steps)
    new: ndarray  # the excess beyond which a violation is new
    record: ndarray  # (elements,): the excess beyond which it is that element's worst
    monitored: ndarray


class ByCase(NamedTuple):
    """Shaped (contingencies, steps). "Possibly" and "surely" go by the two ends of each estimate's margin."""

    possible_excess: ndarray  # of the worst new violation; 0 for none
    likely_excess: ndarray
    likely_new: ndarray  # how many
    is_surely_new: ndarray
    is_possibly_beyond: ndarray  # with a violation, new or not
    is_surely_beyond: ndarray
    may_set_record: ndarray
    extreme: ndarray  # the worst estimate among the monitored elements


class ByElement(NamedTuple):
    """Shaped (elements, steps)."""

    peak: ndarray  # the worst estimate
    peak_case: ndarray
    beyond: ndarray  # in how many of the counted cases it is likely beyond its limit


def compare(
    pairs: Pairs, levels: Levels, scaled: ndarray, width: ndarray, counted: ndarray
) -> tuple[ByCase, ByElement]:
    """An estimate's margin is its pair's error times the case's `width`. `counted` marks the cases for `beyond`."""
    kinds = np.float32, np.float32, np.int32, bool, bool, bool, bool, np.float32
    cases = ByCase(*(np.zeros(width.shape, kind) for kind in kinds))
    elements = ByElement(*(np.zeros(levels.limit.shape, kind) for kind in (np.float32, np.int32, np.int32)))
    cases.extreme[:] = elements.peak[:] = -np.inf
    _compare(pairs, levels, scaled, width, counted, cases, elements)
    return cases, elements


@inline
def _estimate(before: ndarray, coefficients: ndarray, scaled: ndarray, value: ndarray) -> None:
    for step in range(len(value)):
        total = before[step]
        for feature in range(FEATURES):
            total += coefficients[feature] * scaled[feature, step]
        value[step] = total


@kernel
def _compare(
    pairs: Pairs, levels: Levels, scaled: ndarray, width: ndarray, counted: ndarray, cases: ByCase, elements: ByElement
) -> None:
    """Each loop over the steps is kept short and free of branches, so that it is vectorised."""
    steps, rounding, end = width.shape[1], np.float32(ROUNDING), 0
    value, second = np.empty(steps, np.float32), np.empty(steps, np.float32)
    for case in range(len(pairs.counts)):
        start, end = end, end + pairs.counts[case]
        own_features, own_width, extreme = scaled[case], width[case], cases.extreme[case]
        for pair in range(start, end):
            element, error = pairs.element[pair], pairs.error[pair]
            _estimate(levels.before[element, 0], pairs.coefficients[pair, 0], own_features, value)
            if pairs.coefficients.shape[1] == 2:
                _estimate(levels.before[element, 1], pairs.coefficients[pair, 1], own_features, second)
                for step in range(steps):
                    value[step] = np.sqrt(value[step] * value[step] + second[step] * second[step])

            peak, peak_case = elements.peak[element], elements.peak_case[element]
            for step in range(steps):
                peak_case[step] = case if value[step] > peak[step] else peak_case[step]
                peak[step] = max(peak[step], value[step])
            if not levels.monitored[element]:
                continue
            limit, is_near = levels.limit[element], False
            for step in range(steps):
                extreme[step] = max(extreme[step], value[step])
                is_near |= value[step] - limit[step] + error * own_width[step] > rounding
            if not is_near:
                continue

            for step in range(steps):
                excess, margin = value[step] - limit[step], error * own_width[step]
                if not excess + margin > rounding:
                    continue
                new = levels.new[element, step]
                cases.is_possibly_beyond[case, step] = True
                cases.is_surely_beyond[case, step] |= excess - margin > rounding
                ceiling = max(pairs.ceiling[pair], levels.before[element, 0, step]) - limit[step]
                highest = min(excess + margin, ceiling) if ceiling > rounding else excess + margin
                cases.may_set_record[case, step] |= highest > levels.record[element]
                elements.beyond[element, step] += counted[case, step] & (excess > rounding)
                if excess + margin > new:
                    cases.possible_excess[case, step] = max(cases.possible_excess[case, step], highest)
                    cases.is_surely_new[case, step] |= excess - margin > new
                    if excess > new:
                        cases.likely_excess[case, step] = max(cases.likely_excess[case, step], excess)
                        cases.likely_new[case, step] += 1
