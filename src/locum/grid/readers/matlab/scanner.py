"""Text to tokens, with a short cut for the rows of plain numbers and names that make up most of a file."""

import re
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.readers.matlab import limits
from locum.grid.readers.matlab.limits import Refusal

GAP = re.compile(r"(?:[ \t\f\xa0]++|%[^\n]*+|\.\.\.[^\n]*+\n?)*+")
TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]++(?:\.(?![*/^']|\.\.)[0-9]*+)?|\.[0-9]++)(?:[eEdD][+-]?[0-9]++)?)
      | (?P<name>[A-Za-z][A-Za-z0-9_]*+)
      | (?P<text>'(?:[^'\n]|'')*+'|"(?:[^"\n]|"")*+")
      | (?P<symbol>\.[*/^']|[=~<>]=|&&|\|\||.|\n)
      | (?P<finish>\Z)""",
    re.VERBOSE,
)
COMMENT = re.compile(r"%[^\n]*+")
BLOCK_COMMENT_MARK = re.compile(r"^[ \t]*+%([{}])[ \t]*+$", re.MULTILINE)
EMPTY_CELL = re.compile(r"[,;\n][ \t]*+,")
# Runs of rows are short, so that one odd row sends only its neighbours the slow way.
NUMBER_ROWS = re.compile(r"(?:[-+.,0-9eEInfNai \t]*+(?:;|(?:%[^\n]*+)?\n)){1,500}+")
NAME_ROWS = re.compile(r"(?:[ \t]*+'[^'\n]*+';?[ \t]*+\n){1,500}+")


class Token(NamedTuple):
    kind: str
    text: str
    offset: int
    after_gap: bool


class Scanner:
    """`token` is the next one that the parser has not taken."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.count = 0
        self.slow_until = 0
        self.token = self._scan(0)

    def take(self) -> Token:
        token = self.token
        self.count += 1
        if self.count > limits.TOKENS:
            raise Refusal(f"the file has more than {limits.TOKENS:,} tokens outside plain rows", token.offset)
        end = token.offset + len(token.text)
        ends_value = token.kind in ("number", "name") or token.text in (")", "]", "}", "'", ".'")
        is_transpose = ends_value and self.text.startswith("'", end)
        self.token = Token("symbol", "'", end, False) if is_transpose else self._scan(end)
        return token

    def accept(self, *texts: str) -> bool:
        found = self.token.text in texts
        if found:
            self.take()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(repr(text))

    def take_name(self) -> str:
        if self.token.kind != "name":
            raise self.unexpected("a name")
        return self.take().text

    def unexpected(self, wanted: str) -> Refusal:
        found = {"": "the end of the file", "\n": "the end of the line"}.get(self.token.text)
        return Refusal(f"expected {wanted}, but found {found or repr(self.token.text[:30])}", self.token.offset)

    def gap_follows(self) -> bool:
        return self.text.startswith((" ", "\t", "..."), self.token.offset + len(self.token.text))

    def take_plain_rows(self, in_cell_array: bool) -> ndarray | None:
        """From the start of a row, some whole rows that hold only numbers, or only one name each."""
        start = self.token.offset
        run = start >= self.slow_until and (NAME_ROWS if in_cell_array else NUMBER_ROWS).match(self.text, start)
        if not run:
            return None
        rows = np.array(run[0].split("'")[1::2], object)[:, None] if in_cell_array else _numbers(run[0])
        if rows is None:
            self.slow_until = run.end()
        else:
            self.token = self._scan(run.end())
        return rows

    def _scan(self, offset: int) -> Token:
        gap = GAP.match(self.text, offset)
        token = gap and TOKEN.match(self.text, gap.end())
        assert token and token.lastgroup  # both patterns match anywhere
        return Token(token.lastgroup, token[0], token.start(), token.start() > offset)


def without_block_comments(text: str) -> str:
    """Blanks out each `%{ ... %}`, which may nest, and keeps every offset."""
    kept, depth, start = [], 0, 0
    for mark in BLOCK_COMMENT_MARK.finditer(text) if "%{" in text else ():
        if mark[1] == "{":
            depth += 1
            if depth == 1:
                kept.append(text[start : mark.start()])
                start = mark.start()
        elif depth:
            depth -= 1
            if depth == 0:
                kept.append(" " * (mark.end() - start))
                start = mark.end()
    if depth:
        raise Refusal("this block comment has no closing %}", start)
    return "".join([*kept, text[start:]])


def _numbers(rows: str) -> ndarray | None:
    rows = COMMENT.sub("", rows)
    lines = rows.replace(";", "\n").replace(",", " ")
    if lines.isspace() or ("," in rows and EMPTY_CELL.search(f";{rows}")):
        return None
    try:
        return np.loadtxt(lines.split("\n"), ndmin=2, comments=None)
    except ValueError:  # an expression, or rows of unequal length: the parser will tell which
        return None
