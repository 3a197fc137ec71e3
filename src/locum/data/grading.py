"""Thresholds for a user's own outputs. They follow each output's spread, so that grades do not depend on units."""

from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.data.copying import batches
from locum.ragged import Ragged

GREAT, ACCEPTABLE = 0.02, 0.1  # an error, as a share of what the training mean would get
FLOOR = 1e-3  # under the relative errors, as a share of the smallest spread
SAMPLED_ROWS = 200  # of a variable whose rows differ in size


def default_grading(outputs: Fields) -> dict[str, Any]:
    """The `accuracy` and `floors` of a benchmark, from its training rows."""
    accuracy, spreads = {}, []
    for name, values in outputs.items():
        if isinstance(values, Ragged):
            metric, (spread, scale) = "relative_l2", _spread_of_field(values)
        else:
            metric, spread = "rmse", _spread(values)
            scale = spread
        spreads.append(spread)
        accuracy[name] = {
            "metric": metric,
            "great": float(f"{GREAT * scale:.2g}"),
            "acceptable": float(f"{ACCEPTABLE * scale:.2g}"),
        }
    floor = float(f"{FLOOR * min(spreads):.1g}")
    return {"accuracy": accuracy, "floors": dict.fromkeys(("mape", "mape90", "mape10"), floor)}


def _spread(values: ndarray) -> float:
    """The RMSE of the mean row; for a constant, its size."""
    mean = values.mean(axis=0, dtype=float)
    if all((batch == values[0]).all() for batch in batches(values)):
        return float(np.abs(mean).mean()) or 1.0
    return float(np.sqrt(sum(np.square(batch - mean).sum() for batch in batches(values)) / values.size))


def _spread_of_field(values: Ragged) -> tuple[float, float]:
    """The RMSE of each channel's mean, and that as a share of the field's size.

    The share is near 1 for a field around zero. It is small for one such as 300 ± 2 K, where an error of 2% is useless.
    """
    rows = np.unique(np.linspace(0, len(values) - 1, SAMPLED_ROWS).astype(int))
    rows = rows[values.sizes[rows].prod(axis=1) > 0]
    entries = (values[row : row + 1].values for row in rows)
    moments = np.array([(own.mean(axis=0, dtype=float), own.var(axis=0, dtype=float)) for own in entries])
    if not len(moments):
        return 1.0, 1.0
    means, variances = moments[:, 0], moments[:, 1]
    spread = float(np.sqrt(np.mean(variances.mean(axis=0) + means.var(axis=0))))
    size = float(np.sqrt(np.mean(variances + means**2)))
    return (spread, spread / size) if spread > 1e-12 * size else (size or 1.0, 1.0)
