"""Models that were trained elsewhere, in ONNX or Keras files. They work in physical units."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Task
from locum.errors import LocumError, listed, missing_extra
from locum.fields import concatenate, count_rows, stack, take, unstack, width
from locum.models.inputs import checked_inputs
from locum.models.suitability import needs_fixed_shapes
from locum.models.user.keras_models import as_model_takes, named_inputs, named_outputs


class Stored:
    """A trained ONNX or Keras model. Its inputs and outputs are named as the benchmark's, or are one matrix each."""

    path: ClassVar[Path]
    unsuited = staticmethod(needs_fixed_shapes)

    def __init__(self, task: Task) -> None:
        self.task = task
        open_model = _open_onnx if self.path.suffix.lower() == ".onnx" else _open_keras
        try:
            self._types, self._run, self.given = open_model(self.path)
        except LocumError:
            raise
        except Exception as error:  # each library has its own errors
            raise LocumError(f"{self.path} cannot be opened ({error}). Export it again.") from error
        if len(self._types) > 1 and (unexpected := self._types.keys() - task.inputs.keys()):
            raise LocumError(
                f"{self.path} takes {listed(sorted(unexpected))}, but the inputs are {listed(task.inputs, 12)}. "
                "Rename them."
            )

    def predict(self, inputs: Fields) -> Fields:
        is_named = self._types.keys() <= self.task.inputs.keys()
        shapes = {name: self.task.inputs[name] for name in self._types} if is_named else self.task.inputs
        inputs = checked_inputs(inputs, shapes)
        fed = {}
        for name, dtype in self._types.items():
            if is_named:
                fed[name] = np.asarray(inputs[name], dtype)
            else:
                fed[name] = stack(inputs, shapes, np.result_type(dtype, np.float32)).astype(dtype, copy=False)
        try:
            outputs = self._run(fed)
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
        if is_joined:
            return unstack(matrix, self.task.outputs)
        return {name: _with_row_shape(values, self.task.outputs.get(name)) for name, values in outputs.items()}


def _with_row_shape(values: ndarray, shape: Sequence[Any] | None) -> ndarray:
    """Convert between (rows, 1), as networks hold one number a row, and (rows,). Any other shape stays."""
    if shape is not None and {tuple(shape), values.shape[1:]} == {(), (1,)}:
        return values.reshape(-1, *shape)
    return values


def _in_batches_of(size: int, run: Callable[[Fields], Fields], inputs: Fields) -> Fields:
    """Run a model that takes exactly `size` rows. The last batch is filled up with copies of the last row."""
    rows = count_rows(inputs)
    batches = [run(take(inputs, np.arange(first, first + size).clip(max=rows - 1))) for first in range(0, rows, size)]
    return take(concatenate(batches), slice(rows))


Opened = tuple[Mapping[str, Any], Callable[[Fields], Fields], str]  # each input's dtype, the call, and its `given`


def _open_onnx(path: Path) -> Opened:
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("An ONNX model", "onnx") from error
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    types = {tensor.name: tensor.type[len("tensor(") : -1] for tensor in session.get_inputs()}
    names = [tensor.name for tensor in session.get_outputs()]
    dtypes = {name: "float32" if kind == "float" else kind for name, kind in types.items()}
    shapes = {tensor.name: tensor.shape for tensor in session.get_inputs()}

    def run(inputs: Fields) -> Fields:
        fed = {name: _with_row_shape(values, shapes[name][1:]) for name, values in inputs.items()}
        return dict(zip(names, session.run(names, fed), strict=True))

    # An export fixes the number of rows to its example's, unless it is told otherwise.
    fixed = [shape[0] for shape in shapes.values() if shape and isinstance(shape[0], int) and shape[0] > 0]
    given = session.get_modelmeta().custom_metadata_map.get("locum.given", "data")  # an export keeps its class
    return dtypes, partial(_in_batches_of, fixed[0], run) if fixed else run, given


def _open_keras(path: Path) -> Opened:
    import keras

    model = keras.saving.load_model(path, compile=False, safe_mode=True)
    tensors = named_inputs(model)

    def run(inputs: Fields) -> Fields:
        fed = {name: _with_row_shape(values, tensors[name].shape[1:]) for name, values in inputs.items()}
        return named_outputs(model, model.predict_on_batch(as_model_takes(model, fed)))

    fixed = [tensor.shape[0] for tensor in tensors.values() if tensor.shape[0]]
    dtypes = {name: tensor.dtype for name, tensor in tensors.items()}
    return dtypes, partial(_in_batches_of, fixed[0], run) if fixed else run, "data"
