"""Where each of a task's variables goes: among the parameters, or into a vector of the same length for every row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Task
from locum.fields import count_rows, stack
from locum.geometry import MESH_INPUTS, POINTS, Geometry
from locum.models.pod.features import is_field
from locum.models.pod.morphing.choice import Wishes, choose_common_mesh
from locum.models.pod.morphing.common import CommonMesh, Placement, Remeshed, common_mesh_from
from locum.models.pod.parts import Part, prefixed
from locum.models.pod.subset import unit_scale

LONGEST_VECTOR = 512  # a longer input is a field in one unit, so its entries keep their scales


def small_inputs(task: Task) -> dict[str, tuple[int, ...]]:
    """The inputs that are a number or a short vector."""
    return {
        name: shape for name, shape in task.inputs.items() if len(shape) < 2 and 0 < math.prod(shape) <= LONGEST_VECTOR
    }


def side_by_side(inputs: Fields, shapes: Mapping[str, tuple[int, ...]]) -> ndarray:
    """As `stack` does, but there may be no variables, and they may be on disk."""
    if not shapes:
        return np.empty((count_rows(inputs), 0))
    return stack({name: inputs[name][:] for name in shapes if name in inputs}, shapes, float)


@dataclass(frozen=True, eq=False)
class Layout:
    """A task's variables, sorted by how they are read.

    Attributes:
        scales: For each vector that is reduced as a field, a factor for each entry, since their units may differ.
        coordinates: The input that holds parametric coordinates.
    """

    task: Task
    scales: Mapping[str, ndarray]
    common: CommonMesh | None
    coordinates: str | None

    @classmethod
    def learn(cls, task: Task, inputs: Fields, targets: Fields, rows: ndarray, wishes: Wishes) -> "Layout":
        vectors = {name: np.asarray(inputs[name][rows], float) for name, shape in small_inputs(task).items() if shape}
        scales = {name: _entry_scales(values) for name, values in vectors.items() if is_field(values)}
        if POINTS not in task.inputs:
            return cls(task, scales, None, None)
        return cls(task, scales, *choose_common_mesh(task, inputs, targets, rows, wishes))

    @property
    def parameters(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for name, shape in small_inputs(self.task).items() if name not in self.scales}

    @property
    def fields(self) -> list[str]:
        """The inputs that are reduced. `POINTS` stands for the geometry."""
        others = {*self.parameters, *MESH_INPUTS, self.coordinates} - {POINTS}
        return [name for name in self.task.inputs if name not in others]

    @property
    def is_remeshed(self) -> bool:
        return isinstance(self.common, Remeshed)

    def is_on_mesh(self, name: str) -> bool:
        return name == POINTS or name in self.task.locations

    def place(self, inputs: Fields, row: int) -> Placement | None:
        """Lay a row's mesh on the common one. Raises `Misfit` if that cannot be done."""
        if self.common is None:
            return None
        coordinates = np.asarray(inputs[self.coordinates][row], float) if self.coordinates else None
        return self.common.place(Geometry.of(inputs, row), coordinates)

    def vector(self, fields: Fields, name: str, row: int, placement: Placement | None) -> ndarray:
        """One row of an input field or of an output."""
        if placement and name == POINTS:
            return placement.shape.ravel()
        values = np.asarray(fields[name][row], float)
        if placement and name in self.task.locations:
            return placement.to_common(values.reshape(len(values), -1), self.task.locations[name]).ravel()
        return values.ravel() * self.scales.get(name, 1.0)

    def input_fields(self, inputs: Fields, placements: Sequence[Placement | None]) -> list[ndarray]:
        """Each of `fields`, shaped (row, entry)."""
        return [
            np.array([self.vector(inputs, name, row, placement) for row, placement in enumerate(placements)])
            if self.is_on_mesh(name)
            else stack(inputs, {name: self.task.inputs[name]}, float) * self.scales.get(name, 1.0)
            for name in self.fields
        ]

    def arrays(self) -> dict[str, ndarray]:
        names = list(self.task.inputs)
        arrays = {f"scales/{names.index(name)}": scales for name, scales in self.scales.items()}
        if self.coordinates:
            arrays["coordinates"] = np.array([names.index(self.coordinates)])
        return arrays | (prefixed("mesh", self.common.arrays()) if self.common else {})

    @classmethod
    def from_arrays(cls, task: Task, arrays: Mapping[str, ndarray]) -> "Layout":
        names = list(task.inputs)
        scales = {names[int(number)]: scales for number, scales in Part(arrays, "scales").items()}
        common = common_mesh_from(Part(arrays, "mesh")) if POINTS in task.inputs else None
        return cls(task, scales, common, names[arrays["coordinates"].item()] if "coordinates" in arrays else None)


class Placer:
    """Lays one row after another on the common mesh. A row with the mesh of the one before shares its placement."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._names = layout, [*MESH_INPUTS, *([layout.coordinates] if layout.coordinates else [])]
        self._mesh: dict[str, ndarray] = {}
        self._placement: Placement | None = None

    def __call__(self, inputs: Fields, row: int) -> Placement | None:
        if self._layout.common is None:
            return None
        mesh = {name: np.asarray(inputs[name][row])[None] for name in self._names}
        if not self._mesh or not all(np.array_equal(mesh[name], self._mesh[name]) for name in mesh):
            self._placement, self._mesh = self._layout.place(mesh, 0), mesh
        return self._placement


def _entry_scales(vectors: ndarray) -> ndarray:
    """An entry that never varies keeps a scale, so that another value there is noticed."""
    scales = unit_scale(vectors)
    return np.where(scales > 0, scales, 1 / abs(vectors[0]).clip(1 / scales.max()))
