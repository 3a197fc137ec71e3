"""Choose among fitted models by their errors on `val`."""

from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Examples, Shapes
from locum.fields import batch_slices, copy_fields, count_rows, take
from locum.models.answers import checked
from locum.trust.rowwise import difference, root_mean_squares

MOST_ROWS, MOST_NUMBERS = 2000, 2**25  # of `val` that are compared
UNANSWERED = 10.0  # the error of a row that has no finite answer
CLEARLY_BETTER = 0.9  # a second model slows every answer, so it takes over an output only with this share of the error


def errors_on(model: Any, outputs: Shapes, val: Examples) -> ndarray:
    """(outputs, rows): each row's RMSE, as a share of the size of that output over all rows."""
    errors, sizes = [], []
    for rows in batch_slices({**val.inputs, **val.targets}):
        inputs, truth = (copy_fields(take(fields, rows)) for fields in val)
        predicted = checked(model.predict(inputs), outputs, count_rows(truth))
        errors.append([root_mean_squares(difference(predicted[name], truth[name], float)) for name in outputs])
        sizes.append([root_mean_squares(truth[name]) for name in outputs])
    size = np.hstack(sizes).mean(axis=1, keepdims=True)
    return np.nan_to_num(np.hstack(errors) / np.where(size > 0, size, 1), nan=UNANSWERED).clip(1e-12, UNANSWERED)


def chosen(errors: ndarray) -> ndarray:
    """From mean errors shaped (models, outputs), the number of the model for each output."""
    overall = np.log(errors).mean(axis=1).argmin()
    return np.where(errors.min(axis=0) < CLEARLY_BETTER * errors[overall], errors.argmin(axis=0), overall)


def optimism(errors: ndarray) -> ndarray:
    """For each output, by what factor choosing on these rows flatters the errors on them: at least 1.

    `errors` is shaped (models, outputs, rows). Each row is answered by the models that the other rows would choose.
    """
    total, outputs = errors.sum(axis=2), np.arange(errors.shape[1])
    if errors.shape[2] < 2:
        return np.ones(len(outputs))
    fair = sum(errors[chosen((total - row).clip(1e-12)), outputs, k] for k, row in enumerate(errors.transpose(2, 0, 1)))
    return np.maximum(fair / total[chosen(total), outputs], 1)
