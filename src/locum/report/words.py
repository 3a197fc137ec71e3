"""How names, numbers and grades are written, in the terminal and on the page alike."""

from locum.benchmark import OUR_RULES
from locum.scoring.grades import ACCEPTABLE, GREAT, NOT_EVALUATED, UNACCEPTABLE
from locum.scoring.scorecard import Scorecard

SHAPES = {GREAT: "●", ACCEPTABLE: "▲", UNACCEPTABLE: "✕", NOT_EVALUATED: "–"}
SPLIT_NAMES = {"train": "Training", "val": "Validation", "test": "Test", "ood": "Out of distribution"}
METRIC_NAMES = {name: name.upper() for name in ("mse", "mae", "rmse", "nrmse", "mape", "mape90", "mape10")}
FRACTIONS = ("nrmse", "mape", "mape90", "mape10", "violation", "weighted_error")


def figure(value: float) -> str:
    """Two or three digits."""
    if value and not 1e-3 <= abs(value) < 1e6:
        return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def formatted(value: float | None, measure: str, unit: str = "") -> str:
    if value is None:
        return "not finite"
    if measure in FRACTIONS:
        return f"{figure(100 * value)}%"
    return f"{figure(value)} {unit}{'²' if measure == 'mse' else ''}" if unit else figure(value)


def duration(seconds: float) -> str:
    factor, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{figure(factor * seconds)} {unit}"


def score_label(card: Scorecard) -> str:
    rules = card.get("rules", OUR_RULES)
    return "Score of 100" + f", by {rules}" * (rules != OUR_RULES)


def joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
