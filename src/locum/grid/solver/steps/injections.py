"""From each lane's generators and loads to what its nodes must inject or hold."""

import math

from numpy import ndarray

from locum._support.compiled import inline, step
from locum.grid.solver.simd.arithmetic import Value, add
from locum.grid.solver.simd.lanes import bits, like, load, pair, store, where
from locum.grid.solver.simd.tables import Table, read_rows
from locum.grid.solver.simd.threads import barrier, max_over_threads, thread_lanes, thread_places, thread_range, unit_at
from locum.grid.solver.sparse.pattern import Pattern
from locum.grid.solver.steps.block import Columns, Injections, Nodes, PickUp, Start, Topology, node_at
from locum.grid.solver.units import Units


@inline
def add_at(array: ndarray, topology: Topology, bus: int, position: int, value: Value) -> None:
    """Add `value` to the node on which an element stands. It is a product, so that NaN never goes unnoticed."""
    busbar = load(topology.busbar, position)
    if not bits(busbar != 1):
        add(array, bus, value)
        return
    for each in range(1, topology.busbars[bus] + 1):
        add(array, node_at(bus, each, len(topology.busbars)), value * where(busbar == each, 1.0, 0.0))


@inline
def value_at(array: ndarray, topology: Topology, bus: int, position: int) -> Value:
    """The value at the node on which an element stands."""
    value = load(array, bus)
    for each in range(2, topology.busbars[bus] + 1):
        node = node_at(bus, each, len(topology.busbars))
        value = where(load(topology.busbar, position) == each, load(array, node), value)
    return value


@step
def inject(
    units: Units,
    base_mva: float,
    given: Injections,
    topology: Topology,
    pattern: Pattern,
    nodes: Nodes,
    columns: Columns,
    demand: ndarray,
    keep_demand: bool,
) -> None:
    """Set each node's target, which of its quantities are free, and the magnitude that it holds.

    The loads alone go to `demand`, if that is wanted.
    """
    n, per_unit, first, second = len(topology.busbars), 1.0 / base_mva, columns[0], columns[1]
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        alive = load(topology.alive, node) != 0
        store(nodes.target, node, 0.0)
        store(nodes.magnitude, node, 1.0)
        store(nodes.free_p, node, alive)
        store(nodes.free_q, node, alive)

    read_rows(given.load_p, len(units.load_bus), topology.row, first)
    read_rows(given.load_q, len(units.load_bus), topology.row, second)
    for place in thread_places(units.loads_by_bus, units.load_bus):
        k = unit_at(units.loads_by_bus, place)
        power = pair(load(first, k), load(second, k)) * -per_unit
        add_at(nodes.target, topology, load(units.load_bus, k), load(units.load_at, k), power)
    if len(units.load_current):
        _add_varying_loads(units, per_unit, topology, nodes, first, second)
    if keep_demand:
        barrier()
        for position in thread_range(pattern.size[0]):
            node = load(pattern.order, position)
            store(demand, node, -load(nodes.target, node))

    read_rows(given.prod_p, len(units.bus), topology.row, first)
    read_rows(given.prod_v, len(units.bus), topology.row, second)
    for place in thread_places(units.by_bus, units.bus):
        k = unit_at(units.by_bus, place)
        power = pair(load(first, k) * per_unit + 0.0 * load(second, k), load(units.fixed_q, k))
        add_at(nodes.target, topology, load(units.bus, k), load(units.at, k), power)
    for place in thread_places(units.by_regulated_bus, units.regulated_bus):
        k = unit_at(units.by_regulated_bus, place)
        if not load(units.regulates, k):
            continue
        held, set_point = load(units.regulated_bus, k), load(second, k) * load(units.per_kv, k)
        magnitude, busbar = where(set_point > 0.0, set_point, math.nan), load(topology.busbar, load(units.at, k))
        if load(units.is_remote, k):
            _hold(nodes, held, busbar > 0, magnitude)
            continue
        for each in range(1, topology.busbars[held] + 1):
            _hold(nodes, node_at(held, each, n), busbar == each, magnitude)

    for k in range(len(units.slacks)):
        for lane in thread_lanes():
            slack = topology.slack[k, lane]
            if slack >= 0:
                nodes.free_p[node_at(units.bus[slack], topology.busbar[units.at[slack], lane], n), lane] = 0.0
    barrier()


@inline
def _add_varying_loads(
    units: Units, per_unit: float, topology: Topology, nodes: Nodes, load_p: ndarray, load_q: ndarray
) -> None:
    for node in thread_range(len(nodes.by_current)):
        store(nodes.by_current, node, 0.0)
        store(nodes.by_impedance, node, 0.0)
    barrier()
    for place in thread_places(units.loads_by_bus, units.load_bus):
        k = unit_at(units.loads_by_bus, place)
        bus, at = load(units.load_bus, k), load(units.load_at, k)
        p, q = load(load_p, k) * per_unit, load(load_q, k) * per_unit
        current, impedance = load(units.load_current, k), load(units.load_impedance, k)
        add_at(nodes.by_current, topology, bus, at, pair(p * current.real, q * current.imag))
        add_at(nodes.by_impedance, topology, bus, at, pair(p * impedance.real, q * impedance.imag))


@step
def read_outputs(prod_p: Table, base_mva: float, topology: Topology, pick_up: PickUp) -> None:
    """Keep what the row asks of each generator, for the controls and the results."""
    read_rows(prod_p, len(pick_up.output), topology.row, pick_up.output)
    for k in thread_range(len(pick_up.output)):
        store(pick_up.output, k, load(pick_up.output, k) * (1.0 / base_mva))
        store(pick_up.picked, k, 0.0)
    barrier()


@inline
def _hold(nodes: Nodes, node: int, holds: Value, magnitude: Value) -> None:
    store(nodes.magnitude, node, where(holds, magnitude, load(nodes.magnitude, node)))
    store(nodes.free_q, node, where(holds, 0.0, load(nodes.free_q, node)))


@step
def start_from_base(start: Start, pattern: Pattern, nodes: Nodes, voltage: ndarray) -> bool:
    """Returns whether every lane holds the base case's magnitudes."""
    deviation = like(voltage, 0.0)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        is_free = like(voltage, load(nodes.free_q, node)) > 0.0
        magnitude = where(is_free, load(start.magnitude, node), like(voltage, load(nodes.magnitude, node)))
        store(voltage, node, magnitude * load(start.phase, node))
        deviation += (magnitude - load(start.magnitude, node)) * (magnitude - load(start.magnitude, node))
    return not bits(max_over_threads(deviation) > 1e-12)
