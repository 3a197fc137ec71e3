"""One variable's errors, overall and per column, added up batch by batch."""

import math

import numpy as np
from numpy import ndarray

from locum._support.compiled import kernel
from locum.benchmark import Floors
from locum.ragged import Ragged
from locum.scorecard import Metric
from locum.scoring.quantiles import Cuts
from locum.scoring.spread import Spread
from locum.trust import rowwise
from locum.trust.rowwise import entries

# The rows of the sums. TOP_ERROR and TOP_WEIGHT have two each: one for MAPE90, and one for MAPE10.
SQUARED, ABSOLUTE, RELATIVE, TOP_ERROR, TOP_WEIGHT, SUMS = 0, 1, 2, 3, 5, 7


def as_matrices(predicted: ndarray, truth: ndarray) -> tuple[ndarray, ndarray]:
    """Both as (rows, columns), in the one form that kernels are compiled for."""
    dtype = np.result_type(predicted, truth, np.float32)
    shape = len(truth), math.prod(truth.shape[1:])
    first, second = (np.require(values.reshape(shape), dtype, ["C", "W"]) for values in (predicted, truth))
    return first, second


class Errors:
    """Running sums of one variable's errors, for each group of rows and each column."""

    def __init__(self, cuts: Cuts, spread: Spread, floors: Floors, groups: int = 1) -> None:
        self._cuts, self.spread = cuts, spread
        self._floors = np.array([floors.mape90, floors.mape10, floors.mape])
        self.sums = np.zeros((groups, SUMS, cuts.magnitude.shape[1]))
        self.rows, self.summed = np.zeros((2, groups), int)  # the latter counts nodes, where rows differ in size
        self._relative_l2 = np.zeros(groups)
        self._total: ndarray | None = None
        self.not_finite = 0

    def add(self, predicted: ndarray, truth: ndarray, group: int = 0) -> None:
        """In rows of different sizes, a channel is a column and each node counts as a row, but for `relative_l2`."""
        matrices = as_matrices(entries(predicted), entries(truth))
        relative_l2 = _accumulate(*matrices, *self._cuts, self._floors, self.sums[group])
        if isinstance(truth, Ragged):
            relative_l2 = float(rowwise.relative_l2(predicted, truth, self._floors[2]).sum())
        self._relative_l2[group] += relative_l2
        self.rows[group] += len(truth)
        self.summed[group] += len(matrices[0])
        self._total = None
        if not np.isfinite(relative_l2):
            self.not_finite += int(np.count_nonzero(~np.isfinite(matrices[0])))

    @property
    def column_range(self) -> ndarray:
        """What NRMSE divides by."""
        return np.maximum(self.spread.extent, 10 * self._floors[2])

    @np.errstate(all="ignore")
    def metrics(self, without: int | None = None) -> tuple[dict[Metric, float], dict[Metric, ndarray]]:
        """Compute each metric, overall and per column, from all rows or from those outside one group.

        One value that is not finite makes all of its column's metrics infinite.
        A column with no value above the floor has no MAPE90 or MAPE10 (NaN), and is left out of the mean.
        """
        if self._total is None:
            self._total = self.sums.sum(axis=0)
        sums, rows, summed, relative_l2 = self._total, self.rows.sum(), self.summed.sum(), self._relative_l2.sum()
        if without is not None:
            sums, rows = (sums - self.sums[without]).clip(0), rows - self.rows[without]
            summed, relative_l2 = summed - self.summed[without], relative_l2 - self._relative_l2[without]
        mse, mae, mape = sums[SQUARED : RELATIVE + 1] / summed
        mape90, mape10 = sums[TOP_ERROR : TOP_ERROR + 2] / sums[TOP_WEIGHT : TOP_WEIGHT + 2]
        by_column: dict[Metric, ndarray] = {
            "mse": mse,
            "mae": mae,
            "rmse": np.sqrt(mse),
            "nrmse": np.sqrt(mse) / self.column_range,
            "mape": mape,
            "mape90": mape90,
            "mape10": mape10,
        }
        by_column = {name: np.where(np.isfinite(mse), values, np.inf) for name, values in by_column.items()}
        overall = {name: float(np.nansum(values) / (~np.isnan(values)).sum()) for name, values in by_column.items()}
        overall["rmse"] = float(np.sqrt(overall["mse"]))
        overall["relative_l2"] = float(relative_l2 / rows) if np.isfinite(relative_l2) else np.inf
        return overall, by_column


@kernel
def _accumulate(
    predicted: ndarray, truth: ndarray, cuts: ndarray, tie_weights: ndarray, floors: ndarray, sums: ndarray
) -> float:
    """Add these rows to `sums`, and return the sum of their relative L2 errors.

    The loops are kept short so that LLVM turns each into vector instructions.
    """
    columns = truth.shape[1]
    error, size = np.empty(columns), np.empty(columns)
    squared, absolute, relative = sums[SQUARED], sums[ABSOLUTE], sums[RELATIVE]
    relative_l2 = 0.0
    for row in range(len(truth)):
        for k in range(columns):
            error[k], size[k] = abs(np.float64(predicted[row, k]) - truth[row, k]), abs(truth[row, k])
        for k in range(columns):
            squared[k] += error[k] ** 2
            absolute[k] += error[k]
        floor = floors[2]
        for k in range(columns):
            relative[k] += error[k] / (size[k] if size[k] > floor else floor)
        row_error, row_size = 0.0, 0.0
        for k in range(columns):
            row_error += error[k] ** 2
            row_size += size[k] ** 2
        relative_l2 += np.sqrt(row_error / (row_size if row_size > 0 else columns * floor**2))
        for top in range(2):
            errors, weights, cut, tied, floor = (
                sums[TOP_ERROR + top],
                sums[TOP_WEIGHT + top],
                cuts[top],
                tie_weights[top],
                floors[top],
            )
            for k in range(columns):
                rounded = np.float32(size[k])
                weight = ((rounded > cut[k]) + (rounded == cut[k]) * tied[k]) * (size[k] > floor)
                errors[k] += weight * error[k] / (size[k] if size[k] > floor else 1.0)
                weights[k] += weight
    return relative_l2
