"""Train a model on a dataset, and keep it: `model.json`, beside whatever the model saves."""

import dataclasses
import hashlib
import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from locum._support.devices import check_device
from locum._support.display import html_table
from locum._support.folders import PathLike, as_json, claim, read_record, write_record
from locum._support.reuse.checksums import verify
from locum._support.reuse.code import Code, code_of, is_ours, joined
from locum._support.reuse.rule import MADE_BY, made_by
from locum.contracts import Examples, Fields
from locum.data.dataset import Dataset, open_dataset
from locum.data.problem import Problem
from locum.errors import LocumError, listed, unknown
from locum.models.calibrated import calibration_for, problem_of, saved_calibration
from locum.models.catalogue import built_in_models, given_to, is_built_in, task_for
from locum.models.errors import CannotBeSaved
from locum.models.given import held_to_its_given
from locum.models.identity import check_unedited, model_code
from locum.models.inputs import by_name, input_units
from locum.models.saved import (
    FORMAT,
    KIND,
    RECORD,
    RESTORE,
    is_reused,
    mark_unfinished,
    note_other_checkpoints,
    save_with_checksums,
)
from locum.models.spec import ModelSpec
from locum.models.user.adapters import SavedEstimator
from locum.models.user.loading import is_remembered, remember
from locum.trust.calibration import Calibration


@dataclasses.dataclass(frozen=True, repr=False)
class Trained:
    """A model that is ready to predict, as `train` and `load_model` return it. `score` takes it.

    Attributes:
        name: As in scorecards and reports.
        model: The object itself; a built-in network has its torch module as `model.network`.
        settings: Those that were given, without the defaults.
        training: `seconds`, `rows`, `parameters`, the `history` of losses and the model's `notes`, if it was fitted.
        problem: Its benchmark and its system, without any rows.
        calibration: What `locum.predict` needs for error bounds, or None.
    """

    name: str
    model: Any
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # seconds, rows, parameters, history, data
    input_units: Mapping[str, str] = dataclasses.field(default_factory=dict)  # with an entry for every input
    problem: Problem | None = None
    calibration: Calibration | None = None

    def predict(self, inputs: Any) -> Fields:
        """Outputs by name, in physical units, from a dict of arrays or lists, or a data frame: one row per sample."""
        return self.model.predict(by_name(inputs, self.input_units) if self.input_units else inputs)

    def _facts(self) -> dict[str, str]:
        facts, training = {"given": given_to(self.model), "seed": str(self.seed)}, self.training
        if "seconds" in training:
            facts["trained"] = f"on {training['rows']:,} rows in {training['seconds']:.3g} s"
        if training.get("parameters"):
            facts["parameters"] = f"{training['parameters']:,}"
        return facts | {name: str(value) for name, value in self.settings.items()}

    def __repr__(self) -> str:
        return f"<Trained {self.name}: {', '.join(f'{name} {fact}' for name, fact in self._facts().items())}>"

    def _repr_html_(self) -> str:
        return html_table(f"Model {self.name}", (), self._facts().items())

    def record(self) -> dict[str, Any]:
        """What `model.json` and a scorecard say of it."""
        about = {"name": self.name, "given": given_to(self.model), "settings": self.settings, "seed": self.seed}
        return about | {"training": self.training}


def train(
    model: Any,
    data: PathLike | Dataset,
    out: PathLike | None = None,
    *,
    rows: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
    calibrate: bool = True,
) -> Trained:
    """Fit a built-in name, `file.py:Class`, class, or another library's model on the `train` split, judged on `val`.

    Args:
        model: Such as "fc", "mine.py:Net", a class with `predict`, a torch module or a scikit-learn estimator.
        data: A dataset, or its folder.
        out: Where to save it. If this very model is there it is loaded, and interrupted training resumes.
            One that other code of locum's trained is copied to `earlier/` there, and trained again.
        rows: Train on only this many, evenly spaced.
        seed: Of the first weights and of the order of rows.
        device: Any of torch's names, such as "cuda".
        settings: The model's, such as {"epochs": 5}, over those that the benchmark gives it.
        replace: Train anew in place of a model that `out` holds.
        calibrate: Also calibrate error bounds on `val`, without which `predict` trusts no row.
    """
    dataset = open_dataset(data)
    check_device(device)
    spec = ModelSpec.resolve(model, dataset.use_case)
    trained = _train(
        spec, dataset, out, is_managed=False, rows=rows, seed=seed, device=device, settings=settings, replace=replace
    )
    return _ready_for_use(trained, dataset, out, calibrate)


def train_managed(
    spec: ModelSpec, dataset: Dataset, folder: Path, *, calibrate: bool = True, **options: Any
) -> Trained:
    """Train for a run, a study or a search, and save in its `folder` if possible. The options are those of `train`."""
    out = folder if spec.is_saved_by_runs else None
    trained = _train(spec, dataset, out, is_managed=True, **options)
    return _ready_for_use(dataclasses.replace(trained, name=spec.name), dataset, out, calibrate)


