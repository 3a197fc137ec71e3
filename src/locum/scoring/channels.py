"""The relative L2 error of each channel of a field, such as each component of a velocity."""

import math

import numpy as np
from numpy import ndarray

from locum.contracts import Shapes
from locum.ragged import VARIES
from locum.trust.rowwise import difference, reference_norms, squares_by_channel

MOST_CHANNELS = 9  # as a tensor has; in rows of one size, a longer last axis is taken for a place
EMPTY = 1e-6  # of a row's norm: a channel under it is zero, and its error is divided by the whole row's norm


def channel_count(shape: tuple[int, ...]) -> int:
    if VARIES in shape:
        return abs(math.prod(shape))
    return shape[-1] if len(shape) > 1 and shape[-1] <= MOST_CHANNELS else 1


class Channels:
    def __init__(self, count: int, floor: float) -> None:
        self._floor, self._sums, self._rows = floor, np.zeros(count), 0

    @classmethod
    def of_outputs(cls, shapes: Shapes, floor: float) -> dict[str, "Channels"]:
        """For those that have several."""
        return {name: cls(count, floor) for name, shape in shapes.items() if (count := channel_count(shape)) > 1}

    @np.errstate(all="ignore")
    def add(self, predicted: ndarray, truth: ndarray) -> None:
        errors, sizes = (
            np.sqrt(squares_by_channel(values, len(self._sums))) for values in (difference(predicted, truth), truth)
        )
        whole = reference_norms(truth, self._floor)[:, None]
        self._sums += (errors / np.where(sizes > EMPTY * whole, sizes, whole)).sum(axis=0)
        self._rows += len(truth)

    @property
    def relative_l2(self) -> ndarray:
        return self._sums / self._rows
