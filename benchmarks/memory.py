"""Train for an epoch, and score, on rows that are four times a memory cap: python benchmarks/memory.py

The cap is Linux's RLIMIT_DATA, which counts all that a process allocates but not the files that it maps. The peak
resident memory counts those too. Needs 7 GB under TMPDIR. Some rows fail and are kept, so they must be passed over.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import locum

CAP = 2**30
BENCHMARK, ROWS = "grid118-competition", 570_000


def capped(title: str, *arguments: object, program: tuple[str, ...] = ("-m", "locum")) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    complaint = process.stderr.read().decode().strip().rpartition("\n")[2][:100]
    _, status, usage = os.wait4(process.pid, 0)
    outcome = f"fails: {complaint}" if status else "works"
    print(f"| {title} | {outcome} | {time.perf_counter() - start:.0f} | {usage.ru_maxrss / 2**10:,.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        command = "generate", BENCHMARK, "--rows", str(ROWS), "--keep-failed", "--out", data
        subprocess.run([sys.executable, "-m", "locum", *command], check=True)  # a child would inherit our own peak
        split = locum.open_dataset(data)["train"]
        size = split.solved_rows * sum(file.row_bytes for file in split.files.values())
        print(f"The solved training rows take {size / 2**30:.2f} GiB, {size / CAP:.1f} times the cap.")
        print("| Job | Under the cap | Seconds | Peak resident MiB |\n|---|---|---|---|")
        control = "import sys, locum; rows = locum.open_dataset(sys.argv[1])['train']; rows.solved(rows)"
        capped("Control: read them into memory", data, program=("-c", control))
        model, settings = Path(scratch, "fc"), ("--set", "epochs=1", "--set", "layers=[64, 64]")
        capped("Train fc for one epoch", "train", "fc", "--data", data, "--out", model, *settings)
        capped("Score it on every split", "score", model, "--data", data)
