"""What a mean error hides: the worst rows, the worst single value, and the worst line or channel."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy import ndarray

from locum._support.compiled import kernel
from locum._support.pages.words import short_number
from locum.benchmark import AccuracyRule, Floors
from locum.scorecard import Check
from locum.scoring.accuracy import ABSOLUTE, SQUARED, TOP_ERROR, TOP_WEIGHT, Errors, as_matrices
from locum.scoring.blocks import Piece
from locum.scoring.bounds import Bounded, margin, ratios_left_out
from locum.scoring.checks import CHANNEL, check
from locum.scoring.spread import Spread
from locum.scoring.worst_rows import BAD, GROSS, WorstRows, times

CHANNEL_ERROR = 0.25  # of a channel's own standard deviation
MOST_CHANNELS = 16  # a longer axis is taken for the nodes of a field
MOST_QUANTITIES = 128  # up to this length, it is a list of quantities if their spreads jump by over `ERRATIC`
ERRATIC = 3.0
# Shares of a column's mean: what it may always be off by, and a spread that is only round-off.
OF_MEAN, ROUND_OFF = 1e-3, 1e-6
SMALL_COLUMN = 0.05  # a column's size counts as at least this share of the whole variable's
RELATIVE_METRICS = ("mape", "mape90", "mape10", "relative_l2")
TINY = 1e-150  # in place of a threshold of zero
Label = TypeVar("Label")


class Tails:
    """One graded output's largest errors, as multiples of the error that the benchmark accepts.

    `may_mix` says that its columns may be different quantities, as in a user's matrix of outputs.
    """

    def __init__(
        self, name: str, shape: tuple[int, ...], rule: AccuracyRule, floors: Floors, errors: Errors, *, may_mix: bool
    ) -> None:
        self._may_mix = may_mix
        self._name, self._shape, self._metric, self._errors = name, shape, rule.metric, errors
        self._is_squared = rule.metric in ("mse", "rmse", "nrmse", "relative_l2")
        self._acceptable = max(math.sqrt(rule.acceptable) if rule.metric == "mse" else rule.acceptable, TINY)
        # A value may be off by `_share` of itself. Beside that, each column has an allowance in the variable's unit:
        # one as part of a row, one for its own mean error, and one for a single value.
        spread = errors.spread
        if rule.metric in RELATIVE_METRICS:
            floor = TINY if rule.metric == "relative_l2" else getattr(floors, rule.metric)
            least_size = max(floor, SMALL_COLUMN * math.sqrt(np.mean(spread.size**2)), TINY)
            self._share = self._acceptable
            self._in_row = np.full(len(spread.mean), self._acceptable * least_size * SMALL_COLUMN)
            self._of_column = self._of_value = self._acceptable * np.maximum(spread.size, least_size)
        else:
            scale = errors.column_range if rule.metric == "nrmse" else np.ones(len(spread.mean))
            self._share = 0.0
            self._in_row = self._of_column = self._acceptable * scale
            self._of_value = np.maximum(BAD * self._of_column, np.sqrt(spread.variance) / GROSS)
        self._worst_rows = WorstRows(name)
        self._worst_values = np.zeros(len(spread.mean))

    def add(self, piece: Piece) -> None:
        predicted, truth = piece.predicted[self._name], piece.stored[self._name]
        allowances = self._share, self._in_row, self._of_value
        by_row = _row_errors(*as_matrices(predicted, truth), *allowances, self._is_squared, self._worst_values)
        self._worst_rows.add(by_row, piece)

    def checks(self, blocks: int, least_blocks: int) -> Iterator[Check]:
        """Every value must have been finite."""
        name = self._name
        yield from self._worst_rows.checks(blocks, least_blocks)
        if len(self._worst_values) == 1:
            return
        column, worst = self._worst_column()
        yield check("worst column", name, worst, BAD, f"{self._label(column)} is off by {times(worst.value, BAD)}")
        if self._share == 0 or self._metric == "relative_l2":
            yield from self._spread_checks()
        column = int(self._worst_values.argmax())
        worst = Bounded.certain(float(self._worst_values[column]))
        excess = short_number(worst.value / GROSS)
        finding = f"in one row, {self._label(column)} is off by {excess} times as much as any one value may be"
        yield check("worst value", name, worst, GROSS, finding)

    def _label(self, column: int) -> str:
        return f"{self._name}[{', '.join(map(str, np.unravel_index(column, self._shape)))}]"

    def _by_group(self, which: int) -> tuple[ndarray, ndarray]:
        """One of the sums as (group, column), and the rows as (group, 1), in the groups that have rows."""
        used = self._errors.rows > 0
        return self._errors.sums[used, which], self._errors.summed[used, None]

    def _worst_column(self) -> tuple[int, Bounded]:
        """Of the columns' errors over all rows, and under MAPE90 also over their highest rows."""
        sums, rows = self._by_group(SQUARED if self._is_squared else ABSOLUTE)
        power = 2 if self._is_squared else 1
        found = [highest(sums, rows * self._of_column**power, power)]
        if self._metric == "mape90":
            (errors, _), (weights, _) = self._by_group(TOP_ERROR), self._by_group(TOP_WEIGHT)
            is_large = self._of_column <= self._acceptable * self._errors.spread.size
            found.append(highest(errors * is_large, weights * self._acceptable, 1))
        return _worst_of(found)

    def _spread_checks(self) -> Iterator[Check]:
        """Hold each channel and column to its own spread, since a threshold for them all suits only the largest."""
        squares, rows = self._by_group(SQUARED)
        spread = self._errors.spread
        variance = _held_to(spread, OF_MEAN)
        in_channel, most_channels = variance, MOST_CHANNELS
        if self._may_mix:  # a pressure of 101325 ± 50 beside a force must follow its own ± 50
            is_constant = spread.variance <= (ROUND_OFF * spread.mean) ** 2
            in_channel = _held_to(spread, np.where(is_constant, OF_MEAN, ROUND_OFF))
            if len(self._shape) == 1 and MOST_CHANNELS < self._shape[0] <= MOST_QUANTITIES:
                is_signal = _is_signal(spread)
                if _is_erratic(spread.variance[is_signal]):
                    in_channel, most_channels = in_channel * is_signal, MOST_QUANTITIES
        channels = []
        for axis, length in enumerate(self._shape):
            if 1 < length <= most_channels:
                others = tuple(k for k in range(len(self._shape)) if k != axis)
                of_channel = in_channel.reshape(self._shape).sum(axis=others)
                errors = squares.reshape(-1, *self._shape).sum(axis=tuple(k + 1 for k in others))
                channel, worst = highest(errors * (of_channel > 0), rows * of_channel, 2)
                index = ", ".join(str(channel) if k == axis else ":" for k in range(len(self._shape)))
                channels.append((f"{self._name}[{index}]", worst))
        if channels:
            yield self._spread_check(CHANNEL, *_worst_of(channels))
        # In a field, a node that barely moves may be three times as far off as the others usually are.
        usual = np.median(squares.sum(axis=0)) / rows.sum() * (3 / CHANNEL_ERROR) ** 2
        column, worst = highest(squares * (variance > 0), rows * np.maximum(variance, usual), 2)
        yield self._spread_check("small column", self._label(column), worst)

    def _spread_check(self, name: str, label: str, worst: Bounded) -> Check:
        share = short_number(100 * worst.value)
        finding = f"{label} is off by {share}% of its own spread, where {CHANNEL_ERROR:.0%} is allowed"
        return check(name, self._name, worst, CHANNEL_ERROR, finding)


