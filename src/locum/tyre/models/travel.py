"""LIPS's scaler for rolling: take away the distance travelled, at a speed that is fitted to the training rows."""

from pathlib import Path
from typing import Any

import numpy as np

from locum.contracts import Examples, Fields
from locum.models.mean import Mean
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

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        if "time" in inputs and "displacement" in targets:
            forward = targets["displacement"][..., 0].mean(1)
            self._speed = float(np.linalg.lstsq(np.c_[inputs["time"]], forward)[0][0])
        val = val and Examples(val.inputs, self._moved(*val, -1))
        self._model.fit(inputs, self._moved(inputs, targets, -1), val=val)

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
