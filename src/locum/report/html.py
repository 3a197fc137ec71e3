"""Scorecards of one dataset side by side, as a self-contained page or in a notebook."""

import io
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from locum._support.folders import PathLike
from locum._support.pages import words
from locum._support.pages.html import check_page_replaceable, render, write_page
from locum._support.pages.latex import write_for_paper
from locum.benchmark import find_use_case
from locum.contracts import Plot, SupportsPlots
from locum.errors import LocumError, listed
from locum.report import labels
from locum.report.comparison import check_tables, ranked, score_rows, sections
from locum.report.latex import comparison_tables
from locum.report.terminal import print_scorecards
from locum.report.verdict import pace, standings, verdict
from locum.scorecard import Scorecard, rules_of
from locum.scoring.storage import open_scorecards

TEMPLATES = Path(__file__).parent / "templates"
MOST_MODELS, MOST_DRAWN = 100, 8
Scorecards = Scorecard | PathLike | Iterable[Scorecard | PathLike]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Ranked scorecards. It prints as a table, and a notebook shows that with the plots."""

    cards: list[Scorecard]

    @property
    def verdict(self) -> str:
        """Which models can stand in for the simulator, in a sentence."""
        return verdict(self.cards)

    def plots(self, own_plots: bool = True) -> list[Plot]:
        """Draw the plots. Each has a `title`, a `caption` and a matplotlib `figure`.

        `own_plots` adds those that show true values: the use case's, and the best model's fields and scalars.
        """
        from locum.report.fields import answer_plots, errors_over_time  # matplotlib is slow to load
        from locum.report.plots import error_against_time, generalisation, loss_curves

        shared = [plot(self.cards) for plot in (error_against_time, generalisation, loss_curves, errors_over_time)]
        best = ranked(sorted(self.cards, key=lambda scorecard: -scorecard["score"])[:MOST_DRAWN])
        plots = [plot for plot in shared if plot]
        if own_plots:
            use_case = find_use_case(best[0]["benchmark"]["use_case"])
            if isinstance(use_case, SupportsPlots):
                plots += use_case.plots(best)
            plots += answer_plots(best)
        return plots

    def __repr__(self) -> str:
        text = io.StringIO()
        print_scorecards(self.cards, Console(file=text, width=120, force_jupyter=False, color_system=None))
        return text.getvalue()

    def _repr_html_(self) -> str:
        return render(TEMPLATES / "cell.html", **self._content(own_plots=True))

    def _content(self, own_plots: bool) -> dict[str, Any]:
        return {
            "scorecards": self.cards,
            "verdict": self.verdict,
            "pace": pace(self.cards),
            "standings": standings(self.cards),
            "score_rows": score_rows(self.cards),
            "check_tables": check_tables,
            "sections": sections(self.cards),
            "plots": self.plots(own_plots),
            "words": words,
            "labels": labels,
        }


def compare(scorecards: Scorecards) -> Comparison:
    """Put scorecards of one dataset side by side. Give them, their files, or folders of those."""
    opened = open_scorecards(scorecards)
    if len(opened) > MOST_MODELS:
        raise LocumError(
            f"A report holds up to {MOST_MODELS} models, not {len(opened):,}. Rank them with `locum leaderboard`."
        )
    first = opened[0]
    for other in opened:
        pair = f"{first['model']['name']} and {other['model']['name']}"
        if other["data"]["id"] != first["data"]["id"]:
            raise LocumError(f"{pair} were scored on different data. Report them apart.")
        if rules_of(other) != rules_of(first):
            raise LocumError(
                f"{pair} were scored by different rules, {rules_of(first)} and {rules_of(other)}. "
                "Score them again with the same --rules, or report them apart."
            )
    return Comparison(ranked(_named_apart(_of_one_scorer(opened))))


def _of_one_scorer(scorecards: list[Scorecard]) -> list[Scorecard]:
    """Refuse scorecards that different code graded. If an old one does not say what graded it, add a note to each."""
    names = {scorecard["scorer"]: scorecard["model"]["name"] for scorecard in scorecards if "scorer" in scorecard}
    if len(names) > 1:
        raise LocumError(
            f"{listed(names.values(), 3)} were scored by different code: another locum, other laws or another exact "
            "solver. Score the older one again, or report them apart."
        )
    unknown = [scorecard["model"]["name"] for scorecard in scorecards if "scorer" not in scorecard]
    if not (names and unknown):
        return scorecards
    note = f"An earlier locum scored {listed(unknown, 3)}, and may have graded otherwise. To be sure, score again."
    logging.getLogger("locum").warning(note)
    noted = [scorecard.copy() for scorecard in scorecards]
    for scorecard in noted:
        scorecard["data"] = {**scorecard["data"], "notes": [*scorecard["data"]["notes"], note]}
    return noted


def write_report(scorecards: Scorecards, out: PathLike, *, own_plots: bool = True) -> Path:
    """Write what `compare` shows, and the details, as one page. `own_plots` may draw some true rows.

    If `out` is `NAME.tex`, it gets the table as LaTeX, and the folder `NAME-figures` gets the plots as PDF files.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() == ".tex":
        comparison = compare(scorecards)
        figures = [(plot.title, plot.figure) for plot in comparison.plots(own_plots)]
        return write_for_paper(path, comparison_tables(comparison.cards), figures)
    check_page_replaceable(path)
    return write_page(path, TEMPLATES / "report.html", **compare(scorecards)._content(own_plots))


def _named_apart(scorecards: list[Scorecard]) -> list[Scorecard]:
    """Number the models that share a name, in the order given: "fc", "fc (2)" and so on."""
    named: dict[str, Scorecard] = {}
    for scorecard in scorecards:
        name, number = scorecard["model"]["name"], 1
        while name in named:
            number += 1
            name = f"{scorecard['model']['name']} ({number})"
        named[name] = {**scorecard, "model": {**scorecard["model"], "name": name}}
    return list(named.values())
