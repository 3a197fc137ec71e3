"""A model's calibration: what turns the signals of a row into its error bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.trust.conformal import AIMED_MISS_RATE, MISS_RATE, margin, margin_among_trusted, margin_of_few, worst_of_each
from locum.trust.envelope import Envelope
from locum.trust.familiarity import Familiarity
from locum.trust.network import Network
from locum.trust.power_law import PowerLaw
from locum.trust.signals import Signals
from locum.trust.tolerance import Tolerance

Estimator = Network | Envelope | PowerLaw


class HeldOut(NamedTuple):
    """The rows that it was calibrated on, each as judged by a network that had not seen it."""

    errors: ndarray  # (bounds, rows), as logarithms
    estimates: ndarray  # likewise
    sizes: ndarray  # (outputs, rows)
    is_new_combination: ndarray


@dataclass(frozen=True, eq=False)
class Calibration:
    outputs: list[str]  # those that the model gives
    doubts: list[str]  # the names of the levels, and then of the counts
    splits: list[str]  # that it was calibrated on
    rows_id: str  # of their dataset
    cases: int  # how many independent cases their rows are worth
    ranges: dict[str, float]  # of each output's values
    familiarity: Familiarity
    floors: ndarray  # under the logarithms of levels and sizes
    ceilings: ndarray  # for each doubt, the value beyond which the calibration says nothing
    estimator: Estimator
    held_out: HeldOut
    # Outputs with a second bound, after those of all the outputs: on their relative L2 error times their size.
    averaged: list[str] = field(default_factory=list)
    is_few: bool = False  # whether it rests on so few rows that its bounds hold on average, and not with confidence
    _margins: dict[frozenset, ndarray] = field(default_factory=dict, repr=False)  # of the latest tolerances

    @property
    def rows(self) -> int:
        return len(self.held_out.is_new_combination)

    def margins(self, tolerances: Mapping[str, Tolerance]) -> ndarray:
        """The margins for rows whose switches were seen together in training, and for other rows."""
        if (key := frozenset(tolerances.items())) in self._margins:
            return self._margins[key]
        errors, estimates, sizes, is_new = self.held_out
        estimates = estimates + self._shifts
        scores = (errors - estimates).max(axis=0)
        room = np.full(len(scores), np.inf)
        for name, size in zip(self.outputs, sizes, strict=True):
            if name in tolerances:
                estimate = estimates[self.deciding_bound(name, tolerances[name])]
                with np.errstate(divide="ignore"):
                    room = np.minimum(room, np.log(tolerances[name].of_rows(size)) - estimate)
        of_all = self._margin_of(slice(len(self.outputs)))
        usual = margin_among_trusted(scores, room, of_all, MISS_RATE if self.is_few else AIMED_MISS_RATE)
        # Such rows may be rare here and common in use, so the margin must hold among them alone.
        new = margin_among_trusted(scores[is_new], room[is_new], max(usual, margin(scores[is_new])))
        self._margins.clear()
        return self._margins.setdefault(key, np.array([usual, new]))

    def _margin_of(self, bounds: slice) -> float:
        """The margin with which these bounds hold together."""
        scores = (self.held_out.errors[bounds] - self.held_out.estimates[bounds]).max(axis=0)
        return (margin_of_few if self.is_few else margin)(worst_of_each(scores, self.cases))

    @cached_property
    def _shifts(self) -> ndarray:
        """(bounds, 1): a norm scatters less than a largest error, so the `averaged` bounds have their own margin."""
        count, shifts = len(self.outputs), np.zeros((len(self.held_out.errors), 1), np.float32)
        if self.averaged:
            shifts[count:] = np.nan_to_num(self._margin_of(slice(count, None)) - self._margin_of(slice(count)))
        return shifts

    def deciding_bound(self, name: str, tolerance: Tolerance) -> int:
        """Which of the `bounds` an output's tolerance applies to."""
        if tolerance.is_of_norm and name in self.averaged:
            return len(self.outputs) + self.averaged.index(name)
        return self.outputs.index(name)

    def bounds(self, signals: Signals, margins: ndarray) -> ndarray:
        """On each output's largest absolute error, and then the `averaged` ones. They hold under the ceilings."""
        estimates = self.estimator(signals.features(self.floors)).T + self._shifts
        return np.exp(estimates + np.where(signals.is_new_combination, margins[1], margins[0]))

    def exceeded(self, signals: Signals) -> ndarray:
        """(doubts, rows): which ceilings each row is above. A value that is not finite is above any."""
        return ~(np.concatenate([signals.levels, signals.counts]) <= self.ceilings[:, None])
