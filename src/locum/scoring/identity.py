"""The code that a score depends on, besides the model's."""

from typing import Any

from locum._support.reuse.code import FILE, LIBRARY, Code, code_of
from locum.data.dataset import Dataset
from locum.models.catalogue import EXACT
from locum.models.trained import digest
from locum.scoring.points import overall_points
from locum.scoring.rollouts import roll_out
from locum.scoring.splits import add_up, score_split
from locum.scoring.timing import measure_speed

_NOT_SCORING = {
    "benchmarks", "models", "simulator", "simulator_on", "simulator_of", "draw", "recognise", "plots", "translate",
    "lips_metadata",
}  # fmt: skip


def scoring_code(data: Dataset) -> Code:
    """The scorer, the use case's laws and rules, and the exact model, which is the baseline for speed."""
    return _with_use_case(data, "locum.scoring.scorer:score")


def scorer_id(data: Dataset) -> str:
    """A digest of the source code that measures and grades. Only scorecards with the same digest are compared."""
    code = _with_use_case(data, add_up, score_split, roll_out, overall_points, measure_speed)
    return digest(sorted(code[name] for name in code if not name.startswith((FILE, LIBRARY))))


def _with_use_case(data: Dataset, *roots: Any) -> Code:
    use_case = type(data.use_case)
    exact = [data.use_case.models[EXACT]] if EXACT in data.use_case.models else []
    system = data.manifest.benchmark.get("system")
    return code_of(*roots, use_case, *exact, without=dict.fromkeys(use_case.__mro__, _NOT_SCORING), settings=system)
