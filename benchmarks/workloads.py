"""Rows for the solver benchmarks, and lightsim2grid's batch mode set up for the same rows."""

from collections.abc import Callable

import numpy as np
from lightsim2grid.algorithm import AlgorithmType
from lightsim2grid.lightsim2grid_cpp import ElementType, ScenarioSweepCPP, TopoAction
from numpy import ndarray

from locum.grid.grid import Grid
from locum.grid.lightsim import MOST_ITERATIONS, TOLERANCE_PU, base_voltages, is_tapped, to_lightsim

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


def lightsim_sweep(
    grid: Grid, inputs: Rows, algorithm: str
) -> tuple[Callable[[], None], Callable[[], tuple[ndarray, ndarray]]]:
    """A call that solves, and one that then gives the origin currents and which rows converged."""
    network, tapped = grid.network, is_tapped(grid.network)
    model = to_lightsim(network, busbars=2 if "topo_vect" in inputs else 1)
    start = base_voltages(network, model)
    model.change_algorithm(getattr(AlgorithmType, algorithm))
    sweep = ScenarioSweepCPP(model)
    sweep.change_algorithm(getattr(AlgorithmType, algorithm))
    sweep.nb_thread = 1
    sweep.modify_gen_p(inputs["prod_p"])
    sweep.modify_load_p(inputs["load_p"])
    sweep.modify_load_q(inputs["load_q"])
    columns = np.argsort(np.argsort(tapped, kind="stable"))
    is_out = ~inputs["line_status"] & grid.base["line_status"]
    if "topo_vect" in inputs:
        sweep.set_topo_actions([_action(grid, columns, *row) for row in zip(inputs["topo_vect"], is_out, strict=True)])
    else:
        sweep.set_contingency_lines(np.ascontiguousarray(is_out[:, ~tapped]))
        sweep.set_contingency_trafos(np.ascontiguousarray(is_out[:, tapped]))
    iterations = 100 if algorithm.startswith("FDPF") else MOST_ITERATIONS

    def run() -> None:
        sweep.compute(start, iterations, TOLERANCE_PU * network.base_mva)
        sweep.compute_flows()

    return run, lambda: (1000 * sweep.get_flows()[:, columns], np.array(sweep.converged_mask()))


def _action(grid: Grid, columns: ndarray, topo_vect: ndarray, is_out: ndarray) -> TopoAction:
    action, layout = TopoAction(), grid.network.layout
    for kind, positions in (ElementType.load, layout.load), (ElementType.gen, layout.generator):
        for element in np.flatnonzero(topo_vect[positions] == 2):
            action.add_element(kind, element, 2)
    for kind, positions in (ElementType.line_or, layout.line_or), (ElementType.line_ex, layout.line_ex):
        for line in np.flatnonzero((topo_vect[positions] == 2) & ~is_out):
            action.add_element(kind, columns[line], 2)
    for line in np.flatnonzero(is_out):
        action.set_line_status(columns[line], -1)
    return action
