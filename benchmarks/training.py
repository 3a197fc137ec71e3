"""An epoch of `fc` beside a plain DataLoader loop on the same network and rows: python benchmarks/training.py

Both train on every row and then validate. The first epoch, which warms up, is left out.
"""

import tempfile
import time
from typing import Any

import numpy as np
import torch
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

import locum

ROWS, EPOCHS, LIPS_BATCH = 40_000, 5, 128


def plain_epochs(model: Any, data: Any, batch_size: int) -> list[float]:
    train, val = (
        TensorDataset(*map(torch.from_numpy, (*model.encode(rows), model.encode_targets(rows, rows))))
        for rows in (data["train"], data["val"])
    )
    network, ends = model.build(), []
    optimiser = torch.optim.Adam(network.parameters(), 3e-4)
    for _ in range(EPOCHS):
        for inputs, targets in DataLoader(train, batch_size, shuffle=True):
            optimiser.zero_grad()
            mse_loss(network(inputs), targets).backward()
            optimiser.step()
        with torch.no_grad():
            sum(mse_loss(network(inputs), targets).item() for inputs, targets in DataLoader(val, batch_size))
        ends.append(time.perf_counter())
    return ends


if __name__ == "__main__":
    print("| Batch | Plain loop, µs a row | locum |\n|---|---|---|")
    times = []
    with tempfile.TemporaryDirectory() as folder:
        data = locum.generate("grid14-remedial", folder, rows=ROWS)
        for settings in {"batch_size": LIPS_BATCH}, {}:
            model = locum.train("fc", data, settings={"epochs": EPOCHS, **settings}).model
            size = model.settings.batch_size
            theirs, ours = (
                np.median(np.diff(ends)) / ROWS * 1e6
                for ends in (plain_epochs(model, data, size), model.history["seconds"])
            )
            print(f"| {size} | {theirs:.1f} | {ours:.1f} |", flush=True)
            times.append((theirs, ours))
    print(f"\nBy default, locum is {times[0][0] / times[1][1]:.2f} times as fast as the plain loop at LIPS's batch.")
