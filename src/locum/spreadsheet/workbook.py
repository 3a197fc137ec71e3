"""Excel and OpenDocument workbooks: find the sheet that holds the table."""

from pathlib import Path

from python_calamine import CalamineWorkbook

from locum.errors import LocumError, listed, unknown
from locum.spreadsheet.rows import HEAD_ROWS, Recogniser, Row, Sheet, as_block, count_known, filled, header_position


def sheet_of(path: Path, known: Recogniser | None, sheet: str | None, text: bool) -> Sheet:
    rows = rows_of(path, known, sheet, text)
    below = header_position(rows[:HEAD_ROWS], known) + 1
    return Sheet(path, rows[:below], [as_block(rows[below:], len(rows[0][1]), path)])


def rows_of(path: Path, known: Recogniser | None, sheet: str | None = None, text: bool = True) -> list[Row]:
    """Of the sheet of that name, or else of the only one with known names, or else of the only one with cells."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown(f"sheet of {path}", sheet, book.sheet_names)
    sheets = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        numbered = ((number, row) for number, row in enumerate(cells, 1) if row.count("") < len(row))
        if rows := filled((number, [_spelled(cell, text) for cell in row]) for number, row in numbered):
            sheets[name] = rows
    sheets = {
        name: rows for name, rows in sheets.items() if any(count_known(cells, known) for _, cells in rows[:HEAD_ROWS])
    } or sheets
    if len(sheets) != 1:
        found = f"tables on the sheets {listed(map(repr, sheets))}. Keep one" if sheets else "no cells. Add a table"
        raise LocumError(f"{path} has {found}.")
    return sheets.popitem()[1]


def _spelled(cell: object, text: bool) -> str:
    """A number gets a fourth decimal, or 1.025 would pass for a thousand beside cells typed as 12,5."""
    if not isinstance(cell, float):
        return str(cell)
    spelled = str(int(cell) if cell.is_integer() else cell)
    return f"{spelled}0" if spelled[-4:-3] == "." and not text else spelled
