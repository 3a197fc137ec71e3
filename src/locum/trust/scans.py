"""Single passes over rows, compiled: the check must cost far less than the model that it checks."""

import numpy as np
from numpy import ndarray

from locum._support.compiled import inline, kernel, read_only
from locum.ragged import Ragged

MOST_PAIRED = 48  # departures in a row, since their pairs grow as the square


def largest_magnitudes(values: ndarray | Ragged) -> ndarray:
    """Each row's largest absolute value. It is not finite if any value in the row is not."""
    if isinstance(values, Ragged):
        return np.array([abs(row).max(initial=0) for row in values], values.dtype)
    # Without the sign, floats sort as their bits do, with NaN last; and LLVM vectorises a maximum only of integers.
    bits = as_matrix(values).view(f"i{values.itemsize}")
    largest = np.empty(len(bits), bits.dtype)
    _largest_bits(bits, bits.dtype.type(np.iinfo(bits.dtype).max), largest)
    return largest.view(values.dtype)


def as_matrix(values: ndarray) -> ndarray:
    return read_only(values.reshape(len(values), -1))


@kernel
def _largest_bits(bits: ndarray, without_sign: int, largest: ndarray) -> None:
    narrow = largest.dtype.type
    for row in range(len(bits)):
        most = narrow(0)
        for column in range(bits.shape[1]):
            most = max(most, narrow(bits[row, column] & without_sign))
        largest[row] = most


@kernel
def scale_to_range(values: ndarray, middle: ndarray, half_range: ndarray, scaled: ndarray, first: int) -> ndarray:
    """Fill `scaled` from column `first`, with the training range as -1 to 1. Return how far each row lies beyond."""
    beyond = np.empty(len(values), np.float32)
    for row in range(len(values)):
        most, line = np.float32(1), scaled[row, first:]
        for column in range(values.shape[1]):
            line[column] = (values[row, column] - middle[column]) / half_range[column]
        for column in range(values.shape[1]):
            most = max(most, abs(line[column]))
        beyond[row] = most - 1
    return beyond


@kernel
def deepest_cells(scaled: ndarray, views: ndarray, depths: ndarray, cells: int) -> ndarray:
    """Look each row up in the table of each view, whose columns are cut into `cells`. Return its largest entry."""
    deepest = np.zeros(len(scaled), np.float32)
    for row in range(len(scaled)):
        for view in range(len(views)):
            cell = 0
            for k in range(views.shape[1]):
                place = (scaled[row, views[view, k]] + 1) * cells / 2
                cell = cell * cells + (int(min(place, cells - 1)) if place > 0 else 0)
            deepest[row] = max(deepest[row], depths[view, cell])
    return deepest


@inline
def _departures(row: ndarray, usual: ndarray, columns: ndarray) -> int:
    """Count the switches that are not in their usual position, and list their `columns`."""
    found = 0
    for column in range(len(row)):
        columns[found] = column
        found += row[column] != usual[column]
    return found


@inline
def _slot(row: ndarray, first: int, second: int, slots: int) -> int:
    """Where a pair of switches, in these positions, is counted. `slots` is a power of two."""
    one = np.uint64(first) << np.uint64(8) | np.uint64(np.uint8(row[first]))
    other = np.uint64(second) << np.uint64(8) | np.uint64(np.uint8(row[second]))
    mixed = (one << np.uint64(32) | other) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed >> np.uint64(40) & np.uint64(slots - 1)  # type: ignore[return-value]


@kernel
def count_pairs(switches: ndarray, usual: ndarray, counts: ndarray) -> None:
    """Count the rows that hold each pair of departures. A departure is also paired with itself."""
    columns = np.empty(len(usual) + 1, np.uint32)
    for row in switches:
        found = min(_departures(row, usual, columns), MOST_PAIRED)
        for i in range(found):
            for j in range(i + 1):
                slot = _slot(row, columns[i], columns[j], len(counts))
                counts[slot] = min(counts[slot] + 1, 2**16 - 1)


@kernel
def look_up_pairs(
    switches: ndarray, usual: ndarray, counts: ndarray, variable: ndarray, marked: ndarray, marks: ndarray
) -> tuple[ndarray, ndarray]:
    """Set `marks` in the `marked` column of each departure, and return two tables with a column for each row.

    One has the departures of each variable. The other has the training rows that hold the rarest departure, and the
    rarest pair.
    """
    columns = np.empty(len(usual) + 1, np.uint32)
    departures = np.zeros((variable[-1] + 1, len(switches)), np.float32)
    rarest = np.empty((2, len(switches)), np.float32)
    for number in range(len(switches)):
        row = switches[number]
        found, single, pair = _departures(row, usual, columns), 2**16 - 1, 2**16 - 1
        for i in range(found):
            column = columns[i]
            departures[variable[column], number] += 1
            marks[number, marked[column] + (row[column] > usual[column])] = 1
            single = min(single, counts[_slot(row, column, column, len(counts))])
            for j in range(i if i < MOST_PAIRED else 0):
                pair = min(pair, counts[_slot(row, column, columns[j], len(counts))])
        rarest[0, number], rarest[1, number] = single, min(single, pair)
    return departures, rarest
