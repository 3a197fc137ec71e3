"""Start, or take up again, the writing of a dataset."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from locum.benchmark import Benchmark, find_use_case
from locum.contracts import Origin
from locum.data.arrays import ArrayFile, reserve
from locum.data.dataset import MANIFEST, Manifest
from locum.errors import LocumError, listed, unknown
from locum.folders import replacing

_NOT_ABOUT_ROWS: Any = {
    "complete": True,
    "benchmark": {"models", "model_settings"},
    "splits": {"__all__": {"rejected"}},
}


def check_variables(benchmark: Benchmark, origin: Origin) -> None:
    for name in (*benchmark.inputs, *benchmark.outputs):
        if name not in origin.variables:
            raise unknown("variable", name, origin.variables)


def is_finished(folder: Path, planned: Manifest) -> bool:
    """Whether the folder holds this dataset already. It must not hold another."""
    if not (folder / MANIFEST).exists():
        return False
    stored = Manifest.read(folder)
    before, now = (manifest.model_dump(mode="json", exclude=_NOT_ABOUT_ROWS) for manifest in (stored, planned))
    for own in before, now:  # devices differ in the last bits, so they may share a whole dataset but not its making
        device = own["provenance"].pop("device", "cpu")
        own["device"] = None if stored.complete else device
    changes = list(_differences(before, now))
    if changes:
        raise LocumError(
            f"{folder} holds a dataset with other settings: {listed(changes, 3)}. "
            "Nothing was written. Give another folder, or delete that one."
        )
    return stored.complete


def begin(folder: Path, planned: Manifest, system: Any) -> dict[str, dict[str, ArrayFile]]:
    """Write the manifest and the system, and reserve each split's files."""
    if not (folder / MANIFEST).exists():
        row_bytes = sum(np.dtype(v.dtype).itemsize * int(np.prod(v.shape)) for v in planned.variables.values())
        needed, free = row_bytes * sum(split.rows for split in planned.splits.values()), shutil.disk_usage(folder).free
        if needed > free:
            raise LocumError(
                f"The dataset needs {needed / 1e9:,.2f} GB, and {folder} has {free / 1e9:,.2f} GB free. "
                "Free some space, or ask for fewer rows."
            )
    planned.write(folder)
    use_case = find_use_case(planned.benchmark["use_case"])
    with replacing(folder / use_case.system_file) as unfinished:
        use_case.save_system(system, unfinished)
    return {
        name: {
            key: reserve(folder / name / f"{key}.npy", (split.rows, *v.shape), v.dtype)
            for key, v in planned.variables.items()
        }
        for name, split in planned.splits.items()
    }


def _differences(stored: Any, asked: Any, key: str = "") -> Iterator[str]:
    if isinstance(stored, Mapping) and isinstance(asked, Mapping):
        for name in {**stored, **asked}:
            yield from _differences(stored.get(name), asked.get(name), f"{key}.{name}")
    elif stored != asked:
        yield f"{key.lstrip('.').removeprefix('benchmark.')} is {stored!s:.40}, not {asked!s:.40}"
