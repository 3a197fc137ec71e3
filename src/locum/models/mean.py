"""The training mean, whatever the inputs: the baseline that any model must beat.

On meshes, and on grids at several resolutions, it is the mean at each place. Each training row gives the value of its
nearest node.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Examples, Fields, Task
from locum.fields import count_rows, ragged_names, take, unstack
from locum.models.places import Places, alike, nearest_values, sizes_of
from locum.models.scalers import Scaler
from locum.models.weights import Weights, save_weights
from locum.ragged import Ragged

MOST_PLACES, PLACING_ROWS = 2**17, 3  # the mean is kept at the nodes of a few rows, which are dense where it matters
AVERAGED_ENTRIES, LEAST_AVERAGED_ROWS = 2**19, 24  # so that a baseline stays cheap on many large meshes


class Mean:
    streams = True

    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, ragged_names(task.outputs)
        self._outputs = {name: shape for name, shape in task.outputs.items() if name not in self._fields}

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        self._arrays: dict[str, ndarray] = {}
        if self._outputs:
            self._arrays["mean"] = Scaler.fit({name: targets[name] for name in self._outputs}, self._outputs).mean
        if self._fields:
            places = Places.fitted(self._task, take(inputs, _spaced(count_rows(inputs), LEAST_AVERAGED_ROWS)))
            self._arrays["is_boxed"] = np.array(places.is_boxed)
            for names in alike(self._task, self._fields):
                self._average(places, inputs, {name: targets[name] for name in names})

    def _average(self, places: Places, inputs: Fields, fields: dict[str, Any]) -> None:
        """These fields lie at the same places, which are kept under the first one's name."""
        first, count = next(iter(fields)), count_rows(fields)

        def of_row(row: int) -> ndarray:
            return places.of(first, inputs, row, fields[first].sizes[row])

        anchors = of_row(0)
        for other in map(of_row, _spaced(count, PLACING_ROWS)[1:]):
            if len(anchors) + len(other) <= MOST_PLACES and not np.array_equal(anchors, other):
                anchors = np.vstack([anchors, other])
        rows = _spaced(count, max(LEAST_AVERAGED_ROWS, AVERAGED_ENTRIES // max(1, len(anchors))))
        totals: list[Any] = [0.0] * len(fields)
        for row in rows:
            own = [field[row : row + 1].values.astype(float) for field in fields.values()]
            totals = list(map(np.add, totals, nearest_values(own, of_row(row), anchors)))
        self._arrays[f"places.{first}"] = anchors
        for (name, field), total in zip(fields.items(), totals, strict=True):
            self._arrays[f"mean.{name}"] = (total / len(rows)).astype(field.dtype)

    def predict(self, inputs: Fields) -> Fields:
        answers: dict[str, Any] = {}
        if self._outputs:
            answers |= unstack(np.tile(self._arrays["mean"], (count_rows(inputs), 1)), self._outputs)
        for names in alike(self._task, self._fields):
            sizes = sizes_of(self._task, names[0], inputs)
            wanted = np.concatenate([self.places.of(names[0], inputs, row, own) for row, own in enumerate(sizes)])
            means = [self._arrays[f"mean.{name}"] for name in names]
            found = nearest_values(means, self._arrays[f"places.{names[0]}"], wanted)
            answers |= {name: Ragged(values, sizes) for name, values in zip(names, found, strict=True)}
        return answers

    @property
    def places(self) -> Places:
        return Places(self._task, bool(self._arrays["is_boxed"]))

    def save(self, folder: Path) -> None:
        save_weights(folder, self._arrays)

    def load(self, folder: Path) -> None:
        self._arrays = Weights(folder)


def _spaced(rows: int, most: int) -> ndarray:
    return np.arange(min(rows, most)) * rows // min(rows, most)
