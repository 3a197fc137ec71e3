"""Everything that is measured on one split, in one pass over its rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import cast

import numpy as np

from locum._support.cores import available_cores
from locum.benchmark import AccuracyRule
from locum.contracts import Evidence, Fields, SupportsLimits, SupportsRowLimits
from locum.data.dataset import Dataset, Split
from locum.data.simple import SimpleUseCase
from locum.data.trajectories import independent_cases
from locum.errors import LocumError, listed
from locum.ragged import VARIES, Ragged
from locum.scorecard import Accuracy, Check, Metric, SplitPoints, SplitResult
from locum.scoring.accuracy import Errors
from locum.scoring.blocks import GROUPS, Grouping, Piece
from locum.scoring.bounds import margin
from locum.scoring.by_row import ByRow
from locum.scoring.channels import Channels
from locum.scoring.checks import conclude
from locum.scoring.grades import NOT_EVALUATED, grade, graded_ranking
from locum.scoring.mesh_tails import MeshTails
from locum.scoring.over_time import OverTime
from locum.scoring.overloads import Overloads
from locum.scoring.physics import Physics
from locum.scoring.points import soundness, split_points
from locum.scoring.predictions import Batches
from locum.scoring.quantiles import find_cuts
from locum.scoring.scalars import Scalars
from locum.scoring.spread import Spread, spread_of
from locum.scoring.tails import Tails
from locum.scoring.trivial import Sample
from locum.scoring.verdict import Findings, Means, all_checks
from locum.trust.rowwise import entries

TWO_SIDED = 0.975  # each end of a 95% interval


def score_split(data: Dataset, split: Split, sums: "Sums", more_checks: Sequence[Check] = ()) -> SplitResult:
    means, groups = sums.means(), sums.grouping.used
    left_out = [sums.means(without=group) for group in groups] if len(groups) > 1 else []
    not_finite = sum(errors.not_finite for errors in sums.errors.values())
    blocks = min(len(sums.grouping.blocks), independent_cases(data, split))
    findings = Findings(means, left_out, not_finite, blocks, list(sums.tails.values()), sums.overloads, sums.sample)
    stands_in, verdict = conclude([*all_checks(findings, data, split), *more_checks], blocks)
    result: SplitResult = {
        "rows": split.solved_rows,
        "stands_in": stands_in,
        "verdict": verdict,
        "not_finite": not_finite,
        "accuracy": means.accuracy,
        "by_column": {
            name: _rounded(errors.metrics()[1])
            for name, errors in sums.errors.items()
            if len(data.variables[name].shape) == 1 and VARIES not in data.variables[name].shape
        },
        "physics": means.physics,
        "overloads": sums.overloads.summary() if sums.overloads else None,
        "points": _points(findings, verdict["checks"], {name: errors.spread for name, errors in sums.errors.items()}),
    }
    result["by_channel"] = {name: _rounded(sums.by_channel(name)) for name in sums.channels}
    if split.name != "train":
        result["by_row"] = {name: _rounded({"relative_l2": errors}) for name, errors in sums.by_row.listed().items()}
        result["parity"], result["rollouts"] = sums.scalars.parity(), sums.over_time.rollouts()
    return result


def _points(found: Findings, checks: Sequence[Check], spreads: Mapping[str, Spread]) -> SplitPoints:
    """The split's points, with margins from the groups of rows and from the bounds of the checks."""
    kept = soundness(checks)
    points = split_points(*found.means, spreads, kept)
    left_out = [split_points(*means, spreads, kept) for means in found.left_out]
    most, least = (split_points(*found.means, spreads, soundness(checks, end)) for end in ("low", "high"))
    points["margins"] = {
        part: math.hypot(margin([one[part] for one in left_out], TWO_SIDED), (most[part] - least[part]) / 2)
        for part in ("accuracy", "total")
    }
    return points


def add_up(data: Dataset, split: Split, batches: Batches, advance: Callable[..., None]) -> "Sums":
    first = next(batches)
    names = list(first[1])
    with ThreadPoolExecutor(available_cores()) as pool:
        sums = Sums(data, split, names, pool)
        for stored, predicted in chain([first], batches):
            if list(predicted) != names:
                raise LocumError(
                    f"predict returned {listed(names, 12)} once, and then {listed(predicted, 12)}. "
                    "Return the same each time."
                )
            sums.add(stored, predicted, pool)
            advance(len(stored[names[0]]), split.name)
    return sums


