"""Predictions for a split, from a model or from files, checked before they are believed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from locum.contracts import Fields, Predictor, Shapes
from locum.data.arrays import by_variable, find_arrays
from locum.data.dataset import Dataset, Split
from locum.data.ragged_files import open_array
from locum.errors import LocumError, listed, unknown
from locum.fields import count_rows
from locum.models.answers import checked, wrong_shape
from locum.scorecard import ModelInfo, Speed
from locum.trust.rowwise import check_row_sizes

Batches = Iterator[tuple[Fields, Fields]]  # everything stored for some rows, and their predictions


def output_shapes(data: Dataset) -> Shapes:
    return {name: data.variables[name].shape for name in data.benchmark.outputs}


class Predictions(NamedTuple):
    """A folder of `<split>/<variable>.npy`."""

    folder: Path
    names: Mapping[str, str] = {}  # of files that are not named for their variable: theirs -> ours
    about: ModelInfo | None = None  # the model, and its speed, if they were seen while it predicted
    speed: Speed | None = None

    def paths(self) -> dict[str, dict[str, Path]]:
        """Find each split's files, by the name of their variable."""
        found = find_arrays(self.folder)
        names = {theirs.lower(): ours for theirs, ours in self.names.items()}
        present = {name for paths in found.values() for name in paths}
        if missing := names.keys() - present:
            raise unknown("file to rename:", min(missing), sorted(present))
        return {
            split: paths | {names[name]: paths[name] for name in names if name in paths}
            for split, paths in found.items()
        }


def from_model(model: Predictor, data: Dataset, split: Split) -> Batches:
    """Predict a split in batches. The model gets copies of the inputs, and nothing else."""
    for stored in split.batches():
        inputs = {name: stored[name].copy() for name in data.benchmark.inputs}
        yield stored, checked_against(model.predict(inputs), output_shapes(data), stored)


def checked_against(predicted: Any, shapes: Shapes, stored: Fields) -> Fields:
    """Check an answer for these rows, whose sizes it must have."""
    outputs = checked(predicted, shapes, count_rows(stored))
    for name, values in outputs.items():
        check_row_sizes(f"The predicted {name!r}", values, stored[name])
    return outputs


def from_files(paths: Mapping[str, Path], data: Dataset, split: Split) -> Batches:
    shapes = output_shapes(data)
    files = {name: open_array(path) for name, path in by_variable(paths, shapes).items()}
    if not files:
        raise LocumError(
            f"{next(iter(paths.values())).parent} holds none of {listed(shapes, 12)}. "
            "Name each file for its variable, or use --rename."
        )
    for name, file in files.items():
        if file.shape != (split.rows, *shapes[name]):
            raise wrong_shape(file.path, file.shape, (split.rows, *shapes[name]))
    for stored, predicted in zip(split.batches(), split.batches(files), strict=True):
        yield stored, checked_against(predicted, shapes, stored)
