"""The footprint and the load-deflection curve: as plain data for a scorecard, and as plots for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from locum._support.pages.figures import COLOURS, MARKERS, described_plots, literal, new_figure
from locum.contracts import Fields, Plot
from locum.fields import take
from locum.scorecard import Scorecard
from locum.tyre.solid.case.laws import rows_of

MOST_FOOTPRINTS = 3  # of models, beside the truth's


def describe(inputs: Fields, predicted: Fields, truth: Fields) -> dict[str, Any]:
    """The curves of the lightest, the median and the heaviest design, and the median one's footprint."""
    by_load = np.argsort(truth["load"])
    rows, described = by_load[[0, len(by_load) // 2, -1]], {}
    if "load_curve" in predicted:
        curves = {"deflection": inputs["deflection"], "true": truth["load_curve"], "predicted": predicted["load_curve"]}
        described["curves"] = {name: _plain(values) for name, values in take(curves, rows).items()}
    if "contact_pressure" in predicted:
        [true] = rows_of(take(inputs, rows[1:2]), take(truth, rows[1:2]))
        pressure = true.fields["contact_pressure"]
        faces = true.outer_faces[(pressure[true.outer_faces] > 0).any(axis=1)]
        nodes, corners = np.unique(faces.ravel(), return_inverse=True)
        described["footprint"] = {
            "points": _plain(true.moved[nodes, :2]),
            "faces": corners.reshape(-1, 4).tolist(),
            "true": _plain(pressure[nodes]),
            "predicted": _plain(predicted["contact_pressure"][rows[1]][nodes]),
        }
    return described


def _plain(values: ndarray) -> list:
    return np.round(np.asarray(values, float), 4).tolist()


def plots(scorecards: Sequence[Scorecard]) -> list[Plot]:
    return described_plots(scorecards, {"footprint": _footprint, "curves": _curves})


def _footprint(by_model: dict[str, Any]) -> Plot:
    first = next(iter(by_model.values()))
    pressures = [("CalculiX", first["true"]), *((name, own["predicted"]) for name, own in by_model.items())]
    pressures = pressures[: 1 + MOST_FOOTPRINTS]
    (x, y), faces = np.transpose(first["points"]), np.array(first["faces"])
    triangles, figure = np.vstack([faces[:, :3], faces[:, [0, 2, 3]]]), new_figure(height=3.0)
    panels = figure.subplots(1, len(pressures), sharex=True, sharey=True)
    for axes, (name, pressure) in zip(panels, pressures, strict=True):
        style = {"shading": "gouraud", "vmin": 0, "vmax": max(first["true"]), "cmap": "Blues", "rasterized": True}
        for forward, sideways in (1, 1), (1, -1), (-1, 1), (-1, -1):
            image = axes.tripcolor(sideways * y, forward * x, triangles, np.array(pressure, float), **style)
        axes.set(title=literal(name), aspect="equal", xlabel="Across (mm)")
    panels[0].set_ylabel("Forward (mm)")
    figure.colorbar(image, ax=panels, label="Contact pressure (MPa)", location="bottom", aspect=40)
    return Plot("The footprint", "Of a test design with a middling load. The quarter is mirrored.", figure)


def _curves(by_model: dict[str, Any]) -> Plot:
    first, figure = next(iter(by_model.values())), new_figure()
    axes = figure.subplots()
    deflections = np.outer(first["deflection"], np.linspace(0, 1, len(first["true"][0]) + 1)[1:])
    axes.plot(deflections.T, np.transpose(first["true"]), color="#555555", linewidth=1)[0].set_label("CalculiX")
    for k, (name, own) in enumerate(by_model.items()):
        style = {"color": COLOURS[k % len(COLOURS)], "marker": MARKERS[k % len(MARKERS)], "label": literal(name)}
        axes.scatter(deflections, np.array(own["predicted"], float), s=18, **style)
    axes.set(xlabel="Deflection (mm)", ylabel="Load (N)", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return Plot("Load against deflection", "Of three test designs: a light, a middling and a heavy one.", figure)
