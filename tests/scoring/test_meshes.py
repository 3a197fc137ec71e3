import copy
import json

import numpy as np
import pytest
from bent_plates import Nearly, dataset, solution
from numpy.testing import assert_allclose
from plates import plate
from scipy.stats import spearmanr

import locum
from locum.geometry import Geometry
from locum.report.plots import _Headline
from locum.scoring.pictures.canvas import mesh_canvas
from locum.scoring.pictures.images import unpacked
from locum.scoring.scalars import spearman


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("plates") / "data", train=40)


@pytest.fixture(scope="module")
def card(data):
    return locum.score(Nearly, data, splits=["test"])


def on_test(data, change):
    """The result of the exact answer after `change`."""

    class Changed:
        def predict(self, inputs):
            answer = solution(inputs)
            return answer | {"shift": [change(row) for row in answer["shift"]]}

    return locum.score(Changed(), data, splits="test", trust=False)["splits"]["test"]


def test_errors_on_meshes_equal_their_definitions(data, card):
    result, test = card["splits"]["test"], data["test"]
    predicted = Nearly(None).predict(test)
    errors = [ours - truth for ours, truth in zip(predicted["shift"], test["shift"], strict=True)]
    by_row = [np.linalg.norm(error) / np.linalg.norm(truth) for error, truth in zip(errors, test["shift"], strict=True)]
    by_channel = [
        np.hypot.reduce(error) / np.hypot.reduce(truth) for error, truth in zip(errors, test["shift"], strict=True)
    ]

    assert_allclose(result["accuracy"]["shift"]["relative_l2"], np.mean(by_row))
    assert_allclose(result["accuracy"]["shift"]["mae"], abs(np.vstack(errors)).mean())
    assert_allclose(result["by_row"]["shift"]["relative_l2"], by_row, rtol=1e-5)
    assert_allclose(result["by_channel"]["shift"]["relative_l2"], np.mean(by_channel, axis=0), rtol=1e-5)
    assert_allclose(result["accuracy"]["peak"]["spearman"], spearmanr(test["peak"], predicted["peak"])[0])
    assert card["cases"]["worst"]["row"] == np.argmax(by_row)
    assert by_row[card["cases"]["median"]["row"]] == np.median(by_row)
    assert card["speed"]["largest"]["baselines"]["exact"] == {"seconds_per_row": 2.0, "stated": True}


def test_rank_correlation_with_ties_and_constants():
    first, second = np.random.default_rng(0).integers(5, size=(2, 50)).astype(float)
    assert spearman(first, second) == pytest.approx(spearmanr(first, second)[0])
    assert spearman(first, 0 * second) == 0
    assert np.isnan(spearman(0 * first, second))


def test_a_graded_rank_correlation_bears_on_the_verdict_and_the_score(data, card):
    strict = data.with_settings({"accuracy.peak.spearman": {"great": 0.99, "acceptable": 0.9}})

    class Backwards(Nearly):
        def predict(self, inputs):
            return super().predict(inputs) | {"peak": -solution(inputs)["peak"]}

    good, bad = (locum.score(model, strict, splits="test", trust=False) for model in (Nearly, Backwards))
    checks = bad["splits"]["test"]["verdict"]["checks"]

    assert good["splits"]["test"]["accuracy"]["peak"]["ranking"]["grade"] == "great"
    assert [check["passed"] for check in checks if check["check"] == "ranking"] == [False]
    assert "peak rank correlation" in repr(locum.compare([good, bad]))


def test_thirty_five_good_cases_give_a_yes_and_twelve_give_none(data, card):
    assert card["splits"]["test"]["stands_in"] is True
    few = locum.score(Nearly, data, splits="val", trust=False)["splits"]["val"]
    assert few["stands_in"] is None
    assert "at least 30" in few["verdict"]["remedy"]


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda row: row * [1, 0.6], "worst channel"),
        (lambda row: row * (3 if len(row) == 60 else 1), "worst row"),
        (lambda row: np.where(row == row.max(), np.nan, row), "answers"),
    ],
)
def test_faults_that_a_mean_hides_give_a_no(data, change, check):
    result = on_test(data, change)
    assert result["stands_in"] is False
    assert check in [one["check"] for one in result["verdict"]["checks"] if one["passed"] is False]


def test_an_answer_of_other_sizes_is_refused(data):
    with pytest.raises(locum.LocumError, match=r"'shift' has a row of \d+ values, where \d+ are expected"):
        on_test(data, lambda row: row[1:])


def test_mean_is_the_mean_at_each_place_and_does_not_stand_in(data, tmp_path):
    meshes, loads = [plate(5, 4)] * 20, np.arange(20.0)
    pair = {"mesh": meshes, "load": loads}, {"u": [load * meshes[0].points[:, 0] for load in loads]}
    locum.train("mean", locum.from_arrays(tmp_path / "data", pair, val=pair, test=pair), tmp_path / "mean")
    finer = plate(9, 4)
    answer = locum.load_model(tmp_path / "mean").predict({"mesh": [finer], "load": [1.0]})["u"][0]

    assert_allclose(answer.reshape(4, 9)[:, ::2], 9.5 * finer.points[:, 0].reshape(4, 9)[:, ::2])
    assert locum.score("mean", data, splits="test", trust=False)["splits"]["test"]["stands_in"] is False


def test_a_model_of_fixed_shapes_refuses_meshes(data, tmp_path):
    with pytest.raises(locum.LocumError, match=r"cannot take this dataset: it needs rows of one size.*auto"):
        locum.train(f"{locum.write_starter(tmp_path / 'model.py')}:Model", data)


def test_the_starter_for_meshes_keeps_the_contract(data, tmp_path):
    starter = locum.write_starter(tmp_path / "model.py", meshes=True)
    assert "after `save` and `load`" in locum.check_model(starter, data)[-1]


def test_the_picture_of_a_case_shows_its_field(card, data):
    case = card["cases"]["worst"]
    picture, load = case["pictures"]["shift"], data["test"]["load"][case["row"]]
    image = unpacked(picture["truth"], picture["size"], picture["low"], picture["high"])
    left, right, *_ = picture["frame"]

    assert_allclose(image[0], load * abs(np.sin(2 * np.linspace(left, right, image.shape[1]))), atol=0.2 * load)
    assert len(json.dumps(card["cases"])) < 100_000


def test_a_solid_shows_its_nearest_faces():
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    points = np.array([[*corner, z] for z in (0, 1, 2) for corner in corners], float)
    column = Geometry(points, np.array([12, 12]), np.array([8, 8]), np.r_[0:8, 4:12])
    canvas = mesh_canvas(column, np.ones(12), is_on_cells=False)
    x, y, z = (canvas.painted(line)[~np.isnan(canvas.weights[..., 0])] for line in points.T)

    assert (np.isclose(x, 1) | np.isclose(y, 1) | np.isclose(z, 2)).all()


def test_the_first_plot_shows_the_output_that_fails(card):
    failing = copy.deepcopy(card)
    failing["splits"]["test"]["accuracy"]["peak"]["grade"] = "unacceptable"

    assert [_Headline([one]).variable for one in (card, failing)] == ["shift", "peak"]


def test_the_report_draws_cases_unless_true_values_are_secret(card):
    comparison = locum.compare([card])
    titles = [plot.title for plot in comparison.plots()]

    assert titles[-3:] == [
        "The median case of Nearly",
        "The worst case of Nearly",
        "Predicted against true values, for Nearly",
    ]
    assert [plot.title for plot in comparison.plots(own_plots=False)] == titles[:-3]
