"""An epoch of `fc` beside a plain DataLoader loop on the same network and rows: python benchmarks/training.py"""

import tempfile

import numpy as np
import torch
from stopwatch import best_seconds
from torch.utils.data import DataLoader, TensorDataset

import locum

ROWS, EPOCHS = 40_000, 2

with tempfile.TemporaryDirectory() as folder:
    data = locum.generate("grid14-remedial", folder, rows=ROWS)
    model, rows = locum.train("fc", data, settings={"epochs": 1}).model, data["train"]
    tensors = TensorDataset(*map(torch.from_numpy, (*model.encode(rows), model.encode_targets(rows, rows))))

    def plain(batch_size: int) -> None:
        network = model.build()
        optimiser = torch.optim.Adam(network.parameters(), 3e-4)
        for _ in range(EPOCHS):
            for inputs, targets in DataLoader(tensors, batch_size, shuffle=True):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(network(inputs), targets).backward()
                optimiser.step()

    def ours(batch_size: int) -> None:
        """With its scaling and validation, which the plain loop is spared."""
        locum.train("fc", data, settings={"epochs": EPOCHS, "batch_size": batch_size})

    sizes = 128, model.settings.batch_size
    calls = [lambda loop=loop, size=size: loop(size) for size in sizes for loop in (plain, ours)]
    times = np.reshape(best_seconds(*calls, repeats=2), (2, 2)) / (ROWS * EPOCHS) * 1e6
    print("| Batch | Plain loop, µs a row | locum |\n|---|---|---|")
    for size, (theirs, own) in zip(sizes, times, strict=True):
        print(f"| {size} | {theirs:.1f} | {own:.1f} |")
