"""Parses expressions, with MATLAB's precedence and its rules for spaces inside brackets."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from locum.grid.readers.matlab import limits
from locum.grid.readers.matlab.limits import Refusal
from locum.grid.readers.matlab.scanner import Scanner
from locum.grid.readers.matlab.syntax import Arguments, Brackets, Chain, Expression, Range, Reference, Unary

LOOSEST_FIRST = ("||", "&&", "|", "&", "== ~= < <= > >=", ":", "+ -", "* / .* ./")
PRECEDENCE = {operator: level for level, operators in enumerate(LOOSEST_FIRST) for operator in operators.split()}
PREFIXES = ("+", "-", "~")


class ExpressionParser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.depth = 0
        self.spaces_separate = False

    def expression(self, loosest: int = 0) -> Expression:
        left = self._prefixed()
        while (level := self._operator_level()) >= loosest:
            offset = self.scanner.token.offset
            operators, operands = [], []
            while self._operator_level() == level:
                operators.append(self.scanner.take().text)
                operands.append(self.expression(level + 1))
            if operators[0] != ":":
                left = Chain(left, list(zip(operators, operands, strict=True)))
            elif len(operands) <= 2:
                left = Range([left, *operands])
            else:
                raise Refusal("a range has at most three parts", offset)
        return left

    def reference(self) -> Reference:
        scanner = self.scanner
        offset = scanner.token.offset
        path = [scanner.take_name()]
        while scanner.accept("."):
            path.append(scanner.take_name())
        self._check_depth(len(path))
        if self._separated() or not scanner.accept("("):
            return Reference(offset, path, None)
        arguments: Arguments = []
        with self.nested():
            while not scanner.accept(")"):
                if arguments:
                    scanner.expect(",")
                arguments.append(None if scanner.accept(":") else self.expression())
        return Reference(offset, path, arguments)

    @contextmanager
    def nested(self, spaces_separate: bool = False) -> Iterator[None]:
        outer, self.spaces_separate = self.spaces_separate, spaces_separate
        self.depth += 1
        self._check_depth(self.depth)
        yield
        self.depth -= 1
        self.spaces_separate = outer

    def _check_depth(self, depth: int) -> None:
        if depth > limits.NESTING:
            raise Refusal(f"this is nested more than {limits.NESTING} deep", self.scanner.token.offset)

    def _separated(self) -> bool:
        return self.spaces_separate and self.scanner.token.after_gap

    def _operator_level(self) -> int:
        """-1 if no operator follows. `[1 -2]` has two cells, and `[1 - 2]` one."""
        text = self.scanner.token.text
        if text in PREFIXES and self._separated() and not self.scanner.gap_follows():
            return -1
        return PRECEDENCE.get(text, -1)

    def _prefixed(self, in_exponent: bool = False) -> Expression:
        if self.scanner.token.text not in PREFIXES:
            return self._operand() if in_exponent else self._power()
        with self.nested(self.spaces_separate):
            return Unary(self.scanner.take().text, self._prefixed(in_exponent))

    def _power(self) -> Expression:
        base = self._operand()
        steps: list[tuple[str, Expression | None]] = []
        while self.scanner.token.text in ("^", ".^", "'", ".'"):
            operator = self.scanner.take().text
            steps.append((operator, self._prefixed(in_exponent=True) if "^" in operator else None))
        return Chain(base, steps) if steps else base

    def _operand(self) -> Expression:
        scanner = self.scanner
        kind, text, *_ = scanner.token
        if kind == "name":
            return self.reference()
        if kind not in ("number", "text") and text not in ("(", "[", "{"):
            raise scanner.unexpected("a value")
        scanner.take()
        if kind == "number":
            return np.array([[float(text.lower().replace("d", "e"))]])
        if kind == "text":
            return text[1:-1].replace(text[0] * 2, text[0])
        with self.nested(spaces_separate=text != "("):
            if text != "(":
                return self._brackets(is_cell_array=text == "{")
            inner = self.expression()
            scanner.expect(")")
            return inner

    def _brackets(self, is_cell_array: bool) -> Brackets:
        scanner = self.scanner
        closing = "}" if is_cell_array else "]"
        rows: list[tuple[int, list[Expression]]] = []
        while not scanner.accept(closing):
            if scanner.accept(";", "\n"):
                continue
            offset = scanner.token.offset
            plain = scanner.take_plain_rows(is_cell_array)
            rows.append((offset, self._row(closing) if plain is None else [plain]))
        return Brackets(rows, is_cell_array)

    def _row(self, closing: str) -> list[Expression]:
        scanner = self.scanner
        cells = [self.expression()]
        while True:
            has_comma = scanner.accept(",")
            if scanner.token.text in (";", "\n", closing):
                return cells
            if scanner.token.text == "=" or not (has_comma or scanner.token.after_gap):
                raise scanner.unexpected(f"another value or {closing!r}")
            cells.append(self.expression())
