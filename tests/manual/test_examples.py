"""Each page's examples run in order, at a small size, beside the files that they take the reader to have."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual.pages import PAGES, blocks, commands_in
from metered import export
from plates import write_cases
from tyre.wheels import as_file, ring

import locum
from locum.identify.paper.replication.sources import matpower_case

# Signatures, measurements that take minutes, and examples that need a cluster or a card. Their commands are parsed.
NOT_RUN = {"docs/api.md", "docs/figures.md", "docs/cluster.md", "docs/gpu.md", "docs/outside-solver.md"}
SMALLER = {
    r"--rows \d{3,}": "",
    r"--sizes [\d,]+": "--sizes 50,100",
    r"--(seeds|trials) \d+": r"--\1 1",
    r"seconds([ =])\d+": r"seconds\g<1>0.1",
    r"--device cuda": "",
    r"(identify-study --out \S+).*": r"\1 --systems damper --methods auto --sweeps none --folds 1",
    r"(locum run tyre-rolling)": r"\1 --set system.mesh=tread_coarse",
    r"(locum run tyre.*)": r"\1 --models pod",
    r"(locum run data\b.*)": r"\1 --models mean",
    r"data/models/auto": "data/models/mean",
    r"(locum run (?!tyre)(?!.*--models).*)": r"\1 --models dc",
    r"(show-tyre .*\.(gif|pvd))": r"\1 --rows 2",
    r"--row \d+": "--row 1",
    r"(grid14\S+) grid(36|118)\S+": r"\1",
    r"grid36-": "grid14-",
    r"entries/\*": "entries/first",
}
LIPS_BENCHMARK = """[Benchmark1]
env_name = "l2rpn_case14_sandbox"
attr_x = ("prod_p", "prod_v", "load_p", "load_q")
attr_tau = ("line_status", "topo_vect")
attr_y = ("a_or", "a_ex")
"""


@pytest.fixture(scope="module")
def readers_files(datasets):
    """How to make each file, which is done only for a page that names it."""
    data = datasets("grid14-remedial", 200)

    def predictions(path):
        (path / "test").mkdir(parents=True)
        np.save(path / "test/amps.npy", data["test"]["a_or"])

    def loads(path):
        grid = locum.grid.read("my_grid.m")
        levels = np.linspace(0.8, 1, 400)[:, None]
        pd.DataFrame(levels * grid.base["load_p"], columns=grid.load_names).to_csv(path, index=False)

    def entries(path):
        shutil.make_archive(str(path / "first"), "zip", locum.write_starter("kit/model.py").parent)

    return {
        "data": lambda path: shutil.copytree(data.folder, path),
        "LIPS_FOLDER": lambda path: locum.export(datasets("grid14-risk", 200), path, to="lips"),
        "my_grid.m": lambda path: shutil.copy(matpower_case("case14"), path),
        "loads.csv": loads,
        "cases.csv": lambda path: write_cases(path.parent, 12),
        "designs.csv": lambda path: shutil.copy("cases.csv", path),
        "entries": entries,
        "scorecards": lambda path: locum.score("mean", data, json=path / "mean.json"),
        "fc.json": lambda path: locum.score("mean", data, json=path),
        "predictions": predictions,
        "l2rpn_case14_sandbox.ini": lambda path: path.write_text(LIPS_BENCHMARK),
        "tf_fc.ini": lambda path: path.write_text("[CONFIG1]\nlayers = (8,)\nepochs = 1"),
        "measurements.csv": lambda path: locum.identify.example_feeder().to_csv(path, index=False),
        "readings.csv": lambda path: export().to_csv(path, index=False),
        "my-tyre.msh": lambda path: as_file(ring(inner=200, outer=316), path),
    }


def shrunk(script):
    script = re.sub(r" +#.*", "", script)
    for pattern, replacement in SMALLER.items():
        script = re.sub(pattern, replacement, script)
    for arguments in commands_in(script):
        if arguments[0] in ("run", "generate", "codabench", "study") and "data" not in arguments[:3]:
            arguments += ["--rows", "12" if "tyre" in arguments[1] else "200"]
        yield arguments


@pytest.mark.parametrize("page", [page for page in PAGES if page not in NOT_RUN and blocks(page)])
def test_the_examples_of_a_page_run(page, readers_files, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def provide(text):
        for name, write in readers_files.items():
            if re.search(rf'(?<!--out)[ "]{re.escape(name)}[\s":/]', f"{text} ") and not Path(name).exists():
                write(Path(name))

    for language, text in blocks(page):
        if saved_as := re.match(r"# (\S+\.(py|toml))\n", text):
            provide(text)
            Path(saved_as[1]).write_text(text)
        elif language == "toml":
            assert tomllib.loads(text)
        elif language == "python":
            provide(" ".join(re.findall(r'"[^"]*"', text)))
            exec(text, {"__name__": "example"})
            assert not re.search(r"\bnan\b", capsys.readouterr().out)
        elif language == "sh" and "pip install ./" not in text:
            for arguments in shrunk(text):
                provide(" ".join(arguments))
                status, printed = command(*arguments)
                assert status == 0, f"{arguments}\n{printed}"
