"""One submission's trial: its predictions for the hidden rows, timed as they are made.

Each hidden row is sent once, and the answers that are timed are the answers that are scored. So neither
remembering rows nor answering carelessly under the clock gains anything. No hidden output is needed here.
"""

import math
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from locum.competition.process import Limits
from locum.competition.starting import Terms, running
from locum.competition.submissions import OURS
from locum.contracts import Fields
from locum.data.arrays import ArrayFile, reserve
from locum.data.dataset import Dataset, Split
from locum.data.ragged_files import RaggedFile, open_array, write_ragged
from locum.errors import LocumError, listed
from locum.fields import count_rows, take
from locum.geometry import CELL_NODES
from locum.models.catalogue import EXACT
from locum.ragged import Ragged
from locum.scorecard import Speed, Timing
from locum.scoring.grades import JUDGED
from locum.scoring.speed import compared, speed_record, timing_record
from locum.scoring.timing import LARGEST_BATCH_BYTES, PEER_ROWS, stated_baseline, time_peers
from locum.trust.rowwise import entries

HiddenInputs = Mapping[str, Mapping[str, ArrayFile]]  # by split and name
BASELINE_TERMS = Terms(Limits(seconds=24 * 3600, memory_gb=1024), is_sandboxed=False)
LEAST_CALLS = 4  # for the largest split, so that the timing shows its own spread


class Outcome(TypedDict):
    given: str
    is_sandboxed: bool  # if not, `given` is only declared
    speed: Speed


def time_baselines(data: Dataset, hidden: HiddenInputs) -> dict[str, Timing]:
    """Time the exact solver as a submission is timed, and the other solvers that are installed."""
    baselines = stated_baseline(data) | time_peers(data, _practice(data).first_batch(data.benchmark.inputs, PEER_ROWS))
    if EXACT in data.use_case.models and EXACT not in baselines:
        with tempfile.TemporaryDirectory(prefix="locum-") as folder:
            Path(folder, OURS).write_text(f'model = "{EXACT}"')
            baselines[EXACT] = _timed(Path(folder), data, hidden, None, BASELINE_TERMS)[1]
    return baselines


def run_trial(source: Path, data: Dataset, hidden: HiddenInputs, out: Path, terms: Terms) -> Outcome:
    """Run a submission, and write its predictions as `<split>/<output>.npy` in `out`. A failure is raised.

    It is shown the public splits of `data`, and no others. It has ended before the baselines are timed.
    """
    given, timing = _timed(source, data, hidden, out, terms)
    only_batch = compared(timing, time_baselines(data, hidden))
    return {"given": given, "is_sandboxed": terms.is_sandboxed, "speed": speed_record(only_batch, only_batch, "cpu")}


def _practice(data: Dataset) -> Split:
    """The public split whose rows warm a submission up and time the peers."""
    return [split for name, split in data.items() if name not in JUDGED][-1]


def _warm_up_rows(data: Dataset, rows: int) -> Fields:
    known = _practice(data).first_batch(data.benchmark.inputs, rows)
    return take(known, np.arange(rows) % count_rows(known))


def _most_entries(data: Dataset, hidden: HiddenInputs) -> dict[str, int]:
    """The largest row of each ragged variable. A hidden output is no larger than a public one, or than its inputs."""
    public = [split.files for name, split in data.items() if name not in JUDGED]
    most: dict[str, int] = {}
    for files in *public, *hidden.values():
        for name, file in files.items():
            if isinstance(file, RaggedFile):
                most[name] = max(most.get(name, 1), int(file.sizes.prod(axis=1).max()))
    of_inputs = max((most[name] for name in data.benchmark.inputs if name in most and name != CELL_NODES), default=1)
    return most | {name: max(most[name], of_inputs) for name in data.benchmark.outputs if name in most}


def _save(answers: Iterable[Fields], folder: Path, rows: int, data: Dataset) -> None:
    """Write one split's answers as they come. Ragged ones wait in a file for each part, until all sizes are known."""
    waiting: dict[str, list[Path]] = {}
    first = 0
    with tempfile.TemporaryDirectory(prefix="locum-") as scratch:
        for predicted in answers:
            for name, values in predicted.items():
                variable = data.variables[name]
                if isinstance(values, Ragged):
                    waiting.setdefault(name, []).append(Path(scratch, str(first), f"{name}.npy"))
                    write_ragged(waiting[name][-1], [values], variable.dtype)
                else:
                    reserve(folder / f"{name}.npy", (rows, *variable.shape), variable.dtype).write(first, values)
            first += count_rows(predicted)
        for name, paths in waiting.items():
            parts: Iterator[Any] = (open_array(path).mapped() for path in paths)
            write_ragged(folder / f"{name}.npy", parts, data.variables[name].dtype)


def _timed(source: Path, data: Dataset, hidden: HiddenInputs, out: Path | None, terms: Terms) -> tuple[str, Timing]:
    """Send each hidden row once. Return what the submission is given, and its time over all of the rows."""
    sizes = {split: next(iter(files.values())).shape[0] for split, files in hidden.items()}
    batch = min(math.ceil(max(sizes.values()) / LEAST_CALLS), _practice(data).rows_within(LARGEST_BATCH_BYTES))
    calls: list[tuple[float, int]] = []
    with running(source, data, terms, batch, _most_entries(data, hidden)) as (given, process):
        names = list(process.predict(_warm_up_rows(data, batch)))
        if not names:
            raise LocumError(f"It predicted none of {listed(data.benchmark.outputs, 12)}.")

        def answers(split: str) -> Iterator[Fields]:
            files = hidden[split]
            size = math.ceil(sizes[split] / math.ceil(sizes[split] / batch))  # calls of nearly equal size
            for arrays in zip(*(file.batches(size) for file in files.values()), strict=True):
                start = time.perf_counter()
                predicted = process.predict(dict(zip(files, arrays, strict=True)))
                calls.append((time.perf_counter() - start, len(arrays[0])))
                for name in names if out else ():
                    if name not in predicted or not np.isfinite(entries(predicted[name])).all():
                        raise LocumError(f"Its {name} is missing, NaN or infinite in some rows of {split}.")
                yield {name: predicted[name] for name in names if name in predicted}

        for split in hidden:
            if out:
                _save(answers(split), out / split, sizes[split], data)
            else:
                deque(answers(split), maxlen=0)
    seconds, rows = np.array(calls).T
    return given, timing_record(batch, seconds.sum() / rows.sum(), (seconds / rows).tolist())
