"""The built-in models by name, and the task that a model is given."""

from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from locum.contracts import Given, SupportsWiring, Task, UseCase
from locum.data.dataset import Dataset
from locum.data.problem import Problem
from locum.errors import missing_extra, unknown

GENERIC = {
    "auto": "locum.models.auto.model:Auto",
    "fc": "locum.models.torch.fc:FullyConnected",
    "field": "locum.models.torch.field.model:NeuralField",
    "fno": "locum.models.torch.fno.model:FourierOperator",
    "mean": "locum.models.mean:Mean",
    "pod": "locum.models.pod.model:Pod",
}
EXACT = "exact"


def built_in_models(use_case: UseCase) -> dict[str, str]:
    return {**GENERIC, **use_case.models}


def built_in_class(name: str, use_case: UseCase) -> type:
    """Import the class of a built-in model."""
    models = built_in_models(use_case)
    if name not in models:
        raise unknown("model", name, sorted(models), ", or give file.py:Class")
    return imported(name, models[name])


def imported(name: str, source: str) -> type:
    """The class at "module:Class". If its extra is not installed, say so of the model `name`."""
    module, _, attribute = source.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise missing_extra(f"The model {name!r}", "torch") from error
        raise


def is_built_in(model: Any, use_case: UseCase) -> bool:
    return isinstance(model, str) and model in built_in_models(use_case)


def is_simulator(model: Any, use_case: UseCase) -> bool:
    """Whether it is the use case's exact solver, and not a model that is merely named "exact"."""
    return f"{type(model).__module__}:{type(model).__qualname__}" == use_case.models.get(EXACT)


def given_to(model: Any) -> Given:
    given = getattr(model, "given", "data")
    if given not in get_args(Given):
        raise unknown("value of `given`:", given, get_args(Given))
    return given  # type: ignore[return-value]


def task_for(
    model: Any, data: Dataset | Problem, seed: int = 0, device: str = "cpu", checkpoint: Path | None = None
) -> Task:
    """What a model is told about `data`: no more of the system than its `given` asks for."""
    benchmark, given = data.benchmark, given_to(model)
    inputs, outputs = (
        {name: data.variables[name].shape for name in names} for names in (benchmark.inputs, benchmark.outputs)
    )
    system = None
    if given == "physics":
        system = data.system
    elif given == "wiring" and isinstance(data.use_case, SupportsWiring):
        system = data.use_case.wiring(data.system, benchmark)
    units = {name: data.variables[name].unit for name in inputs | outputs}
    locations = {name: place for name in inputs | outputs if (place := data.variables[name].location)}
    return Task(inputs, outputs, units, system, seed, device, checkpoint, locations)
