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
from locum.models.places import Places, nearest_values, sizes_of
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
            for name in self._fields:
                self._average(name, places, inputs, targets[name])

    def _average(self, name: str, places: Places, inputs: Fields, field: Any) -> None:
        def of_row(row: int) -> ndarray:
            return places.of(name, inputs, row, field.sizes[row])

        anchors = of_row(0)
        for other in map(of_row, _spaced(len(field), PLACING_ROWS)[1:]):
            if len(anchors) + len(other) <= MOST_PLACES and not np.array_equal(anchors, other):
                anchors = np.vstack([anchors, other])
        rows = _spaced(len(field), max(LEAST_AVERAGED_ROWS, AVERAGED_ENTRIES // max(1, len(anchors))))
        total = sum(nearest_values(field[row : row + 1].values.astype(float), of_row(row), anchors) for row in rows)
        self._arrays |= {f"places.{name}": anchors, f"mean.{name}": np.divide(total, len(rows)).astype(field.dtype)}

    def predict(self, inputs: Fields) -> Fields:
        answers: dict[str, Any] = {}
        if self._outputs:
            answers |= unstack(np.tile(self._arrays["mean"], (count_rows(inputs), 1)), self._outputs)
        for name in self._fields:
            places, sizes = self.places, sizes_of(self._task, name, inputs)
            wanted = np.concatenate([places.of(name, inputs, row, own) for row, own in enumerate(sizes)])
            mean = nearest_values(self._arrays[f"mean.{name}"], self._arrays[f"places.{name}"], wanted)
            answers[name] = Ragged(mean.copy(), sizes)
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
