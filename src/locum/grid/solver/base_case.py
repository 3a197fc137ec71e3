"""The base case's solution, from which every row starts."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.grid.network import Network
from locum.grid.solver.block import Block, Injections, Predictor, Results, Start, Switches, allocate
from locum.grid.solver.circuit import Circuit
from locum.grid.solver.lanes import first_lane
from locum.grid.solver.marshal import EXACT_METHOD, NO_CHANGES, NOT_GIVEN, output_table
from locum.grid.solver.outputs import EVERY_OUTPUT
from locum.grid.solver.predictor import NO_PREDICTOR, prepare_predictor
from locum.grid.solver.prepared import Prepared

# Beyond this ratio of the largest admittance to the largest injection, float32 mismatches are mostly rounding.
STIFFEST_PREDICTED = 1e5


class BaseCase:
    def __init__(self, network: Network, circuit: Circuit, rank: ndarray, given: Injections) -> None:
        self._circuit, self._given = circuit, given
        buses, ranked, n = network.buses, np.argsort(rank), len(rank)
        magnitude = np.where(buses.vm_pu > 0, buses.vm_pu, 1.0)
        self.start = _start((magnitude * np.exp(1j * np.radians(buses.va_deg)))[ranked], 0.0)
        # A source with angles holds a solution, or nearly. From a flat start, phase shifters mislead Newton.
        for careful in (False, True) if np.ptp(buses.va_deg) else (True,):
            block = self._solve(careful)
            if block is not None:
                self._power = first_lane(block.nodes.power[:n])
                self.start = _start(first_lane(block.nodes.voltage[:n]), float(self._power.real.sum()))
                break
        self.is_solved = block is not None

    def _solve(self, careful: bool) -> Block | None:
        prepared = Prepared(self._circuit, self.start, NO_PREDICTOR, allocate(self._circuit))
        production = output_table(np.empty(len(self._circuit.units.bus)))
        out = Results(
            production, np.where(np.array(EVERY_OUTPUT) == "prod_p", 0, -1), np.empty(1, np.int8), np.empty((1, 4))
        )
        method = EXACT_METHOD._replace(careful=careful, main_island=True)
        failed = prepared.solve(self._given, Switches(*[NOT_GIVEN] * 3), NO_CHANGES, np.arange(1), method, out)
        return None if failed else prepared.block

    @cached_property
    def predictor(self) -> Predictor:
        if not self.is_solved or abs(self._circuit.ac.value).max() > STIFFEST_PREDICTED * abs(self._power).max():
            return NO_PREDICTOR
        block = self._solve(careful=False)  # one more step leaves the factors at the solution
        if block is None:
            return NO_PREDICTOR
        factors = first_lane(block.fast.factors[: 2 * len(self._circuit.filled.column)])
        return prepare_predictor(self._circuit, block.pattern, self.start.magnitude * self.start.phase, factors)


def _start(voltage: ndarray, losses: float) -> Start:
    voltage = np.tile(voltage, 2)
    return Start(abs(voltage), np.angle(voltage), voltage / abs(voltage), losses)
