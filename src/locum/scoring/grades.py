"""From measurements to grades, and from grades to a score out of 100."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from locum.benchmark import Thresholds

GREAT, ACCEPTABLE, UNACCEPTABLE, NOT_EVALUATED = "great", "acceptable", "unacceptable", "not evaluated"
POINTS = {GREAT: 1.0, ACCEPTABLE: 0.5, UNACCEPTABLE: 0.0, NOT_EVALUATED: 0.0}
JUDGED = ("test", "ood")
SPLITS_WEIGHT, SPEED_WEIGHT = 60, 40
ACCURACY_SHARE = 0.66  # of a split's points; the laws have the rest


def grade(value: float, thresholds: Thresholds) -> str:
    return GREAT if value <= thresholds.great else ACCEPTABLE if value <= thresholds.acceptable else UNACCEPTABLE


def _earned(findings: Iterable[Mapping[str, Any]]) -> float | None:
    points = [POINTS[finding["grade"]] for finding in findings if "grade" in finding and finding.get("cases") != 0]
    return fmean(points) if points else None


def split_points(accuracy: Mapping[str, Any], physics: Mapping[str, Any], skill: float) -> dict[str, float]:
    """Shares of 1. All zeros obey most laws, so laws count only as far as the prediction has `skill`."""
    accurate, lawful = _earned(accuracy.values()) or 0.0, _earned(physics.values())
    lawful = accurate if lawful is None else lawful * skill
    return {
        "accuracy": accurate,
        "physics": lawful,
        "skill": skill,
        "total": ACCURACY_SHARE * accurate + (1 - ACCURACY_SHARE) * lawful,
    }


def speed_share(speed_up: float) -> float:
    """None at a tenth of the exact solver's speed, half at its speed, and all at ten times."""
    return min(1.0, max(0.0, (1 + math.log10(speed_up)) / 2))


def overall_points(splits: Mapping[str, Any], judged: Iterable[str], speed_up: float | None) -> dict[str, float]:
    """Out of 100 together. A judged split that was not predicted earns nothing."""
    shares = {name: splits[name]["points"] if name in splits else {"accuracy": 0.0, "total": 0.0} for name in judged}
    accuracy = fmean(share["accuracy"] for share in shares.values())
    points = {name: SPLITS_WEIGHT / len(shares) * share["total"] for name, share in shares.items()}
    return points | {"speed": SPEED_WEIGHT * speed_share(speed_up) * accuracy if speed_up else 0.0}
