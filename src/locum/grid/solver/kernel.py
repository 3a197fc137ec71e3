"""The main loop: fill the lanes with rows, solve the block, write its results, and repeat."""

import math

from numpy import ndarray

from locum.compiled import inline, merged, step
from locum.grid.solver import controls, islands, newton, outputs, seating
from locum.grid.solver.adjoint import write_for_gradients
from locum.grid.solver.arithmetic import squared
from locum.grid.solver.block import (
    CONVERGED,
    DIVERGED,
    ISLANDED,
    Block,
    Injections,
    LineChanges,
    Method,
    Nodes,
    Predictor,
    Results,
    Start,
    Switches,
)
from locum.grid.solver.circuit import Circuit
from locum.grid.solver.dc import solve_dc, start_from_dc
from locum.grid.solver.injections import inject, start_from_base
from locum.grid.solver.lanes import WIDTH, bits, lane_numbers, like, load, sqrt, store
from locum.grid.solver.patches import change_lines, fit_pattern, patch
from locum.grid.solver.pattern import Pattern
from locum.grid.solver.predictor import predict
from locum.grid.solver.two_ports import AC, DC

# Zero voltage at an unloaded bus also balances the power equations. Below the first figure a row is
# solved again with care, and below the second it has failed.
DOUBTFUL_PU, COLLAPSED_PU = 0.5, 0.05
DC_TOLERANCE = 1e-6  # one direct solve; only a singular matrix misses it


@merged
def solve_rows(
    circuit: Circuit,
    start: Start,
    predictor: Predictor,
    block: Block,
    given: Injections,
    switches: Switches,
    changes: LineChanges,
    rows: ndarray,
    method: Method,
    out: Results,
) -> int:
    """Solve `rows` of the given tables, WIDTH at a time and in that order. Returns how many failed."""
    switching, units, seats, search = circuit.switching, circuit.units, block.seats, block.search
    lane, solved = 0, 0
    seating.vacate(switching, units.slacks, seats, lane)
    for k in range(len(rows)):
        row, cut_off = rows[k], -1
        count = seating.seat(switching, circuit.branches, units.at, switches, row, seats.busbar, lane, search.changed)
        if not islands.is_surely_whole(switching, units, seats, lane, search, count):
            cut_off = islands.first_cut_off(switching, circuit.branches, units, seats, lane, search)
        out.detail[row, 0], out.detail[row, 1], out.detail[row, 2], out.detail[row, 3] = 0, cut_off, 0.0, math.nan
        if cut_off >= 0:
            out.detail[row, 2] = islands.shed(switching, units, seats, lane, given.load_p, row)
        if cut_off < 0 or (method.main_island and _has_slack(seats.slack, lane)):
            seats.row[0, lane] = row
            lane += 1
        else:
            out.status[row] = ISLANDED
            seating.vacate(switching, units.slacks, seats, lane)
        if lane == WIDTH or (lane > 0 and k == len(rows) - 1):
            if lane < WIDTH:
                seating.repeat_first(seats, lane)
            converged, error, steps = _solve_block(circuit, start, predictor, block, given, changes, method, out)
            solved += _record(block.pattern, block.nodes, block.careful.x, seats.row, lane, converged, steps, out)
            for seated in range(lane):
                out.detail[seats.row[0, seated], 3] = error[0, seated]
            lane = 0
            seating.vacate(switching, units.slacks, seats, lane)
    return len(rows) - solved


@inline
def _has_slack(slacks: ndarray, lane: int) -> bool:
    found = False
    for k in range(len(slacks)):
        found |= slacks[k, lane] >= 0
    return found


