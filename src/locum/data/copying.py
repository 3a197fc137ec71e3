"""Make a dataset from rows that exist already, in memory or in another tool's files."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum._support.folders import PathLike
from locum._support.progress import progress
from locum.benchmark import Benchmark
from locum.contracts import Origin, Variable
from locum.data.arrays import BATCH_BYTES, ArrayFile
from locum.data.dataset import Dataset, Manifest
from locum.data.parts import PartRecord
from locum.data.ragged_files import SIZES, write_ragged
from locum.data.writing import rows_per_block, write_dataset
from locum.errors import LocumError
from locum.fields import largest_row
from locum.ragged import VARIES, Ragged

Source = ndarray | Ragged | ArrayFile  # one variable of one split


def batches(source: Source, rows: int | None = None) -> Iterator[Any]:
    """Go through a source `rows` rows at a time, or by default as many as take little memory."""
    if isinstance(source, ArrayFile):
        return source.batches(rows or max(1, BATCH_BYTES // max(1, source.row_bytes)))
    one: Any = source
    rows = rows or max(1, BATCH_BYTES // max(1, source.dtype.itemsize * largest_row({"": one})))
    return (source[first : first + rows] for first in range(0, len(source), rows))


def check_values(where: object, source: Source, variable: Variable, digest: Any) -> None:
    """Refuse a value that is not finite or would not survive being stored, and add the values to `digest`."""
    first = 0
    for batch in batches(source):
        values = batch.values if isinstance(batch, Ragged) else batch
        with np.errstate(all="ignore"):
            stored = np.ascontiguousarray(values, variable.dtype)
        wrong = ~np.isfinite(stored) if stored.dtype.kind == "f" else stored != values
        if wrong.any():
            at = np.argwhere(wrong)[0]
            row = np.searchsorted(batch.offsets, at[0], "right") - 1 if isinstance(batch, Ragged) else at[0]
            raise LocumError(f"{where} holds {values[tuple(at)]} in row {first + row}. Remove or mend that row.")
        digest.update(stored.reshape(-1).view(np.uint8).data)
        first += len(batch)
    if isinstance(source, Ragged):
        digest.update(source.sizes.tobytes())


def copy_dataset(
    out: PathLike,
    benchmark: Benchmark,
    origin: Origin,
    sources: Mapping[str, Mapping[str, Source]],
    digest: Any,
    *,
    rejected: Mapping[str, Mapping[str, int]] | None = None,
    seed: int | None = None,
) -> Dataset:
    """Store `sources`, by split and variable. `check_values` must have put every one of them into `digest`.

    `rejected` counts the draws that gave no row, by split and reason.
    """
    origin = origin._replace(provenance={**origin.provenance, "imported": digest.hexdigest()[:16]})
    sizes = {split: next(iter(arrays.values())).shape[0] for split, arrays in sources.items()}
    planned = Manifest.planned(benchmark, origin, sizes, seed=seed, code={})
    block_rows = rows_per_block(planned)

    def copy_parts(folder: Path) -> Generator[PartRecord, None, None]:
        with progress("Importing", len(sources) * len(origin.variables)) as advance:
            for split, arrays in sources.items():
                yield PartRecord(split, 0, 0, rejected=(rejected or {}).get(split, {}))
                for name, variable in origin.variables.items():
                    yield from _copy(arrays[name], folder / split / f"{name}.npy", variable, block_rows)
                    advance(1, split)

    return write_dataset(out, planned, origin.system, block_rows, lambda folder: closing(copy_parts(folder)))


def _copy(source: Source, path: Path, variable: Variable, block_rows: int) -> Iterator[PartRecord]:
    split, name = path.parent.name, path.stem
    if VARIES in variable.shape:
        of_values, of_sizes = write_ragged(path, batches(source), variable.dtype)
        yield PartRecord(split, 0, source.shape[0], checksums={name: of_values, f"{SIZES}/{name}": of_sizes})
        return
    target, first = ArrayFile(path), 0
    for batch in batches(source, block_rows):
        yield PartRecord(split, first, first + len(batch), checksums={name: target.write(first, batch)})
        first += len(batch)
