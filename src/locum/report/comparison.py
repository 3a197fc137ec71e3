"""The graded comparison as rows of cells, with a column per model. The terminal and the page both draw it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from locum._support.pages.words import METRIC_NAMES, SPLIT_NAMES, duration, formatted, short_number
from locum.contracts import Given
from locum.report.labels import ANSWERS, SHAPES
from locum.report.trust import trust_lines
from locum.report.verdict import shown_splits, stands_in
from locum.scorecard import Accuracy, Graded, Scorecard, SplitResult
from locum.scoring.grades import NOT_EVALUATED
from locum.scoring.ranks import ranks, score_interval

Results = Sequence[SplitResult | None]  # of one split, for each model; None where it was not scored


class Cell(NamedTuple):
    text: str
    grade: str = ""

    @property
    def shape(self) -> str:
        return SHAPES.get(self.grade, "")


class Row(NamedTuple):
    label: str
    cells: list[Cell]
    note: str = ""  # thresholds and the like


class Section(NamedTuple):
    title: str
    accuracy: list[Row]
    laws: list[Row]
    others: list[Row]


def ranked(scorecards: Sequence[Scorecard]) -> list[Scorecard]:
    """Sort by what each model is given, so that like stands with like, and then by score."""
    classes = [*get_args(Given), "unknown"]
    return sorted(scorecards, key=lambda scorecard: (classes.index(scorecard["model"]["given"]), -scorecard["score"]))


def score_rows(scorecards: Sequence[Scorecard]) -> list[Row]:
    """What goes with the score: its interval, its rank among those given the same thing, and the verdicts."""
    rows = []
    if any("score_interval" in scorecard for scorecard in scorecards):
        intervals = [Cell("{:.1f}–{:.1f}".format(*score_interval(scorecard))) for scorecard in scorecards]
        rows.append(Row("Interval", intervals, "for other rows and timings"))
    givens = [scorecard["model"]["given"] for scorecard in scorecards]
    if len(set(givens)) < len(givens):
        rows.append(Row("Rank in its class", [_rank(one, scorecards) for one in scorecards], "= marks a tie"))
    return rows + verdict_rows(scorecards)


def verdict_rows(scorecards: Sequence[Scorecard]) -> list[Row]:
    rows = []
    for split in shown_splits(scorecards):
        if any("stands_in" in scorecard["splits"].get(split, {}) for scorecard in scorecards):
            cells = [
                Cell(*ANSWERS[stands_in(scorecard, split)]) if split in scorecard["splits"] else Cell("", NOT_EVALUATED)
                for scorecard in scorecards
            ]
            rows.append(Row(f"Stands in on {split}", cells))
    return rows


def _rank(scorecard: Scorecard, scorecards: Sequence[Scorecard]) -> Cell:
    peers = [other for other in scorecards if other["model"]["given"] == scorecard["model"]["given"]]
    found = ranks(peers)
    rank = found[peers.index(scorecard)]
    return Cell(f"={rank}" if found.count(rank) > 1 else str(rank))


def check_tables(scorecard: Scorecard) -> dict[str, list[Cell]]:
    """For each split that is shown, the findings of the verdict's checks that were not passed."""
    tables = {}
    for split in shown_splits([scorecard]):
        if verdict := scorecard["splits"][split].get("verdict"):
            checks = sorted(verdict["checks"], key=lambda check: check["passed"] is None)
            cells = [Cell(check["finding"], ANSWERS[check["passed"]][1]) for check in checks if not check["passed"]]
            title = f"{SPLIT_NAMES[split]}: {len(checks) - len(cells)} of {len(checks)} checks passed"
            tables[title] = cells
    return tables


def sections(scorecards: Sequence[Scorecard]) -> list[Section]:
    """One section for each split that is shown, and one for speed if any model was timed."""
    found = [_split_section(scorecards, split) for split in shown_splits(scorecards)]
    if speed_rows := _speed_rows(scorecards):
        found.append(Section("Speed", [], [], speed_rows))
    return found


def _split_section(scorecards: Sequence[Scorecard], split: str) -> Section:
    results = [scorecard["splits"].get(split) for scorecard in scorecards]
    first = next(result for result in results if result)
    accuracy = [
        _accuracy_row(results, name, first["accuracy"][name], unit)
        for name, unit in scorecards[0]["data"]["units"].items()
        if "metric" in first["accuracy"].get(name, {})
    ]
    accuracy += [_ranking_row(results, name) for name, one in first["accuracy"].items() if "ranking" in one]
    laws = [_law_row(results, name, law["title"]) for name, law in first["physics"].items()]
    trust = [Row(label, list(map(Cell, texts)), note) for label, texts, note in trust_lines(scorecards, split)]
    others = _overload_rows(results) + _rollout_rows(results) + trust
    return Section(f"{SPLIT_NAMES[split]}, {first['rows']:,} rows", accuracy, laws, others)


