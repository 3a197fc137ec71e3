"""Error bounds from a few dozen cases, each on its own mesh."""

import dataclasses

import numpy as np
import pytest
from bent_plates import Nearly, cases, dataset
from plates import plate

import locum
from locum.geometry import mesh_inputs
from locum.trust.conformal import margin_of_few


class LeavingOut(Nearly):
    def left_out(self, inputs, rows):
        """Too good to be true, by a factor of three."""
        return Nearly(None, self.error / 3).predict(inputs), self.uncertainty(inputs)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("plates") / "data", val=12, test=10)


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    locum.train(Nearly, data, folder)
    return locum.load_model(folder, code=Nearly)


def share_within_bounds(answer, truth):
    of_shift = [abs(ours - true).max() for ours, true in zip(answer["shift"], truth["shift"], strict=True)]
    bounds = answer.error_bound
    return np.mean(
        ((of_shift <= bounds["shift"]) & (abs(answer["peak"] - truth["peak"]) <= bounds["peak"]))[answer.trusted]
    )


@pytest.mark.parametrize("rows", [10, 30, 200])
def test_the_margin_of_few_scores_is_passed_once_in_a_hundred(rows):
    drawn = np.random.default_rng(0).exponential(size=(2000, rows))
    usual, wild = (np.mean([np.exp(-margin_of_few(k * scores) / k) for scores in drawn]) for k in (0.35, 1))

    assert 0.005 < usual < 0.011
    assert wild < 0.06


def test_usual_rows_are_trusted_and_within_their_bounds(model):
    inputs, truth = cases(300, 7)
    answer = locum.predict(model, inputs)

    assert answer.trusted.mean() > 0.95
    assert share_within_bounds(answer, truth) > 0.97
    assert not locum.predict(model, cases(20, 8, (2.3, 2.6))[0]).trusted.any()


def test_left_out_answers_add_rows_but_cannot_flatter(data):
    model, (inputs, truth) = locum.train(LeavingOut, data), cases(300, 7)

    assert model.calibration.rows == 112
    assert share_within_bounds(locum.predict(model, inputs), truth) > 0.97


def test_a_tolerance_that_is_given_limits_the_largest_error(model):
    inputs, _ = cases(50, 7)
    limit = np.median(locum.predict(model, inputs).error_bound["shift"])
    answer = locum.predict(model, inputs, tolerance={"shift": limit})

    assert 0 < answer.trusted.mean() < 0.7
    assert (answer.error_bound["shift"][answer.trusted] <= limit).all()


@pytest.mark.parametrize(
    "change",
    [lambda p: 1000 * p, lambda p: 1.05 * p, lambda p: p * [1, -1], lambda p: p + [0, 0.1] * np.sin(3 * p[:, :1])],
    ids=["unit", "scale", "mirrored", "shape"],
)
def test_an_unlike_mesh_with_usual_parameters_is_not_trusted(model, change):
    usual = plate(9, 5, 1.5)
    meshes = [usual, dataclasses.replace(usual, points=change(usual.points)), plate(7, 5, 1.2)]
    answer = locum.predict(model, {"width": np.full(3, 1.5), "load": np.full(3, 2.0)} | mesh_inputs(meshes))

    assert answer.reason.tolist() == ["", *["the mesh is unlike those of training"] * 2]
    assert np.isinf(answer.error_bound["shift"][1:]).all()


def test_a_mesh_with_one_cell_cut_from_its_wall_is_not_trusted(model):
    usual = plate(9, 5, 1.5)
    nodes = np.delete(usual.cell_nodes.reshape(-1, 4), 3, axis=0).ravel()
    notched = locum.Geometry(usual.points, usual.cell_types[1:], usual.cell_sizes[1:], nodes)
    answer = locum.predict(model, {"width": np.full(2, 1.5), "load": np.full(2, 2.0)} | mesh_inputs([usual, notched]))

    assert answer.reason.tolist() == ["", "the mesh's boundary is unlike those of training"]


def test_a_grid_at_another_resolution_is_not_trusted(tmp_path):
    def grids(count, side):
        x = np.random.default_rng(count).uniform(1, 2, (count, side, side))
        return x, 2 * x

    class Doubling:
        def predict(self, inputs):
            return {"y": [2.001 * row for row in inputs["x"]]}

    data = locum.from_arrays(tmp_path / "data", grids(60, 10), val=grids(20, 10), test=grids(21, 10), ood=grids(5, 12))
    model = locum.calibrate(Doubling(), data)

    assert locum.predict(model, data["test"]).trusted.mean() > 0.9
    assert set(locum.predict(model, data["ood"]).reason) == {"x has another resolution than in training"}


def test_a_row_without_an_answer_leaves_its_neighbours_alone(model):
    inputs, _ = cases(3, 5)
    whole = locum.predict(model, inputs)
    answer = locum.predict(model, inputs | {"load": inputs["load"] * [1, np.nan, 1]})

    assert answer.trusted.tolist() == [True, False, True]
    assert np.array_equal(answer["shift"][2], whole["shift"][2])
