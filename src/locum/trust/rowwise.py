"""Each row's error, whether or not the rows differ in size."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError
from locum.ragged import Ragged


def entries(values: Any) -> ndarray:
    """An array as it is, and a `Ragged` as all of its nodes, cells or pixels end to end."""
    return values.values if isinstance(values, Ragged) else values


def entry_counts(values: Any) -> ndarray:
    """How many numbers each row holds."""
    if isinstance(values, Ragged):
        return np.diff(values.offsets) * abs(math.prod(values.shape[1:]))
    return np.full(len(values), math.prod(values.shape[1:]))


def check_row_sizes(what: str, predicted: Any, truth: Any) -> None:
    """Refuse an answer that does not have a value for each of the truth's nodes, cells or pixels."""
    if isinstance(truth, Ragged) and len(wrong := np.flatnonzero((predicted.sizes != truth.sizes).any(axis=1))):
        found, expected = (" × ".join(map(str, values.sizes[wrong[0]])) for values in (predicted, truth))
        raise LocumError(
            f"{what} has a row of {found} values, where {expected} are expected. "
            "Give each row a value for each of its own points, cells or pixels."
        )


@np.errstate(all="ignore")
def difference(predicted: Any, truth: Any, dtype: Any = None) -> Any:
    if not isinstance(truth, Ragged):
        return np.subtract(predicted, truth, dtype=dtype)
    check_row_sizes("The answer", predicted, truth)
    return Ragged(np.subtract(predicted.values, truth.values, dtype=dtype), truth.sizes)


def squares_by_channel(values: Any, channels: int = 1) -> ndarray:
    """(rows, channels): sums of squares, where the channels are the last numbers of a row's shape."""
    if isinstance(values, Ragged):
        rows = (row.reshape(-1, channels) for row in values)
        return np.array([np.einsum("ij,ij->j", row, row, dtype=float) for row in rows]).reshape(-1, channels)
    grouped = values.reshape(len(values), -1, channels)
    return np.einsum("ijk,ijk->ik", grouped, grouped, dtype=float)


def norms(values: Any) -> ndarray:
    """Each row's L2 norm."""
    return np.sqrt(squares_by_channel(values)[:, 0])


def root_mean_squares(values: Any) -> ndarray:
    return norms(values) / np.sqrt(entry_counts(values).clip(1))


def reference_norms(truth: Any, floor: float) -> ndarray:
    """What a relative L2 error divides by. A row of zeros counts as one in which every value is `floor`."""
    sizes = norms(truth)
    return np.where(sizes > 0, sizes, floor * np.sqrt(entry_counts(truth).clip(1)))


def relative_l2(predicted: Any, truth: Any, floor: float) -> ndarray:
    """Each row's ‖error‖₂ / ‖truth‖₂."""
    return norms(difference(predicted, truth, float)) / reference_norms(truth, floor)
