"""The model itself: its settings, its training from end to end, and its answers."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import ndarray
from pydantic import Field

from locum._support.settings import Settings, validated
from locum.contracts import Examples, Fields, Task
from locum.errors import LocumError, listed, unknown
from locum.fields import concatenate, count_rows, largest_row, ragged_names, take
from locum.geometry import CELL_TYPES, MESH_INPUTS, POINTS, Geometry
from locum.models.pod.basis import principal_axes
from locum.models.pod.features import Features, learn_features
from locum.models.pod.fitting import Method, fit_regression, trial_fit
from locum.models.pod.layout import Layout, side_by_side, small_inputs
from locum.models.pod.morphing.cells import Misfit
from locum.models.pod.morphing.common import Placement
from locum.models.pod.output import Output
from locum.models.pod.parts import Part, prefixed
from locum.models.pod.kernel import FAMILIES, Family
from locum.models.pod.snapshots import Placer, Snapshots, read_snapshots
from locum.models.pod.subset import MOST_ROWS, spread_out
from locum.models.weights import Weights, save_weights
from locum.ragged import Ragged

ROWS_AT_ONCE, NUMBERS_AT_ONCE = 1024, 2**23
READING_SHARE = 0.5  # of the time budget


class Batch(NamedTuple):
    """Some rows to answer. Those that are not `is_usable` have no placement, and features of zero."""

    rows: slice
    inputs: Fields
    placements: list[Placement | None]
    is_usable: ndarray
    features: ndarray
    strangeness: ndarray


class Pod:
    """Morphs each row onto a common mesh, reduces its fields to modes, and regresses those by Gaussian processes."""

    streams = True
    usually_searched = ("modes", "kernel")

    class Settings(Settings):
        modes: int = Field(80, gt=0, le=2000)  # at most, for each output
        cutoff: float = Field(1e-7, ge=0, lt=1)  # modes weaker than this share of the first are left out
        kernel: Literal["auto", "cubic", "matern", "gaussian"] = "auto"
        plain: bool = False  # one kernel for all of an output's modes, and no logarithms or sizes
        strays: float = Field(0.03, ge=0, le=0.2)  # the largest share of rows that may be set aside
        rows: int | None = Field(None, ge=2, le=10_000)  # at most; by default 400 to 2,500, by the number of inputs
        coordinates: str | None = None  # an input field of parametric coordinates; by default, any that is found
        refinements: int | None = Field(None, ge=0, le=3)  # how often the common mesh's edges are halved
        seconds: float | None = Field(None, gt=0)

    def __init__(self, task: Task, **settings: Any) -> None:
        self.task, self.settings = task, validated(self.Settings, settings, "the settings of pod")
        if reason := self.unsuited(task):
            raise LocumError(f"pod cannot take this dataset: {reason}.")
        at_points = [name for name in task.inputs if task.locations.get(name) == "point" and name != POINTS]
        vectors = [name for name in at_points if task.inputs[name][1:] in ((1,), (2,), (3,))]
        if self.settings.coordinates not in (None, *vectors):
            raise unknown("input field of coordinates", self.settings.coordinates, vectors)

    @staticmethod
    def unsuited(task: Task) -> str | None:
        on_mesh = {*MESH_INPUTS, *task.locations} if POINTS in task.inputs else set()
        if others := [name for name in ragged_names({**task.inputs, **task.outputs}) if name not in on_mesh]:
            return f"the rows of {others[0]!r} differ in size, and are on no mesh"
        return None

    @property
    def parameter_count(self) -> int:
        groups = [group for output in self._outputs.values() for group in output.regression.groups]
        return sum(output.modes.size for output in self._outputs.values()) + sum(group.weights.size for group in groups)

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        settings, start, budget = self.settings, time.monotonic(), self.settings.seconds or np.inf
        inputs, targets = (
            {name: inputs[name] for name in self.task.inputs},
            {name: targets[name] for name in self.task.outputs},
        )
        rows = self._chosen_rows(inputs)
        self._layout = layout = Layout.learn(
            self.task, inputs, targets, rows, settings.coordinates, settings.refinements
        )
        snapshots = read_snapshots(layout, inputs, targets, rows, settings.modes, start + READING_SHARE * budget)
        self._rows = rows = snapshots.rows
        families: tuple[Family, ...] = FAMILIES[::-1] if settings.kernel == "auto" else (settings.kernel,)
        method = Method(settings.modes, settings.cutoff, families, settings.plain, settings.strays)

        def with_share_of_time(parts: int) -> Method:
            return replace(method, deadline=time.monotonic() + (start + 0.8 * budget - time.monotonic()) / parts)

        parameters = side_by_side(
            {name: values[rows] for name, values in inputs.items() if name in layout.parameters} or {"": rows},
            layout.parameters,
        )
        count = len(snapshots.outputs)
        self._features, points = learn_features(
            parameters, snapshots.fields, _summary(snapshots), with_share_of_time(count + 2)
        )
        varied = self._features.varied(parameters)
        can_be_logged = np.zeros(points.shape[1], bool)
        can_be_logged[: varied.shape[1]] = (varied.min(axis=0) > 0) & (varied.max(axis=0) > 1.5 * varied.min(axis=0))
        self._outputs, self.strays = {}, {}
        for done, (name, (values, basis)) in enumerate(snapshots.outputs.items()):
            fit = fit_regression(points, can_be_logged, values, with_share_of_time(count - done))
            self._outputs[name], self.strays[name] = Output.of(fit, basis), sorted(rows[fit.strays].tolist())
        self._nodes = None
        if snapshots.nodes and not self._features.uses_fields:
            self._nodes = Output.of(
                trial_fit(points, snapshots.nodes.coordinates, with_share_of_time(1)), snapshots.nodes.modes
            )
        self._report(count_rows(inputs))

    def _chosen_rows(self, inputs: Fields) -> ndarray:
        """The rows to learn from, in an order whose every beginning is well spread."""
        shapes = small_inputs(self.task)
        points = side_by_side({name: inputs[name][:] for name in shapes} or inputs, shapes)
        if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
            raise LocumError(f"The inputs of training row {bad[0]} hold NaN or infinity. Correct or remove it.")
        rng, has_fields = np.random.default_rng(self.task.seed), len(shapes) < len(self.task.inputs)
        most = self.settings.rows or (MOST_ROWS[-1] if has_fields else None)
        if points.shape[1] > 10:  # where the furthest rows are only the oddest
            return rng.permutation(len(points))[: most or MOST_ROWS[-1]]
        return spread_out(points, rng, most)

    def _report(self, available: int) -> None:
        log = logging.getLogger("locum")
        if len(self._rows) < available:
            log.info("pod learns from %s of the %s training rows.", f"{len(self._rows):,}", f"{available:,}")
        if names := [name for name, rows in self.strays.items() if rows]:
            log.warning(
                "pod set aside the training rows %s (from 0) for %s, since their neighbours contradict them. "
                "Check that those runs converged. To keep every row, set strays=0.",
                listed(sorted({row for name in names for row in self.strays[name]}), 10),
                listed(names),
            )

    def predict(self, inputs: Fields, factors: Fields | None = None) -> Fields:
        """A row whose mesh does not fit, or whose inputs are not finite, gets NaN. `factors` multiply each row."""
        parts = []
        for batch in self._batches(inputs, is_checked=False):
            amplitudes = {name: output.regression(batch.features) for name, output in self._outputs.items()}
            for name, values in (factors or {}).items():
                amplitudes[name] *= values[batch.rows, None]
            parts.append(self._answers(batch, amplitudes))
        return parts[0] if len(parts) == 1 else concatenate(parts)

    def uncertainty(self, inputs: Fields) -> Fields:
        """The expected root mean square of each row's error. It is infinite where the model has no answer."""
        outputs = self._outputs.items()
        parts = [
            {
                name: output.per_entry(output.regression.deviations(batch.features)) * batch.strangeness
                for name, output in outputs
            }
            for batch in self._batches(inputs, is_checked=True)
        ]
        return concatenate(parts)

    def left_out(self, inputs: Fields, rows: ndarray) -> tuple[Fields, Fields] | None:
        """`predict` and `uncertainty` for the training rows with these numbers, as if each had not been trained on."""
        if "time" in self.task.inputs:  # the other snapshots of its trajectory would give a row away
            return None
        places = np.full(max(self._rows.max(), np.max(rows)) + 1, -1)
        places[self._rows] = np.arange(len(self._rows))
        answers, doubts = [], []
        for batch in self._batches(inputs, is_checked=False):
            at, amplitudes, deviations = places[rows[batch.rows]], {}, {}
            for name, output in self._outputs.items():
                amplitudes[name], deviation = output.left_out[at], output.left_out_deviations[at]
                if (is_unseen := at < 0).any():
                    amplitudes[name][is_unseen] = output.regression(batch.features[is_unseen])
                    deviation[is_unseen] = output.regression.deviations(batch.features[is_unseen])
                deviations[name] = output.per_entry(deviation)
            answers.append(self._answers(batch, amplitudes))
            doubts.append(deviations)
        return concatenate(answers), concatenate(doubts)

    def meshes(self, inputs: Fields) -> list[Geometry]:
        """For designs that have no mesh yet: the common mesh, morphed to the shape that their parameters give."""
        layout = self._layout
        if layout.common is None or self._nodes is None:
            raise LocumError("This model cannot tell a design's geometry from its parameters. Give each design's mesh.")
        features = self._features(side_by_side(inputs, layout.parameters), [])
        mesh, nodes = layout.common.mesh, self._nodes.vectors(self._nodes.regression(features))
        return [replace(mesh, points=points.reshape(mesh.points.shape).astype(mesh.points.dtype)) for points in nodes]

    def _batches(self, inputs: Fields, *, is_checked: bool) -> Iterator[Batch]:
        """Only a batch that `is_checked` has its strangeness, for which all its input fields are read."""
        layout, placer, misfits = self._layout, Placer(self._layout), {}
        if missing := [name for name in self.task.inputs if name not in inputs]:
            raise LocumError(f"The input {missing[0]!r} is missing. Give it one row per sample.")
        inputs = {name: inputs[name] for name in self.task.inputs}
        widest = max(largest_row(inputs), sum(output.modes.shape[1] for output in self._outputs.values()))
        step = int(np.clip(NUMBERS_AT_ONCE // widest, 1, ROWS_AT_ONCE))
        for first in range(0, count_rows(inputs), step):
            given = take(inputs, slice(first, first + step))
            parameters = side_by_side(given, layout.parameters)
            is_usable = np.isfinite(parameters).all(axis=1)
            placements: list[Placement | None] = [None] * len(parameters)
            for row in np.flatnonzero(is_usable).tolist() if layout.common else ():
                try:
                    placements[row] = placer(given, row)
                except Misfit as error:
                    is_usable[row], misfits[first + row] = False, error
            usable, fields = np.flatnonzero(is_usable), []
            features = np.zeros((len(parameters), next(iter(self._outputs.values())).regression.points.shape[1]))
            strangeness = np.full(len(parameters), np.inf)
            if len(usable):
                if is_checked or self._features.uses_fields:
                    fields = layout.input_fields(take(given, usable), [placements[row] for row in usable])
                features[usable] = self._features(parameters[usable], fields)
                if is_checked:
                    strangeness[usable] = self._features.strangeness(parameters[usable], fields)
            is_usable &= np.isfinite(features).all(axis=1)
            features[~is_usable], strangeness[~is_usable | np.isnan(strangeness)] = 0, np.inf
            yield Batch(slice(first, first + step), given, placements, is_usable, features, strangeness)
        if misfits and not is_checked:
            logging.getLogger("locum").warning(
                "pod has no answer for the rows %s (from 0), whose meshes do not fit. For the first, %s.",
                listed(misfits),
                next(iter(misfits.values())),
            )

    def _answers(self, batch: Batch, amplitudes: Fields) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        for name, shape in self.task.outputs.items():
            vectors = self._outputs[name].vectors(amplitudes[name])
            vectors[~batch.is_usable] = np.nan
            if name not in self.task.locations:
                answers[name] = vectors.reshape(-1, *shape)
                continue
            location, rows = self.task.locations[name], []
            for row, (vector, placement) in enumerate(zip(vectors, batch.placements, strict=True)):
                if placement:
                    values = placement.from_common(vector.reshape(-1, math.prod(shape[1:])), location)
                    rows.append(values.astype(vectors.dtype, copy=False).reshape(-1, *shape[1:]))
                else:
                    count = len(batch.inputs[POINTS if location == "point" else CELL_TYPES][row])
                    rows.append(np.full((count, *shape[1:]), np.nan, vectors.dtype))
            answers[name] = Ragged.of(rows)
        return answers

    def arrays(self) -> dict[str, ndarray]:
        """All that it learned."""
        arrays = prefixed("layout", self._layout.arrays()) | prefixed("features", self._features.arrays())
        for number, output in enumerate(self._outputs.values()):
            arrays |= prefixed(f"output{number}", output.arrays())
        return arrays | (prefixed("nodes", self._nodes.arrays()) if self._nodes else {}) | {"rows": self._rows}

    def adopt(self, arrays: Mapping[str, ndarray]) -> None:
        """The inverse of `arrays`."""
        self._rows, self._layout = arrays["rows"], Layout.from_arrays(self.task, Part(arrays, "layout"))
        self._features = Features.from_arrays(Part(arrays, "features"))
        outputs = enumerate(self.task.outputs)
        self._outputs = {name: Output.from_arrays(Part(arrays, f"output{number}")) for number, name in outputs}
        self._nodes = Output.from_arrays(Part(arrays, "nodes")) if "nodes/modes" in arrays else None

    def save(self, folder: Path) -> None:
        save_weights(folder, self.arrays())

    def load(self, folder: Path) -> None:
        self.adopt(Weights(folder))


def _summary(snapshots: Snapshots) -> ndarray:
    """The leading modes of all outputs side by side, each output with the same weight."""
    columns = []
    for values, _ in snapshots.outputs.values():
        mean, axes = principal_axes(values, 6, 0)
        columns.append((values - mean) @ axes.T / (np.linalg.norm(values - mean) or 1.0))
    return np.hstack([*columns, np.zeros((len(snapshots.rows), 1))])
