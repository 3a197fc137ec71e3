"""Columns of pandapower's tables as plain arrays."""

from typing import Any

import numpy as np
from numpy import ndarray


def numbers(table: Any, column: str, default: float = np.nan) -> ndarray:
    """`default` stands in for a missing column and for empty cells."""
    if column not in table:
        return np.full(len(table), default)
    return table[column].astype(float).fillna(default).to_numpy(copy=True)


def flags(table: Any, column: str) -> ndarray:
    return numbers(table, column, 0) != 0


def names(net: Any, kind: str) -> list[str]:
    """Each element's own name, or else its table and index."""
    table = net[kind]
    given = table["name"].astype(object).where(table["name"].notna(), "") if "name" in table else [""] * len(table)
    return [str(name) or f"{kind}_{index}" for index, name in zip(table.index, given, strict=True)]


def stacked(parts: list[dict[str, Any]]) -> dict[str, ndarray]:
    """Join the columns of several kinds of element. A single value holds for every element of its kind."""
    return {key: np.concatenate([np.broadcast_to(part[key], len(part["bus"])) for part in parts]) for key in parts[0]}
