"""Bring what a user gives to `predict` into the form that models take: arrays by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Shapes
from locum.data.dataset import Dataset
from locum.data.own_arrays import as_numbers, as_variables, name_and_unit
from locum.data.problem import Problem
from locum.errors import LocumError, listed
from locum.geometry import MESH_INPUTS, Geometry
from locum.ragged import VARIES, Ragged


def input_units(data: Dataset | Problem) -> dict[str, str]:
    return {name: data.variables[name].unit for name in data.benchmark.inputs}


def by_name(given: Any, units: Mapping[str, str]) -> Fields:
    """Make arrays by name from any form that `from_arrays` takes. `units` has an entry for each input.

    The other columns of a table are left out. Arrays, tensors and labelled tables within a dict stay as they are.
    """
    if isinstance(given, Mapping) and not isinstance(given, dict):  # such as a dataset's split
        return given
    if isinstance(given, dict):
        if given.keys() <= units.keys() and all(isinstance(values, ndarray | Ragged) for values in given.values()):
            return given
        headings = list(given)
    else:
        headings = list(getattr(given, "columns", getattr(getattr(given, "dtype", None), "names", None) or ()))
        if headings == list(range(len(headings))):
            if len(units) != 1:
                raise LocumError(f"The inputs have no names. Give a dict or a data frame of {listed(units, 12)}.")
            return {name: as_numbers(given, f"The input {name!r}") for name in units}
        # Under two levels of headings, each of the first is one variable.
        headings = list(dict.fromkeys(heading[0] if isinstance(heading, tuple) else heading for heading in headings))
    fields: dict[str, Any] = {}
    for heading in headings:
        name, unit = name_and_unit(str(heading))
        if name not in units:
            if units.keys() >= set(MESH_INPUTS) and _are_meshes(given[heading]):
                fields |= as_variables(name, given[heading], f"The input {name!r}")
            elif isinstance(given, dict):
                fields[heading] = given[heading]
            continue
        if unit and unit != units[name]:
            raise LocumError(f"The input {heading!r} was trained on in {units[name] or 'no unit'}. Give it in that.")
        if name in fields:
            raise LocumError(f"The input {name!r} is given twice. Remove one.")
        values = given[heading]
        stays = isinstance(given, dict) and not isinstance(values, list | tuple)
        fields |= {name: values} if stays else as_variables(name, values, f"The input {name!r}")
    return fields


def _are_meshes(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(row, Geometry) for row in given)


def checked_inputs(inputs: Fields, shapes: Shapes) -> Fields:
    """The inputs in `shapes`, as numpy arrays of those shapes with equally many rows."""
    arrays: dict[str, Any] = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise LocumError(f"The input {name!r} is missing. Give {listed(shapes, 12)}.")
        values = inputs[name]
        if VARIES in shape:
            arrays[name] = values if isinstance(values, Ragged) else Ragged.of(values, shape.count(VARIES))
        else:
            arrays[name] = values if type(values) in (ndarray, np.memmap) else as_numbers(values, f"The input {name!r}")
        if not arrays[name].shape or arrays[name].shape[1:] != shape:
            raise LocumError(
                f"The input {name!r} has shape {arrays[name].shape}. Give it one row per sample, each of shape {shape}."
            )
    if len({len(values) for values in arrays.values()}) > 1:
        counts = listed((f"{name} {len(values):,}" for name, values in arrays.items()), 12)
        raise LocumError(f"The inputs differ in their numbers of rows: {counts}. Give each the same.")
    return arrays
