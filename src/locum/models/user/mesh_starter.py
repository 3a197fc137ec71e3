"""A starting point on meshes: least squares at each node, from its place and the row's parameters."""

from pathlib import Path
from typing import Any

import numpy as np

from locum.geometry import Geometry


class Model:
    streams = True  # rows are read from disk as they are indexed

    def __init__(self, task: Any, ridge: float = 1e-9) -> None:
        """`task.locations` says of each field whether it lies on points or on cells."""
        self.task, self.ridge = task, ridge

    def features(self, name: str, inputs: Any, row: int) -> np.ndarray:
        """One line for each node or cell of a field, and a single line for any other output."""
        parameters = [np.ravel(inputs[key][row]) for key, shape in self.task.inputs.items() if -1 not in shape]
        line = np.concatenate([[1.0], *parameters])[None]
        if name not in self.task.locations:
            return line
        mesh = Geometry.of(inputs, row)
        places = mesh.points if self.task.locations[name] == "point" else mesh.cell_means(mesh.points)
        return np.kron(np.column_stack([np.ones(len(places)), places]), line)

    def fit(self, inputs: Any, targets: Any, *, val: Any) -> None:
        """`targets[name][row]` is one row's array. `val` is None, or has `inputs` and `targets` of its own."""
        self.weights: dict[str, Any] = {}
        for name in self.task.outputs:
            normal: Any = 0
            right: Any = 0
            for row in range(len(targets[name])):
                x = self.features(name, inputs, row)
                normal, right = normal + x.T @ x, right + x.T @ np.reshape(targets[name][row], (len(x), -1))
            self.weights[name] = np.linalg.solve(normal + self.ridge * np.diag(np.diag(normal) + 1), right)

    def predict(self, inputs: Any) -> dict[str, list[np.ndarray]]:
        """A list with an array for each row serves for any output."""
        rows = range(len(inputs["points"]))
        return {
            name: [(self.features(name, inputs, row) @ self.weights[name]).reshape(shape) for row in rows]
            for name, shape in self.task.outputs.items()
        }

    def save(self, folder: Path) -> None:
        """Optional, as is `load`. With them, `locum train` can keep the model."""
        np.savez(folder / "weights.npz", **self.weights)

    def load(self, folder: Path) -> None:
        self.weights = dict(np.load(folder / "weights.npz"))
