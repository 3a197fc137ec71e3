"""Turn CalculiX's `tyre.frd` into `tyre.vtu`, at the full deflection, and `loads.json`, for the whole tyre."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import meshio
import numpy as np
from numpy import ndarray

from locum.tyre.solid.deck import LEVELS

GROUND_NODES, QUARTERS = 8, 4
NODE_COLUMNS, VALUE_WIDTH = slice(3, 13), 12  # fields have fixed widths, and may touch


def read_frd(path: Path, nodes: int) -> dict[str, list[ndarray]]:
    """For each name, its values at each time that was written, shaped (node, 6). A node that is left out has zeros."""
    results, block = defaultdict(list), None
    for line in path.read_text().splitlines():
        if line.startswith(" -4"):
            block = np.zeros((nodes, 6))
            results[line.split()[1]].append(block)
        elif line.startswith(" -1") and block is not None:
            starts = range(NODE_COLUMNS.stop, len(line), VALUE_WIDTH)
            block[int(line[NODE_COLUMNS]) - 1, : len(starts)] = [line[k : k + VALUE_WIDTH] for k in starts]
    return results


def collect() -> None:
    mesh = meshio.read("mesh.vtu")
    count = len(mesh.points)
    results = read_frd(Path("tyre.frd"), count + GROUND_NODES)
    if any(len(results[name]) != LEVELS for name in ("DISP", "STRESS", "FORC", "CONTACT")):
        sys.exit(f"tyre.frd does not hold one result for each of {LEVELS} load levels.")
    mesh.point_data = {
        "displacement": results["DISP"][-1][:count, :3],
        "stress": results["STRESS"][-1][:count],
        "contact_pressure": results["CONTACT"][-1][:count, 3],
    }
    meshio.write("tyre.vtu", mesh)
    loads = [QUARTERS * force[count:, 2].sum() for force in results["FORC"]]
    Path("loads.json").write_text(json.dumps({"load": loads[-1], "load_curve": loads}))


if __name__ == "__main__":
    collect()
