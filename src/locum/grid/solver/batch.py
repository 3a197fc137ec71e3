"""Run the kernel over a batch: fixed chunks of rows, shared among threads, and a careful retry of failures."""

from functools import cached_property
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
    Predictor,
    Results,
    Start,
    Switches,
    allocate,
)
from locum.grid.solver.circuit import lay_out
from locum.grid.solver.kernel import solve_rows
from locum.grid.solver.lanes import WIDTH, first_lane
from locum.grid.solver.outputs import LINE_OUTPUTS, OUTPUTS
from locum.grid.solver.seating import grouping_keys
from locum.grid.solver.tables import Table
from locum.grid.solver.predictor import NO_PREDICTOR, prepare_predictor
from locum.grid.solver.two_ports import two_ports

CHUNK_BUS_ROWS = 120_000  # buses × rows in a chunk: a few milliseconds of work
NO_WEIGHTS = np.empty(0)
_NOT_GIVEN = read_only(np.empty((0, 0), np.int8))
_NO_CHANGES = LineChanges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, complex))
_NO_DOUBLES, _NO_SINGLES = np.empty(0), np.empty(0, np.float32)
_READ_NO_DOUBLES, _READ_NO_SINGLES = read_only(_NO_DOUBLES), read_only(_NO_SINGLES)
TUNE = np.array([2.0, 3, 0])


class Solver:
    """A grid prepared for solving. Several threads may use one at a time."""

    def __init__(self, network: Network) -> None:
        self.network, self.inputs = network, Inputs(network)
        self.circuit, self._rank = lay_out(network)
        self.chunk_rows = WIDTH * max(4, CHUNK_BUS_ROWS // (WIDTH * len(self._rank)))
        lines, buses, generators = len(network.lines.r), len(network.labels.ids), len(network.generators.bus)
        self.widths = dict.fromkeys(LINE_OUTPUTS, lines) | {"vm_pu": buses, "va_deg": buses}
        self.widths |= {"prod_p": generators, "prod_q": generators, "load_v": len(network.loads.bus)}
        self._base = {name: _input_table(self.inputs.base[name]) for name in INJECTIONS}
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
            out = Results(_table(numbers), offset, status[span], detail[span])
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
            *[_input_table(tables[k]) if k in tables else self._base[k] for k in INJECTIONS]
        )
        switches = Switches(
            *[read_only(self.inputs.switch_bytes(k, tables[k], first)) if k in tables else _NOT_GIVEN for k in SWITCHES]
        )
        rows = np.arange(len(out.status))
        predictor = self._predictor if tables and not method.dc else NO_PREDICTOR
        if len(rows) > WIDTH:
            grouping_keys(self.circuit.switching, predictor.severity, switches, rows)
            rows = np.argsort(rows, kind="stable")
        batch = given, switches, self._line_changes(tables, len(rows), first)
        if not self._run(predictor, batch, rows, method if self._has_base_case else method._replace(careful=True), out, False):
            return rows[:0]
        self.inputs.check_numbers(tables, np.flatnonzero(out.status != CONVERGED), first)
        diverged = rows[out.status[rows] == DIVERGED]
        if len(diverged) and not method.dc:
            self._run(predictor, batch, diverged, method._replace(careful=True), out, True)
        return np.flatnonzero(out.status != CONVERGED)

    def _run(self, predictor: Predictor, batch: tuple, rows: ndarray, method: Method, out: Results, precise: bool) -> int:
        idle = self._idle_blocks[precise]
        try:
            block = idle.pop()
        except IndexError:
            block = allocate(self.circuit, precise)
        failures = solve_rows(self.circuit, self.start, predictor, block, *batch, rows, method, out, TUNE)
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
        """Solve the base case, from the source's voltages if it has any, and start every row from there."""
        buses, ranked = self.network.buses, np.argsort(self._rank)
        magnitude = np.where(buses.vm_pu > 0, buses.vm_pu, 1.0)[ranked]
        self.start = _start(magnitude * np.exp(1j * np.radians(buses.va_deg[ranked])), 0.0)
        for careful, precise in [(False, False)] * bool(np.ptp(buses.va_deg)) + [(True, False), (True, True)]:
            block = self._solve_base_case(careful, precise)
            if block is not None:
                voltage, power = (first_lane(values[: len(ranked)]) for values in (block.nodes.voltage, block.nodes.power))
                self.start = _start(voltage, float(power.real.sum()))
                break
        self._has_base_case = block is not None

    def _solve_base_case(self, careful: bool, precise: bool) -> Block | None:
        block = allocate(self.circuit, precise)
        offset = np.where(np.array(OUTPUTS) == "prod_p", 0, -1)
        out = Results(_table(np.empty(self.widths["prod_p"])), offset, np.empty(1, np.int8), np.empty((1, 3)))
        method = Method(False, careful, 1e-8, True, False, NO_WEIGHTS)
        batch = Injections(**self._base), Switches(*[_NOT_GIVEN] * 3), _NO_CHANGES
        failed = solve_rows(self.circuit, self.start, NO_PREDICTOR, block, *batch, np.arange(1), method, out, TUNE)
        return None if failed else block

    @cached_property
    def _predictor(self) -> Predictor:
        block = self._solve_base_case(careful=False, precise=False) if self._has_base_case else None
        if block is None:
            return NO_PREDICTOR
        factors = first_lane(block.ac.factors[: 2 * len(self.circuit.filled.column)])
        return prepare_predictor(self.circuit, block.pattern, self.start.magnitude * self.start.phase, factors)


def _start(voltage: ndarray, losses: float) -> Start:
    voltage = np.tile(voltage, 2)
    return Start(abs(voltage), np.angle(voltage), voltage / abs(voltage), losses)


def _table(flat: ndarray) -> Table:
    return Table(_NO_DOUBLES, flat) if flat.dtype == np.float32 else Table(flat, _NO_SINGLES)


def _input_table(values: ndarray) -> Table:
    if values.dtype == np.float32:
        return Table(_READ_NO_DOUBLES, read_only(values.ravel()))
    return Table(read_only(values.astype(float, copy=False).ravel()), _READ_NO_SINGLES)
