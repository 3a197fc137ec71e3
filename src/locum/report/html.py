"""Scorecards of one dataset, as one self-contained page."""

from collections.abc import Iterable
from pathlib import Path

from locum.benchmark import find_use_case
from locum.errors import LocumError
from locum.folders import PathLike
from locum.report import plots, words
from locum.report.comparison import ranked, sections
from locum.report.page import write_page
from locum.report.verdict import pace, shown_splits, standing, verdict
from locum.scoring.scorecard import Scorecard, open_scorecards


def write_report(
    scorecards: PathLike | Iterable[Scorecard | PathLike], out: PathLike, *, own_plots: bool = True
) -> Path:
    """From scorecards, their files, or folders of those. `own_plots` are the use case's, which may draw true rows."""
    cards = ranked(open_scorecards(scorecards))
    for card in cards:
        if card["data"]["id"] != cards[0]["data"]["id"]:
            raise LocumError(
                f"{cards[0]['model']['name']} and {card['model']['name']} were scored on different data. "
                "Report them apart."
            )
        if words.score_label(card) != words.score_label(cards[0]):
            raise LocumError(
                f"{cards[0]['model']['name']} and {card['model']['name']} were scored by different rules. "
                "Score them with the same --rules."
            )
    shared = [plot(cards) for plot in (plots.error_against_time, plots.generalisation, plots.loss_curves)]
    return write_page(
        Path(out).expanduser(),
        Path(__file__).parent / "templates" / "report.html",
        cards=cards,
        verdict=verdict(cards),
        pace=pace(cards),
        standings=[standing(card, shown_splits(cards)) for card in cards],
        sections=sections(cards),
        plots=[
            *filter(None, shared),
            *(find_use_case(cards[0]["benchmark"]["use_case"]).plots(cards) if own_plots else ()),
        ],
        words=words,
    )
