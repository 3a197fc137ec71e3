"""Rows for the solver benchmarks."""

import numpy as np
from numpy import ndarray

from locum.grid.grid import Grid

Rows = dict[str, ndarray]


def varied_rows(grid: Grid, rows: int, splits: int = 0, seed: int = 0) -> Rows:
    """Each load varied by 5% with generation following, one line out, and random splits; no row is islanded."""
    rng, drawn = np.random.default_rng(seed), 3 * rows if splits else 2 * rows
    factor = 1 + 0.05 * rng.standard_normal((drawn, len(grid.load_names)))
    load_p, base = grid.base["load_p"] * factor, grid.base
    status = np.tile(base["line_status"], (drawn, 1))
    status[np.arange(drawn), rng.choice(np.flatnonzero(base["line_status"]), drawn)] = False
    prod_p = base["prod_p"] * load_p.sum(axis=1, keepdims=True) / base["load_p"].sum()
    inputs = {"prod_p": prod_p, "load_p": load_p, "load_q": base["load_q"] * factor, "line_status": status}
    if splits:
        inputs["topo_vect"] = _random_splits(grid, drawn, splits, rng)
    kept = np.flatnonzero(~grid.solve(**inputs, dc=True, outputs=[]).islanded)[:rows]
    return {name: table[kept] for name, table in inputs.items()}


def _random_splits(grid: Grid, rows: int, splits: int, rng: np.random.Generator) -> ndarray:
    """Any substation with four line ends or more. The slack stays put, which the peer's batch mode requires."""
    network, layout = grid.network, grid.network.layout
    ends = np.bincount(np.concatenate([network.lines.origin, network.lines.end]))
    chosen = np.zeros((rows, len(ends)), bool)
    chosen[np.arange(rows)[:, None], rng.choice(np.flatnonzero(ends >= 4), (rows, splits))] = True
    movable = np.zeros(len(layout.substation), bool)
    movable[
        np.concatenate([layout.line_or, layout.line_ex, layout.load, layout.generator[~network.generators.is_slack]])
    ] = True
    moved = chosen[:, layout.substation] & movable & (rng.random((rows, len(movable))) < 0.5)
    return np.where(moved, 2, grid.base["topo_vect"]).astype(np.int8)
