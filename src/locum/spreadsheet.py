"""Tables as people and spreadsheets save them: delimited text, Parquet and workbooks.

A table's index is the file's own line or row number, so that a message can cite it.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from locum.errors import LocumError, listed, unknown

if TYPE_CHECKING:
    from numpy import ndarray
    from pandas import DataFrame

Recogniser = Callable[[str], object]
Row = tuple[int, list[str]]  # its line number, and its cells

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
MISSING = ("", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>", "nan", "null", "none", "missing")
BLOCK_CHARACTERS = 1 << 25
BLOCK_CELLS = 1 << 23
HEAD_ROWS = 200  # the header must be among them
MOST_COLUMNS = 100_000

_ONE_COLUMN = "\x1f"  # a separator that no text holds
_POINT = r"^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)([eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(\d+(,\d*)?|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)([eE][+-]?\d+)?$"
_FORMULA = r"[=+\-@\t\r]"


def read_table(
    path: str | PathLike[str], *, text: bool = False, known: Recogniser | None = None, sheet: str | None = None
) -> DataFrame:
    """The whole table. A column holds numbers if all its cells do; other columns stay text, with None for blanks.

    Args:
        text: Keep every cell of a text file or workbook as text, as suits names such as `1.10` or `3,4`.
        known: Recognises a column's name. It finds the header below any title, and the sheet in a workbook.
        sheet: The workbook's sheet, if several hold a table.
    """
    (table,) = _tables(Path(path), text, known, sheet, whole=True)
    return table


def read_blocks(
    path: str | PathLike[str], *, known: Recogniser | None = None, sheet: str | None = None
) -> Iterator[DataFrame]:
    """The table in blocks of rows with equal columns, for a file that need not fit in memory.

    A row of units below the header joins the names, as in `p [kW]`.
    """
    return _tables(Path(path), False, known, sheet, whole=False)


def where(table: DataFrame, label: object) -> str:
    """A row's place for a message, such as `loads.csv, line 7`."""
    return f"{table.attrs.get('source', 'The table')}, {table.index.name or 'row'} {label}"


def numbers(table: DataFrame, column: Any, *, gaps: bool = False) -> ndarray:
    """A column as finite floats, or an error that names the first cell that is none. With `gaps`, blanks are NaN."""
    import numpy as np
    import pandas as pd

    cells = table[column]
    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        spelled = cells.astype(str).str.strip().mask(cells.isna(), "")
        values = pd.to_numeric(spelled, errors="coerce").to_numpy(float, na_value=np.nan)
        odd = spelled[np.isnan(values) & ~spelled.str.lower().isin(MISSING).to_numpy()]
        if len(odd):
            words = odd[~odd.str.match(_COMMA) & ~odd.str.match(_POINT)]  # they kept the others from being read
            remedy = "Correct the cell." if len(words) else "Use one decimal mark throughout, and no thousands marks."
            label, cell = next(iter((words if len(words) else odd).items()))
            raise LocumError(f"{where(table, label)}: {cell[:40]!r} under {column!r} is not a plain number. {remedy}")
    finite = np.isfinite(values)
    if finite.all():
        return values
    if not gaps:
        label = table.index[finite.argmin()]
        raise LocumError(f"{where(table, label)}: the cell under {column!r} is empty or infinite. Enter a number.")
    return np.where(finite, values, np.nan)


