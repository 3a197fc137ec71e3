"""All that can be known of a row's error without its truth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, RowFindings
from locum.trust.familiarity import Familiarity
from locum.trust.scans import largest_magnitudes

RowChecker = Callable[[Fields, Fields], RowFindings]


class Signals(NamedTuple):
    """Each array has one entry a row, along its last axis but for `place`."""

    place: list[ndarray]
    names: list[str]  # of the `levels`, as reasons for doubt
    levels: ndarray  # (levels, rows): distances from training, residuals of laws, and the model's own uncertainty
    count_names: list[str]
    counts: ndarray  # (counts, rows)
    sizes: ndarray  # (outputs, rows): the largest magnitude in each answer
    is_new_combination: ndarray
    is_solvable: ndarray

    def features(self, floors: ndarray) -> ndarray:
        """The estimator's inputs. Errors tend to grow as powers of levels and sizes, so it gets their logarithms."""
        logarithms = np.log(np.concatenate([self.levels, self.sizes]) + floors[:, None], dtype=np.float32)
        return np.concatenate([*self.place, logarithms.T, self.counts.T], axis=1, dtype=np.float32)

    def of_rows(self, rows: ndarray) -> "Signals":
        chosen = {name: getattr(self, name)[..., rows] for name in _BY_ROW}
        return self._replace(place=[matrix[rows] for matrix in self.place], **chosen)


_BY_ROW = ("levels", "counts", "sizes", "is_new_combination", "is_solvable")


def joined(parts: list[Signals]) -> Signals:
    place = [np.concatenate(matrices) for matrices in zip(*(part.place for part in parts), strict=True)]
    by_row: dict = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in _BY_ROW}
    return parts[0]._replace(place=place, **by_row)


def unsure_of(name: str) -> str:
    return f"the model is unsure of {name}"


def read_signals(
    familiarity: Familiarity, checker: RowChecker | None, inputs: Fields, predicted: Fields, uncertainty: Fields
) -> Signals:
    place, levels, counts, is_new = familiarity.standing(inputs)
    is_solvable = np.ones(len(is_new), bool)
    if checker:
        is_solvable, residuals = checker(inputs, predicted)
        levels |= {f"the residual of {name} is unusually large": values for name, values in residuals.items()}
    levels |= {unsure_of(name): largest_magnitudes(values) for name, values in uncertainty.items()}

    def table(lines: list[ndarray]) -> ndarray:
        return np.array(lines, float).reshape(len(lines), len(is_new))

    sizes = table([largest_magnitudes(values) for values in predicted.values()])
    return Signals(
        place, [*levels], table([*levels.values()]), [*counts], table([*counts.values()]), sizes, is_new, is_solvable
    )
