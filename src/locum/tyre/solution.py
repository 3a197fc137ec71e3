"""The result of a batch of tyre problems."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.results import BatchResult
from locum.tyre.materials import Material, corner_stress, peak_stress
from locum.tyre.mesh import Mesh


class Status(IntEnum):
    CONVERGED = 0
    DIVERGED = 1
    INVERTED = 2


class Solution(BatchResult):
    """Outputs by name, one row for each case or step. A row that failed holds NaN.

    displacement [row, node, 2] is at the mesh file's nodes; `field` also has those added to three-node triangles.
    traction [row, vertex, 2] is at `contact_nodes`, reaction [row, 2] is its integral, and max_von_mises [row] is
    computed when first read.
    """

    statuses = Status

    def __init__(
        self, mesh: Mesh, material: Material, field: ndarray, traction: ndarray, status: ndarray, **more: ndarray
    ) -> None:
        self.mesh, self.material, self.field, self.status = mesh, material, field, status
        for values in (field, traction, *more.values()):
            values[~self.converged] = np.nan
        reaction = mesh.contact.lengths @ traction
        self._outputs = {"displacement": field[:, : mesh.file_nodes], "traction": traction, "reaction": reaction} | more

    def __getitem__(self, name: str) -> ndarray:
        if name == "max_von_mises":
            return self._peak_stress
        if name not in self._outputs:
            raise KeyError(f"{name!r} is not an output. This result holds {', '.join(self)}.")
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._outputs, "max_von_mises"])

    def __len__(self) -> int:
        return len(self._outputs) + 1

    @cached_property
    def _peak_stress(self) -> ndarray:
        return peak_stress(self.mesh, self.material, self.field)

    def von_mises(self, row: int) -> ndarray:
        """[cell, corner]: the stress in one row. It is linear in each triangle, and jumps between them."""
        row = range(len(self.status))[row]
        return corner_stress(self.mesh, self.material, self.field, slice(row, row + 1))[0]

    @property
    def contact_nodes(self) -> ndarray:
        return self.mesh.contact.vertices

    @property
    def inverted(self) -> ndarray:
        return self.status == Status.INVERTED
