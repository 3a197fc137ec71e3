"""Everything that must hold before a model can stand in for the simulator on a split."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from locum._support.pages.words import METRIC_NAMES, formatted, joined
from locum.data.dataset import Dataset, Split
from locum.fields import ragged_names
from locum.scorecard import Accuracy, Check, LawResult, SplitResult
from locum.scoring.bounds import bounded
from locum.scoring.checks import (
    LEAST_BLOCKS,
    LEAST_MESHES,
    LEAST_ROWS,
    check,
    conclude,
    failed,
    too_few_blocks,
    unsettled,
)
from locum.scoring.grades import NOT_EVALUATED
from locum.scoring.mesh_tails import MeshTails
from locum.scoring.overloads import Overloads
from locum.scoring.tails import Tails
from locum.scoring.trivial import Sample


class Means(NamedTuple):
    """The figures that are averaged over rows."""

    accuracy: dict[str, Accuracy]
    physics: dict[str, LawResult]


class Findings(NamedTuple):
    means: Means
    left_out: Sequence[Means]  # without each group of rows in turn
    not_finite: int
    blocks: int
    tails: Sequence[Tails | MeshTails]
    overloads: Overloads | None
    sample: Sample


def all_checks(found: Findings, data: Dataset, split: Split) -> list[Check]:
    """The checks that apply, in the order in which they are given as the reason."""
    if missing := [name for name, result in found.means.accuracy.items() if "mse" not in result]:
        return [failed("answers", "outputs", f"it does not predict {joined(missing)}")]
    if found.not_finite:
        return [failed("answers", "values", f"{found.not_finite:,} of its values are NaN or infinite")]
    has_meshes = bool(ragged_names({name: variable.shape for name, variable in data.variables.items()}))
    least = LEAST_MESHES if has_meshes else LEAST_BLOCKS
    checks = too_few_blocks(split.solved_rows, found.blocks, least)
    if split.solved_rows < LEAST_ROWS:
        return checks
    if split.name == "train":
        checks.append(unsettled("copies", "inputs", 1.0, 0.0, "these are the training rows", "Score the test split."))
    checks += _error_checks(found, data)
    if found.overloads:
        checks += found.overloads.checks()
    for tails in found.tails:
        checks += tails.checks(found.blocks, least)
    if split.name != "train":
        checks += found.sample.checks()
    checks += _law_checks(found)
    return checks


def _error_checks(found: Findings, data: Dataset) -> Iterator[Check]:
    for name, rule in data.benchmark.accuracy.items():
        result, metric, unit = found.means.accuracy[name], rule.metric, data.variables[name].unit
        label = f"{METRIC_NAMES[metric]} of {name}"
        if result["grade"] == NOT_EVALUATED:
            finding = f"every true {name} is below the floor, so there is no {label}"
            yield unsettled("error", name, None, rule.acceptable, finding, "Lower the benchmark's `floors`.")
            continue
        error = bounded(result[metric] or 0.0, [one.accuracy[name][metric] or 0.0 for one in found.left_out])
        finding = (
            f"its {label} is {formatted(error.value, metric, unit)}, "
            f"where {formatted(rule.acceptable, metric, unit)} is acceptable"
        )
        yield check("error", name, error, rule.acceptable, finding)
        if "ranking" in result and (spearman := result["spearman"]) is not None and not math.isnan(spearman):
            least = result["ranking"]["acceptable"]
            shortfall = bounded(1 - spearman, [1 - (one.accuracy[name]["spearman"] or 0.0) for one in found.left_out])
            finding = f"its rank correlation on {name} is {spearman:.3f}, where {least:g} is acceptable"
            yield check("ranking", name, shortfall, 1 - least, finding)


def _law_checks(found: Findings) -> Iterator[Check]:
    for name, law in found.means.physics.items():
        if law["grade"] == NOT_EVALUATED:
            finding = f"the law {name} was not evaluated"
            yield unsettled("law", name, None, 0.0, finding, f"Predict {joined(law['needs'])}.")
            continue
        excess = bounded(law["excess"] or 0.0, [one.physics[name]["excess"] or 0.0 for one in found.left_out])
        seen, limit = (formatted(value, law["measure"]) for value in (excess.value, law["acceptable"]))
        extent = f"in {seen} of cases" if law["measure"] == "violation" else f"by {seen}"
        if law["truth_violation"]:
            extent += " beyond the truth's own"
        finding = f"it breaks the law {name} {extent}, where {limit} is acceptable"
        yield check("law", name, excess, law["acceptable"], finding)


def overrule(splits: Mapping[str, SplitResult], finding: str) -> None:
    """Turn every verdict into a no, because the model's answers depend on how it is called."""
    refusal = failed("answers", "timed", finding)
    for result in splits.values():
        verdict = result["verdict"]
        result["stands_in"], result["verdict"] = conclude([refusal, *verdict["checks"]], verdict["blocks"])
