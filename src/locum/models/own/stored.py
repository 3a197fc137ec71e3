"""Models that were trained elsewhere, in ONNX or Keras files. They work in physical units."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from locum.contracts import Fields, Task
from locum.errors import LocumError, listed, missing_extra
from locum.models.scalers import stack, unstack, width


class Stored:
    """A trained ONNX or Keras model. Its inputs and outputs are named as the benchmark's, or are one matrix each."""

    path: ClassVar[Path]

    def __init__(self, task: Task) -> None:
        self.task = task
        try:
            self._types, self._run = (_open_onnx if self.path.suffix.lower() == ".onnx" else _open_keras)(self.path)
        except LocumError:
            raise
        except Exception as error:  # each library has its own
            raise LocumError(f"{self.path} cannot be opened ({error}). Export it again.") from error
        if len(self._types) > 1 and (strangers := self._types.keys() - task.inputs.keys()):
            raise LocumError(
                f"{self.path} takes {listed(sorted(strangers))}, but the inputs are {listed(task.inputs, 12)}. "
                "Rename them."
            )

    def predict(self, inputs: Fields) -> Fields:
        own = {
            name: np.asarray(inputs[name] if name in self.task.inputs else stack(inputs, self.task.inputs), kind)
            for name, kind in self._types.items()
        }
        try:
            outputs = self._run(own)
        except Exception as error:
            raise LocumError(
                f"{self.path} fails on the benchmark's inputs ({' '.join(str(error).split())}). Check their shapes."
            ) from error
        matrix = next(iter(outputs.values()))
        is_joined = len(outputs) == 1 and outputs.keys().isdisjoint(self.task.outputs)
        if is_joined and matrix.shape[1:] != (width(self.task.outputs),):
            raise LocumError(
                f"{self.path} gives {matrix.shape[1:]} a row. "
                f"Give {listed(self.task.outputs, 12)} side by side, or by name."
            )
        return unstack(matrix, self.task.outputs) if is_joined else outputs


Opened = tuple[Mapping[str, Any], Callable[[Fields], Fields]]  # each input's dtype, and the call


def _open_onnx(path: Path) -> Opened:
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("An ONNX model", "onnx") from error
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    types = {own.name: own.type[len("tensor(") : -1] for own in session.get_inputs()}
    names = [own.name for own in session.get_outputs()]
    dtypes = {name: "float32" if kind == "float" else kind for name, kind in types.items()}
    return dtypes, lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _open_keras(path: Path) -> Opened:
    import keras

    model = keras.saving.load_model(path, compile=False, safe_mode=True)

    def run(inputs: Fields) -> Fields:
        arrays = list(inputs.values())
        is_named = isinstance(getattr(model, "input", None), dict)
        outputs = model.predict_on_batch(dict(inputs) if is_named else arrays if len(arrays) > 1 else arrays[0])
        if isinstance(outputs, list | tuple):
            return dict(zip(model.output_names, outputs, strict=True))
        return outputs if isinstance(outputs, dict) else {"": outputs}

    return {own.name: own.dtype for own in model.inputs}, run
