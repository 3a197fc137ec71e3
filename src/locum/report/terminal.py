"""Scorecards as one compact table."""

from collections.abc import Sequence
from math import ceil

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from locum.report.comparison import Cell, ranked, score_rows, sections
from locum.report.labels import SHAPES, given_note, score_label
from locum.report.verdict import pace, standings, verdict
from locum.scorecard import Scorecard
from locum.scoring.grades import ACCEPTABLE, GREAT, UNACCEPTABLE

LABEL_WIDTH, MODEL_WIDTH = 22, 11  # models that do not fit side by side go on in another table
COLOURS = {GREAT: "green", ACCEPTABLE: "yellow", UNACCEPTABLE: "red"}


def _shape(cell: Cell) -> Text:
    return Text(cell.shape, COLOURS.get(cell.grade, ""))


def print_scorecards(scorecards: Sequence[Scorecard], console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    scorecards = ranked(scorecards)
    per_table = max(1, (console.width - LABEL_WIDTH) // MODEL_WIDTH)
    per_table = ceil(len(scorecards) / ceil(len(scorecards) / per_table))  # so that the tables are equally wide
    for first in range(0, len(scorecards), per_table):
        console.print(_table(scorecards[first : first + per_table]))
    legend = "  ".join(f"{shape} {grade}" for grade, shape in SHAPES.items())
    laws = ", ".join(next(iter(scorecards[0]["splits"].values()))["physics"])
    notes = [legend, given_note(scorecards)]
    if laws:
        notes.append(f"Laws, in order: {laws}.")
    notes += [" ".join(scorecard["model"]["training"].get("notes", ())) for scorecard in scorecards]
    for line in notes + scorecards[0]["data"]["notes"]:
        if line:
            console.print(Text(line, "dim"))
    console.print(Text(f"\n{verdict(scorecards)}", "bold"))
    if found := standings(scorecards):
        reasons = Table(box=None, show_header=False)
        for name, sentences in found.items():
            reasons.add_row(Text(name, "bold"), Text("\n".join(sentences)))
        console.print(reasons)
    if speeds := pace(scorecards):
        console.print(Text(speeds))


def _table(scorecards: Sequence[Scorecard]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(Text(scorecards[0]["benchmark"]["name"]), overflow="fold")
    for scorecard in scorecards:
        table.add_column(Text(scorecard["model"]["name"]), justify="right", overflow="fold")
    table.add_row("Given", *(scorecard["model"]["given"] for scorecard in scorecards))
    table.add_row(
        Text(score_label(scorecards[0])), *(f"{scorecard['score']:.1f}" for scorecard in scorecards), style="bold"
    )
    for row in score_rows(scorecards):
        table.add_row(Text(f" {row.label}"), *(Text(cell.text, COLOURS.get(cell.grade, "")) for cell in row.cells))
    for section in sections(scorecards):
        table.add_row(Text(section.title, "bold"))
        for row in section.accuracy:
            table.add_row(Text(f" {row.label}"), *(Text(f"{cell.text} ") + _shape(cell) for cell in row.cells))
        if section.laws:
            columns = zip(*(row.cells for row in section.laws), strict=True)
            table.add_row(" Laws", *(Text().join(map(_shape, column)) for column in columns))
        for row in section.others:
            table.add_row(Text(f" {row.label}"), *(Text(cell.text) for cell in row.cells))
    return table
