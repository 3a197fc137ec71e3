"""How error bounds fare when a dataset has only a few dozen held-out cases, each on its own mesh.

    python benchmarks/few_cases.py [DRAWS]

Each draw is a new dataset of plates, whose field is known in closed form. `pod` is trained on 100 of them, and
calibrated on 20 or 10, with and without its left-out answers. It is then judged on 400 new cases, and on 100 beyond the
range of one parameter.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import locum
from locum.geometry import mesh_inputs
from locum.models.calibrated import ask, output_shapes
from locum.models.trained import Trained
from locum.prediction.judging import Judge
from locum.trust.rowwise import difference, relative_l2
from locum.trust.scans import largest_magnitudes

ACCEPTABLE = 0.05  # in relative L2
QUAD = 9


def plate(width: float) -> locum.Geometry:
    columns = round(10 * width)
    x, y = np.meshgrid(np.linspace(0, width, columns), np.linspace(0, 1, 10))
    nodes = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1) + np.array([0, 1, columns + 1, columns])
    kinds, sizes = np.full(len(nodes), QUAD), np.full(len(nodes), 4)
    return locum.Geometry(np.column_stack([x.ravel(), y.ravel()]), kinds, sizes, nodes.ravel())


def cases(count: int, rng: np.random.Generator, centres: tuple[float, float] = (0.3, 0.7)) -> tuple[dict, dict]:
    """A warm spot on a plate."""
    ranges = {"width": (1, 2), "centre": centres, "radius": (0.35, 0.6), "heat": (1, 3), "slope": (-1, 1)}
    inputs = {name: rng.uniform(*ends, count) for name, ends in ranges.items()}
    meshes, fields = [plate(width) for width in inputs["width"]], []
    for mesh, (width, centre, radius, heat, slope) in zip(meshes, zip(*inputs.values(), strict=True), strict=True):
        x, y = mesh.points.T
        fields.append(heat * np.exp(-((x - centre * width) ** 2 + (y - 0.5) ** 2) / radius**2) + slope * np.sin(x * y))
    total = inputs["heat"] * inputs["radius"] ** 2 * np.tanh(inputs["centre"] * inputs["width"] / inputs["radius"])
    return inputs | mesh_inputs(meshes), {
        "T": locum.Ragged.of(fields),
        "total": total + 0.1 * np.sin(2 * inputs["slope"]),
    }


def judged(model: Trained, inputs: dict, truth: dict, said: tuple) -> tuple[np.ndarray, np.ndarray, float]:
    """Which rows are trusted, which keep all their bounds, and the field's median bound over its median error."""
    answer = Judge(model, model.problem).judge(inputs, *said)
    errors = {name: largest_magnitudes(difference(answer[name], truth[name])) for name in truth}
    is_within = np.all([errors[name] <= answer.error_bound[name] for name in truth], axis=0)
    is_within &= ~answer.trusted | (relative_l2(answer["T"], truth["T"], 0.0) <= ACCEPTABLE)
    return answer.trusted, is_within, np.median(answer.error_bound["T"]) / np.median(errors["T"])


def one_draw(draw: int, folder: Path) -> tuple[dict[tuple[int, bool], Trained], list[tuple]]:
    """One model under each calibration, by its rows and its use of `left_out`; and its answers for new cases."""
    rng, settings = np.random.default_rng(draw), {"accuracy.T.acceptable": ACCEPTABLE}
    data = locum.from_arrays(folder, cases(100, rng), val=cases(20, rng), test=cases(10, rng), settings=settings)
    trained, models = locum.train("pod", data, calibrate=False), {}
    for has_left_out in True, False:
        for split in "val", "test":
            models[data[split].rows, has_left_out] = locum.calibrate(trained, data, splits=split)
        trained.model.left_out = None
    new = cases(400, rng), cases(100, rng, (0.7, 0.8))
    return models, [(inputs, truth, ask(trained.model, output_shapes(data), inputs)) for inputs, truth in new]


def report(draws: Iterable[tuple]) -> None:
    found: dict[tuple[int, bool], list] = {}
    for models, (usual, beyond) in draws:
        for key, model in models.items():
            (trusted, within, ratio), (ood_trusted, ood_within, _) = judged(model, *usual), judged(model, *beyond)
            ood_safe = ~ood_trusted | ood_within
            found.setdefault(key, []).append((trusted.mean(), (trusted & within).mean(), ratio, ood_safe.mean()))
    print("val  left out  trusted (least)  within bound (least)  bound / error  ood safe (least)")
    for (val, has_left_out), figures in found.items():
        trusted, within, ratio, safe = np.transpose(figures)
        held = f"{within.sum() / trusted.sum():.1%} ({(within[trusted > 0] / trusted[trusted > 0]).min():.1%})"
        print(
            f"{val:3}  {has_left_out!s:8}  {trusted.mean():6.1%} ({trusted.min():6.1%})  {held:20}  "
            f"{np.median(ratio):13.1f}  {safe.mean():.1%} ({safe.min():.1%})"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(one_draw(draw, Path(scratch, str(draw))) for draw in range(int(sys.argv[1]) if sys.argv[1:] else 8))
