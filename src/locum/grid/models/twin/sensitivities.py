"""Exact derivatives of the outputs with respect to the unknowns, summed into the normal equations.

The balance of power F(s, u) = 0 ties the state s, the free angles and log magnitudes, to the unknowns u. With
J = dF/ds and G = dF/du, an output y has dy/du = ∂y/∂u - ∂y/∂s J⁻¹ G. Each line touches four entries of the state, so
the outputs' weighted squares are summed line by line, and the table of every output by every unknown is never formed.
"""

import numpy as np
from numpy import ndarray
from scipy import sparse

from locum.grid.models.twin.rows import THETA, A, P, Q, Rows, V
from locum.grid.models.twin.unknowns import (
    CHARGING,
    CONDUCTANCE,
    FIXED_Q,
    LINE_KINDS,
    LOG_TAP,
    LOG_Z,
    LOSS_ANGLE,
    SHIFT,
    SHUNT_G,
    Unknowns,
)

STATES = 4  # of a line: the angle and log magnitude at its origin, then at its end
CANCELLATION = 1e-12  # keeps the diagonal positive where the state undoes an unknown's whole direct effect
CHUNK_ENTRIES = 2**19  # in the largest array for some rows, so that it stays in the cache

_UNIT = np.eye(STATES + LINE_KINDS)
_D_ANGLE, _D_MAGNITUDE, _D = _UNIT[[0, 2]], _UNIT[[1, 3]], _UNIT[STATES:]


def line_derivatives(by_kind: list[ndarray], outputs: ndarray) -> ndarray:
    """Of each line's outputs, by its states and unknowns: (rows, lines, quantities, 2 ends, 10), in per unit."""
    log_z, loss_angle, charging, conductance, log_tap, shift = (v[:, None, None] for v in by_kind[:LINE_KINDS])
    is_origin, way = np.array([[1], [0]]), np.array([[1], [-1]])
    series, shunt = -1j * np.exp(1j * loss_angle - log_z), (conductance + 1j * charging) / 2
    magnitude, angle = outputs[:, :, V, :, None], outputs[:, :, THETA, :, None]

    # At the two ends of the pi section, which is behind the ideal transformer.
    voltage = magnitude * np.exp(1j * angle - is_origin * (log_tap + 1j * shift))
    d_log_voltage = _D_MAGNITUDE + 1j * _D_ANGLE - is_origin * (_D[LOG_TAP] + 1j * _D[SHIFT])
    through = series * (voltage[:, :, :1] - voltage[:, :, 1:])
    current = way * through + shunt * voltage
    d_current = (
        (series + shunt) * voltage * d_log_voltage
        - series * voltage[:, :, ::-1] * d_log_voltage[::-1]
        + way * through * (1j * _D[LOSS_ANGLE] - _D[LOG_Z])
        + voltage * ((_D[CONDUCTANCE] + 1j * _D[CHARGING]) / 2)
    )
    d_power = voltage * (current.conj() * d_log_voltage + d_current.conj())
    d_size = (np.exp(-1j * np.angle(current)) * d_current).real

    found = np.empty((*outputs.shape, len(_UNIT)))
    found[:, :, A] = (d_size - abs(current) * (is_origin * _D[LOG_TAP])) * np.exp(-is_origin * log_tap)
    found[:, :, P], found[:, :, Q] = d_power.real, d_power.imag
    found[:, :, V], found[:, :, THETA] = magnitude * _D_MAGNITUDE, _D_ANGLE
    return found


