"""`fno` beside neuraloperator's own Darcy example, given the same time, and `fno` on Burgers.

    python benchmarks/operators.py FOLDER [--seeds 3] [--example small|large] [--cpu-time]

FOLDER holds neuraloperator's small data sets as .npz files with the arrays x and y: darcy_train_16, darcy_test_16,
darcy_test_32, burgers_train_16 and burgers_test_16. The example trains on all 1,000 rows. `fno` gets the seconds that
the example took, and keeps 50 of those rows for validation. Errors are the mean relative L2 of the test rows.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy import ndarray
from scipy.stats import spearmanr

from locum.contracts import Examples, Task
from locum.models.torch.fno.model import FourierOperator

# The settings of examples/models/plot_FNO_darcy.py in neuraloperator's commits 8928206 and 2a31278
EXAMPLES = {
    "small": {"modes": 8, "width": 24, "batch": 64, "rate": 1e-2, "epochs": 15},
    "large": {"modes": 16, "width": 32, "batch": 32, "rate": 8e-3, "epochs": 20},
}
VALIDATED = 50


def relative_l2(predicted: ndarray, truth: ndarray) -> float:
    errors, norms = (np.linalg.norm(part.reshape(len(truth), -1), axis=1) for part in (predicted - truth, truth))
    return (errors / norms).mean()


def train_example(
    rows: dict, seed: int, modes: int, width: int, batch: int, rate: float, epochs: int
) -> tuple[Callable, float]:
    """Returns its `predict` and its seconds. It is spared the example's evaluations during training."""
    from neuralop import H1Loss, Trainer
    from neuralop.data.transforms.data_processors import DefaultDataProcessor
    from neuralop.data.transforms.normalizers import UnitGaussianNormalizer
    from neuralop.models import FNO
    from neuralop.training import AdamW

    torch.manual_seed(seed)
    x, y = (torch.tensor(rows[name], dtype=torch.float32)[:, None] for name in "xy")
    scaler = UnitGaussianNormalizer(dim=[0, 2, 3])
    scaler.fit(y)
    model = FNO((modes, modes), in_channels=1, out_channels=1, hidden_channels=width, projection_channel_ratio=2)
    optimiser = AdamW(model.parameters(), lr=rate, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=30)
    loader = torch.utils.data.DataLoader([{"x": a, "y": b} for a, b in zip(x, y, strict=True)], batch_size=batch)
    trainer = Trainer(model=model, n_epochs=epochs, data_processor=DefaultDataProcessor(out_normalizer=scaler))
    start = time.perf_counter()
    trainer.train(loader, {}, optimiser, schedule, training_loss=H1Loss(d=2))
    seconds = time.perf_counter() - start

    @torch.no_grad()
    def predict(x: ndarray) -> ndarray:
        return scaler.inverse_transform(model.eval()(torch.tensor(x, dtype=torch.float32)[:, None]))[:, 0].numpy()

    return predict, seconds


def train_ours(rows: dict, seed: int, seconds: float) -> tuple[FourierOperator, float]:
    task = Task({"x": rows["x"].shape[1:]}, {"y": rows["y"].shape[1:]}, seed=seed)
    model, start = FourierOperator(task, seconds=seconds), time.perf_counter()
    train, val = (Examples({"x": rows["x"][k]}, {"y": rows["y"][k]}) for k in (np.s_[VALIDATED:], np.s_[:VALIDATED]))
    model.fit(*train, val=val)
    return model, time.perf_counter() - start


def report(title: str, seconds: float, predict: Callable, tests: dict, uncertainty: Callable | None = None) -> None:
    findings = []
    for name, rows in tests.items():
        predicted = predict(rows["x"])
        findings.append(f"{name} {relative_l2(predicted, rows['y']):.2%}")
        if uncertainty:
            largest = abs(predicted - rows["y"]).reshape(len(predicted), -1).max(axis=1)
            findings[-1] += f" (rank of errors {spearmanr(uncertainty({'x': rows['x']})['y'], largest)[0]:.2f})"
    print(f"{title:14} {seconds:5.1f} s  {'  '.join(findings)}", flush=True)


def report_ours(title: str, rows: dict, seed: int, budget: float, tests: dict) -> None:
    model, seconds = train_ours(rows, seed, budget)
    report(title, seconds, lambda x: model.predict({"x": x})["y"], tests, model.uncertainty)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--example", choices=EXAMPLES, default="small")
    parser.add_argument("--burgers-seconds", type=float, default=20, help="0 leaves it out")
    parser.add_argument("--cpu-time", action="store_true", help="budget by CPU time, on one thread of a busy machine")
    options = parser.parse_args()
    if options.cpu_time:
        torch.set_num_threads(1)
        time.perf_counter = time.process_time

    def read(name: str) -> dict:
        return dict(np.load(options.folder / f"{name}.npz"))

    darcy, tests = read("darcy_train_16"), {f"{n} x {n}": read(f"darcy_test_{n}") for n in (16, 32)}
    for seed in range(options.seeds):
        predict, seconds = train_example(darcy, seed, **EXAMPLES[options.example])
        report("Darcy, example", seconds, predict, tests)
        report_ours("Darcy, fno", darcy, seed, seconds, tests)
        if options.burgers_seconds:
            burgers = {"17 x 16": read("burgers_test_16")}
            report_ours("Burgers, fno", read("burgers_train_16"), seed, options.burgers_seconds, burgers)


if __name__ == "__main__":
    main()
