"""Whole commands, start-up included, with their peak memory: python benchmarks/commands.py [JOB ...]

Needs about 20 GB of free disk, and Linux or macOS. Run any command once before, so that the kernels are compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import locum


def timed(title: str, *arguments: object, rows: int = 0) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "locum", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    per_row = f"{1e6 * seconds / rows:.1f}" if rows else ""
    print(f"| {title} | {seconds:.1f} | {per_row} | {megabytes:,.0f} |", flush=True)


def generate(folder: Path, benchmark: str, rows: int) -> Path:
    total = round(1.3 * rows)
    timed(
        f"generate {benchmark}, {total:,} rows",
        "generate",
        benchmark,
        "--rows",
        rows,
        "--out",
        folder / str(rows),
        rows=total,
    )
    return folder / str(rows)


def small(folder: Path) -> None:
    for rows in 100_000, 1_000_000:
        generate(folder, "grid14-remedial", rows)


def competition(folder: Path) -> None:
    for rows in 77_000, 770_000:
        data = generate(folder, "grid118-competition", rows)
        total = sum(split.rows for split in locum.open_dataset(data).values())
        timed("score those rows as a folder of predictions", "score", data, "--data", data, rows=total)
        timed("score exact on them", "score", "exact", "--data", data, rows=total)


def studies(folder: Path) -> None:
    timed("--help", "--help")
    timed("solve case118", "solve", "case118")
    timed("solve case_ACTIVSg70k", "solve", "case_ACTIVSg70k")
    timed("solve case9241pegase --n-1 --out", "solve", "case9241pegase", "--n-1", "--out", folder / "a", rows=16_050)
    timed("solve case300 --n-2 --out", "solve", "case300", "--n-2", "--out", folder / "b", rows=int(np.sum(range(411))))


JOBS = {job.__name__: job for job in (small, competition, studies)}

if __name__ == "__main__":
    print("| Command | Seconds | µs a row | Peak MB |\n|---|---|---|---|")
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            JOBS[name](Path(scratch))
