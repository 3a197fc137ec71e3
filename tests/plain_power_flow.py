"""A slow, plain power flow on dense matrices, which shares no code with the solver."""

import numpy as np
from scipy.optimize import root
from scipy.sparse.csgraph import connected_components


def plain_power_flow(network, topo_vect, load_p, load_q):
    """Voltages at both ends of each line in kV and currents in A, "islanded", or None if no root is found."""
    n, lines, generators, layout = len(network.buses.kv), network.lines, network.generators, network.layout
    node = layout.substation + n * (topo_vect - 1)
    closed = (topo_vect[layout.line_or] > 0) & (topo_vect[layout.line_ex] > 0)
    running, connected = topo_vect[layout.generator] > 0, topo_vect[layout.load] > 0
    f, t = node[layout.line_or][closed], node[layout.line_ex][closed]
    at_generator, at_load = node[layout.generator][running], node[layout.load][connected]
    series, ratio = 1 / (lines.r + 1j * lines.x), lines.tap * np.exp(1j * np.radians(lines.shift_deg))
    ff, ft = ((series + lines.shunt_or) / abs(ratio) ** 2)[closed], (-series / ratio.conj())[closed]
    tf, tt = (-series / ratio)[closed], (series + lines.shunt_ex)[closed]
    y = np.diag(np.r_[network.buses.shunt_mw + 1j * network.buses.shunt_mvar, np.zeros(n)] / network.base_mva)
    for rows, columns, values in (f, f, ff), (f, t, ft), (t, f, tf), (t, t, tt):
        np.add.at(y, (rows, columns), values)

    used, slack = np.unique(np.r_[f, t, at_generator, at_load]), node[layout.generator][generators.is_slack][0]
    joined = np.zeros((2 * n, 2 * n))
    joined[f, t] = 1
    island = connected_components(joined, directed=False)[1]
    if (island[used] != island[slack]).any() or len(set(used % n)) < n:
        return "islanded"

    wanted, magnitude = np.zeros(2 * n, complex), np.ones(2 * n)
    np.add.at(wanted, at_generator, generators.p_mw[running] / network.base_mva)
    np.add.at(wanted, at_load, -(load_p + 1j * load_q)[connected] / network.base_mva)
    magnitude[at_generator] = (generators.v_kv / network.buses.kv[generators.bus])[running]
    free_angle, free_magnitude = used[used != slack], np.setdiff1d(used, at_generator)

    def voltages(unknowns):
        angle, size = np.zeros(2 * n), magnitude.copy()
        angle[free_angle], size[free_magnitude] = np.split(unknowns, [len(free_angle)])
        return size * np.exp(1j * angle)

    def mismatch(unknowns):
        v = voltages(unknowns)
        lack = v * np.conj(y @ v) - wanted
        return np.r_[lack.real[free_angle], lack.imag[free_magnitude]]

    found = root(mismatch, np.r_[np.zeros(len(free_angle)), np.ones(len(free_magnitude))], tol=1e-13).x
    v, kv = voltages(found), np.tile(network.buses.kv, 2)
    if abs(mismatch(found)).max() > 1e-9 or abs(v[used]).min() < 0.6:
        return None
    amperes = 1000 * network.base_mva / np.sqrt(3) / kv
    ends = {
        "v_or": abs(v[f]) * kv[f],
        "v_ex": abs(v[t]) * kv[t],
        "a_or": abs(ff * v[f] + ft * v[t]) * amperes[f],
        "a_ex": abs(tf * v[f] + tt * v[t]) * amperes[t],
    }
    return {name: np.bincount(np.flatnonzero(closed), values, len(closed)) for name, values in ends.items()}
