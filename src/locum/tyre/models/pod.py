"""The core's `pod`, in the frame in which a tyre's outputs change slowly."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from pydantic import Field

from locum._support.settings import validated
from locum.contracts import Examples, Fields, Task
from locum.data.rows import Rows
from locum.errors import LocumError
from locum.fields import count_rows, take
from locum.models.pod import model as core
from locum.models.pod.parts import Part, prefixed
from locum.models.weights import Weights, save_weights
from locum.tyre.models.frames import HubFrame, LoadFrame
from locum.tyre.models.spline_weights import as_core_arrays


class Pod:
    given = "wiring"

    class Settings(core.Pod.Settings):
        # The solver is exact, and contact puts kinks in its answers: a spline suits that, and no row is a stray.
        kernel: Literal["auto", "cubic", "matern", "gaussian"] = "cubic"
        plain: bool = True
        strays: float = Field(0.0, ge=0, le=0.2)

    def __init__(self, task: Task, **settings: Any) -> None:
        self.task, self.settings = task, validated(self.Settings, settings, "the settings of pod")
        if "time" in task.inputs and "displacement" not in task.outputs:
            raise LocumError("pod reads the rim's motion from `displacement`. Add that to the benchmark's outputs.")
        self._frame: Any = HubFrame(task.system) if "time" in task.inputs else LoadFrame()
        features = {f"feature {number}": () for number in range(self._frame.count_features(task.inputs))}
        self._core = core.Pod(replace(task, inputs=features), **self.settings.model_dump())
        self._has_variances = True

    @property
    def parameter_count(self) -> int:
        return self._core.parameter_count

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        self._learned = self._frame.learn(inputs, targets.get("displacement"))
        self._frame.recall(self._learned)

        def framed(name: str, rows: ndarray) -> ndarray:
            given = take(inputs, rows)
            values = self._frame.enter(given, name, np.array(targets[name][rows], float))
            return (values.T / self._frame.size(given, name)).T.astype(np.result_type(targets[name], np.float32))

        outputs: Any = {name: Rows(partial(framed, name), count_rows(inputs)) for name in self.task.outputs}
        self._core.fit(self._features(inputs), outputs)

    def _features(self, inputs: Fields) -> Fields:
        return dict(zip(self._core.task.inputs, self._frame.features(inputs).T, strict=True))

    def predict(self, inputs: Fields) -> Fields:
        inputs = {name: np.asarray(inputs[name], float) for name in self.task.inputs}
        sizes = {name: self._frame.size(inputs, name) for name in self.task.outputs}
        framed = self._core.predict(self._features(inputs), sizes)
        return {name: self._frame.leave(inputs, name, values) for name, values in framed.items()}

    def uncertainty(self, inputs: Fields) -> Fields:
        if not self._has_variances:
            return {}
        inputs = {name: np.asarray(inputs[name], float) for name in self.task.inputs}
        framed = self._core.uncertainty(self._features(inputs))
        return {name: values * self._frame.size(inputs, name) for name, values in framed.items()}

    def save(self, folder: Path) -> None:
        save_weights(folder, self._learned | prefixed("core", self._core.arrays()))

    def load(self, folder: Path) -> None:
        arrays: Mapping[str, ndarray] = Weights(folder)
        self._frame.recall(arrays)
        self._learned = {name: arrays[name] for name in ("omega", "drop", "creep") if name in arrays}
        self._has_variances = "centres" not in arrays
        self._core.adopt(Part(arrays, "core") if self._has_variances else as_core_arrays(arrays, self._core.task))
