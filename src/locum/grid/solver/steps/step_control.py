"""Tap changers, phase shifters and switched shunts: set each lane's steps, and move them to regulate."""

from locum._support.compiled import inline, step
from locum.grid.solver.circuit import Branches
from locum.grid.solver.coefficients import AC, COEFFICIENTS, TAPS
from locum.grid.solver.simd.arithmetic import Value, absolute, clip, conj, larger, rounded, squared
from locum.grid.solver.simd.lanes import bits, like, load, pair, sqrt, store, where
from locum.grid.solver.simd.tables import Table, read_rows
from locum.grid.solver.simd.threads import barrier, is_first_thread, lane_count, max_over_threads, thread_range
from locum.grid.solver.stepped import PHASE_CURRENT, PHASE_POWER, SHUNT_VOLTAGE, Stepped
from locum.grid.solver.steps.block import Nodes, Patches, Start, Steps, Topology, node_at
from locum.grid.solver.steps.injections import value_at
from locum.grid.solver.steps.patches import append_patch, coefficient

MOST_REVERSALS = 3
LONGEST_MOVE = 1 / 12  # of a device's range, unless one step is more
MARGIN = 1e-7  # per unit beyond the band


@step
def set_steps(stepped: Stepped, start: Start, given: Table, topology: Topology, steps: Steps) -> None:
    """A device starts where it is in the solved base case, unless the row gives it another step than the file's."""
    devices, is_given = len(stepped.base_step), len(given.double) + len(given.single) > 0
    if is_given:
        read_rows(given, len(steps.step), topology.row, steps.step)
    for k in thread_range(devices):
        own = load(steps.step, k) if is_given else like(steps.step, load(stepped.base_step, k))
        store(steps.step, k, where(own == load(stepped.base_step, k), load(start.steps, k), own))
        store(steps.last_move, k, 0.0)
        store(steps.reversals, k, 0.0)
    for shunt in thread_range(0 if is_given else len(stepped.shunt_bus)):
        store(steps.step, devices + shunt, load(stepped.shunt_busbar, shunt))
    barrier()


@step
def change_taps(stepped: Stepped, steps: Steps, patches: Patches) -> None:
    """Give each lane the coefficients of its steps. Tap changers own the first slots of `patches.coefficients`."""
    for k in thread_range(len(stepped.line)):
        line, own = load(stepped.line, k), load(steps.step, k)
        if patches.slot[line] != COEFFICIENTS * k and not bits(own != load(stepped.base_step, k)):
            continue
        patches.slot[line] = COEFFICIENTS * k
        for lane in range(lane_count()):
            number = steps.step[k, lane]
            if lane > 0 and number == steps.step[k, lane - 1]:
                continue
            first = COEFFICIENTS * (k * stepped.most_tap_steps + int(number))
            for each in range(COEFFICIENTS):
                at, value = COEFFICIENTS * k + each, load(stepped.coefficients, first + each)
                store(patches.coefficients, at, where(own == number, value, load(patches.coefficients, at)))
    barrier()


@step
def patch_shunts(stepped: Stepped, steps: Steps, topology: Topology, patches: Patches, used: int, model: int) -> None:
    """For each shunt that a lane switches or moves: take it from its base place, and add it where it is."""
    taps, devices = len(stepped.line), len(stepped.base_step)
    for shunt in range(len(stepped.shunt_bus) if is_first_thread() and model != TAPS else 0):
        own, busbar = load(steps.step, taps + shunt), load(steps.step, devices + shunt)
        base_step, base_busbar = load(stepped.base_step, taps + shunt), load(stepped.shunt_busbar, shunt)
        if not bits((own != base_step) | (busbar != base_busbar)):
            continue
        first, admittance = shunt * stepped.most_shunt_steps, like(own, 0j)
        for lane in range(lane_count()):
            number = steps.step[taps + shunt, lane]
            admittance = where(own == number, load(stepped.admittance, first + int(number)), admittance)
        bus = load(stepped.shunt_bus, shunt)
        for each in range(1, topology.busbars[bus] + 1):
            value = where(busbar == each, admittance, 0.0)
            if each == base_busbar:
                value -= load(stepped.admittance, first + int(base_step))
            node = node_at(bus, each, len(topology.busbars))
            used = append_patch(patches, used, node, node, value if model == AC else pair(0.0, value.real))
    barrier()


