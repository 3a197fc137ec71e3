from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plates import plate

from locum.contracts import Examples, Task
from locum.errors import LocumError
from locum.fields import row_shapes, take
from locum.geometry import Geometry, mesh_inputs
from locum.models.torch.field import model as field_model
from locum.models.torch.field import potentials
from locum.models.torch.field.model import NeuralField
from locum.models.torch.field.simplices import Simplices
from locum.models.torch.field.walls import boundary_of, outer_and_inner, walls_of
from locum.ragged import Ragged

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SMALL = {"width": 24, "depth": 1, "grid_width": 4, "points": 48, "batch_size": 2}
LOCATIONS = {"shade": "point", "toward": "cell", "given": "cell", "nodal": "point"}


def of_cells(points, kind, cells):
    cells = np.array(cells)
    return Geometry(points, np.full(len(cells), kind), np.full(len(cells), cells.shape[1]), cells.ravel())


def pierced(centres, cells=10):
    """A unit square, less squares of side 0.2. It keeps the nodes that lie within them, which no cell uses."""
    whole = plate(cells + 1, cells + 1)
    is_kept = abs(whole.cell_means(whole.points)[:, None] - centres).max(axis=2).min(axis=1) > 0.1
    return of_cells(whole.points, 9, whole.cell_nodes.reshape(-1, 4)[is_kept])


def cube(cells, kind=12, corners=((0, 1, 3, 2, 4, 5, 7, 6),)):
    """Each voxel becomes the cells with these `corners`."""
    points = np.array(list(product(np.linspace(0, 1, cells + 1), repeat=3)))[:, ::-1]
    numbers = np.arange(len(points)).reshape((cells + 1,) * 3)
    voxels = numbers[:-1, :-1, :-1].reshape(-1, 1) + numbers[:2, :2, :2].ravel()
    return of_cells(points, kind, np.concatenate([voxels[:, each] for each in corners]))


def shuffled(mesh, order):
    return replace(mesh, points=mesh.points[order], cell_nodes=np.argsort(order)[mesh.cell_nodes])


def shaded(rows, seed, cells=10):
    """Plates with one to three holes, and a field that falls off with the distance to the nearest."""
    rng, meshes, shades = np.random.default_rng(seed), [], []
    spots, gain = np.array(list(product([0.2, 0.5, 0.8], repeat=2))), rng.uniform(1, 2, rows)
    for row in range(rows):
        centres = rng.permutation(spots)[: 1 + row % 3]
        meshes.append(pierced(centres, cells))
        distances = np.linalg.norm((abs(meshes[-1].points[:, None] - centres) - 0.1).clip(0), axis=2).min(axis=1)
        shades.append(gain[row] * np.exp(-4 * distances))
    return Examples(mesh_inputs(meshes) | {"gain": gain}, {"shade": Ragged.of(shades)})


def fitted(examples, device="cpu", val=None, **settings):
    names = {*examples.inputs, *examples.targets}
    locations = {name: location for name, location in LOCATIONS.items() if name in names}
    model = NeuralField(Task(*map(row_shapes, examples), device=device, locations=locations), **SMALL | settings)
    model.fit(*examples, val=val)
    return model


@pytest.fixture(scope="module", params=DEVICES)
def shading(request):
    return fitted(shaded(12, 0), request.param, epochs=20, learning_rate=0.02)


@pytest.mark.parametrize(("cells", "limit"), [(10, 0.1), (20, 0.15)])
def test_new_holes_are_answered_on_the_same_and_on_a_finer_mesh(shading, cells, limit):
    inputs, truth = shaded(3, 1, cells)
    errors = shading.predict(inputs)["shade"].values - truth["shade"].values

    assert np.linalg.norm(errors) < limit * np.linalg.norm(truth["shade"].values)  # the mean errs by 50%


