"""Small meshes for tests."""

import numpy as np
import pandas as pd

from locum import Geometry
from locum.mesh_files import MeshFields, write_vtu

QUAD = 9


def plate(columns, rows, width=1.0):
    """A rectangle of quadrilaterals, with this many points along each side."""
    x, y = np.meshgrid(np.linspace(0, width, columns), np.linspace(0, 1, rows))
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    nodes = (corner + np.array([0, 1, columns + 1, columns])).astype(np.int32)
    types, sizes = np.full(len(nodes), QUAD, np.uint8), np.full(len(nodes), 4, np.int32)
    return Geometry(np.column_stack([x.ravel(), y.ravel()]), types, sizes, nodes.ravel())


def write_cases(folder, count=24):
    """Write a file for each of some plates, and return their table. `T` lies on points, and `flux` on cells."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"width [m]": np.sort(rng.uniform(1, 2, count)), "heat": rng.uniform(1, 3, count)})
    for row, (width, heat) in enumerate(table.to_numpy()):
        mesh = plate(4 + row % 3, 4, width)
        temperature = heat * (mesh.points[:, 0] + mesh.points[:, 1])
        fields = MeshFields(mesh, {"T": temperature}, {"flux": heat * mesh.cell_means(mesh.points)})
        write_vtu(folder / "runs" / f"case{row}.vtu", fields)
    table["mesh"] = [f"runs/case{row}.vtu" for row in range(count)]
    table["power [W]"] = table["width [m]"] * table["heat"]
    table.to_csv(folder / "cases.csv", index=False)
    return table
