"""Arrow columns of text as arrays: numbers under one decimal mark, or else text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from locum._support.tables.cells import FORMULA, GROUPING, MISSING, WITH_COMMA, WITH_POINT

SAMPLED_CELLS = 200_000


def decimal_mark(block: Any, prefers_comma: bool) -> str | None:
    """What the first rows prove. `1,234` and `1.234` prove nothing."""
    first_rows = block.slice(0, _sampled_rows(block))
    has_comma = (_any(pc.match_substring(column, ",")) for column in first_rows.columns[:-1])
    if len(first_rows) > 100 and not any(has_comma) and decimal_mark(block.slice(0, 100), prefers_comma):
        return "."  # without a comma, later rows cannot contradict it
    cells = _sample(block)
    point, comma = (pc.match_substring_regex(cells, pattern) for pattern in (WITH_POINT, WITH_COMMA))
    points, commas = _any(pc.and_not(point, comma)), _any(pc.and_not(comma, point))
    if points != commas:
        return "." if points else ","
    dotted = _any(pc.and_(point, pc.match_substring(cells, ".")))
    return "," if prefers_comma and not dotted and _any(pc.and_(comma, pc.match_substring(cells, ","))) else None


def unclear_number(block: Any, separator: str) -> str | None:
    """A cell such as `1.234` that may mean a thousand, in a block that proves no decimal mark.

    Excel writes semicolons where the comma is the decimal mark, so there any such cell is unclear. It writes tabs
    everywhere, so there it takes a column such as `987`, `1.234`, which no fixed number of decimals would give.
    """
    if separator not in (";", "\t"):
        return None
    for column in block.slice(0, _sampled_rows(block)).columns[:-1]:
        cells = _bare(column)
        if not pc.all(pc.match_substring_regex(cells, WITH_COMMA)).as_py():
            continue
        is_dotted = pc.match_substring(cells, ".")
        is_telling = _any(pc.match_substring_regex(cells, r",|\d{4}"))  # 1.234,5 or 1234 shows what a point means
        if _any(is_dotted) and not is_telling and (separator == ";" or _any(pc.invert(is_dotted))):
            return str(cells.filter(is_dotted)[0])
    return None


def typed(cells: Any, mark: str | None) -> ndarray:
    """Floats, whole numbers, or text where any cell is no number."""
    if len(cells) > 100 and _has_words(cells.slice(0, 100)):
        return as_text(cells)
    if mark != ",":
        values = _cast(cells)
    else:  # a point would be a thousands mark, which takes the slow way
        values = _cast(pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", "."))
    if values is None and (values := _spelled_numbers(_bare(cells), mark)) is None:
        return as_text(cells)
    if len(values) and values[0].is_integer() and (values == values.round()).all() and abs(values).max() < 2**53:
        is_code = _any(pc.match_substring_regex(cells, r"^\s*0\d"))  # such as 007
        return as_text(cells) if is_code else values.astype(np.int64)
    return values


def as_text(cells: Any) -> ndarray:
    """Equal cells share one object, as a long table repeats its names and times millions of times."""
    coded = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
    bare = pc.utf8_trim_whitespace(coded.dictionary)
    if _any(pc.starts_with(bare, "'")):
        bare = pc.replace_substring_regex(bare, f"^'({FORMULA})", r"\1")
    return pc.if_else(pc.equal(bare, ""), None, bare).to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]


def is_filled(cells: Any) -> ndarray:
    return pc.match_substring_regex(cells, r"\S").fill_null(False).to_numpy()


def _has_words(cells: Any) -> bool:
    """Whether some cell is no number, under either decimal mark."""
    bare = _bare(cells)
    return _cast(bare) is None and _any(
        pc.invert(pc.match_substring_regex(bare, f"{WITH_POINT}|{WITH_COMMA}|^[+-]?[iI]"))
    )


def _sampled_rows(block: Any) -> int:
    return max(20, SAMPLED_CELLS // block.num_columns)


def _sample(block: Any) -> Any:
    columns = block.slice(0, _sampled_rows(block)).columns[:-1]
    return _bare(pc.unique(pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())))


def _spelled_numbers(cells: Any, mark: str | None) -> ndarray | None:
    if mark != "," and (values := _cast(cells)) is not None:
        return values
    point, comma = (pc.all(pc.match_substring_regex(cells, p), min_count=0).as_py() for p in (WITH_POINT, WITH_COMMA))
    if not (point or comma):
        return None
    cells = pc.replace_substring_regex(cells, GROUPING, "")
    if comma and (mark == "," or not point) and not (mark == "." and _any(pc.match_substring(cells, "."))):
        return _cast(pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."))
    if point and (mark == "." or not comma or not _any(pc.match_substring(cells, ","))):
        return _cast(pc.replace_substring(cells, ",", ""))
    return None


def _bare(cells: Any) -> Any:
    bare = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(bare), pa.array(MISSING)), None, bare)


def _cast(cells: Any) -> ndarray | None:
    try:
        cells.slice(0, 100).cast(pa.float64())  # failing on every cell is slow
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())