def test_the_order_of_nodes_and_the_size_of_chunks_change_nothing(shading, monkeypatch):
    inputs = take(shaded(2, 1).inputs, slice(1, 2))
    mesh, order = Geometry.of(inputs, 0), np.random.default_rng(0).permutation(121)
    expected = shading.predict(inputs)["shade"][0]
    monkeypatch.setattr(field_model, "POINTS_AT_ONCE", 50)

    found = shading.predict(inputs | mesh_inputs([shuffled(mesh, order)]))["shade"][0]
    assert_allclose(found, expected[order], atol=1e-5)


def test_a_saved_model_answers_the_same_on_the_cpu(shading, tmp_path):
    inputs, loaded = shaded(1, 1).inputs, NeuralField(replace(shading.task, device="cpu"), **SMALL)
    shading.save(tmp_path)
    loaded.load(tmp_path)

    tolerance = 0 if shading.device.type == "cpu" else 0.01  # a GPU convolves with fewer digits
    assert_allclose(loaded.predict(inputs)["shade"].values, shading.predict(inputs)["shade"].values, atol=tolerance)


def test_a_case_with_larger_errors_is_more_uncertain(shading):
    inputs = take(shaded(1, 1).inputs, np.array([0, 0])) | {"gain": np.array([1.5, 20])}
    usual, extreme = shading.uncertainty(inputs)["shade"]

    assert 0 < usual < extreme


def test_a_broken_mesh_is_named(shading):
    inputs = shaded(1, 1).inputs
    with pytest.raises(LocumError, match="mesh of row 0 has a cell with a node that is not among its points"):
        shading.predict(inputs | {"cell_nodes": inputs["cell_nodes"].with_values(inputs["cell_nodes"].values + 1)})


def odd_meshes():
    rng, flat = np.random.default_rng(0), plate(4, 4)
    bent = np.column_stack([flat.points, flat.points[:, 0] ** 2])
    closed = of_cells(
        cube(1).points, 8, [[0, 1, 2, 3], [4, 6, 5, 7], [0, 4, 1, 5], [2, 3, 6, 7], [0, 2, 4, 6], [1, 5, 3, 7]]
    )
    return {
        "solid": cube(2),
        "no inner node": of_cells(rng.random((4, 3)), 10, [range(4)]),
        "shell": replace(flat, points=bent),
        "closed shell": closed,
        "beams": of_cells(rng.random((4, 3)), 3, [[0, 1], [1, 2], [2, 3]]),
        "polyhedra": cube(2, 42),
        "plane cloud": Geometry.cloud(rng.random((30, 2))),
        "flat cloud in space": Geometry.cloud(np.pad(flat.points, ((0, 0), (0, 1)))),
    }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", odd_meshes())
def test_any_kind_of_mesh_takes_and_gives_fields_and_scalars(kind, device):
    mesh = odd_meshes()[kind]
    inputs = mesh_inputs([mesh, mesh]) | {"nodal": Ragged.of([mesh.points, -mesh.points]), "time": np.arange(2.0)}
    targets = {"shade": Ragged.of([1e5 + mesh.points[:, 0]] * 2), "total": np.array([3.0, 4.0])}
    if len(mesh.cell_sizes):
        inputs["given"] = Ragged.of([np.arange(len(mesh.cell_sizes))] * 2)
        targets["toward"] = Ragged.of([mesh.cell_means(mesh.points)] * 2)
    model = fitted(Examples(inputs, targets), device, epochs=1)
    predicted = model.predict(inputs)

    for name, truth in targets.items():
        assert_allclose(predicted[name][1], truth[1], atol=2, rtol=0, strict=False)
        assert predicted[name][1].shape == truth[1].shape


def test_a_short_budget_says_how_many_cases_were_used():
    model = fitted(shaded(6, 0), val=shaded(1, 1), seconds=1e-3)

    assert model.notes[0].startswith("field learned from 4 of the 6 training cases")


