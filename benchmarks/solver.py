"""`grid.solve` beside lightsim2grid's batch modes, on the same rows: python benchmarks/solver.py [GRID ...]"""

import sys

import numpy as np
from peer import lightsim_sweep
from stopwatch import best_seconds
from workloads import varied_rows

import locum

GRIDS = ["l2rpn_case14_sandbox", "l2rpn_neurips_2020_track1", "l2rpn_idf_2023", "l2rpn_idf_2023+splits"]
GRIDS += ["case118", "case1354pegase", "case2869pegase", "case9241pegase"]
NEWTON, DECOUPLED = ["NRSing_KLU", "NR_KLU"], ["FDPF_XB_KLU", "FDPF_BX_KLU"]
BUS_ROWS, PEER_SHARE = 2_400_000, 8  # the peer solves an eighth of the rows, so both take a similar time


def compare(name: str) -> str:
    grid, splits = locum.grid.read(name.removesuffix("+splits")), 2 * name.endswith("+splits")
    inputs = varied_rows(grid, max(400, BUS_ROWS // len(grid.bus_ids)) // (1 + splits), splits)
    rows = len(inputs["load_p"])
    few, trial = (
        {key: table[: max(16, rows // share)] for key, table in inputs.items()} for share in (PEER_SHARE, 100)
    )
    modes = NEWTON + DECOUPLED * (not splits)  # the decoupled ones cannot split buses
    fastest = modes[np.argmin(best_seconds(*(lightsim_sweep(grid, trial, mode)[0] for mode in modes), repeats=1))]
    peer, results = lightsim_sweep(grid, few, fastest)
    solves = [lambda threads=threads: grid.solve(inputs, outputs=["a_or"], threads=threads) for threads in (1, 2)]
    theirs, one, two = np.array(best_seconds(peer, *solves, repeats=7)) / [len(few["load_p"]), rows, rows] * 1e6
    (currents, converged), flow = results(), grid.solve(few, outputs=["a_or"])
    gap, missed = np.nanmax(abs(currents - flow["a_or"])[converged]), (converged & ~flow.converged).sum()
    ratios = f"{theirs / one:.1f} | {one / two:.2f}"
    return f"| {name} | {theirs:,.1f} ({fastest}) | {one:.2f} | {ratios} | {gap:.0e} | {missed} |"


if __name__ == "__main__":
    print(
        "| Grid | Peer, µs a row | locum | Ratio | Gain from a second thread | Largest gap, A | Rows only it solves |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or GRIDS:
        print(compare(name), flush=True)
