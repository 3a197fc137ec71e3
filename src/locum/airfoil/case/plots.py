"""The surface pressure and the polar: as plain data for a scorecard, and as plots for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from locum._support.pages.figures import COLOURS, MARKERS, described_plots, literal, new_figure
from locum.airfoil.case.laws import rows_of
from locum.contracts import Fields, Plot
from locum.scorecard import Scorecard

TRUTH = {"color": "#555555", "label": "OpenFOAM"}


def describe(system: Any, inputs: Fields, predicted: Fields, truth: Fields) -> dict[str, Any]:
    """Every design's lift and drag, and the surface pressure of those with the least and the most lift."""
    described: dict[str, Any] = {}
    if "surface_pressure" in predicted:
        rows = sorted(rows_of(system, inputs, predicted, truth), key=lambda row: row.truth["lift"])
        described["surfaces"] = [
            {
                "angle": float(row.design["angle"]),
                "x": _plain(row.stations.real),
                "true": _plain(row.truth["surface_pressure"]),
                "predicted": _plain(row.fields["surface_pressure"]),
            }
            for row in (rows[0], rows[-1])
        ]
    if "lift" in predicted and "drag" in predicted:
        pairs = {"true": truth, "predicted": predicted}
        described["polar"] = {name: _plain([fields["drag"], fields["lift"]]) for name, fields in pairs.items()}
    return described


def _plain(values: Any) -> list:
    return np.round(np.asarray(values, float), 6).tolist()


def plots(scorecards: Sequence[Scorecard]) -> list[Plot]:
    return described_plots(scorecards, {"surfaces": _surfaces, "polar": _polar})


def _style(number: int, name: str) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)], "label": literal(name)}


def _surfaces(by_model: dict[str, Any]) -> Plot:
    figure = new_figure()
    panels = figure.subplots(1, 2)
    for k, (axes, surface) in enumerate(zip(panels, next(iter(by_model.values())), strict=True)):
        axes.plot(surface["x"], surface["true"], linewidth=1, **TRUTH)
        for number, (name, own) in enumerate(by_model.items()):
            axes.scatter(surface["x"], np.array(own[k]["predicted"], float), s=4, **_style(number, name))
        axes.set(title=f"At {surface['angle']:.1f}°", xlabel="x / chord")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Pressure coefficient")
    panels[1].legend(frameon=False)
    return Plot("Surface pressure", "Of a test design with little lift, and one with much. Suction is up.", figure)


def _polar(by_model: dict[str, Any]) -> Plot:
    figure = new_figure()
    axes = figure.subplots()
    axes.scatter(*next(iter(by_model.values()))["true"], s=60, facecolors="none", **TRUTH)
    for number, (name, own) in enumerate(by_model.items()):
        axes.scatter(*np.array(own["predicted"], float), s=12, **_style(number, name))
    axes.set(xlabel="Drag coefficient", ylabel="Lift coefficient")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return Plot("The polar", "Each ring is a test design, with its own shape and speed.", figure)