@merged
def _solve_block(
    circuit: Circuit,
    start: Start,
    predictor: Predictor,
    block: Block,
    given: Injections,
    changes: LineChanges,
    method: Method,
    out: Results,
) -> tuple[int, ndarray, int]:
    """Returns the lanes that converged, as bits, their largest mismatches in MVA, and the number of steps taken."""
    seats, pattern, patches, nodes, shares = block.seats, block.pattern, block.patches, block.nodes, block.controls
    branches, units, closed, weights = (
        circuit.branches,
        circuit.units,
        circuit.switching.base_closed,
        method.slack_weights,
    )
    fit_pattern(circuit.filled, circuit.ac, seats, pattern)
    change_lines(branches.coefficients, changes, seats.row, patches)
    inject(units, circuit.base_mva, given, seats, pattern, nodes, block.columns)
    if len(weights) or method.reactive_limits or outputs.wants(out, outputs.PROD_Q, 1):
        controls.total_controls(units, weights, seats, pattern, shares)
    sharing = lane_numbers() < 0
    if len(weights):
        shortfall = controls.expected_shortfall(pattern, nodes, 0.0 if method.dc else start.losses)
        sharing = controls.distribute(pattern, nodes, shares, shortfall)

    steps, converged, error = 0, lane_numbers() < 0, like(nodes.power, 0.0)
    if method.dc or method.careful:
        patch(branches, closed, seats, patches, DC)
        error = solve_dc(circuit.dc, patches, pattern, start.angle, nodes, block.dc)
        converged = error <= DC_TOLERANCE**2
    if not method.dc:
        patch(branches, closed, seats, patches, AC)
        keep_power = len(weights) > 0 or method.reactive_limits or outputs.wants(out, outputs.PROD_P, 2)
        problem = circuit.ac, patches, pattern, nodes, shares, seats.alive, sharing, method, keep_power
        predicted = not method.careful and len(predictor.factors) > 0 and pattern.size[0] == len(circuit.kv)
        if method.careful:
            start_from_dc(start, pattern, nodes)
            converged, error, steps = newton.solve_ac(problem, block.careful, predicted)
        elif method.rough_steps:
            start_from_base(start, pattern, nodes, block.fast.voltage)
            error = newton.take_rough_steps(block.fast, patches, pattern, nodes, method.rough_steps)
            converged, steps = error <= method.tolerance**2, method.rough_steps
        else:
            if predicted:
                predict(predictor, branches, start, seats, patches, pattern, nodes, block.fast)
            else:
                start_from_base(start, pattern, nodes, nodes.voltage)
            converged, error, steps = newton.solve_ac(problem, block.fast, predicted)
        lowest = outputs.to_polar(pattern, seats.alive, nodes, out)
        converged &= lowest > (COLLAPSED_PU if method.careful else DOUBTFUL_PU) ** 2

    overturned = outputs.write_outputs(circuit, block, method, given.prod_p, out)
    write_for_gradients(circuit, block, given, out)
    store(block.columns[0], 0, sqrt(error) * circuit.base_mva)
    return bits(converged if method.careful else converged & ~overturned), block.columns[0], steps


@step
def _record(
    pattern: Pattern,
    nodes: Nodes,
    missing: ndarray,
    rows: ndarray,
    filled: int,
    converged: int,
    steps: int,
    out: Results,
) -> int:
    solved = 0
    for lane in range(filled):
        row, is_converged = rows[0, lane], (converged >> lane) & 1
        out.status[row], out.detail[row, 0] = CONVERGED if is_converged else DIVERGED, steps
        solved += is_converged
        if not is_converged:  # only the careful attempt's verdict reaches the user
            out.detail[row, 1] = _worst_node(pattern, nodes, missing, lane) % (len(pattern.order) // 2)
    return solved


@inline
def _worst_node(pattern: Pattern, nodes: Nodes, missing: ndarray, lane: int) -> int:
    worst, largest = 0, like(missing, 0.0)
    for position in range(pattern.size[0]):
        error = squared(newton.free_part(nodes, pattern.order[position], load(missing, pattern.order[position])))
        if (bits(error > largest) >> lane) & 1:
            worst, largest = pattern.order[position], error
    return worst
