"""The overall score of the ML4PhySim competition of 2024, from one of our scorecards."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from locum.errors import LocumError

ACCURACY = {"a": ("mape90", 0.02, 0.05), "p": ("mape10", 0.02, 0.05), "v": ("mae", 0.2, 0.5)}
LAWS = dict.fromkeys(
    ("current_positive", "voltage_positive", "loss_positive", "open_lines", "loss_range", "joule"), (0.01, 0.05)
)
LAWS |= dict.fromkeys(("global_balance", "local_balance"), (0.0005, 0.001))
SPEED_SHAPE = 1.7
SPEED_SCALE = 5 * (-math.log(0.9)) ** (-1 / SPEED_SHAPE)  # five times the baseline's speed earns a tenth


def competition_score(card: Mapping[str, Any], speed_up: float | None = None) -> float:
    """Out of 100. Laws are graded as they are, not on their excess, and a value that is not finite fails.

    `speed_up` is by default the scorecard's own, against lightsim2grid solving one row at a time.
    """
    if not {"test", "ood"} <= card["splits"].keys():
        raise LocumError("The competition's score needs the test and ood splits. Score both.")
    if speed_up is None:
        speed_up = (card["speed"] or {}).get("largest", {}).get("speed_up", {}).get("lightsim2grid")
    if speed_up is None:
        raise LocumError(
            "The scorecard has no speed-up on lightsim2grid. Install it and score again, or give `speed_up`."
        )
    speed = 1 - math.exp(-((speed_up / SPEED_SCALE) ** SPEED_SHAPE))
    return 100 * (0.3 * _split_score(card["splits"]["test"]) + 0.3 * _split_score(card["splits"]["ood"]) + 0.4 * speed)


def _split_score(split: Mapping[str, Any]) -> float:
    accuracy = [
        _points(split["accuracy"].get(f"{name}_{end}", {}).get(metric), *thresholds)
        for name, (metric, *thresholds) in ACCURACY.items()
        for end in ("or", "ex")
    ]
    laws = [_points(split["physics"].get(law, {}).get("violation"), *thresholds) for law, thresholds in LAWS.items()]
    return 0.66 * fmean(accuracy) + 0.34 * fmean(laws)


def _points(value: float | None, lower: float, upper: float) -> float:
    """As in the organisers' code, a value that equals the lower threshold earns nothing."""
    return 0.0 if value is None else 1.0 if value < lower else 0.5 if lower < value < upper else 0.0
