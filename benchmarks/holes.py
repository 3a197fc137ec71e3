"""Two families of cases with one to five elliptical holes, which no common mesh can serve.

    python benchmarks/holes.py plate|channel FOLDER [--cases 400] [--size 0.04]

plate: plane stress. The left side is clamped, and the right is pulled at an angle.
channel: Stokes flow past the holes, which are hot, and the heat that it carries.

It writes FOLDER/cases.csv and a VTU file for each case, and prints the commands that train and score `field` on them.
The table says nothing of the holes. The `ood` cases have six or seven. It needs Gmsh: pip install gmsh.
"""

import argparse
from pathlib import Path

import gmsh
import meshio
import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import Generator
from scipy import sparse
from scipy.sparse import sparray
from scipy.sparse.linalg import spsolve

LENGTH, HEIGHT, GAP = 1.5, 1.0, 0.07


def draw_holes(count: int, rng: Generator) -> list[ndarray]:
    """Rows of x, y, both half axes and the angle."""
    holes = []
    while len(holes) < count:
        long = rng.uniform(0.06, 0.16)
        centre = rng.uniform(long + GAP, np.array([LENGTH, HEIGHT]) - long - GAP)
        if all(np.hypot(*(centre - other[:2])) > long + other[2] + GAP for other in holes):
            holes.append(np.array([*centre, long, long * rng.uniform(0.6, 1), rng.uniform(0, np.pi)]))
    return holes


def mesh_around(holes: list[ndarray], size: float) -> "Triangles":
    gmsh.clear()
    shapes, disks = gmsh.model.occ, []
    box = shapes.addRectangle(0, 0, 0, LENGTH, HEIGHT)
    for x, y, long, short, angle in holes:
        disks.append((2, shapes.addDisk(x, y, 0, long, short)))
        shapes.rotate(disks[-1:], x, y, 0, 0, 0, 1, angle)
    shapes.cut([(2, box)], disks)
    shapes.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", round(1.2 / size))
    gmsh.model.mesh.generate(2)
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    number = np.zeros(int(tags.max()) + 1, int)
    number[tags] = np.arange(len(tags))
    triangles, edges = (number[gmsh.model.mesh.getElementsByType(kind)[1]] for kind in (2, 1))
    return Triangles(coordinates.reshape(-1, 3)[:, :2], triangles.reshape(-1, 3), edges.reshape(-1, 2))


class Triangles:
    """Linear finite elements. `dx`, `dy` and `mean` take values at the nodes to values in the triangles."""

    def __init__(self, points: ndarray, triangles: ndarray, edges: ndarray) -> None:
        self.points, self.triangles, self.edges = points, triangles, edges
        corners = np.concatenate([np.ones((len(triangles), 3, 1)), points[triangles]], axis=2)
        self.areas, slopes = abs(np.linalg.det(corners)) / 2, np.linalg.inv(corners)
        where = np.repeat(np.arange(len(triangles)), 3), triangles.ravel()
        weights = slopes[:, 1], slopes[:, 2], np.full(triangles.shape, 1 / 3)
        self.dx, self.dy, self.mean = (sparse.csr_array((each.ravel(), where)) for each in weights)
        x, y = points.T
        self.left, self.right = np.isclose(x, 0), np.isclose(x, LENGTH)
        self.walls = np.isclose(y, 0) | np.isclose(y, HEIGHT)
        self.holes = np.isin(np.arange(len(points)), edges) & ~(self.left | self.right | self.walls)

    def integral(self, test: sparray, trial: sparray, weight: ndarray | float = 1.0) -> sparray:
        return test.T @ sparse.diags_array(self.areas * weight) @ trial

    def laplacian(self, weight: ndarray | float = 1.0) -> sparray:
        return self.integral(self.dx, self.dx, weight) + self.integral(self.dy, self.dy, weight)

    def lengths(self, side: ndarray) -> ndarray:
        """Of a side of the box, around each node."""
        edges = self.edges[side[self.edges].all(axis=1)]
        halves = np.linalg.norm(np.diff(self.points[edges], axis=1)[:, 0], axis=1) / 2
        return np.bincount(edges.ravel(), np.repeat(halves, 2), len(self.points))


def solve(matrix: sparray, loads: ndarray | float, is_fixed: ndarray, given: ndarray | float) -> ndarray:
    matrix, solution = sparse.csr_array(matrix), np.where(is_fixed, given, 0.0)
    solution[~is_fixed] = spsolve(matrix[~is_fixed][:, ~is_fixed].tocsc(), (loads - matrix @ solution)[~is_fixed])
    return solution


