"""Measure `pod` on meshes that differ, and on a grid. Run it with OMP_NUM_THREADS=1: it reports processor times.

python benchmarks/meshes.py dataset FOLDER          any stored dataset, such as one from `locum import`
python benchmarks/meshes.py burgers FOLDER          which holds neuraloperator's burgers_{train,test}_16.npz
python benchmarks/meshes.py families FOLDER         makes three families with Gmsh, keeps them in FOLDER, and fits each
python benchmarks/meshes.py scale CASES [NODES]      time and memory, on cases that are made as they are read
"""

import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse import coo_array
from scipy.sparse.linalg import spsolve
from scipy.stats import qmc, spearmanr

import locum
from locum import Geometry
from locum.contracts import Task
from locum.data.dataset import Dataset
from locum.geometry import MESH_INPUTS, mesh_inputs
from locum.models.pod.model import Pod
from locum.ragged import Ragged

COUNTS = {"train": 60, "val": 4, "test": 16}


def relative_errors(predicted: Any, truth: Any) -> ndarray:
    return np.array([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(predicted, truth, strict=True)])


def report(data: Dataset, **settings: Any) -> None:
    start = time.process_time()
    model = locum.train("pod", data, settings=settings, calibrate=False).model
    print(f"{data.folder.name}: {data['train'].rows} rows, fitted in {time.process_time() - start:.1f} s")
    for split in [name for name in ("val", "test", "ood") if name in data]:
        inputs, truth = (
            {name: values.copy() for name, values in data[split].solved(names).items()}
            for names in (data.benchmark.inputs, data.benchmark.outputs)
        )
        start = time.process_time()
        predicted = model.predict(inputs)
        print(f"  {split}: {(time.process_time() - start) / data[split].rows * 1e3:.3g} ms a row")
        for name, doubts in model.uncertainty(inputs).items():
            largest = [abs(a - b).max() for a, b in zip(predicted[name], truth[name], strict=True)]
            print(
                f"    {name}: relative L2 {relative_errors(predicted[name], truth[name]).mean():.3%},",
                f"largest error {np.mean(largest):.3g}, its rank correlation with the uncertainty",
                f"{spearmanr(doubts, largest).statistic:.2f}",
            )


def burgers(folder: Path) -> None:
    train, test = (np.load(folder / f"burgers_{split}_16.npz") for split in ("train", "test"))
    with TemporaryDirectory() as work:
        pairs = [({"x": each["x"]}, {"y": each["y"]}) for each in (train, test)]
        report(locum.from_arrays(Path(work) / "burgers", pairs[0], test=pairs[1]))


def turning_hole(occ: Any, share: ndarray) -> tuple[list, list]:
    """A plate of varying length, with an elliptical hole that moves, narrows and turns by up to 100 degrees."""
    hole = [(2, occ.addDisk(0.7 + 0.4 * share[0], 0.5, 0, 0.28, 0.08 + 0.1 * share[1]))]
    occ.rotate(hole, 0.7 + 0.4 * share[0], 0.5, 0, 0, 0, 1, np.radians(100 * share[2] - 50))
    return [(2, occ.addRectangle(0, 0, 0, 1.7 + 0.6 * share[3], 1))], hole


def notch_and_holes(occ: Any, share: ndarray) -> tuple[list, list]:
    """A plate with a round notch that slides along its edge, and two holes that swap in size."""
    notch = occ.addDisk(0.6 + 0.8 * share[0], 1, 0, *[0.1 + 0.15 * share[1]] * 2)
    holes = [occ.addDisk(x, 0.35, 0, *[0.08 + 0.12 * size] * 2) for x, size in ((0.5, share[2]), (1.5, share[3]))]
    return [(2, occ.addRectangle(0, 0, 0, 2, 1))], [(2, tag) for tag in (notch, *holes)]


def bored_block(occ: Any, share: ndarray) -> tuple[list, list]:
    """A block of varying length and height, with a bore that moves and widens."""
    bore = occ.addCylinder(0.5 + 0.3 * share[0], 0.5, -1, 0, 0, 3, 0.12 + 0.12 * share[1])
    return [(3, occ.addBox(0, 0, 0, 1.3 + 0.4 * share[2], 1, 0.5 + 0.3 * share[3]))], [(3, bore)]


def meshed(shape: Callable[[Any, ndarray], tuple[list, list]], share: ndarray) -> Geometry:
    import gmsh

    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    body, cuts = shape(gmsh.model.occ, share)
    dimension = body[0][0]
    gmsh.model.occ.cut(body, cuts)
    gmsh.model.occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMax", {2: 0.035, 3: 0.075}[dimension])
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", {2: 30, 3: 14}[dimension])
    gmsh.model.mesh.generate(dimension)
    tags, points, _ = gmsh.model.mesh.getNodes()
    nodes = gmsh.model.mesh.getElements(dimension)[2][0].astype(np.int32) - 1
    gmsh.finalize()
    count = len(nodes) // (dimension + 1)
    types, sizes = np.full(count, {2: 5, 3: 10}[dimension], np.uint8), np.full(count, dimension + 1, np.int32)
    return Geometry(points.reshape(-1, 3)[tags.argsort(), :dimension], types, sizes, nodes)


