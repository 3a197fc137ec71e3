"""`fc` and `leapnet` at the LIPS paper's data size and training length: python benchmarks/lips_paper.py [--device cuda]

Each model is also judged on rows whose topologies and noise are new, but whose time steps are those that it trained on.
That shows how much of its error comes from the short series of loads that grid2op ships.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

import locum

# The paper's Table 10: the MAPE90 of currents in percent, on `test` and `ood`; and the MAE of voltages in kV.
PAPER = {
    ("grid14-risk", "fc"): ("0.2 / 14", ""),
    ("grid14-risk", "leapnet"): ("0.3 / 13", ""),
    ("grid14-remedial", "fc"): ("0.3 / 8", "0.06 / 0.43"),
    ("grid14-remedial", "leapnet"): ("0.6 / 12", "0.18 / 0.8"),
    ("grid36-risk", "fc"): ("0.5 / 3", ""),
    ("grid36-risk", "leapnet"): ("0.5 / 3", ""),
    ("grid36-remedial", "fc"): ("1 / 5", "0.31 / 0.5"),
    ("grid36-remedial", "leapnet"): ("1 / 5", "0.4 / 0.6"),
}
ROWS, EPOCHS, BATCH_SIZE = 150_000, 400, 1024  # the paper's batches have 128 rows, and take eight times as many steps
SPLITS = ("test", "ood")


def generate(benchmark: str, folder: Path, rows: int) -> None:
    """The benchmark's dataset; and for each scored split, one whose `train` rows have that split's topologies."""
    data = locum.generate(benchmark, folder / benchmark, rows=rows)
    for split in SPLITS:
        sampling = data.benchmark.splits[split].sampling.model_dump(exclude_none=True)
        settings = {f"splits.train.sampling.{name}": value for name, value in sampling.items()}
        locum.generate(benchmark, folder / f"{benchmark}-{split}", rows=data[split].rows, seed=1, settings=settings)


def mape90(predicted: ndarray, truth: ndarray, axis: int) -> float:
    """In percent: over each line's most loaded rows (LIPS's code), or each row's most loaded lines (its text)."""
    top = np.argsort(-truth, axis=axis).take(range(truth.shape[axis] // 10), axis=axis)
    predicted, truth = (np.take_along_axis(values, top, axis=axis) for values in (predicted, truth))
    return 100 * float(np.mean(abs(predicted - truth) / truth, where=truth > 0.1))


def errors(model: Any, rows: Any) -> dict[str, float]:
    predicted = model.predict({name: np.asarray(rows[name]) for name in model.task.inputs})
    currents = predicted["a_or"], np.asarray(rows["a_or"])
    found = {"by line": mape90(*currents, axis=0), "by row": mape90(*currents, axis=1)}
    return found | ({"voltage": float(abs(predicted["v_or"] - rows["v_or"]).mean())} if "v_or" in predicted else {})


def table_row(benchmark: str, name: str, folder: Path, device: str, settings: dict[str, Any]) -> str:
    data = locum.open_dataset(folder / benchmark)
    model = locum.train(name, data, device=device, settings=settings, calibrate=False).model
    new_steps = [errors(model, data[split]) for split in SPLITS]
    seen_steps = [errors(model, locum.open_dataset(folder / f"{benchmark}-{split}")["train"]) for split in SPLITS]

    def cell(found: list[dict[str, float]], metric: str) -> str:
        return " / ".join(f"{one[metric]:.3g}" for one in found if metric in one)

    currents, voltages = PAPER[benchmark, name]
    cells = [f"`{benchmark}`", f"`{name}`", currents, cell(new_steps, "by line"), cell(seen_steps, "by line")]
    cells += [cell(new_steps, "by row"), voltages, cell(new_steps, "voltage"), str(len(model.history["train"]))]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help="all four by default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--workers", type=int, default=len(PAPER))
    asked = parser.parse_args()
    if unknown := set(asked.benchmarks) - {benchmark for benchmark, _ in PAPER}:
        parser.error(f"the paper has no {', '.join(unknown)}")
    settings = {"epochs": asked.epochs, "patience": asked.epochs, "batch_size": BATCH_SIZE}
    titles = ["Benchmark", "Model", "The paper", "Ours", "On training's time steps", "Most loaded lines"]
    titles += ["The paper's voltages", "Ours", "Epochs"]
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(asked.workers, multiprocessing.get_context("spawn")) as pool,
    ):
        runs = []
        for benchmark, name in PAPER:
            if asked.benchmarks and benchmark not in asked.benchmarks:
                continue
            if not Path(folder, benchmark).exists():
                generate(benchmark, Path(folder), asked.rows)
            runs.append(pool.submit(table_row, benchmark, name, Path(folder), asked.device, settings))
        print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
        for run in runs:
            print(run.result(), flush=True)
