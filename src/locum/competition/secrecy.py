"""Divide a dataset into what participants may have and what they may not, and draw rows that nobody can draw again."""

import secrets
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from locum._support.folders import UNFINISHED
from locum._support.progress import progress
from locum.contracts import Part
from locum.data.arrays import ArrayFile, reserve
from locum.data.copying import batches
from locum.data.dataset import STATUS, Dataset, Split, SplitRecord
from locum.data.parts import PartRecord
from locum.data.ragged_files import SIZES, write_ragged
from locum.data.resimulation import simulator_for
from locum.data.writing import rows_per_block, write_dataset
from locum.errors import LocumError
from locum.fields import ragged_names
from locum.ragged import VARIES
from locum.scoring.grades import JUDGED
from locum.trust.rowwise import entries

COMPARED_ROWS = 64  # of each hidden split, to see whether the seed changes them


def secret_seed() -> int:
    """A seed that is too long to be guessed. It must be stored nowhere."""
    return secrets.randbits(128)


def hidden_splits(data: Dataset) -> list[str]:
    hidden = [split for split in JUDGED if split in data and data[split].solved_rows]
    if not hidden or "train" not in data:
        raise LocumError(f"A competition needs a train split, and test or ood. {data.folder} lacks one.")
    return hidden


def check_secret(data: Dataset, redrawn: Dataset) -> None:
    """Refuse a benchmark whose hidden rows do not change with the seed, since anyone can make those."""
    if data.manifest.seed is None:
        return
    for split in hidden_splits(redrawn):
        before, now = (each[split].first_batch(data.benchmark.inputs, COMPARED_ROWS) for each in (data, redrawn))
        if all(np.array_equal(entries(before[name]), entries(now[name])) for name in before):
            raise LocumError(
                f"The {split} rows of {data.benchmark.name} are the same for every seed, so anyone can make them and "
                f"their answers. Have the benchmark draw an input from a range, under splits.{split}.sampling."
            )


def with_secret_rows(data: Dataset, folder: Path) -> Dataset:
    """Copy a dataset's solved rows to `folder`, with the hidden splits drawn anew. A folder that has them is reused.

    Rows that no seed made, such as imported ones, are kept: locum cannot make them again.
    """
    if folder.exists():
        return Dataset(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    for leftover in folder.parent.glob(f"{UNFINISHED}-*"):
        shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f"{UNFINISHED}-") as scratch:
        owners = dict.fromkeys(data, data)
        if data.manifest.seed is not None:
            drawn = _draw_hidden(data, Path(scratch, "drawn"))
            owners |= dict.fromkeys(drawn, drawn)
        _copy_solved(data, owners, Path(scratch, "whole")).folder.rename(folder)
    return Dataset(folder)


def copy_without_seed(data: Dataset, splits: Iterable[str], folder: Path) -> Dataset:
    """A dataset of the solved rows of some splits, from which the other splits cannot be made again."""
    return _copy_solved(data, dict.fromkeys(splits, data), folder)


def copy_inputs(data: Dataset, splits: Iterable[str], folder: Path) -> None:
    """Copy the inputs of the solved rows to `<split>/<variable>.npy` in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    for split in (data[name] for name in splits):
        for name in data.benchmark.inputs:
            variable, path, first = data.variables[name], folder / split.name / f"{name}.npy", 0
            if VARIES in variable.shape:
                write_ragged(path, batches(split.streamed([name])[name]), variable.dtype)
                continue
            target = reserve(path, (split.solved_rows, *variable.shape), variable.dtype)
            for batch in split.batches({name: split.files[name]}):
                target.write(first, batch[name])
                first += len(batch[name])


def _draw_hidden(data: Dataset, folder: Path) -> Dataset:
    try:
        simulator = simulator_for(data, "cpu", "Generate the dataset again.")
    except LocumError as error:
        raise LocumError(f"A competition draws its own test rows, and cannot. {error}") from error
    seed = secret_seed()
    sizes = {name: data[name].rows for name in hidden_splits(data)}
    return _write(
        folder,
        data,
        data.variables,
        sizes,
        simulator.part_rows,
        lambda name, rows: simulator.make_part(name, rows, seed),
    )


def _copy_solved(data: Dataset, owners: Mapping[str, Dataset], folder: Path) -> Dataset:
    """Write a dataset like `data`. Each split holds the solved rows of that split in its owner."""
    names = [name for name in data.variables if name != STATUS]
    splits: dict[str, Split] = {name: owner[name] for name, owner in owners.items() if owner[name].solved_rows}
    solved = {name: split.streamed(names) for name, split in splits.items()}
    records: dict[str, SplitRecord] = {
        name: record
        for owner in owners.values()
        for name, record in owner.manifest.splits.items()
        if owners.get(name) is owner
    }

    def read_part(split: str, rows: range) -> Part:
        fields = {name: values[rows.start : rows.stop] for name, values in solved[split].items()}
        return Part(fields, records[split].rejected if rows.start == 0 else {})

    sizes = {name: split.solved_rows for name, split in splits.items()}
    return _write(folder, data, names, sizes, rows_per_block(data.manifest), read_part, solved)


def _write(
    folder: Path,
    like: Dataset,
    names: Iterable[str],
    sizes: Mapping[str, int],
    part_rows: int,
    make_part: Callable[[str, range], Part],
    stored: Mapping[str, Mapping[str, Any]] | None = None,
) -> Dataset:
    """Write a dataset that has the benchmark and the system of `like`, and no seed.

    Variables whose rows differ in size are copied whole, from the splits in `stored`.
    """
    variables = {name: like.variables[name] for name in names}
    ragged = ragged_names({name: variable.shape for name, variable in variables.items()})
    splits = {name: SplitRecord(rows=rows) for name, rows in sizes.items()}
    planned = like.manifest.model_copy(
        update={"complete": False, "seed": None, "checksums": None, "variables": variables, "splits": splits}
    )

    def write_parts(folder: Path) -> Generator[PartRecord, None, None]:
        with progress("Preparing the competition's rows", sum(sizes.values())) as advance:
            for split, size in sizes.items():
                files = {name: ArrayFile(folder / split / f"{name}.npy") for name in variables if name not in ragged}
                for name in ragged if stored else ():
                    parts = batches(stored[split][name])  # type: ignore[index]
                    of_values, of_sizes = write_ragged(folder / split / f"{name}.npy", parts, variables[name].dtype)
                    yield PartRecord(split, 0, size, checksums={name: of_values, f"{SIZES}/{name}": of_sizes})
                for first in range(0, size, part_rows):
                    rows = range(first, min(first + part_rows, size))
                    part = make_part(split, rows)
                    checksums = {name: file.write(first, part.fields[name]) for name, file in files.items()}
                    yield PartRecord(split, first, rows.stop, rejected=part.rejected, checksums=checksums)
                    advance(len(rows), split)

    return write_dataset(folder, planned, like.system, part_rows, lambda folder: closing(write_parts(folder)))
