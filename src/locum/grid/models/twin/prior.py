"""What any grid is like, scaled to this one's flows: where the fit starts, and what holds where the data is silent."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.grid.models.twin.bases import median, turns_ratio
from locum.grid.models.twin.rows import THETA, A, P, Q
from locum.grid.models.twin.unknowns import Unknowns

USUAL_ANGLE = 0.03  # across a line, in radians
SURGE_OHM = 300.0  # sqrt(x / b) of an overhead line
VECTOR_GROUP = np.pi / 6


class Prior(NamedTuple):
    """Per unknown."""

    centre: ndarray
    spread: ndarray
    lowest: ndarray
    is_rare: ndarray  # most grids have none of it
    is_held: ndarray


def usual_grid(unknowns: Unknowns, measured: ndarray) -> Prior:
    """`measured` is in per unit."""
    wiring, is_transformer = unknowns.wiring, unknowns.wiring.is_transformer
    flow = np.fmax.reduce(median(abs(measured[:, :, [A, P, Q]])), axis=(1, 2))
    load = abs(unknowns.injections["load_p"]).sum() / unknowns.bases.mva / wiring.substations
    usual = np.median(flow[flow > 0]) if (flow > 0).any() else max(load, 1e-3)
    flow = np.sqrt(usual * np.fmax(flow, usual / 4))

    tap = np.nan_to_num(turns_ratio(measured), nan=1).clip(0.85, 1.15)
    across = np.nan_to_num(median(measured[:, :, THETA, 0] - measured[:, :, THETA, 1]))
    shift = VECTOR_GROUP * np.round(across / VECTOR_GROUP)
    loss_angle = np.where(is_transformer, 0.02, 0.3)
    impedance, base_ohm = USUAL_ANGLE / flow, unknowns.bases.kv[wiring.end] ** 2 / unknowns.bases.mva
    charging = np.where(is_transformer, 0, np.minimum(impedance * (base_ohm / SURGE_OHM) ** 2, flow))
    charging_spread, free = np.where(is_transformer, 0.005 * flow, charging + 0.02 * flow), -np.inf
    return Prior(
        unknowns.pack(np.log(impedance), loss_angle, charging, 0.0, np.log(tap), shift, 0.0, 0.0, 0.0),
        unknowns.pack(1.0, 0.1, charging_spread, 0.002 * flow, 0.02, 0.002, 0.005 * usual, 0.05 * usual, 0.3 * usual),
        unknowns.pack(free, 0.0, np.where(is_transformer, free, 0), 0.0, free, free, free, free, free),
        unknowns.pack(False, is_transformer, is_transformer, True, False, shift == 0, True, True, True),
        np.zeros(len(unknowns), bool),
    )