def _held_to(spread: Spread, of_mean: float | ndarray) -> ndarray:
    """The variance that each column's error is weighed against. It is 0 where the truth is constant."""
    variance = np.maximum(spread.variance, (of_mean * spread.mean / CHANNEL_ERROR) ** 2)
    return np.where(spread.variance > 1e-26 * spread.variance.max(), variance, 0.0)


def _is_signal(spread: Spread) -> ndarray:
    """Which columns vary, and not merely by what a solver leaves of zero, which is tiny and of either sign."""
    is_residue = (spread.variance < 1e-16 * spread.variance.max()) & (spread.mean**2 < spread.variance)
    return (spread.variance > 0) & ~is_residue


def _is_erratic(variances: ndarray) -> bool:
    """Whether spreads jump from one column to the next. Along a field they change smoothly, however steeply."""
    return len(variances) > 2 and np.median(abs(np.diff(np.log(variances) / 2, 2))) > math.log(ERRATIC)


@np.errstate(all="ignore")
def highest(errors: ndarray, allowed: ndarray, power: int) -> tuple[int, Bounded]:
    """The column with the highest ratio of two sums, each (group, column), and bounds on the highest ratio."""
    values = np.nan_to_num(errors.sum(axis=0) / allowed.sum(axis=0)) ** (1 / power)
    left_out = ratios_left_out(errors, allowed).clip(0) ** (1 / power)
    margins = margin(np.where(np.isfinite(left_out), left_out, values))
    column = int(values.argmax())
    low = max(0.0, float((values - margins).max()))
    return column, Bounded(float(values[column]), low, float((values + margins).max()))


def _worst_of(found: Sequence[tuple[Label, Bounded]]) -> tuple[Label, Bounded]:
    label, _ = max(found, key=lambda pair: pair[1].value)
    return label, Bounded(*np.max([worst for _, worst in found], axis=0).tolist())


@kernel
def _row_errors(
    predicted: ndarray,
    truth: ndarray,
    share: float,
    in_row: ndarray,
    of_value: ndarray,
    is_squared: bool,
    worst_values: ndarray,
) -> ndarray:
    """Each row's error over its allowance. Also raise `worst_values` to each column's largest error over its own."""
    by_row = np.empty(len(truth))
    for row in range(len(truth)):
        total, allowed = 0.0, 0.0
        for k in range(truth.shape[1]):
            error, own = abs(np.float64(predicted[row, k]) - truth[row, k]), share * abs(truth[row, k])
            allowance = max(own, in_row[k])
            total += error * error if is_squared else error
            allowed += allowance * allowance if is_squared else allowance
            if error > worst_values[k] * max(own, of_value[k]):
                worst_values[k] = error / max(own, of_value[k])
        ratio = total / allowed if total else 0.0
        by_row[row] = np.sqrt(ratio) if is_squared else ratio
    return by_row
