import subprocess

import pytest

from locum.command.process import Ending


@pytest.fixture
def unguarded(monkeypatch):
    """Start commands directly. The guard costs several times as much as the toy solver, and has tests of its own."""

    def execute(command, folder, environment, log, seconds):
        with log.open("ab") as printed:
            ended = subprocess.run(command, cwd=folder, env=environment, stdout=printed, stderr=printed, check=False)
        return Ending(ended.returncode, 0.5, 0.125)

    monkeypatch.setattr("locum.command.cases.execute", execute)
