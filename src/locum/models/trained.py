"""Train a model on a dataset, and keep it: `model.json`, beside whatever the model saves."""

import dataclasses
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from locum.contracts import Examples, Fields
from locum.data.dataset import Dataset, open_dataset
from locum.errors import LocumError
from locum.folders import PathLike, claim, read_record, write_record
from locum.models.catalogue import build, given_to, model_class, task_for

KIND, FORMAT, RECORD = "model", 1, "model.json"


@dataclasses.dataclass(frozen=True)
class Trained:
    name: str
    model: Any
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # seconds, rows, parameters, history, data

    def predict(self, inputs: Fields) -> Fields:
        return self.model.predict(inputs)

    def record(self) -> dict[str, Any]:
        about = {"name": self.name, "given": given_to(self.model), "settings": self.settings, "seed": self.seed}
        return about | {"training": self.training}


def train(
    model: str | type,
    data: PathLike | Dataset,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Trained:
    """Fit a built-in model, or a class of your own, on the `train` split, judged on `val`.

    If `out` already holds this very model it is loaded instead. Another model there is kept, unless `replace`.
    """
    dataset = open_dataset(data)
    kind = model_class(model, dataset.use_case) if isinstance(model, str) else model
    name = model if isinstance(model, str) else model.__name__
    if seed < 0:
        raise LocumError("The seed must not be negative.")
    chosen = json.loads(json.dumps({**dataset.benchmark.model_settings.get(name, {}), **(settings or {})}, default=str))
    task = task_for(kind, dataset, seed, device)
    untrained = Trained(name, build(kind, task, chosen), chosen, seed, device)
    if out is None:
        return _fitted(untrained, dataset)
    with claim(out, KIND, RECORD) as folder:
        stored = read_record(folder / RECORD, KIND, FORMAT) if (folder / RECORD).exists() else {}
        if stored.get("complete") and not replace:
            recipe = (
                stored.get("name"),
                stored.get("settings"),
                stored.get("seed"),
                stored.get("training", {}).get("data"),
            )
            if recipe == (name, chosen, seed, dataset.id):
                return load_model(folder, dataset, device=device)
            raise LocumError(
                f"{folder} holds a model with another name, settings, seed or dataset. "
                "Give another folder, or --replace."
            )
        trained = _fitted(untrained, dataset)
        write_record(folder / RECORD, KIND, FORMAT, {"complete": False})
        if hasattr(trained.model, "save"):
            trained.model.save(folder)
        shapes = {"inputs": task.inputs, "outputs": task.outputs}
        write_record(folder / RECORD, KIND, FORMAT, {"complete": True, **trained.record(), **shapes})
    return trained


def _fitted(untrained: Trained, data: Dataset) -> Trained:
    model, benchmark = untrained.model, data.benchmark
    training: dict[str, Any] = {"data": data.id}
    if hasattr(model, "fit"):
        if "train" not in data or not data["train"].solved_rows:
            raise LocumError(
                f"{untrained.name} must be trained, and {data.folder} has no training rows. Give a dataset that has."
            )
        examples = {
            name: Examples(data[name].solved(benchmark.inputs), data[name].solved(benchmark.outputs))
            for name in ("train", "val")
            if name in data and data[name].solved_rows
        }
        start = time.perf_counter()
        model.fit(*examples["train"], val=examples.get("val"))
        training |= {"seconds": time.perf_counter() - start, "rows": data["train"].solved_rows}
        training |= {"parameters": getattr(model, "parameter_count", None), "history": getattr(model, "history", {})}
    return dataclasses.replace(untrained, training=training)


def load_model(path: PathLike, data: PathLike | Dataset, *, device: str = "cpu") -> Trained:
    """A saved built-in model, ready for the rows of `data`. No code is read from its folder."""
    folder, dataset = Path(path).expanduser(), open_dataset(data)
    if not read_record(folder / RECORD, KIND, FORMAT).get("complete"):
        raise LocumError(f"The model in {folder} was not saved whole. Train it again.")
    record = read_record(folder / RECORD, KIND, FORMAT, ("name", "settings", "seed", "training", "inputs", "outputs"))
    kind = model_class(record["name"], dataset.use_case)
    task = task_for(kind, dataset, record["seed"], device)
    for role, shapes in ("inputs", task.inputs), ("outputs", task.outputs):
        expected = {name: list(shape) for name, shape in shapes.items()}
        if list(record[role].items()) != list(expected.items()):
            raise LocumError(
                f"The model in {folder} has the {role} {record[role]}, but {dataset.folder} has {expected}. "
                "Give a dataset of the benchmark that it was trained on."
            )
    model = build(kind, task, record["settings"])
    if hasattr(model, "load"):
        model.load(folder)
    return Trained(record["name"], model, record["settings"], record["seed"], device, record["training"])
