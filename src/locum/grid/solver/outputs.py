"""From each lane's voltages to the user's quantities, in the user's units."""

import math

from numpy import ndarray

from locum.compiled import inline, step
from locum.grid.solver.arithmetic import Value, argument, conj, larger, squared
from locum.grid.solver.block import Controls, Nodes, Patches, Results, Seats
from locum.grid.solver.circuit import Branches, Units
from locum.grid.solver.controls import regulated_q
from locum.grid.solver.injections import value_at
from locum.grid.solver.lanes import gather, lane_numbers, like, load, pair, scatter, sqrt, where
from locum.grid.solver.lanes import store
from locum.grid.solver.patches import coefficient
from locum.grid.solver.pattern import Pattern
from locum.grid.solver.two_ports import DC

LINE_OUTPUTS = ("a_or", "a_ex", "p_or", "p_ex", "q_or", "q_ex", "v_or", "v_ex", "theta_or", "theta_ex", "loading")
OUTPUTS = (*LINE_OUTPUTS, "vm_pu", "va_deg", "prod_p", "prod_q", "load_v")
A, P, Q, V, THETA, LOADING, VM, VA, PROD_P, PROD_Q, LOAD_V = 0, 2, 4, 6, 8, 10, 11, 12, 13, 14, 15
DEGREES = 180 / math.pi


@inline
def wants(out: Results, first: int, count: int) -> bool:
    for output in range(first, first + count):  # noqa: SIM110 (numba has no generators here)
        if out.offset[output] >= 0:
            return True
    return False


@step
def to_polar(pattern: Pattern, alive: ndarray, nodes: Nodes, with_angles: bool) -> Value:
    """Returns the lowest magnitude."""
    lowest = like(nodes.magnitude, 1.0)
    for position in range(pattern.size[0]):
        node = load(pattern.order, position)
        voltage = load(nodes.voltage, node)
        magnitude = sqrt(squared(voltage))
        store(nodes.magnitude, node, magnitude)
        lowest = where((magnitude < lowest) & (load(alive, node) != 0), magnitude, lowest)
        if with_angles:
            store(nodes.angle, node, argument(voltage, magnitude))
    return lowest


@step
def write_lines(
    branches: Branches, kv: ndarray, base_mva: float, dc: bool, seats: Seats, patches: Patches, nodes: Nodes, out: Results
) -> Value:
    """Returns the lanes in which some line has over 90° across its impedance: the mark of a spurious solution."""
    rows, lines, y = load(seats.row, 0), len(branches.origin), branches.coefficients
    overturned, with_powers, with_voltages = lane_numbers() < 0, wants(out, P, 4), wants(out, V, 4)
    for line in range(lines):
        origin, origin_at = load(branches.origin, line), load(branches.origin_at, line)
        end, end_at = load(branches.end, line), load(branches.end_at, line)
        closed = load(seats.busbar, origin_at) > 0
        if dc:
            b = coefficient(y, patches, line, 4 * DC)
            across = value_at(nodes.angle, seats, origin, origin_at) - value_at(nodes.angle, seats, end, end_at)
            v_or = pair(value_at(nodes.magnitude, seats, origin, origin_at), 0.0)
            v_ex = pair(value_at(nodes.magnitude, seats, end, end_at), 0.0)
            flow = b.real * across + b.imag
            i_or, i_ex = pair(flow / v_or.real, 0.0), pair(-flow / v_ex.real, 0.0)
        else:
            v_or, v_ex = value_at(nodes.voltage, seats, origin, origin_at), value_at(nodes.voltage, seats, end, end_at)
            own, mutual = coefficient(y, patches, line, 0) * v_or, coefficient(y, patches, line, 1) * v_ex
            overturned |= closed & ((own * conj(mutual)).real > 0.0)
            i_or, i_ex = own + mutual, coefficient(y, patches, line, 2) * v_or + coefficient(y, patches, line, 3) * v_ex

        for side in range(2):
            bus, at, voltage, current = (end, end_at, v_ex, i_ex) if side else (origin, origin_at, v_or, i_or)
            if out.offset[A + side] >= 0:
                base_amperes = 1000 / math.sqrt(3) * base_mva / kv[bus]
                _put(out, A + side, rows, lines, line, closed, sqrt(squared(current)) * base_amperes)
            if with_powers:
                power = voltage * conj(current) * base_mva
                _put(out, P + side, rows, lines, line, closed, power.real)
                _put(out, Q + side, rows, lines, line, closed, power.imag)
            if with_voltages:
                _put(out, V + side, rows, lines, line, closed, value_at(nodes.magnitude, seats, bus, at) * kv[bus])
                _put(out, THETA + side, rows, lines, line, closed, value_at(nodes.angle, seats, bus, at) * DEGREES)
        if out.offset[LOADING] >= 0:
            by_origin, by_end, by_power = branches.rating[line, 0], branches.rating[line, 1], branches.rating[line, 2]
            at_origin = squared(i_or) * larger(squared(v_or) * by_power**2, by_origin**2)
            at_end = squared(i_ex) * larger(squared(v_ex) * by_power**2, by_end**2)
            _put(out, LOADING, rows, lines, line, closed, sqrt(larger(at_origin, at_end)))
    return overturned


