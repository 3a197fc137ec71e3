"""A distributed slack: generators pick up the imbalance by their weights, each within its capacity.

One number a lane, the total that is picked up, is a further unknown of Newton's method, and the slack's active power
is the further equation. What the generators cannot give is shed from the loads, and a surplus that they cannot drop
takes them below their minimums.
"""

from numpy import ndarray

from locum._support.compiled import inline, step
from locum.grid.solver.simd.arithmetic import Value, absolute, add, clip, conj, larger, smaller
from locum.grid.solver.simd.lanes import bits, like, load, pair, store, where
from locum.grid.solver.simd.threads import (
    barrier,
    is_first_thread,
    lane_count,
    sum_over_threads,
    thread_lanes,
    thread_places,
    thread_range,
    unit_at,
)
from locum.grid.solver.sparse.elimination import substitute
from locum.grid.solver.sparse.pattern import Pattern
from locum.grid.solver.steps.block import Jacobian, Method, Nodes, PickUp, Problem, Sharing, node_at
from locum.grid.solver.steps.injections import add_at
from locum.grid.solver.steps.patches import patched

LAST_RESORT = 1e-12  # added to the slack's weight, so that it helps once no other unit can
EXHAUSTED = 1e30  # a level at which every unit has given all it has
MOST_PASSES, CLOSE_ENOUGH = 50, 1e-11


@step
def prepare(sharing: Sharing, method: Method, pattern: Pattern, nodes: Nodes) -> Value:
    """Find how far each generator can move. Returns the sum of all targets."""
    capacities, topology, pick_up = sharing
    n = len(topology.busbars)
    for lane in thread_lanes():
        unit = topology.slack[capacities.slack, lane]
        busbar = topology.busbar[capacities.at[max(unit, 0)], lane]
        pick_up.slack_node[0, lane] = node_at(capacities.bus[unit], busbar, n) if unit >= 0 else -1

    zero = like(pick_up.weight, 0.0)
    down = up = floor = supply = demand = zero
    for k in thread_range(len(capacities.bus)):
        output, is_slack = load(pick_up.output, k), load(topology.slack, capacities.slack) == k
        is_on = (load(topology.busbar, load(capacities.at, k)) > 0) & (zero < capacities.in_island[capacities.bus[k]])
        lowest, highest = zero + load(capacities.lowest, k), zero + load(capacities.highest, k)
        if not load(capacities.may_reverse, k):
            lowest, highest = _keeping_sign(output, lowest, highest)
        weight = load(method.slack_weights, k) + where(is_slack, LAST_RESORT, zero)
        takes_part = is_on & (weight > 0.0)
        if method.idle_units_rest:
            takes_part &= (output != 0.0) | is_slack
        room = where(takes_part, pair(smaller(lowest - output, zero), larger(highest - output, zero)), 0.0)
        own_floor = where(is_on, larger(output + room.real, zero), 0.0) + where(is_slack, LAST_RESORT, zero)
        store(pick_up.weight, k, where(takes_part, weight, 0.0))
        store(pick_up.room, k, room)
        store(pick_up.floor, k, own_floor)
        down, up, floor = down + room.real, up + room.imag, floor + own_floor
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        drawn = load(pick_up.demand, node)
        drawn = where(drawn.real * capacities.in_island[node % n] > 0.0, drawn, 0.0)
        store(pick_up.demand, node, drawn)
        supply, demand = supply + load(nodes.target, node).real, demand + drawn.real

    # An infinite room would make the sum over threads NaN on a GPU.
    down, up = sum_over_threads(larger(down, zero - EXHAUSTED)), sum_over_threads(smaller(up, zero + EXHAUSTED))
    floor, demand = sum_over_threads(floor), sum_over_threads(demand)
    if is_first_thread():
        store(pick_up.total_room, 0, pair(down, up))
        store(pick_up.last_resort, 0, pair(floor + LAST_RESORT, demand + LAST_RESORT))
        store(pick_up.total, 0, 0.0)
        store(pick_up.level, 0, 0.0)
        store(pick_up.unserved, 0, 0.0)
    return sum_over_threads(supply)


