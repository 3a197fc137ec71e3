"""Find the phase of each channel: first with no tree, and then checked against the fitted feeder."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.optimize import linear_sum_assignment

from locum.identify.meters.circuit import Channels, Lines, side_by_side
from locum.identify.meters.clocks import steps_of
from locum.identify.meters.effects import ALIKE_PHASES, SURE, Effects, regress
from locum.identify.meters.series import LOW_VOLTAGE, Series

STARTS = 16
DECISIVE = 25.0  # χ² between the best phase and the next
MOST_BY_VOLTAGE = 200.0  # this χ² rests on the tree, so the head's power can overrule it
ROWS_CHECKED = 4096


class Phases(NamedTuple):
    channels: Channels
    letters: str  # the name of each wire
    by_supply: ndarray  # (channel, wire): the χ² of each phase, from the head's power
    are_distinct: bool  # whether the groups are known to be phases, and not branches of a balanced feeder


def on_one_wire(series: Series) -> Phases:
    count = len(series.names)
    return Phases(Channels(series.customer, np.zeros(count, int), 1), "", np.zeros((count, 1)), True)


def is_one_circuit(series: Series, level: float) -> bool:
    """Whether the kinds of meter alone show that there are no phases to find."""
    terminals = series.terminal
    if (terminals < 0).all():
        return bool(series.is_total.any() or level > LOW_VOLTAGE)
    return len(set(terminals)) == 1


def find_phases(series: Series, effects: Effects, supply: ndarray | None) -> Phases:
    by_supply = _supply_evidence(series, supply)
    strength = effects.of_power[0] / np.diag(effects.inverse_gram[0]) * np.isfinite(series.volts).any(axis=0)[:, None]
    strength *= np.sqrt(np.diag(effects.inverse_gram[0])) / np.sqrt(np.median(np.diag(effects.noise)) + 1e-20)
    likeness = (strength + strength.T) * (
        1 - np.eye(len(strength))
    )  # a load lowers its own phase, and lifts the others
    meters = [np.flatnonzero(series.customer == customer) for customer in np.unique(series.customer)]
    phase = max(
        (_settled(start, likeness, meters) for start in _clusters(effects.local)),
        key=lambda phase: likeness[phase[:, None] == phase].sum(),
    )
    # The head's terminals name the phases; or else, those of the three-phase customers.
    is_decided = margin(by_supply, by_supply.argmin(axis=1)) > DECISIVE
    named = np.where(is_decided, by_supply.argmin(axis=1), series.terminal)
    say = (named >= 0) * np.where(is_decided | series.is_head, 1, 1e-3)
    phase = linear_sum_assignment(-(np.eye(3)[phase].T * say) @ np.eye(3)[named])[1][phase]
    fixed = (named >= 0) & (is_decided | series.is_head)
    phase = _settled(np.where(fixed, named, phase), likeness, meters, 1e9 * fixed[:, None] * np.eye(3)[named])

    order, across = _order(effects, phase), effects.across(phase)
    are_distinct = bool((series.terminal >= 0).any() or abs(order) > 2 * SURE or across < -0.1)
    if _looks_balanced(supply) or (not are_distinct and across > 0.05):
        return on_one_wire(series)
    if order < (-SURE if (series.terminal >= 0).any() else 0):  # c, and not b, lags a
        letters = "acb" if (series.terminal >= 0).any() else "abc"
        return Phases(Channels(series.customer, -phase % 3, 3), letters, by_supply[:, [0, 2, 1]], are_distinct)
    return Phases(Channels(series.customer, phase, 3), "abc", by_supply, are_distinct)


def _looks_balanced(supply: ndarray | None) -> bool:
    if supply is None:
        return False
    steps = steps_of(supply.real)
    return bool(steps.std(axis=1).mean() < ALIKE_PHASES * abs(steps).mean())


def margin(misfit: ndarray, phase: ndarray) -> ndarray:
    """By how much the best other phase has a larger (channel, wire) misfit than the given one."""
    chosen = np.arange(misfit.shape[1]) == phase[:, None]
    return np.where(chosen, np.inf, misfit).min(axis=1) - misfit[chosen]


def _supply_evidence(series: Series, supply: ndarray | None) -> ndarray:
    """A customer's steps in power appear whole on one phase of the head."""
    if supply is None:
        return np.zeros((len(series.names), 3))
    known = np.isfinite(np.diff(supply.real, axis=0)).all(axis=1)
    loads = np.diff(series.power.real, axis=0)[known] * ~series.is_head
    shares, inverse, noise = regress(np.diff(supply.real, axis=0)[known], loads)
    # No regression is more exact than the clocks allow, and a ridge draws alike loads together.
    variance = 2 * np.diag(inverse) * np.diag(noise).mean() + 0.1**2
    return ((shares.T[:, None] - np.eye(3)) ** 2).sum(axis=2) / variance[:, None] * ~series.is_head[:, None]