def normal_equations(
    unknowns: Unknowns, vector: ndarray, rows: Rows, outputs: ndarray, weight: ndarray, residual: ndarray
) -> tuple[ndarray, ndarray]:
    """Sᵀ W S over all rows, and Sᵀ W residual for each, where S = d outputs / d unknowns.

    The last three are shaped (rows, lines, quantities, 2 ends), and are zero on open lines.
    """
    size = max(1, CHUNK_ENTRIES // (len(unknowns) * max(2 * unknowns.wiring.substations, 40)))
    by_kind, matrix, gradients = unknowns.unpack(vector), np.zeros((len(unknowns),) * 2), []
    for first in range(0, len(rows), size):
        span = slice(first, first + size)
        gradients.append(_add_rows(matrix, unknowns, by_kind, rows[span], outputs[span], weight[span], residual[span]))
    return (matrix + matrix.T) / 2, np.concatenate(gradients)


def _add_rows(
    matrix: ndarray,
    unknowns: Unknowns,
    by_kind: list[ndarray],
    rows: Rows,
    outputs: ndarray,
    weight: ndarray,
    residual: ndarray,
) -> ndarray:
    """Adds a matrix whose symmetric part is right, and returns the gradients."""
    count, lines, n = len(rows), outputs.shape[1], unknowns.wiring.substations
    row, kind, owner = np.arange(count)[:, None], unknowns.kind, unknowns.owner
    of_lines, of_buses = np.flatnonzero(kind < LINE_KINDS), np.flatnonzero(kind >= SHUNT_G)
    line, local = owner[of_lines], STATES + kind[of_lines]

    # States are numbered from 1 within each row, and 0 stands for all that are held. P goes with angle, Q magnitude.
    state = rows.is_free.reshape(count, -1).cumsum(axis=1).reshape(rows.is_free.shape) * rows.is_free
    states, line_state = state.max() + 1, rows.at_ends(state).reshape(count, lines, STATES)

    derivative = line_derivatives(by_kind, outputs)
    d_balance = derivative[:, :, [P, Q]].swapaxes(2, 3).reshape(count, lines, STATES, -1)
    derivative = derivative.reshape(count, lines, -1, len(_UNIT))
    weighted = (derivative * weight.reshape(count, lines, -1, 1)).swapaxes(2, 3)
    squares, pull = weighted @ derivative, (weighted @ residual.reshape(count, lines, -1, 1))[..., 0]

    squared_voltage = np.zeros(state.shape[:2])
    squared_voltage[row[..., None], rows.line_node] = outputs[:, :, V] ** 2
    jacobian = _scattered(d_balance[..., :STATES], line_state, states)
    for side, shunt in enumerate((by_kind[SHUNT_G], -by_kind[SHUNT_G + 1])):
        jacobian[row, state[:, :n, side], state[:, :n, 1]] += 2 * shunt * squared_voltage[:, :n]
    inverse = _inverse(jacobian, state.max(axis=(1, 2)))

    # Per unknown: the states that it touches, G's entries there, and those of the squares.
    touched = np.zeros((count, len(unknowns), STATES), int)
    g, cross = np.zeros(touched.shape), np.zeros(touched.shape)
    touched[:, of_lines], cross[:, of_lines] = line_state[:, line], squares[:, line, local, :STATES]
    g[:, of_lines] = d_balance.swapaxes(2, 3)[:, line, local]
    node, is_fixed = np.tile(owner[of_buses], (count, 1)), kind[of_buses] == FIXED_Q
    node[:, is_fixed] = rows.generator_node[:, owner[of_buses][is_fixed]]
    is_reactive = kind[of_buses] != SHUNT_G
    touched[:, of_buses, 0] = state[row, node, is_reactive.astype(int)]
    g[:, of_buses, 0] = np.where(is_reactive, -1, 1) * np.where(is_fixed, 1, squared_voltage[row, node])

    state_squares = inverse.swapaxes(1, 2) @ _scattered(squares[..., :STATES, :STATES], line_state, states) @ inverse
    place = touched + states * row[..., None]
    half = _sparse(g, place, count * states) @ state_squares.reshape(-1, states)
    half += _sparse(-2 * cross, place, count * states) @ inverse.reshape(-1, states)
    half = half.reshape(count, -1, states).swapaxes(1, 2).reshape(count * states, -1)
    g_by_unknown, place_by_unknown = (v.swapaxes(0, 1).reshape(len(unknowns), -1) for v in (g, place))
    matrix += _sparse(g_by_unknown, place_by_unknown, count * states) @ half
    index = unknowns.index_of_lines
    first, second = np.broadcast_arrays(index[:, :, None], index[:, None, :])
    exists = (first >= 0) & (second >= 0)
    direct = squares[..., STATES:, STATES:].sum(axis=0) * (1 + CANCELLATION * np.eye(LINE_KINDS))
    matrix[first[exists], second[exists]] += direct[exists]

    state_pull = np.bincount((line_state + states * row[..., None]).ravel(), pull[..., :STATES].ravel(), count * states)
    adjoint = state_pull.reshape(count, 1, states) @ inverse
    gradients = -(g * adjoint.ravel()[place]).sum(axis=-1)
    gradients[:, of_lines] += pull[:, line, local]
    return gradients


def _scattered(blocks: ndarray, line_state: ndarray, states: int) -> ndarray:
    """Each line's 4 × 4 block, added into one dense matrix per row."""
    row = np.arange(len(blocks))[:, None, None, None]
    place = (row * states + line_state[..., None]) * states + line_state[..., None, :]
    return np.bincount(place.ravel(), blocks.ravel(), len(blocks) * states**2).reshape(-1, states, states)


def _inverse(jacobian: ndarray, free_states: ndarray) -> ndarray:
    """Zero for held states. Rows with fewer states than others are padded with the identity."""
    every = np.arange(1, jacobian.shape[1])
    jacobian[:, every, every] += every > free_states[:, None]
    inverse = np.zeros_like(jacobian)
    inverse[:, 1:, 1:] = np.linalg.inv(jacobian[:, 1:, 1:])
    return inverse


def _sparse(values: ndarray, columns: ndarray, width: int) -> sparse.csr_array:
    """Its rows are the last axis of `values`."""
    starts = np.arange(0, values.size + 1, values.shape[-1])
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(starts) - 1, width))
