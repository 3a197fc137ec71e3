"""Export a dataset as Parquet: a file for each split, and a dataset card that Hugging Face's `datasets` reads."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from locum._support.folders import replacing, write_text
from locum.contracts import Variable
from locum.data.dataset import Dataset, Split
from locum.ragged import VARIES, Ragged


def nested_column(rows: np.ndarray | Ragged) -> pa.Array:
    """A variable as one column, with a list for each axis of a row. It has a fixed size unless that axis varies."""
    if isinstance(rows, Ragged):
        nested = nested_column(rows.values)
        for axis in reversed(range(rows.sizes.shape[1])):
            lengths = np.repeat(rows.sizes[:, axis], rows.sizes[:, :axis].prod(axis=1))
            nested = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), nested)
        return nested
    nested = pa.array(rows.reshape(-1))
    for size in reversed(rows.shape[1:]):
        nested = pa.FixedSizeListArray.from_arrays(nested, size)
    return nested


def _column(name: str, variable: Variable) -> pa.Field:
    kind = pa.from_numpy_dtype(np.dtype(variable.dtype))
    for size in reversed(variable.shape):
        kind = pa.list_(kind) if size == VARIES else pa.list_(kind, size)
    place = {"location": variable.location} if variable.location else {}
    return pa.field(name, kind, metadata={"unit": variable.unit, **place})


def write_splits(
    data: Dataset, splits: list[Split], names: list[str], folder: Path, advance: Callable[..., None]
) -> None:
    """Write the solved rows of these splits and variables, the system, and the card."""
    schema = pa.schema(_column(name, data.variables[name]) for name in names)
    for split in splits:
        with (
            replacing(folder / f"{split.name}.parquet") as unfinished,
            pq.ParquetWriter(unfinished, schema, compression="zstd", use_dictionary=False) as writer,
        ):
            for batch in split.batches():
                writer.write_batch(pa.record_batch([nested_column(batch[name]) for name in names], schema=schema))
                advance(len(names) * len(batch[names[0]]), split.name)
    shutil.copyfile(data.folder / data.use_case.system_file, folder / data.use_case.system_file)
    write_text(folder / "README.md", _dataset_card(data, splits, names))


def _dataset_card(data: Dataset, splits: list[Split], names: list[str]) -> str:
    """Describe the export in Markdown. The seed is left out, so that sharing some splits hides the others."""
    benchmark = data.benchmark
    roles = dict.fromkeys(benchmark.inputs, "input") | dict.fromkeys(benchmark.outputs, "output")
    columns = []
    for name in names:
        variable, role = data.variables[name], roles.get(name, "not for models")
        varying = f"{variable.location}s" if variable.location else "varies"
        shape = " × ".join(varying if size == VARIES else str(size) for size in variable.shape) or "one value"
        columns.append(f"| {_text(name)} | {role} | {shape} | {variable.dtype} | {_text(variable.unit)} |")
    lines = [
        "---",
        f"pretty_name: {json.dumps(benchmark.name)}",
        "task_categories: [tabular-regression]",
        "tags: [physics, simulation, surrogate-model]",
        "configs:",
        "- config_name: default",
        "  data_files:",
        *(f"  - {{split: {split.name}, path: {split.name}.parquet}}" for split in splits),
        "---",
        f"\n# {_text(benchmark.name)}\n",
        f"{_text(benchmark.description)} Exported by locum from dataset `{data.id}`.".strip(),
        f"`{data.use_case.system_file}` describes the system.",
        "\n| Split | Rows |\n|---|---|",
        *(f"| `{split.name}` | {split.solved_rows:,} |" for split in splits),
        "\n| Column | Role | Shape of a row | Type | Unit |\n|---|---|---|---|---|",
        *columns,
        "",
        *(f"- {_text(note)}" for note in data.manifest.notes),
    ]
    return "\n".join(lines).rstrip() + "\n"


def _text(text: str) -> str:
    """Users' text, on one line and with no markup but code."""
    return re.sub(r"[\\*\[\]<>|#&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