def plate(mesh: Triangles, rng: Generator) -> tuple[dict, dict, dict]:
    """In units of Young's modulus. Returns the scalars, the point fields and the cell fields."""
    load, angle, poisson = rng.uniform(0.5, 1.5), rng.uniform(-0.15, 0.15), rng.uniform(0.2, 0.4)
    strain = sparse.block_array([[mesh.dx, None], [None, mesh.dy], [mesh.dy, mesh.dx]])
    hooke = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    stiffness = strain.T @ sparse.kron(hooke, sparse.diags_array(mesh.areas)) @ strain
    forces = load * np.outer([np.cos(angle), np.sin(angle)], mesh.lengths(mesh.right)).ravel()
    displacement = solve(stiffness, forces, np.tile(mesh.left, 2), 0)
    xx, yy, xy = hooke @ (strain @ displacement).reshape(3, -1)
    von_mises = np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)
    scalars = {"load": load, "angle": angle, "poisson": poisson, "compliance": forces @ displacement}
    return scalars, {"displacement": displacement.reshape(2, -1).T}, {"von_mises": von_mises}


def channel(mesh: Triangles, rng: Generator) -> tuple[dict, dict, dict]:
    """With unit viscosity. The pressure is stabilised as by Brezzi and Pitkäranta, and the heat along streamlines."""
    speed, diffusivity, y = rng.uniform(0.5, 1.5), rng.uniform(0.01, 0.04), mesh.points[:, 1] / HEIGHT
    viscous, (along, across) = mesh.laplacian(), (-mesh.integral(mesh.mean, d) for d in (mesh.dx, mesh.dy))
    stabilising = -mesh.laplacian(mesh.areas / 6)
    stokes = sparse.block_array([[viscous, None, along.T], [None, viscous, across.T], [along, across, stabilising]])
    is_held, nothing = mesh.left | mesh.walls | mesh.holes, np.zeros(len(y))
    inflow = np.concatenate([6 * speed * y * (1 - y) * mesh.left, nothing, nothing])
    u, v, pressure = solve(stokes, 0, np.concatenate([is_held, is_held, nothing > 0]), inflow).reshape(3, -1)
    carried = sparse.diags_array(mesh.mean @ u) @ mesh.dx + sparse.diags_array(mesh.mean @ v) @ mesh.dy
    size = np.sqrt(2 * mesh.areas)
    upwind = 1 / np.hypot(2 * np.hypot(mesh.mean @ u, mesh.mean @ v) / size, 12 * diffusivity / size**2)
    heat = mesh.laplacian(diffusivity) + mesh.integral(mesh.mean, carried) + mesh.integral(carried, carried, upwind)
    temperature = solve(heat, 0, mesh.left | mesh.holes, mesh.holes)
    scalars = {"speed": speed, "diffusivity": diffusivity, "drop": mesh.lengths(mesh.left) @ pressure / HEIGHT}
    return scalars, {"U": np.column_stack([u, v]), "p": pressure, "T": temperature}, {}


FAMILIES = {"plate": (plate, "displacement,von_mises,compliance"), "channel": (channel, "U,p,T,drop")}


def write_cases(family: str, folder: Path, cases: int, size: float) -> None:
    splits = ["train"] * (cases * 3 // 4) + ["val", "test"] * (cases // 10) + ["ood"] * (cases // 20)
    folder.mkdir(parents=True)
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    table = []
    for case, split in enumerate(splits):
        rng = np.random.default_rng(case)
        mesh = mesh_around(draw_holes(rng.integers(6, 8) if split == "ood" else rng.integers(1, 6), rng), size)
        scalars, at_points, at_cells = FAMILIES[family][0](mesh, rng)
        points, at_cells = np.pad(mesh.points, ((0, 0), (0, 1))), {name: [each] for name, each in at_cells.items()}
        meshio.Mesh(points, {"triangle": mesh.triangles}, at_points, at_cells).write(folder / f"{case:04}.vtu")
        table.append({"mesh": f"{case:04}.vtu", "split": split, **scalars})
    gmsh.finalize()
    pd.DataFrame(table).to_csv(folder / "cases.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--size", type=float, default=0.04, help="of the triangles, away from the holes")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists. Give a new folder.")
    write_cases(options.family, options.folder, options.cases, options.size)
    print(f"locum import {options.folder / 'cases.csv'} --outputs {FAMILIES[options.family][1]} --out {options.family}")
    print(f"locum run {options.family} --models field")


if __name__ == "__main__":
    main()
