"""Run the kernel over a batch: fixed chunks of rows, shared among threads, and a careful retry of failures."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import ndarray

from locum.compiled import read_only
from locum.grid.inputs import INJECTIONS, LINE_PARAMETERS, SWITCHES, Inputs
from locum.grid.network import Network
from locum.grid.solver.block import (
    CONVERGED,
    DIVERGED,
    Block,
    Injections,
    LineChanges,
    Method,
    Results,
    Start,
    Switches,
    allocate,
)
from locum.grid.solver.circuit import lay_out
from locum.grid.solver.elimination import Factors
from locum.grid.solver.kernel import solve_rows
from locum.grid.solver.lanes import WIDTH, first_lane
from locum.grid.solver.outputs import LINE_OUTPUTS, OUTPUTS
from locum.grid.solver.seating import split_keys
from locum.grid.solver.two_ports import two_ports

CHUNK_BUS_ROWS = 120_000  # buses × rows in a chunk: a few milliseconds of work
NO_WEIGHTS = np.empty(0)
_NOT_GIVEN = read_only(np.empty((0, 0), np.int8))
_NO_CHANGES = LineChanges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, complex))
_NO_FACTORS = Factors(*[np.empty(0, np.complex64)] * 3)
TUNE = np.array([1.0, 4, 0])


class Solver:
    """A grid prepared for solving. Several threads may use one at a time."""

    def __init__(self, network: Network) -> None:
        self.network, self.inputs = network, Inputs(network)
        self.circuit, self._rank = lay_out(network)
        self.chunk_rows = WIDTH * max(4, CHUNK_BUS_ROWS // (WIDTH * len(self._rank)))
        lines, buses, generators = len(network.lines.r), len(network.labels.ids), len(network.generators.bus)
        self.widths = dict.fromkeys(LINE_OUTPUTS, lines) | {"vm_pu": buses, "va_deg": buses}
        self.widths |= {"prod_p": generators, "prod_q": generators, "load_v": len(network.loads.bus)}
        self._base = {name: read_only(np.array([self.inputs.base[name]], float)) for name in INJECTIONS}
        self._idle_blocks: dict[bool, list[Block]] = {False: [], True: []}
        self.bus_id = np.full(len(self._rank) + 1, -1)  # of each bus in the circuit, and of "none" at the end
        self.bus_id[self.circuit.labelled[::-1]] = network.labels.ids[::-1]
        self._start_from_base_case()

    def solve(
        self, tables: dict[str, ndarray], rows: int, names: list[str], method: Method, dtype: np.dtype, threads: int
    ) -> tuple[dict[str, ndarray], ndarray, ndarray]:
        """The outputs, each row's status, and its detail."""
        numbers = np.empty(rows * sum(self.widths[name] for name in names), dtype)
        status, detail = np.empty(rows, np.int8), np.empty((rows, 3))
        outputs, offsets, used = {}, {}, 0
        for name in names:
            offsets[name], used = used, used + rows * self.widths[name]
            outputs[name] = numbers[offsets[name] : used].reshape(rows, self.widths[name])

        def solve_chunk(first: int) -> None:
            span = slice(first, first + self.chunk_rows)
            offset = np.array([offsets[name] + first * self.widths[name] if name in offsets else -1 for name in OUTPUTS])
            out = Results(numbers.view(np.uint8), dtype == np.float32, offset, status[span], detail[span])
            chunk = {name: table if len(table) == 1 else table[span] for name, table in tables.items()}
            failed = self._solve_chunk(chunk, first, method, out)
            for output in outputs.values() if len(failed) else ():
                output[first + failed] = np.nan

        firsts = range(0, rows, self.chunk_rows)
        if threads == 1 or len(firsts) <= 1:
            for first in firsts:
                solve_chunk(first)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(solve_chunk, firsts))
        return outputs, status, detail

    def _solve_chunk(self, tables: dict[str, ndarray], first: int, method: Method, out: Results) -> ndarray:
        """Returns the rows that failed."""
        given = Injections(
            *[read_only(np.ascontiguousarray(tables[k], float)) if k in tables else self._base[k] for k in INJECTIONS]
        )
        switches = Switches(
            *[read_only(self.inputs.switch_bytes(k, tables[k], first)) if k in tables else _NOT_GIVEN for k in SWITCHES]
        )
        rows = np.arange(len(out.status))
        if len(switches.topo_vect) > WIDTH:
            split_keys(self.circuit.switching, switches.topo_vect, rows)
            rows = np.argsort(rows, kind="stable")
        batch = given, switches, self._line_changes(tables, len(rows), first)
        if not self._run(batch, rows, method if self._has_base_case else method._replace(careful=True), out, False):
            return rows[:0]
        self.inputs.check_numbers(tables, np.flatnonzero(out.status != CONVERGED), first)
        diverged = rows[out.status[rows] == DIVERGED]
        if len(diverged) and not method.dc:
            self._run(batch, diverged, method._replace(careful=True), out, True)
        return np.flatnonzero(out.status != CONVERGED)

    def _run(self, batch: tuple, rows: ndarray, method: Method, out: Results, precise: bool) -> int:
        idle = self._idle_blocks[precise]
        try:
            block = idle.pop()
        except IndexError:
            block = allocate(self.circuit, precise)
        failures = solve_rows(self.circuit, self.start, block, *batch, rows, method, out, TUNE)
        idle.append(block)
        return failures

    def _line_changes(self, tables: dict[str, ndarray], rows: int, first: int) -> LineChanges:
        if tables.keys().isdisjoint(LINE_PARAMETERS):
            return _NO_CHANGES
        base, lines = self.inputs.base, self.network.lines
        differs = np.zeros((rows, len(lines.r)), bool)
        for name in tables.keys() & LINE_PARAMETERS:
            table = tables[name]
            if (wrong := ~np.isfinite(table) | (table <= 0 if name == "line_tap" else False)).any():
                raise self.inputs.fault(name, table, wrong, first + np.arange(rows), "Give a finite number; a tap is positive.")
            differs |= table != base[name]
        row, line = np.divmod(np.flatnonzero(differs), len(lines.r))
        r, x, b, tap, shift = (
            np.broadcast_to(tables.get(name, base[name]), differs.shape)[row, line].astype(float) for name in LINE_PARAMETERS
        )
        charging = 0.5j * (b - base["line_b"][line])
        coefficients = two_ports(r, x, lines.shunt_or[line] + charging, lines.shunt_ex[line] + charging, tap, shift)
        return LineChanges(np.searchsorted(row, np.arange(rows + 1)), line, coefficients.ravel())

    def _start_from_base_case(self) -> None:
        """Solve the base case from the source's voltages if it has any, and keep the solution and its factors."""
        buses, ranked = self.network.buses, np.argsort(self._rank)
        magnitude = np.where(buses.vm_pu > 0, buses.vm_pu, 1.0)[ranked]
        self.start = _start(magnitude * np.exp(1j * np.radians(buses.va_deg[ranked])), _NO_FACTORS, 0.0)
        self._has_base_case = bool(np.ptp(buses.va_deg) > 0)
        method = Method(False, False, 1e-9, True, False, NO_WEIGHTS)
        status = self.solve({}, 1, [], method, np.dtype(float), 1)[1]
        self._has_base_case = bool(status[0] == CONVERGED)
        if self._has_base_case:
            block = (self._idle_blocks[True] or self._idle_blocks[False])[-1]
            n, entries = len(ranked), len(self.circuit.pattern.lower.column)
            sizes = entries, n, entries
            factors = [first_lane(array[: 2 * size]).astype(np.complex64) for array, size in zip(block.ac.factors, sizes, strict=True)]
            losses = float(first_lane(block.nodes.power[:n]).real.sum())
            self.start = _start(first_lane(block.nodes.voltage[:n]), Factors(*factors), losses)


def _start(voltage: ndarray, factors: Factors, losses: float) -> Start:
    voltage = np.tile(voltage, 2)
    return Start(voltage, voltage / abs(voltage), np.angle(voltage), factors, losses)
