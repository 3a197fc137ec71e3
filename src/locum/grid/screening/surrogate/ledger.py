"""What a filtered study has solved so far, and what that has taught it. A checkpoint holds this."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.screening.batches import Findings
from locum.grid.screening.ranking import VOLTAGE_WEIGHT
from locum.grid.screening.surrogate.outlook import HARMLESS, Bars, records
from locum.grid.screening.surrogate.training import HELD_WITHIN_PU
from locum.grid.screening.tally import Tally

FIRST_MARGIN, WIDENING = 1.5, 1.5  # times the largest error in training


class Claims(NamedTuple):
    """What the surrogate says of some cases that it would leave unsolved."""

    rows: ndarray  # in rising order
    overloaded: ndarray  # these three are as the flags of `Findings`
    beyond_voltage_limits: ndarray
    insecure: ndarray
    is_undecided: ndarray  # it makes no claim on `beyond_voltage_limits`


class Ledger:
    """Attributes:
    is_solved: Shaped (steps, contingencies), with the base case first.
    is_fragile, is_unusual: The contingencies and the steps of which every case must be solved.
    failed_audits: Each widens the margins.
    """

    def __init__(self, tally: Tally, steps: int, contingencies: int) -> None:
        self.tally, self.is_solved = tally, np.zeros((steps, contingencies), bool)
        self.is_fragile, self.is_unusual = np.zeros(contingencies, bool), np.zeros(steps, bool)
        self.misses = self.failed_audits = self.attempts = 0

    @property
    def margin(self) -> float:
        return FIRST_MARGIN * WIDENING**self.failed_audits

    def bars(self) -> Bars:
        self.tally.settle()
        return Bars(*self.tally.bars, [records(watch) for watch in self.tally.watches])

    def add(self, found: Findings) -> None:
        """A study that resumes trains again, and those batches are passed over."""
        if not self.is_solved.flat[found.rows[0]]:
            self.is_solved.flat[found.rows] = True
            self.tally.add(found)

    def note_divergence(self, found: Findings) -> None:
        """One that was not foreseen casts doubt on all cases of its contingency, and on all of its step."""
        step, case = np.divmod(found.rows[found.flags["diverged"]], len(self.is_fragile))
        is_surprise = ~self.is_fragile[case] & ~self.is_unusual[step]
        self.is_fragile[case[is_surprise]] = self.is_unusual[step[is_surprise]] = True

    def note_misses(self, missed: ndarray) -> None:
        self.misses += len(missed)
        self.is_fragile[missed % len(self.is_fragile)] = True


def misjudged(claims: Claims, found: Findings, bars: Bars) -> ndarray:
    """Of some audited rows, those that belie the surrogate's claims, or that belong in a table after all."""
    own, flags = np.searchsorted(claims.rows, found.rows), found.flags
    is_wrong = flags["diverged"] | flags["unserved"] | flags["curtailed"]
    is_wrong |= (flags["overloaded"] > 0) != claims.overloaded[own]
    is_wrong |= ((flags["beyond_voltage_limits"] > 0) != claims.beyond_voltage_limits[own]) & ~claims.is_undecided[own]
    is_wrong |= flags["insecure"] != claims.insecure[own]
    cases = found.cases.columns
    # Held voltages tie, and any of them may take a table's last places.
    tie = VOLTAGE_WEIGHT * HELD_WITHIN_PU * (cases["new_voltage_violations"] > 0)
    wrong = [found.rows[is_wrong], cases["row"][cases["severity"] > max(bars.cases, HARMLESS) + tie]]
    ties = [0.0] + [HELD_WITHIN_PU] * (len(bars.records) - 1)
    for seen, bar, record in zip(found.sightings, np.add(bars.violations, ties), bars.records, strict=True):
        violations = seen.violations.columns
        wrong.append(violations["row"][violations["severity"] > bar])
        wrong.append(seen.worst["row"][seen.worst["excess"] > record[seen.violated]])
    return np.unique(np.concatenate(wrong))
