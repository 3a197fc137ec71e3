import os
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import locum
from locum.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads spin against each other on a busy machine
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Reference material that is not part of the project. Tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("no reference material beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCUM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def grids():
    """`grids(name)` reads each grid once."""
    return cache(locum.grid.read)


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """`datasets(benchmark, rows)` generates each dataset once. Copy one before changing it."""
    return cache(lambda name, rows=1000: locum.generate(name, tmp_path_factory.mktemp("data") / name, rows=rows))


@pytest.fixture(scope="session")
def remedial(datasets):
    return datasets("grid14-remedial", 3000)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line, and returns its exit status and everything that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["locum", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "200")
        with pytest.raises(SystemExit) as stop:
            main()
        printed, code = "".join(capsys.readouterr()), stop.value.code
        return (1, printed + code) if isinstance(code, str) else (code, printed)

    return run
