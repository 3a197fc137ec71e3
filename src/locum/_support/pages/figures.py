"""Make matplotlib figures in one style."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from locum.contracts import Plot
from locum.scorecard import Scorecard

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MARKERS = "osD^vPX"


def new_figure(width: float = 5.2, height: float = 3.6) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def literal(text: object) -> str:
    """Users' text for a plot, where dollar signs would start a formula."""
    return str(text).replace("$", r"\$")


def described_plots(
    scorecards: Sequence[Scorecard], draws: Mapping[str, Callable[[dict[str, Any]], Plot]]
) -> list[Plot]:
    """One plot for each key that a use case's `describe` gave. Its function gets that key's data, by model."""
    drawn = []
    for key, draw in draws.items():
        if by_model := {card["model"]["name"]: card["system"][key] for card in scorecards if key in card["system"]}:
            drawn.append(draw(by_model))
    return drawn
