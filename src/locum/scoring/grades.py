"""The grades that a benchmark's thresholds give to a measurement."""

import math
from typing import Final

from locum.benchmark import Correlations, Thresholds
from locum.scorecard import Grade, Graded

GREAT: Final = "great"
ACCEPTABLE: Final = "acceptable"
UNACCEPTABLE: Final = "unacceptable"
NOT_EVALUATED: Final = "not evaluated"
JUDGED = ("test", "ood")


def grade(value: float, thresholds: Thresholds) -> Grade:
    if value <= thresholds.great:
        return GREAT
    if value <= thresholds.acceptable:
        return ACCEPTABLE
    return UNACCEPTABLE


def graded_ranking(spearman: float, least: Correlations) -> Graded:
    """A correlation is better the higher it is. A truth that never varies has none."""
    found: Grade = GREAT if spearman >= least.great else ACCEPTABLE if spearman >= least.acceptable else UNACCEPTABLE
    grade = NOT_EVALUATED if math.isnan(spearman) else found
    return {"grade": grade, "great": least.great, "acceptable": least.acceptable}