@step
def regulate(
    stepped: Stepped,
    modes: int,
    branches: Branches,
    topology: Topology,
    patches: Patches,
    nodes: Nodes,
    steps: Steps,
    lanes: Value,
) -> Value:
    """Move each device that is outside its band. Returns the lanes that changed.

    It moves one step, or half of those that its last move says it needs. It goes back only if that should bring it
    nearer. Of the shunts that regulate one bus, one moves at a time.
    """
    taps, zero = len(stepped.line), like(steps.step, 0.0)
    changed = zero
    for k in range(len(stepped.mode) if is_first_thread() else 0):
        if load(stepped.mode, k) & modes == 0:
            continue
        value, direction, can_act = _measure(stepped, k, branches, topology, patches, nodes, steps)
        band, own, last = load(stepped.band, k), load(steps.step, k), load(steps.last_move, k)
        distance = larger(band.real - value, value - band.imag)
        way, last_step = where(value < band.real, direction, -direction), load(stepped.last_step, k)
        effect = where(last.imag != 0.0, absolute((value - last.real) / last.imag), distance)  # of one step
        count = rounded(clip(0.5 * distance / effect, zero + 1.0, zero + max(1.0, LONGEST_MOVE * last_step)))
        move = clip(own + way * count, zero, zero + last_step) - own
        is_reversal = way * last.imag < 0.0
        would_overshoot = effect - (band.imag - band.real) > 2.0 * distance
        is_held_back = is_reversal & (would_overshoot | (load(steps.reversals, k) >= MOST_REVERSALS))
        moves = lanes & can_act & (distance > MARGIN) & (move != 0.0) & ~is_held_back
        for other in range(taps, k if bits(moves) else 0):
            if load(stepped.mode, other) and stepped.regulated_bus[other] == stepped.regulated_bus[k]:
                moves &= load(steps.has_moved, other) == 0.0
        store(steps.has_moved, k, where(moves, 1.0, zero))
        store(steps.step, k, where(moves, own + move, own))
        store(steps.last_move, k, where(moves, pair(value, move), last))
        store(steps.reversals, k, load(steps.reversals, k) + where(moves & is_reversal, 1.0, zero))
        changed += where(moves, 1.0, zero)
    return max_over_threads(changed) > 0.0


@inline
def _measure(
    stepped: Stepped, k: int, branches: Branches, topology: Topology, patches: Patches, nodes: Nodes, steps: Steps
) -> tuple[Value, Value, Value]:
    """What a device regulates, the way that a step up moves it, and the lanes in which the device can act."""
    mode, direction = load(stepped.mode, k), like(steps.step, load(stepped.direction, k))
    if mode == SHUNT_VOLTAGE:
        bus = load(stepped.shunt_bus, k - len(stepped.line))
        is_on = (load(steps.step, k + len(stepped.shunt_bus)) > 0.0) & (load(topology.alive, bus) != 0)
    else:
        line = load(stepped.line, k)
        origins, ends = branches.ends
        is_on = load(topology.busbar, load(origins.at, line)) > 0
        if mode & (PHASE_POWER | PHASE_CURRENT):
            near = value_at(nodes.voltage, topology, load(origins.bus, line), load(origins.at, line))
            far = value_at(nodes.voltage, topology, load(ends.bus, line), load(ends.at, line))
            current = coefficient(branches.coefficients, patches, line, 0) * near
            current += coefficient(branches.coefficients, patches, line, 1) * far
            power = (near * conj(current)).real
            if mode == PHASE_POWER:
                return power, direction, is_on
            return sqrt(squared(current)), where(power < 0.0, -direction, direction), is_on
    node = load(stepped.regulated_bus, k)  # a generator that holds it comes first
    return sqrt(squared(load(nodes.voltage, node))), direction, is_on & (load(nodes.free_q, node) > 0.0)
