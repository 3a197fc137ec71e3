"""Write a starter model, and check any model's contract on a few rows."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from locum._support.folders import PathLike, write_text
from locum.contracts import Fields
from locum.data.dataset import Dataset, open_dataset
from locum.data.generation import generate
from locum.errors import LocumError, listed
from locum.fields import copy_fields, count_rows, take
from locum.models.answers import checked
from locum.models.catalogue import task_for
from locum.models.trained import examples_of, train
from locum.trust.rowwise import check_row_sizes, difference, entries

ROWS = 200


def write_starter(path: PathLike = "model.py", *, meshes: bool = False) -> Path:
    """Write a small working model to a new file, to edit into your own. With `meshes`, one for rows on meshes."""
    target = Path(path).expanduser()
    if target.exists():
        raise LocumError(f"{target} exists. Nothing was written. Give another name.")
    source = "mesh_starter.py" if meshes else "starter.py"
    write_text(target, Path(__file__).parent.joinpath("user", source).read_text("utf-8"))
    return target


def check_model(
    model: Any,
    data: PathLike | Dataset | None = None,
    *,
    benchmark: PathLike = "grid14-remedial",
    settings: Mapping[str, Any] | None = None,
) -> list[str]:
    """Fit a model to a few rows, and test that its answers are finite, repeatable and the same after saving.

    Args:
        model: Anything that `train` takes.
        data: A dataset to take the rows from. Without one, some are generated.
        benchmark: Whose rows those are.
        settings: The model's.

    Returns:
        What was found to hold. The first thing that does not is raised as a `LocumError`.
    """
    with tempfile.TemporaryDirectory(prefix="locum-", ignore_cleanup_errors=True) as scratch:
        dataset = generate(benchmark, Path(scratch, "data"), rows=ROWS) if data is None else open_dataset(data)
        return list(_findings(model, dataset, settings, Path(scratch)))


def _findings(model: Any, data: Dataset, settings: Mapping[str, Any] | None, scratch: Path) -> Iterator[str]:
    rows = min(ROWS, data["train"].solved_rows) if "train" in data else None
    trained, task = train(model, data, rows=rows, settings=settings, calibrate=False), task_for(None, data)
    finding = f"It is built, given {trained.record()['given']}"
    if hasattr(trained.model, "fit"):
        finding += f", and fits {rows} rows"
    yield finding
    split = next(name for name in reversed(list(data)) if data[name].solved_rows)
    inputs, truth = examples_of(data, split, min(16, data[split].solved_rows))  # type: ignore[misc]

    def answer(predictor: Any, given: Fields) -> Fields:
        predicted = checked(predictor.predict(copy_fields(given)), task.outputs, count_rows(given))
        return copy_fields(predicted)

    first = answer(trained, inputs)
    for name, values in first.items():
        check_row_sizes(f"The predicted {name!r}", values, truth[name])
    if wrong := [name for name, values in first.items() if not np.isfinite(entries(values)).all()]:
        raise LocumError(
            f"The predicted {listed(wrong)} hold NaN or infinity, which score nothing. Look for a division by zero."
        )
    missing = [name for name in task.outputs if name not in first]
    finding = f"It predicts finite {listed(first, 12)} of the right shapes"
    if missing:
        finding += f"; {listed(missing, 12)} would earn nothing"
    yield finding

    def require(other: Fields, expected: Fields, fault: str) -> None:
        for name, values in expected.items():
            allowed = 1e-3 * abs(entries(first[name])).max()
            if name not in other or not (abs(entries(difference(other[name], values))) <= allowed).all():
                raise LocumError(f"The predicted {name} {fault}")

    require(
        answer(trained, inputs),
        first,
        "differs between two calls on the same rows. Switch off dropout or other noise in `predict`.",
    )
    last = slice(-1, None)
    require(
        answer(trained, take(inputs, last)),
        take(first, last),
        "of a row depends on the other rows. Scale by what `fit` saw, not by the batch.",
    )
    yield "A row's answer is the same twice, and alone"
    if hasattr(trained.model, "save") != hasattr(trained.model, "load"):
        raise LocumError("The model has only one of `save` and `load`. Give it both, or neither.")
    if hasattr(trained.model, "save"):
        trained.model.save(scratch)
        fresh = type(trained.model)(task_for(trained.model, data), **trained.settings)
        fresh.load(scratch)
        require(answer(fresh, inputs), first, "changes after `save` and `load`. Save everything that `fit` learns.")
        yield "It answers the same after `save` and `load`"
