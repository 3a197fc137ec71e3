"""A starting point: least squares from all inputs to each output. Replace its insides with your own model."""

from pathlib import Path
from typing import Any

import numpy as np


class Model:
    given = "data"  # "wiring" or "physics" would also fill task.system

    def __init__(self, task: Any, ridge: float = 1e-6) -> None:
        """`task.inputs` and `task.outputs` map each name to the shape of one row. `--set ridge=0.1` arrives here."""
        self.task, self.ridge = task, ridge

    @staticmethod
    def unsuited(task: Any) -> str | None:
        """Optional: why it cannot take a task. A shape holds -1 where rows differ in size."""
        is_ragged = any(-1 in shape for shape in (*task.inputs.values(), *task.outputs.values()))
        return "it needs rows of one size; `locum starter --meshes` writes one for meshes" if is_ragged else None

    def features(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        columns = [inputs[name].reshape(len(inputs[name]), -1) for name in self.task.inputs]
        return np.hstack([*columns, np.ones((len(columns[0]), 1))])

    def fit(self, inputs: dict[str, np.ndarray], targets: dict[str, np.ndarray], *, val: Any) -> None:
        """Each array has one row per sample. `val` is None, or has `inputs` and `targets` of its own."""
        x = self.features(inputs)
        normal = x.T @ x + self.ridge * len(x) * np.eye(x.shape[1])
        self.weights: dict[str, Any] = {
            name: np.linalg.solve(normal, x.T @ y.reshape(len(x), -1)) for name, y in targets.items()
        }

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        x = self.features(inputs)
        return {name: (x @ self.weights[name]).reshape(-1, *shape) for name, shape in self.task.outputs.items()}

    def save(self, folder: Path) -> None:
        """Optional, as is `load`. With them, `locum train` can keep the model."""
        np.savez(folder / "weights.npz", **self.weights)

    def load(self, folder: Path) -> None:
        self.weights = dict(np.load(folder / "weights.npz"))
