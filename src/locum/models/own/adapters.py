"""Thin adapters for torch, scikit-learn, Keras and ONNX.

A model that is trained here sees one matrix of standardised inputs, and predicts one of standardised outputs.
A stored one works in physical units.
"""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from locum.contracts import Examples, Fields, Task
from locum.errors import LocumError, listed, missing_extra
from locum.models.scalers import Scaler, count_rows, stack, unstack, width
from locum.models.weights import Weights, save_weights


def adapted(model: Any, name: str = "") -> type:
    """A class that is built as `Model(task, **settings)`."""
    kind = model if isinstance(model, type) else type(model)
    libraries, name = {base.__module__.partition(".")[0] for base in kind.__mro__}, name or kind.__name__
    if libraries & {"keras", "tf_keras"} and model is not kind:
        return type(name, (_Keras,), {"template": (model,)})
    if "sklearn" in libraries:
        return type(name, (_Estimator,), {"template": (model() if model is kind else model,)})
    if "torch" in libraries and not hasattr(model, "predict"):
        return _from_torch(model, name)
    if model is not kind or not hasattr(kind, "predict"):
        raise LocumError(
            f"{name} is not a class with `predict`, nor a torch, scikit-learn or Keras model. See `locum starter`."
        )
    return kind


def is_foreign(model: Any) -> bool:
    """An object of one of those libraries, which does not speak in named fields."""
    libraries = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    return bool(libraries & {"keras", "tf_keras", "sklearn"}) or (
        "torch" in libraries and not hasattr(model, "predict")
    )


def _from_torch(module: Any, name: str) -> type:
    """A module, or its class if that takes the numbers of inputs and of outputs."""
    from locum.models.neural import Neural

    def build(self: Neural) -> Any:
        sizes = width(self.task.inputs), width(self.task.outputs)
        network = module(*sizes) if isinstance(module, type) else copy.deepcopy(module)
        _check_sizes(name, *sizes, lambda rows: network.eval()(_as_tensor(rows)))
        return network

    return type(name, (Neural,), {"build": build})


def _as_tensor(rows: ndarray) -> Any:
    import torch

    return torch.from_numpy(rows)


def _check_sizes(name: str, inputs: int, outputs: int, call: Callable[[ndarray], Any]) -> None:
    try:
        found: object = tuple(call(np.zeros((2, inputs), np.float32)).shape)
    except (RuntimeError, ValueError) as error:
        found = " ".join(str(error).split())[:200]
    if found != (2, outputs):
        raise LocumError(f"{name} must map {inputs} inputs to {outputs} outputs. On two rows it gave: {found}")


class _Scaled:
    template: ClassVar[tuple[Any]]

    def __init__(self, task: Task, **settings: Any) -> None:
        self.task, self.settings = task, settings

    def _matrices(self, inputs: Fields, targets: Fields) -> tuple[ndarray, ndarray]:
        return self._inputs.forward(stack(inputs, self.task.inputs)), self._targets.forward(
            stack(targets, self.task.outputs)
        )

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        self._inputs: Scaler = Scaler.fit(inputs, self.task.inputs)
        self._targets: Scaler = Scaler.fit(targets, self.task.outputs)
        self._fit(self._matrices(inputs, targets), self._matrices(*val) if val else None)

    def predict(self, inputs: Fields) -> Fields:
        outputs = np.array(self._predict(self._inputs.forward(stack(inputs, self.task.inputs))), np.float32)
        return unstack(self._targets.backward(outputs.reshape(count_rows(inputs), -1)), self.task.outputs)

    _fit: Callable[..., None]
    _predict: Callable[..., Any]


class _Estimator(_Scaled):
    """Settings are the estimator's parameters. It cannot be saved, as that would take pickle."""

    def _fit(self, train: tuple[ndarray, ndarray], val: object) -> None:
        from sklearn.base import clone
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        try:
            estimator = clone(self.template[0]).set_params(**self.settings)
        except ValueError as error:
            raise LocumError(str(error)) from error
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=self.task.seed)
        is_joint = get_tags(estimator).target_tags.multi_output
        self._estimator = (estimator if is_joint else MultiOutputRegressor(estimator)).fit(*train)

    def _predict(self, inputs: ndarray) -> ndarray:
        return self._estimator.predict(inputs)


class _Keras(_Scaled):
    """Settings go to Keras's `fit`. A model that is not compiled gets Adam on the squared error."""

    def _build(self) -> None:
        import keras

        keras.utils.set_random_seed(self.task.seed)
        template = self.template[0]
        self._model = keras.models.clone_model(template)
        _check_sizes(type(self).__name__, width(self.task.inputs), width(self.task.outputs), self._model)
        if template.compiled:
            self._model.compile_from_config(template.get_compile_config())
        else:
            self._model.compile("adam", "mse")

    def _fit(self, train: tuple[ndarray, ndarray], val: tuple[ndarray, ndarray] | None) -> None:
        self._build()
        losses = self._model.fit(
            *train, validation_data=val, **{"epochs": 20, "batch_size": 128, "verbose": 0} | self.settings
        ).history
        self.history = {"train": losses["loss"], "val": losses.get("val_loss", [])}

    def _predict(self, inputs: ndarray) -> ndarray:
        return self._model.predict_on_batch(inputs)

    def save(self, folder: Path) -> None:
        arrays = [*self._inputs, *self._targets, *self._model.get_weights()]
        save_weights(folder, {str(k): values for k, values in enumerate(arrays)})

    def load(self, folder: Path) -> None:
        weights = Weights(folder)
        arrays = [weights[str(k)] for k in range(max(4, len(weights)))]
        self._inputs, self._targets = Scaler(*arrays[:2]), Scaler(*arrays[2:4])
        self._build()
        try:
            self._model.set_weights(arrays[4:])
        except ValueError as error:
            raise weights.damaged(error) from error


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
        outputs = model.predict_on_batch(
            dict(inputs)
            if isinstance(getattr(model, "input", None), dict)
            else [*inputs.values()]
            if len(inputs) > 1
            else next(iter(inputs.values()))
        )
        return (
            outputs
            if isinstance(outputs, dict)
            else dict(zip(model.output_names, outputs, strict=True))
            if isinstance(outputs, list | tuple)
            else {"": outputs}
        )

    return {own.name: own.dtype for own in model.inputs}, run
