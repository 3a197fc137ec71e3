"""Whether a row's mesh, or an input whose rows differ in size, is like those of training.

An outline is a few numbers that do not depend on how nodes are numbered: counts and quantiles. Each is compared with
what the row's other inputs lead one to expect. So a mesh of another shape, scale or unit stands out even if its
parameters are usual, and so does a usual mesh that is given with the parameters of another.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.geometry import CELL_TYPES, MESH_INPUTS, POINTS
from locum.ragged import Ragged

QUANTILES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])
MOST_CHANNELS = 32
USUAL_DEPARTURE = 2.0  # times the largest in training: the least that is ever doubted
ROWS_A_PARAMETER = 5  # with fewer, outlines are compared with their mean
# What an outline may always depart by: a share of a count, of the middle half of the values, and of a value itself.
OF_COUNT, OF_SPREAD, OF_VALUE = 0.01, 1e-3, 1e-5
RESOLUTIONS, EXPECTED, WIDEST = "resolutions.", "outline.", "outline_widest."  # before a name, among the arrays


class Outline(NamedTuple):
    numbers: ndarray  # (rows, any)
    slack: ndarray  # (any,): differences that mean nothing


def outlined(inputs: Fields) -> list[str]:
    """The inputs that have an outline. That of `points` stands for the whole mesh."""
    return sorted(name for name, values in inputs.items() if isinstance(values, Ragged) and name not in MESH_INPUTS[1:])


def outline_of(inputs: Fields, name: str) -> Outline:
    values: Any = inputs[name]
    has_mesh = CELL_TYPES in inputs
    is_mesh = has_mesh and name == POINTS
    sizes = np.hstack([values.sizes, inputs[CELL_TYPES].sizes]) if is_mesh else values.sizes  # type: ignore[attr-defined]
    found = [_of_row(row, values.sizes.shape[1], is_mesh=is_mesh, is_grid=not has_mesh) for row in values]
    numbers, slack = (np.array(part) for part in zip(*found, strict=True))
    return Outline(np.hstack([np.log1p(sizes), numbers]), np.append([OF_COUNT] * sizes.shape[1], slack.max(axis=0)))


def _of_row(row: ndarray, axes: int, *, is_mesh: bool, is_grid: bool) -> tuple[ndarray, ndarray]:
    if not row.size:
        row = np.zeros((1,) * axes + row.shape[axes:])
    lines = list(row.reshape(np.prod(row.shape[:axes]), -1).T[:MOST_CHANNELS].astype(float))
    if is_mesh:  # along the diagonals too, or a mesh and its mirror image could pass for each other
        lines += [one + sign * other for one, other in combinations(lines, 2) for sign in (1, -1)]
    ordered = np.sort(lines, axis=1)
    quantiles = ordered[:, np.rint(QUANTILES * (ordered.shape[1] - 1)).astype(int)]
    slack = OF_SPREAD * (quantiles[:, [5]] - quantiles[:, [3]]) + OF_VALUE * abs(quantiles)
    roughness = [abs(np.diff(row.astype(float), axis=axis)).sum() / row.size for axis in range(axes) if is_grid]
    return np.append(quantiles, roughness), np.append(slack, np.multiply(OF_SPREAD, roughness))


def fit_outlines(inputs: Fields, parameters: ndarray) -> dict[str, ndarray]:
    """Learn from some training rows. `parameters` holds their other inputs, scaled, as (rows, any)."""
    arrays: dict[str, ndarray] = {}
    design = _design(parameters)
    used = design.shape[1] if ROWS_A_PARAMETER * design.shape[1] <= len(design) else 1
    for name in outlined(inputs):
        numbers, slack = outline_of(inputs, name)
        slopes = np.zeros((design.shape[1], numbers.shape[1]))
        slopes[:used] = np.linalg.lstsq(design[:, :used], numbers, rcond=1e-2)[0]
        widest = np.maximum(abs(numbers - design @ slopes).max(axis=0), slack)
        arrays |= {EXPECTED + name: slopes, WIDEST + name: widest.clip(1e-9 * abs(numbers).max() + 1e-300)}
        sizes = np.unique(inputs[name].sizes, axis=0)  # type: ignore[attr-defined]
        if CELL_TYPES not in inputs and len(sizes) <= len(design) / 4:
            arrays[RESOLUTIONS + name] = sizes
    return arrays


def departures(arrays: Mapping[str, ndarray], inputs: Fields, parameters: ndarray) -> dict[str, ndarray]:
    """By reason for doubt, how far each row departs from the training rows."""
    found = {}
    for name in sorted(key.removeprefix(EXPECTED) for key in arrays if key.startswith(EXPECTED)):
        if RESOLUTIONS + name in arrays:
            steps = np.log1p(inputs[name].sizes)[:, None] - np.log1p(arrays[RESOLUTIONS + name])  # type: ignore[attr-defined]
            found[f"{name} has another resolution than in training"] = abs(steps).max(axis=2).min(axis=1)
        gaps = outline_of(inputs, name).numbers - _design(parameters) @ arrays[EXPECTED + name]
        found[unlike(name)] = (abs(gaps) / arrays[WIDEST + name]).max(axis=1)
    return found


def least_ceilings(arrays: Mapping[str, ndarray]) -> dict[str, float]:
    return {unlike(key.removeprefix(EXPECTED)): USUAL_DEPARTURE for key in arrays if key.startswith(EXPECTED)}


def unlike(name: str) -> str:
    return f"{'the mesh' if name == POINTS else name} is unlike those of training"


def _design(parameters: ndarray) -> ndarray:
    return np.column_stack([np.ones(len(parameters)), parameters])
