"""The model `field`: from rows to the network's tensors and back, for meshes of any size."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import torch
from numpy import ndarray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from locum.contracts import Examples, Fields, Location, Task
from locum.errors import LocumError, listed
from locum.fields import count_rows
from locum.geometry import MESH_INPUTS, Geometry
from locum.models.torch.feeds import Batch, Encoded, GroupedFeed, KeptRows, on_device
from locum.models.torch.field.features import Case, Domain, Frame
from locum.models.torch.field.network import Network, Widths
from locum.models.torch.operators import KEPT_BYTES, Answer, Operator, OperatorSettings, field_loss, scalar_loss
from locum.ragged import VARIES

LOCATIONS: tuple[Location, ...] = ("point", "cell")
FRAMING_CASES, FRAMING_NODES = 8, 100_000  # the frame is measured on so many cases, or fewer if they are large
MOST_KEPT, FEWEST_KEPT = 8192, 256  # nodes or cells of each case, from which each step draws
VALIDATED_CASES, MEASURED_CASES = 48, 128
PREPARING_SHARE = 0.4  # of the budget, at most
NEIGHBOURING_ROWS = 8  # are prepared together, since those of a trajectory share their mesh
POINTS_AT_ONCE, CASES_AT_ONCE = 8192, 16


class NeuralField(Operator):
    network: Network

    class Settings(OperatorSettings):
        width: Annotated[int, Field(gt=0, le=2048)] = 64
        depth: Annotated[int, Field(gt=0, le=32)] = 3
        grid_width: Annotated[int, Field(gt=0, le=512)] = 24
        points: Annotated[int, Field(gt=0, le=MOST_KEPT)] = 192  # of each case in a step
        batch_size: PositiveInt = 6
        learning_rate: PositiveFloat = 1e-2
        weight_decay: NonNegativeFloat = 0.1

    @staticmethod
    def unsuited(task: Task) -> str | None:
        if not set(MESH_INPUTS) <= task.inputs.keys():
            return "its rows have no meshes"
        shapes = {**task.inputs, **task.outputs}
        elsewhere = [name for name in shapes.keys() - {*MESH_INPUTS, *task.locations} if VARIES in shapes[name]]
        return f"{listed(sorted(elsewhere))} must lie on a mesh's points or cells" if elsewhere else None

    def __init__(self, task: Task, **settings: Any) -> None:
        super().__init__(task, **settings)
        if reason := self.unsuited(task):
            raise LocumError(f"field cannot take this dataset: {reason}.")
        self.inputs_at: dict[str, list[str]] = {place: [] for place in (*LOCATIONS, "scalar")}
        self.outputs_at: dict[str, list[str]] = {place: [] for place in self.inputs_at}
        for names, by_place in (task.inputs, self.inputs_at), (task.outputs, self.outputs_at):
            for name in names:
                if name not in MESH_INPUTS:
                    by_place[task.locations.get(name, "scalar")].append(name)
        self.locations = [location for location in LOCATIONS if self.outputs_at[location]]
        self.notes: list[str] = []

    @property
    def frame(self) -> Frame:
        return Frame(*(self.statistics[f"frame.{name}"] for name in Frame._fields))

    def build(self) -> Network:
        channels = {place: self.channels(names) for place, names in self.outputs_at.items()}
        return Network(len(self.frame.grid), Widths(*self.statistics["widths"].tolist()), channels, self.settings)

    def matrix(self, name: str, values: ndarray) -> ndarray:
        values = np.asarray(values)
        if name not in self.task.locations:
            return values.reshape(1, -1)
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None = None) -> None:
        started, rng = self.clock(), np.random.default_rng(self.task.seed)
        order = _shuffled_in_runs(count_rows(inputs), rng)
        self._measure(inputs, targets, rng)
        allowed = PREPARING_SHARE * (self.settings.seconds or math.inf)
        train, examples = self._feed(inputs, targets, order, started + 0.85 * allowed, is_fixed=False)
        if train.rows < len(order):
            self.notes = [
                f"field learned from {train.rows:,} of the {len(order):,} training cases, "
                "since its `seconds` did not allow for preparing more."
            ]
            logging.getLogger("locum").info(self.notes[0])
        held_out = None
        if val:
            rows = np.sort(rng.permutation(count_rows(val.inputs))[:VALIDATED_CASES])
            held_out, _ = self._feed(*val, rows, started + allowed, is_fixed=True)
        self._build_seeded()
        pixels, summary, _, _, *sampled = on_device(examples, self.device)
        self.network.pixels.measure(pixels)
        self.network.summary.measure(summary)
        if sampled:
            self.network.points.measure(torch.cat(sampled[::2], dim=1))
        self.optimise(train, held_out, started)

    def _measure(self, inputs: Fields, targets: Fields, rng: np.random.Generator) -> None:
        meshes: list[Geometry] = []
        for row in rng.permutation(count_rows(inputs))[:FRAMING_CASES]:
            if sum(len(mesh.points) for mesh in meshes) < FRAMING_NODES:
                meshes.append(self._mesh(inputs, row))
        statistics = {f"frame.{name}": values for name, values in Frame.of(meshes)._asdict().items()}
        statistics |= self.measure_channels(inputs, [name for name in self.task.inputs if name not in MESH_INPUTS])
        self.statistics = statistics | self.measure_channels(targets, self.task.outputs)
        case = self._cases(inputs)(0)
        features = case.at("point", np.arange(1)), case.on_grid(), case.summary()
        widths = [part.shape[-1] for part in features] + [self.channels(self.inputs_at["scalar"])]
        self.statistics["widths"] = np.array(widths)

    def _mesh(self, inputs: Fields, row: int) -> Geometry:
        mesh = Geometry.of(inputs, row)
        mesh.check(f"The mesh of row {row:,}")
        if "cell" in self.task.locations.values() and not len(mesh.cell_sizes):
            raise LocumError(f"The mesh of row {row:,} has no cells, but some fields lie on cells. Give its cells.")
        return mesh

    def _cases(self, inputs: Fields) -> Callable[[int], Case]:
        """Gives a row's case. A row on the same mesh as the last one reuses its domain."""
        domain: Domain | None = None

        def case_of(row: int) -> Case:
            nonlocal domain
            mesh = self._mesh(inputs, row)
            if not domain or not all(np.array_equal(getattr(mesh, n), getattr(domain.mesh, n)) for n in MESH_INPUTS):
                domain = Domain(mesh, self.frame)
            return Case(domain, *(self.scaled(inputs, self.inputs_at[at], row, _count(mesh, at)) for at in LOCATIONS))

        return case_of

    def _whole(self, inputs: Fields, row: int, case: Case) -> Encoded:
        return case.on_grid(), case.summary(), self.scaled(inputs, self.inputs_at["scalar"], row)[0]

    def _feed(
        self, inputs: Fields, targets: Fields, rows: ndarray, deadline: float, is_fixed: bool
    ) -> tuple[GroupedFeed, Encoded]:
        """Prepare as many of the rows as there is time for. Also returns a batch of the first."""
        case_of, widths = self._cases(inputs), Widths(*self.statistics["widths"].tolist())
        point_bytes = 4 * sum(widths.point + self.channels(self.outputs_at[at]) for at in self.locations)
        room = 0.99 * KEPT_BYTES / len(rows) - 4 * widths.pixel * self.frame.grid.prod()
        most = (
            4 * self.settings.points if is_fixed else int(np.clip(room / max(1, point_bytes), FEWEST_KEPT, MOST_KEPT))
        )

        def encode(row: int) -> Encoded:
            case, rng = case_of(row), np.random.default_rng([self.task.seed, row])
            parts = [*self._whole(inputs, row, case), self.scaled(targets, self.outputs_at["scalar"], row)[0]]
            for location in self.locations:
                truth = self.scaled(targets, self.outputs_at[location], row, _count(case.domain.mesh, location))
                chosen = rng.permutation(len(truth))[:most]
                parts += [case.at(location, chosen), truth[chosen]]
            return tuple(parts)

        kept = KeptRows(encode, KEPT_BYTES)

        def batch_of(rows: ndarray, rng: np.random.Generator) -> Encoded:
            cases = []
            for row in rows:
                parts = list(kept[row])
                for first in range(4, len(parts), 2):
                    count = len(parts[first])
                    drawn = np.arange(most) % count if is_fixed else rng.integers(count, size=self.settings.points)
                    parts[first : first + 2] = parts[first][drawn], parts[first + 1][drawn]
                cases.append(parts)
            return tuple(map(np.stack, zip(*cases, strict=True)))

        prepared = rows[: kept.prepare(rows, deadline, self.clock)]
        examples = batch_of(prepared[:MEASURED_CASES], np.random.default_rng(self.task.seed))
        return GroupedFeed([prepared], batch_of, self.device, CASES_AT_ONCE if is_fixed else len(prepared)), examples

    def loss(self, batch: Batch) -> Tensor:
        pixels, summary, parameters, scalars, *sampled = batch
        codes, losses = self.network.encode(pixels, summary, parameters), []
        for location, features, truth in zip(self.locations, sampled[::2], sampled[1::2], strict=True):
            losses.append(
                len(self.outputs_at[location]) * field_loss(self.network.at_points(location, features, codes), truth)
            )
        if self.outputs_at["scalar"]:
            losses.append(len(self.outputs_at["scalar"]) * scalar_loss(self.network.scalars(codes), scalars) / 4)
        return torch.stack(losses).sum() / len(self.task.outputs)

    def answers(self, inputs: Fields) -> Iterator[dict[str, Answer]]:
        case_of = self._cases(inputs)
        for row in range(count_rows(inputs)):
            yield self._answer(inputs, row, case_of(row))

    @torch.inference_mode()
    def _answer(self, inputs: Fields, row: int, case: Case) -> dict[str, Answer]:
        codes = self.network.encode(*(part[None] for part in on_device(self._whole(inputs, row, case), self.device)))
        answers: dict[str, Answer] = {}
        for location in self.locations:
            count, parts = _count(case.domain.mesh, location), []
            for numbers in np.array_split(np.arange(count), math.ceil(count / POINTS_AT_ONCE)):
                (features,) = on_device((case.at(location, numbers)[None],), self.device)
                parts.append(torch.cat(self.network.at_points(location, features, codes)).cpu().numpy())
            values, log_errors = np.concatenate(parts, axis=1)
            answers |= self.unscaled(self.outputs_at[location], values, np.exp(log_errors))
        if self.outputs_at["scalar"]:
            values, log_errors = (part.cpu().numpy() for part in self.network.scalars(codes))
            answers |= self.unscaled(self.outputs_at["scalar"], values, np.exp(log_errors))
        return {
            name: Answer(values.reshape(self.task.outputs[name]), doubt) for name, (values, doubt) in answers.items()
        }


def _count(mesh: Geometry, location: Location) -> int:
    return len(mesh.points if location == "point" else mesh.cell_sizes)


def _shuffled_in_runs(rows: int, rng: np.random.Generator) -> ndarray:
    runs = np.array_split(np.arange(rows), math.ceil(rows / NEIGHBOURING_ROWS))
    return np.concatenate([runs[index] for index in rng.permutation(len(runs))])