class Sums:
    """The running sums of one split. Each variable and each law has its own, so threads do not change the result."""

    def __init__(self, data: Dataset, split: Split, names: list[str], pool: Executor) -> None:
        self._data, self._split = data, split
        benchmark = data.benchmark
        self.grouping, self.sample = Grouping(data, split), Sample(data, split)
        self.errors = dict(zip(names, pool.map(self._new_errors, names), strict=True))
        is_own = isinstance(data.use_case, SimpleUseCase)
        shapes = {name: data.variables[name].shape for name in names}
        self.tails: dict[str, Tails | MeshTails] = {
            name: MeshTails(name, rule, benchmark.floors, self.errors[name])
            if VARIES in shapes[name]
            else Tails(name, shapes[name], rule, benchmark.floors, self.errors[name], may_mix=is_own)
            for name, rule in benchmark.accuracy.items()
            if name in names
        }
        self.channels = Channels.of_outputs(shapes, benchmark.floors.mape)
        self.scalars, self.by_row = Scalars(shapes, split.solved_rows), ByRow(data, split, names)
        self.over_time = OverTime(data, split, names)
        self._physics = Physics(benchmark.laws, data.use_case.laws, names)
        known = data.use_case.limits(data.system) if isinstance(data.use_case, SupportsLimits) else {}
        limits = {name: limit for name, limit in known.items() if name in names}
        use_case, is_limited = data.use_case, any(np.isfinite(limit).any() for limit in limits.values())
        row_limits = partial(use_case.row_limits, data.system) if isinstance(use_case, SupportsRowLimits) else None
        self.overloads = Overloads(limits, row_limits) if is_limited else None

    def _new_errors(self, name: str) -> Errors:
        split, file = self._split, self._split.files[name]

        def batches() -> Iterator[np.ndarray]:
            parts = (entries(batch[name]) for batch in split.batches({name: file}, max(1, 2**21 // file.row_bytes)))
            return (part for part in parts if len(part))

        stored = split.streamed([name])[name]
        count = int(stored.offsets[-1]) if isinstance(stored, Ragged) else split.solved_rows
        if not count:
            raise LocumError(f"{file.path} holds no value, so {name} cannot be scored on {split.name}.")
        cuts = find_cuts(batches, count, abs(math.prod(file.shape[1:])))
        return Errors(cuts, spread_of(batches()), self._data.benchmark.floors, GROUPS)

    def add(self, stored: Fields, predicted: Fields, pool: Executor) -> None:
        jobs = [pool.submit(_check_truth, self._split, stored)]
        groups, pieces = self.grouping.deal(stored, predicted)
        adders: list[Callable[[Piece], None]] = [partial(self._add_law, law) for law in self._physics.evaluated[::-1]]
        adders += [partial(self._add_errors, name) for name in self.errors]
        if self.overloads:
            adders.append(self.overloads.add)
        jobs += [pool.submit(_add_each, adder, pieces) for adder in adders]
        self.sample.add(stored, predicted, groups)
        self.scalars.add(stored, predicted, groups)
        self.by_row.add(stored, predicted)
        self.over_time.add(stored, predicted)
        for job in jobs:
            job.result()

    def _add_law(self, law: str, piece: Piece) -> None:
        inputs = {name: piece.stored[name] for name in self._data.benchmark.inputs}
        self._physics.add(law, Evidence(self._data.system, inputs, piece.predicted, piece.stored), piece.group)

    def _add_errors(self, name: str, piece: Piece) -> None:
        self.errors[name].add(piece.predicted[name], piece.stored[name], piece.group)
        if name in self.tails:
            self.tails[name].add(piece)
        if name in self.channels:
            self.channels[name].add(piece.predicted[name], piece.stored[name])

    def by_channel(self, name: str) -> dict[Metric, np.ndarray]:
        """Where rows differ in size, the columns of `errors` are channels too."""
        others = self.errors[name].metrics()[1] if VARIES in self._data.variables[name].shape else {}
        return {**others, "relative_l2": self.channels[name].relative_l2}

    def means(self, without: int | None = None) -> Means:
        """Measure and grade all rows, or those outside one group."""
        metrics = {name: errors.metrics(without)[0] for name, errors in self.errors.items()}
        accuracy = _graded(metrics, self._data.benchmark.accuracy)
        for name in self.scalars.names:
            rule = self._data.benchmark.accuracy.get(name)
            ranking = rule.spearman if rule else None
            if ranking or without is None:
                accuracy[name]["spearman"] = spearman = self.scalars.spearman(name, without)
                if ranking:
                    accuracy[name]["ranking"] = graded_ranking(spearman, ranking)
        physics = self._physics.summary(self._law_sizes(), without)
        return Means(accuracy, physics)

    def _law_sizes(self) -> dict[str, float]:
        """For each law, the size of an output that it needs and whose unit it shares."""
        sizes = {}
        for name in self._physics.evaluated:
            law = self._data.use_case.laws[name]
            for variable in law.needs:
                if law.unit and law.unit == self._data.variables[variable].unit:
                    sizes[name] = float(self.errors[variable].spread.size.mean())
        return sizes


def _add_each(add: Callable[[Piece], None], pieces: Sequence[Piece]) -> None:
    for piece in pieces:
        add(piece)


def _graded(metrics: Mapping[str, Mapping[Metric, float]], rules: Mapping[str, AccuracyRule]) -> dict[str, Accuracy]:
    """Each predicted output's metrics, with a grade for each output that has a rule."""
    accuracy = {name: cast(Accuracy, dict(values)) for name, values in metrics.items()}
    for name, rule in rules.items():
        value = metrics.get(name, {}).get(rule.metric, math.nan)
        accuracy[name] = {
            **accuracy.get(name, Accuracy()),
            "great": rule.great,
            "acceptable": rule.acceptable,
            "metric": rule.metric,
            "grade": NOT_EVALUATED if math.isnan(value) else grade(value, rule),
        }
    return accuracy


def _rounded(metrics: Mapping[Metric, np.ndarray]) -> dict[Metric, list[float | None]]:
    """Round to six digits, which halves the scorecard of a large grid."""
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in metrics.items()}


def _check_truth(split: Split, stored: Fields) -> None:
    for name, values in stored.items():
        if values.dtype.kind == "f" and not np.isfinite(entries(values)).all():
            raise LocumError(
                f"{split.files[name].path} holds NaN or infinity in a solved row. "
                "Restore it, or make the dataset again."
            )