def _ranking_row(results: Results, name: str) -> Row:
    found = [result["accuracy"][name] if result else Accuracy() for result in results]
    cells = [
        Cell("", NOT_EVALUATED)
        if one.get("spearman") is None
        else Cell(f"{one['spearman']:.3f}", one["ranking"]["grade"])
        for one in found
    ]
    rule = next(one["ranking"] for one in found if "ranking" in one)
    return Row(f"{name} rank correlation", cells, f"at least {rule['great']:g} / {rule['acceptable']:g}")


def _rollout_rows(results: Results) -> list[Row]:
    found = [result.get("rollouts", {}) if result else {} for result in results]
    return [
        Row(
            f"{name} at the last time",
            [Cell(formatted(one[name]["mean"][-1], "relative_l2") if name in one else "") for one in found],
            "relative L2",
        )
        for name in dict.fromkeys(name for one in found for name in one)
    ]


def _accuracy_row(results: Results, name: str, rule: Accuracy, unit: str) -> Row:
    metric = rule["metric"]
    cells = []
    for result in results:
        if result is None or result["accuracy"][name]["grade"] == NOT_EVALUATED:
            cells.append(Cell("", NOT_EVALUATED))
        else:
            accuracy = result["accuracy"][name]
            cells.append(Cell(formatted(accuracy[metric], metric, unit), accuracy["grade"]))
    return Row(f"{name} {METRIC_NAMES[metric]}", cells, _thresholds(rule, metric, unit))


def _law_row(results: Results, name: str, title: str) -> Row:
    laws = [result["physics"][name] if result else None for result in results]
    rule = next((law for law in laws if law and "measure" in law), None)
    if rule is None:
        return Row(title, [Cell("", NOT_EVALUATED)] * len(laws))
    measure = rule["measure"]
    cells = []
    for law in laws:
        if law is None or law["grade"] == NOT_EVALUATED:
            cells.append(Cell("", NOT_EVALUATED))
        else:
            cells.append(Cell(formatted(law[measure], measure), law["grade"]))
    if measure == "weighted_error":
        title, of_truth = f"{title} (weighted error)", rule["truth_weighted_error"]
    else:
        of_truth = rule["truth_violation"]
    return Row(title, cells, f"{_thresholds(rule, measure)}; truth {formatted(of_truth, measure)}")


def _thresholds(rule: Graded, measure: str, unit: str = "") -> str:
    return f"{formatted(rule['great'], measure, unit)} / {formatted(rule['acceptable'], measure, unit)}"


def _overload_rows(results: Results) -> list[Row]:
    counts = [result["overloads"] if result else None for result in results]
    first = next((count for count in counts if count), None)
    if first is None:
        return []
    missed = [Cell(f"{count['missed']:,}" if count else "") for count in counts]
    false_alarms = [Cell(f"{count['false_alarms']:,}" if count else "") for count in counts]
    return [Row("Overloads missed", missed, f"of {first['overloads']:,}"), Row("False alarms", false_alarms)]


def _speed_rows(scorecards: Sequence[Scorecard]) -> list[Row]:
    speeds = [scorecard["speed"] for scorecard in scorecards]
    first = next((speed for speed in speeds if speed), None)
    if first is None:
        return []
    sizes: list[Literal["largest", "industrial"]] = ["largest", "industrial"]
    if first["largest"]["batch"] == first["industrial"]["batch"]:
        sizes = ["industrial"]
    rows = []
    for size in sizes:
        timings = [speed[size] if speed else None for speed in speeds]
        times = [Cell(duration(timing["seconds_per_row"]) if timing else "not timed") for timing in timings]
        rows.append(Row(f"Per row, {first[size]['batch']:,} at a time", times, f"{size} batch"))
        for baseline in first[size]["speed_up"]:
            ratios = [timing["speed_up"].get(baseline) if timing else None for timing in timings]
            cells = [Cell("" if ratio is None else f"{short_number(ratio)}×") for ratio in ratios]
            rows.append(Row(f"Speed-up on {baseline}", cells, "" if baseline == "exact" else "one row at a time"))
    return rows
