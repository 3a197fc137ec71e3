from functools import cache
from pathlib import Path

import numpy as np
import pytest
from shapes import HEXAHEDRON, QUAD, box, circle, fitted, lattice, mesh_of, relative_errors, ring, task_of, variables

import locum
from locum import Geometry, LocumError
from locum.contracts import Task
from locum.models.pod.model import Pod

QUICK = {"plain": True, "kernel": "matern"}


def cylinders(count, seed):
    """Potential flow past cylinders, each on a mesh of its own."""
    rng = np.random.default_rng(seed)
    radii, speeds = rng.uniform(0.6, 1.2, count), rng.uniform(1, 3, count)
    meshes = [
        ring(circle(radius), circle(3), rng.integers(26, 34), rng.integers(7, 10), rng.random()) for radius in radii
    ]
    velocities, pressures = [], []
    for mesh, radius, speed in zip(meshes, radii, speeds, strict=True):
        at_nodes, at_cells = (
            speed * (1 - (radius / (z @ [1, -1j])) ** 2) for z in (mesh.points, mesh.cell_means(mesh.points))
        )
        velocities.append(np.column_stack([at_nodes.real, at_nodes.imag]))
        pressures.append(abs(at_cells) ** 2 / 2)
    inputs = {"mesh": meshes, "radius": radii, "speed": speeds}
    return inputs, {"velocity": velocities, "pressure": pressures, "suction": 2 * speeds**2 * radii}


@cache
def cylinder_model():
    return fitted(*cylinders(14, 0), on_cells=["pressure"], kernel="gaussian", modes=4)


def test_fields_on_points_and_cells_of_remeshed_geometry_are_predicted():
    inputs, truth = cylinders(4, 1)
    predicted = cylinder_model().predict(variables(inputs))

    assert relative_errors(predicted["velocity"], truth["velocity"]).max() < 0.01
    assert relative_errors(predicted["pressure"], truth["pressure"]).max() < 0.03
    np.testing.assert_allclose(predicted["suction"], truth["suction"], rtol=1e-4)  # a power law is found as such


def test_a_mesh_that_does_not_fit_gets_no_answer_and_leaves_its_neighbours_alone(caplog):
    inputs = cylinders(4, 1)[0]
    alone = cylinder_model().predict(variables(inputs))
    inputs["mesh"][1], inputs["speed"][2] = box((3, 4)), np.nan
    predicted, doubts = cylinder_model().predict(variables(inputs)), cylinder_model().uncertainty(variables(inputs))

    assert predicted["pressure"][1].shape == (6,) and np.isnan(predicted["pressure"][1]).all()
    assert (
        np.isnan(predicted["suction"]).tolist() == np.isinf(doubts["velocity"]).tolist() == [False, True, True, False]
    )
    np.testing.assert_allclose(predicted["velocity"][3], alone["velocity"][3], atol=1e-6)
    assert "rows 1 (from 0)" in caplog.text and "holes is 0" in caplog.text


def test_a_mesh_that_contradicts_its_parameters_is_doubted_and_so_is_a_design_beyond_the_range():
    meshes = [ring(circle(radius), circle(3), 30, 8) for radius in (0.7, 1.1, 0.7)]
    inputs = {"mesh": meshes, "radius": np.full(3, 0.7), "speed": np.array([2, 2, 9.0])}
    usual, contradicting, beyond = cylinder_model().uncertainty(variables(inputs))["velocity"]

    assert contradicting > 30 * usual and beyond > 3 * usual


def test_a_design_without_a_mesh_gets_one():
    (mesh,) = cylinder_model().meshes({"radius": np.array([0.7]), "speed": np.array([2.0])})
    distances = np.linalg.norm(mesh.points, axis=1)

    assert (distances.min(), distances.max()) == pytest.approx((0.7, 3), rel=0.01)


def test_a_saved_model_answers_the_same_and_a_damaged_one_says_so(tmp_path):
    model, inputs = cylinder_model(), variables(cylinders(2, 1)[0])
    model.save(tmp_path)
    loaded = Pod(model.task)
    loaded.load(tmp_path)

    np.testing.assert_array_equal(loaded.predict(inputs)["pressure"].values, model.predict(inputs)["pressure"].values)
    np.testing.assert_allclose(loaded.uncertainty(inputs)["velocity"], model.uncertainty(inputs)["velocity"])
    fitted({"x": np.arange(3.0)}, {"y": np.arange(3.0)}).save(tmp_path)
    with pytest.raises(LocumError, match="damaged or of another model"):
        loaded.load(tmp_path)


