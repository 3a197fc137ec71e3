"""What `field` and `fno` share: scaling by channel, the loss, training within a budget, and expected errors."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from locum.contracts import Fields
from locum.errors import LocumError
from locum.fields import count_rows
from locum.models.inputs import checked_inputs
from locum.models.scalers import Scaler
from locum.models.torch.feeds import Batch, GroupedFeed
from locum.models.torch.muon import Muon
from locum.models.torch.neural import TorchModel, named
from locum.models.torch.training import Loop, Training
from locum.ragged import VARIES, Ragged

KEPT_BYTES = 2**29  # of encoded training rows
MEASURED_ROWS, MEASURED_ENTRIES = 256, 512  # a field is scaled by so many entries of so many rows
DEFAULT_STEPS, FEWEST_STEPS_AN_EPOCH, FEWEST_EPOCHS = 4000, 100, 10
SMALLEST_NORM = 0.05  # in deviations: a row that is nearly constant must not rule the loss
NOISE = 1e-6  # a component that is this much smaller than its variable's largest holds only round-off


class OperatorSettings(Training):
    epochs: PositiveInt | None = None  # type: ignore[assignment]  # else as many as make `DEFAULT_STEPS`
    clip: PositiveFloat | None = 1.0


class Answer(NamedTuple):
    """One variable of one row, in its own unit."""

    values: ndarray
    doubt: float  # the largest error that the network expects


class Operator(TorchModel):
    """The base of models that answer with fields, at any resolution.

    A variable of one row is handled as a matrix, with a row for each point and a column for each channel.
    """

    Settings: ClassVar[type[OperatorSettings]]
    why_not_exported = "it works on meshes or grids of any size"
    usually_searched = ("learning_rate", "weight_decay")
    _last: tuple[Any, ndarray] | None = None  # a key to the rows that were last predicted, and their doubts

    @abstractmethod
    def matrix(self, name: str, values: ndarray) -> ndarray:
        """One row of a variable, shaped (point, channel). A variable that is no field has one point."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def answers(self, inputs: Fields) -> Iterable[dict[str, Answer]]:
        """The outputs of each row in turn."""

    def predict(self, inputs: Fields) -> Fields:
        inputs = self.checked(inputs)
        answers = list(self.answers(inputs))
        self._last = self._key(inputs), self._doubts(answers)
        return {
            name: _joined([answer[name].values for answer in answers], shape)
            for name, shape in self.task.outputs.items()
        }

    def uncertainty(self, inputs: Fields) -> Fields:
        """The largest error that the network expects of each row. For the rows last predicted, it is already known."""
        inputs, last = self.checked(inputs), self._last
        doubts = last[1].copy() if last and last[0] == self._key(inputs) else self._doubts(self.answers(inputs))
        return dict(zip(self.task.outputs, doubts.T, strict=True))

    def _doubts(self, answers: Iterable[dict[str, Answer]]) -> ndarray:
        doubts = [[answer[name].doubt for name in self.task.outputs] for answer in answers]
        return np.reshape(doubts, (-1, len(self.task.outputs)))

    def _key(self, inputs: Fields) -> tuple[nn.Module, bytes]:
        digest = hashlib.sha256()
        for values in inputs.values():
            for part in values if isinstance(values, Ragged) else [values]:
                digest.update(f"{part.shape} {part.dtype}".encode())
                digest.update(np.ascontiguousarray(part).data)
        return self.network, digest.digest()

    def checked(self, inputs: Fields) -> Fields:
        return checked_inputs(inputs, self.task.inputs)

    def measure_channels(self, fields: Fields, names: Iterable[str]) -> dict[str, ndarray]:
        """The statistics that scale each channel of these variables."""
        rng = np.random.default_rng(self.task.seed)
        statistics: dict[str, ndarray] = {}
        for name in names:
            rows = rng.permutation(count_rows(fields))
            if len(self.matrix(name, fields[name][0])) > 1:
                rows = rows[:MEASURED_ROWS]
            matrices = (self.matrix(name, fields[name][row]) for row in np.sort(rows))
            sample = np.concatenate([some_of(matrix, MEASURED_ENTRIES, rng) for matrix in matrices])
            mean, deviation = Scaler.fit({name: sample}, {name: sample.shape[1:]})
            # A channel that swings about zero keeps its zero, so that signs and amplitudes keep their meaning.
            mean = np.where(abs(mean) < deviation / 2, 0, mean)
            is_noise = abs(mean) + deviation < NOISE * deviation.max()
            statistics |= named(Scaler(mean, np.where(is_noise, 0, deviation)), f"channels.{name}")
        return statistics

    def channels(self, names: Iterable[str]) -> int:
        return sum(len(self.scaler(f"channels.{name}").mean) for name in names)

    def scaled(self, fields: Fields, names: Iterable[str], row: int, points: int = 1) -> ndarray:
        """These variables of one row, scaled and side by side."""
        columns = [np.empty((points, 0), np.float32)]
        for name in names:
            scaler, matrix = self.scaler(f"channels.{name}"), self.matrix(name, fields[name][row])
            if matrix.shape != (points, len(scaler.mean)):
                raise LocumError(
                    f"{name!r} has shape {np.shape(fields[name][row])} in row {row:,}. "
                    f"It must have {len(scaler.mean)} value(s) at each of {points:,} point(s) or cell(s)."
                )
            if not np.isfinite(matrix).all():
                raise LocumError(f"{name!r} holds NaN or infinity in row {row:,}. Correct or remove that row.")
            columns.append(scaler.forward(matrix.astype(scaler.mean.dtype)).astype(np.float32, copy=False))
        return np.concatenate(columns, axis=1)

    def unscaled(self, names: Iterable[str], values: ndarray, errors: ndarray) -> dict[str, Answer]:
        """Undo `scaled`, for a network's values and for the errors that it expects of them."""
        answers, first = {}, 0
        for name in names:
            scaler = self.scaler(f"channels.{name}")
            columns = slice(first, first + len(scaler.mean))
            doubt = (errors[:, columns].max(axis=0) * scaler.deviation).max()
            answers[name], first = Answer(scaler.backward(values[:, columns].copy()), float(doubt)), columns.stop
        return answers

    def optimise(
        self, train: GroupedFeed, val: GroupedFeed | None, started: float, share: float = 1.0, is_trial: bool = False
    ) -> None:
        """Train for this `share` of the budget, whose seconds count from `started`. A trial keeps no checkpoint."""
        settings, optimiser = self.settings, Muon(self.network, self.settings.weight_decay)
        steps_a_pass = train.rows / min(settings.batch_size, train.most_rows, train.rows)
        passes = share * (settings.epochs or DEFAULT_STEPS / steps_a_pass)
        # Validating after every pass over a few rows would take much of the time.
        train = replace(train, passes=math.ceil(min(FEWEST_STEPS_AN_EPOCH / steps_a_pass, passes / FEWEST_EPOCHS)))
        # The loss falls most at the end of the schedule, so by default training is not stopped early.
        changes: dict[str, Any] = {"epochs": passes / train.passes, "patience": settings.patience or math.inf}
        if settings.seconds:
            left = settings.seconds - (self.clock() - started)
            changes["seconds"] = share * settings.seconds if is_trial else min(share * settings.seconds, left)
            changes["seconds"] = max(changes["seconds"], share * settings.seconds / 4)
        loop = Loop(self.network, self.loss, settings.model_copy(update=changes), f"Training {type(self).__name__}")
        loop.checkpoint, loop.optimiser = None if is_trial else self.task.checkpoint, optimiser
        loop.clock = self.clock
        self.history = loop.fit(train, val, self.task.seed)
        self.earlier_seconds = loop.earlier_seconds


