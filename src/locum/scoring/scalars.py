"""Outputs with one number a row: whether a model puts the rows in the right order, and pairs for a parity plot."""

import math

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, Shapes
from locum.scorecard import Parity

KEPT_NUMBERS, LEAST_KEPT_ROWS = 2**18, 5000  # a larger split is ranked on evenly spaced rows
PLOTTED_ROWS, PLOTTED_OUTPUTS = 200, 12


class Scalars:
    def __init__(self, shapes: Shapes, rows: int) -> None:
        self.names = [name for name, shape in shapes.items() if shape in ((), (1,))]
        self._step = math.ceil(rows / max(LEAST_KEPT_ROWS, KEPT_NUMBERS // max(1, len(self.names))))
        self._seen = 0
        self._parts: list[ndarray] = []  # (2, names, rows): the truth and the prediction
        self._groups: list[ndarray] = []

    def add(self, stored: Fields, predicted: Fields, groups: ndarray) -> None:
        if self.names:
            rows = slice(-self._seen % self._step, None, self._step)
            self._parts.append(
                np.array([[one[name][rows].ravel() for name in self.names] for one in (stored, predicted)])
            )
            self._groups.append(groups[rows])
        self._seen += len(groups)

    def _pairs(self, name: str) -> ndarray:
        return np.hstack([part[:, self.names.index(name)] for part in self._parts])

    def spearman(self, name: str, without: int | None = None) -> float:
        """Of all rows, or of those outside one group."""
        truth, predicted = self._pairs(name)[:, np.concatenate(self._groups) != without]
        return spearman(truth, predicted)

    def parity(self) -> dict[str, Parity]:
        found = {}
        for name in self.names[:PLOTTED_OUTPUTS]:
            pairs = self._pairs(name)
            rows = np.linspace(0, pairs.shape[1] - 1, PLOTTED_ROWS).astype(int)
            truth, predicted = pairs[:, np.union1d(rows, abs(pairs[1] - pairs[0]).argmax())].tolist()
            found[name] = Parity(truth=truth, predicted=predicted)
        return found


def spearman(truth: ndarray, predicted: ndarray) -> float:
    """It is NaN if the truth never varies, 0 if the prediction never does, and -1 if that is not finite."""
    true_ranks, ranks = _centred_ranks(truth), _centred_ranks(predicted)
    if not true_ranks.any():
        return math.nan
    if not np.isfinite(predicted).all():
        return -1.0
    return float(true_ranks @ ranks / math.sqrt((true_ranks @ true_ranks) * (ranks @ ranks))) if ranks.any() else 0.0


def _centred_ranks(values: ndarray) -> ndarray:
    """Equal values share the mean of their ranks."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - len(values) / 2)[place]
