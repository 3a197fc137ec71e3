"""What any solution for the 3-D tyre must keep. Each law gives one error a row, as a share of a true magnitude."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Evidence, Fields, Law, Tally
from locum.geometry import Geometry

QUARTERS = 4
TOUCHING_GAP = 0.5  # mm: a node that is further above the ground carries no pressure
ON_PLANE = 1e-3  # mm


class Row(NamedTuple):
    mesh: Geometry
    deflection: float  # mm, from the uninflated radius
    fields: Fields

    @property
    def moved(self) -> ndarray:
        return self.mesh.points + self.fields["displacement"]

    @property
    def heights(self) -> ndarray:
        """Of each node above the ground."""
        return self.moved[:, 2] - (self.mesh.points[:, 2].min() + self.deflection)

    @property
    def outer_faces(self) -> ndarray:
        """Of every cell. Only those of the tread carry contact pressure."""
        return self.mesh.cell_nodes.reshape(-1, 8)[:, 4:]

    @property
    def ground_areas(self) -> ndarray:
        """Each node's share of the deformed outer faces, seen from below, for the whole tyre."""
        a, b, c, d = (self.moved[self.outer_faces, :2] @ [1, 1j]).T
        areas = QUARTERS * abs(((c - a).conj() * (d - b)).imag) / 2
        return np.bincount(self.outer_faces.ravel(), np.repeat(areas / 4, 4), len(self.mesh.points))


def rows_of(inputs: Fields, outputs: Fields) -> Iterator[Row]:
    for row, deflection in enumerate(inputs["deflection"]):
        yield Row(Geometry.of(inputs, row), deflection, {name: values[row] for name, values in outputs.items()})


def force_balance(row: Row, true_load: float) -> float:
    """∫ p dA = load."""
    return abs(row.ground_areas @ row.fields["contact_pressure"] - row.fields["load"]) / true_load


def penetration(row: Row, true_load: float) -> float:
    """z ≥ ground."""
    return np.maximum(-row.heights.min(), 0) / row.deflection


def contact(row: Row, true_load: float) -> float:
    """p ≥ 0 on the ground, and p = 0 off it."""
    pressure = row.fields["contact_pressure"]
    return row.ground_areas @ np.where(row.heights < TOUCHING_GAP, np.maximum(-pressure, 0), abs(pressure)) / true_load


def symmetry(row: Row, true_load: float) -> float:
    """No node leaves the plane of symmetry that it lies on."""
    is_on_plane = abs(row.mesh.points[:, :2]) < ON_PLANE
    return abs(row.fields["displacement"][:, :2][is_on_plane]).max() / row.deflection


def _law(title: str, needs: tuple[str, ...], error: Callable[[Row, float], float], tolerance: float) -> Law:
    def check(evidence: Evidence, tolerance: float) -> Tally:
        errors = np.array(list(map(error, rows_of(evidence.inputs, evidence.predicted), evidence.truth["load"])))
        return Tally.of_errors(errors, tolerance)

    return Law(title, needs, check, tolerance)


LAWS = {
    "force_balance": _law("Force balance", ("displacement", "contact_pressure", "load"), force_balance, 0.02),
    "penetration": _law("No penetration of the ground", ("displacement",), penetration, 0.02),
    "contact": _law(
        "Pressure only pushes, and only on the ground", ("displacement", "contact_pressure"), contact, 0.02
    ),
    "symmetry": _law("Symmetry", ("displacement",), symmetry, 0.001),
}
