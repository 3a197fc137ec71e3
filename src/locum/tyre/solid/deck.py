"""CalculiX's input: inflate the tyre, then lift rigid, frictionless ground into its tread."""

from collections.abc import Iterable

import numpy as np
from numpy import ndarray

from locum.tyre.solid.quarter import Part, Quarter

LEVELS = 4  # equal shares of the deflection, at which results are written
CLEARANCE = 10.0  # mm: the ground starts this far below, so that the tyre inflates freely
CONTACT_STIFFNESS = 5.0  # MPa for each mm of penetration
CORD_MODULUS, PLY_RUBBER_MODULUS, BELT_CROSS_MODULUS = 800.0, 10.0, 100.0  # MPa
RUBBER_POISSON = 0.45
TOUCHING_ANGLE, TOUCHING_SIDE_SHARE = 0.5, 0.2  # the part of the outer surface that may meet the ground


def write_deck(tyre: Quarter, pressure: float, belt_modulus: float, rubber_modulus: float, deflection: float) -> str:
    """The ground is one cell, whose eight nodes follow the tyre's."""
    lines = [
        *_mesh(tyre),
        *_materials(tyre, belt_modulus, rubber_modulus),
        *_supports(tyre),
        *_contact(tyre),
        *_steps(pressure, deflection),
    ]
    return "\n".join(lines) + "\n"


def _table(rows: Iterable[Iterable[float]], first: int = 1) -> list[str]:
    """CalculiX reads at most 20 characters of a number."""
    return [",".join(f"{value:.9g}" for value in (number, *row)) for number, row in enumerate(rows, first)]


def _set(keyword: str, members: ndarray) -> list[str]:
    return [keyword, *map(str, np.ravel(members) + 1)]


def _mesh(tyre: Quarter) -> list[str]:
    count, top = len(tyre.points), tyre.points[:, 2].min() - CLEARANCE
    _, half_width, _ = tyre.points.max(axis=0)
    outline = (-20, -20), (-top, -20), (-top, 2 * half_width), (-20, 2 * half_width)
    return [
        "*NODE,NSET=TYRE",
        *_table(tyre.points),
        "*NODE,NSET=GROUND",
        *_table([(x, y, z) for z in (top - 10, top) for x, y in outline], count + 1),
        "*ELEMENT,TYPE=C3D8",
        *_table(tyre.cells + 1),
        "*ELEMENT,TYPE=C3D8,ELSET=GROUND",
        *_table([count + 1 + np.arange(8)], len(tyre.cells) + 1),
    ]


def _materials(tyre: Quarter, belt_modulus: float, rubber_modulus: float) -> list[str]:
    corner = tyre.points[tyre.cells[:, :4]].swapaxes(0, 1)
    along, around = corner[1] + corner[2] - corner[0] - corner[3], corner[2] + corner[3] - corner[0] - corner[1]
    lines = ["*DISTRIBUTION,NAME=AXES", *_table(np.hstack([along, around])), "*ORIENTATION,NAME=CORDS", "AXES"]
    plies = {
        Part.CARCASS: _ply(along=CORD_MODULUS, around=PLY_RUBBER_MODULUS, shear=3),
        Part.BELT: _ply(along=BELT_CROSS_MODULUS, around=belt_modulus, shear=belt_modulus / 10),
    }
    for part in Part:
        lines += _set(f"*ELSET,ELSET={part.name}", np.flatnonzero(tyre.parts == part))
        lines += [f"*MATERIAL,NAME={part.name}", *(plies.get(part) or _rubber(rubber_modulus))]
        section = f"*SOLID SECTION,ELSET={part.name},MATERIAL={part.name}"
        lines.append(f"{section},ORIENTATION=CORDS" if part in plies else section)
    # Every node of the ground is held, so its material does not matter.
    return [*lines, "*MATERIAL,NAME=GROUND", "*ELASTIC", "1,0.3", "*SOLID SECTION,ELSET=GROUND,MATERIAL=GROUND"]


def _ply(along: float, around: float, shear: float) -> list[str]:
    """Cords in rubber, by their moduli along the section, around the wheel, and in shear between the two."""
    moduli, poisson = f"{along:.6g},{around:.6g},{PLY_RUBBER_MODULUS}", "0.05,0.3,0.3"
    return ["*ELASTIC,TYPE=ENGINEERING CONSTANTS", f"{moduli},{poisson},{shear:.6g},3", "3"]


def _rubber(young: float) -> list[str]:
    shear, bulk = young / (2 * (1 + RUBBER_POISSON)), young / (3 * (1 - 2 * RUBBER_POISSON))
    return ["*HYPERELASTIC,NEO HOOKE", f"{shear / 2:.6g},{2 / bulk:.6g}"]


def _supports(tyre: Quarter) -> list[str]:
    return [
        *_set("*NSET,NSET=BEAD", tyre.nodes[:, -1]),
        *_set("*NSET,NSET=CUTX", tyre.nodes[[0, -1]]),
        *_set("*NSET,NSET=CUTY", tyre.nodes[:, 0]),
        *("*BOUNDARY", "BEAD,1,3", "CUTX,1,1", "CUTY,2,2", "GROUND,1,3"),
    ]


def _contact(tyre: Quarter) -> list[str]:
    _, along, through = tyre.places
    x, _, z = tyre.points[tyre.cells[:, 0]].T
    last = tyre.crown_cells + TOUCHING_SIDE_SHARE * (along.max() + 1 - tyre.crown_cells)
    may_touch = (through == through.max()) & (along < last) & (np.arctan2(x, -z) < TOUCHING_ANGLE)
    return [
        *_set("*ELSET,ELSET=TOUCH", np.flatnonzero(may_touch)),
        *("*SURFACE,NAME=OUTSIDE", "TOUCH,S2", "*SURFACE,NAME=ROAD", "GROUND,S2"),
        *("*SURFACE INTERACTION,NAME=PENALTY", "*SURFACE BEHAVIOR,PRESSURE-OVERCLOSURE=LINEAR"),
        f"{CONTACT_STIFFNESS},1e-4",
        *("*CONTACT PAIR,INTERACTION=PENALTY,TYPE=NODE TO SURFACE", "OUTSIDE,ROAD"),
    ]


def _steps(pressure: float, deflection: float) -> list[str]:
    """All levels share one step, since CalculiX jolts the tyre as a step starts, and a loaded one may then diverge."""

    def results(when: str) -> list[str]:
        return [f"*NODE FILE,{when}", "U,RF", f"*EL FILE,{when}", "S,NOE", f"*CONTACT FILE,{when}", "CSTR"]

    lifts = "0,0", f"1,{CLEARANCE + deflection / LEVELS:.9g}", f"{LEVELS},{CLEARANCE + deflection:.9g}"
    return [
        *("*TIME POINTS,NAME=LEVELS", *(f"{level}." for level in range(1, LEVELS + 1))),
        *("*AMPLITUDE,NAME=LIFT", *lifts),
        *("*STEP,NLGEOM", "*STATIC", "1,1,1e-3", "*DLOAD", f"CARCASS,P1,{pressure:.9g}", "*END STEP"),
        *("*STEP,NLGEOM", "*STATIC", f"1,{LEVELS},1e-3,1", "*BOUNDARY,AMPLITUDE=LIFT", "GROUND,3,3,1"),
        *results("TIME POINTS=LEVELS"),
        "*END STEP",
    ]
