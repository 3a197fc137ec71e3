"""An identification as a page, in a notebook, and as lines for a terminal."""

from pathlib import Path
from typing import Any

from locum._support.pages.html import render, write_page
from locum.identify.result import Identification
from locum.identify.views.drawing import draw_network

TEMPLATES = Path(__file__).parent / "templates"
MOST_ROWS = 1000  # of a table on the page
MOST_IN_NOTEBOOK = 100
MOST_PRINTED = 12  # equations in a terminal


def headline(result: Identification) -> str:
    wiring = result.estimate.wiring
    if wiring is None:
        return f"Recovered {len(result.outputs):,} equations with {result.tally()}."
    junctions = wiring.ends.max() + 1 - len(result.inputs)
    return (
        f"Recovered a {'radial' if wiring.radial else 'meshed'} feeder: {len(result.inputs):,} metered buses, "
        f"{junctions:,} hidden junctions and {len(wiring.ends):,} lines "
        f"({(wiring.trust > 0).sum():,} conditional, {(wiring.trust == 0).sum():,} unreliable)."
    )


def unit_note(result: Identification) -> str:
    if "time" in result.units:
        unit = result.units["time"] or "the unit of the column of times"
        return f"Time is in {unit}, and x and y are in the units of their columns."
    if not result.is_grid:
        stated = [sorted({u for name, u in result.units.items() if name[0] == quantity}) for quantity in "yx"]
        y, x = (f" ({', '.join(units)})" if units else "" for units in stated)
        return f"Coefficients are in the units of y{y} over those of x{x}."
    if result.units["system"] == "SI":
        return "Impedances are in ohms and admittances in siemens, for line-to-line kV and three-phase MW."
    base = f"{result.conventions.base_mva:g} MVA"
    if result.conventions.base_kv:
        base += f" and {result.conventions.base_kv:g} kV"
    return f"Values are per unit on {base}. Readings with no stated unit count as per unit."


def summary(result: Identification) -> str:
    lines = [
        headline(result),
        f"Method: {result.method}. {result.reason}",
        f"Used {result.rows_used:,} of {result.rows_read:,} rows.",
        *result.notes,
    ]
    if result.is_grid or "time" in result.units:
        lines.append(unit_note(result))
    if not result.is_grid and len(result.outputs) <= MOST_PRINTED:
        lines += ["", *(f"  {equation}" for equation in result.equations(8)), "  (~ conditional, ? unreliable)"]
    if result.findings:
        lines += ["", "Not determined:", *(f"- {f.what}: {f.why}. {f.remedy}" for f in result.findings)]
    return "\n".join(lines)


def write_identification_page(result: Identification, path: Path) -> None:
    write_page(path, TEMPLATES / "identification.html", **_content(result, MOST_ROWS))


def notebook_cell(result: Identification) -> str:
    return render(TEMPLATES / "identification_cell.html", **_content(result, MOST_IN_NOTEBOOK))


def _content(result: Identification, most: int) -> dict[str, Any]:
    wired = result.estimate.wiring is not None
    return {
        "result": result,
        "headline": headline(result),
        "unit_note": unit_note(result),
        "figure": draw_network(result),
        "equations": result.equations(12)[:most],
        "lines": result.lines.drop(columns="metered_buses_below", errors="ignore") if wired else None,
        "most": most,
    }