@pytest.mark.parametrize("given", [[], ["speed"]])
def test_geometry_that_no_parameter_describes_is_an_input(given):
    def without_radius(inputs, outputs):
        fields = [
            velocity if given else velocity / speed
            for velocity, speed in zip(outputs["velocity"], inputs["speed"], strict=True)
        ]
        return {name: inputs[name] for name in ["mesh", *given]}, {"velocity": fields}

    model, (inputs, truth) = fitted(*without_radius(*cylinders(14, 0)), **QUICK), without_radius(*cylinders(3, 1))

    assert relative_errors(model.predict(variables(inputs))["velocity"], truth["velocity"]).max() < 0.015
    with pytest.raises(LocumError, match="Give each design's mesh"):
        model.meshes(inputs)


def test_holes_that_vary_in_number_are_refused_with_the_model_to_use():
    meshes = [box((6, 6), holes=[(0.2, 0.4), (0.6, 0.8)][:count]) for count in (1, 2, 1)]
    with pytest.raises(LocumError, match=r"training row \d .* number of its holes .* `field`"):
        fitted({"mesh": meshes}, {"u": [mesh.points[:, 0] for mesh in meshes]})


def test_moved_nodes_and_snapshots_need_no_interpolation():
    def rows(widths, times):
        points, cells = lattice((4, 3))
        meshes = [mesh_of(points * [width, 1], QUAD, cells) for width in widths]
        heat = [np.sin(mesh.points[:, 0] + time) for mesh, time in zip(meshes, times, strict=True)]
        return {"mesh": meshes, "time": times}, {"heat": heat}

    model = fitted(*rows(np.linspace(1, 2, 6).repeat(5), np.tile(np.linspace(0, 1, 5), 6)), kernel="gaussian", modes=4)
    inputs, truth = rows([1.5, 1.5, 1.1], np.array([0.1, 0.6, 0.4]))

    assert relative_errors(model.predict(variables(inputs))["heat"], truth["heat"]).max() < 1e-3
    assert model.left_out(variables(inputs), np.arange(3)) is None


def test_a_shared_mesh_takes_an_input_field_and_notices_when_it_has_changed():
    mesh, rng = box((4, 4)), np.random.default_rng(0)
    sources = list(rng.normal(size=(22, 2)) @ mesh.points.T)
    model = fitted({"mesh": [mesh] * 20, "source": sources[:20]}, {"u": [2 * each for each in sources[:20]]}, **QUICK)
    inputs = {
        "mesh": [mesh, mesh, box((4, 4), 1.01), box((4, 5))],
        "source": [sources[20], rng.normal(size=16), sources[20], np.ones(20)],
    }
    usual, odd_source, other_nodes, other_cells = model.uncertainty(variables(inputs))["u"]

    np.testing.assert_allclose(model.predict(variables(inputs))["u"][0], 2 * sources[20], atol=1e-4)
    assert min(odd_source, other_nodes) > 1e4 * usual and other_cells == np.inf


def test_parametric_coordinates_are_found_and_followed():
    def rows(bends, counts):
        """Only its coordinates show how the inside of this block is sheared."""
        grids = [lattice((count, 3, 3)) for count in counts]
        meshes = [
            mesh_of(grid + np.outer(bend * np.sin(np.pi * grid[:, 0]), [0.2, 0, 0]), HEXAHEDRON, cells)
            for bend, (grid, cells) in zip(bends, grids, strict=True)
        ]
        inputs = {"mesh": meshes, "bend": np.array(bends), "grid": [grid for grid, _ in grids]}
        return inputs, {
            "u": [bend * grid.prod(axis=1) + grid[:, 0] for bend, (grid, _) in zip(bends, grids, strict=True)]
        }

    model, (inputs, truth) = fitted(*rows(np.linspace(-1, 1, 8), [4, 5, 6, 7] * 2), **QUICK), rows([0.3, 0.3], [9, 9])
    inputs["grid"][1] = 2 * inputs["grid"][1]
    predicted = model.predict(variables(inputs))["u"]

    np.testing.assert_allclose(predicted[0], truth["u"][0], atol=1e-5)
    assert np.isnan(predicted[1]).all()


def test_an_unconverged_run_is_set_aside_and_its_neighbourhood_doubted(caplog):
    x = np.random.default_rng(0).random((60, 2))
    y = np.sin(3 * x[:, 0]) + x[:, 1] ** 2
    spoilt, near, far = y + 0.5 * (np.arange(60) == 7), x[7:8] + 0.01, 1 - x[7:8]
    model = fitted({"x": x}, {"y": spoilt}, kernel="gaussian")

    assert model.strays == {"y": [7]} and "rows 7 (from 0)" in caplog.text
    assert model.predict({"x": x[7:8]})["y"] == pytest.approx(y[7], abs=1e-3)
    assert model.uncertainty({"x": near})["y"] > 20 * model.uncertainty({"x": far})["y"]


