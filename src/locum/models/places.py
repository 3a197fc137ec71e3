"""Where the values of a field lie, so that fields on different meshes or grids can be compared."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Task
from locum.errors import LocumError
from locum.geometry import CELL_TYPES, POINTS, Geometry
from locum.ragged import VARIES, Ragged

STEADY_BOX = 0.02  # meshes whose bounding boxes differ by less than this share are taken to stand in one frame


class UnknownSize(LocumError):
    """Nothing in a row's inputs says how large its output is."""


def sizes_of(task: Task, name: str, inputs: Fields) -> ndarray:
    """The sizes that a ragged output has in these rows: its mesh's, or those of an input with as many axes."""
    axes = task.outputs[name].count(VARIES)
    like = [other for other, shape in task.inputs.items() if shape.count(VARIES) == axes]
    if name in task.locations:
        like = [POINTS if task.locations[name] == "point" else CELL_TYPES]
    if not like:
        raise UnknownSize(f"No input tells the size of {name!r} in a row. Give each row its mesh, or an input field.")
    values: Any = inputs[like[0]]
    return values.sizes


class Places(NamedTuple):
    """Gives coordinates to a field's values. A grid fills the unit box, and so does a mesh if `is_boxed`."""

    task: Task
    is_boxed: bool

    @classmethod
    def fitted(cls, task: Task, inputs: Fields) -> "Places":
        if not task.locations:
            return cls(task, is_boxed=False)
        boxes = np.array([(points.min(axis=0), points.max(axis=0)) for points in inputs[POINTS]], float)
        return cls(task, bool((boxes.std(axis=0) > STEADY_BOX * (boxes[:, 1] - boxes[:, 0]).mean(axis=0)).any()))

    def of(self, name: str, inputs: Fields, row: int, sizes: ndarray) -> ndarray:
        """(entries, coordinates), for the field `name` in a row where it has these `sizes`."""
        if name not in self.task.locations:
            return (np.indices(sizes.tolist()).reshape(len(sizes), -1).T + 0.5) / sizes
        points = places = np.asarray(inputs[POINTS][row], float)
        if self.task.locations[name] == "cell":
            places = Geometry.of(inputs, row).cell_means(points)
        if self.is_boxed:
            extent = np.ptp(points, axis=0)
            return (places - points.min(axis=0)) / np.where(extent > 0, extent, 1)
        return places

    def moved(self, fields: Mapping[str, Any], source: Fields, target: Fields) -> dict[str, Ragged]:
        """Fields of the rows `source`, on the meshes or grids of as many rows `target`."""
        moved: dict[str, Ragged] = {}
        for names in alike(self.task, fields):
            sizes, known = sizes_of(self.task, names[0], target), fields[names[0]].sizes
            rows = [
                nearest_values(
                    [fields[name][row : row + 1].values for name in names],
                    self.of(names[0], source, row, known[row]),
                    self.of(names[0], target, row, own),
                )
                for row, own in enumerate(sizes)
            ]
            moved |= {name: Ragged(np.concatenate([row[k] for row in rows]), sizes) for k, name in enumerate(names)}
        return moved


def alike(task: Task, names: Iterable[str]) -> list[list[str]]:
    """Group fields that lie at the same places, so that those are searched once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        groups.setdefault((task.locations[name],) if name in task.locations else ("grid", name), []).append(name)
    return list(groups.values())


def nearest_values(fields: Sequence[ndarray], places: ndarray, wanted: ndarray) -> list[ndarray]:
    """Each field's values at the places that lie nearest to the `wanted` ones. With no place at all they are zero."""
    from scipy.spatial import KDTree

    if not len(places):
        return [np.zeros((len(wanted), *values.shape[1:]), values.dtype) for values in fields]
    if np.array_equal(places, wanted):
        return [values.copy() for values in fields]
    nearest = KDTree(places, balanced_tree=False).query(wanted)[1]
    return [values[nearest] for values in fields]
