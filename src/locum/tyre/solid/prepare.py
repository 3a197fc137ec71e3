"""Write one design's `tyre.inp` and `mesh.vtu`. Each argument is NAME=VALUE."""

import sys
from pathlib import Path

import meshio

from locum.tyre.solid.deck import write_deck
from locum.tyre.solid.quarter import mesh_quarter


def prepare(width: float, aspect: float, deflection: float, fineness: float, **loads_and_moduli: float) -> None:
    tyre = mesh_quarter(width, aspect, deflection, fineness)
    meshio.write("mesh.vtu", meshio.Mesh(tyre.points, [("hexahedron", tyre.cells)], cell_data={"part": [tyre.parts]}))
    Path("tyre.inp").write_text(write_deck(tyre, deflection=deflection, **loads_and_moduli))


if __name__ == "__main__":
    prepare(**{name: float(value) for name, value in (argument.split("=") for argument in sys.argv[1:])})
