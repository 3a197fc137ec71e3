"""Compile the kernel for one kind of GPU. Only this needs numba-cuda."""

from typing import Any

import numpy as np
from numba import typeof, types

from locum.grid.solver.cuda.limits import MOST_LANES
from locum.grid.solver.cuda.rebuild import rebuilt
from locum.grid.solver.cuda.stacks import Stack
from locum.grid.solver.simd.lanes import Lanes, llvm_type
from locum.grid.solver.simd.spans import Span, type_of


def compile_kernel(arguments: tuple, capability: tuple[int, int]) -> bytes:
    """A cubin whose one kernel takes `arguments` of these types."""
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 refers to it, and NumPy 2.5 dropped it
    from cuda.core import Program, ProgramOptions
    from numba import cuda
    from numba.cuda.extending import models, overload, register_model

    from locum.grid.solver.cuda import kernel

    @register_model(Lanes)
    class OneLane(models.PrimitiveModel):
        def __init__(self, manager: Any, lanes: Lanes) -> None:
            super().__init__(manager, lanes, llvm_type(lanes, None))

    main = rebuilt(
        kernel.solve_rows,
        kernel.REPLACEMENTS,
        cuda.jit(device=True, forceinline=True),
        lambda forms: forms.overloaded(overload),
    )
    signature = types.void(*map(_type, arguments))
    ptx = cuda.compile_ptx(main, signature, cc=capability, launch_bounds=(MOST_LANES, 1))[0]
    return Program(ptx, "ptx", ProgramOptions(arch="sm_{}{}".format(*capability))).compile("cubin").code


def _type(value: Any) -> type_of:
    if isinstance(value, Stack):
        span = _type(value.arrays)
        return types.BaseTuple.from_types([Span(span.dtype, span.ndim - 1)], Stack)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type(item) for item in value], type(value))
    if hasattr(value, "data_ptr"):
        return Span(typeof(value.new_empty(0, device="cpu").numpy()).dtype, value.ndim)
    return typeof(value)
