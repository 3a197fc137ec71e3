"""How many runs does choosing save? Both designs are taken from one stored pool of runs, so no solver is started.

Usage: python benchmarks/choosing_runs.py DATASET [--runs 15,30,60] [--seeds 3] [--outputs U,p]

The pool is the dataset's `train` and `val` splits. For each point of a Sobol sequence, a space-filling design takes
the nearest run that it lacks. A chosen design starts in the same way, and goes on as `[choose]` does. `pod` is fitted
to each size of both, and to twice each size of the space-filling one where the pool allows.

The worst error is given twice. "test" is over runs that neither design could take. "all" is over every stored run: it
comes closer to the worst of the whole space, but a design gets its own runs right by construction.
"""

import argparse
import logging
import time

import numpy as np
from scipy.stats import qmc

import locum
from locum.command.choosing import GROWTH, LEAST_BATCH, worst_errors
from locum.command.criterion import first_runs, least_sure, summary
from locum.command.parameters import Parameter, places
from locum.data.dataset import Dataset
from locum.fields import concatenate, copy_fields, take
from locum.models.spec import ModelSpec


def unit_cube(data: Dataset, pool: dict) -> np.ndarray:
    """An imported dataset states no ranges, so they are taken from its rows."""
    scalars = [name for name in data.benchmark.inputs if not data.variables[name].shape]
    found = {name: Parameter(range=(pool[name].min(), pool[name].max())) for name in scalars}
    return places(getattr(data.system, "parameters", found), pool)


def space_filling(points: np.ndarray, runs: int, seed: int) -> list[int]:
    rows: list[int] = []
    for target in qmc.Sobol(points.shape[1], rng=seed).random_base2(runs.bit_length())[:runs]:
        distances = np.linalg.norm(points - target, axis=1)
        distances[rows] = np.inf
        rows.append(int(distances.argmin()))
    return rows


def chosen(points: np.ndarray, summaries: list[np.ndarray], runs: int, seed: int) -> list[int]:
    """Only the outputs of runs that were taken are looked at."""
    rows = space_filling(points, first_runs(points.shape[1]), seed)
    while len(rows) < runs:
        rest = np.setdiff1d(np.arange(len(points)), rows)
        batch = min(runs - len(rows), max(LEAST_BATCH, round(GROWTH * len(rows))))
        rows += rest[least_sure(points[rows], [values[rows] for values in summaries], points[rest], batch)].tolist()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--runs", default="25,50", help="The sizes of the chosen designs.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--outputs", help="All by default.")
    parser.add_argument("--test-only", action="store_true", help="Skip the errors over all runs, which take longer.")
    options = parser.parse_args()
    logging.getLogger("locum").setLevel(logging.ERROR)

    data = locum.open_dataset(options.dataset)
    inputs, outputs = data.benchmark.inputs, options.outputs.split(",") if options.outputs else data.benchmark.outputs
    train, val, test = (copy_fields(data[split].solved([*inputs, *outputs])) for split in ("train", "val", "test"))
    pool = concatenate([train, val])
    points = unit_cube(data, pool)
    summaries = [np.array([summary(row, bool(data.variables[n].location)) for row in pool[n]]) for n in outputs]
    sizes = [int(size) for size in options.runs.split(",")]
    spec = ModelSpec.resolve("pod", data.use_case)
    task = spec.task(data)
    task = locum.Task(task.inputs, {name: task.outputs[name] for name in outputs}, locations=task.locations)

    def errors(rows: list[int]) -> list[list[float]]:
        """The worst of each output, on `test` and then on all runs."""
        model, own = spec.build(task, data.benchmark.model_settings.get("pod", {})), take(pool, np.array(rows))
        model.fit({name: own[name] for name in inputs}, {name: own[name] for name in outputs}, val=None)
        worst = []
        for fields in [test] if options.test_only else [test, pool]:
            predicted = model.predict({name: fields[name] for name in inputs})
            worst.append(list(worst_errors(predicted, {name: fields[name] for name in outputs}, pool).values()))
        return np.maximum.accumulate(worst).tolist()

    print(f"A pool of {len(points)} runs, and {data['test'].rows} to test. Worst error in %, as a geometric mean over")
    print(f"{options.seeds} seeds. 'together' is that over the outputs too, and is then given for each seed.\n")
    print(f"{'design':14}{'runs':>5}{'over':>6}", *(f"{name[:10]:>10}" for name in [*outputs, "together"]))
    doubled = sorted({*sizes, *(2 * size for size in sizes if 2 * size <= len(points))})
    for name, own_sizes in ("space-filling", doubled), ("chosen", sizes):
        most, seeds = max(own_sizes), range(options.seeds)
        designs = [
            chosen(points, summaries, most, s) if name == "chosen" else space_filling(points, most, s) for s in seeds
        ]
        for size in own_sizes:
            logarithms = np.log([errors(design[:size]) for design in designs])  # (seed, test or all, output)
            for over, own in zip(("test", "all"), logarithms.swapaxes(0, 1), strict=False):
                means = 100 * np.exp([*own.mean(axis=0), own.mean()])
                by_seed = ", ".join(f"{value:.3g}" for value in 100 * np.exp(own.mean(axis=1)))
                print(
                    f"{name:14}{size:5}{over:>6}", *(f"{value:10.3g}" for value in means), f" ({by_seed})", flush=True
                )
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
