"""The GPU's main loop. Each thread block takes the next block of rows as soon as it has solved one."""

from numba import cuda
from numpy import ndarray

from locum.grid.solver.circuit import Circuit
from locum.grid.solver.cuda import elimination, warps
from locum.grid.solver.cuda.stacks import nth
from locum.grid.solver.cuda.warps import as_lanes, take_turn
from locum.grid.solver.kernel import admit, solve_block
from locum.grid.solver.simd.lanes import bits, lane_numbers
from locum.grid.solver.simd.threads import barrier, is_first_thread, lane_count
from locum.grid.solver.steps.block import (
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
from locum.grid.solver.steps.switches import reset_lanes

# What the names in the steps mean on a GPU.
REPLACEMENTS = vars(warps) | {name: getattr(elimination, name) for name in elimination.__all__}


def solve_rows(
    circuit: Circuit,
    start: Start,
    predictor: Predictor,
    blocks: Block,
    given: Injections,
    switches: Switches,
    changes: LineChanges,
    rows: ndarray,
    turns: ndarray,
    method: Method,
    out: Results,
) -> None:
    """`turns` counts the blocks of rows that have been taken, from zero.

    Spare lanes solve the last row again, and the lane of an islanded row solves the base topology for nothing.
    """
    block_number, lane, width = cuda.blockIdx.x, cuda.threadIdx.x, lane_count()
    block, search = nth(blocks, block_number), nth(blocks.search, block_number * width + lane)
    first = take_turn(turns) * width
    while first < len(rows):
        row = rows[min(first + lane, len(rows) - 1)]
        reset_lanes(circuit.switching, circuit.units.slacks, block.topology, lane_numbers() < 0)
        if is_first_thread():
            admit(circuit, block.topology, search, given, switches, row, lane, method, out)
        barrier()
        is_in_use = as_lanes(out.status[row] != ISLANDED)
        if bits(~is_in_use):
            reset_lanes(circuit.switching, circuit.units.slacks, block.topology, is_in_use)
        if bits(is_in_use):
            solve_block(circuit, start, predictor, block, given, changes, method, bits(is_in_use), out)
        first = take_turn(turns) * width