def test_rows_left_out_err_as_new_rows_do_and_as_their_uncertainty_says():
    rng = np.random.default_rng(0)
    x = rng.random((160, 2))
    y = np.sin(5 * x[:, :1] * np.arange(1, 3)) * x[:, 1:] + rng.normal(0, 0.01, (160, 2))
    model = fitted({"x": x[:80]}, {"y": y[:80]}, **QUICK)
    answers, doubts = model.left_out({"x": x[:80]}, np.arange(80))
    new_error = (model.predict({"x": x[80:]})["y"] - y[80:]).std()

    for measure in (answers["y"] - y[:80]).std(), doubts["y"].mean(), model.uncertainty({"x": x[80:]})["y"].mean():
        assert 0.5 < measure / new_error < 2


def test_a_plane_goes_on_beyond_the_rows_but_a_constant_input_that_changes_is_doubted():
    points, beyond = (
        np.c_[np.random.default_rng(0).random((60, 2)) * [1e7, 1e-3], np.ones(60)],
        np.array([[3e7, -1e-3, 5]]),
    )
    points[1], slopes = points[0], np.array([1e-7, 2e3, 0])
    model = fitted({"x": points}, {"y": 1 + points @ slopes}, kernel="cubic", plain=True)

    np.testing.assert_allclose(model.predict({"x": beyond})["y"], 1 + beyond @ slopes, rtol=1e-6)
    assert model.uncertainty({"x": beyond})["y"] == np.inf


@pytest.mark.parametrize("settings", [{"rows": 30}, {"seconds": 1e-6}])
def test_of_many_rows_a_few_are_enough(settings):
    x = np.random.default_rng(0).random(100_000 if "rows" in settings else 500)
    model = fitted({"x": x}, {"y": np.sin(3 * x)}, **QUICK, **settings)

    assert model.parameter_count < 40
    np.testing.assert_allclose(model.predict({"x": x[:50]})["y"], np.sin(3 * x[:50]), atol=5e-3)


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_next_to_no_rows_and_outputs_that_never_change_give_finite_answers(count):
    x = np.linspace(1, 2, count)
    model = fitted(
        {"x": x, "image": np.ones((count, 2, 2))}, {"y": x, "zero": np.zeros((count, 3)), "one": np.ones(count)}
    )
    inputs = {"x": x[:1], "image": np.ones((1, 2, 2))}
    predicted = model.predict(inputs)

    assert [predicted["y"][0], predicted["zero"].max(), predicted["one"][0]] == pytest.approx([1, 0, 1], abs=1e-3)
    assert all(np.isfinite(doubt) and doubt > 0 for (doubt,) in model.uncertainty(inputs).values())


def test_bad_input_is_refused_by_name():
    x = np.linspace(0, 1, 5)
    with pytest.raises(LocumError, match="row 2 of 'y' holds NaN"):
        fitted({"x": x}, {"y": np.where(x == 0.5, np.nan, x)})
    with pytest.raises(LocumError, match="'u' differ in size, and are on no mesh"):
        Pod(Task({"x": ()}, {"u": (-1, -1)}))
    with pytest.raises(LocumError, match="Did you mean 'grid'"):
        Pod(task_of({"mesh": [box((2, 2))], "grid": [np.ones((4, 2))]}, {"y": x[:1]}), coordinates="grids")
    clouds = [Geometry.cloud(np.random.default_rng(row).random((30, 2))) for row in range(5)]
    with pytest.raises(LocumError, match="cloud of points"):
        fitted({"mesh": clouds, "x": x}, {"y": x})


def test_it_trains_from_disk_and_predicts_with_bounds(tmp_path):
    data = locum.from_arrays(tmp_path / "data", cylinders(12, 0), val=cylinders(5, 2), test=cylinders(2, 3))
    locum.train("pod", data, tmp_path / "model", settings=QUICK)
    inputs, truth = cylinders(2, 1)
    answer = locum.predict(tmp_path / "model", inputs)

    errors = [abs(one - other).max() for one, other in zip(answer["velocity"], truth["velocity"], strict=True)]
    assert relative_errors(answer["velocity"], truth["velocity"]).max() < 0.03
    assert (errors <= answer.error_bound["velocity"]).all()


def test_the_stored_weights_still_give_the_flow():
    inputs, truth = cylinders(3, 1)
    model = Pod(task_of(inputs, truth, on_cells=["pressure"]))
    model.load(Path(__file__).parents[2] / "stored" / "format-2" / "pod")

    assert relative_errors(model.predict(variables(inputs))["velocity"], truth["velocity"]).max() < 0.03
    assert np.isfinite(model.uncertainty(variables(inputs))["pressure"]).all()
