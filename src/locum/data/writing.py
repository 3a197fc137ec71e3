"""Write a dataset, wherever its rows come from: reuse what is there, reserve the files, and record the checksums."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from locum._support.folders import PathLike, claim, replacing
from locum._support.reuse.checksums import checksum
from locum._support.reuse.rule import differences, set_aside, why_stale
from locum.benchmark import Benchmark, find_use_case, parse_benchmark
from locum.contracts import Origin
from locum.data.arrays import BATCH_BYTES, ArrayFile, reserve
from locum.data.checked import Checksums, combined
from locum.data.dataset import KIND, MANIFEST, Dataset, Manifest, SplitRecord
from locum.data.identity import recipe_of
from locum.data.parts import JOURNAL, PartRecord
from locum.errors import LocumError, listed, unknown
from locum.ragged import VARIES


def write_dataset(
    out: PathLike,
    planned: Manifest,
    system: Any,
    block_rows: int,
    making_parts: Callable[[Path], AbstractContextManager[Iterable[PartRecord]]],
) -> Dataset:
    """Write the planned dataset to `out`, unless it is there already.

    `making_parts(folder)` is entered before anything is written, so it may still refuse. It gives an iterable that
    writes the rows as it is gone through: each array's in order, `block_rows` at a time.
    """
    with claim(out, KIND) as folder:
        if not _is_finished(folder, planned):
            with making_parts(folder) as parts:
                begin(folder, planned, system)
                splits, checksums = _add_up(planned, parts)
            finish(folder, planned.model_copy(update={"splits": splits}), block_rows, checksums)
        (folder / JOURNAL).unlink(missing_ok=True)
    return Dataset(folder)


def _add_up(planned: Manifest, parts: Iterable[PartRecord]) -> tuple[dict[str, SplitRecord], dict[str, int]]:
    """Combine the parts' records into each split's record and each array's checksum."""
    checksums: dict[str, int] = {}
    rejected: dict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        rejected[part.split].update(part.rejected)
        for name, part_checksum in part.checksums.items():
            key = f"{part.split}/{name}"
            checksums[key] = combined([part_checksum], checksums.get(key, 0))
    splits: dict[str, SplitRecord] = {
        name: SplitRecord(rows=split.rows, rejected=dict(sorted(rejected[name].items())))
        for name, split in planned.splits.items()
    }
    return splits, checksums


def check_variables(benchmark: Benchmark, origin: Origin) -> None:
    for name in (*benchmark.inputs, *benchmark.outputs):
        if name not in origin.variables:
            raise unknown("variable", name, origin.variables)


def _is_finished(folder: Path, planned: Manifest) -> bool:
    """Whether the folder holds this dataset already, which then takes the planned grading.

    It must not hold one of another recipe. One that other code made, whole or not, is set aside.
    """
    if not (folder / MANIFEST).exists():
        return False
    stored = Manifest.read(folder)
    _check_same(folder, _asked_for(stored), _asked_for(planned))
    if reason := why_stale(stored.made_by, (planned.made_by or {})["code"]):
        _check_room(folder, planned)
        names = [*stored.splits, JOURNAL, find_use_case(planned.benchmark["use_case"]).system_file, MANIFEST]
        what = "the dataset" if stored.complete else "the unfinished dataset"
        set_aside(folder, [folder / name for name in names], f"{what} in {folder}", reason)
        return False
    _check_same(folder, _found(stored, stored.complete), _found(planned, stored.complete))
    if stored.complete:
        Dataset(folder).verify()
        regraded = {"benchmark": planned.benchmark | recipe_of(stored.benchmark), "notes": planned.notes}
        if stored.model_copy(update=regraded) != stored:
            stored.model_copy(update=regraded).write(folder)
    return stored.complete


def _asked_for(manifest: Manifest) -> dict[str, Any]:
    """Its recipe as it reads today, so that a setting which was added since has its default."""
    benchmark = manifest.benchmark
    with suppress(LocumError):
        benchmark = parse_benchmark(benchmark, MANIFEST).model_dump(mode="json")
    rows = {name: split.rows for name, split in manifest.splits.items()}
    return recipe_of(benchmark) | {"seed": manifest.seed, "rows": rows, "imported": manifest.provenance.get("imported")}


def _found(manifest: Manifest, is_complete: bool) -> dict[str, Any]:
    """What the recipe's input files held. Devices differ in the last bits, so they do not share a dataset's making."""
    found = manifest.model_dump(mode="json", include={"provenance", "variables"})
    device = found["provenance"].pop("device", "cpu")
    return found | {"device": None if is_complete else device}


def _check_same(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    if changes := list(differences(stored, asked)):
        raise LocumError(
            f"{folder} holds a dataset with other settings: {listed(changes, 3)}. "
            "Nothing was written. Give another folder, or delete that one."
        )


def _row_bytes(manifest: Manifest) -> int:
    """Of the variables whose rows have one size."""
    even = [v for v in manifest.variables.values() if VARIES not in v.shape]
    return sum(np.dtype(v.dtype).itemsize * int(np.prod(v.shape)) for v in even)


def rows_per_block(manifest: Manifest) -> int:
    """How many rows share a checksum, where no simulator decides that."""
    return max(1, BATCH_BYTES // max(1, _row_bytes(manifest)))


def _check_room(folder: Path, planned: Manifest) -> None:
    needed = _row_bytes(planned) * sum(split.rows for split in planned.splits.values())
    if needed > (free := shutil.disk_usage(folder).free):
        raise LocumError(
            f"The dataset needs {needed / 1e9:,.2f} GB, and {folder} has {free / 1e9:,.2f} GB free. "
            "Free some space, or ask for fewer rows."
        )


def begin(folder: Path, planned: Manifest, system: Any) -> dict[str, dict[str, ArrayFile]]:
    """Write the manifest and the system, and reserve each split's files. Those of ragged variables grow instead."""
    if not (folder / MANIFEST).exists():
        _check_room(folder, planned)
    planned.write(folder)
    use_case = find_use_case(planned.benchmark["use_case"])
    with replacing(folder / use_case.system_file) as unfinished:
        use_case.save_system(system, unfinished)
    return {
        name: {
            key: reserve(folder / name / f"{key}.npy", (split.rows, *v.shape), v.dtype)
            for key, v in planned.variables.items()
            if VARIES not in v.shape
        }
        for name, split in planned.splits.items()
    }


def finish(folder: Path, manifest: Manifest, block_rows: int, arrays: Mapping[str, int]) -> None:
    """Mark the dataset complete, with the checksums of its `arrays` and its system."""
    system = checksum([folder / find_use_case(manifest.benchmark["use_case"]).system_file])
    checksums = Checksums(block_rows=block_rows, arrays=dict(arrays), system=system)
    manifest.model_copy(update={"complete": True, "checksums": checksums}).write(folder)
