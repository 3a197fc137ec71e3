"""LIPS's scaler for rolling: take away the distance travelled, at a speed that is fitted to the training rows."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy import ndarray

from locum.contracts import Examples, Fields
from locum.data.rows import Rows
from locum.models.mean import Mean
from locum.models.scalers import count_rows, row_slices, take
from locum.models.weights import Weights, save_weights


class Travelling:
    """Mixed in before a model, which then sees a tyre that turns on the spot. A static tyre passes unchanged."""

    _speed = 0.0

    @property
    def _model(self) -> Any:
        return super()

    def _moved(self, inputs: Fields, fields: Fields, sign: int) -> Fields:
        if not self._speed:
            return fields
        travel = np.multiply.outer(inputs["time"], [[sign * self._speed, 0]])
        return {**fields, "displacement": fields["displacement"] + travel}

    def _on_the_spot(self, inputs: Fields, targets: Fields) -> Fields:
        """Rows are moved only as they are read, since all of them may not fit in memory."""
        if not self._speed:
            return targets
        wanted = {"displacement": targets["displacement"]}
        rows = Rows(
            lambda rows: self._moved(take(inputs, rows), take(wanted, rows), -1)["displacement"], count_rows(inputs)
        )
        return {**targets, "displacement": cast(ndarray, rows)}

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        if "time" in inputs and "displacement" in targets:
            moves = targets["displacement"]
            blocks = row_slices(len(moves), 2 * moves.shape[1])
            forward = np.concatenate([moves[rows][..., 0].mean(1) for rows in blocks])
            self._speed = float(np.linalg.lstsq(np.c_[inputs["time"][:]], forward)[0][0])
        val = val and Examples(val.inputs, self._on_the_spot(*val))
        self._model.fit(inputs, self._on_the_spot(inputs, targets), val=val)

    def predict(self, inputs: Fields) -> Fields:
        return self._moved(inputs, self._model.predict(inputs), 1)

    def save(self, folder: Path) -> None:
        self._model.save(folder)
        save_weights(folder / "travel", {"speed": np.array([self._speed])})

    def load(self, folder: Path) -> None:
        self._model.load(folder)
        self._speed = Weights(folder / "travel")["speed"].item()


class TravellingMean(Travelling, Mean):
    pass