class Head(nn.Module):
    """From hidden features to some channels, and to the logarithm of the error that each is expected to have."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.values = nn.Linear(width, channels)
        self.errors = nn.Sequential(nn.Linear(width, 16), nn.SiLU(), nn.Linear(16, channels))
        nn.init.normal_(self.values.weight, std=0.1 / width**0.5)

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        seen = hidden.detach()  # learning the errors must not cost accuracy
        # Features beyond those of training can then only raise the error, and never extrapolate it to nothing.
        size = (1 + seen.square().mean(-1, keepdim=True)).sqrt()
        return self.values(hidden), self.errors(seen / size) + size.log() - 2


def field_loss(predicted: Sequence[Tensor], truth: Tensor) -> Tensor:
    """The mean relative L2 error of each row and channel. All tensors are shaped (row, point, channel)."""
    values, log_errors = predicted
    squares, norms = (values - truth).square().mean(1), truth.square().mean(1) + SMALLEST_NORM**2
    return (squares / norms + 1e-12).sqrt().mean() + _error_loss(values, log_errors, truth)


def scalar_loss(predicted: Sequence[Tensor], truth: Tensor) -> Tensor:
    values, log_errors = predicted
    return nn.functional.smooth_l1_loss(values, truth, beta=0.05) + _error_loss(values, log_errors, truth)


def _error_loss(values: Tensor, log_errors: Tensor, truth: Tensor) -> Tensor:
    """The gradient of the likelihood of Laplace errors. Its value is zero, so that the loss measures accuracy alone."""
    log_errors = log_errors.clamp(-12, 6)
    surprise = 0.1 * ((values.detach() - truth).abs() * torch.exp(-log_errors) + log_errors).mean()
    return surprise - surprise.detach()


def some_of(matrix: ndarray, most: int, rng: np.random.Generator) -> ndarray:
    return matrix if len(matrix) <= most else matrix[rng.choice(len(matrix), most, replace=False)]


def _joined(rows: Sequence[ndarray], shape: tuple[int, ...]) -> Any:
    if VARIES not in shape:
        return np.stack(rows) if rows else np.empty((0, *shape))
    axes = shape.count(VARIES)
    return Ragged.of(rows, axes) if rows else Ragged(np.empty((0, *shape[axes:])), np.empty((0, axes)))
