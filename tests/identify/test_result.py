import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from locum import LocumError
from locum.cli import app
from locum.grid.readers import read_network
from locum.identify import identify, load


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).output


def test_the_command_writes_the_coefficients(dampers, damper_table, tmp_path):
    damper_table.to_csv(tmp_path / "m.csv", index=False)
    a, b = dampers.observed[np.argwhere(dampers.truth == 0)[0]] + 1
    (tmp_path / "edges.csv").write_text(f"From;To;Status;Sign\n{a};{b};Forbidden;\n{a};{a};;-\n")
    printed = command("identify", tmp_path / "m.csv", "--out", tmp_path / "out", "--edges", tmp_path / "edges.csv")
    table = pd.read_csv(tmp_path / "out" / "coefficients.csv")
    true = dampers.truth[tuple(np.searchsorted(dampers.observed + 1, table[end]) for end in ("from_node", "to_node"))]

    assert "Used 3,000 of 3,000 rows" in printed
    assert list(table) == ["from_node", "to_node", "coefficient", "std_error", "trust"]
    assert len(table) == np.count_nonzero(dampers.truth)
    assert (abs(table["coefficient"] - true) < 4 * table["std_error"]).all()


def test_a_saved_feeder_loads_and_exports(feeder, feeder_table, feeder_result, tmp_path):
    again, case = load(feeder_result.save(tmp_path)), read_network(tmp_path / "feeder.m")

    assert again.coefficients.equals(feeder_result.coefficients) and again.lines.equals(feeder_result.lines)
    assert again.findings == feeder_result.findings
    np.testing.assert_allclose(again.predict(feeder_table.filter(like="v")), feeder_result.predict(feeder.x), atol=1e-9)
    np.testing.assert_allclose(case.lines.r, again.lines["r"])
    assert case.labels.ids[: len(feeder.observed)].tolist() == (feeder.observed + 1).tolist()


def test_predictions_reach_the_floor_that_hidden_nodes_set(dampers):
    result = identify(dampers.x[:2000], dampers.y[:2000] + 7)
    x, y = dampers.x[2000:], dampers.y[2000:]

    assert np.mean((result.predict(x) - y - 7) ** 2) < 1.01 * np.mean((x @ dampers.truth.T - y) ** 2)
    assert result.predict(x[0]).shape == (6,)
    with pytest.raises(LocumError, match=r"\(rows, 6\)"):
        result.predict(x[:, :3])


def test_saving_replaces_only_our_own_files(dampers, feeder_result, tmp_path):
    result = identify(dampers.x, dampers.y)
    feeder_result.save(tmp_path / "out")
    result.save(tmp_path / "out")
    assert not (tmp_path / "out" / "feeder.m").exists()

    (tmp_path / "out" / "lines.csv").write_text("mine")
    for folder, message in ((tmp_path / "out", "did not write"), (tmp_path, "holds other files")):
        with pytest.raises(LocumError, match=message):
            feeder_result.save(folder)
    assert (tmp_path / "out" / "lines.csv").read_text() == "mine"
    assert load(tmp_path / "out").coefficients.equals(result.coefficients)

    (tmp_path / "out" / "arrays.npz").write_bytes(b"damaged")
    with pytest.raises(LocumError, match="damaged"):
        load(tmp_path / "out")


def test_node_names_stay_text(dampers, tmp_path):
    names = ["=1+1", "<script>", "$a^$", "d", "e", "f"]
    identify(*(pd.DataFrame(values, columns=names) for values in (dampers.x, dampers.y)), out=tmp_path)

    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert "\n'=1+1," in (tmp_path / "coefficients.csv").read_text()


def test_the_default_methods_need_neither_torch_nor_numba(feeder_table, tmp_path):
    feeder_table.to_csv(tmp_path / "m.csv")
    code = (
        "import sys, locum; locum.identify.identify('m.csv', out='out'); print({'torch', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_the_study_resumes_and_shows_the_papers_figures(tmp_path):
    options = "identify-study", "--out", tmp_path, "--systems", "damper", "--methods", "auto,lasso", "--folds"
    command(*options, 1, "--sweeps", "snr_db")
    first = pd.read_csv(tmp_path / "results.csv")
    printed = command(*options, 2, "--sweeps", "none")
    second = pd.read_csv(tmp_path / "results.csv")

    assert (len(first), len(second)) == (8, 10) and second[:8].equals(first)
    assert "[14.99]" in printed and "[14.99]" in (tmp_path / "report.html").read_text()
    assert second["ntve"].max() < 3
    with pytest.raises(LocumError, match="another seed"):
        command(*options, 1, "--seed", 1)
