"""Solve some contingencies at the training steps, and learn what each of them changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array, vstack

from locum.grid.screening.batches import Batch, Findings, Screener, Solved
from locum.grid.screening.losses import lost_load_mw
from locum.grid.screening.ranking import LEAST_MW
from locum.grid.screening.surrogate.intact import Intact, line_power
from locum.grid.screening.surrogate.regression import FEATURES, directed, fit
from locum.grid.screening.watches import OVERLOAD, Limit

OUTPUTS = "p_or", "p_ex", "q_or", "load_v"  # beyond those of a study
NOTABLE_LOADING, NOTABLE_VOLTAGE = 0.005, 0.001  # changes that are learned even far from a limit
LEAST_ERROR_LOADING, LEAST_ERROR_VOLTAGE = 5e-5, 5e-6
HEADROOM_SHARE = 0.1  # a change that stays under this share of an element's least headroom cannot matter
HELD_STEPS, HELD_WITHIN_PU = 6, 2e-4  # a worst voltage that so many training steps share is held by a generator
HELD_SHARE = 0.02  # so is one that two of them share with this part of all the intact grid's steps
COLLAPSING_PU = 0.15  # an outage that moves a voltage this far may be near divergence


class Pairs(NamedTuple):
    """For one limit, the elements that each contingency moves, one contingency after the other."""

    counts: ndarray  # per contingency
    element: ndarray  # this and the rest are per pair
    coefficients: ndarray  # (pairs, parts, FEATURES): a loading's two parts, or a voltage signed so that more is worse
    error: ndarray  # the largest at any training step that was left out of the fit
    ceiling: ndarray  # the worst value of a voltage that a generator holds, which errs only the other way; or inf


class Lessons(NamedTuple):
    """What is known of some contingencies."""

    pairs: Sequence[Pairs]  # for each limit
    is_fragile: ndarray  # it cannot be estimated, and is solved at every step
    is_cut: ndarray
    added_losses_mw: ndarray  # the most that it changes the grid's losses by
    lost_loads: csr_array  # (contingencies, loads)
    lost_generators: csr_array

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        pairs, *by_contingency, loads, generators = zip(*parts, strict=True)
        pairs_of_limits = [Pairs(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*pairs, strict=True)]
        is_fragile, is_cut, added_losses_mw = map(np.concatenate, by_contingency)
        return cls(pairs_of_limits, is_fragile, is_cut, added_losses_mw, vstack(loads), vstack(generators))


class Standing(NamedTuple):
    """How each element stands to one limit in the intact grid, over all the steps that are to be judged."""

    headroom: ndarray  # the least that it ever lacks of its limit; negative if it passes it
    held_at: ndarray  # its worst signed value, if it rests there in many steps, as a regulated voltage does; or NaN

    @classmethod
    def of(cls, limit: Limit, intact: Intact) -> Self:
        values = intact.values(limit)
        room = np.fmin.reduce(limit.sign * (limit.after_outage(values) - values))
        worst = np.fmax.reduce(limit.sign * values)
        resting_steps = np.count_nonzero(limit.sign * values > worst - HELD_WITHIN_PU, axis=0)
        is_held = resting_steps >= max(HELD_SHARE * len(values), 2 * HELD_STEPS)
        return cls(np.where(limit.monitored, room, np.inf), np.where(is_held, worst, np.nan))


def train(screener: Screener, batch: Batch, *told: Any) -> tuple[Findings, Lessons]:
    """From a batch with the same contingencies at each training step. `told` is what `_learn` takes beside it."""
    solved = screener.solve(batch, OUTPUTS)
    lessons = _learn(screener, solved, *told)
    return screener.reduce(batch, solved), lessons


def train_again(screener: Screener, batch: Batch, *told: Any) -> tuple[None, Lessons]:
    """As `train`, but with no findings, since the study may have counted some of these cases already."""
    return None, _learn(screener, screener.solve(batch, OUTPUTS), *told)


def _learn(
    screener: Screener, solved: Solved, before: Intact, scaled: ndarray, inverse: ndarray, standings: Sequence[Standing]
) -> Lessons:
    """`scaled` holds the features of each contingency at each training step."""
    flow, shape = solved.flow, (len(before.converged), len(scaled))
    loading = directed(flow["loading"], line_power(flow)).reshape(*shape, -1)
    vm_pu = flow["vm_pu"].reshape(*shape, -1)
    lost_loads, lost_generators, is_regular = _losses(screener, solved, shape)
    is_fragile = ~is_regular | ~flow.converged.reshape(shape).all(axis=0)
    is_fragile |= (abs(vm_pu - before.vm_pu[:, None]) > COLLAPSING_PU).any(axis=(0, 2))

    pairs = []
    for limit, standing in zip(screener.limits, standings, strict=True):
        if limit.kind == OVERLOAD:
            start, end = before.directed_loading(), loading
        else:
            start, end = limit.sign * before.vm_pu, limit.sign * vm_pu
        pairs.append(_pairs(start, end, standing, scaled, inverse, is_fragile))
    losses_mw = (flow["p_or"] + flow["p_ex"]).sum(axis=1).reshape(shape)
    added_losses_mw = np.nan_to_num(abs(losses_mw - before.losses_mw[:, None])).max(axis=0)
    return Lessons(pairs, is_fragile, flow.is_cut[: len(scaled)], added_losses_mw, lost_loads, lost_generators)


def _pairs(
    before: ndarray, after: ndarray, standing: Standing, scaled: ndarray, inverse: ndarray, skip: ndarray
) -> Pairs:
    """`after` is shaped (steps, contingencies, elements). It holds directed loadings, or signed voltages."""
    is_loading = np.iscomplexobj(before)
    size = np.abs if is_loading else np.real
    notable, least = (NOTABLE_LOADING, LEAST_ERROR_LOADING) if is_loading else (NOTABLE_VOLTAGE, LEAST_ERROR_VOLTAGE)
    elements, coefficients, errors, ceilings = [], [], [], []
    for case in range(len(scaled)):
        change, value = after[:, case] - before, size(after[:, case])
        largest = abs(change).max(axis=0)
        is_moved = largest + least >= HEADROOM_SHARE * standing.headroom
        is_moved |= (value - size(before)).max(axis=0) > notable
        is_live = np.isfinite(change).all(axis=0) & value.any(axis=0)
        moved = np.flatnonzero(is_moved & is_live & ~skip[case])
        own, estimate = fit(scaled[case], inverse[case], change[:, moved])
        elements.append(moved.astype(np.int32))
        coefficients.append(np.stack([own.real, own.imag] if is_loading else [own], axis=1))
        error = abs(size(before[:, moved] + estimate) - value[:, moved]).max(axis=0)
        errors.append(error + largest[moved].clip(max=least))  # a voltage that is held at its limit needs no margin
        ranked = np.sort(value[:, moved], axis=0)
        is_held = ranked[-1] - ranked[-HELD_STEPS] < HELD_WITHIN_PU
        is_held |= (abs(ranked[-2:] - standing.held_at[moved]) < HELD_WITHIN_PU).all(axis=0)
        ceilings.append(np.where(is_held & (not is_loading), ranked[-1], np.inf))
    return Pairs(
        np.array(list(map(len, elements))),
        np.concatenate(elements),
        np.concatenate(coefficients, dtype=np.float32).reshape(-1, 1 + is_loading, FEATURES),
        np.concatenate(errors, dtype=np.float32),
        np.concatenate(ceilings, dtype=np.float32),
    )


def _losses(screener: Screener, solved: Solved, shape: tuple[int, int]) -> tuple[csr_array, csr_array, ndarray]:
    """The loads and the generators that each contingency loses, and whether that holds at every training step."""
    network, flow, (steps, cases) = screener.grid.network, solved.flow, shape
    loads = network.loads
    is_tripped = ~solved.inputs.get("load_status", np.tile(loads.connected, (cases, 1)))[:cases]
    is_lost = loads.connected & ~(flow["load_v"][:cases] > 0) & ~(is_tripped & (loads.element != ""))
    load_p = np.broadcast_to(solved.inputs.get("load_p", loads.p_mw), flow["load_v"].shape).reshape(*shape, -1)
    found_mw = lost_load_mw(network, solved.inputs, flow).reshape(shape)
    is_regular = np.isclose((load_p * is_lost).sum(axis=2), found_mw, atol=LEAST_MW).all(axis=0)

    row, generator = solved.lost_generators
    times = csr_array((np.ones(len(row)), (row % cases, generator)), (cases, len(network.generators.names)))
    is_regular &= (times.sum(axis=1) == steps * (times > 0).sum(axis=1)).ravel()
    return csr_array(is_lost.astype(float)), times.sign(), is_regular
