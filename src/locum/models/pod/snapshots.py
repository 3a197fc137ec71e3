"""Read the training rows once, a few at a time, and keep only their reduced form."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum._support.progress import progress
from locum.contracts import Fields
from locum.errors import LocumError
from locum.fields import largest_row, row_slices, take
from locum.models.pod.basis import Reduced, Reduction
from locum.models.pod.layout import Layout, Placer
from locum.models.pod.morphing.choice import naming_row

SPARE_MODES = 20
MEMORY = 1_200 * 2**20  # bytes, for the rows and modes of all variables together
FEWEST_ROWS = 12  # that are read, however late it is


class Snapshots(NamedTuple):
    rows: ndarray  # their numbers, in the order of the coordinates
    fields: list[Reduced]  # of `Layout.fields`
    outputs: dict[str, Reduced]
    nodes: Reduced | None  # where the common mesh's nodes lie in each row


def read_snapshots(
    layout: Layout, inputs: Fields, targets: Fields, rows: ndarray, modes: int, deadline: float
) -> Snapshots:
    """Read `rows`, or as many of the first ones as can be read by the `deadline`."""
    order = np.argsort(rows) if np.isinf(deadline) else np.arange(len(rows))  # a trajectory then places its mesh once
    outputs = list(layout.task.outputs)
    labels = [*layout.fields, *outputs, *(["the mesh"] if layout.common else [])]
    is_double = [layout.common is None] * len(labels)
    for place, name in enumerate(outputs, len(layout.fields)):
        is_double[place] = not layout.is_on_mesh(name) and (
            targets[name].dtype != np.float32 or not layout.task.outputs[name]
        )
    reductions: list[Reduction] = []
    count = 0
    with progress("Reducing the training rows", len(rows)) as advance:
        for row, vectors in _vectors(layout, inputs, targets, rows[order]):
            if not reductions:
                row_bytes = sum(
                    vector.size * (8 if double else 4) for vector, double in zip(vectors, is_double, strict=True)
                )
                rank = int(np.clip(MEMORY // (2 * row_bytes), 8, modes + SPARE_MODES))
                reductions = [Reduction(rank, float if double else np.float32) for double in is_double]
            for label, reduction, vector in zip(labels, reductions, vectors, strict=True):
                if not np.isfinite(vector).all():
                    raise LocumError(f"Training row {row} of {label!r} holds NaN or infinity. Correct or remove it.")
                reduction.add(vector)
            count += 1
            advance(1)
            if count >= FEWEST_ROWS and time.thread_time() > deadline:
                break
    back = np.argsort(order[:count])
    reduced = [Reduced(values[back], basis) for values, basis in (reduction.result() for reduction in reductions)]
    fields, others = reduced[: len(layout.fields)], reduced[len(layout.fields) :]
    return Snapshots(
        rows[:count], fields, dict(zip(outputs, others, strict=False)), others[-1] if layout.common else None
    )


def _vectors(layout: Layout, inputs: Fields, targets: Fields, rows: ndarray) -> Iterator[tuple[int, list[ndarray]]]:
    """Each row's input fields, outputs and nodes."""
    placer = Placer(layout)
    for batch in row_slices(len(rows), max(largest_row(inputs), largest_row(targets))):
        given, wanted = take(inputs, rows[batch]), take(targets, rows[batch])
        for place, row in enumerate(rows[batch].tolist()):
            with naming_row(row):
                placement = placer(given, place)
            vectors = [layout.vector(given, name, place, placement) for name in layout.fields]
            vectors += [layout.vector(wanted, name, place, placement) for name in layout.task.outputs]
            yield row, vectors + ([placement.common_nodes.ravel()] if placement else [])
