"""Turn a block's topologies into a pattern, and into each lane's difference from the base case's bus matrix."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from locum._support.compiled import inline, step
from locum.grid.solver.circuit import Branches
from locum.grid.solver.coefficients import COEFFICIENTS, DC
from locum.grid.solver.simd.arithmetic import Value
from locum.grid.solver.simd.lanes import bits, lane_numbers, like, load, store, where
from locum.grid.solver.simd.threads import (
    barrier,
    is_first_thread,
    lane_count,
    sum_over_threads,
    thread_range,
    warp_barrier,
)
from locum.grid.solver.sparse.pattern import Matrix, Pattern, expand
from locum.grid.solver.steps.block import LINES_A_WORD, LineChanges, Patches, Topology, node_at


@step
def fit_pattern(filled: Matrix, matrix: Matrix, topology: Topology, pattern: Pattern) -> None:
    """Hold the union of the busbars that the lanes use. The last block's pattern often still serves."""
    n, most, is_stale = len(topology.busbars), len(topology.alive) // len(topology.busbars), False
    for bus in range(n):
        busbars = 1
        for each in range(2, most + 1):
            if bits(load(topology.alive, node_at(bus, each, n)) != 0):
                busbars = each
        is_stale |= busbars != topology.busbars[bus]
        topology.busbars[bus] = busbars
    if is_stale:
        expand(filled, matrix, topology.busbars, pattern)


@step
def change_lines(base: ndarray, changes: LineChanges, rows: ndarray, patches: Patches, tap_changers: int) -> None:
    """Give slots to the lines whose parameters some lane changes, after those of the tap changers."""
    for line in thread_range(len(patches.slot)):
        patches.slot[line] = -1
    barrier()
    used = COEFFICIENTS * tap_changers
    for lane in range(lane_count() if len(changes.start) and is_first_thread() else 0):
        for change in range(changes.start[rows[0, lane]], changes.start[rows[0, lane] + 1]):
            line = changes.line[change]
            is_new = patches.slot[line] < 0
            warp_barrier()
            if is_new:
                patches.slot[line] = used
                for k in range(COEFFICIENTS):
                    store(patches.coefficients, used + k, base[COEFFICIENTS * line + k])
                used += COEFFICIENTS
            for k in range(COEFFICIENTS):
                at, own = patches.slot[line] + k, changes.coefficients[COEFFICIENTS * change + k]
                store(patches.coefficients, at, where(lane_numbers() == lane, own, load(patches.coefficients, at)))
    barrier()


@inline
def coefficient(base: ndarray, patches: Patches, line: int, k: int) -> Value:
    slot = load(patches.slot, line)
    return load(patches.coefficients, slot + k) if slot >= 0 else like(base, load(base, COEFFICIENTS * line + k))


@step
def negative_reactances(branches: Branches, topology: Topology, patches: Patches) -> tuple[Value, Value]:
    """The lanes in which some closed line's reactance is negative, and those in which one has changed its sign."""
    negative = reversed_ = like(branches.coefficients, 0.0)
    for line in thread_range(len(patches.slot)):
        is_closed = load(topology.busbar, load(branches.ends[0].at, line)) > 0
        susceptance = coefficient(branches.coefficients, patches, line, 4 * DC).real
        base = load(branches.coefficients, COEFFICIENTS * line + 4 * DC).real
        negative += where(is_closed & (susceptance < 0.0), 1.0, 0.0)
        reversed_ += where(is_closed & (susceptance * base < 0.0), 1.0, 0.0)
    return sum_over_threads(negative) > 0.0, sum_over_threads(reversed_) > 0.0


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
def patch(branches: Branches, closed: ndarray, topology: Topology, patches: Patches, model: int) -> int:
    """For each line that a lane opens, moves or changes: take it from its base place, and add it where it is.

    Returns the number of patches.
    """
    n, used = len(topology.busbars), 0
    for node in thread_range(len(patches.first)):
        patches.first[node] = -1
    touched = _list_touched(branches, closed, topology, patches)
    for place in range(touched):
        line = patches.touched[place]
        at_origin = load(topology.busbar, load(branches.ends[0].at, line))
        at_end = load(topology.busbar, load(branches.ends[1].at, line))
        for origin_busbar in range(1, topology.busbars[branches.ends[0].bus[line]] + 1):
            for end_busbar in range(1, topology.busbars[branches.ends[1].bus[line]] + 1):
                is_here = (at_origin == origin_busbar) & (at_end == end_busbar)
                was_here = load(closed, line) != 0 and origin_busbar == end_busbar == 1
                if not (was_here or bits(is_here)):
                    continue
                origin = node_at(branches.ends[0].bus[line], origin_busbar, n)
                end = node_at(branches.ends[1].bus[line], end_busbar, n)
                for k in range(4):
                    value = where(is_here, coefficient(branches.coefficients, patches, line, 4 * model + k), 0.0)
                    if was_here:
                        value -= branches.coefficients[COEFFICIENTS * line + 4 * model + k]
                    used = append_patch(patches, used, origin if k < 2 else end, end if k % 2 else origin, value)
    barrier()
    return used


@inline
def _list_touched(branches: Branches, closed: ndarray, topology: Topology, patches: Patches) -> int:
    """All threads mark the lines that need patches, and the first lists them. It gets their number, and the rest 0."""
    for word in thread_range(len(patches.marks)):
        marks = 0
        for line in range(LINES_A_WORD * word, min(LINES_A_WORD * (word + 1), len(closed))):
            at_origin = load(topology.busbar, load(branches.ends[0].at, line))
            at_end = load(topology.busbar, load(branches.ends[1].at, line))
            base = 1 if load(closed, line) else -1
            is_touched = load(patches.slot, line) >= 0 or bits((at_origin != base) | (at_end != base)) != 0
            patches.is_plain[line] = base == 1 and not is_touched
            if is_touched:
                marks |= 1 << (line - LINES_A_WORD * word)
        patches.marks[word] = marks
    barrier()
    count = 0
    if is_first_thread():
        for word in range(len(patches.marks)):
            marks = patches.marks[word]
            while marks:
                patches.touched[count] = LINES_A_WORD * word + trailing_zeros(marks)
                count, marks = count + 1, marks & (marks - 1)
        patches.touched[count] = -1
    return count


@inline
def append_patch(patches: Patches, used: int, node: int, column: int, value: Value) -> int:
    """Add to an entry of the bus matrix. Returns the number of patches."""
    store(patches.value, used, value)
    patches.column[used], following = column, patches.first[node]
    warp_barrier()
    patches.following[used], patches.first[node] = following, used
    return used + 1
