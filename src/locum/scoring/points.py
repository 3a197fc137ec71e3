"""From measurements to a score out of 100, and its interval. No better measurement ever lowers the score."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from locum.scorecard import Accuracy, Check, LawResult, Scorecard, SplitPoints, speed_up_of
from locum.scoring.checks import CHANNEL, MISSED, TRIVIAL
from locum.scoring.spread import Spread

SPLITS_WEIGHT, SPEED_WEIGHT = 60, 40
ACCURACY_SHARE = 0.66  # of a split's points; the laws have the rest
RUN_TO_RUN = math.log(1.2)  # how far a speed-up moves between runs whose own calls agree
RETRAINING = 0.15  # the share by which errors are taken to move when a model is trained on other rows
Formula = Callable[[Scorecard], dict[str, float]]


def credit(value: float | None, acceptable: float) -> float:
    """1 for no error, a half at the acceptable one, and ever less beyond it."""
    if value is None or not value < 1e100 * acceptable:
        return float(value == 0)
    return 1 / (1 + (value / acceptable) ** 2)


def explained(mse: float | None, baseline: float) -> float:
    """The share of a baseline's squared error that a model removes. An exact baseline asks for nothing."""
    if mse is None or not math.isfinite(mse):
        return 0.0
    return max(0.0, 1 - mse / baseline) if baseline else 1.0


def soundness(checks: Sequence[Check], end: Literal["value", "low", "high"] = "value") -> float:
    """The share of its accuracy that a model keeps for what mean errors hide. Each of three faults costs up to half."""

    def worst(name: str) -> float:
        return max((check[end] or 0.0 for check in checks if check["check"] == name and check["value"]), default=0.0)

    kept = 1 - worst(MISSED), credit(worst(TRIVIAL), 1.0), credit(worst(CHANNEL), 1.0)
    return math.prod((1 + share) / 2 for share in kept)


def split_points(
    accuracy: Mapping[str, Accuracy], physics: Mapping[str, LawResult], spreads: Mapping[str, Spread], kept: float
) -> SplitPoints:
    """The share of a split's points that it earns. `spreads` are the truth's, and `kept` is the model's soundness."""
    credits, skills = [], []
    for name, result in accuracy.items():
        if "metric" not in result:
            continue
        if name in spreads:
            over_zeros = explained(result["mse"], float(np.mean(spreads[name].size ** 2)))
            credits.append(over_zeros * credit(result[result["metric"]], result["acceptable"]))
            skills.append(explained(result["mse"], spreads[name].mean_variance))
        else:
            credits.append(0.0)
            skills.append(0.0)
        if "ranking" in result:
            spearman = result.get("spearman") or 0.0
            credits.append(credit(1 - spearman, 1 - result["ranking"]["acceptable"]) if spearman > 0 else 0.0)
    for_accuracy, skill = kept * fmean(credits), fmean(skills)
    laws = [credit(law.get("breach"), law.get("acceptable", 0.0)) for law in physics.values() if law.get("cases") != 0]
    for_laws = (fmean(laws) if laws else 1.0) * _usefulness(for_accuracy, skill)
    return {
        "accuracy": for_accuracy,
        "physics": for_laws,
        "skill": skill,
        "total": ACCURACY_SHARE * for_accuracy + (1 - ACCURACY_SHARE) * for_laws,
    }


def _usefulness(accuracy: float, skill: float) -> float:
    """How far laws and speed count. A wrong answer is easily lawful and fast; a constant one has no skill."""
    return accuracy**2 * skill


def speed_share(speed_up: float) -> float:
    """The share of the points for speed: 0 at a tenth of the exact solver's speed, and 1 at ten times its speed."""
    return min(1.0, max(0.0, (1 + math.log10(speed_up)) / 2))


def overall_points(scorecard: Scorecard, judged: Sequence[str]) -> dict[str, float]:
    """The parts of the score, out of 100 together. A judged split that was not predicted earns nothing."""
    nothing = SplitPoints(accuracy=0.0, physics=0.0, skill=0.0, total=0.0)
    splits, speed_up = scorecard["splits"], speed_up_of(scorecard)
    shares = {name: splits[name]["points"] if name in splits else nothing for name in judged}
    useful = fmean(_usefulness(share["accuracy"], share["skill"]) for share in shares.values())
    points = {name: SPLITS_WEIGHT / len(shares) * share["total"] for name, share in shares.items()}
    points["speed"] = SPEED_WEIGHT * speed_share(speed_up) * useful if speed_up else 0.0
    return points


def score_interval(scorecard: Scorecard, formula: Formula) -> list[float]:
    """Apply the formula with every split's points, and every speed-up, at either end of its own interval."""
    ends = [sum(formula(_shifted(scorecard, direction)).values()) for direction in (-1, 1)]
    return [round(min(*ends, scorecard["score"]), 2), round(max(*ends, scorecard["score"]), 2)]


def _shifted(scorecard: Scorecard, direction: int) -> Scorecard:
    shifted, is_trained = scorecard.copy(), "rows" in scorecard["model"]["training"]
    shifted["splits"] = {name: split.copy() for name, split in scorecard["splits"].items()}
    for split in shifted["splits"].values():
        points = split["points"] = split["points"].copy()
        for part in ("accuracy", "total"):
            share, of_rows = points[part], points["margins"][part]
            of_training = 2 * RETRAINING * share * (1 - share) if is_trained else 0.0  # by the slope of `credit`
            margin = 1.0 if of_rows is None else math.hypot(of_rows, of_training)
            points[part] = min(1.0, max(0.0, share + direction * margin))
    if speed := copy.deepcopy(scorecard["speed"]):
        timing = speed["largest"]
        for name, baseline in timing["baselines"].items():
            if baseline["seconds_per_row"] != timing["seconds_per_row"]:  # or the model is the baseline itself
                noise = math.hypot(RUN_TO_RUN, timing.get("noise", 0.0), baseline.get("noise", 0.0))
                timing["speed_up"][name] *= math.exp(direction * noise)
        shifted["speed"] = speed
    return shifted
