"""Turn a block's topologies into a pattern, and into each lane's difference from the base case's bus matrix."""

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.solver.arithmetic import Value
from locum.grid.solver.block import LineChanges, Patches, Seats
from locum.grid.solver.circuit import Branches
from locum.grid.solver.crew import keep_step, leads, meet, mine
from locum.grid.solver.lanes import WIDTH, bits, lane_numbers, like, load, store, where
from locum.grid.solver.pattern import Matrix, Pattern, expand
from locum.grid.solver.two_ports import COEFFICIENTS


@step
def fit_pattern(filled: Matrix, matrix: Matrix, seats: Seats, pattern: Pattern) -> None:
    """Hold the union of the busbars that the lanes use. The last block's pattern often still serves."""
    n, is_stale = len(seats.busbars), False
    for bus in range(n):
        busbars = 2 if bits(load(seats.alive, n + bus) != 0) else 1
        is_stale |= busbars != seats.busbars[bus]
        seats.busbars[bus] = busbars
    if is_stale:
        expand(filled, matrix, seats.busbars, pattern)


@step
def change_lines(base: ndarray, changes: LineChanges, rows: ndarray, patches: Patches) -> None:
    for line in mine(len(patches.slot)):
        patches.slot[line] = -1
    meet()
    used = 0
    for lane in range(WIDTH if len(changes.start) and leads() else 0):
        for change in range(changes.start[rows[0, lane]], changes.start[rows[0, lane] + 1]):
            line = changes.line[change]
            is_new = patches.slot[line] < 0
            keep_step()
            if is_new:
                patches.slot[line] = used
                for k in range(COEFFICIENTS):
                    store(patches.coefficients, used + k, base[COEFFICIENTS * line + k])
                used += COEFFICIENTS
            for k in range(COEFFICIENTS):
                at, own = patches.slot[line] + k, changes.coefficients[COEFFICIENTS * change + k]
                store(patches.coefficients, at, where(lane_numbers() == lane, own, load(patches.coefficients, at)))
    meet()


@inline
def coefficient(base: ndarray, patches: Patches, line: int, k: int) -> Value:
    slot = load(patches.slot, line)
    return load(patches.coefficients, slot + k) if slot >= 0 else like(base, load(base, COEFFICIENTS * line + k))


@inline
def patched(matrix: Matrix, patches: Patches, pattern: Pattern, first: int, slot: int) -> Value:
    """Each lane's entry of the bus matrix at `slot`, given the `first` patch of its row."""
    value, patch = like(matrix.value, load(matrix.value, load(pattern.source, slot))), first
    while patch >= 0:
        if load(patches.column, patch) == load(pattern.column, slot):
            value += like(matrix.value, load(patches.value, patch))
        patch = load(patches.following, patch)
    return value


@step
def patch(branches: Branches, closed: ndarray, seats: Seats, patches: Patches, model: int) -> None:
    """For each line that a lane opens, moves or changes: take it from its base place, and add it where it is."""
    n, used, touched = len(seats.busbars), 0, 0
    for node in mine(2 * n):
        patches.first[node] = -1
    meet()
    for line in range(len(closed) if leads() else 0):
        at_origin = load(seats.busbar, load(branches.ends[0].at, line))
        at_end = load(seats.busbar, load(branches.ends[1].at, line))
        base = 1 if load(closed, line) else -1
        is_touched = load(patches.slot, line) >= 0 or bits((at_origin != base) | (at_end != base)) != 0
        patches.is_plain[line] = base == 1 and not is_touched
        if not is_touched:
            continue
        patches.touched[touched] = line
        touched += 1
        for origin_side in range(2):
            for end_side in range(2):
                is_here = (at_origin == origin_side + 1) & (at_end == end_side + 1)
                was_here = base == 1 and origin_side + end_side == 0
                if not (was_here or bits(is_here)):
                    continue
                origin, end = branches.ends[0].bus[line] + n * origin_side, branches.ends[1].bus[line] + n * end_side
                for k in range(4):
                    value = where(is_here, coefficient(branches.coefficients, patches, line, 4 * model + k), 0.0)
                    if was_here:
                        value -= branches.coefficients[COEFFICIENTS * line + 4 * model + k]
                    node = origin if k < 2 else end
                    store(patches.value, used, value)
                    patches.column[used], following = end if k % 2 else origin, patches.first[node]
                    keep_step()
                    patches.following[used], patches.first[node] = following, used
                    used += 1
    if leads():
        patches.touched[touched] = -1
    meet()
