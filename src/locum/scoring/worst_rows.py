"""How many rows are far worse than the acceptable error, and how bad the worst one is."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from locum._support.pages.words import short_number
from locum.scorecard import Check
from locum.scoring.blocks import GROUPS, Piece
from locum.scoring.bounds import Bounded, bounded_share, highest_usual
from locum.scoring.checks import LEAST_BLOCKS, check

# Multiples of the acceptable error.
BAD, GROSS = 2, 5
BAD_ROWS, BAD_ROWS_BOUND = 0.01, 0.05  # the share of rows that may be bad, as seen and as bounded


class WorstRows:
    def __init__(self, name: str) -> None:
        self._name, self._worst = name, 0.0
        self._rows, self._bad_rows = np.zeros((2, GROUPS), int)
        self._by_block: dict[int, float] = {}  # the worst of each, while there are few

    def add(self, multiples: ndarray, piece: Piece) -> None:
        """`multiples` holds each row's error over the acceptable one."""
        self._rows[piece.group] += len(multiples)
        self._bad_rows[piece.group] += np.count_nonzero(multiples > BAD)
        self._worst = max(self._worst, float(multiples.max()))
        if len(self._by_block) < LEAST_BLOCKS:
            for block in np.unique(piece.blocks)[:LEAST_BLOCKS].tolist():
                self._by_block[block] = max(self._by_block.get(block, 0.0), multiples[piece.blocks == block].max())

    def checks(self, blocks: int, least_blocks: int) -> Iterator[Check]:
        """With `least_blocks` or more but too few to count on, the spread of their errors must make up for it."""
        name, bad = self._name, bounded_share(self._bad_rows, self._rows, blocks)
        is_few = least_blocks <= blocks < LEAST_BLOCKS
        finding = (
            f"{name} is off by over {BAD} times the acceptable error in {short_number(100 * bad.value)}% of rows, "
            f"where {BAD_ROWS:.0%} is allowed"
        )
        yield check("worst rows", name, bad, BAD_ROWS, finding, 2 * BAD_ROWS_BOUND if is_few else BAD_ROWS_BOUND)
        if is_few:
            usual = highest_usual(np.array(list(self._by_block.values())), BAD_ROWS_BOUND)
            finding = f"by the spread of its errors, one case in 20 has {name} off by {times(usual.value, BAD)}"
            yield check("spread of errors", name, usual, BAD, finding)
        finding = f"in its worst row, {name} is off by {times(self._worst, GROSS)}"
        yield check("worst row", name, Bounded.certain(self._worst), GROSS, finding)


def times(multiple: float, limit: float) -> str:
    return f"{short_number(multiple)} times the acceptable error, where {limit} times is allowed"
