"""A GPU of narrow warps on numba's CUDA simulator, which runs the kernel's Python with a thread for each thread.

Only what compiles to bare instructions has a stand-in here. Memory is poisoned, so that a read before a write shows.
"""

import contextlib
import sys
import threading

import numpy as np
import torch
from numba.cuda.simulator import jit
from numba.cuda.simulator.kernel import _get_kernel_context

from locum.grid.solver.cuda import kernel
from locum.grid.solver.cuda.gpu import Gpu
from locum.grid.solver.cuda.rebuild import rebuilt
from locum.grid.solver.cuda.stacks import Stack


class SimulatedGpu(Gpu):
    most_rows, most_lanes = 2, 8

    def __init__(self):
        self.device, self.processors = torch.device("cpu"), 1
        self.launches, self._one_at_a_time = [], threading.Lock()

    def free_bytes(self, enough):
        return 2**30

    def own_stream(self):
        return contextlib.nullcontext()

    def finish(self):
        pass

    def staging(self, shape, dtype):
        return torch.empty(shape, dtype=dtype)

    def empty(self, shape, dtype):
        tensor = super().empty(shape, dtype)
        return tensor.fill_(np.nan if np.dtype(dtype).kind in "fc" else 111)

    def launch(self, thread_blocks, shape, arguments):
        self.launches.append((thread_blocks, shape))
        scope = kernel.REPLACEMENTS | STAND_INS | {"cuda": Warps(*shape)}
        main = rebuilt(kernel.solve_rows, scope, lambda step: step, either)

        def quiet(arguments):
            with np.errstate(all="ignore"):
                main(*arguments)

        interval = sys.getswitchinterval()
        with self._one_at_a_time:
            sys.setswitchinterval(1e-5)  # the simulator polls for its barriers
            try:
                jit(quiet)[thread_blocks, shape, 0, 8 * shape[0] * shape[1]](
                    mapped(arguments, torch.Tensor, torch.Tensor.numpy)
                )
            finally:
                sys.setswitchinterval(interval)


class Warps:
    """The simulator's `cuda` module, with the votes among a warp that it lacks."""

    def __init__(self, width, threads):
        self._barriers = [threading.Barrier(width, timeout=60) for _ in range(threads)]
        self._votes = np.zeros((threads, width), int)

    def __getattr__(self, name):
        return getattr(_get_kernel_context(), name)

    def syncwarp(self, lanes):
        self._barriers[self.threadIdx.y].wait()

    def ballot_sync(self, lanes, vote):
        self._votes[self.threadIdx.y, self.threadIdx.x] = int(vote) << self.threadIdx.x
        self.syncwarp(lanes)
        votes = int(self._votes[self.threadIdx.y].sum())
        self.syncwarp(lanes)
        return votes * (lanes & -lanes)


def mapped(nested, kind, change):
    if isinstance(nested, kind):
        return change(nested)
    if not isinstance(nested, tuple):
        return nested
    items = [mapped(item, kind, change) for item in nested]
    return nested._make(items) if hasattr(nested, "_make") else tuple(items)


def either(forms):
    return lambda first, *others: forms[isinstance(first, tuple) or np.iscomplexobj(first)](first, *others)


def load(array, index):
    if array.ndim == 1:
        return int(array[index]) if array.dtype == np.uint32 else array[index]
    return array[index, threading.current_thread().threadIdx.x]


def store(array, index, value):
    array[index, threading.current_thread().threadIdx.x] = value


def like(array, value):
    real = np.asarray(array).real.dtype
    return (np.result_type(real, 1j) if np.iscomplexobj(value) else real).type(value)


def count_up(counter):
    counter[0] += 1  # the simulator runs one thread block at a time
    return counter[0] - 1


STAND_INS = {
    "count_up": count_up,
    "load": load,
    "store": store,
    "like": like,
    "pair": lambda real, imag: np.result_type(real, imag, 1j).type(complex(real, imag)),
    "where": lambda mask, chosen, otherwise: np.where(mask, chosen, otherwise)[()],
    "as_lanes": lambda number: np.asarray(number)[()],
    "as_number": lambda lanes: lanes,
    "nth": lambda nested, index: mapped(nested, Stack, lambda stack: stack.arrays[index]),
}
