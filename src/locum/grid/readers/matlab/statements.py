"""Parses a file: a function or a script, made of assignments and `if` blocks."""

import numpy as np

from locum.grid.readers.matlab.expressions import ExpressionParser
from locum.grid.readers.matlab.limits import Refusal
from locum.grid.readers.matlab.scanner import Scanner, without_block_comments
from locum.grid.readers.matlab.syntax import Assignment, Command, Conditional, Program, Statement, Unpacking

SEPARATORS = (";", ",", "\n")
ENDS_OF_BLOCK = ("end", "else", "elseif", "function", "")
HOUSEKEEPING = ("clear", "clearvars", "clc", "close", "format", "disp", "fprintf")
UNSUPPORTED_KEYWORDS = ("for", "parfor", "while", "switch", "try", "global", "persistent", "classdef")


def parse(text: str) -> Program:
    return StatementParser(Scanner(without_block_comments(text))).program()


class StatementParser(ExpressionParser):
    def program(self) -> Program:
        scanner = self.scanner
        self._skip_separators()
        outputs = self._signature() if scanner.accept("function") else []
        body = self._block()
        if outputs and scanner.accept("end"):
            self._skip_separators()
        if scanner.token.text not in ("", "function"):  # further functions can never run, as calls are refused
            raise scanner.unexpected("a statement")
        return Program(outputs, body)

    def _skip_separators(self) -> None:
        while self.scanner.accept(*SEPARATORS):
            pass

    def _signature(self) -> list[str]:
        scanner = self.scanner
        outputs = self._names("]") if scanner.accept("[") else [scanner.take_name()]
        scanner.expect("=")
        scanner.take_name()
        if scanner.accept("("):
            self._names(")")  # they stay undefined, so any use is refused
        return outputs

    def _names(self, closing: str) -> list[str]:
        scanner = self.scanner
        names = []
        while not scanner.accept(closing):
            names.append("~" if scanner.accept("~") else scanner.take_name())
            scanner.accept(",")
        return names

    def _block(self) -> list[Statement]:
        body = []
        self._skip_separators()
        while self.scanner.token.text not in ENDS_OF_BLOCK:
            body.append(self._statement())
            if self.scanner.token.text not in SEPARATORS + ENDS_OF_BLOCK:
                raise self.scanner.unexpected("the end of the statement")
            self._skip_separators()
        return body

    def _statement(self) -> Statement:
        scanner = self.scanner
        offset = scanner.token.offset
        if scanner.token.text in UNSUPPORTED_KEYWORDS:
            raise Refusal(f"{scanner.token.text!r} is not supported", offset)
        if scanner.accept("if"):
            return self._conditional(offset)
        if scanner.accept("["):
            names = self._names("]")
            scanner.expect("=")
            function = scanner.take_name()
            if scanner.accept("("):
                self._names(")")
            return Unpacking(offset, names, function)
        target = self.reference()
        if scanner.accept("="):
            return Assignment(offset, target, self.expression())
        while target.path[0] in HOUSEKEEPING and scanner.token.kind == "name" and scanner.token.text != "end":
            scanner.take()  # as in `close all`
        return Command(offset, ".".join(target.path))

    def _conditional(self, offset: int) -> Conditional:
        scanner = self.scanner
        with self.nested():
            branches = [(self.expression(), self._block())]
            while scanner.accept("elseif"):
                branches.append((self.expression(), self._block()))
            if scanner.accept("else"):
                branches.append((np.array([[True]]), self._block()))
        if not scanner.accept("end"):
            raise Refusal("this 'if' has no 'end'", offset)
        return Conditional(offset, branches)