def write_csv(path: str | PathLike[str], frame: DataFrame) -> None:
    """Without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) and not re.match(_POINT, cell) else cell

    safe = frame.copy(deep=False)
    for position, kind in enumerate(frame.dtypes):
        if kind.kind == "O":
            safe.isetitem(position, frame.iloc[:, position].map(inert))
    safe.rename(columns=inert).to_csv(path, index=False, lineterminator="\n")


def _tables(path: Path, text: bool, known: Recogniser | None, sheet: str | None, whole: bool) -> Iterator[DataFrame]:
    import pyarrow as pa
    from python_calamine import CalamineError

    suffix, found = path.suffix.lower(), False
    try:
        if suffix in PARQUET:
            tables = _parquet(path, whole)
        else:
            source = _workbook(path, known, sheet) if suffix in WORKBOOKS else _delimited(path, known)
            tables = _typed_tables(path, *source, text=text, whole=whole)
        for table in tables:
            table.index.name = "row" if suffix in PARQUET + WORKBOOKS else "line"
            table.attrs["source"] = str(path)
            if len(table):
                found = True
                yield table
    except UnicodeDecodeError as error:
        raise LocumError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or .parquet.") from error
    except (OSError, csv.Error, pa.ArrowException, CalamineError) as error:
        reason = getattr(error, "strerror", None) or error
        raise LocumError(f"Cannot read {path} as a table: {reason}. Check the path and the file's format.") from error
    if not found:
        raise LocumError(f"{path} has no rows below its header. Give a header, then one row for each record.")


def _parquet(path: Path, whole: bool) -> Iterator[DataFrame]:
    import pandas as pd
    from pyarrow import parquet

    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 14) as file:
        rows, start = max(1, BLOCK_CELLS // max(1, file.metadata.num_columns)), 1
        for batch in [file.read()] if whole else file.iter_batches(rows):
            table = batch.to_pandas(ignore_metadata=True)
            table.columns = [name.strip() for name in table.columns]
            table.index = pd.RangeIndex(start, start := start + len(table))
            yield _without_twins(table.dropna(how="all") if table.iloc[:, :1].isna().any(axis=None) else table, path)


def _workbook(path: Path, known: Recogniser | None, sheet: str | None) -> tuple[list[str], Iterable[Any], str]:
    from python_calamine import CalamineWorkbook

    def spelled(cell: object) -> str:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown(f"sheet of {path}", sheet, book.sheet_names)
    sheets = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        if rows := _filled((number, [spelled(cell) for cell in row]) for number, row in enumerate(cells, 1)):
            sheets[name] = rows
    recognised = {name: rows for name, rows in sheets.items() if _recognised(rows[:HEAD_ROWS], known) is not None}
    sheets = recognised or sheets
    if len(sheets) != 1:
        found = f"tables on the sheets {listed(map(repr, sheets))}. Keep one" if sheets else "no cells. Add a table"
        raise LocumError(f"{path} has {found}.")
    (rows,) = sheets.values()
    at = _header_position(rows[:HEAD_ROWS], known)
    return rows[at][1], [_columns(rows[at + 1 :], len(rows[at][1]), path)], "\t"


def _delimited(path: Path, known: Recogniser | None) -> tuple[list[str], Iterable[Any], str]:
    with path.open(encoding="utf-8-sig") as file:
        head = file.read(1 << 22).split("\n")[:HEAD_ROWS]
    if any("\0" in line for line in head):
        raise LocumError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or .parquet.")
    separator, (last_title_line, header) = _layout([line + "\n" for line in head], known, path)

    def blocks() -> Iterator[Any]:
        with path.open(encoding="utf-8-sig") as file:
            for _ in range(last_title_line):
                file.readline()
            line = last_title_line + 1
            while block := file.read(BLOCK_CHARACTERS) + file.readline():
                if '"' in block and block.count('"') % 2:  # the cut may lie inside a quoted cell
                    block += _until_quote(file)
                count = block.count("\n") + (block[-1] != "\n")
                yield _parsed(block, separator, range(line, line + count), len(header), path)
                line += count

    return header, blocks(), separator


def _until_quote(lines: Iterable[str]) -> str:
    taken = []
    for line in lines:
        taken.append(line)
        if line.count('"') % 2:
            break
    return "".join(taken)


def _rows(lines: Iterable[str], separator: str, first: int = 1, strict: bool = False) -> list[Row]:
    """Each is numbered by its last line."""
    reader = csv.reader(map(str.lstrip, lines) if separator == " " else lines, delimiter=separator, strict=strict,
                        skipinitialspace=True)  # fmt: skip
    try:
        return _filled((first - 1 + reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise csv.Error(f"a quote is misplaced at or before line {first - 1 + reader.line_num} ({error})") from error


def _filled(rows: Iterable[Row]) -> list[Row]:
    return [(number, cells) for number, cells in rows if any(map(str.strip, cells))]


def _layout(head: list[str], known: Recogniser | None, path: Path) -> tuple[str, Row]:
    """The separator under which most rows fit a header of several cells, and that header."""
    choices = []
    for separator in ("\t", ";", "|", ",", " ", _ONE_COLUMN):
        if separator != _ONE_COLUMN and not any(separator in line for line in head):
            continue
        if not (rows := _rows(head, separator)):
            continue
        at = _header_position(rows, known)
        header, body = rows[at][1], [cells for _, cells in rows[at + 1 :]]
        recognised = sum(bool(known(_name(cell))) for cell in header) if known else 0
        splits = len(header) > 1 and not (at and all(map(_is_number, filter(str.strip, header))))
        if separator == " ":  # names hold spaces too
            splits = splits and bool(body) and all(len(row) == len(header) and _is_number(row[-1]) for row in body)
            splits = splits and all(_is_number(row[1]) and (len(row) > 2 or _is_number(row[0])) for row in body)
        fitting = 1 + sum(len(cells) > 1 and not any(map(str.strip, cells[len(header) :])) for cells in body)
        if splits or separator == _ONE_COLUMN:
            choices.append(((recognised, fitting if splits else 0), separator, rows[at]))
    if not choices:
        raise LocumError(f"{path} is empty. Give a header, then one row for each record.")
    return max(choices, key=lambda choice: choice[0])[1:]


def _recognised(rows: list[Row], known: Recogniser | None) -> int | None:
    if known is None:
        return None
    hits = [sum(bool(known(_name(cell))) for cell in cells if not _is_number(cell)) for _, cells in rows]
    return hits.index(max(hits)) if any(hits) else None


def _header_position(rows: list[Row], known: Recogniser | None) -> int:
    """Titles are narrower than the table. A header may leave blank the cell above the rows' labels."""
    if (at := _recognised(rows, known)) is not None:
        return at
    widths = [sum(map(bool, map(str.strip, cells))) for _, cells in rows]
    usual = max(Counter(widths).items(), key=lambda item: item[::-1])[0]
    at = next(k for k, width in enumerate(widths) if width >= usual)
    if at and widths[at - 1] > 1 and not any(map(_is_number, rows[at - 1][1])) and any(map(_is_number, rows[at][1])):
        return at - 1
    return at - 1 if at and widths[at - 1] == usual - 1 and not rows[at - 1][1][0].strip() else at


