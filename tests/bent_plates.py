"""Plates, each on its own mesh, whose fields are known in closed form; and a model that nearly knows them."""

import numpy as np
from plates import plate

import locum
from locum.geometry import mesh_inputs


def solution(inputs):
    points, loads, widths = inputs["points"], inputs["load"], inputs["width"]
    return {
        "shift": [
            load * np.column_stack([np.sin(2 * x), 0.2 * x * y])
            for load, (x, y) in zip(loads, (p.T for p in points), strict=True)
        ],
        "peak": loads * widths**2,
    }


def cases(count, seed, widths=(1, 2)):
    rng = np.random.default_rng(seed)
    width, load = rng.uniform(*widths, count), rng.uniform(1, 3, count)
    inputs = {"width": width, "load": load} | mesh_inputs([plate(round(6 * one), 5, one) for one in width])
    return inputs, solution(inputs)


def dataset(folder, train=100, val=20, test=35, seed=0, **options):
    splits = {"val": cases(val, [seed, 1]), "test": cases(test, [seed, 2]), "ood": cases(12, [seed, 3], (2.3, 2.6))}
    return locum.from_arrays(folder, cases(train, [seed, 0]), **splits, seconds_per_row=2.0, **options)


class Nearly:
    """Its errors are random, but the same for the same row. They grow with the width, as its uncertainty says."""

    def __init__(self, task, error=0.001, seconds=None):
        self.error = error

    def fit(self, inputs, targets, *, val):
        pass

    def predict(self, inputs):
        answer, doubt = solution(inputs), self.uncertainty(inputs)
        draws = [
            np.random.default_rng(int(1e3 * load) + int(1e9 * self.error)).normal(size=2) for load in inputs["load"]
        ]
        first, second = np.transpose(draws)
        errors = doubt["shift"] * np.exp(0.3 * first)
        shift = [row + error for row, error in zip(answer["shift"], errors, strict=True)]
        return {"shift": shift, "peak": answer["peak"] + doubt["peak"] * second}

    def uncertainty(self, inputs):
        return dict.fromkeys(("shift", "peak"), self.error * inputs["width"] ** 2)

    def save(self, folder):
        pass

    def load(self, folder):
        pass
