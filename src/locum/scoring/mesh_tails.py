"""What a mean error hides in a field whose rows differ in size: the worst rows, a weak channel, a missed peak."""

import math
from collections.abc import Iterator

import numpy as np

from locum._support.pages.words import short_number
from locum.benchmark import AccuracyRule, Floors
from locum.scorecard import Check
from locum.scoring.accuracy import SQUARED, Errors
from locum.scoring.blocks import GROUPS, Piece
from locum.scoring.bounds import Bounded, bounded, ratios_left_out
from locum.scoring.checks import CHANNEL, check
from locum.scoring.tails import CHANNEL_ERROR, RELATIVE_METRICS, SMALL_COLUMN, TINY, highest
from locum.scoring.worst_rows import BAD, WorstRows, times
from locum.trust.rowwise import difference, relative_l2, root_mean_squares
from locum.trust.scans import largest_magnitudes

NEGLIGIBLE = 1e-3  # of the largest channel's deviation: what a solver leaves of a component that should be zero


class MeshTails:
    """As `Tails`. Meshes share no node, and a node at a sharp corner may be far off in a good answer."""

    def __init__(self, name: str, rule: AccuracyRule, floors: Floors, errors: Errors) -> None:
        self._name, self._rule, self._errors, self._floor = name, rule, errors, floors.mape
        self._usual_size = math.sqrt(np.mean(errors.spread.size**2))
        self._worst_rows, self._worst_value = WorstRows(name), 0.0
        self._peak_errors, self._peaks = np.zeros((2, GROUPS))

    @np.errstate(all="ignore")
    def add(self, piece: Piece) -> None:
        predicted, truth = piece.predicted[self._name], piece.stored[self._name]
        error = difference(predicted, truth, float)
        if self._rule.metric in RELATIVE_METRICS:
            multiples = relative_l2(predicted, truth, max(self._floor, SMALL_COLUMN * self._usual_size))
        else:
            multiples = root_mean_squares(error)
        self._worst_rows.add(multiples / acceptable_norm(self._rule, self._errors.column_range.mean()), piece)
        peaks = largest_magnitudes(truth)
        self._peak_errors[piece.group] += abs(largest_magnitudes(predicted) - peaks).sum()
        self._peaks[piece.group] += peaks.sum()
        shares = largest_magnitudes(error) / np.maximum(peaks, max(self._usual_size, self._floor))
        self._worst_value = max(self._worst_value, float(shares.max()))

    def checks(self, blocks: int, least_blocks: int) -> Iterator[Check]:
        name, used = self._name, self._errors.rows > 0
        yield from self._worst_rows.checks(blocks, least_blocks)
        variance = self._errors.spread.variance
        if len(variance) > 1:
            is_signal = variance > NEGLIGIBLE**2 * variance.max()
            squares, nodes = self._errors.sums[used, SQUARED], self._errors.summed[used, None]
            channel, worst = highest(squares * is_signal, nodes * variance, 2)
            share = short_number(100 * worst.value)
            finding = f"{name}[:, {channel}] is off by {share}% of its own spread, where {CHANNEL_ERROR:.0%} is allowed"
            yield check(CHANNEL, name, worst, CHANNEL_ERROR, finding)
        if self._rule.metric in RELATIVE_METRICS and self._peaks.any():
            errors, allowed = self._peak_errors[used], self._peaks[used] * max(self._rule.acceptable, TINY)
            peak = bounded(float(errors.sum() / allowed.sum()), ratios_left_out(errors, allowed))
            yield check("peak", name, peak, BAD, f"the peak of {name} is off by {times(peak.value, BAD)}")
        finding = f"in one row, a value of {name} is off by {short_number(self._worst_value)} times that row's peak"
        yield check("worst value", name, Bounded.certain(self._worst_value), 1.0, finding)


def acceptable_norm(rule: AccuracyRule, extent: float) -> float:
    """The acceptable error of one row: a relative L2 error under a relative metric, and else an RMSE."""
    if rule.metric == "mse":
        return max(math.sqrt(rule.acceptable), TINY)
    return max(rule.acceptable * (extent if rule.metric == "nrmse" else 1.0), TINY)