def _clusters(local: ndarray) -> list[ndarray]:
    """Groupings by k-means on the sphere, of the channels' leading patterns in voltage."""
    covariance = (local.T @ local).astype(float)
    spread = np.sqrt(np.diag(covariance)) + 1e-20
    sizes, patterns = np.linalg.eigh(covariance / np.outer(spread, spread))
    rng, found = np.random.default_rng(0), []
    for start in range(STARTS):
        kept = 2 + start // 2
        points = patterns[:, -kept:] * np.sqrt(sizes[-kept:].clip(0))
        points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-20
        centres = rng.choice(points, 3, replace=False)
        for _ in range(12):
            group = (points @ centres.T).argmax(axis=1)
            centres = np.eye(3)[group].T @ points
            centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-20
        found.append(group)
    return found


def best_phases(merit: ndarray) -> ndarray:
    """For the (terminal, wire) merits of one meter, a different wire for each terminal."""
    if len(merit) == 1:
        return merit.argmax(axis=1)
    return np.array(max(permutations(range(3), len(merit)), key=lambda wires: merit[range(len(merit)), wires].sum()))


def _settled(phase: ndarray, likeness: ndarray, meters: list[ndarray], bonus: ndarray | None = None) -> ndarray:
    """Move one meter at a time to the group that it is most like."""
    members = np.eye(3)[phase]
    for _ in range(6):
        before = members.copy()
        for channels in meters:
            members[channels] = 0
            merit = likeness[channels] @ members + (0 if bonus is None else bonus[channels])
            members[channels, best_phases(merit)] = 1
        if (members == before).all():
            break
    return members.argmax(axis=1)


def _order(effects: Effects, phase: ndarray) -> float:
    """The evidence that group 1 lags group 0, in standard errors.

    Across phases, the effect of one load on another's voltage differs from its converse. On one phase it does not.
    """
    turn, votes, precisions = np.roll(np.eye(3), 1, axis=1) - np.roll(np.eye(3), -1, axis=1), [], []
    for sign, effect, inverse in zip((1, -1), effects.of_power, effects.inverse_gram, strict=True):
        weights = np.eye(3)[phase].T / np.diag(inverse)
        weights /= weights.sum(axis=1, keepdims=True) + 1e-300
        pattern = weights.T @ turn @ weights
        votes.append(sign * (pattern * effect).sum())
        precisions.append(1 / (((effects.noise @ pattern) * (pattern @ inverse)).sum() + 1e-300))
    return float(np.sum(np.array(votes) * np.sqrt(precisions)) / np.sqrt(2))


def voltage_evidence(
    volts: ndarray,
    busbar: ndarray,
    currents: ndarray,
    drops: ndarray,
    variance: ndarray,
    lines: Lines,
    channels: Channels,
    hidden: ndarray,
) -> ndarray:
    """(channel, wire): a χ² for each phase, from the best match of its voltage with the model's anywhere on it.

    `hidden` is the V² by which the model of each wire may be off. That much misfit does not rule the wire out.
    """
    rows = slice(-ROWS_CHECKED, None)
    read = np.isfinite(volts[rows])
    common = busbar[rows].mean(axis=1, keepdims=True)

    def centred(values: ndarray) -> ndarray:
        values = np.where(read, values, 0)
        return np.where(read, values - values.sum(axis=0) / read.sum(axis=0).clip(1), 0).astype(np.float32)

    measured, own = centred(volts[rows] - common), centred(currents[rows, : len(variance)])
    own /= np.linalg.norm(own, axis=0) + 1e-20
    count, mask = read.sum(axis=0).clip(1), read.astype(np.float32)
    shared, weights = lines.shared(channels), channels.on_wires / variance
    misfit = np.empty((len(variance), channels.wires))
    for wire in range(channels.wires):
        matrix = shared[0] * channels.coupling(1, 0)[wire] + shared[1] * channels.coupling(0, 1)[wire]
        at_busbar = busbar[rows, [wire]] - common
        model = at_busbar - currents[rows] @ side_by_side(matrix).T.astype(np.float32)
        model -= model.mean(axis=0)
        squares = (measured**2).sum(axis=0)[:, None] - 2 * measured.T @ model + mask.T @ model**2
        squares -= (mask.T @ model) ** 2 / count[:, None] + ((own * measured).sum(axis=0)[:, None] - own.T @ model) ** 2
        # A whole branch may be turned by one phase: its drops then fit, but not its busbar's voltage.
        turned = (centred(volts[rows] - at_busbar - common + drops[rows]) ** 2).sum(axis=0)
        # The busbar's voltage is a mean of its channels', which adds their noise, and flatters its own.
        leak = np.where(channels.phase == wire, -1, 1) / (weights[wire].sum() + 1e-20)
        misfit[:, wire] = np.minimum(squares.min(axis=1), turned) / count - leak
    least = misfit.min(axis=1, keepdims=True)
    excess = (misfit - least - hidden * ~channels.on_wires.T).clip(0) / np.maximum(least, variance[:, None])
    excess *= np.sqrt(np.minimum(variance[:, None] / least.clip(1e-12), 1))  # shared patterns persist, and tell less
    return MOST_BY_VOLTAGE * np.tanh(
        np.minimum(count[:, None] / 4, 500) * excess * (count > 1)[:, None] / MOST_BY_VOLTAGE
    )
