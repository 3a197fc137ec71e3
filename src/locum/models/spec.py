"""Resolve whatever a user gives as a model, once, into a `ModelSpec`."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from locum._support.reuse.code import Code
from locum._support.reuse.rule import changed_code
from locum.contracts import Task, UseCase
from locum.data.dataset import Dataset
from locum.data.problem import Problem
from locum.errors import LocumError, listed
from locum.models.catalogue import built_in_class, is_built_in, task_for
from locum.models.given import held_to_its_given
from locum.models.identity import model_code
from locum.models.user.adapters import adapted
from locum.models.user.loading import is_source, load_source, source_of


@dataclass(frozen=True)
class ModelSpec:
    """Which model to build: its class, its name and where it came from."""

    model_class: type  # built as `model_class(task, **settings)`
    name: str  # in reports and in the names of files
    default_name: str  # the name that it has unless the user gives another; `model.json` records this one
    is_built_in: bool = False
    is_from_file: bool = False

    @classmethod
    def resolve(cls, model: Any, use_case: UseCase, name: str | None = None) -> "ModelSpec":
        """Look up a built-in name, run a `file.py:Class`, or wrap another library's model. `name` renames it."""
        from_file = is_source(model)
        if from_file:
            model_class = load_source(model)
        elif isinstance(model, str):
            model_class = built_in_class(model, use_case)
        else:
            model_class = adapted(model)
        if name is not None and not re.fullmatch(r"\w[\w .+=-]{0,63}", str(name)):
            raise LocumError(f"{name!r} cannot name a model's files. Use up to 64 letters, digits, spaces and ._+=-")
        if is_built_in(model, use_case):
            return cls(model_class, model if name is None else str(name), model, is_built_in=True)
        default_name = _class_name(model_class)
        return cls(model_class, default_name if name is None else str(name), default_name, is_from_file=from_file)

    @classmethod
    def of_file(cls, source: str) -> "ModelSpec":
        """Run a `file.py:Class`, or open a stored model. That needs no use case."""
        model_class = load_source(source)
        return cls(model_class, _class_name(model_class), _class_name(model_class), is_from_file=True)

    @property
    def source(self) -> str:
        """The `file.py:Class` or stored file that the class was loaded from, or ""."""
        return source_of(self.model_class)

    @property
    def can_be_saved(self) -> bool:
        """Whether saving it keeps all that it learns."""
        if self.is_built_in or not hasattr(self.model_class, "fit"):
            return True
        return hasattr(self.model_class, "save") and hasattr(self.model_class, "load")

    @property
    def is_repeatable(self) -> bool:
        """Whether earlier results can be reused. A class or an object may have changed, with nothing to show it."""
        return self.is_built_in or self.is_from_file

    @property
    def is_saved_by_runs(self) -> bool:
        """Whether a run, a study or a search saves it. They save only what can be loaded again."""
        return self.is_repeatable and self.can_be_saved

    @property
    def setting_names(self) -> set[str]:
        """The fields of the class's `Settings`, or else the arguments of its constructor."""
        fields = getattr(getattr(self.model_class, "Settings", None), "model_fields", None)
        return set(fields or inspect.signature(self.model_class).parameters)

    def task(self, data: Dataset | Problem, seed: int = 0, device: str = "cpu", checkpoint: Path | None = None) -> Task:
        """What the model is told about `data`."""
        return task_for(self.model_class, data, seed, device, checkpoint)

    def build(self, task: Task, settings: Mapping[str, Any]) -> Any:
        """Make an untrained model. This also checks its settings."""
        if hasattr(self.model_class, "unsuited") and (reason := self.model_class.unsuited(task)):
            raise LocumError(
                f"{self.name} cannot take this dataset: {reason.rstrip('.')}. The model auto finds one that can."
            )
        try:
            inspect.signature(self.model_class).bind(task, **settings)
        except TypeError as error:
            raise LocumError(
                f"{self.model_class.__name__}(task, **settings) cannot be called: {error}. Check the settings."
            ) from error
        with held_to_its_given(self.model_class):
            return self.model_class(task, **settings)

    @cached_property
    def _code(self) -> Code:
        return model_code(self.model_class)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a file's model to a worker as its path, since its class cannot be imported by name."""
        if self.is_from_file:
            return _load_on_worker, (self.source, self.name, self._code)
        return ModelSpec, (self.model_class, self.name, self.default_name, self.is_built_in)


def _class_name(model_class: type) -> str:
    """The name of a class, or of its file if the class is called just `Model`."""
    if "source" not in vars(model_class):
        return model_class.__name__
    path, _, name = vars(model_class)["source"].rpartition(":")
    return Path(path).stem if path and name == "Model" else name


def _load_on_worker(source: str, name: str, expected: Code) -> ModelSpec:
    model_class = load_source(source)
    spec = ModelSpec(model_class, name, _class_name(model_class), is_from_file=True)
    if changed := changed_code(expected, spec._code):
        raise LocumError(f"its copy of {listed(changed, 3)} differs, or that was edited meanwhile.")
    return spec
