"""The process in which one submission runs. Each request is a number of rows, and each reply a line of JSON."""

import json
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from threading import Thread
from typing import Any

import psutil

from locum._support.folders import inside
from locum.competition.briefing import BRIEFING, COMPILED, Briefing
from locum.competition.exchange import MappedRows
from locum.competition.submissions import Submission, saved_record
from locum.contracts import Examples, Given
from locum.data.ragged_files import open_array
from locum.data.rows import Rows
from locum.errors import LocumError
from locum.lips.submissions import LipsSubmission
from locum.models.answers import checked
from locum.models.catalogue import given_to
from locum.models.given import held_to_its_given
from locum.models.spec import ModelSpec
from locum.models.user.loading import blame


def load(briefing: Briefing, folder: Path) -> tuple[Given, Callable[[], Any]]:
    """Run the submission's file. Return what it declares that it is given, and a function that readies its model."""
    submission = briefing.submission
    if submission is None:
        lips = LipsSubmission(briefing.task, folder, has_solvers=not briefing.withheld)
        return lips.given, lambda: lips.prepared(_examples(briefing, "train"), _examples(briefing, "val"))
    if briefing.built_in:
        spec = ModelSpec(resolve_name(briefing.built_in), submission.model, submission.model, is_built_in=True)
    else:
        spec = ModelSpec.of_file(str(inside(folder, submission.model)))
    return given_to(spec.model_class), lambda: _prepared(spec, submission, briefing, folder)


def _prepared(spec: ModelSpec, submission: Submission, briefing: Briefing, folder: Path) -> Any:
    if briefing.weights is not None:
        weights = inside(folder, briefing.weights)
        model = spec.build(briefing.task, saved_record(weights).get("settings", {}) | submission.settings)
        model.load(weights)
        return model
    model = spec.build(briefing.task, {**briefing.model_settings.get(spec.name, {}), **submission.settings})
    is_streamed = getattr(model, "streams", False)
    if hasattr(model, "fit") and (examples := _examples(briefing, "train", is_streamed)):
        with held_to_its_given(model):
            model.fit(*examples, val=_examples(briefing, "val", is_streamed))
    return model


def _examples(briefing: Briefing, split: str, is_streamed: bool = False) -> Examples | None:
    if split not in briefing.public_rows:
        return None
    files = {name: open_array(path) for name, path in briefing.public_rows[split].items()}
    arrays: dict[str, Any] = {name: Rows.of(file) if is_streamed else file.mapped() for name, file in files.items()}
    return Examples(
        *({name: arrays[name] for name in names} for names in (briefing.task.inputs, briefing.task.outputs))
    )


def serve(scratch: Path) -> None:
    # Whatever the submission prints or reads must not touch the line to its parent.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def reply(**content: Any) -> None:
        print(json.dumps(content), file=replies)

    folder = Path(tempfile.gettempdir(), "submission").resolve()
    withheld: tuple[str, ...] = ()
    try:
        if (scratch / COMPILED).exists():
            shutil.copytree(scratch / COMPILED, os.environ["NUMBA_CACHE_DIR"])
        briefing: Briefing = pickle.loads((scratch / BRIEFING).read_bytes())
        task, withheld = briefing.task, briefing.withheld
        os.chdir(shutil.copytree(briefing.folder, folder, copy_function=shutil.copyfile))
        given, prepare = load(briefing, folder)
        reply(given=given)
        if given != briefing.given:
            return
        shared, model = MappedRows(scratch, briefing), prepare()
        reply(given=given_to(model))
        for rows in map(int, requests):
            predicted = checked(
                model.predict({name: shared.read(name, rows) for name in task.inputs}), task.outputs, rows
            )
            for name, values in predicted.items():
                shared.write(name, values)
            reply(outputs=list(predicted))
    except LocumError as error:
        reply(error=str(error).replace(f"{folder}{os.sep}", ""))
    except MemoryError:
        reply(error="It ran out of memory.")
    except Exception as error:
        if isinstance(error, ImportError) and error.name in withheld:
            reply(error=f"It imports {error.name}, which only a model that is given physics may use.", solver=True)
        else:
            reply(error=f"It crashed: {blame(error) or repr(error)}".replace(f"{folder}{os.sep}", "")[:2000])


def end_with(organiser: psutil.Process) -> None:
    """End the submission when the organiser's process ends, since nothing else would hold it to its limits."""
    organiser.wait()
    for process in (*psutil.Process().children(recursive=True), psutil.Process()):
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    if len(sys.argv) > 2:  # a sandbox ends with the organiser by itself, and cannot see that process
        Thread(target=end_with, args=[psutil.Process(int(sys.argv[2]))], daemon=True).start()
    serve(Path(sys.argv[1]))
