"""Draw a grid with a value on each line."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter
from numpy import ndarray
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from locum.contracts import Plot
from locum.report.page import literal, new_figure
from locum.report.words import METRIC_NAMES, SPLIT_NAMES, formatted

PIVOTS, MOST_LABELS = 40, 40


def positions(buses: int, origin: ndarray, end: ndarray) -> ndarray:
    """For a grid without coordinates: scaling of hop distances to a few far-apart buses, in linear time."""
    graph = sparse.csr_array((np.ones(len(origin)), (origin, end)), shape=(buses, buses))
    distances, nearest = [], np.full(buses, np.inf)
    for _ in range(min(PIVOTS, buses)):
        hops = shortest_path(graph, directed=False, unweighted=True, indices=int(nearest.argmax()))
        distances.append(np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 2))
        nearest = np.minimum(nearest, hops)
    squares = np.array(distances).T ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    vectors, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    flat = np.pad(vectors * np.sqrt(sizes), ((0, 0), (0, 1)))[:, :2]
    return flat + np.ptp(flat) * 0.006 * np.random.default_rng(0).standard_normal(flat.shape)  # twins would coincide


def segments(system: Mapping[str, Any]) -> tuple[ndarray, ndarray]:
    """Each bus's place, and each line's three points. Parallel lines bow apart."""
    origin, end = np.array(system["origin"], int), np.array(system["end"], int)
    xy = np.array(system["position"], float) if system["position"] else positions(system["buses"], origin, end)
    low, high = np.minimum(origin, end), np.maximum(origin, end)
    pairs = low * len(xy) + high
    order = np.argsort(pairs, kind="stable")
    first, last = np.searchsorted(pairs[order], pairs), np.searchsorted(pairs[order], pairs, "right") - 1
    bow = 0.2 * (np.argsort(order) - (first + last) / 2)[:, None] * ((xy[high] - xy[low]) @ [[0, 1], [-1, 0]])
    return xy, np.stack([xy[origin], (xy[origin] + xy[end]) / 2 + bow, xy[end]], axis=1)


def draw_lines(axes: Any, system: Mapping[str, Any], shape: tuple[Any, Any], values: ndarray, norm: Any) -> Any:
    """Worse lines are darker, thicker and on top; one with no value is dotted."""
    (xy, points), scale = shape, min(1.0, 12 / np.sqrt(len(values)))
    known = np.flatnonzero(~np.isnan(values))
    known, shown = known[np.argsort(values[known])], values.clip(norm.vmin, norm.vmax)
    axes.add_collection(
        LineCollection(points[np.isnan(values)], colors="#999999", linewidths=scale, linestyles="dotted")
    )
    widths = scale * (1 + 3 * np.asarray(norm(shown[known])))
    lines = LineCollection(
        points[known], array=shown[known], norm=norm, cmap="viridis_r", linewidths=widths, rasterized=len(values) > 500
    )
    axes.add_collection(lines)
    if len(xy) <= MOST_LABELS:
        for place, label in zip(xy, system["bus_ids"], strict=True):
            axes.text(
                *place,
                label,
                fontsize=6,
                ha="center",
                va="center",
                bbox={"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0.5},
            )
    axes.update_datalim(xy)
    axes.autoscale_view()
    axes.set(aspect="equal")
    axes.axis("off")
    return lines


def error_maps(cards: Sequence[Mapping[str, Any]]) -> list[Plot]:
    """For each model but the exact one: the first graded variable's error on each line, on one scale."""
    system, found = cards[0]["system"], {}
    for card in cards:
        for split in ("test", "ood"):
            scored = card["splits"].get(split, {"accuracy": {}})
            graded = [
                name
                for name, own in scored["accuracy"].items()
                if "metric" in own and name[-3:] in ("_or", "_ex") and name in scored["by_column"]
            ]
            if graded and card["model"]["name"] != "exact":
                metric = scored["accuracy"][graded[0]]["metric"]
                found[card["model"]["name"], split] = (
                    graded[0],
                    metric,
                    np.array(scored["by_column"][graded[0]][metric], float),
                )
    every = np.concatenate([[], *(values[values > 0] for _, _, values in found.values())])
    if not len(every):
        return []
    highest = every.max()
    norm, shape, plots = LogNorm(min(max(every.min(), highest / 1e3), highest / 10), highest), segments(system), []
    for model in dict.fromkeys(name for name, _ in found):
        splits, figure, worst = [split for name, split in found if name == model], new_figure(6.0, 2.9), []
        for axes, split in zip(figure.subplots(1, len(splits), squeeze=False)[0], splits, strict=True):
            variable, metric, values = found[model, split]
            lines = draw_lines(axes, system, shape, values, norm)
            axes.set_title(literal(SPLIT_NAMES[split]), fontsize=10)
            if not np.isnan(values).all():
                worst.append(
                    f"{system['line_names'][np.nanargmax(values)]} ({formatted(np.nanmax(values), metric)}, {split})"
                )
        ticks = FuncFormatter(lambda value, _, metric=metric: formatted(value, metric))
        figure.colorbar(lines, ax=figure.axes, shrink=0.8, format=ticks, label=f"{METRIC_NAMES[metric]} of {variable}")
        plots.append(
            Plot(f"Where {model} errs", f"Worst lines: {' and '.join(worst) or 'none has a finite error'}.", figure)
        )
    return plots