WEDGES, PYRAMIDS = ((0, 1, 3, 4, 5, 7), (0, 3, 2, 4, 7, 6)), ((4, 5, 7, 6, 0), (1, 3, 7, 5, 0), (2, 3, 7, 6, 0))


@pytest.mark.parametrize(
    "mesh",
    [cube(3), cube(3, 11, [range(8)]), cube(3, 13, WEDGES), cube(1, 14, PYRAMIDS)],
    ids=lambda m: m.cell_types[0],
)
def test_cells_are_split_so_that_only_the_true_boundary_remains(mesh):
    rng = np.random.default_rng(0)
    is_inside = ((mesh.points > 0) & (mesh.points < 1)).all(axis=1, keepdims=True)
    simplices = Simplices(mesh, mesh.points + is_inside * rng.uniform(-0.05, 0.05, mesh.points.shape))

    assert simplices.volumes.sum() == pytest.approx(1)
    assert boundary_of(simplices).areas.sum() == pytest.approx(6)


def test_the_nodes_between_corners_are_left_out():
    points = np.array([[0, 0], [1, 0], [0, 1], [0.5, 0], [0.5, 0.5], [0, 0.5]])

    assert sorted(Simplices(of_cells(points, 22, [range(6)]), points).used) == [0, 1, 2]


def ring(circles=12, spokes=96):
    """Between the radii 0.5 and 1."""
    radius, angle = np.meshgrid(np.linspace(0.5, 1, circles), np.arange(spokes) * 2 * np.pi / spokes)
    numbers = np.arange(radius.size).reshape(radius.shape)
    ahead = np.roll(numbers, -1, axis=0)
    cells = np.stack([numbers[:, :-1], numbers[:, 1:], ahead[:, 1:], ahead[:, :-1]], axis=-1).reshape(-1, 4)
    return of_cells((radius * [np.cos(angle), np.sin(angle)]).reshape(2, -1).T, 9, cells)


@pytest.mark.parametrize("how", ["factorised", "iterated", "from a cloud"])
def test_a_ring_has_the_textbooks_distances_and_potentials(how, monkeypatch):
    mesh = Geometry.cloud(ring().points) if how == "from a cloud" else ring()
    if how == "iterated":
        monkeypatch.setitem(potentials.FACTORISED_NODES, 2, 40)
    simplices = Simplices(mesh, mesh.points)
    outer, inner = outer_and_inner(boundary_of(simplices), is_boxed=False)
    x, radius = simplices.points[:, 0], np.linalg.norm(simplices.points, axis=1)
    nearest, solved = inner.nearest(simplices.points), potentials.Potentials(simplices, outer, inner).of_shape()

    assert_allclose(nearest.distance, radius - 0.5, atol=1e-3)
    assert_allclose(nearest.normal, -simplices.points / radius[:, None], atol=0.01)
    assert_allclose(nearest.curvature, -2, rtol=0.01)
    assert_allclose(solved[:, 1], np.log(radius) / np.log(0.5), atol=0.005)
    assert_allclose(solved[:, 8], 0.2 * x * (1 / radius**2 - 1), atol=0.005)  # of a flow past a cylinder


def test_a_mesh_that_is_one_cell_thick_has_no_front_or_back_wall():
    flat = plate(4, 4)
    points = np.concatenate([np.pad(flat.points, ((0, 0), (0, 1)), constant_values=z) for z in (0, 0.1)])
    mesh = of_cells(points, 12, np.hstack([flat.cell_nodes.reshape(-1, 4) + first for first in (0, 16)]))

    assert walls_of(Simplices(mesh, points)).areas.sum() == pytest.approx(0.4)


def test_a_notch_in_a_box_is_an_inner_wall():
    mesh = pierced([[0.5, 0.1]])
    outer, inner = outer_and_inner(boundary_of(Simplices(mesh, mesh.points)), is_boxed=True)

    assert (outer.areas.sum(), inner.areas.sum()) == pytest.approx((3.8, 0.6))
