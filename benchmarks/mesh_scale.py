"""Import many large cases, train `pod` and score it, each in a process of its own, and report time and peak memory.

    python benchmarks/mesh_scale.py FOLDER --cases 2000 --nodes 100000

A case takes about 36 bytes a node as a file, and as much in the dataset. The import briefly needs as much again.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

TYPES = {"float32": "Float32", "int32": "Int32", "uint8": "UInt8"}


def write_case(path: Path, nodes: int, height: float, position: float, speed: float) -> float:
    """Flow over a bump in a channel, on a mesh whose size depends on the design. Returns a scalar result."""
    across = round(np.sqrt(nodes / 4))
    along = round(nodes / across * (0.97 + 0.2 * height))
    x, share = np.meshgrid(np.linspace(0, 4, along, dtype="f4"), np.linspace(0, 1, across, dtype="f4"))
    floor = height * np.exp(-4 * (x[0] - position) ** 2)
    mean = speed / (1 - floor)
    u = 6 * mean * share * (1 - share)
    corner = np.arange(x.size, dtype="i4").reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    arrays = {
        "Points": {"xyz": np.dstack([x, floor + share * (1 - floor), 0 * x]).astype("f4").reshape(-1, 3)},
        "Cells": {
            "connectivity": (corner + np.array([0, 1, along + 1, along], "i4")).ravel(),
            "offsets": np.arange(4, 4 * len(corner) + 1, 4, dtype="i4"),
            "types": np.full(len(corner), 9, "u1"),
        },
        "PointData": {
            "U": np.dstack([u, u * (1 - share) * np.gradient(floor, x[0])]).astype("f4").reshape(-1, 2),
            "p": np.broadcast_to((speed**2 - mean**2) / 2 - 0.1 * speed * x[0], x.shape).astype("f4").ravel(),
        },
    }
    write_raw_vtu(path, arrays, x.size, len(corner))
    return float(np.mean(mean**2))


def write_raw_vtu(path: Path, arrays: dict[str, dict[str, np.ndarray]], points: int, cells: int) -> None:
    """With its data appended as they are, which costs next to nothing to write."""
    tags, blocks = [], []
    for group, members in arrays.items():
        tags.append(f"<{group}>")
        for name, values in members.items():
            tags.append(
                f'<DataArray type="{TYPES[values.dtype.name]}" Name="{name}" NumberOfComponents="{values[0].size}" '
                f'format="appended" offset="{sum(map(len, blocks))}"/>'
            )
            blocks += [values.nbytes.to_bytes(4, "little"), values.tobytes()]
        tags.append(f"</{group}>")
    head = (
        '<VTKFile type="UnstructuredGrid" version="0.1" byte_order="LittleEndian"><UnstructuredGrid>'
        f'<Piece NumberOfPoints="{points}" NumberOfCells="{cells}">{"".join(tags)}</Piece></UnstructuredGrid>'
        '<AppendedData encoding="raw">_'
    )
    with path.open("wb") as file:
        file.writelines([head.encode(), *blocks, b"</AppendedData></VTKFile>"])


def write_cases(folder: Path, cases: int, nodes: int) -> Path:
    designs = np.random.default_rng(0).uniform([0.05, 1.5, 1], [0.3, 2.5, 3], (cases, 3))
    table = pd.DataFrame(designs, columns=["height", "position", "speed"])
    table["mesh"] = [f"case{row}.vtu" for row in range(cases)]
    table["energy"] = [write_case(folder / name, nodes, *own) for name, own in zip(table["mesh"], designs, strict=True)]
    table.to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"


def measure(*arguments: object) -> None:
    process = subprocess.Popen([sys.executable, "-m", "locum", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"locum {arguments[0]} failed.")
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"== {arguments[0]}: {seconds:.1f} s of CPU, and at most {megabytes:,.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new folder.")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--only-import", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    data, model = arguments.folder / "data", arguments.folder / "pod"
    table = write_cases(arguments.folder, arguments.cases, arguments.nodes)
    measure("import", table, "--outputs", "U,p,energy", "--out", data)
    if not arguments.only_import:
        measure("train", "pod", "--data", data, "--out", model)
        measure("score", model, "--data", data)


if __name__ == "__main__":
    main()
