"""First steps from the base case's factors, which spare most rows one factorisation.

Taking out a line changes the Jacobian J by a 4 x 4 matrix D at its two buses. By Woodbury's identity a
mismatch m there then acts as (1 - D Z)⁻¹ m does on the intact grid, where Z is that part of J⁻¹.
"""

import numpy as np
from numpy import ndarray

from locum.compiled import inline, kernel, step
from locum.grid.solver.block import Nodes, Patches, Predictor, Rounded, Seats, Start
from locum.grid.solver.blocks import apply, minus_product, product, read
from locum.grid.solver.circuit import Branches, Circuit
from locum.grid.solver.elimination import Factors, substitute
from locum.grid.solver.lanes import bits, like, load, pair, store, where
from locum.grid.solver.newton import advance, mismatch
from locum.grid.solver.injections import start_from_base
from locum.grid.solver.arithmetic import squared
from locum.grid.solver.pattern import Pattern, Triangle
from locum.grid.solver.two_ports import COEFFICIENTS

NO_PREDICTOR = Predictor(Factors(*[np.empty(0, np.complex64)] * 3), np.empty(0, np.complex64), np.empty(0, np.int64))


@step
def predict(
    predictor: Predictor, branches: Branches, start: Start, seats: Seats, patches: Patches, pattern: Pattern, nodes: Nodes, rounded: Rounded, x: ndarray, tune: ndarray
) -> None:
    """Set the voltages. These steps are too rough to need more than the Jacobian's precision."""
    start_from_base(start, pattern, nodes, rounded.voltage)
    for _ in range(int(tune[0])):
        mismatch(rounded.matrix, patches, pattern, nodes, rounded.voltage, x, False)
        _step(predictor, branches, patches.touched, seats, pattern, nodes, x)
        advance(pattern, rounded.voltage, x)
    for node in range(pattern.size[0]):
        voltage = like(nodes.voltage, load(rounded.voltage, node))
        if bits(load(nodes.free_q, node) == 0.0):  # what is held must be exact
            held, is_free = load(nodes.magnitude, node), load(nodes.free_q, node) > 0.0
            voltage = where(is_free, voltage, voltage * (1.5 - 0.5 * squared(voltage) / (held * held)))
            voltage = where(load(nodes.free_p, node) > 0.0, voltage, held * load(start.phase, node))
        store(nodes.voltage, node, voltage)


@inline
def _step(
    predictor: Predictor, branches: Branches, touched: ndarray, seats: Seats, pattern: Pattern, nodes: Nodes, x: ndarray
) -> None:
    """Replace the mismatch `x` by a step."""
    gain = predictor.compensation
    for line in touched:
        if line < 0:
            break
        origin, end = branches.ends[0].bus[line], branches.ends[1].bus[line]
        at_origin, at_end, is_open = load(x, origin), load(x, end), load(seats.busbar, branches.ends[0].at[line]) < 0
        for side in range(2):
            acting = apply(read(gain, 4 * line + 2 * side), at_origin) + apply(read(gain, 4 * line + 2 * side + 1), at_end)
            store(x, end if side else origin, where(is_open, acting, at_end if side else at_origin))
    substitute(pattern, predictor.factors, x)
    for node in range(pattern.size[0]):  # a lane may hold what the base case leaves free
        change = load(x, node)
        store(x, node, pair(change.real * load(nodes.free_p, node), change.imag * load(nodes.free_q, node)))


def prepare_predictor(circuit: Circuit, voltage: ndarray, factors: Factors) -> Predictor:
    """From the base case's solution and the factors of its Jacobian."""
    origins, ends = circuit.branches.ends
    buses = np.stack([origins.bus, ends.bus], axis=1).astype(np.int64)
    y = circuit.branches.coefficients.reshape(-1, COEFFICIENTS)[:, :4].reshape(-1, 2, 2)
    terms = voltage[buses][:, :, None] * np.conj(y * voltage[buses][:, None, :])
    flow = terms.sum(axis=2)
    own = flow[:, :, None] * np.eye(2)
    change = _real(np.stack([1j * (own - terms), own + terms], axis=-1))

    inverse = np.empty((len(buses), 2, 2, 2), complex)
    mirror = np.argsort(circuit.pattern.lower.column, kind="stable")
    _inverse_at_lines(circuit.pattern.upper, mirror, factors, buses, inverse)
    response = _real(inverse)
    remaining = np.eye(4) - change @ response
    # Without a bridge the grid falls apart, and no compensation exists.
    remaining[(circuit.switching.label[origins.at] == 0) | ~(abs(np.linalg.det(remaining)) > 1e-9)] = np.eye(4)
    compensation = np.linalg.inv(remaining)

    moved = (response @ compensation @ flow.view(float)[:, :, None])[:, :, 0]
    severity = np.hypot(moved[:, 0] - moved[:, 2], np.maximum(abs(moved[:, 1]), abs(moved[:, 3])))
    blocks = compensation.reshape(-1, 2, 2, 2, 2).transpose(0, 1, 3, 4, 2).astype(np.float32)
    return Predictor(factors, blocks.ravel().view(np.complex64), np.argsort(np.argsort(severity)))


def _real(blocks: ndarray) -> ndarray:
    """(lines, 2, 2) blocks of two complex columns, as (lines, 4, 4)."""
    return np.stack([blocks.real, blocks.imag], axis=2).reshape(-1, 4, 4)


@kernel
def _inverse_at_lines(upper: Triangle, mirror: ndarray, factors: Factors, buses: ndarray, wanted: ndarray) -> None:
    """Takahashi's recurrence gives the inverse wherever the factors have an entry, and needs it nowhere else."""
    z = np.zeros(2 * (len(upper.start) + 2 * len(upper.column)), np.complex128)
    for i in range(len(upper.start) - 1, -1, -1):
        diagonal = product(read(factors.inverse_pivot, i), (1 + 0j, 1j))
        for entry in range(upper.start[i], upper.stop[i]):
            j, right, below = np.int64(upper.column[entry]), (0j, 0j), (0j, 0j)
            for other in range(upper.start[i], upper.stop[i]):
                k = np.int64(upper.column[other])
                right = minus_product(read(factors.upper, other), read(z, _slot(upper, k, j)), right)
                below = minus_product(read(z, _slot(upper, j, k)), read(factors.lower, mirror[other]), below)
            below = product(below, read(factors.inverse_pivot, i))
            z[2 * _slot(upper, i, j)], z[2 * _slot(upper, i, j) + 1] = right
            z[2 * _slot(upper, j, i)], z[2 * _slot(upper, j, i) + 1] = below
            diagonal = minus_product(read(factors.upper, entry), below, diagonal)
        z[2 * i], z[2 * i + 1] = diagonal
    for line in range(len(buses)):
        for a in range(2):
            for b in range(2):
                wanted[line, a, b, 0], wanted[line, a, b, 1] = read(z, _slot(upper, buses[line, a], buses[line, b]))


@inline
def _slot(upper: Triangle, row: int, column: int) -> int:
    if row == column:
        return row
    entry = np.int64(upper.start[min(row, column)])
    while upper.column[entry] < max(row, column):
        entry += 1
    return len(upper.start) + 2 * entry + (row > column)
