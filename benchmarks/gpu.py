"""`grid.solve` on a CUDA card beside the CPU, on the same rows: python benchmarks/gpu.py [GRID:ROWS ...]"""

import sys
from functools import cache, partial

import numpy as np
import torch
from stopwatch import best_seconds
from workloads import varied_rows

import locum

BATCHES = ["case118:32", "case118:14000", "case118:262144", "case118+splits:131072", "case1354pegase:14000"]
BATCHES += ["case1354pegase:65536", "case2869pegase:32768", "case9241pegase:8192", "case9241pegase+controls:8192"]
CURRENTS = ["a_or", "a_ex"]
CONTROLS = {"reactive_limits": True, "distributed_slack": True}
read = cache(locum.grid.read)


def compare(name: str, rows: int) -> str:
    grid = read(name.partition("+")[0])
    solve = partial(grid.solve, **(CONTROLS if name.endswith("+controls") else {}))
    arrays = varied_rows(grid, rows, 2 * name.endswith("+splits"))
    tensors = {key: torch.tensor(table, device="cuda") for key, table in arrays.items()}
    few = {key: table[: min(max(32, rows // 64), 2048)] for key, table in arrays.items()}

    def on_card() -> None:
        solve(tensors, outputs=CURRENTS)
        torch.cuda.synchronize()

    seconds = best_seconds(
        on_card,
        lambda: solve(arrays, outputs=CURRENTS, device="cuda"),
        lambda: solve(arrays, outputs=CURRENTS),
        lambda: solve(few, outputs=CURRENTS, threads=1),
    )
    micros = 1e6 * np.array(seconds) / ([len(arrays["load_p"])] * 3 + [len(few["load_p"])])
    flows = [solve(arrays, outputs=["vm_pu", "va_deg"], device=device) for device in ("cuda", "cpu")]
    ours, theirs = (flow["vm_pu"] * np.exp(1j * np.radians(flow["va_deg"])) for flow in flows)
    gaps = f"{np.nanmax(abs(abs(ours) - abs(theirs))):.0e} | {np.nanmax(abs(ours - theirs)):.0e}"
    verdicts = f"{(~flows[1].converged).sum():,} | {(flows[0].status != flows[1].status).sum():,}"
    return f"| {name} | {len(ours):,} | {' | '.join(f'{value:.3g}' for value in micros)} | {gaps} | {verdicts} |"


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}; µs a row")
    titles = ["Grid", "Rows", "On the card", "From the host and back", "CPU, all cores", "CPU, one"]
    titles += ["Largest gap in magnitude, pu", "In phasor, pu", "Rows that fail", "Whose status differs"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for batch in sys.argv[1:] or BATCHES:
        name, _, rows = batch.rpartition(":")
        print(compare(name, int(rows)), flush=True)
