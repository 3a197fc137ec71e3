"""Settle which of a user's variables are fields on meshes, and which are grids at several resolutions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Location
from locum.errors import LocumError, listed, unknown
from locum.geometry import CELL_TYPES, MESH_INPUTS, POINTS, Geometry
from locum.mesh_files import as_mesh
from locum.ragged import VARIES, Ragged

Splits = dict[str, dict[str, Any]]  # by split and variable
COUNTED_BY: dict[Location, str] = {"point": POINTS, "cell": CELL_TYPES}


def ragged_from(rows: list[ndarray]) -> Ragged:
    """Rows of several shapes. Every axis up to the last one that differs is taken to vary."""
    return Ragged.of(rows, _varying_axes({row.shape for row in rows}))


def geometries_of(meshes: list[Any], where: str) -> list[Geometry]:
    """Every point and cell of each mesh, since the caller's fields count them all."""
    converted = []
    for row, mesh in enumerate(meshes):
        try:
            converted.append(as_mesh(mesh, whole=True))
        except LocumError as error:
            raise LocumError(f"Row {row} of {where}: {error}") from None
    if len({(mesh.geometry.points.shape[1:], mesh.flat_axis) for mesh in converted}) == 1:
        return [mesh.geometry for mesh in converted]
    return [replace(mesh.geometry, points=mesh.points_in_space) for mesh in converted]


def settle_meshes(splits: Splits, stated: Mapping[str, Location]) -> dict[str, Location]:
    """Make each field on the rows' meshes ragged, and return where it lies. A tie between the two goes to points."""
    names = [name for name in splits["train"] if name not in MESH_INPUTS]
    for name, location in stated.items():
        if name not in names:
            raise unknown("variable under `locations`:", name, names)
        if location not in COUNTED_BY:
            raise unknown("location", location, COUNTED_BY)
    for split, fields in splits.items():
        for row in range(len(fields[POINTS])):
            Geometry.of(fields, row).check(f"The mesh in row {row} of `{split}`")
    locations: dict[str, Location] = {}
    for name in names:
        choices = [stated[name]] if name in stated else list(COUNTED_BY)
        misfits = {location: _misfits(splits, name, location) for location in choices}
        best = min(misfits, key=lambda location: len(misfits[location]))
        is_ragged = any(isinstance(fields[name], Ragged) for fields in splits.values())
        if not misfits[best]:
            locations[name] = best
            for fields in splits.values():
                fields[name] = _as_ragged(fields[name], 1)
        elif is_ragged or name in stated:
            raise LocumError(
                f"{name!r} has not one value for each {best} of the mesh in {listed(misfits[best], 3)}. "
                "Give a field a value for each point, or one for each cell."
            )
    return locations


def settle_grids(splits: Splits, outputs: Collection[str]) -> list[str]:
    """Make variables ragged in every split if their rows differ in shape, and return a note that says which.

    If no output does, the splits are not at several resolutions, and other shapes are left to be refused.
    """
    shapes = {name: {fields[name].shape[1:] for fields in splits.values()} for name in splits["train"]}
    differing = [name for name, own in shapes.items() if len(own) > 1 and len({len(shape) for shape in own}) == 1]
    is_ragged = {name: any(VARIES in shape for shape in own) for name, own in shapes.items()}
    if not any(name in differing or is_ragged[name] for name in outputs):
        differing = [name for name in differing if is_ragged[name]]
    differing = [name for name in differing if name not in MESH_INPUTS]
    for name in differing:
        for fields in splits.values():
            fields[name] = _as_ragged(fields[name], _varying_axes(shapes[name]))
    return [f"The splits have {listed(differing)} at different resolutions."] if differing else []


def _misfits(splits: Splits, name: str, location: Location) -> list[str]:
    """The rows whose first axis is not as long as their mesh has points, or cells."""
    found = []
    for split, fields in splits.items():
        values, counts = fields[name], fields[COUNTED_BY[location]].sizes[:, 0]
        if len(values) != len(counts) or len(values.shape) < 2:
            found.append(f"`{split}`")
            continue
        lengths = values.sizes[:, 0] if isinstance(values, Ragged) else np.full(len(values), values.shape[1])
        wrong = np.flatnonzero(lengths != counts)
        found += [f"row {row} of `{split}` ({lengths[row]:,} for {counts[row]:,})" for row in wrong]
    return found


def _varying_axes(shapes: Collection[tuple[int, ...]]) -> int:
    lengths = [set(axis) for axis in zip(*shapes, strict=False)]
    return max((axis + 1 for axis, own in enumerate(lengths) if len(own) > 1 or VARIES in own), default=1)


def _as_ragged(values: ndarray | Ragged, axes: int) -> Ragged:
    if isinstance(values, Ragged):
        return values if values.sizes.shape[1] == axes else Ragged.of(values, axes)
    sizes = np.tile(values.shape[1 : axes + 1], (len(values), 1))
    return Ragged(values.reshape(-1, *values.shape[axes + 1 :]), sizes)
