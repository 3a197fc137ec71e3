"""From a name to a model, built with no more than it declares that it is given."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any, get_args

from locum.contracts import Given, Task, UseCase
from locum.data.dataset import Dataset
from locum.errors import LocumError, missing_extra, unknown

GENERIC = {"fc": "locum.models.fc:FullyConnected", "mean": "locum.models.mean:Mean"}
EXACT = "exact"


def built_in_models(use_case: UseCase) -> dict[str, str]:
    return {**GENERIC, **use_case.models}


def model_class(name: str, use_case: UseCase) -> type:
    models = built_in_models(use_case)
    if name not in models:
        raise unknown("model", name, sorted(models))
    module, _, attribute = models[name].partition(":")
    try:
        return getattr(import_module(module), attribute)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise missing_extra(f"The model {name!r}", "torch") from error
        raise


def given_to(model: Any) -> Given:
    given = getattr(model, "given", "data")
    if given not in get_args(Given):
        raise unknown("value of `given`:", given, get_args(Given))
    return given  # type: ignore[return-value]


def task_for(model: Any, data: Dataset, seed: int = 0, device: str = "cpu") -> Task:
    benchmark, given = data.benchmark, given_to(model)
    inputs, outputs = (
        {name: data.variables[name].shape for name in names} for names in (benchmark.inputs, benchmark.outputs)
    )
    system = (
        None if given == "data" else data.system if given == "physics" else data.use_case.wiring(data.system, benchmark)
    )
    return Task(inputs, outputs, {name: data.variables[name].unit for name in inputs | outputs}, system, seed, device)


def build(kind: type, task: Task, settings: Mapping[str, Any]) -> Any:
    try:
        inspect.signature(kind).bind(task, **settings)
    except TypeError as error:
        raise LocumError(f"{kind.__name__}(task, **settings) cannot be called: {error}. Check the settings.") from error
    return kind(task, **settings)
