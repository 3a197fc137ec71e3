"""Which of a row's busbars a slack can reach."""

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.network import DISCONNECTED
from locum.grid.solver.block import MOST_LABELS, Search, Seats
from locum.grid.solver.circuit import IDLE, Branches, Switching, Units
from locum.grid.solver.cuts import are_independent
from locum.grid.solver.tables import Table, entry


@inline
def is_surely_whole(switching: Switching, units: Units, seats: Seats, lane: int, search: Search, changes: int) -> bool:
    """The quick test. It also marks the second busbars in use as alive.

    Splitting a substation is opening the tie between its busbars, whose label is the XOR of the lines moved.
    """
    n, count = len(switching.in_service), 0
    for k in range(len(units.slacks)):
        if seats.busbar[units.at[units.slacks[k]], lane] == DISCONNECTED:
            return False
    for k in range(changes):
        position = search.changed[k]
        state, bus, line = seats.busbar[position, lane], switching.bus[position], switching.line[position]
        if state == DISCONNECTED and (line < 0 or switching.base[position] == DISCONNECTED):
            continue
        if count == MOST_LABELS or (line >= 0 and switching.base[position] == DISCONNECTED):
            return False
        if state == 1:
            continue
        # Both ends of an open line are listed, and so is each element on a second busbar.
        owner, place = (bus if state == 2 else -1 - line), 0
        while place < count and search.owners[place] != owner:
            place += 1
        if place == count:
            search.owners[place], search.labels[place] = owner, switching.label[position]
            count += 1
        elif state == 2:
            search.labels[place] ^= switching.label[position]
        if state == 2:
            seats.alive[n + bus, lane] = 1
    return switching.is_whole and are_independent(search.labels, count)


@inline
def _node(switching: Switching, busbar: ndarray, lane: int, position: int) -> int:
    return switching.bus[position] + len(switching.in_service) * (busbar[position, lane] - 1)


@inline
def _root(parent: ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@step
def first_cut_off(
    switching: Switching, branches: Branches, units: Units, seats: Seats, lane: int, search: Search
) -> int:
    """Choose the slacks, and mark the nodes that they reach as alive.

    Returns a substation that is cut off, or -1.
    """
    busbar, parent, members, n = seats.busbar, search.parent, search.members, len(switching.in_service)
    for node in range(2 * n):
        parent[node], members[node], seats.alive[node, lane] = node, 0, 0
    for position in range(len(switching.base)):
        if busbar[position, lane] != DISCONNECTED and switching.line[position] != IDLE:
            members[_node(switching, busbar, lane, position)] = 1
    for bus in range(n):
        if switching.in_service[bus] and switching.is_labelled[bus] and not members[n + bus]:
            members[bus] = 1
    for line in range(len(branches.ends[0].bus)):
        if busbar[branches.ends[0].at[line], lane] != DISCONNECTED:
            a = _root(parent, _node(switching, busbar, lane, branches.ends[0].at[line]))
            b = _root(parent, _node(switching, busbar, lane, branches.ends[1].at[line]))
            if a != b:
                small, large = (a, b) if members[a] < members[b] else (b, a)
                parent[small] = large
                members[large] += members[small]

    for k in range(len(units.slacks)):
        slack = seats.slack[k, lane] = _acting_slack(switching, units, busbar, lane, search, units.slacks[k])
        if slack >= 0:
            seats.alive[_root(parent, _node(switching, busbar, lane, units.at[slack])), lane] = 1
    cut_off = -1
    for node in range(2 * n):
        seats.alive[node, lane] = seats.alive[_root(parent, node), lane]
        if members[node] and not seats.alive[node, lane]:
            cut_off = node % n
    return cut_off


@inline
def _acting_slack(switching: Switching, units: Units, busbar: ndarray, lane: int, search: Search, slack: int) -> int:
    """The slack, unless it is off or an heir is in a larger island. Among several slacks, heirs share its bus."""
    chosen, largest = -1, 0
    for k in range(-1, len(units.heirs)):
        generator = slack if k < 0 else units.heirs[k]
        if busbar[units.at[generator], lane] == DISCONNECTED:
            continue
        size = search.members[_root(search.parent, _node(switching, busbar, lane, units.at[generator]))]
        if size > largest and (len(units.slacks) == 1 or units.bus[generator] == units.bus[slack]):
            chosen, largest = generator, size
    return chosen


@step
def shed(switching: Switching, units: Units, seats: Seats, lane: int, load_p: Table, row: int) -> float:
    """Disconnect whatever stands on a dead busbar, and return the load lost, in MW."""
    busbar, lost = seats.busbar, 0.0
    for load in range(len(units.load_at)):
        position = units.load_at[load]
        if busbar[position, lane] != DISCONNECTED and not seats.alive[_node(switching, busbar, lane, position), lane]:
            lost += entry(load_p, len(units.load_at), row, load)
    for position in range(len(switching.base)):
        if busbar[position, lane] != DISCONNECTED and not seats.alive[_node(switching, busbar, lane, position), lane]:
            busbar[position, lane] = DISCONNECTED
    return lost
