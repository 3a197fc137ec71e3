"""The model `fno`: from rows to the network's tensors and back, at any resolution."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import groupby
from typing import Annotated, Any

import numpy as np
import torch
from numpy import ndarray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from locum.contracts import Examples, Fields, Task
from locum.errors import LocumError, missing_extra
from locum.fields import count_rows
from locum.geometry import POINTS
from locum.models.inputs import checked_inputs
from locum.models.torch.feeds import Batch, Encoded, GroupedFeed, KeptRows, on_device
from locum.models.torch.fno.axes import Spacing, resampled, spacing_of
from locum.models.torch.fno.layout import SHORTEST_AXIS, Layout, Shape
from locum.models.torch.fno.network import Network, Widths
from locum.models.torch.fno.symmetries import Symmetry, applied, candidates, is_shown
from locum.models.torch.operators import KEPT_BYTES, Answer, Operator, OperatorSettings, field_loss, scalar_loss
from locum.ragged import VARIES

POINTS_AT_ONCE = 2**16
VALIDATED_ROWS, JUDGED_ROWS = 200, 64  # at most; the latter show the spacings and the symmetries
TRIAL = 0.15  # the share of training that comes before the test for symmetries
MOST_VIEWS = 4  # symmetric copies of a row, whose answers are averaged


class FourierOperator(Operator):
    network: Network

    class Settings(OperatorSettings):
        width: Annotated[int, Field(gt=0, le=1024)] | None = None  # else 64, 20 or 16, in 1, 2 or 3 dimensions
        modes: Annotated[int, Field(gt=1, le=1024)] | None = None  # along each axis; else 32, 12 or 8
        depth: Annotated[int, Field(gt=0, le=32)] = 4
        symmetries: bool = True
        batch_size: PositiveInt = 8
        learning_rate: PositiveFloat = 2e-2
        weight_decay: NonNegativeFloat = 0.05

    @staticmethod
    def unsuited(task: Task) -> str | None:
        layout = Layout.of(task)
        if POINTS in task.inputs and VARIES in task.inputs[POINTS]:
            return "its rows are meshes, and not regular grids"
        if layout is None:
            return f"its fields do not share one regular grid, of at least {SHORTEST_AXIS} points an axis"
        if not layout.first_axis.keys() & task.inputs.keys() and any(VARIES in s for s in task.outputs.values()):
            return "its grids differ in size, and no input is a field that tells a row's size"
        return None

    def __init__(self, task: Task, **settings: Any) -> None:
        super().__init__(task, **settings)
        if find_spec("neuralop") is None:
            raise missing_extra("The model 'fno'", "fno")
        layout = Layout.of(task)
        if layout is None or self.unsuited(task):
            raise LocumError(f"fno cannot take this dataset: {self.unsuited(task)}.")
        self.layout = layout
        self.field_inputs = [name for name in task.inputs if name in layout.first_axis]
        self.field_outputs = [name for name in task.outputs if name in layout.first_axis]
        self.scalar_inputs = [name for name in task.inputs if name not in layout.first_axis]
        self.scalar_outputs = [name for name in task.outputs if name not in layout.first_axis]

    @property
    def resolutions(self) -> list[Shape]:
        """Those that it was trained at."""
        return [tuple(resolution) for resolution in self.statistics["resolutions"].tolist()]

    @property
    def spacings(self) -> list[Spacing]:
        return [Spacing(spacing) for spacing in self.statistics["spacings"].tolist()]

    @property
    def symmetries(self) -> dict[int, Symmetry]:
        """Those that the rows showed, by the place of each one's flag."""
        chosen = self.network.chosen.tolist()
        return {slot: rivals[chosen[slot]] for slot, rivals in enumerate(self._candidates) if chosen[slot] >= 0}

    def build(self) -> Network:
        self._channels = {name: self.channels([name]) for name in self.layout.first_axis}
        self._candidates = candidates(self.resolutions, self._channels)
        inputs = Widths(self.channels(self.field_inputs), self.channels(self.scalar_inputs))
        outputs = Widths(self.channels(self.field_outputs), self.channels(self.scalar_outputs))
        return Network(inputs, outputs, self.spacings, np.max(self.resolutions, axis=0).tolist(), self.settings)

    def matrix(self, name: str, values: ndarray) -> ndarray:
        values = np.asarray(values)
        return self.layout.matrix(name, values) if name in self.layout.first_axis else values.reshape(1, -1)

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        started = self.clock()
        self._measure({**inputs, **targets})
        self._build_seeded()
        train = self._feed({**inputs, **targets})
        held_out = self._feed({**val.inputs, **val.targets}, VALIDATED_ROWS) if val else None
        if not self.settings.symmetries:
            self.optimise(train, held_out, started)
            return
        if not (self.task.checkpoint and self.task.checkpoint.exists()):  # which holds what the trial found
            self.optimise(train, None, started, TRIAL, is_trial=True)
            self._find_symmetries(held_out or train)
        self.optimise(train, held_out, started, 1 - TRIAL)

    def _measure(self, fields: Fields) -> None:
        groups = self._by_resolution(fields, range(count_rows(fields)))
        statistics = {"resolutions": np.array(sorted(groups))}
        for name in self.layout.first_axis:
            others = {self.layout.other_axes(name, shape) for shape in _shapes(fields[name])}
            if len(others) > 1:
                raise LocumError(f"The rows of {name!r} differ in their numbers of time steps or channels.")
            statistics[f"other_axes.{name}"] = np.array(others.pop(), np.int64)
        self.statistics = statistics | self.measure_channels(fields, [*self.task.inputs, *self.task.outputs])
        resolution, rows = max(groups.items(), key=lambda group: len(group[1]))
        names = self.field_outputs or self.field_inputs
        sample = np.stack([self._on_grid(fields, names, row, resolution) for row in _spread(rows, JUDGED_ROWS)])
        self.statistics["spacings"] = np.array([spacing_of(sample, axis) for axis in range(len(resolution))])

    def _resolutions_of(self, fields: Fields) -> list[Shape]:
        """Each row's."""
        names = [name for name in self.layout.first_axis if name in fields]
        if not names:
            return self.resolutions[:1] * count_rows(fields)
        first, *others = ([self.layout.resolution(name, shape) for shape in _shapes(fields[name])] for name in names)
        for name, resolutions in zip(names[1:], others, strict=True):
            if resolutions != first:
                raise LocumError(f"{name!r} and {names[0]!r} differ in resolution. A row's fields must share one grid.")
        return first

    def _by_resolution(self, fields: Fields, rows: Sequence[int]) -> dict[Shape, list[int]]:
        resolutions, groups = self._resolutions_of(fields), defaultdict(list)
        for row in rows:
            groups[resolutions[row]].append(row)
        return groups

    def _on_grid(self, fields: Fields, names: Sequence[str], row: int, resolution: Shape) -> ndarray:
        matrix = self.scaled(fields, names, row, math.prod(resolution))
        return matrix.reshape(*resolution, matrix.shape[1])

    def _nearest_trained(self, resolution: Shape) -> Shape:
        return min(self.resolutions, key=lambda trained: abs(np.log(np.divide(trained, resolution))).sum())

    def _feed(self, fields: Fields, most_rows: int | None = None) -> GroupedFeed:
        resolutions, rows = self._resolutions_of(fields), range(count_rows(fields))

        def encode(row: int) -> Encoded:
            given, truth = (
                self._on_grid(fields, names, row, resolutions[row]) for names in (self.field_inputs, self.field_outputs)
            )
            scalars, true_scalars = (self.scaled(fields, n, row)[0] for n in (self.scalar_inputs, self.scalar_outputs))
            return given, scalars, truth, true_scalars

        kept = KeptRows(encode, KEPT_BYTES)

        def batch_of(rows: ndarray, rng: np.random.Generator) -> Encoded:
            given, scalars, truth, true_scalars = map(np.stack, zip(*(kept[row] for row in rows), strict=True))
            trained = self._nearest_trained(given.shape[1:-1])
            given, truth = (resampled(on_grid, trained, self.spacings) for on_grid in (given, truth))
            view = rng.integers(0, 2, 2 * self.layout.dimensions) * (most_rows is None)
            return given, scalars, truth, true_scalars, view

        groups = self._by_resolution(fields, _spread(rows, most_rows or len(rows)))
        return GroupedFeed(list(map(np.array, groups.values())), batch_of, self.device, _rows_at_once(groups))

    def _seen(self, view: Sequence[int]) -> tuple[list[Symmetry], Tensor]:
        """The symmetries that a view applies, and their flags. It has a 0 or a 1 for each list of rivals."""
        used = {slot: symmetry for slot, symmetry in self.symmetries.items() if view[slot]}
        return list(used.values()), torch.tensor([float(slot in used) for slot in range(len(view))], device=self.device)

    def _changed(self, symmetries: Sequence[Symmetry], fields: Tensor, names: Sequence[str]) -> Tensor:
        return applied(symmetries, fields, [self._channels[name] for name in names])

    def loss(self, batch: Batch) -> Tensor:
        return self._loss_under(*self._seen(batch[-1].tolist()), batch)

    def _loss_under(self, symmetries: Sequence[Symmetry], flags: Tensor, batch: Batch) -> Tensor:
        given, scalars, truth, true_scalars, _ = batch
        on_grid, whole = self.network(self._changed(symmetries, given, self.field_inputs), scalars, flags)
        loss = scalar_loss(whole, true_scalars) if whole else scalars.new_zeros(())
        if on_grid is None:
            return loss
        truth = self._changed(symmetries, truth, self.field_outputs)
        return field_loss([part.flatten(1, -2) for part in on_grid], truth.flatten(1, -2)) + loss / 4

    @torch.no_grad()
    def _find_symmetries(self, feed: GroupedFeed) -> None:
        batch = next(feed.batches(JUDGED_ROWS, np.random.default_rng(self.task.seed)))
        _, flags = self._seen([0] * len(batch[-1]))
        plain = self._loss_under([], flags, batch)
        for slot, rivals in enumerate(self._candidates):
            losses = torch.stack([self._loss_under([symmetry], flags, batch) for symmetry in rivals])
            if is_shown(losses.min().item(), plain.item()):
                self.network.chosen[slot] = losses.argmin()

    def checked(self, inputs: Fields) -> Fields:
        """A field may come at any resolution, even if all rows had one in training."""
        shapes = dict(self.task.inputs)
        for name in inputs.keys() & self.field_inputs:
            given, first = tuple(getattr(inputs[name], "shape", ()))[1:], self.layout.first_axis[name]
            if len(given) == len(shapes[name]) and VARIES not in given:
                grid = slice(first, first + self.layout.dimensions)
                shapes[name] = shapes[name][: grid.start] + given[grid] + shapes[name][grid.stop :]
        return checked_inputs(inputs, shapes)

    def answers(self, inputs: Fields) -> Iterator[dict[str, Answer]]:
        for resolution, run in groupby(enumerate(self._resolutions_of(inputs)), key=lambda row: row[1]):
            rows, step = [row for row, _ in run], _rows_at_once([self._nearest_trained(resolution), resolution])
            for first in range(0, len(rows), step):
                yield from self._answers_at(inputs, rows[first : first + step], resolution)

    def _answers_at(self, inputs: Fields, rows: Sequence[int], resolution: Shape) -> Iterator[dict[str, Answer]]:
        """The network runs at the nearest resolution that it was trained at, since it errs more at any other."""
        given = np.stack([self._on_grid(inputs, self.field_inputs, row, resolution) for row in rows])
        scalars = np.concatenate([self.scaled(inputs, self.scalar_inputs, row) for row in rows])
        given = resampled(given, self._nearest_trained(resolution), self.spacings)
        on_grid, whole = self._averaged(*on_device((given, scalars), self.device))
        if on_grid:
            on_grid = resampled(on_grid[0], resolution, self.spacings), on_grid[1]
        for index in range(len(rows)):
            answers: dict[str, Answer] = {}
            for names, parts in (self.field_outputs, on_grid), (self.scalar_outputs, whole):
                if parts:
                    answers |= self.unscaled(names, *(part[index].reshape(-1, part.shape[-1]) for part in parts))
            yield {
                name: Answer(self._row(name, values, resolution), doubt) for name, (values, doubt) in answers.items()
            }

    def _row(self, name: str, matrix: ndarray, resolution: Shape) -> ndarray:
        if name in self.scalar_outputs:
            return matrix.reshape(self.task.outputs[name])
        return self.layout.row(name, matrix, resolution, tuple(self.statistics[f"other_axes.{name}"]))

    @torch.inference_mode()
    def _averaged(self, given: Tensor, scalars: Tensor) -> list[tuple[ndarray, ndarray] | None]:
        """The fields and the scalars, averaged over symmetric views. The views' spread adds to the expected errors."""
        on_grid, whole = [], []
        for view in self._views():
            symmetries, flags = self._seen(view)
            fields, numbers = self.network(self._changed(symmetries, given, self.field_inputs), scalars, flags)
            if fields:
                values, errors = fields[0], fields[1].exp()
                on_grid.append([self._changed(symmetries[::-1], part, self.field_outputs) for part in (values, errors)])
            if numbers:
                whole.append([numbers[0], numbers[1].exp()])
        return [_mean_and_error(views) if views else None for views in (on_grid, whole)]

    def _views(self) -> list[list[int]]:
        """Combinations of the symmetries, in which each is applied in half."""
        views = np.zeros((min(MOST_VIEWS, 2 ** len(self.symmetries)), 2 * self.layout.dimensions), int)
        for place, slot in enumerate(self.symmetries):
            pattern = place % (len(views) - 1) + 1
            views[:, slot] = np.bitwise_count(np.arange(len(views)) & pattern) % 2
        return views.tolist()


def _mean_and_error(views: Sequence[Sequence[Tensor]]) -> tuple[ndarray, ndarray]:
    values, errors = (torch.stack(parts) for parts in zip(*views, strict=True))
    mean = values.mean(0)
    return mean.cpu().numpy(), (errors.abs() + (values - mean).abs()).mean(0).cpu().numpy()


def _shapes(variable: Any) -> list[Shape]:
    """The shape of each row, without reading any."""
    shape = variable.shape[1:]
    if VARIES not in shape:
        return [shape] * len(variable)
    return [(*sizes, *shape[len(sizes) :]) for sizes in variable.sizes.tolist()]


def _spread(rows: Sequence[int], most: int) -> Sequence[int]:
    return rows[:: math.ceil(len(rows) / most)]


def _rows_at_once(resolutions: Iterable[Shape]) -> int:
    return max(1, POINTS_AT_ONCE // max(map(math.prod, resolutions)))
