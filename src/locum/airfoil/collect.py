"""Turn OpenFOAM's results into `flow.vtu` and `forces.json`. Each argument is NAME=VALUE."""

import json
import sys
from pathlib import Path

import meshio
import numpy as np
from numpy import ndarray

from locum.airfoil.naca import outline

STATION_INTERVALS = 50  # on each side
FINE_STEPS = 40  # between two stations, by which the wall's nodes are put in order
DRIFT_ITERATIONS = 50


def plane_flow() -> meshio.Mesh:
    """The mesh that `prepare` wrote, with the fields of OpenFOAM's nodes at z = 0."""
    [path] = Path("VTK").glob("*/internal.vtu")
    plane, solid = meshio.read("mesh.vtu"), meshio.read(path)
    is_in_plane = np.isclose(solid.points[:, 2], 0)
    if is_in_plane.sum() != len(plane.points) or not np.allclose(solid.points[is_in_plane], plane.points, atol=1e-6):
        sys.exit(f"{path} does not have the nodes of mesh.vtu, in their order.")
    fields = {name: values[is_in_plane] for name, values in solid.point_data.items()}
    plane.point_data = {"U": fields["U"][:, :2], "p": fields["p"], "nut": fields["nut"]}
    return plane


def at_stations(wall: ndarray, values: ndarray, thickness: float, camber: float, position: float) -> ndarray:
    """Carry values from the wall's nodes, which are complex and in any order, to the points of `outline`."""
    fine = outline(thickness, camber, position, STATION_INTERVALS * FINE_STEPS)
    places = abs(wall[:, None] - fine).argmin(axis=1)
    return np.interp(np.arange(len(fine))[::FINE_STEPS], places, values, period=len(fine) - 1)


def forces(path: Path) -> dict[str, float]:
    """The last coefficients in the table of `forceCoeffs`, and how far they moved at the end: the drag as a share."""
    lines = path.read_text().splitlines()
    names = [line for line in lines if line.startswith("#")][-1].split()[1:]
    history = dict(zip(names, np.loadtxt(lines, ndmin=2).T, strict=True))
    is_recent = history["Time"] >= history["Time"][-1] - DRIFT_ITERATIONS
    lift, drag = history["Cl"][is_recent], history["Cd"][is_recent]
    return {"lift": lift[-1], "drag": drag[-1], "lift_drift": np.ptp(lift), "drag_drift": np.ptp(drag) / abs(drag[-1])}


def collect(thickness: float, camber: float, position: float, speed: float) -> None:
    flow = plane_flow()
    meshio.write("flow.vtu", flow)
    is_wall = ~flow.point_data["U"].any(axis=1)
    wall, coefficient = flow.points[is_wall] @ [1, 1j, 0], flow.point_data["p"][is_wall] / (speed**2 / 2)
    surface = {"surface_pressure": at_stations(wall, coefficient, thickness, camber, position).tolist()}
    Path("forces.json").write_text(json.dumps(forces(Path("postProcessing/forces/0/coefficient.dat")) | surface))


if __name__ == "__main__":
    collect(**{name: float(value) for name, value in (argument.split("=") for argument in sys.argv[1:])})
