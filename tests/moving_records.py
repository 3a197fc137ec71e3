"""Records in time of heated rooms and of masses on springs, integrated by scipy."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter, lsim

from locum.identify.laws.algebra import laplacian

FINE = 4  # steps of the integrator between two readings


@dataclass(frozen=True)
class Case:
    order: int = 1
    nodes: int = 4
    rows: int = 3000
    noise: float = 0.003  # of each state's deviation
    input_noise: float = 0.0
    inputs: str = "steps"  # that change at readings; "between" them; "smooth"; or "none"
    uneven: bool = False
    gaps: float = 0.0  # share of the readings, besides one long outage
    hidden: int = 0  # nodes
    step: float = 0.15  # between readings, where the time constants and the periods over 2π are about 1


def simulate(case, seed):
    """The table, and the true coefficient of each (node, term)."""
    rng, n, steps = np.random.default_rng(seed), case.nodes, case.rows * FINE
    ends = np.array([(rng.integers(max(0, k - 2), k), k) for k in range(1, n)])
    links = laplacian(n, ends, rng.uniform(0.5, 1.5, n - 1)) + np.diag(rng.uniform(0.2, 0.6, n))
    gain = np.diag(1 / rng.uniform(1, 3, n))
    parts = {"x_{}": -gain @ links}
    law, drive = parts["x_{}"], gain
    if case.order == 2:
        parts["dx_{}/dt"] = (0.02 if case.inputs == "none" else 0.2) * law
        law, drive = np.block([[0 * law, np.eye(n)], [law, parts["dx_{}/dt"]]]), np.vstack([0 * gain, gain])
    if case.inputs == "smooth":
        y = lfilter([1], np.poly([0.96] * 3), rng.standard_normal((steps, n)), axis=0)
    else:
        held = 1 if case.inputs == "between" else FINE
        last = np.maximum.accumulate(
            np.where(rng.random((steps // held, n)) < held / 60, np.arange(steps // held)[:, None], 0)
        )
        y = np.repeat(np.take_along_axis(rng.standard_normal(last.shape), last, axis=0), held, axis=0)
    y = (y / y.std(axis=0) + 1) * (case.inputs != "none")
    times, system = np.arange(steps) * case.step / FINE, (law, drive, np.eye(n, len(law)), np.zeros((n, n)))
    x = lsim(system, y, times, rng.standard_normal(len(law)), interp=case.inputs == "smooth")[1] + 20
    rows = np.sort(rng.choice(steps, case.rows, replace=False)) if case.uneven else np.arange(0, steps, FINE)
    seen, columns = np.sort(rng.permutation(n)[case.hidden :]), {}
    for name, values, noise in [("x", x, case.noise), ("y", y, case.input_noise)][: 1 + (case.inputs != "none")]:
        read = values[rows] + noise * values.std(axis=0) * rng.standard_normal((case.rows, n))
        read[rng.random(read.shape) < case.gaps] = np.nan
        columns |= {f"{name}_{k + 1}": read[:, k] for k in seen}
    table = pd.DataFrame({"time [s]": times[rows]} | columns)
    parts["y_{}"] = gain
    truth = {(str(i + 1), name.format(j + 1)): part[i, j] for name, part in parts.items() for i in seen for j in seen}
    return table.drop(range(200, 300) if case.gaps else []), truth


def audit(result, truth):
    counts = Counter({"true": sum(map(bool, truth.values()))})
    for i, j in zip(*np.nonzero(result.matrix), strict=True):
        value, error = result.matrix[i, j], result.estimate.std_error[i, j]
        miss = abs(value - truth.get((result.outputs[i], result.library.terms[j].name), 0))
        is_trusted = bool(result.estimate.trust[i, j])
        counts.update(trusted=is_trusted, wrong=bool(is_trusted and miss > 0.05 * abs(value)))
        counts.update(found=1, covered=bool(miss < 1.96 * error))
    return counts
