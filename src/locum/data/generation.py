"""Generate a benchmark's dataset: seeded, in parts, and resumable."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from locum._support.cores import available_cores
from locum._support.folders import PathLike
from locum._support.progress import progress
from locum._support.workers import Cluster, working
from locum.benchmark import Benchmark, find_use_case, load_benchmark
from locum.contracts import SupportsOwnGeneration, devices_of
from locum.data.dataset import Dataset, Manifest
from locum.data.parts import Journal, PartMaker, PartRecord
from locum.data.writing import check_variables, write_dataset
from locum.errors import LocumError

MOST_WORKERS = 1024


def generate(
    benchmark: PathLike | Benchmark,
    out: PathLike,
    *,
    rows: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: Cluster = None,
    device: str = "cpu",
    settings: Mapping[str, Any] | None = None,
) -> Dataset:
    """Make whatever part of the dataset `out` lacks. The bytes depend neither on workers nor on interruptions.

    Args:
        benchmark: A built-in name, a benchmark file or a `Benchmark`.
        out: A new or empty folder, or one that holds this dataset, whole or not. If other code made that, it
            moves to `earlier/` there, and the rows are made again.
        rows: Training rows; the other splits keep their proportion.
        seed: Of every random draw.
        workers: Threads on this machine; one for each core by default.
        cluster: A Dask scheduler's address or a `Client`, whose workers then write to `out` themselves.
        device: "cpu", or "cuda" where the use case has a solver for it.
        settings: Changes to the benchmark, such as {"system.variation": 0.1}.
    """
    if seed < 0 or (workers is not None and not 0 < workers <= MOST_WORKERS):
        raise LocumError(f"The seed must not be negative, and there must be 1 to {MOST_WORKERS:,} workers.")
    if workers is not None and cluster is not None:
        raise LocumError("--workers counts threads on this machine, and a cluster has its own. Give only one of them.")
    plan = load_benchmark(benchmark, settings)
    plan = plan if rows is None else plan.with_rows(rows)
    devices, kind = devices_of(find_use_case(plan.use_case)), device.partition(":")[0]
    if kind not in devices:
        raise LocumError(f"{plan.name} cannot be generated on {device!r}. Give --device {' or '.join(devices)}.")
    if isinstance(use_case := find_use_case(plan.use_case), SupportsOwnGeneration):
        return use_case.generate(plan, Path(out).expanduser(), seed, workers, cluster)
    maker = PartMaker(plan, Path(out).expanduser(), seed, device, only_plans=cluster is not None)
    origin = maker.simulator.origin
    check_variables(plan, origin)
    manifest = Manifest.planned(
        plan, origin, {name: split.rows for name, split in plan.splits.items()}, seed, maker.code
    )
    if kind != "cpu":
        manifest.provenance["device"] = kind

    @contextmanager
    def making_parts(folder: Path) -> Iterator[Iterable[PartRecord]]:
        with (
            working(maker, cluster, threads=workers or available_cores(), folder=folder) as make,
            closing(_with_progress(plan, _every_part(maker, make, Journal(folder)))) as parts,
        ):
            yield parts

    return write_dataset(out, manifest, origin.system, maker.simulator.part_rows, making_parts)


def _every_part(
    maker: PartMaker, make: Callable[[Iterable[PartRecord]], Iterator[PartRecord]], journal: Journal
) -> Iterator[PartRecord]:
    """Check the parts that were made before, and then make the others."""
    made = 0
    for part in make(journal.read(maker.planned())):
        made += 1
        yield part
    yield from journal.adding(make(islice(maker.planned(), made, None)))


def _with_progress(plan: Benchmark, parts: Iterable[PartRecord]) -> Generator[PartRecord, None, None]:
    with progress(f"Generating {plan.name}", sum(split.rows for split in plan.splits.values())) as advance:
        for part in parts:
            yield part
            advance(part.stop - part.first, part.split)
