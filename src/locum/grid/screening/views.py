"""A study in words, in the terminal, and as files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from locum.folders import PathLike, claim, replacing, write_record
from locum.grid.screening.tables import has_limit
from locum.report.page import COLOURS, new_figure, write_page
from locum.report.words import joined
from locum.spreadsheet import write_csv

if TYPE_CHECKING:
    from locum.grid.screening.study import Study

KIND, FORMAT, RECORD = "study", 1, "study.json"
TABLES = ("overloads", "voltages", "cases", "violations", "lines", "buses")
_HEADINGS = {"worst_percent": "Worst %", "base_percent": "Base %", "lost_load_mw": "Lost MW", "worst_bus": "At bus"}
_BRIEF_CASES = (
    "contingency",
    "step",
    "status",
    "worst_bus",
    "lost_load_mw",
    "worst_percent",
    "worst_line",
    "lowest_pu",
)


class Excerpt(NamedTuple):
    title: str
    headings: list[str]
    is_text: list[bool]
    rows: list[list[str]]


def _count(number: int, thing: str, plural: str = "") -> str:
    return f"{number:,} {thing if number == 1 else plural or thing + 's'}"


def summary(study: "Study") -> list[str]:
    """Sentences: what was found, what was solved, and how."""
    counts, overloads, voltages = study.counts, study.overloads, study.voltages
    found = [
        "The file rates no line, so overloads are not checked."
        if not has_limit(study.grid).any()
        else "No line is overloaded."
    ]
    if len(overloads):
        worst = overloads.iloc[0]
        found = [
            f"{_count(len(overloads), 'line is', 'lines are')} overloaded; "
            f"the worst is {worst['line']}, at {worst['worst_percent']:.1f}% ({worst['contingency']})."
        ]
    if len(voltages):
        worst = voltages.iloc[0]
        found.append(
            f"{_count(voltages['bus'].nunique(), 'bus is', 'buses are')} beyond a voltage limit; "
            f"the worst is bus {worst['bus']}, at {worst['worst_pu']:.4f} pu ({worst['contingency']})."
        )
    elif not study.settings["dc"] and study.buses["lowest_pu"].notna().any():
        found.append(
            f"Voltages stay within their limits, from {study.buses['lowest_pu'].min():.4f} to "
            f"{study.buses['highest_pu'].max():.4f} pu."
        )
    if counts["diverged"]:
        found = [
            f"{counts['diverged']:,} of {_count(counts['cases'], 'case')} diverged.",
            *found * (counts["diverged"] < counts["cases"]),
        ]
    solved = "the base case" + f" and {_count(counts['contingencies'], 'contingency', 'contingencies')}" * bool(
        counts["contingencies"]
    )
    solved += f", at each of {counts['time_steps']:,} time steps" * (counts["time_steps"] > 1)
    method = joined(
        [
            "DC" if study.settings["dc"] else "AC power flow",
            *(k.replace("_", " ") for k, on in study.settings.items() if on and k != "dc"),
        ]
    )
    cut = f" In {_count(counts['islanded'], 'case')} the grid falls apart, and the main island is solved." * bool(
        counts["islanded"]
    )
    return [" ".join(found), f"Solved {solved}, with {method}.{cut}", *study.grid.network.notes]


def excerpts(study: "Study", rows: int) -> list[Excerpt]:
    tables = {"Overloaded lines": study.overloads, "Buses beyond their voltage limits": study.voltages}
    if (study.voltages["name"] == study.voltages["bus"].astype(str)).all():
        tables["Buses beyond their voltage limits"] = study.voltages.drop(columns="name")
    if study.counts["cases"] > 1:
        tables["Worst cases"] = study.cases[[name for name in _BRIEF_CASES if name in study.cases]]
    elif not len(study.overloads):
        loaded = study.lines.dropna(subset="base_percent").sort_values("base_percent", ascending=False)
        tables["Most loaded lines"] = loaded[["line", "base_percent", "p_or_mw", "q_or_mvar"]]
    return [
        Excerpt(
            title
            + f" ({rows} of {study.counts['cases'] if title == 'Worst cases' else len(table):,})" * (len(table) > rows),
            [
                _HEADINGS.get(name, name.replace("_", " ").capitalize().replace(" mw", " MW").replace(" mvar", " MVAr"))
                for name in table
            ],
            [kind.kind not in "fi" for kind in table.dtypes],
            [[_cell(name, value) for name, value in row.items()] for row in table.head(rows).to_dict("records")],
        )
        for title, table in tables.items()
        if len(table)
    ]


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if value != value else f"{value:.4f}" if name.endswith("_pu") else f"{value:,.1f}"


def print_study(study: "Study", rows: int = 10) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(highlight=False)
    for excerpt in excerpts(study, rows):
        columns = (
            Column(heading, justify="left" if text else "right", overflow="fold")
            for heading, text in zip(excerpt.headings, excerpt.is_text, strict=True)
        )
        table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in excerpt.rows:
            table.add_row(*map(Text, row))
        console.print(Text(excerpt.title, "bold"), table)
    for sentence in summary(study):
        console.print(Text(sentence))


def check_folder(out: PathLike) -> None:
    """Before a long study is run for nothing."""
    with claim(out, KIND, RECORD):
        pass


def save(study: "Study", out: PathLike) -> Path:
    with claim(out, KIND, RECORD) as folder:
        write_record(
            folder / RECORD, KIND, FORMAT, {"grid": study.grid.name, "settings": study.settings, "counts": study.counts}
        )
        for name in TABLES:
            with replacing(folder / f"{name}.csv") as unfinished:
                write_csv(unfinished, getattr(study, name))
        content = {"study": study, "summary": summary(study), "excerpts": excerpts(study, 50), "tables": TABLES}
        return write_page(folder / "report.html", Path(__file__).with_name("study.html"), figure=_map(study), **content)


def _map(study: "Study") -> Any:
    from matplotlib.colors import Normalize

    from locum.grid.drawing import draw_lines, segments

    network, figure = study.grid.network, new_figure(9, 5.5)
    outline, axes, loading = network.outline(), figure.subplots(), study.lines["worst_percent"].to_numpy()
    shape = segments(outline)
    lines = draw_lines(axes, outline, shape, loading, Normalize(0, 120))
    if has_limit(study.grid).any():
        figure.colorbar(lines, shrink=0.6, extend="max", label="Worst loading, %")
    beyond = network.labels.bus[study.buses["bus"].isin(study.voltages["bus"]).to_numpy()]
    marks = (
        (shape[1][loading > 100, 1], "x", 7, "Overloaded line"),
        (shape[0][beyond], "s", 14, "Bus beyond a voltage limit"),
    )
    for places, marker, size, label in marks:
        if len(places):
            style = {
                "color": COLOURS[1],
                "fillstyle": "none",
                "markersize": size if len(shape[0]) < 200 else 4,
                "zorder": 4,
            }
            axes.plot(*places.T, marker, label=label, rasterized=len(places) > 500, **style)
    if axes.lines:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
