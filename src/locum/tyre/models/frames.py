"""The frames in which a tyre's outputs change slowly with few features, so that a small basis holds them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Shapes
from locum.tyre.mesh.elements import as_complex, as_vectors
from locum.tyre.mesh.section import Mesh
from locum.tyre.mesh.symmetry import Tread
from locum.tyre.plane.motion import hub_travel, rigid_displacement

SETTLED_ANGLE = 1.0  # radians; by then the start is forgotten
COUNTED_ANGLE = 20.0  # radians; until then, a free hub's lead is under half a turn


def _others(inputs: Fields, *names: str) -> list[ndarray]:
    return [inputs[name] for name in sorted(inputs) if name not in names]


class LoadFrame:
    """A static tyre's shape follows force over modulus, and the square root of that is the width of the contact."""

    def learn(self, inputs: Fields, displacement: ndarray | None) -> dict[str, ndarray]:
        return {}

    def recall(self, learned: Fields) -> None:
        pass

    def count_features(self, inputs: Shapes) -> int:
        return len(inputs) - ("young" in inputs)

    def features(self, inputs: Fields) -> ndarray:
        return np.column_stack([np.sqrt(inputs["force"] / inputs.get("young", 1)), *_others(inputs, "force", "young")])

    def size(self, inputs: Fields, name: str) -> ndarray:
        """[row]: what an output is divided by."""
        load, young = inputs["force"], inputs.get("young", 1)
        if name == "reaction":
            return load
        return np.sqrt(load / young if name == "displacement" else load * young)

    def enter(self, inputs: Fields, name: str, values: ndarray) -> ndarray:
        return values

    leave = enter


class HubFrame:
    """A frame that turns with the rim, and renumbers the nodes so that the same sector is always at the bottom.

    It is told the mesh only. The rim's angular speed, and its drop unless that is an input, are read off the rows.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._tread = mesh, Tread(mesh)

    def learn(self, inputs: Fields, displacement: ndarray) -> dict[str, ndarray]:
        """The rim follows its motion exactly in the mean against each vertex's hat function."""
        mesh, time = self._mesh, inputs["time"]
        means = mesh.rim.load.toarray() / mesh.rim.lengths
        arms, moved = mesh.arms[mesh.rim.nodes] @ means, as_complex(displacement[:, mesh.rim.nodes]) @ means
        turn, travel = np.linalg.lstsq(np.c_[arms, np.ones(len(arms))], moved.T)[0]
        drop = -travel.imag
        # The distance travelled counts the whole turns that the rim's angle hides.
        angle = travel.real / hub_travel(mesh, 1.0, drop).real
        early = abs(angle) <= max(COUNTED_ANGLE, abs(angle[time > 0]).min(initial=np.inf))
        for rows in early, np.ones_like(early):
            angle -= np.angle((1 + turn) * np.exp(1j * angle))
            omega = np.linalg.lstsq(np.c_[time[rows]], angle[rows])[0]
            angle = omega * time
        lead = travel.real - hub_travel(mesh, angle, drop).real
        settled = abs(angle) >= min(SETTLED_ANGLE, np.median(abs(angle)))
        creep = np.linalg.lstsq(self._creep_terms(angle, drop)[settled], lead[settled], rcond=1e-6)[0]
        return {"omega": omega, "drop": drop.mean(keepdims=True), "creep": creep}

    def _creep_terms(self, angle: ndarray, drop: ndarray) -> ndarray:
        """[row, term]. A free hub gains on the rigid motion steadily as it turns, at a rate set by the drop."""
        powers = np.vander(drop / self._mesh.thickness, 3)
        return np.hstack([angle[:, None] * powers, powers])

    def recall(self, learned: Fields) -> None:
        self._omega, self._drop = learned["omega"].item(), learned["drop"].item()
        self._creep = learned.get("creep", np.zeros(6))  # models of format 1 have none

    def _drops(self, inputs: Fields) -> ndarray:
        return np.broadcast_to(inputs.get("drop", self._drop), np.shape(inputs["time"]))

    def count_features(self, inputs: Shapes) -> int:
        return len(inputs) + 1

    def features(self, inputs: Fields) -> ndarray:
        angle = self._omega * inputs["time"]
        return np.column_stack(
            [self._tread.split(angle)[1], abs(angle).clip(0, SETTLED_ANGLE), *_others(inputs, "time")]
        )

    def size(self, inputs: Fields, name: str) -> ndarray:
        return self._drops(inputs).clip(1e-6 * self._mesh.radius)

    def _poses(self, inputs: Fields) -> Iterator[tuple[int, ndarray, complex, Callable[[], ndarray]]]:
        """Each row, with its renumbering, its spin and a way to its rigid motion."""
        angles, drops = self._omega * inputs["time"], self._drops(inputs)
        turns, phases = self._tread.split(angles)
        turns %= self._tread.sectors
        leads = self._creep_terms(angles, drops) @ self._creep

        def rigid(row: int) -> ndarray:
            return rigid_displacement(self._mesh, angles[row], drops[row]) + leads[row]

        for turn in np.unique(turns):
            nodes = self._tread.nodes(turn)
            for row in np.flatnonzero(turns == turn).tolist():
                yield row, nodes, np.exp(-1j * phases[row]), partial(rigid, row)

    def enter(self, inputs: Fields, name: str, values: ndarray) -> ndarray:
        """Bring values into this frame. Like `leave`, it works in place."""
        for row, nodes, spin, rigid in self._poses(inputs):
            if name == "displacement":
                values[row] = as_vectors((as_complex(values[row]) - rigid())[nodes] / spin)
            elif name == "traction":
                values[row] = values[row, self._tread.vertices(nodes)]
        return values

    def leave(self, inputs: Fields, name: str, values: ndarray) -> ndarray:
        for row, nodes, spin, rigid in self._poses(inputs):
            if name == "displacement":
                moved = np.empty(len(nodes), complex)
                moved[nodes] = as_complex(values[row]) * spin
                values[row] = as_vectors(moved + rigid())
            elif name == "traction":
                values[row, self._tread.vertices(nodes)] = values[row].copy()
        return values
