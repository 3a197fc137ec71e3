"""Mesh one design: `mesh.msh`, one cell deep, for OpenFOAM, and `mesh.vtu`, its plane. Each argument is NAME=VALUE."""

import sys

import gmsh
import meshio
import numpy as np
from numpy import ndarray

from locum.airfoil.naca import outline

FAR_FIELD = 200.0  # m: a nearer boundary adds drag, with the square of the lift
SPAN = 0.1  # m, as in system/controlDict
SPLINE_INTERVALS, WALL_NODES = 120, 80  # on each side
FIRST_LAYER, LAYER_GROWTH, LAYERS_THICKNESS = 6e-4, 1.2, 0.1
FAN_CELLS = 12  # around the tail
CELLS = {"triangle": (2, 3), "quad": (3, 4)}  # Gmsh's number for the kind, and its nodes


def prepare(thickness: float, camber: float, position: float, fineness: float) -> None:
    gmsh.initialize(readConfigFiles=False)
    gmsh.option.setNumber("General.Verbosity", 2)
    walls, tail = _add_walls(outline(thickness, camber, position, SPLINE_INTERVALS), fineness)
    plane = _add_air(walls)
    _set_sizes(walls, tail, fineness)
    gmsh.model.mesh.generate(3)
    gmsh.option.setNumber("Mesh.MshFileVersion", 2.2)  # the one that gmshToFoam knows best
    gmsh.write("mesh.msh")
    meshio.write("mesh.vtu", _plane_mesh(plane))
    gmsh.finalize()


def _add_walls(points: ndarray, fineness: float) -> tuple[list[int], int]:
    """The upper and the lower side, and the tail's point."""
    geo = gmsh.model.geo
    tags = [geo.addPoint(point.real, point.imag, 0) for point in points[:-1]]
    walls = [geo.addSpline(tags[: SPLINE_INTERVALS + 1]), geo.addSpline([*tags[SPLINE_INTERVALS:], tags[0]])]
    for wall in walls:
        geo.mesh.setTransfiniteCurve(wall, round(WALL_NODES * fineness), "Bump", 0.12)
    return walls, tags[0]


def _add_air(walls: list[int]) -> int:
    """Name the patches, and return the plane z = 0."""
    geo = gmsh.model.geo
    centre = geo.addPoint(0.5, 0, 0)
    corners = [geo.addPoint(0.5 + point.real, point.imag, 0) for point in FAR_FIELD * 1j ** np.arange(4)]
    arcs = [geo.addCircleArc(corners[k - 1], centre, corners[k]) for k in range(4)]
    plane = geo.addPlaneSurface([geo.addCurveLoop(arcs), geo.addCurveLoop(walls)])
    back, volume, *faces = (tag for _, tag in geo.extrude([(2, plane)], 0, 0, SPAN, [1], recombine=True))
    geo.synchronize()
    for name, tags in {"far": faces[:4], "wall": faces[4:], "sides": [plane, back]}.items():
        gmsh.model.addPhysicalGroup(2, tags, name=name)
    gmsh.model.addPhysicalGroup(3, [volume], name="air")
    return plane


def _set_sizes(walls: list[int], tail: int, fineness: float) -> None:
    """Layers of quadrangles along the wall, and then triangles that grow with their distance from it."""
    field = gmsh.model.mesh.field
    layers = field.add("BoundaryLayer")
    field.setNumbers(layers, "CurvesList", walls)
    field.setNumbers(layers, "FanPointsList", [tail])
    field.setNumbers(layers, "FanPointsSizesList", [round(FAN_CELLS * fineness)])
    field.setNumber(layers, "Size", FIRST_LAYER)  # the wall function needs this height, whatever the fineness
    field.setNumber(layers, "Ratio", LAYER_GROWTH ** (1 / fineness))
    field.setNumber(layers, "Thickness", LAYERS_THICKNESS)
    field.setNumber(layers, "Quads", 1)
    field.setAsBoundaryLayer(layers)

    distance, size = field.add("Distance"), field.add("MathEval")
    field.setNumbers(distance, "CurvesList", walls)
    field.setNumber(distance, "Sampling", 200)
    field.setString(size, "F", f"(0.012 + F{distance} * min(0.14 + 0.02 * F{distance}, 0.35)) / {fineness}")
    field.setAsBackgroundMesh(size)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)


def _plane_mesh(plane: int) -> meshio.Mesh:
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    points = np.zeros((int(tags.max()) + 1, 3))
    points[tags] = coordinates.reshape(-1, 3)
    cells = {
        name: gmsh.model.mesh.getElementsByType(kind, plane)[1].reshape(-1, nodes)
        for name, (kind, nodes) in CELLS.items()
    }
    used = np.unique(np.concatenate([own.ravel() for own in cells.values()]))
    return meshio.Mesh(points[used], {name: np.searchsorted(used, own) for name, own in cells.items()})


if __name__ == "__main__":
    prepare(**{name: float(value) for name, value in (argument.split("=") for argument in sys.argv[1:])})
