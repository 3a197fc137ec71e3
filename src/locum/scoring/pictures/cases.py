"""Truth, prediction and error in the median and the worst case of a split."""

from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.data.dataset import Dataset, Split
from locum.fields import take
from locum.geometry import Geometry
from locum.ragged import Ragged
from locum.scorecard import Case, Picture
from locum.scoring.by_row import ByRow, grid_axes
from locum.scoring.pictures.canvas import Canvas, grid_canvas, mesh_canvas
from locum.scoring.pictures.images import packed
from locum.scoring.trivial import Sample

MOST_FIELDS = 4  # the graded ones first
SATURATED = 0.002  # this share of the pixels lies beyond each end of the colours, so that one hot node cannot hide all


def pictured_cases(data: Dataset, split: Split, by_row: ByRow, sample: Sample) -> dict[str, Case]:
    """Cases are ranked by the mean of their fields' relative L2 errors. The median is the closest of the `sample`."""
    names = [
        name for name in by_row.names if data.variables[name].location or grid_axes(data.variables[name].shape) > 1
    ]
    if not names or by_row.worst is None:
        return {}
    names = sorted(names, key=lambda name: name not in data.benchmark.accuracy)[:MOST_FIELDS]
    errors, (numbers, stored, predicted) = by_row.errors, sample.rows()
    ranks = errors.mean(axis=0).argsort(kind="stable").argsort()
    middle = int(abs(ranks[numbers] - len(ranks) // 2).argmin())
    median = int(numbers[middle]), take(stored, slice(middle, middle + 1)), take(predicted, slice(middle, middle + 1))
    cases = {}
    for title, (number, truth, answers) in ("median", median), ("worst", by_row.worst):
        row = number if split.is_solved is None else int(np.flatnonzero(split.is_solved)[number])
        pictures = {n: _picture(data, n, truth, answers, errors[by_row.names.index(n), number]) for n in names}
        case = cases[title] = Case(split=split.name, row=row, pictures={n: one for n, one in pictures.items() if one})
        labels = data.manifest.provenance.get("cases", {}).get(split.name, ())
        if len(labels) == split.rows:
            case["name"] = str(labels[row])
    return cases


@np.errstate(all="ignore")
def _picture(data: Dataset, name: str, stored: Fields, answers: Fields, relative_l2: float) -> Picture | None:
    location, values = data.variables[name].location, stored[name]
    axes = values.sizes.shape[1] if location and isinstance(values, Ragged) else grid_axes(data.variables[name].shape)
    sizes = values[0].shape[:axes]
    if not all(sizes):
        return None
    truth, predicted = (one[name][0].reshape(np.prod(sizes), -1).astype(float) for one in (stored, answers))
    shown = [_one_number(truth), _one_number(predicted), np.linalg.norm(predicted - truth, axis=1)]
    canvas: Canvas
    if location:
        action = np.linalg.norm(truth - np.median(truth, axis=0), axis=1)
        canvas = mesh_canvas(Geometry.of(stored, 0), action, is_on_cells=location == "cell")
    else:
        canvas = grid_canvas(sizes)
    true_image, image, error_image = map(canvas.painted, shown)
    (low, high), (_, highest_error) = _ends(true_image), _ends(error_image)
    picture: Picture = {
        "label": name if truth.shape[1] == 1 else f"|{name}|",
        "size": list(image.shape),
        "frame": canvas.frame,
        "low": low,
        "high": high,
        "highest_error": highest_error,
        "truth": packed(true_image, low, high),
        "predicted": packed(image, low, high),
        "error": packed(error_image, 0, highest_error),
        "relative_l2": relative_l2,
        "largest_error": float(abs(predicted - truth).max()),
    }
    if canvas.light is not None:
        picture["light"] = packed(canvas.light, 0, 1)
    return picture


def _one_number(values: ndarray) -> ndarray:
    """The value itself, or the magnitude of several channels."""
    return values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1)


def _ends(image: ndarray) -> Any:
    seen = image[np.isfinite(image)]
    if not len(seen):
        return 0.0, 0.0
    low, high = np.quantile(seen, [SATURATED, 1 - SATURATED]).tolist()
    return (low, high) if high > low else (float(seen.min()), float(seen.max()))
