"""Export a dataset's solved rows, a batch at a time: to LIPS's layout, or to Parquet with a dataset card."""

from pathlib import Path
from pkgutil import resolve_name

from locum._support.folders import PathLike, claim, read_record, write_record
from locum._support.progress import progress
from locum.data.dataset import STATUS, Dataset, open_dataset
from locum.errors import LocumError, unknown
from locum.fields import ragged_names

KIND, FORMAT, RECORD = "export", 1, "export.json"
# By name, so that only the one in use is imported.
WRITERS = {"lips": "locum.lips.exporting:write_splits", "parquet": "locum.data.parquet:write_splits"}


def export(data: PathLike | Dataset, out: PathLike, *, to: str = "parquet") -> Path:
    """Write a dataset's solved rows for other tools, and return the folder.

    Args:
        data: A dataset, or its folder.
        out: A new or empty folder.
        to: "parquet", for a file a split and a dataset card, or "lips", for LIPS's layout.
    """
    dataset, layout = open_dataset(data), to.lower()
    if layout not in WRITERS:
        raise unknown("layout", to, WRITERS)
    splits = [split for split in dataset.values() if split.solved_rows]
    names = [name for name in dataset.variables if name != STATUS]
    if layout == "lips" and (uneven := ragged_names({name: dataset.variables[name].shape for name in names})):
        raise LocumError(f"The rows of {uneven[0]!r} differ in size, and LIPS's layout has one. Export to parquet.")
    about = {"data": dataset.id, "layout": layout}
    with claim(out, KIND, RECORD) as folder:
        if (folder / RECORD).exists() and not about.items() <= read_record(folder / RECORD, KIND, FORMAT).items():
            raise LocumError(f"{folder} holds another export. Nothing was written. Give a new or empty folder.")
        write_record(folder / RECORD, KIND, FORMAT, about | {"complete": False})
        with progress("Exporting", len(names) * sum(split.solved_rows for split in splits)) as advance:
            resolve_name(WRITERS[layout])(dataset, splits, names, folder, advance)
        write_record(folder / RECORD, KIND, FORMAT, about | {"complete": True})
    return folder
