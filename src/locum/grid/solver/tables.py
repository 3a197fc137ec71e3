"""Move rows of the user's tables into lanes and back."""

from typing import NamedTuple

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.solver.lanes import TILE, WIDTH, load, store, tile_in, tile_out


class Table(NamedTuple):
    """Flat numbers, in whichever of the two arrays is not empty: one compiled kernel serves both precisions."""

    double: ndarray
    single: ndarray


@inline
def entry(table: Table, width: int, row: int, column: int) -> float:
    """A table of one row serves every row."""
    at = column + (row * width if len(table.double) + len(table.single) > width else 0)
    return table.double[at] if len(table.double) else table.single[at]


@step
def read_rows(table: Table, width: int, rows: ndarray, lanes: ndarray) -> None:
    if len(table.double) + len(table.single) == width:
        for column in range(width):
            store(lanes, column, entry(table, width, 0, column))
    elif width < TILE:
        for column in range(width):
            for lane in range(WIDTH):
                lanes[column, lane] = entry(table, width, rows[0, lane], column)
    else:
        starts = load(rows, 0) * width
        for column in range(0, width, TILE):
            if len(table.double):
                tile_in(table.double, starts, min(column, width - TILE), lanes)
            else:
                tile_in(table.single, starts, min(column, width - TILE), lanes)


@step
def write_rows(table: Table, offset: int, width: int, rows: ndarray, lanes: ndarray) -> None:
    if width < TILE:
        for column in range(width):
            for lane in range(WIDTH):
                if len(table.double):
                    table.double[offset + rows[0, lane] * width + column] = lanes[column, lane]
                else:
                    table.single[offset + rows[0, lane] * width + column] = lanes[column, lane]
    else:
        starts = load(rows, 0) * width + offset
        for column in range(0, width, TILE):
            if len(table.double):
                tile_out(table.double, starts, min(column, width - TILE), lanes)
            else:
                tile_out(table.single, starts, min(column, width - TILE), lanes)