@inline
def _put(out: Results, output: int, rows: Value, width: int, column: int, connected: Value, value: Value) -> None:
    if out.offset[output] >= 0:
        scatter(out.buffer, out.single, rows, width, out.offset[output] + column, where(connected, value, 0.0))


@step
def write_buses(labelled: ndarray, seats: Seats, values: ndarray, scale: float, out: Results, output: int) -> None:
    """A split substation reports its first busbar, unless that is dead."""
    rows, n = load(seats.row, 0), len(seats.busbars)
    for k in range(len(labelled) if out.offset[output] >= 0 else 0):
        bus = load(labelled, k)
        value = like(values, math.nan)
        for side in range(seats.busbars[bus] - 1, -1, -1):
            value = where(load(seats.alive, bus + n * side) != 0, load(values, bus + n * side) * scale, value)
        scatter(out.buffer, out.single, rows, len(labelled), out.offset[output] + k, value)


@step
def write_units(
    units: Units,
    kv: ndarray,
    base_mva: float,
    dc: bool,
    prod_p: ndarray,
    weights: ndarray,
    seats: Seats,
    nodes: Nodes,
    controls: Controls,
    out: Results,
) -> None:
    """A slack takes its node's surplus. A node's generators share its reactive power by their ranges."""
    rows, count = load(seats.row, 0), len(units.bus)
    offset = out.offset
    for k in range(count if wants(out, PROD_P, 2) else 0):
        bus, at = load(units.bus, k), load(units.at, k)
        running = load(seats.busbar, at) > 0
        power, target = value_at(nodes.power, seats, bus, at), value_at(nodes.target, seats, bus, at)
        if offset[PROD_P] >= 0:
            p = gather(prod_p, rows, k)
            if len(weights):
                p += weights[k] * load(controls.slack_power, 0) * base_mva
            for slack in range(len(units.slacks)):
                p += where(load(seats.slack, slack) == k, (power - target).real * base_mva, 0.0)
            _put(out, PROD_P, rows, count, k, running, p)
        if offset[PROD_Q] >= 0:
            q = like(kv, 0.0 if dc else units.fixed_q[k])
            if units.regulates[k] and not dc:
                own, joint = units.q_range[k], value_at(controls.q_range, seats, bus, at)
                total = regulated_q(power, target, value_at(controls.pinned_q, seats, bus, at))
                q = own.real + (total - joint.real) * (own.imag / joint.imag)
            _put(out, PROD_Q, rows, count, k, running, q * base_mva)
    for k in range(len(units.load_bus) if offset[LOAD_V] >= 0 else 0):
        bus, at = load(units.load_bus, k), load(units.load_at, k)
        voltage = value_at(nodes.magnitude, seats, bus, at) * kv[bus]
        _put(out, LOAD_V, rows, len(units.load_bus), k, load(seats.busbar, at) > 0, voltage)
