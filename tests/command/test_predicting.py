"""The manual's example from end to end, and the solver's part in `predict`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from command.toy import calls, generate, write_toy
from manual.pages import ROOT, blocks

import locum
from locum import LocumError, LocumWarning
from locum.mesh_files import read_mesh

FIN = ROOT / "examples/fin/fin.toml"
pytestmark = pytest.mark.filterwarnings("ignore:.*no calibration")


@pytest.fixture(scope="module")
def fin(tmp_path_factory):
    splits = {"splits": {"train": 2, "val": 1, "test": 1, "ood": 1}}
    return locum.generate(FIN, tmp_path_factory.mktemp("fin"), settings=splits)


def test_the_manual_shows_the_whole_example_in_under_30_lines():
    assert blocks("docs/outside-solver.md")[0] == ("toml", FIN.read_text())
    assert len(FIN.read_text().splitlines()) < 30


def test_a_design_without_a_mesh_is_meshed_and_then_solved(fin, tmp_path, command):
    locum.train("mean", fin, tmp_path / "model")
    (tmp_path / "new.csv").write_text("length,taper,cooling,metal\n90,1,100,Aluminium\n0,1,100,copper\n")
    options = "--out", tmp_path / "out", "--solver", FIN, "--fallback"
    status, printed = command("predict", tmp_path / "model", tmp_path / "new.csv", *options)
    table, mesh = pd.read_csv(tmp_path / "out/answers.csv"), read_mesh(tmp_path / "out/row_0.vtu")

    # A thin fin's exact solution, with the tip's area added to its length.
    decay, length = np.sqrt(2 * 100 / (205 * 0.004)), 0.092
    exact = 80 * np.cosh(decay * (length - mesh.geometry.points[:, 0] / 1000)) / np.cosh(decay * length)
    assert status == 0 and "1 of the designs could not be meshed" in printed and "ZeroDivisionError" in printed
    np.testing.assert_allclose(mesh.point_data["warming"], exact, rtol=2e-3)
    assert table["heat"][0] == pytest.approx(80 * 205 * 0.004 * decay * np.tanh(decay * length), rel=2e-3)
    assert table["simulated"].tolist() == [True, False] and table["warming_error_bound"].tolist() == [0, np.inf]
    assert "mesh could not be made" in table["reason"][1]


def test_a_given_mesh_is_answered_only_if_it_is_the_solvers(fin):
    model, inputs = locum.train("mean", fin), fin["train"].first_batch(fin.benchmark.inputs)
    inputs["taper"] = inputs["taper"] * [1, 0.5]
    answer = locum.predict(model, inputs, fallback=True, solver=FIN)

    assert (answer["warming"][0] == fin["train"]["warming"][0]).all()
    assert np.isnan(answer["warming"][1]).all() and "another mesh" in answer.reason[1]


def test_another_solver_than_the_models_is_refused(fin, tmp_path):
    shutil.copytree(FIN.parent, tmp_path / "fin")
    deck = tmp_path / "fin/case/fin.ini"
    deck.write_text(deck.read_text().replace("80", "90"))
    with pytest.raises(LocumError, match="it differs in the templates"):
        locum.predict(locum.train("mean", fin), fin, fallback=True, solver=tmp_path / "fin/fin.toml")


def test_only_untrusted_rows_are_solved_and_each_only_once(tmp_path, unguarded):
    toy = write_toy(tmp_path, limit=5, splits={"train": 12, "val": 12, "test": 1})
    model, inputs = locum.train("pod", generate(tmp_path)), {"x": np.array([0.5, 3, 3, 7]), "y": np.full(4, 1.5)}
    for _ in range(2):
        with pytest.warns(LocumWarning, match="(?s)1 of the designs could not be solved.*diverged"):
            answer = locum.predict(model, inputs, fallback=True, solver=toy, tolerance=20)

    assert sorted(calls(tmp_path)[25:]) == ["3.0 1.5", "7.0 1.5"]
    assert answer.trusted.tolist() == [True, False, False, False]
    np.testing.assert_array_equal(answer["total"][1:], [6, 6, np.nan])
