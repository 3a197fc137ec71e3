"""What goes into the kernel and comes out of it, and the work arrays for one block of WIDTH rows."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.solver.circuit import Circuit
from locum.grid.solver.lanes import WIDTH, empty
from locum.grid.solver.pattern import Matrix, Pattern, room_for_splits
from locum.grid.solver.tables import Table
from locum.grid.solver.two_ports import COEFFICIENTS

CONVERGED, DIVERGED, ISLANDED = 0, 1, 2
MOST_LABELS = 48
Columns = tuple[ndarray, ...]


class Injections(NamedTuple):
    """Each table is (rows, elements), or has one row that serves all."""

    prod_p: Table
    prod_v: Table
    load_p: Table
    load_q: Table
    by_angle: Table  # per node, the right-hand side of a transposed solve; read only if its result is wanted
    by_magnitude: Table


class Switches(NamedTuple):
    """Bytes. A table that was not given has no rows."""

    topo_vect: ndarray
    line_status: ndarray
    gen_status: ndarray


class LineChanges(NamedTuple):
    """Lines whose parameters differ from the base case, in compressed rows; `start` is empty if none do."""

    start: ndarray
    line: ndarray
    coefficients: ndarray  # flat


class Start(NamedTuple):
    """The base case's solution, or the best guess at it."""

    magnitude: ndarray
    angle: ndarray
    phase: ndarray  # exp(j angle)
    losses: float


class Predictor(NamedTuple):
    """The base case's linear response, shared by all lanes. Its arrays are empty if there is none."""

    factors: ndarray
    compensation: ndarray  # per line, four blocks
    equivalent: Matrix  # diagonal, and draws the bus matrix's currents at the base case's voltages
    severity: ndarray  # per line, its rank by how far its outage moves the voltages


class Method(NamedTuple):
    dc: bool
    careful: bool  # from a DC start, with damped steps and fresh float64 factors for each
    rough_steps: int  # if positive, only this many are taken, all in float32
    tolerance: float  # per unit
    main_island: bool
    reactive_limits: bool
    slack_weights: ndarray  # per generator; empty for a single slack


class Results(NamedTuple):
    table: Table  # every output, one after the other
    offset: ndarray  # per output, where its first row starts, counted in numbers; -1 if it is not wanted
    status: ndarray
    detail: ndarray  # (rows, 4): iterations, worst bus, load lost in MW, largest mismatch in MVA


class Seats(NamedTuple):
    """The topology of each lane's row."""

    row: ndarray
    busbar: ndarray  # per position of `topo_vect`
    alive: ndarray  # per node
    slack: ndarray  # per slack of the base case, the generator that acts as it, or -1
    busbars: ndarray  # per substation, how many of its busbars the block uses; not in lanes


class Search(NamedTuple):
    """Scratch for finding one row's islands."""

    changed: ndarray
    labels: ndarray
    owners: ndarray  # of each label: a split substation, or -1 - an open line
    parent: ndarray
    members: ndarray


class Patches(NamedTuple):
    """What each lane adds to the base case's bus matrix: per node, a linked list of entries."""

    first: ndarray
    following: ndarray
    column: ndarray
    value: ndarray
    touched: ndarray  # the lines that have entries, then -1
    is_plain: ndarray  # per line: closed, and as in the base case in every lane
    slot: ndarray  # per line, its place in `coefficients` if a lane changes its parameters, else -1
    coefficients: ndarray


class Nodes(NamedTuple):
    """Per node, in per unit."""

    voltage: ndarray
    target: ndarray  # the power that must be injected
    power: ndarray  # the power that the voltages inject
    free_p: ndarray  # 1 where the angle is unknown, 0 where it is held
    free_q: ndarray  # the same for the magnitude
    magnitude: ndarray
    angle: ndarray


class Controls(NamedTuple):
    """Per node, totals over its generators."""

    q_range: ndarray
    pinned_q: ndarray  # the limit at which they are held, which is then part of the target
    share: ndarray  # of the distributed slack
    slack_power: ndarray  # one item: how much has been distributed


class Linear(NamedTuple):
    """A linear system: its factors, and the right-hand side or solution."""

    factors: ndarray
    x: ndarray


class Jacobian(NamedTuple):
    """Newton's linear system, with the bus matrix and the voltages in its precision. Mismatches are always float64."""

    matrix: Matrix
    voltage: ndarray
    factors: ndarray
    x: ndarray


class Block(NamedTuple):
    seats: Seats
    search: Search
    pattern: Pattern
    patches: Patches
    nodes: Nodes
    controls: Controls
    fast: Jacobian  # float32
    careful: Jacobian  # float64
    dc: Linear
    columns: Columns  # on their way from or to a table


def allocate(circuit: Circuit) -> Block:
    """With room for the worst case, most of which is never touched."""
    nodes, lines, positions = 2 * len(circuit.kv), len(circuit.switching.base_closed), len(circuit.switching.base)
    pattern = room_for_splits(circuit.filled)
    slots, patches, widest = len(pattern.column), 16 * lines, max(positions, nodes, len(circuit.labelled))

    def jacobian(dtype: type) -> Jacobian:
        matrix = circuit.ac._replace(value=circuit.ac.value.astype(dtype, copy=False))
        return Jacobian(matrix, empty(nodes, dtype), empty(2 * slots, dtype), empty(nodes, dtype))

    def indices(count: int) -> ndarray:
        return np.zeros(count, np.int32)

    slacks, busbars = np.zeros((len(circuit.units.slacks), WIDTH), np.int64), np.zeros(nodes // 2, np.uint8)
    return Block(
        Seats(empty(1, np.int64), empty(positions, np.int8), empty(nodes, np.int8), slacks, busbars),
        Search(
            indices(2 * positions),
            np.zeros(MOST_LABELS, np.int64),
            indices(MOST_LABELS),
            indices(nodes),
            indices(nodes),
        ),
        pattern,
        Patches(
            first=indices(nodes),
            following=indices(patches),
            column=indices(patches),
            value=empty(patches, complex),
            touched=indices(lines + 1),
            is_plain=indices(lines),
            slot=indices(lines),
            coefficients=empty(COEFFICIENTS * lines, complex),
        ),
        Nodes(*(empty(nodes, dtype) for dtype in (complex, complex, complex, np.float32, np.float32, float, float))),
        Controls(empty(nodes, complex), empty(nodes, float), empty(nodes, float), empty(1, float)),
        jacobian(np.complex64),
        jacobian(np.complex128),
        Linear(empty(slots, float), empty(nodes, float)),
        tuple(empty(widest, float) for _ in range(4)),
    )
