"""Bounds on time and memory, whatever a file asks for."""

import math

FILE_BYTES = 128 * 2**20
TOKENS = 500_000  # rows of plain numbers or names do not count
NESTING = 32
MATRIX_VALUES = 20_000_000
COMPUTED_VALUES = 200_000_000


class Refusal(Exception):
    """Code that is wrong, or beyond the subset. `offset` is its place in the text."""

    def __init__(self, reason: str, offset: int | None = None) -> None:
        super().__init__(reason)
        self.offset = offset


class Budget:
    """Counts the values that a file computes, before room is made for them."""

    def __init__(self) -> None:
        self.spent = 0.0

    def spend(self, *shape: float) -> None:
        size = math.prod(max(length, 1) for length in shape)
        self.spent += size
        if size > MATRIX_VALUES:
            raise Refusal(f"this needs more than the {MATRIX_VALUES:,} values that a matrix may hold")
        if self.spent > COMPUTED_VALUES:
            raise Refusal(f"the file computes more than {COMPUTED_VALUES:,} values")
