"""The kernel with everything that outlives a call bound to it, so that solving one row costs little more than its sums."""

from collections.abc import Callable
from typing import Any, ClassVar

from numba import typeof, types
from numba.experimental import structref

from locum.compiled import kernel
from locum.grid.solver.block import Block, Predictor, Start
from locum.grid.solver.circuit import Circuit
from locum.grid.solver.kernel import solve_rows


@structref.register
class _BundleType(types.StructRef):
    pass


class _Bundle(structref.StructRefProxy):
    """Arrays that are already in numba's form. Converting them takes longer than solving a small grid."""


structref.define_proxy(_Bundle, _BundleType, ["contents"])


@kernel
def _bundle(contents: tuple) -> Any:
    return _Bundle(contents)


@kernel
def _solve(bundle: Any, batch: tuple) -> int:
    circuit, start, predictor, block = bundle.contents
    given, switches, changes, rows, method, out = batch
    return solve_rows(circuit, start, predictor, block, given, switches, changes, rows, method, out)


class Prepared:
    """For one thread at a time."""

    _entry_points: ClassVar[dict[str, Callable[..., int]]] = {}

    def __init__(self, circuit: Circuit, start: Start, predictor: Predictor, block: Block) -> None:
        self.block = block
        self._bundle, self._precision = _bundle((circuit, start, predictor, block)), block.ac.x.dtype.char

    def solve(self, *batch: Any) -> int:
        """Skips numba's dispatch on types: every array must be contiguous, and of the dtype that `block.py` names.

        Read-only arrays then need no kernel of their own, either.
        """
        if self._precision not in self._entry_points:
            self._entry_points[self._precision] = _solve.compile((typeof(self._bundle), typeof(batch)))
        return self._entry_points[self._precision](self._bundle, batch)
