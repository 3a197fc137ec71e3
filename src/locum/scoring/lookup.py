"""What the training rows alone say of a split's rows: their mean, the nearest one, and whether they are copies."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.data.dataset import Dataset
from locum.fields import count_rows, largest_row, ragged_names, row_shapes, row_slices, take
from locum.geometry import MESH_INPUTS, POINTS
from locum.models.catalogue import task_for
from locum.models.mean import Mean
from locum.models.places import UnknownSize
from locum.ragged import Ragged
from locum.scoring.blocks import row_keys
from locum.scoring.spread import spread_of
from locum.trust.outlines import outline_of

SEARCHED_NUMBERS, SEARCHED_ROWS = 2**23, 2**15  # at most; a larger training split is searched at even steps


class Lookup(NamedTuple):
    mean: dict[str, Any]  # one row, but for outputs whose rows differ in size
    nearest: dict[str, Any]
    is_copy: ndarray  # whether a training row has the very same inputs


def look_up(data: Dataset, inputs: Fields) -> Lookup:
    """Look some rows up in the training split, which is read a part at a time."""
    train, benchmark = data["train"], data.benchmark
    fields = ragged_names({name: data.variables[name].shape for name in benchmark.outputs})
    even = [name for name in benchmark.outputs if name not in fields]
    telling = _telling_inputs(inputs)
    columns = largest_row(train.streamed([*telling, *even]))
    count = min(train.solved_rows, SEARCHED_ROWS, max(256, SEARCHED_NUMBERS // columns))
    known_inputs, known_outputs = (train.streamed(names, count) for names in (benchmark.inputs, benchmark.outputs))
    parts = list(row_slices(count, max(columns, count_rows(inputs))))

    def known() -> Iterator[ndarray]:
        return (_side_by_side(take(known_inputs, part), telling) for part in parts)

    spread = spread_of(known())
    scale = np.sqrt(np.where(spread.variance > 0, spread.variance, np.inf))
    closest = _nearest(
        (_side_by_side(inputs, telling) - spread.mean) / scale, ((x - spread.mean) / scale for x in known())
    )
    mean = {name: sum(known_outputs[name][part].sum(axis=0, dtype=float) for part in parts) / count for name in even}
    found = Lookup(
        {name: np.asarray(values)[None] for name, values in mean.items()},
        {name: known_outputs[name][closest] for name in even},
        _copies(data, inputs),
    )
    with suppress(UnknownSize):
        if fields:
            model = _mean_fields(_Source(str(data.folder.resolve()), data.id, data))
            found.mean.update(model.predict(inputs))
            nearest = take({name: known_outputs[name] for name in fields}, closest)
            found.nearest.update(model.places.moved(nearest, take(known_inputs, closest), inputs))
    return found


def _telling_inputs(inputs: Fields) -> list[str]:
    """The inputs by which rows are near each other. A mesh follows from its parameters, if there are any."""
    return [name for name in inputs if name not in MESH_INPUTS or not isinstance(inputs[name], Ragged)] or [POINTS]


def _side_by_side(inputs: Fields, names: Sequence[str]) -> ndarray:
    columns = (outline_of(inputs, n).numbers if isinstance(inputs[n], Ragged) else inputs[n] for n in names)
    return np.hstack([values.reshape(len(values), -1) for values in columns], dtype=float)


@dataclass(frozen=True)
class _Source:
    folder: str
    id: str
    data: Dataset = field(compare=False)


@lru_cache(maxsize=1)
def _mean_fields(source: _Source) -> Mean:
    """The model `mean` of the outputs whose rows differ in size, which serves every split and every model."""
    task = task_for(None, source.data)
    model = Mean(replace(task, outputs={name: task.outputs[name] for name in ragged_names(task.outputs)}))
    model.fit(*(source.data["train"].streamed(names) for names in (task.inputs, task.outputs)))
    return model


def _nearest(rows: ndarray, parts: Iterator[ndarray]) -> ndarray:
    """For each of `rows`, the number of the closest row among the parts."""
    least, nearest, first = np.full(len(rows), np.inf), np.zeros(len(rows), int), 0
    for part in parts:
        distances = np.square(part).sum(axis=1) - 2 * rows @ part.T  # less each row's own square, which is constant
        closest, distance = distances.argmin(axis=1), distances.min(axis=1)
        nearest = np.where(distance < least, first + closest, nearest)
        least = np.minimum(distance, least)
        first += len(part)
    return nearest


def _copies(data: Dataset, inputs: Fields) -> ndarray:
    train, names = data["train"], data.benchmark.inputs
    keys = row_keys(inputs[name] for name in names)
    is_copy = np.zeros(len(keys), bool)
    if ragged_names(row_shapes(inputs)):  # only meshes of the same sizes and parameters are read
        known = train.streamed(names)
        alike = np.flatnonzero(np.isin(_keys_without_values(known), _keys_without_values(inputs)))
        for row in alike:
            is_copy |= keys == row_keys(take(known, slice(row, row + 1)).values())
        return is_copy
    for batch in train.batches({name: train.files[name] for name in names}):
        is_copy |= np.isin(keys, row_keys(batch[name] for name in names))
    return is_copy


def _keys_without_values(inputs: Mapping[str, Any]) -> ndarray:
    return row_keys(values.sizes if isinstance(values, Ragged) else values[:] for values in inputs.values())
