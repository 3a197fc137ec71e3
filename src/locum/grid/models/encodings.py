"""LeapNet's encodings of `topo_vect` as bits, which are all zero for the unsplit grid."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from locum.errors import LocumError

MOST_BITS = 4096
Splits = Sequence[tuple[ndarray, Sequence[int]]]  # positions in `topo_vect`, and their busbars


def templates(splits: Splits, positions: int) -> ndarray:
    """(splits, positions): the busbar that each split gives to each position, or 0 outside its substation."""
    if len(splits) > MOST_BITS:
        raise LocumError(f'This encoding needs over {MOST_BITS:,} bits. Set encoding to "given_list" or "raw".')
    table = np.zeros((len(splits), positions), np.int8)
    for row, (own, busbars) in zip(table, splits, strict=True):
        row[own] = busbars
    return table


def _by_substation(substation: ndarray) -> list[ndarray]:
    return np.split(np.arange(len(substation)), np.flatnonzero(np.diff(substation)) + 1)


def every_split(substation: ndarray) -> Splits:
    """Every pattern of every substation, but for the unsplit one."""
    splits: list[tuple[ndarray, Sequence[int]]] = []
    for own in _by_substation(substation):
        patterns = range(1, min(2 ** len(own), MOST_BITS + 2 - len(splits)))
        splits += [(own, [1 + (pattern >> k & 1) for k in range(len(own))]) for pattern in patterns]
    return splits


def seen_splits(substation: ndarray, topo_vect: ndarray) -> Splits:
    """The patterns that occur with every element of their substation connected."""
    splits: list[tuple[ndarray, Sequence[int]]] = []
    for own in _by_substation(substation):
        busbars = topo_vect[:, own[0] : own[-1] + 1]
        splits += [
            (own, row) for row in np.unique(busbars[(busbars == 2).any(axis=1) & (busbars > 0).all(axis=1)], axis=0)
        ]
    return splits


def matches(topo_vect: ndarray, table: ndarray) -> ndarray:
    """One bit per template. A disconnected element matches either busbar."""
    used = np.flatnonzero(table.any(axis=0))
    first, second = (np.asarray(topo_vect[:, used] == busbar, np.float32) for busbar in (1, 2))
    wants_first, wants_second = (np.equal(table[:, used].T, busbar).astype(np.float32) for busbar in (1, 2))
    return (first @ wants_second + second @ wants_first == 0) & (second @ wants_second > 0)
