import subprocess
import sys

import pytest

import locum
from locum.cli import app


def test_run_fills_its_folder_and_reuses_it(command, tmp_path):
    out = tmp_path / "résultats du jour"
    arguments = (
        "run",
        "grid14-risk",
        "--rows",
        300,
        "--models",
        "dc, fc",
        "--out",
        out,
        "--set",
        "model_settings.fc.epochs=2",
    )
    status, printed = command(*arguments)
    first = locum.open_scorecard(out / "scorecards/fc.json")

    assert status == 0 and "a_or MAPE90" in printed and "stand in" in printed
    assert "Loss curves" in (out / "report.html").read_text()
    assert command(*arguments)[0] == command("report", out, "--out", tmp_path / "again.html")[0] == 0
    assert locum.open_scorecard(out / "scorecards/fc.json")["model"] == first["model"]


def test_the_steps_work_one_by_one(command, tmp_path):
    data, model, card = tmp_path / "data", tmp_path / "model", tmp_path / "card.json"
    assert "redrawn" in command("generate", "grid14-risk", "--out", data, "--rows", 300, "--seed", 3, "--workers", 1)[1]
    assert command("train", "fc", "--data", data, "--out", model, "--set", "epochs=1", "--set", "layers=[8]")[0] == 0
    assert command("score", model, "--data", data, "--json", card)[0] == 0
    assert list(locum.open_scorecard(card)["splits"]) == ["train", "val", "test", "ood"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run grid14-remedail --out OUT", "Did you mean 'grid14-remedial'"),
        ("run grid14-risk --models dc,lepnet --out OUT", "Did you mean 'leapnet'"),
        ("run grid14-risk --rows 0 --out OUT", "number of rows"),
        ("generate missing.toml --out OUT", "no benchmark file"),
        ("generate grid14-risk --out MINE", "is a file"),
        ("generate grid14-risk --out MINE/below", "mine.txt"),
        ("train fc --data DATA --out OUT --set epoch=3", "did you mean 'epochs'"),
        ("train fc --data DATA --out OUT --set epochs", "key=value"),
        ("train fc --data DATA --out OUT --device gpu0", "device 'gpu0'"),
        ("train dc --data DATA --out OUT --set epochs=3", "epochs"),
        ("score dc --data OUT", "no dataset"),
        ("score nothing --data DATA", "Unknown model"),
        ("score dc --data DATA --json MINE", "not a scorecard"),
        ("score dc --data DATA --splits tset", "Unknown split"),
        ("solve nowhere.m", "no file"),
    ],
)
def test_bad_input_gets_a_message_and_nothing_is_written(command, remedial, tmp_path, arguments, message):
    mine = tmp_path / "mine.txt"
    mine.write_text("mine")
    places = {"OUT": tmp_path / "out", "DATA": remedial.folder, "MINE": mine, "MINE/below": mine / "below"}
    status, printed = command(*(places.get(word, word) for word in arguments.split()))

    assert status == 1 and message in printed
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"


def test_help_lists_every_command_once_under_its_job(command):
    status, printed = command("--help")
    names = [line.split()[0] for line in printed.partition("surrogates:")[2].splitlines() if line.startswith("  ")]

    assert status == 0 and sorted(names) == sorted(own.name for own in app.registered_commands)
    assert printed.index("Study a power grid:") < printed.index("  relieve") < printed.index("Host a competition:")


def test_help_loads_nothing_heavy():
    script = "import sys, locum.cli; print({'torch', 'numba', 'grid2op', 'numpy', 'pydantic'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )


def test_without_torch_the_install_command_is_given(remedial, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from locum.cli import main; main()"
    arguments = "train", "fc", "--data", remedial.folder, "--out", tmp_path
    assert (
        'pip install ".[torch]"'
        in subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True).stderr
    )


def test_a_benchmarks_own_list_leaves_out_models_whose_extra_is_missing(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "torch", None)
    for module in "locum.models.torch.fc", "locum.models.torch.neural":
        monkeypatch.delitem(sys.modules, module, raising=False)
    run = locum.run("grid14-risk", tmp_path, rows=50, settings={"models": ["fc", "dc"]})

    assert list(run.scorecards) == ["dc"] and "Left out: fc" in caplog.text and "[torch]" in caplog.text
