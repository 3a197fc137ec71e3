"""Put one row's switch positions in a lane, and order rows so that those in a block are alike."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from locum.compiled import inline, kernel, step
from locum.grid.network import DISCONNECTED
from locum.grid.solver.arithmetic import Value
from locum.grid.solver.block import Seats, Switches
from locum.grid.solver.circuit import IDLE, Branches, Switching
from locum.grid.solver.crew import meet, mine
from locum.grid.solver.lanes import differences, lane_numbers, load, store, where


@inline
def next_change(table: ndarray, row: int, base: ndarray, start: int) -> int:
    """The first column from `start` at which the row differs from `base`, or the number of columns."""
    if len(table) == 0:
        return len(base)
    row = min(row, len(table) - 1)
    while start + 32 <= len(base):
        found = differences(table, row, base, start)
        if found:
            return start + trailing_zeros(found)
        start += 32
    if start < len(base) and len(base) >= 32:
        found = differences(table, row, base, len(base) - 32) >> (start + 32 - len(base))
        return start + trailing_zeros(found) if found else len(base)
    while start < len(base) and table[row, start] == base[start]:
        start += 1
    return start


@inline
def _entry(table: ndarray, row: int, column: int) -> int:
    return table[min(row, len(table) - 1), column]


@step
def vacate(switching: Switching, slacks: ndarray, seats: Seats, keep: Value) -> None:
    """Return every lane but those to `keep` to the base case."""
    n = len(switching.in_service)
    for position in mine(len(switching.base)):
        store(seats.busbar, position, where(keep, load(seats.busbar, position), load(switching.base, position)))
    for bus in mine(n):
        store(seats.alive, bus, where(keep, load(seats.alive, bus), load(switching.in_service, bus)))
        store(seats.alive, n + bus, where(keep, load(seats.alive, n + bus), 0))
    for k in mine(len(slacks)):
        store(seats.slack, k, where(keep, load(seats.slack, k), slacks[k]))
    meet()


@step
def repeat_first(seats: Seats, filled: int) -> None:
    """Spare lanes solve the first lane's row again."""
    _repeat_first(seats.row, filled)
    _repeat_first(seats.busbar, filled)
    _repeat_first(seats.alive, filled)
    _repeat_first(seats.slack, filled)


@inline
def _repeat_first(array: ndarray, filled: int) -> None:
    for item in range(len(array)):
        store(array, item, where(lane_numbers() < filled, load(array, item), array[item, 0]))


@inline
def seat(
    switching: Switching,
    branches: Branches,
    generator_at: ndarray,
    switches: Switches,
    row: int,
    busbar: ndarray,
    lane: int,
    changed: ndarray,
) -> int:
    """List the positions that the row changes, and return their number. An element is off if any input says so."""
    topo_vect, line_status, gen_status = switches
    base, count = switching.base, 0
    position = next_change(topo_vect, row, base, 0)
    while position < len(base):
        if switching.line[position] != IDLE:
            count = _switch(base, busbar, lane, position, _entry(topo_vect, row, position), changed, count)
        position = next_change(topo_vect, row, base, position + 1)

    line = next_change(line_status, row, switching.base_closed, 0)
    while line < len(switching.base_closed):
        state = 1 if _entry(line_status, row, line) else DISCONNECTED
        if state == DISCONNECTED or len(topo_vect) == 0:
            count = _switch(base, busbar, lane, branches.ends[0].at[line], state, changed, count)
            count = _switch(base, busbar, lane, branches.ends[1].at[line], state, changed, count)
        line = next_change(line_status, row, switching.base_closed, line + 1)

    for k in range(count):
        line = switching.line[changed[k]]
        if line >= 0:
            origin, end = branches.ends[0].at[line], branches.ends[1].at[line]
            is_open = min(busbar[origin, lane], busbar[end, lane]) == DISCONNECTED
            if is_open or (len(line_status) > 0 and not _entry(line_status, row, line)):
                count = _switch(base, busbar, lane, origin, DISCONNECTED, changed, count)
                count = _switch(base, busbar, lane, end, DISCONNECTED, changed, count)

    for generator in range(len(generator_at) if len(gen_status) else 0):
        if not _entry(gen_status, row, generator):
            count = _switch(base, busbar, lane, generator_at[generator], DISCONNECTED, changed, count)
        elif len(topo_vect) == 0:
            count = _switch(base, busbar, lane, generator_at[generator], 1, changed, count)
    return count


@inline
def _switch(base: ndarray, busbar: ndarray, lane: int, position: int, state: int, changed: ndarray, count: int) -> int:
    if busbar[position, lane] == base[position] != state:
        changed[count] = position
        count += 1
    busbar[position, lane] = state
    return count


@kernel
def grouping_keys(switching: Switching, severity: ndarray, switches: Switches, keys: ndarray) -> None:
    """Sorting by these brings together rows that split the same substations, and then rows that are equally hard."""
    topo_vect, line_status, _ = switches
    for row in range(len(keys)):
        key, bus, splits, hardest = 0, -1, 0, 0
        position = next_change(topo_vect, row, switching.base, 0)
        while position < len(switching.base):
            state, line = _entry(topo_vect, row, position), switching.line[position]
            if state == 2 and switching.bus[position] != bus and splits < 3:
                bus, splits = switching.bus[position], splits + 1
                key += (1 + bus % 8191) << (62 - 13 * splits)
            elif state == DISCONNECTED and 0 <= line < len(severity):
                hardest = max(hardest, severity[line])
            position = next_change(topo_vect, row, switching.base, position + 1)
        line = next_change(line_status, row, switching.base_closed, 0)
        while line < len(severity):
            hardest = max(hardest, severity[line])
            line = next_change(line_status, row, switching.base_closed, line + 1)
        keys[row] = key + hardest