def _is_number(cell: str) -> bool:
    return bool(re.match(_POINT, cell.strip()) or re.match(_COMMA, cell.strip()))


def _name(cell: str) -> str:
    return re.sub(rf"^(# +|'(?={_FORMULA}))", "", " ".join(cell.split()))


def _parsed(block: str, separator: str, lines: range, width: int, path: Path) -> Any:
    """Arrow parses regular text fast. The csv module takes ragged rows, and cells that are padded or span lines."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(k) for k in range(width)]
    if separator != " " and not ('"' in block and (f'{separator} "' in block or block.count('"') % 2)):
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block.encode()),
                arrow_csv.ReadOptions(column_names=names, block_size=1 << 24),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values='"' in block),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            if len(table) == len(lines):
                return table.append_column("line", pa.array(np.arange(lines.start, lines.stop)))
        except pa.ArrowInvalid:
            pass
    return _columns(_rows(io.StringIO(block), separator, lines.start, strict=True), width, path)


def _columns(rows: list[Row], width: int, path: Path) -> Any:
    import pyarrow as pa

    for number, cells in rows:
        if any(map(str.strip, cells[width:])):
            raise LocumError(
                f"{path}, line {number}: {len(cells)} cells under a header of {width}. "
                "Name every column, and quote any cell that holds the separator, such as a decimal comma."
            )
        cells += [""] * (width - len(cells))
    columns = {str(k): pa.array([cells[k] or None for _, cells in rows], pa.string()) for k in range(width)}
    return pa.table(columns | {"line": pa.array([number for number, _ in rows], pa.int64())})


def _typed_tables(
    path: Path, header: list[str], blocks: Iterable[Any], separator: str, *, text: bool, whole: bool
) -> Iterator[DataFrame]:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if len(header) > MOST_COLUMNS:
        raise LocumError(f"{path} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}. Remove some.")
    if whole and (blocks := list(blocks)):
        blocks = [pa.concat_tables(blocks)]
    names, mark, kept = [_name(cell) for cell in header], None, None
    named = [k for k, name in enumerate(names) if name]
    for block in blocks:
        if len(named) > 1:  # files that were joined repeat their header
            first, last = (pc.equal(block[k], header[k]) for k in (named[0], named[-1]))
            if pc.any(repeats := pc.and_(first, last).fill_null(False)).as_py():
                block = block.filter(pc.invert(repeats))
        if kept is None:
            if not whole and (units := _row_of_units(block)):
                names = [f"{name} [{units[k]}]" if name and k in units else name for k, name in enumerate(names)]
                block = block.slice(1)
            kept = [
                k for k, name in enumerate(names) if name or pc.any(pc.match_substring_regex(block[k], r"\S")).as_py()
            ]
        mark = mark or _decimal_mark(block, separator)
        columns = {k: _text(block[k]) if text else _typed(block[k], mark) for k in kept}
        table = pd.DataFrame(columns, index=block["line"].to_numpy(), copy=False)
        table.columns = [names[k] or f"column {k + 1}" for k in kept]
        yield _without_twins(table.dropna(how="all") if table.iloc[:, 0].hasnans else table, path)


def _row_of_units(block: Any) -> dict[int, str]:
    """Words in the first row, above most of the columns that have a number in the second."""
    if len(block) < 2:
        return {}
    first, second = (
        [(cell or "").strip() for cell in row.values()] for row in block.drop_columns("line").slice(0, 2).to_pylist()
    )
    above = {k: first[k] for k, cell in enumerate(second) if _is_number(cell)}
    words = {k: cell.strip("[]()") for k, cell in above.items() if cell.lower() not in MISSING}
    return words if 2 * len(words) > len(above) and not any(map(_is_number, words.values())) else {}


def _decimal_mark(block: Any, separator: str) -> str | None:
    """What the first rows prove. `1,234` and `1.234` prove nothing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    head = block.drop_columns("line").slice(0, max(20, 200_000 // block.num_columns))
    cells = pc.utf8_trim_whitespace(
        pa.chunked_array([c for column in head.columns for c in column.chunks], pa.string())
    )
    point, comma = (pc.match_substring_regex(cells, pattern) for pattern in (_POINT, _COMMA))
    points, commas = (pc.any(pc.and_not(a, b)).as_py() for a, b in ((point, comma), (comma, point)))
    if bool(points) != bool(commas):
        return "." if points else ","
    dotted = pc.any(pc.and_(point, pc.match_substring(cells, "."))).as_py()
    has_commas = pc.any(pc.and_(comma, pc.match_substring(cells, ","))).as_py()
    return "," if separator == ";" and has_commas and not dotted else None


def _typed(cells: Any, mark: str | None) -> ndarray:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    def cast(strings: Any) -> ndarray | None:
        try:
            strings.slice(0, 100).cast(pa.float64())  # failing on every cell is slow
            return strings.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None

    if mark == "," or (values := cast(cells)) is None:
        bare = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-")
        bare = pc.if_else(pc.is_in(pc.utf8_lower(bare), pa.array(MISSING)), None, bare)
        values = None if mark == "," else cast(bare)
        if values is None:
            point, comma = (pc.all(pc.match_substring_regex(bare, p), min_count=0).as_py() for p in (_POINT, _COMMA))
            if (
                comma
                and (mark == "," or not point)
                and not (mark == "." and pc.any(pc.match_substring(bare, ".")).as_py())
            ):
                values = cast(pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."))
            elif point and (mark == "." or not comma):
                values = cast(pc.replace_substring(bare, ",", ""))
    if values is None:
        return _text(cells)
    if len(values) and values[0].is_integer() and (values == values.round()).all() and abs(values).max() < 2**53:
        is_code = pc.any(pc.match_substring_regex(cells, r"^\s*0\d")).as_py()  # such as 007
        return _text(cells) if is_code else values.astype(np.int64)
    return values


def _text(cells: Any) -> ndarray:
    import pyarrow.compute as pc

    bare = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), f"^'({_FORMULA})", r"\1")
    return pc.if_else(pc.equal(bare, ""), None, bare).to_numpy()


def _without_twins(table: DataFrame, path: Path) -> DataFrame:
    repeated = table.columns.duplicated()
    for name in table.columns[repeated]:
        twins = [column for _, column in table[name].items()]
        if not all(twin.equals(twins[0]) for twin in twins):
            raise LocumError(f"{path}: several columns are named {name!r}, and they differ. Rename or remove one.")
    return table.loc[:, ~repeated] if repeated.any() else table
