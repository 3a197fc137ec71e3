"""How many thread blocks a launch has, of what shape, and their work arrays."""

import math
from functools import partial
from typing import Any

import numpy as np

from locum.grid.solver.circuit import node_count
from locum.grid.solver.cuda.gpu import Gpu
from locum.grid.solver.cuda.stacks import Stack
from locum.grid.solver.steps.block import Block, Method, Shared, Sizes, arrange

FEWEST_THREADS = 4
BUSES_A_THREAD = 128  # when there are rows enough to fill the GPU
WORK_SHARE = 0.5  # of the GPU's free memory


def sizes_for(shared: Shared, patches: int, line_changes: int, method: Method, is_adjoint: bool) -> Sizes:
    """Only the work arrays that this method needs, since a GPU's memory costs whether it is touched or not."""
    circuit, pattern = shared.circuit, shared.pattern
    lines, slots = len(circuit.switching.base_closed), len(pattern.column)
    return Sizes(
        patches=patches,
        changed_lines=min(lines, line_changes),
        fast_slots=0 if method.dc or method.careful else slots,
        careful_slots=slots if method.careful or is_adjoint else 0,
        dc_slots=slots if method.dc or method.careful else 0,
        path_nodes=node_count(circuit) if method.careful else 0,
    )


def block_shape(gpu: Gpu, rows: int, buses: int) -> tuple[int, int]:
    """How many rows a thread block solves at a time, and how many threads share the work on them.

    Few rows get many threads each, which fill the GPU. So does a large grid, whose hardest rows would otherwise still
    be at work long after the rest. Each multiprocessor gets two blocks, so that one works while the other waits.
    """
    filling = min(gpu.processors * gpu.most_lanes / rows, buses)
    threads = _power_of_two(max(filling, buses / BUSES_A_THREAD), FEWEST_THREADS, gpu.most_lanes)
    return _power_of_two(min(gpu.most_lanes / 2 / threads, rows / gpu.processors), 1, gpu.most_rows), threads


def _power_of_two(number: float, lowest: int, highest: int) -> int:
    return int(2 ** round(math.log2(min(max(number, lowest), highest))))


def plan_launch(gpu: Gpu, rows: int, sharers: int, shared: Shared, sizes: Sizes) -> tuple[int, tuple[int, int], Block]:
    """The number of thread blocks, their shape, and their arrays. `sharers` such launches run at once."""
    width, threads = block_shape(gpu, rows * sharers, len(shared.circuit.kv))
    thread_blocks = min(math.ceil(rows / width), gpu.processors * (gpu.most_lanes // (width * threads)))
    claim = _bytes_a_block(width, shared, sizes) * sharers / WORK_SHARE  # the free memory that allows one thread block
    thread_blocks = int(max(1, min(thread_blocks, gpu.free_bytes(enough=thread_blocks * claim) // claim)))

    def stack(arrays: int, item_shape: tuple[int, ...], items: int, dtype: Any) -> Stack:
        return Stack(gpu.empty((arrays, items, *item_shape), dtype))

    lanes, plain = partial(stack, thread_blocks, (width,)), partial(stack, thread_blocks, ())
    blocks = arrange(shared, sizes, lanes, plain, partial(stack, thread_blocks * width, ()))
    return thread_blocks, (width, threads), blocks


def _bytes_a_block(width: int, shared: Shared, sizes: Sizes) -> int:
    array_bytes: list[int] = []

    def count(copies: int, items: int, dtype: Any) -> None:
        array_bytes.append(copies * items * np.dtype(dtype).itemsize)

    arrange(shared, sizes, partial(count, width), partial(count, 1), partial(count, width))
    return sum(array_bytes)
