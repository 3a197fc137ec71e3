"""Prepare the rows that are to be answered, a few at a time. A row that cannot be answered spoils no other."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.errors import LocumError, listed
from locum.fields import count_rows, largest_row, take
from locum.models.pod.features import Features
from locum.models.pod.layout import Layout, Placer, side_by_side
from locum.models.pod.morphing.cells import Misfit
from locum.models.pod.morphing.common import Placement

ROWS_AT_ONCE, NUMBERS_AT_ONCE = 1024, 2**23
PLACED_NUMBERS = 20  # that a row's placement holds, for each number of its inputs


class Batch(NamedTuple):
    """Some rows. Those that are not `is_usable` have features of zero, and perhaps no placement."""

    rows: slice
    inputs: Fields
    placements: list[Placement | None]
    is_usable: ndarray
    features: ndarray
    strangeness: ndarray


def batches(layout: Layout, features: Features, inputs: Fields, width: int, *, is_checked: bool) -> Iterator[Batch]:
    """For outputs of `width` numbers a row. Only if it `is_checked` does a batch have its strangeness."""
    if missing := [name for name in layout.task.inputs if name not in inputs]:
        raise LocumError(f"The input {missing[0]!r} is missing. Give it one row per sample.")
    inputs, placer, misfits = {name: inputs[name] for name in layout.task.inputs}, Placer(layout), {}
    numbers = width + largest_row(inputs) * (PLACED_NUMBERS if layout.is_remeshed else 1)
    step = int(np.clip(NUMBERS_AT_ONCE // numbers, 1, ROWS_AT_ONCE))
    for first in range(0, count_rows(inputs), step):
        given = take(inputs, slice(first, first + step))
        parameters = side_by_side(given, layout.parameters)
        is_usable = np.isfinite(parameters).all(axis=1)
        placements: list[Placement | None] = [None] * len(parameters)
        for row in np.flatnonzero(is_usable).tolist() if layout.common else ():
            try:
                placements[row] = placer(given, row)
            except Misfit as error:
                is_usable[row], misfits[first + row] = False, error
        points, strangeness = np.zeros((len(parameters), features.count)), np.full(len(parameters), np.inf)
        if len(usable := np.flatnonzero(is_usable)):
            fields = []
            if is_checked or features.uses_fields:
                fields = layout.input_fields(take(given, usable), [placements[row] for row in usable])
            points[usable] = features(parameters[usable], fields)
            if is_checked:
                strangeness[usable] = features.strangeness(parameters[usable], fields)
        is_usable &= np.isfinite(points).all(axis=1)
        points[~is_usable], strangeness[~is_usable | np.isnan(strangeness)] = 0, np.inf
        yield Batch(slice(first, first + step), given, placements, is_usable, points, strangeness)
    if misfits and not is_checked:
        logging.getLogger("locum").warning(
            "pod has no answer for the rows %s (from 0), whose meshes do not fit. For the first, %s.",
            listed(misfits),
            next(iter(misfits.values())),
        )
