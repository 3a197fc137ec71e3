"""Plots of what a model answers: fields in the median and the worst case, scalars against the truth, and rollouts."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from locum._support.pages.figures import COLOURS, literal, new_figure
from locum._support.pages.words import SPLIT_NAMES, formatted, joined
from locum.contracts import Plot
from locum.report.plots import best_learned, log_ticks, style
from locum.report.verdict import shown_splits
from locum.scorecard import Case, Picture, Scorecard
from locum.scoring.pictures.images import unpacked

WIDE, PANELS_ACROSS, MOST_PANELS = 10.0, 3, 6
LEAST_ERROR = 1e-7  # smaller ones are drawn at it


def answer_plots(scorecards: Sequence[Scorecard]) -> list[Plot]:
    """Fields and scalars are those of the best model. These plots show true values."""
    best = best_learned(scorecards)
    plots = [_case_plot(best, title, case) for title, case in best.get("cases", {}).items() if case["pictures"]]
    return [*plots, *_parity_plot(best)]


def _with_unit(label: str, unit: str) -> str:
    return literal(f"{label} [{unit}]" if unit else label)


def _case_plot(scorecard: Scorecard, title: str, case: Case) -> Plot:
    pictures, units = case["pictures"], scorecard["data"]["units"]
    heights = [np.clip(2.7 * one["size"][0] / one["size"][1], 0.9, 2.3) + 0.45 for one in pictures.values()]
    figure = new_figure(WIDE, sum(heights) + 0.1)
    panels = figure.subplots(len(pictures), 3, squeeze=False, height_ratios=heights)
    for row, (name, picture) in zip(panels, pictures.items(), strict=True):
        _draw(figure, row, picture, units[name])
    which = f"{SPLIT_NAMES[case['split']]} row {case['row']:,}" + (f", {case['name']}" if "name" in case else "")
    largest = [f"{formatted(one['largest_error'], 'mae', units[name])} in {name}" for name, one in pictures.items()]
    caption = f"{which}. The largest errors anywhere in it are {joined(largest)}. Peaks may pass the colour scales."
    return Plot(f"The {title} case of {scorecard['model']['name']}", caption, figure)


def _draw(figure: Any, panels: Sequence[Any], picture: Picture, unit: str) -> None:
    """Truth and prediction share their colours."""
    label, size = literal(picture["label"]), picture["size"]
    values = ScalarMappable(Normalize(picture["low"], picture["high"]), colormaps["viridis"])
    errors = ScalarMappable(Normalize(0, picture["highest_error"]), colormaps["magma"])
    light = unpacked(picture["light"], size, 0.45, 1) if "light" in picture else np.ones(size)
    shown = (
        (picture["truth"], values, f"True {label}"),
        (picture["predicted"], values, f"Predicted {label}"),
        (picture["error"], errors, f"Error: {formatted(picture['relative_l2'], 'relative_l2')} in relative L2"),
    )
    for axes, (text, colours, title) in zip(panels, shown, strict=True):
        image = colours.to_rgba(unpacked(text, size, *colours.get_clim()))
        image[..., :3] *= np.nan_to_num(light, nan=1)[..., None]
        axes.imshow(image, origin="lower", extent=picture["frame"], interpolation="none")
        axes.set_title(title, fontsize=10)
        axes.locator_params(nbins=5)
        axes.tick_params(labelsize=8, labelleft=axes is panels[0])
        if picture["frame"] is None:
            axes.set_axis_off()
    for axes, colours, ends in (panels[1], values, "both"), (panels[2], errors, "max"):
        # Pointed ends show that peaks lie beyond the colours. A common factor above the bar would run into the title.
        bar = figure.colorbar(colours, ax=axes, shrink=0.85, aspect=14, extend=ends, format="{x:.6g}")
        bar.ax.tick_params(labelsize=8)
        bar.set_label(literal(unit), fontsize=8)


def _panels(count: int, height: float) -> tuple[Any, list[Any]]:
    across = min(count, PANELS_ACROSS)
    figure = new_figure(WIDE if across == PANELS_ACROSS else 2.6 * across + 2.6, height * ceil(count / across) + 0.3)
    panels = [figure.add_subplot(ceil(count / across), across, k + 1) for k in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _legend(figure: Any, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=9)


def _parity_plot(scorecard: Scorecard) -> Iterator[Plot]:
    results = {split: scorecard["splits"][split] for split in shown_splits([scorecard])}
    first = next(iter(results.values()))
    names = list(first.get("parity", {}))[:MOST_PANELS]
    if not names:
        return
    figure, panels = _panels(len(names), 3.2)
    for axes, name in zip(panels, names, strict=True):
        for k, (split, result) in enumerate(results.items()):
            if pairs := result.get("parity", {}).get(name):
                predicted = np.array(pairs["predicted"], float)
                axes.plot(
                    pairs["truth"], predicted, "o^"[k % 2], color=COLOURS[k], markersize=4, label=SPLIT_NAMES[split]
                )
        limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot(limits, limits, color="#999999", linewidth=0.8, linestyle="dashed", zorder=1)
        label = _with_unit(name, scorecard["data"]["units"][name])
        axes.set(xlim=limits, ylim=limits, xlabel=f"True {label}", ylabel="Predicted")
        axes.locator_params(nbins=5)
        if (spearman := first["accuracy"][name].get("spearman")) is not None:
            axes.set_title(f"Rank correlation {spearman:.3f}", fontsize=10)
    _legend(figure, panels[0])
    caption = f"A right answer lies on the dashed line. The correlations are those of {next(iter(results))}."
    yield Plot(f"Predicted against true values, for {scorecard['model']['name']}", caption, figure)


def errors_over_time(scorecards: Sequence[Scorecard]) -> Plot | None:
    split = shown_splits(scorecards)[0]
    found = [one["splits"][split].get("rollouts", {}) if split in one["splits"] else {} for one in scorecards]
    names = list(dict.fromkeys(name for rollouts in found for name in rollouts))[:MOST_PANELS]
    if not names:
        return None
    figure, panels = _panels(len(names), 3.2)
    for axes, name in zip(panels, names, strict=True):
        for k, (scorecard, rollouts) in enumerate(zip(scorecards, found, strict=True)):
            if rollout := rollouts.get(name):
                time, colour = np.array(rollout["time"]), style(k)["color"]
                mean, worst, *each = np.array([rollout["mean"], rollout["worst"], *rollout["each"]], float).clip(
                    LEAST_ERROR
                )
                for errors in each:
                    axes.plot(
                        time[np.isfinite(errors)], errors[np.isfinite(errors)], color=colour, linewidth=0.4, alpha=0.3
                    )
                axes.plot(time, mean, color=colour, linewidth=2, label=literal(scorecard["model"]["name"]))
                axes.plot(time, worst, color=colour, linewidth=1, linestyle="dashed")
                axes.set_xlabel("Steps, each from the last answer" if rollout["is_fed_back"] else "Time")
        axes.set(yscale="log", ylabel=literal(f"Relative L2 of {name}"))
        log_ticks(axes.yaxis, lambda value: formatted(value, "relative_l2"))
    _legend(figure, panels[0])
    caption = "Thick: the mean over the trajectories. Dashed: the worst. Thin: some single ones."
    return Plot(f"Error against time: {SPLIT_NAMES[split].lower()}", caption, figure)
