"""Generate a benchmark's dataset: seeded, in parts, and resumable."""

import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from locum.benchmark import Benchmark, find_use_case, load_benchmark
from locum.cores import available_cores
from locum.data.dataset import KIND, Dataset, Manifest, SplitRecord
from locum.data.parts import MARKS, PlannedPart
from locum.data.writing import begin, check_variables, is_finished
from locum.errors import LocumError
from locum.folders import PathLike, claim
from locum.progress import progress


def generate(
    benchmark: PathLike | Benchmark,
    out: PathLike,
    *,
    rows: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
) -> Dataset:
    """Make whatever part of the dataset `out` lacks. The bytes do not depend on `workers`, or on interruptions."""
    if seed < 0 or (workers is not None and workers < 1):
        raise LocumError("The seed must not be negative, and there must be at least one worker.")
    plan = load_benchmark(benchmark, settings)
    plan = plan if rows is None else plan.with_rows(rows)
    use_case = find_use_case(plan.use_case)
    if not use_case.generates_on(device):
        raise LocumError(
            f"{plan.name} cannot be generated on {device!r}. Give --device {' or '.join(use_case.devices)}."
        )
    simulator = use_case.simulator_on(plan, device)
    check_variables(plan, simulator.origin)
    sizes: dict[str, int] = {name: split.rows for name, split in plan.splits.items()}
    manifest = Manifest.planned(plan, simulator.origin, sizes, seed)
    if (kind := device.partition(":")[0]) != "cpu":
        manifest.provenance["device"] = kind
    with claim(out, KIND) as folder:
        if not is_finished(folder, manifest):
            files, step = begin(folder, manifest, simulator.origin.system), simulator.part_rows
            parts = (
                PlannedPart(folder, split, range(first, min(first + step, size)), files[split])
                for split, size in sizes.items()
                for first in range(0, size, step)
            )
            rejected: dict[str, Counter[str]] = {split: Counter() for split in sizes}
            with progress(f"Generating {plan.name}", sum(sizes.values())) as advance:
                for part, counts in _on_threads(
                    lambda part: part.make(simulator, seed), parts, workers or available_cores()
                ):
                    rejected[part.split].update(counts)
                    advance(len(part.rows), part.split)
            splits = {
                name: SplitRecord(rows=size, rejected=dict(sorted(rejected[name].items())))
                for name, size in sizes.items()
            }
            manifest.model_copy(update={"complete": True, "splits": splits}).write(folder)
        elif (stored := Manifest.read(folder)).benchmark != manifest.benchmark:  # only in the models and their settings
            stored.model_copy(update={"benchmark": manifest.benchmark}).write(folder)
        shutil.rmtree(folder / MARKS, ignore_errors=True)
    return Dataset(folder)


def _on_threads(
    make: Callable[[PlannedPart], Any], parts: Iterable[PlannedPart], workers: int
) -> Iterator[tuple[PlannedPart, Any]]:
    """Only a few parts are queued, so that an error or an interrupt stops the work at once."""
    queued: deque[tuple[PlannedPart, Future[Any]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for part in parts:
            queued.append((part, pool.submit(make, part)))
            if len(queued) > 2 * workers:
                oldest, future = queued.popleft()
                yield oldest, future.result()
        yield from ((part, future.result()) for part, future in queued)
    finally:
        pool.shutdown(cancel_futures=True)
