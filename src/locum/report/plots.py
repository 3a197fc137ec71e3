"""The plots that every use case shares."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from locum._support.pages.figures import COLOURS, MARKERS, literal, new_figure
from locum._support.pages.words import METRIC_NAMES, SPLIT_NAMES, duration, formatted
from locum.contracts import Plot
from locum.models.catalogue import EXACT
from locum.report.verdict import shown_splits
from locum.scorecard import Scorecard

LEGEND_LETTERS = 66  # in one row
FLOOR = 0.01  # errors below this share of the "great" threshold are drawn at it


def best_learned(scorecards: Sequence[Scorecard]) -> Scorecard:
    learned = [one for one in scorecards if one["model"]["name"] != EXACT] or scorecards
    return max(learned, key=lambda scorecard: scorecard["score"])


class _Headline:
    """The error that the plots follow: the first that the best model fails on, or else the first that is graded."""

    def __init__(self, scorecards: Sequence[Scorecard]) -> None:
        accuracy = next(iter(scorecards[0]["splits"].values()))["accuracy"]
        units = scorecards[0]["data"]["units"]
        graded = [name for name in units if "metric" in accuracy.get(name, {})]
        of_best = best_learned(scorecards)["splits"].get(shown_splits(scorecards)[0])
        grades = {name: errors.get("grade") for name, errors in of_best["accuracy"].items()} if of_best else {}
        self.variable = next((name for name in graded if grades.get(name) == "unacceptable"), graded[0])
        self.rule, self.unit = accuracy[self.variable], units[self.variable]
        self.label = literal(f"{METRIC_NAMES[self.rule['metric']]} of {self.variable}")
        self.floor = FLOOR * self.rule["great"] or 1e-12

    def error(self, scorecard: Scorecard, split: str) -> float | None:
        """The error as it is drawn, or None if it was not measured or is not finite."""
        result = scorecard["splits"].get(split)
        if result is None or self.variable not in result["accuracy"]:
            return None
        value = result["accuracy"][self.variable].get(self.rule["metric"])
        return None if value is None else max(value, self.floor)

    def label_axis(self, axis: Any, prefix: str = "") -> None:
        axis.set_label_text(prefix + self.label)
        log_ticks(axis, lambda value: formatted(value, self.rule["metric"], self.unit))

    def shade(self, span: Any) -> None:
        """Draw the bands of the acceptable and the great errors."""
        for threshold, colour in (self.rule["acceptable"], "#fbf3dc"), (self.rule["great"], "#e3f3ec"):
            span(self.floor / 2, threshold, color=colour, zorder=0, linewidth=0)


def log_ticks(axis: Any, text: Callable[[float], str]) -> None:
    """Put ticks at powers of ten, and steps between them where the range is short."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,), numticks=5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_formatter(NullFormatter())


def _axes() -> tuple[Any, Any]:
    figure = new_figure()
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def style(k: int) -> dict[str, Any]:
    """The k-th model's colour and marker. Once the colours are used up, they pair with other markers."""
    rounds, colour = divmod(k, len(COLOURS))
    return {"color": COLOURS[colour], "marker": MARKERS[(colour + rounds) % len(MARKERS)], "markersize": 7}


