from pathlib import Path

import numpy as np
import pytest

import locum
from locum import LocumError
from locum.contracts import Evidence
from locum.data import rows
from locum.tyre import read_mesh
from locum.tyre.case.criteria import LAWS
from locum.tyre.models.pixels import Pixels


def predict(model, data, split="test"):
    return model.predict({name: np.array(data[split][name]) for name in data.benchmark.inputs})


def error(model, data, split="test", name="displacement"):
    return abs(predict(model, data, split)[name] - data[split][name]).mean()


@pytest.mark.parametrize("which", ["static_data", "rolling_data"])
def test_pod_stands_in_on_the_published_tests(request, which):
    data = request.getfixturevalue(which)
    model, truth = locum.train("pod", data), dict(data["test"])
    evidence = Evidence(data.system, truth, predict(model, data), truth)

    assert error(model, data) < 1e-5
    for name in {"von_mises", "tangential_force", "normal_force", "peak_deflection"} & set(data.benchmark.laws):
        tally = LAWS[name].check(evidence, 0)
        assert tally.residual / tally.scale < 0.005, name


def test_pod_follows_an_unseen_drop_and_friction(rolling_data, physical_data):
    assert error(locum.train("pod", rolling_data), rolling_data, "ood") < 3e-3
    assert error(locum.train("pod", physical_data), physical_data) < 3e-4


def test_the_training_mean_scores_what_the_papers_network_did(rolling_data):
    assert error(locum.train("mean", rolling_data), rolling_data) == pytest.approx(23, abs=1)


def test_a_rolling_tyres_mean_never_reads_all_rows_at_once(rolling_data, monkeypatch):
    largest, gather = [0], rows._gather

    def watched(file, wanted):
        largest[0] = max(largest[0], len(wanted) * (len(file.shape) > 2 and file.shape[1] > 1000))
        return gather(file, wanted)

    monkeypatch.setattr(rows, "_gather", watched)
    monkeypatch.setattr("locum.fields.BATCH_NUMBERS", 100_000)
    locum.train("mean", rolling_data)
    assert 0 < largest[0] < 20


@pytest.mark.parametrize(
    ("name", "which", "settings"),
    [
        ("pod", "physical_data", {}),
        ("mean", "physical_data", {}),
        ("fc", "physical_data", {"epochs": 1, "layers": [8]}),
        ("unet", "physical_data", {"epochs": 1, "pixels": 64}),
    ],
)
def test_a_saved_model_predicts_the_same(request, tmp_path, name, which, settings):
    if name in ("fc", "unet"):
        pytest.importorskip("torch")
    data = request.getfixturevalue(which)
    before = predict(locum.train(name, data, tmp_path, settings=settings), data)
    after = predict(locum.load_model(tmp_path, data), data)

    assert all(np.array_equal(before[key], after[key]) for key in before)


def test_unet_learns(static_data):
    pytest.importorskip("torch")
    unet = locum.train("unet", static_data, settings={"pixels": 64, "epochs": 4})

    assert error(unet, static_data) < error(locum.train("mean", static_data), static_data) / 3
    with pytest.raises(LocumError, match="multiple of 16"):
        locum.train("unet", static_data, settings={"pixels": 100})


def test_the_pixels_are_getfems_and_the_way_back_beats_the_nearest_pixel():
    field = locum.tyre.StaticWheel(lips=True).solve(1e7)["displacement"]
    fitted, nearest = (Pixels(read_mesh("static_wheel"), nearest=choice) for choice in (False, True))
    lost = [abs(own.nodal(own.values(field)) - field).mean() for own in (fitted, nearest)]

    image = np.load(Path(__file__).parent / "data" / "static.npz")["grid_case0"]
    np.testing.assert_allclose(fitted.image(field)[0], image, rtol=0, atol=1e-5)
    assert lost[0] < lost[1] / 10
