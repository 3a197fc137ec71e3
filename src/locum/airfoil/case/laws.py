"""What any flow around the airfoil must keep. Each law gives one error a row, which has no unit."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.airfoil.collect import at_stations
from locum.airfoil.edges import Edges, as_complex, dot, on_wall
from locum.airfoil.naca import outline
from locum.contracts import Evidence, Fields, Law, Tally
from locum.geometry import Geometry


class Row(NamedTuple):
    design: Mapping[str, float]
    mesh: Geometry
    fields: Fields
    truth: Fields

    @property
    def shape(self) -> tuple[float, float, float]:
        return self.design["thickness"], self.design["camber"], self.design["position"]

    @property
    def dynamic_pressure(self) -> float:
        """Over the density, as `p` is."""
        return self.design["speed"] ** 2 / 2

    @property
    def stations(self) -> ndarray:
        """The points that `surface_pressure` is given at."""
        return outline(*self.shape, len(self.truth["surface_pressure"]) // 2)


def rows_of(system: Any, inputs: Fields, outputs: Fields, truth: Fields) -> Iterator[Row]:
    for row in range(len(truth["lift"])):
        design = {name: inputs[name][row] if name in inputs else own.value for name, own in system.parameters.items()}
        fields, true = ({name: values[row] for name, values in each.items()} for each in (outputs, truth))
        yield Row(design, Geometry.of(inputs, row), fields, true)


def no_slip(row: Row) -> float:
    """U = 0 on the wall."""
    return abs(as_complex(row.fields["U"])[on_wall(row.truth["U"])]).mean() / row.design["speed"]


def mass_balance(row: Row) -> float:
    """∮ U·n ds = 0 around each cell."""
    edges = Edges.of(row.mesh)
    outflows = np.bincount(edges.cells, dot(edges.means(as_complex(row.fields["U"])), edges.normals))
    perimeters = np.bincount(edges.cells, abs(edges.normals))
    return (abs(outflows) / perimeters).mean() / row.design["speed"]


def total_pressure(row: Row) -> float:
    """p + |U|² / 2 ≤ its value in the free stream: friction only takes energy away."""
    total = row.fields["p"] + abs(as_complex(row.fields["U"])) ** 2 / 2
    return np.maximum(total / row.dynamic_pressure - 1, 0).mean()


def viscosity_positive(row: Row) -> float:
    """nut ≥ 0."""
    return np.maximum(-row.fields["nut"], 0).sum() / row.truth["nut"].sum()


def wall_pressure(row: Row) -> float:
    """The surface pressure is p / (speed² / 2) on the wall."""
    is_wall = on_wall(row.truth["U"])
    from_field = at_stations(as_complex(row.mesh.points[is_wall]), row.fields["p"][is_wall], *row.shape)
    return abs(from_field / row.dynamic_pressure - row.fields["surface_pressure"]).mean()


def lift_balance(row: Row) -> float:
    """lift = −∮ cp n ds, across the wind. Friction adds next to nothing."""
    force = 1j * np.trapezoid(row.fields["surface_pressure"], row.stations)
    across_wind = 1j * np.exp(1j * np.radians(row.design["angle"]))
    return float(abs(dot(force, across_wind) - row.fields["lift"]))


def _law(title: str, needs: tuple[str, ...], error: Callable[[Row], float], tolerance: float) -> Law:
    def check(evidence: Evidence, tolerance: float) -> Tally:
        return Tally.of_errors(np.array(list(map(error, rows_of(*evidence)))), tolerance)

    return Law(title, needs, check, tolerance)


LAWS = {
    "no_slip": _law("No slip on the wall", ("U",), no_slip, 0.01),
    "mass_balance": _law("Mass balance", ("U",), mass_balance, 0.005),
    "total_pressure": _law("No gain of total pressure", ("U", "p"), total_pressure, 0.01),
    "viscosity_positive": _law("Eddy viscosity is not negative", ("nut",), viscosity_positive, 0.001),
    "wall_pressure": _law("Surface pressure matches the field", ("p", "surface_pressure"), wall_pressure, 0.01),
    "lift_balance": _law("Lift matches the surface pressure", ("surface_pressure", "lift"), lift_balance, 0.01),
}