def _ready_for_use(trained: Trained, dataset: Dataset, out: PathLike | None, calibrate: bool) -> Trained:
    """Add what `predict` needs in place of the dataset, and save that too."""
    problem = Problem.of(dataset)
    folder = None if out is None else Path(out).expanduser()
    calibration = calibration_for(trained, dataset, problem, folder, calibrate=calibrate)
    return dataclasses.replace(trained, problem=problem, calibration=calibration)


def _train(
    spec: ModelSpec,
    dataset: Dataset,
    out: PathLike | None,
    *,
    is_managed: bool,
    rows: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Trained:
    """Fit the model, or load it if `out` holds it. A folder `is_managed` if locum chose it, and not the user."""
    check_device(device)
    name = spec.default_name
    if out is not None and not spec.can_be_saved:
        raise LocumError(
            f"{name} has no `save` and `load`, so its training would be lost. "
            "Use `locum score` or `locum run`, which train it first, or give a class of your own those two."
        )
    if not 0 <= seed < 2**63:
        raise LocumError("The seed must not be negative, and must be under 2⁶³.")
    available = dataset["train"].solved_rows if "train" in dataset else 0
    if rows is not None and not 0 < rows <= available:
        raise LocumError(f"{dataset.folder} has {available:,} training rows. Ask for 1 to that many, not {rows:,}.")
    rows = rows or available
    given = {**dataset.benchmark.model_settings.get(spec.name if spec.is_built_in else name, {}), **(settings or {})}
    chosen = json.loads(json.dumps(given, default=as_json))  # as they are recorded, and come back on loading
    objects = {
        key: value for key, value in given.items() if isinstance(chosen[key], str) and not isinstance(value, str | Path)
    }
    if objects and out is not None:
        raise LocumError(
            f"The setting {listed(objects)} is an object, which cannot be saved. Give numbers, text or lists."
        )
    if out is None:
        model = spec.build(spec.task(dataset, seed, device), chosen | objects)
        return _fit(Trained(name, model, chosen, seed, device), dataset, rows)
    recipe = {"name": name, "settings": chosen, "seed": seed, "rows_id": dataset.rows_id, "rows": rows}
    code = training_code(spec, dataset, chosen)
    # It is named after the recipe and the code, so that no other training can take it up.
    checkpoint = Path(out).expanduser() / f"checkpoint-{digest(recipe, sorted(code.values()))}.safetensors"
    task = spec.task(dataset, seed, device, checkpoint)
    untrained = Trained(name, spec.build(task, chosen), chosen, seed, device)
    if not is_managed and hasattr(untrained.model, "check_can_be_saved"):
        untrained.model.check_can_be_saved()
    with claim(out, KIND, RECORD) as folder:
        if not replace and is_reused(folder, recipe, code, is_built_in=spec.is_built_in, is_managed=is_managed):
            return _load(spec, folder, _read_saved(folder), dataset, device)
        if not (folder / RECORD).exists():
            mark_unfinished(folder)
        note_other_checkpoints(checkpoint)
        trained = _fit(untrained, dataset, rows)
        mark_unfinished(folder)
        record = trained.record() | {"inputs": task.inputs, "outputs": task.outputs, "rows_id": dataset.rows_id}
        try:
            checksums = save_with_checksums(trained.model, folder, spec.is_built_in)
        except CannotBeSaved as error:
            if not is_managed:
                raise
            logging.getLogger("locum").warning("%s is scored, but not saved. %s", spec.name, error)
            return trained
        record |= {MADE_BY: made_by(code), "checksums": checksums}
        if not spec.is_built_in:
            record["source"] = spec.source
            remember(spec.source)
        write_record(folder / RECORD, KIND, FORMAT, {"complete": True, **record})
        checkpoint.unlink(missing_ok=True)
    return trained


def training_code(spec: ModelSpec, data: Dataset, settings: Any = None) -> Code:
    """The code that training depends on: the model's, and locum's that hands it its rows and its system."""
    system = type(spec.task(data).system)
    roots = [system] if is_ours(system) else []
    return joined(model_code(spec.model_class, settings), code_of(_fit, task_for, *roots))


def digest(*recipe: Any) -> str:
    """A short hash of plain data, for the name of a file."""
    return hashlib.sha256(json.dumps(recipe, sort_keys=True, default=as_json).encode()).hexdigest()[:12]


def examples_of(data: Dataset, split: str, rows: int | None = None, model: Any = None) -> Examples | None:
    """A split's solved rows, or that many of them, evenly spaced. They stay on disk for a `model` that `streams`."""
    if split not in data or not data[split].solved_rows:
        return None
    stored, is_streamed = data[split], getattr(model, "streams", False)

    def fields(names: list[str]) -> Any:
        if not is_streamed and rows in (None, stored.solved_rows):
            return stored.solved(names)
        on_disk = stored.streamed(names, rows)
        return on_disk if is_streamed else {name: values[:] for name, values in on_disk.items()}

    return Examples(fields(data.benchmark.inputs), fields(data.benchmark.outputs))


def _fit(untrained: Trained, data: Dataset, rows: int) -> Trained:
    model = untrained.model
    training: dict[str, Any] = {"data": data.id}
    if hasattr(model, "fit"):
        if (examples := examples_of(data, "train", rows, model)) is None:
            raise LocumError(
                f"{untrained.name} must be trained, and {data.folder} has no training rows. Give a dataset that has."
            )
        val, start = examples_of(data, "val", model=model), time.perf_counter()
        with held_to_its_given(model):
            model.fit(*examples, val=val)
        training |= {"seconds": time.perf_counter() - start + getattr(model, "earlier_seconds", 0.0), "rows": rows}
        training |= {"parameters": getattr(model, "parameter_count", None), "history": getattr(model, "history", {})}
        training["rows_id"] = data.rows_id
        if isinstance(notes := getattr(model, "notes", None), list):
            training["notes"] = list(map(str, notes))
    return dataclasses.replace(untrained, training=training, input_units=input_units(data))


def _check_code(folder: Path, record: Mapping[str, Any], spec: ModelSpec) -> None:
    """Refuse a user's model whose code was edited since training."""
    if MADE_BY in record:
        check_unedited(folder / RECORD, record[MADE_BY].get("code", {}), spec.model_class)
    else:
        logging.getLogger("locum").warning(
            "The model in %s does not record the code that trained it. If %s was edited since, train it again.",
            folder,
            spec.source or spec.model_class.__name__,
        )


def load_model(
    path: PathLike,
    data: PathLike | Dataset | None = None,
    *,
    device: str = "cpu",
    code: Any = None,
    calibrated: bool = True,
) -> Trained:
    """A saved model, ready to predict.

    Args:
        path: The folder that `train`, `run` or `tune` saved it in.
        data: Any dataset with the inputs and outputs that it was trained on. By default, the model is built for
            the benchmark and the system that were saved with it.
        device: Where it is to run, whichever it was trained on.
        code: The `file.py:Class` or class of a model that is not built in. It may be left out only if you trained
            that very file here, so a stranger's folder cannot choose what runs.
        calibrated: Also load its calibration, if it has one for this system.
    """
    folder = Path(path).expanduser()
    check_device(device)
    record = _read_saved(folder)
    is_estimator = SavedEstimator.wrote(record.get("checksums", ()))
    if code is None and is_estimator and not is_remembered(str(record.get("source"))):
        code = SavedEstimator
    problem = problem_of(folder, record) if data is None else Problem.of(open_dataset(data))
    if code is None and "source" in record:
        code = str(record["source"])
        if not is_remembered(code):
            raise LocumError(
                f"The model in {folder} needs code of its own ({code or record['name']}). "
                "If you trust it, give --code file.py:Class."
            )
    if code is None and not is_built_in(record["name"], problem.use_case):
        raise unknown("model", record["name"], built_in_models(problem.use_case))
    spec = ModelSpec.resolve(record["name"] if code is None else code, problem.use_case)
    if problem.is_guessed and given_to(spec.model_class) != "data":
        raise LocumError(
            f"The model in {folder} was saved without its system, which {record['name']} needs. "
            "Give its dataset with --data, or run `locum calibrate` on it once."
        )
    trained = _load(spec, folder, record, problem, device)
    calibration = saved_calibration(folder, None if data is None else problem) if calibrated else None
    return dataclasses.replace(trained, problem=problem, calibration=calibration)


def _read_saved(folder: Path) -> dict[str, Any]:
    if not read_record(folder / RECORD, KIND, FORMAT).get("complete"):
        raise LocumError(f"The model in {folder} was not saved whole. Train it again.")
    return read_record(folder / RECORD, KIND, FORMAT, ("name", "settings", "seed", "training", "inputs", "outputs"))


def _load(spec: ModelSpec, folder: Path, record: Mapping[str, Any], dataset: Dataset | Problem, device: str) -> Trained:
    if "source" in record:
        _check_code(folder, record, spec)
    task = spec.task(dataset, record["seed"], device)
    for role, shapes in ("inputs", task.inputs), ("outputs", task.outputs):
        expected = {name: list(shape) for name, shape in shapes.items()}
        if list(record[role].items()) != list(expected.items()):
            raise LocumError(
                f"The model in {folder} has the {role} {record[role]}, but {dataset.folder} has {expected}. "
                "Give a dataset of the benchmark that it was trained on."
            )
    verify(folder, record.get("checksums", {}), RESTORE)
    model = spec.build(task, record["settings"])
    if hasattr(model, "load"):
        model.load(folder)
    return Trained(
        record["name"], model, record["settings"], record["seed"], device, record["training"], input_units(dataset)
    )
