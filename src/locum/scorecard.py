"""The keys of a scorecard: a plain dict, stored as JSON, from which every table and plot is drawn.

To add a finding, declare its key here and fill it in `scoring/`. Stored scorecards lack a new key, so declare it
`NotRequired`, and read it with `get`. A number that is not finite is None in a finished scorecard.
"""

from typing import Any, Literal, NotRequired, Required, TypedDict

Metric = Literal["mse", "mae", "rmse", "nrmse", "mape", "mape90", "mape10", "relative_l2"]
LawMeasure = Literal["violation", "weighted_error"]
Grade = Literal["great", "acceptable", "unacceptable", "not evaluated"]
FIRST_RULES = "locum"  # the name in scorecards whose points came in steps, and that hold no verdict


class Graded(TypedDict, total=False):
    """A grade, and the highest values that earn "great" and "acceptable"."""

    grade: Grade
    great: float
    acceptable: float


class Accuracy(Graded, total=False):
    """One output's errors. It has every metric if it was predicted, and `metric` and a grade if it is graded."""

    mse: float | None
    mae: float | None
    rmse: float | None
    nrmse: float | None
    mape: float | None
    mape90: float | None
    mape10: float | None
    relative_l2: float | None
    metric: Metric  # the one that is graded
    spearman: float | None  # of an output with one number a row: the correlation of its ranks with the truth's
    ranking: Graded  # of `spearman`, if that is graded; its thresholds are the lowest values that earn each grade


class LawResult(Graded, total=False):
    """How far the prediction and the truth break one law. One that was not evaluated has `needs` and no `measure`."""

    title: Required[str]
    violation: Required[float | None]  # the share of cases that break it
    cases: int
    mean_residual: float | None
    weighted_error: float | None
    truth_violation: float | None
    truth_mean_residual: float | None
    truth_weighted_error: float | None
    measure: LawMeasure
    excess: float | None  # of the measure over the truth's; this is what is graded
    breach: float | None  # the excess, or the relative size of the residuals if that is smaller; this earns points
    tolerance: float
    unit: str
    needs: list[str]  # the outputs without which it is not evaluated


class OverloadCounts(TypedDict):
    cases: int
    overloads: int
    missed: int
    false_alarms: int
    missed_rate: float | None
    false_alarm_rate: float | None


class SplitPoints(TypedDict):
    """Each is a share of 1."""

    accuracy: float
    physics: float
    skill: float
    total: float
    margins: NotRequired[dict[str, float | None]]  # of "accuracy" and "total": half the width of their intervals


class Check(TypedDict):
    """One condition of a verdict. It passes if the upper bound is within the limit, and fails if the lower is not."""

    check: str  # such as "error", "worst rows" or "law"
    of: str  # the output, law or trivial answer
    value: float | None
    low: float | None
    high: float | None
    limit: float
    passed: bool | None
    finding: str  # in words
    remedy: NotRequired[str]  # what would settle one that is neither passed nor failed


class Verdict(TypedDict):
    reason: str
    remedy: str | None  # what would settle it, where the evidence is too thin
    blocks: int  # independent rows, time steps or trajectories, counted up to 10,000
    checks: list[Check]


class Rollout(TypedDict):
    """One output's relative L2 error along a split's trajectories."""

    is_fed_back: bool  # whether each answer became the next input; `time` then counts steps
    trajectories: int
    time: list[float]
    mean: list[float | None]  # over the trajectories, at each time
    worst: list[float | None]
    each: list[list[float | None]]  # of the first few trajectories; None where one has no row


class Parity(TypedDict):
    """Some rows of an output with one number a row."""

    truth: list[float]
    predicted: list[float | None]


class Picture(TypedDict):
    """One field in one case, as square pixels. An image is a byte a pixel, row by row, zipped and in base 64."""

    label: str  # such as "|U|"
    size: list[int]  # rows and columns of pixels
    frame: list[float] | None  # left, right, bottom and top, for a plane mesh
    low: float  # what the bytes 1 and 255 stand for in `truth` and `predicted`; 0 is the background
    high: float
    highest_error: float  # what 255 stands for in `error`
    truth: str
    predicted: str
    error: str
    light: NotRequired[str]  # how brightly a surface in 3-D is lit
    relative_l2: float | None
    largest_error: float | None


class Case(TypedDict):
    split: str
    row: int
    name: NotRequired[str]  # of an imported case
    pictures: dict[str, Picture]  # by output


