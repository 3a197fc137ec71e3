"""Mesh a quarter of a tyre: x points forward, y along the axle and z up, from the wheel's centre."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.interpolate import CubicSpline, PchipInterpolator

RIM_RADIUS, FLANGE_HEIGHT = 203.2, 15.0  # of a 16-inch wheel
CARCASS_THICKNESS, BELT_THICKNESS = 1.5, 2.5

# The section runs from the crown, at 0, over the belt's edge to the rim's flange, at 1.
STATIONS, BELT_EDGE = (0, 0.22, 0.45, 0.60, 0.78, 1), 0.45
WIDTH_SHARES = 0, 0.38, 0.76, 0.94, 1, 0.76  # of the inner surface, at the stations
HEIGHT_SHARES = 1, 0.982, 0.91, 0.73, 0.45, 0
RUBBER_THICKNESS = 10, 10, 10.5, 3, 2, 7

# Every design has the same cells, so that results do not jump with their number.
CROWN_CELLS, SIDE_CELLS, FINE_SECTORS, COARSE_SECTORS = 12, 10, 14, 13
FINE_SHARE = 0.75  # of the arc that the ground would cut from a rigid wheel; the footprint covers about 0.65


class Part(IntEnum):
    CARCASS, BELT, TREAD, SIDEWALL = range(4)


@dataclass(frozen=True)
class Quarter:
    """Three layers of hexahedra. A cell's first four nodes are its inner face, and its last four its outer one."""

    lattice: ndarray  # coordinates, shaped (around the wheel, along the section, through the wall, 3)
    crown_cells: int  # along the section, up to the belt's edge

    @property
    def points(self) -> ndarray:
        return self.lattice.reshape(-1, 3)

    @cached_property
    def nodes(self) -> ndarray:
        """The number of each point of the lattice."""
        return np.arange(len(self.points)).reshape(self.lattice.shape[:3])

    @cached_property
    def places(self) -> ndarray:
        """Shaped (3, cell): each cell's position in the lattice."""
        return np.indices([count - 1 for count in self.nodes.shape]).reshape(3, -1)

    @cached_property
    def cells(self) -> ndarray:
        around, along, through = self.places
        face = (0, 0), (0, 1), (1, 1), (1, 0)
        return np.column_stack([self.nodes[around + i, along + j, through + k] for k in (0, 1) for i, j in face])

    @cached_property
    def parts(self) -> ndarray:
        _, along, through = self.places
        is_crown = along < self.crown_cells
        kinds = [Part.CARCASS, Part.BELT, Part.TREAD]
        return np.select([through == 0, is_crown & (through == 1), is_crown], kinds, Part.SIDEWALL)


def mesh_quarter(width: float, aspect: float, deflection: float, fineness: float = 1.0) -> Quarter:
    """`aspect` is the section's height, in percent of its width. The sectors are fine where the footprint will be."""
    crown, side = round(fineness * CROWN_CELLS), round(fineness * SIDE_CELLS)
    stations = np.concatenate([np.linspace(0, BELT_EDGE, crown + 1), np.linspace(BELT_EDGE, 1, side + 1)[1:]])
    y, radius = _section(width, aspect / 100 * width, stations)
    angle = _sectors(FINE_SHARE * np.sqrt(2 * deflection / radius.max()), fineness)[:, None, None]
    return Quarter(np.stack(np.broadcast_arrays(radius * np.sin(angle), y, -radius * np.cos(angle)), axis=-1), crown)


def _section(width: float, height: float, stations: ndarray) -> ndarray:
    """y and the radius, each shaped (station, through the wall)."""
    plies = CARCASS_THICKNESS + BELT_THICKNESS
    inner_half_width = width / 2 - plies - RUBBER_THICKNESS[4]
    inner_height = height - FLANGE_HEIGHT - plies - RUBBER_THICKNESS[0]
    y = inner_half_width * np.array(WIDTH_SHARES)
    radius = RIM_RADIUS + FLANGE_HEIGHT + inner_height * np.array(HEIGHT_SHARES)
    level_at_crown = 1, [y[1] / STATIONS[1], 0]
    inner = CubicSpline(STATIONS, np.column_stack([y, radius]), bc_type=(level_at_crown, "natural"))

    tangent = inner(stations, 1).T
    outward = np.array([-tangent[1], tangent[0]]) / np.hypot(*tangent)
    rubber = PchipInterpolator(STATIONS, RUBBER_THICKNESS)(stations)
    depth = np.column_stack(np.broadcast_arrays(0, CARCASS_THICKNESS, plies, plies + rubber))
    return inner(stations).T[..., None] + outward[..., None] * depth


def _sectors(fine_angle: float, fineness: float) -> ndarray:
    """Angles from the bottom of the wheel to its top: even up to `fine_angle`, and then ever wider."""
    share = np.linspace(0, 1, round(fineness * COARSE_SECTORS) + 1)[1:]
    coarse = fine_angle + (np.pi - fine_angle) * (0.12 * share + 0.88 * share**2)
    return np.concatenate([np.linspace(0, fine_angle, round(fineness * FINE_SECTORS) + 1), coarse])
