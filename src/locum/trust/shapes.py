"""Whether a row's mesh has the boundary that its parameters lead one to expect.

An outline misses a notch, a crack or a slightly larger hole, which move few nodes. A model that never saw one can then
be far off and sure of itself.
"""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.geometry import MESH_INPUTS, POINTS, Geometry
from locum.trust.boundary import Boundary, boundary_of

UNLIKE = "the mesh's boundary is unlike those of training"
OTHER_HOLES = "the mesh has another number of holes or pieces than in training"
SLOPES, WIDEST, EULER_RANGE = "shape.slopes", "shape.widest", "shape.euler_range"  # among the arrays
MESHES_A_TERM = 3


def fit_shapes(inputs: Fields, parameters: ndarray) -> dict[str, ndarray]:
    """Fit each measure by a polynomial of the scaled `parameters`, of the highest degree that the rows allow."""
    if not set(MESH_INPUTS) <= set(inputs):
        return {}
    measures, slack, euler_numbers = _boundaries(inputs)
    measures, rows = np.unique(measures, axis=0, return_index=True)  # snapshots on one mesh are one piece of evidence
    count = parameters.shape[1]
    terms = max(n for n in (1, count + 1, (count + 1) * (count + 2) // 2) if n == 1 or MESHES_A_TERM * n <= len(rows))
    design = _design(parameters[rows], terms)
    inverse = np.linalg.pinv(design, rtol=1e-3)
    slopes, leverage = inverse @ measures, np.vecdot(design, inverse.T)
    left_out = (measures - design @ slopes) / (1 - leverage).clip(0.1)[:, None]
    widest = np.maximum(abs(left_out).max(axis=0), slack.max(axis=0)).clip(1e-300)
    return {SLOPES: slopes, WIDEST: widest, EULER_RANGE: np.array([euler_numbers.min(), euler_numbers.max()])}


def departures(arrays: Mapping[str, ndarray], inputs: Fields, parameters: ndarray) -> dict[str, ndarray]:
    """By reason for doubt, how far each row departs from the training rows."""
    if SLOPES not in arrays:
        return {}
    measures, _, euler_numbers = _boundaries(inputs)
    gaps = measures - _design(parameters, len(arrays[SLOPES])) @ arrays[SLOPES]
    return {
        OTHER_HOLES: abs(euler_numbers - euler_numbers.clip(*arrays[EULER_RANGE])),
        UNLIKE: (abs(gaps) / arrays[WIDEST]).max(axis=1),
    }


def _boundaries(inputs: Fields) -> list[ndarray]:
    """The parts of `Boundary`, each with a row for each mesh."""
    found: list[Boundary] = [boundary_of(Geometry.of(inputs, row)) for row in range(len(inputs[POINTS]))]
    return [np.array(part) for part in zip(*found, strict=True)]


def _design(parameters: ndarray, terms: int) -> ndarray:
    """The first so many of: one, the parameters, and their products."""
    linear = np.column_stack([np.ones(len(parameters)), parameters])
    if terms <= linear.shape[1]:
        return linear[:, :terms]
    one, other = np.triu_indices(linear.shape[1])
    return linear[:, one] * linear[:, other]