@inline
def _keeping_sign(output: Value, lowest: Value, highest: Value) -> tuple[Value, Value]:
    """A unit that generates does not start to pump, nor the other way round."""
    return where((output >= 0.0) & (lowest < 0.0), 0.0, lowest), where((output < 0.0) & (highest > 0.0), 0.0, highest)


@inline
def _room(pick_up: PickUp, k: int, is_up: Value) -> Value:
    room = load(pick_up.room, k)
    return where(is_up, room.imag, -room.real)


@step
def _level_for(pick_up: PickUp, goal: Value, is_up: Value, is_exhausted: Value) -> Value:
    """The level at which the units give `goal` in all, where each gives its weight × the level, or all its room.

    That sum is concave in the level, so Newton's method ends in a few passes.
    """
    level = where(is_exhausted, EXHAUSTED, load(pick_up.level, 0))
    for passes in range(MOST_PASSES):
        given = slope = like(level, 0.0)
        for k in thread_range(len(pick_up.weight)):
            weight, room = load(pick_up.weight, k), _room(pick_up, k, is_up)
            given += smaller(level * weight, room)
            slope += where(level * weight < room, weight, 0.0)
        missing, slope = goal - sum_over_threads(given), sum_over_threads(slope)
        is_pending = ~is_exhausted & (absolute(missing) > (CLOSE_ENOUGH if passes else 0.0))
        if not bits(is_pending):
            break
        level = where(
            is_pending, where((slope > 0.0) & (level * slope > -missing), level + missing / slope, 0.0), level
        )
    return level


@step
def distribute(sharing: Sharing, pattern: Pattern, nodes: Nodes, power: Value) -> None:
    """Raise the targets by `power` in all."""
    capacities, topology, pick_up = sharing
    total, room, last_resort = load(pick_up.total, 0) + power, load(pick_up.total_room, 0), load(pick_up.last_resort, 0)
    possible, before = clip(total, room.real, room.imag), load(pick_up.unserved, 0)
    unserved, is_up, zero = total - possible, total >= 0.0, like(total, 0.0)
    level = _level_for(pick_up, absolute(possible), is_up, unserved != 0.0)

    curtailed = smaller(unserved, zero) / last_resort.real
    for place in thread_places(capacities.by_bus, capacities.bus):
        k = unit_at(capacities.by_bus, place)
        given = smaller(level * load(pick_up.weight, k), _room(pick_up, k, is_up))
        picked = where(is_up, given, -given) + curtailed * load(pick_up.floor, k)
        add_at(
            nodes.target, topology, load(capacities.bus, k), load(capacities.at, k), picked - load(pick_up.picked, k)
        )
        store(pick_up.picked, k, picked)
    barrier()
    shed = (larger(unserved, zero) - larger(before, zero)) / last_resort.imag
    for position in thread_range(pattern.size[0] if bits(shed != 0.0) else 0):
        node = load(pattern.order, position)
        add(nodes.target, node, load(pick_up.demand, node) * shed)
    if is_first_thread():
        store(pick_up.total, 0, total)
        store(pick_up.level, 0, level)
        store(pick_up.unserved, 0, unserved)
    barrier()


@inline
def _is_new_slack(slack_node: ndarray, lane: int) -> bool:
    """Most blocks have one slack node, so a loop over the lanes' slacks skips the repeats."""
    return slack_node[0, lane] >= 0 and (lane == 0 or slack_node[0, lane] != slack_node[0, lane - 1])


@inline
def _at_slack(slack_node: ndarray, values: ndarray) -> Value:
    """The real part of each lane's value at its slack."""
    found = like(values, 0.0)
    for lane in range(lane_count()):
        if _is_new_slack(slack_node, lane):
            found = where(load(slack_node, 0) == slack_node[0, lane], load(values, slack_node[0, lane]).real, found)
    return found


@step
def slack_excess(slack_node: ndarray, nodes: Nodes) -> Value:
    """Active power that the slack injects beyond its target."""
    excess = _at_slack(slack_node, nodes.power) - _at_slack(slack_node, nodes.target)
    barrier()
    return excess