class SplitResult(TypedDict):
    rows: int
    not_finite: int  # predicted values
    accuracy: dict[str, Accuracy]  # by output
    by_column: dict[str, dict[Metric, list[float | None]]]  # by output, for those with one axis
    by_channel: NotRequired[dict[str, dict[Metric, list[float | None]]]]  # by output, for fields with several
    by_row: NotRequired[dict[str, dict[Metric, list[float | None]]]]  # by output, for fields in a small split
    rollouts: NotRequired[dict[str, Rollout]]  # by output
    parity: NotRequired[dict[str, Parity]]  # by output
    physics: dict[str, LawResult]  # by law
    overloads: OverloadCounts | None
    points: SplitPoints
    stands_in: NotRequired[bool | None]  # None where the evidence is too thin
    verdict: NotRequired[Verdict]


class Timing(TypedDict, total=False):
    """The time that a model or a baseline takes. One that was stated, and not measured, has no batch or spread."""

    seconds_per_row: Required[float]
    batch: int  # rows in a call
    fastest: float  # seconds per row, in the fastest call
    slowest: float
    repeats: int
    noise: float  # how far off `seconds_per_row` may be, as the logarithm of a factor
    device: str  # of the exact solver
    stated: bool


class ComparedTiming(Timing):
    """A model's timing beside its baselines, by their names."""

    speed_up: dict[str, float]
    baselines: dict[str, Timing]


class Speed(TypedDict):
    largest: ComparedTiming
    industrial: ComparedTiming
    threads: int
    device: str
    machine: str


class SplitTrust(TypedDict):
    trusted: float  # the share of rows
    within_bound: float | None  # the share of trusted rows whose outputs are all within their bounds
    worst_error: dict[str, float | None]  # by output: the largest absolute error in any trusted row
    speed_up_with_fallback: float | None


class Trust(TypedDict):
    calibrated_on: list[str]  # splits
    calibration_rows: int
    tolerance: dict[str, dict[str, Any]]  # by output: an `amount`; whether it `is_share`, and `is_of_norm`
    splits: dict[str, SplitTrust]


class ModelInfo(TypedDict):
    name: str
    given: str  # "unknown" for predictions that were made elsewhere
    sandboxed: NotRequired[bool]  # whether a sandbox held it to `given`, which is otherwise only declared
    settings: NotRequired[dict[str, Any]]
    seed: NotRequired[int]
    training: dict[str, Any]  # as in the model's own record


class BenchmarkInfo(TypedDict):
    name: str
    use_case: str
    description: str


class SplitInfo(TypedDict):
    rows: int
    rejected: dict[str, int]  # draws that were replaced, by reason


class DataInfo(TypedDict):
    id: str
    seed: int | None
    notes: list[str]
    units: dict[str, str]  # by output
    splits: dict[str, SplitInfo]


class Scorecard(TypedDict):
    locum: str
    format: int
    score: float  # out of 100
    score_interval: NotRequired[list[float]]  # low and high: where other rows and another timing would put the score
    points: dict[str, float]  # the parts of the score
    model: ModelInfo
    benchmark: BenchmarkInfo
    data: DataInfo
    speed: Speed | None  # None for predictions that were not timed
    timing_fault: NotRequired[str]  # why its timing was thrown out
    splits: dict[str, SplitResult]
    system: dict[str, Any]  # what the use case needs for its plots
    cases: NotRequired[dict[str, Case]]  # "median" and "worst", of a dataset with fields on meshes or grids
    trust: NotRequired[Trust]  # of a model that has error bounds
    rules: NotRequired[str]
    scorer: NotRequired[str]  # a digest of the scoring code
    submission: NotRequired[dict[str, Any]]  # in a competition: a digest of the entry's files, and its limits
    made_by: NotRequired[dict[str, Any]]  # in a competition or a study: what decides whether it can be reused


def rules_of(scorecard: Scorecard) -> str:
    """The name of the rules that made the score. Scores compare only under the same rules."""
    return scorecard.get("rules", FIRST_RULES)


def speed_up_of(scorecard: Scorecard, baseline: str = "exact") -> float | None:
    """The model's speed-up at the largest batch, or None if either it or the baseline was not timed."""
    speed = scorecard["speed"]
    return speed["largest"]["speed_up"].get(baseline) if speed else None
