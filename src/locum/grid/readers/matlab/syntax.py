"""The tree that the parser builds. Each `offset` is a place in the text, for messages."""

from dataclasses import dataclass
from typing import TypeAlias

from numpy import ndarray

Expression: TypeAlias = "ndarray | str | Reference | Unary | Chain | Range | Brackets"
Arguments: TypeAlias = "list[Expression | None]"  # None is a bare colon
Statement: TypeAlias = "Assignment | Unpacking | Command | Conditional"


@dataclass(frozen=True)
class Reference:
    """`name.field.field(arguments)`: a variable, a part of one, or a call."""

    offset: int
    path: list[str]
    arguments: "Arguments | None"


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: Expression


@dataclass(frozen=True)
class Chain:
    """Operations applied from left to right. A transpose has no operand."""

    first: Expression
    steps: "list[tuple[str, Expression | None]]"


@dataclass(frozen=True)
class Range:
    bounds: list[Expression]


@dataclass(frozen=True)
class Brackets:
    rows: list[tuple[int, list[Expression]]]  # each with its offset
    is_cell_array: bool


@dataclass(frozen=True)
class Assignment:
    offset: int
    target: Reference
    value: Expression


@dataclass(frozen=True)
class Unpacking:
    """`[A, B] = function`."""

    offset: int
    names: list[str]
    function: str


@dataclass(frozen=True)
class Command:
    offset: int
    name: str


@dataclass(frozen=True)
class Conditional:
    offset: int
    branches: list[tuple[Expression, list[Statement]]]


@dataclass(frozen=True)
class Program:
    outputs: list[str]  # empty for a script
    body: list[Statement]