@step
def _slack_change(problem: Problem, steps: ndarray) -> Value:
    """To first order, how the slack's active power changes with a step of the voltages."""
    matrix, patches, pattern, nodes = problem.matrix, problem.patches, problem.pattern, problem.nodes
    slack_node, change = problem.sharing.pick_up.slack_node, like(nodes.power, 0.0)
    for lane in range(lane_count()):
        if not _is_new_slack(slack_node, lane):
            continue
        node, current = slack_node[0, lane], like(nodes.power, 0j)
        for slot in range(load(pattern.start, node), load(pattern.stop, node)):
            other = load(pattern.column, slot)
            move = like(nodes.power, load(steps, other))
            admittance = patched(matrix, patches, pattern, load(patches.first, node), slot)
            current += admittance * load(nodes.voltage, other) * pair(move.imag, move.real)
        power = load(nodes.voltage, node) * conj(current)
        power += load(nodes.power, node) * like(nodes.power, load(steps, node)).imag
        change = where(load(slack_node, 0) == node, power.real, change)
    barrier()
    return change


@step
def _direction(sharing: Sharing, pattern: Pattern, scratch: ndarray) -> None:
    """Store how each node's target now grows with the total."""
    capacities, topology, pick_up = sharing
    level, unserved, last_resort = load(pick_up.level, 0), load(pick_up.unserved, 0), load(pick_up.last_resort, 0)
    is_up, slope = load(pick_up.total, 0) >= 0.0, like(level, 0.0)
    for k in thread_range(len(pick_up.weight)):
        weight = load(pick_up.weight, k)
        slope += where(level * weight < _room(pick_up, k, is_up), weight, 0.0)
    slope = sum_over_threads(slope)
    is_spent = (unserved != 0.0) | (slope == 0.0)
    per_demand = where(is_spent & is_up, 1.0 / last_resort.imag, 0.0)
    per_floor = where(is_spent & ~is_up, 1.0 / last_resort.real, 0.0)
    per_weight = where(is_spent, 0.0, 1.0 / slope)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        store(scratch, node, load(pick_up.demand, node) * per_demand)
    barrier()
    for place in thread_places(capacities.by_bus, capacities.bus):
        k = unit_at(capacities.by_bus, place)
        bus, weight = load(capacities.bus, k), load(pick_up.weight, k)
        growth = where(level * weight < _room(pick_up, k, is_up), weight * per_weight, 0.0)
        add_at(scratch, topology, bus, load(capacities.at, k), growth + per_floor * load(pick_up.floor, k))
    barrier()


@step
def find_response(problem: Problem, jacobian: Jacobian) -> Value:
    """With new factors: how the voltages move with the total, and how much that relieves the slack, which it returns.

    The determinant of the whole system is the Jacobian's times that relief.
    """
    pick_up = problem.sharing.pick_up
    _direction(problem.sharing, problem.pattern, jacobian.response)
    own = like(pick_up.relief, _at_slack(pick_up.slack_node, jacobian.response))
    barrier()
    substitute(problem.pattern, jacobian.factors, jacobian.response)
    relief = where(load(pick_up.slack_node, 0) >= 0, own - _slack_change(problem, jacobian.response), 1.0)
    if is_first_thread():
        store(pick_up.relief, 0, relief)
    barrier()
    return relief


@step
def add_to_step(problem: Problem, jacobian: Jacobian, lanes: Value) -> None:
    """Distribute the power that leaves the slack on its target after Newton's step, and add its effect to the step."""
    pattern, pick_up = problem.pattern, problem.sharing.pick_up
    excess = slack_excess(pick_up.slack_node, problem.nodes) + _slack_change(problem, jacobian.x)
    power = where(lanes, excess / load(pick_up.relief, 0), 0.0)
    distribute(problem.sharing, pattern, problem.nodes, power)
    factor = like(jacobian.x, power)
    for position in thread_range(pattern.size[0]):
        node = load(pattern.order, position)
        add(jacobian.x, node, load(jacobian.response, node) * factor)
    barrier()