def _legend(figure: Any, axes: Any) -> None:
    """Put the legend above the axes, in even rows, and make the figure taller to fit it."""
    handles, labels = axes.get_legend_handles_labels()
    rows = ceil(len(labels) / max(1, LEGEND_LETTERS // (max(map(len, labels)) + 4)))
    figure.set_figheight(figure.get_figheight() + 0.18 * max(0, rows - 2))
    spacing = {"columnspacing": 1, "handletextpad": 0.3}
    figure.legend(
        handles,
        labels,
        loc="outside upper center",
        ncols=ceil(len(labels) / rows),
        frameon=False,
        fontsize=9,
        **spacing,
    )


def error_against_time(scorecards: Sequence[Scorecard]) -> Plot | None:
    headline, splits = _Headline(scorecards), shown_splits(scorecards)
    figure, axes = _axes()
    timed = [scorecard["speed"]["largest"] for scorecard in scorecards if scorecard["speed"]]
    for k, scorecard in enumerate(scorecards):
        errors = [error for split in splits if (error := headline.error(scorecard, split)) is not None]
        if scorecard["speed"] and errors:
            seconds = scorecard["speed"]["largest"]["seconds_per_row"]
            axes.plot([seconds] * len(errors), errors, markerfacecolor="white", linewidth=0.8, **style(k))
            axes.plot(seconds, errors[0], linestyle="none", label=literal(scorecard["model"]["name"]), **style(k))
    if not axes.lines:
        return None
    for name, baseline in timed[-1]["baselines"].items():
        if name != EXACT or all(scorecard["model"]["name"] != EXACT for scorecard in scorecards):
            axes.plot(
                baseline["seconds_per_row"],
                headline.floor,
                "k*",
                markersize=9,
                fillstyle="full" if name == EXACT else "none",
                label=name,
            )
    axes.set(xscale="log", yscale="log", xlabel="Time per row")
    axes.margins(x=0.15)
    log_ticks(axes.xaxis, duration)
    headline.shade(axes.axhspan)
    axes.set_ylim(bottom=headline.floor / 2)
    headline.label_axis(axes.yaxis)
    _legend(figure, axes)
    marks = f"Filled: {SPLIT_NAMES[splits[0]].lower()}. "
    if len(splits) > 1:
        marks += f"Hollow: {SPLIT_NAMES[splits[-1]].lower()}. "
    return Plot(
        "Error against time",
        f"{marks}Lower left is better. The bands are great and acceptable; smaller errors are drawn at the bottom.",
        figure,
    )


def generalisation(scorecards: Sequence[Scorecard]) -> Plot | None:
    headline = _Headline(scorecards)
    figure, axes = _axes()
    drawn = []
    for k, scorecard in enumerate(scorecards):
        test, ood = headline.error(scorecard, "test"), headline.error(scorecard, "ood")
        if test and ood:
            axes.plot(test, ood, linestyle="none", label=literal(scorecard["model"]["name"]), **style(k))
            drawn += [test, ood]
    if not drawn:
        return None
    limits = headline.floor / 2, 2 * max(*drawn, headline.rule["acceptable"])
    axes.plot(limits, limits, color="#999999", linewidth=0.8, linestyle="dashed", zorder=1)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    headline.label_axis(axes.xaxis, "Test: ")
    headline.label_axis(axes.yaxis, "OOD: ")
    headline.shade(axes.axhspan)
    _legend(figure, axes)
    return Plot(
        "Test against out of distribution (OOD)",
        "A model on the dashed line generalises fully; the higher above it, the more its test error flatters it.",
        figure,
    )


def loss_curves(scorecards: Sequence[Scorecard]) -> Plot | None:
    figure, axes = _axes()
    for k, scorecard in enumerate(scorecards):
        history, colour = scorecard["model"]["training"].get("history") or {}, style(k)["color"]
        for split, line in ("train", "dashed"), ("val", "solid"):
            if losses := history.get(split):
                label = literal(scorecard["model"]["name"]) if split == "val" or not history.get("val") else None
                axes.plot(
                    range(1, len(losses) + 1),
                    losses,
                    linestyle=line,
                    color=colour,
                    label=label,
                    marker=style(k)["marker"],
                    markersize=3,
                )
    if not axes.lines:
        return None
    axes.set(yscale="log", xlabel="Epoch", ylabel="Loss")
    log_ticks(axes.yaxis, "{:g}".format)
    axes.locator_params(axis="x", integer=True)
    _legend(figure, axes)
    return Plot(
        "Loss curves",
        "Dashed: training. Solid: validation. Each model scales its own targets, so heights do not compare.",
        figure,
    )
