"""How error bounds fare when a dataset has only a few dozen held-out cases, each on its own mesh.

    python benchmarks/few_cases.py [DRAWS]

Each draw is a new dataset of plates, whose field is known in closed form. `pod` is trained and calibrated on it, with
and without its left-out answers, and then judged on 400 new cases, and on 100 beyond the range of one parameter.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import locum
from locum.geometry import mesh_inputs
from locum.trust.rowwise import difference
from locum.trust.scans import largest_magnitudes

SIZES = (100, 10), (100, 20)  # of train and val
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


def judged(model: locum.Trained, inputs: dict, truth: dict) -> tuple[np.ndarray, np.ndarray, float]:
    """Which rows are trusted, which are within all bounds, and the field's median bound over its median error."""
    answer = locum.predict(model, inputs)
    errors = {name: largest_magnitudes(difference(answer[name], truth[name])) for name in truth}
    is_within = np.all([errors[name] <= answer.error_bound[name] for name in truth], axis=0)
    return answer.trusted, is_within, np.median(answer.error_bound["T"]) / np.median(errors["T"])


def main(draws: int) -> None:
    print("train  val  left out  trusted (least)  within bound (least)  bound / error  ood safe (least)")
    for train, val in SIZES:
        found: dict[bool, list] = {True: [], False: []}
        for draw in range(draws):
            rng = np.random.default_rng([train, val, draw])
            with tempfile.TemporaryDirectory() as folder:
                data = locum.from_arrays(
                    Path(folder, "data"), cases(train, rng), val=cases(val, rng), test=cases(1, rng)
                )
                with_left_out = locum.train("pod", data)
                with_left_out.model.left_out = None
                models = {True: with_left_out, False: locum.calibrate(with_left_out, data)}
                usual, beyond = cases(400, rng), cases(100, rng, (0.7, 0.8))
                for has_left_out, model in models.items():
                    (trusted, within, ratio), (ood_trusted, ood_within, _) = (
                        judged(model, *usual),
                        judged(model, *beyond),
                    )
                    held = within[trusted].mean() if trusted.any() else np.nan
                    found[has_left_out].append((trusted.mean(), held, ratio, (~ood_trusted | ood_within).mean()))
        for has_left_out, figures in found.items():
            mean, least = np.nanmean(figures, axis=0), np.nanmin(figures, axis=0)
            trusted, within, _, safe = (f"{one:.1%} ({low:.1%})" for one, low in zip(mean, least, strict=True))
            print(f"{train:5} {val:4}  {has_left_out!s:8}  {trusted:15}  {within:20}  {mean[2]:13.1f}  {safe}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