def conduction(mesh: Geometry) -> tuple[ndarray, ndarray]:
    """By linear elements: the temperature between ends held at 0 and 1, and its gradient in each cell."""
    cells, x = mesh.cell_nodes.reshape(len(mesh.cell_sizes), -1), mesh.points[:, 0]
    corners = np.pad(mesh.points[cells], [(0, 0), (0, 0), (1, 0)], constant_values=1)
    slopes = np.linalg.inv(corners)[:, 1:]  # (cell, axis, corner)
    blocks = abs(np.linalg.det(corners))[:, None, None] * slopes.mT @ slopes
    rows, columns = np.broadcast_arrays(cells[:, :, None], cells[:, None, :])
    stiffness = coo_array((blocks.ravel(), (rows.ravel(), columns.ravel()))).tocsr()
    temperature = np.isclose(x, x.max()).astype(float)
    free = np.flatnonzero(~np.isclose(x, 0) & (temperature == 0))
    temperature[free] = spsolve(stiffness[free][:, free], -stiffness[free] @ temperature)
    return temperature, np.vecdot(slopes, temperature[cells][:, None])


def families(folder: Path) -> None:
    for shape in turning_hole, notch_and_holes, bored_block:
        stored = {
            with_parameters: folder / (shape.__name__ + suffix)
            for with_parameters, suffix in ((True, ""), (False, "-shape-only"))
        }
        if not stored[False].exists():
            splits = {}
            for seed, (split, count) in enumerate(COUNTS.items()):
                shares = qmc.LatinHypercube(4, rng=seed).random(count)
                meshes = [meshed(shape, share) for share in shares]
                temperatures, gradients = map(list, zip(*map(conduction, meshes), strict=True))
                splits[split] = {"mesh": meshes, "design": shares}, {"temperature": temperatures, "gradient": gradients}
            locum.from_arrays(stored[True], **splits)
            bare = {split: ({"mesh": inputs["mesh"]}, outputs) for split, (inputs, outputs) in splits.items()}
            locum.from_arrays(stored[False], **bare)
        for path in stored.values():
            report(locum.open_dataset(path))


def cylinder(design: ndarray, nodes: int) -> tuple[Geometry, ndarray]:
    """Potential flow past a cylinder, on a mesh with about so many nodes: the velocity, and the pressure."""
    radius, angle, speed = 0.5 + design[0], design[1] - 0.5, 1 + design[2]
    around = round(math.sqrt(2 * nodes) * (0.9 + 0.2 * design[3]))
    across = nodes // around
    z = np.outer(np.exp(2j * np.pi * np.arange(around) / around), np.geomspace(radius, 10, across)).ravel()
    first = np.arange(z.size).reshape(around, across)[:, :-1].reshape(-1, 1)
    cells = ((first + np.array([0, 1, across + 1, across])) % z.size).astype(np.int32)
    types, sizes = np.full(len(cells), 9, np.uint8), np.full(len(cells), 4, np.int32)
    velocity = speed * (np.exp(1j * angle) - np.exp(-1j * angle) * (radius / z.conj()) ** 2)
    fields = np.column_stack([velocity.real, velocity.imag, (speed**2 - abs(velocity) ** 2) / 2]).astype(np.float32)
    return Geometry(np.column_stack([z.real, z.imag]), types, sizes, cells.ravel()), fields


class Made(Ragged):
    """Rows that are made when they are read, so that no disk is needed."""

    def __init__(self, make: Callable[[int], ndarray], rows: ndarray) -> None:
        self._make, self._rows, first = make, rows, make(rows[0])
        self.values, self.sizes = first[:0], np.full((len(rows), 1), len(first))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self._make(self._rows[key])
        view = object.__new__(Made)
        view._make, view._rows, view.values, view.sizes = self._make, self._rows[key], self.values, self.sizes[key]
        return view


def scale(cases: int, nodes: int) -> None:
    designs, last, making = qmc.LatinHypercube(4, rng=0).random(cases + 10), {}, [0.0]

    def case(row: int) -> dict[str, ndarray]:
        if row not in last:
            start = time.process_time()
            mesh, fields = cylinder(designs[row], nodes)
            last.clear()
            last[row] = {name: getattr(mesh, name) for name in MESH_INPUTS} | {"U": fields[:, :2], "p": fields[:, 2]}
            making[0] += time.process_time() - start
        return last[row]

    def variables(names: Any, rows: ndarray) -> Iterator[tuple[str, Any]]:
        return ((name, Made(lambda row, name=name: case(row)[name], rows)) for name in names)

    rows = np.arange(cases)
    inputs, targets = dict(variables(MESH_INPUTS, rows), design=designs[rows, :3]), dict(variables("Up", rows))
    shapes = [{name: values.shape[1:] for name, values in each.items()} for each in (inputs, targets)]
    model, start = Pod(Task(*shapes, locations={"U": "point", "p": "point"})), time.process_time()
    model.fit(inputs, targets)
    seconds = time.process_time() - start - making[0]
    meshes, truth = zip(*(cylinder(design, nodes) for design in designs[cases:]), strict=True)
    start = time.process_time()
    predicted = model.predict(mesh_inputs(meshes) | {"design": designs[cases:, :3]})
    print(
        f"{cases} cases of {nodes:,} nodes: fitted in {seconds:.0f} s,",
        f"{(time.process_time() - start) / len(meshes) * 1e3:.0f} ms a row,",
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB,",
        f"relative L2 of p {relative_errors(predicted['p'], [fields[:, 2] for fields in truth]).mean():.3%}",
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["dataset", folder]:
            report(locum.open_dataset(folder))
        case ["burgers", folder]:
            burgers(Path(folder))
        case ["families", folder]:
            families(Path(folder))
        case ["scale", cases, *nodes]:
            scale(int(cases), int(nodes[0]) if nodes else 100_000)
        case _:
            sys.exit(__doc__)
