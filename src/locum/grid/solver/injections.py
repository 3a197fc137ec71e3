"""From each lane's generators and loads to what its nodes must inject or hold."""

import math

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.solver.arithmetic import Value, add
from locum.grid.solver.block import Columns, Injections, Nodes, Seats, Start
from locum.grid.solver.circuit import Units
from locum.grid.solver.crew import crew_max, meet, mine, my_lanes, owns
from locum.grid.solver.lanes import bits, like, load, pair, store, where
from locum.grid.solver.pattern import Pattern
from locum.grid.solver.tables import read_rows


@inline
def add_at(array: ndarray, seats: Seats, bus: int, position: int, value: Value) -> None:
    """Add `value` to the node on which an element stands. It is a product, so that NaN never goes unnoticed."""
    busbar = load(seats.busbar, position)
    if not bits(busbar != 1):
        add(array, bus, value)
        return
    add(array, bus, value * where(busbar == 1, 1.0, 0.0))
    if seats.busbars[bus] == 2:
        add(array, bus + len(seats.busbars), value * where(busbar == 2, 1.0, 0.0))


@inline
def value_at(array: ndarray, seats: Seats, bus: int, position: int) -> Value:
    """The value at the node on which an element stands."""
    if seats.busbars[bus] == 1:
        return load(array, bus)
    return where(load(seats.busbar, position) == 2, load(array, bus + len(seats.busbars)), load(array, bus))


@step
def inject(
    units: Units, base_mva: float, given: Injections, seats: Seats, pattern: Pattern, nodes: Nodes, columns: Columns
) -> None:
    """Set each node's target, which of its quantities are free, and the magnitude that it holds."""
    n, per_unit, first, second = len(seats.busbars), 1.0 / base_mva, columns[0], columns[1]
    for position in mine(pattern.size[0]):
        node = load(pattern.order, position)
        alive = load(seats.alive, node) != 0
        store(nodes.target, node, 0.0)
        store(nodes.magnitude, node, 1.0)
        store(nodes.free_p, node, alive)
        store(nodes.free_q, node, alive)

    read_rows(given.load_p, len(units.load_bus), seats.row, first)
    read_rows(given.load_q, len(units.load_bus), seats.row, second)
    for k in range(len(units.load_bus)):
        bus = load(units.load_bus, k)
        if owns(bus):
            add_at(nodes.target, seats, bus, load(units.load_at, k), pair(load(first, k), load(second, k)) * -per_unit)

    read_rows(given.prod_p, len(units.bus), seats.row, first)
    read_rows(given.prod_v, len(units.bus), seats.row, second)
    for k in range(len(units.bus)):
        bus = load(units.bus, k)
        if not owns(bus):
            continue
        at, set_point = load(units.at, k), load(second, k) * load(units.per_kv, k)
        add_at(nodes.target, seats, bus, at, pair(load(first, k) * per_unit + 0.0 * set_point, load(units.fixed_q, k)))
        if load(units.regulates, k):
            magnitude, busbar = where(set_point > 0.0, set_point, math.nan), load(seats.busbar, at)
            _hold(nodes, bus, busbar == 1, magnitude)
            if seats.busbars[bus] == 2:
                _hold(nodes, bus + n, busbar == 2, magnitude)

    for k in range(len(units.slacks)):
        for lane in my_lanes():
            slack = seats.slack[k, lane]
            if slack >= 0:
                nodes.free_p[units.bus[slack] + n * (seats.busbar[units.at[slack], lane] - 1), lane] = 0.0
    meet()


@inline
def _hold(nodes: Nodes, node: int, holds: Value, magnitude: Value) -> None:
    store(nodes.magnitude, node, where(holds, magnitude, load(nodes.magnitude, node)))
    store(nodes.free_q, node, where(holds, 0.0, load(nodes.free_q, node)))


@step
def start_from_base(start: Start, pattern: Pattern, nodes: Nodes, voltage: ndarray) -> bool:
    """Returns whether every lane holds the base case's magnitudes."""
    deviation = like(voltage, 0.0)
    for position in mine(pattern.size[0]):
        node = load(pattern.order, position)
        is_free = like(voltage, load(nodes.free_q, node)) > 0.0
        magnitude = where(is_free, load(start.magnitude, node), like(voltage, load(nodes.magnitude, node)))
        store(voltage, node, magnitude * load(start.phase, node))
        deviation += (magnitude - load(start.magnitude, node)) * (magnitude - load(start.magnitude, node))
    return not bits(crew_max(deviation) > 1e-12)
