"""Start a submission with no more than its class is given.

Only its code can say what class that is. So it starts with the least, and starts again if it declares more. It is
ranked in no lower class than that of the process which makes its predictions.
"""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

from locum.competition.briefing import Briefing
from locum.competition.process import Limits, Process, SolverWithheld
from locum.competition.sandbox import Sandbox
from locum.competition.solvers import package_of, solver_modules
from locum.competition.submissions import MOST_BYTES, read_submission, unpack, weights_for
from locum.contracts import Given
from locum.data import problem
from locum.data.dataset import Dataset
from locum.errors import LocumError
from locum.models.calibrated import PROBLEM
from locum.models.catalogue import built_in_class, built_in_models, given_to, task_for
from locum.models.given import knowledge
from locum.models.user.loading import is_source
from locum.scoring.grades import JUDGED


@dataclass(frozen=True)
class Terms:
    """What every submission of a competition is run under."""

    limits: Limits
    is_sandboxed: bool
    private: tuple[Path, ...] = ()  # folders that hold answers
    tasks: Mapping[str, str] = field(default_factory=dict)  # as for `weights_for`


@contextmanager
def running(
    source: Path, data: Dataset, terms: Terms, most_rows: int, most_entries: Mapping[str, int]
) -> Iterator[tuple[Given, Process]]:
    """Start a submission, and let it load or train on the public splits. Gives its class, and its process."""
    with tempfile.TemporaryDirectory(prefix="locum-", ignore_cleanup_errors=True) as scratch:
        least = _least_briefing(unpack(source, Path(scratch, "submission")), data, terms, most_rows, most_entries)
        systems = _set_systems_aside(least.folder, Path(scratch, "systems"))
        started, given, refusal = time.monotonic(), least.given, None
        for is_last in False, True:
            briefing = _widened(least, given, data, terms)
            if given == "physics":
                for place, aside in systems.items():
                    aside.rename(place)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            with Process(briefing, folder, _sandbox(briefing, data, terms), terms.limits, started) as process:
                try:
                    given = process.declared()
                except SolverWithheld as error:
                    given, refusal = "physics", error  # its file imports a solver before it says what it is given
                if given == briefing.given:
                    # A stored model, such as an ONNX file, says what it was given only once it is open.
                    yield max(given, process.declared(), key=knowledge), process
                    return
            if is_last:
                raise refusal or LocumError("What it declares as `given` changes from one start to the next.")


def _set_systems_aside(folder: Path, aside: Path) -> dict[Path, Path]:
    """Move out the system that each saved model in a submission holds. Return where each lay, and where it is now."""
    aside.mkdir()
    moved: dict[Path, Path] = {}
    for record in sorted(folder.rglob(f"{PROBLEM}/{problem.RECORD}"), key=lambda path: len(path.parts)):
        if record.exists():  # or it lay within one that has been moved
            moved[record.parent] = record.parent.rename(aside / str(len(moved)))
    return moved


def _least_briefing(
    folder: Path, data: Dataset, terms: Terms, most_rows: int, most_entries: Mapping[str, int]
) -> Briefing:
    submission, built_in = read_submission(folder), None
    given: Given = "data"
    if submission and not is_source(submission.model):
        given = given_to(built_in_class(submission.model, data.use_case))
        built_in = built_in_models(data.use_case)[submission.model]
    names = *data.benchmark.inputs, *data.benchmark.outputs
    public = [split for split in data.values() if split.name not in JUDGED]
    return Briefing(
        folder=folder,
        submission=submission,
        built_in=built_in,
        weights=weights_for(submission, folder, data, terms.tasks) if submission else None,
        given=given,
        task=task_for(None, data),
        model_settings=data.benchmark.model_settings,
        public_rows={split.name: {name: split.files[name].path.resolve() for name in names} for split in public},
        variables={name: data.variables[name] for name in names},
        most_rows=most_rows,
        most_entries=most_entries,
        withheld=(),
    )


def _widened(least: Briefing, given: Given, data: Dataset, terms: Terms) -> Briefing:
    """The briefing for one class. A built-in model runs none of the participant's code, so it keeps what it imports."""
    may_solve = given == "physics" or least.built_in or not terms.is_sandboxed
    task = task_for(SimpleNamespace(given=given), data)
    return replace(least, given=given, task=task, withheld=() if may_solve else solver_modules(data.use_case))


def _sandbox(briefing: Briefing, data: Dataset, terms: Terms) -> Sandbox | None:
    if not terms.is_sandboxed:
        return None
    return Sandbox(
        private=(data.folder, *terms.private),
        packages=("locum", package_of(data.use_case)),
        withheld=briefing.withheld,
        temporary_bytes=MOST_BYTES + int(terms.limits.memory_gb * 2**30),
    )
