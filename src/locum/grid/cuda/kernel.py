"""The card's main loop. A thread block is a crew of warps, which solves one block of rows after another."""

from numba import cuda
from numpy import ndarray

from locum.grid.cuda.stacks import nth
from locum.grid.cuda.warps import as_lanes
from locum.grid.solver.block import (
    ISLANDED,
    Block,
    Injections,
    LineChanges,
    Method,
    Predictor,
    Results,
    Start,
    Switches,
)
from locum.grid.solver.circuit import Circuit
from locum.grid.solver.crew import leads, meet
from locum.grid.solver.kernel import admit, solve_block
from locum.grid.solver.lanes import WIDTH, bits, lane_numbers
from locum.grid.solver.seating import vacate


def solve_rows(
    circuit: Circuit,
    start: Start,
    predictor: Predictor,
    blocks: Block,
    given: Injections,
    switches: Switches,
    changes: LineChanges,
    rows: ndarray,
    method: Method,
    out: Results,
) -> None:
    """Spare lanes solve the last row again, and the lane of an islanded row solves the base topology for nothing."""
    crew, lane = cuda.blockIdx.x, cuda.threadIdx.x
    block, search = nth(blocks, crew), nth(blocks.search, crew * WIDTH + lane)
    for first in range(crew * WIDTH, len(rows), cuda.gridDim.x * WIDTH):
        row = rows[min(first + lane, len(rows) - 1)]
        vacate(circuit.switching, circuit.units.slacks, block.seats, lane_numbers() < 0)
        if leads():
            admit(circuit, block.seats, search, given, switches, row, lane, method, out)
        meet()
        is_seated = as_lanes(out.status[row] != ISLANDED)
        vacate(circuit.switching, circuit.units.slacks, block.seats, is_seated)
        if bits(is_seated):
            solve_block(circuit, start, predictor, block, given, changes, method, bits(is_seated), out)
        meet()
