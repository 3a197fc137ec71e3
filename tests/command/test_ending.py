"""How commands are started, and that no solver outlives locum, however that ends."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from command.toy import SOLVER, calls, generate, write_toy

import locum
from locum.command.process import execute

# It leaves one child in its group, and on Linux one that has left both its session and its parent.
LINGERING = f"""
sleep 600 & echo $! >> "$PIDS"
({"setsid" if sys.platform == "linux" else ""} sleep 600 & echo $! >> "$PIDS")
echo $$ >> "$PIDS"; sleep 600
"""


@pytest.fixture
def pids(tmp_path, monkeypatch):
    """A function that lists the processes of the lingering solver."""
    monkeypatch.setenv("PIDS", str(file := tmp_path / "pids"))
    return lambda: [int(line) for line in file.read_text().split()] if file.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def have_ended(pids):
    return not any(map(psutil.pid_exists, pids))


def test_a_solver_that_returns_or_passes_its_time_limit_leaves_no_process(tmp_path, pids):
    returning = LINGERING.replace("; sleep 600\n", "; exit 4")

    assert execute(["sh", "-c", returning], tmp_path, os.environ, tmp_path / "log", 60).status == 4
    assert len(pids()) == 3
    assert execute(["sh", "-c", LINGERING], tmp_path, os.environ, tmp_path / "log", 0.5).status is None
    wait_for(lambda: have_ended(pids()))


def test_a_slow_run_is_made_again_only_with_more_time(tmp_path):
    script = f"[ -e {tmp_path}/once ] || {{ touch {tmp_path}/once; sleep 600; }}\n{SOLVER}"
    write_toy(tmp_path, script, splits={"train": 1, "val": 1, "test": 1}, solver__seconds=2)
    for _ in range(2):
        with pytest.warns(locum.LocumWarning, match="because it passed the time limit"):
            generate(tmp_path)

    assert generate(tmp_path, settings={"solver.seconds": 60}).manifest.splits["train"].rejected == {}


def test_values_are_arguments_and_the_dataset_holds_the_digits_that_the_solver_read(tmp_path):
    words = ["a; touch shell-ran", "$(touch shell-ran) `touch shell-ran`"]
    script = 'printf "%s\\n" "$3" >> "$CALLS"; echo "sum =" $1; echo done'
    run = ["sh", "@here@/solve.sh", "@x:5@", "@y@", "@word@"]
    write_toy(tmp_path, script, parameters__word=words, solver__run=run)
    train = generate(tmp_path)["train"]

    assert (train["total"] == train["x"]).all()
    assert set(calls(tmp_path)) == set(words) and not list(tmp_path.rglob("shell-ran"))


def test_kill_9_loses_only_the_run_in_flight_and_leaves_nothing_running(tmp_path, pids):
    write_toy(tmp_path, f'if [ ! -e "$PIDS" ] && [ "$(cat "$CALLS" | wc -l)" -eq 3 ]; then {LINGERING} fi\n{SOLVER}')
    arguments = ["generate", tmp_path / "toy.toml", "--out", tmp_path / "data", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "locum", *arguments], start_new_session=True) as process:
        try:
            wait_for(lambda: len(pids()) == 3 or process.poll() is not None)
            assert not have_ended(pids())
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: have_ended(pids()))

    assert generate(tmp_path)["train"].rows == 4
    assert len(calls(tmp_path)) == len(set(calls(tmp_path))) == 6


def test_a_cluster_makes_the_same_rows_and_ends_its_solvers_when_the_client_is_gone(tmp_path, pids):
    distributed = pytest.importorskip("distributed")
    toy = write_toy(tmp_path)
    options = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "processes": False,
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options, host="127.0.0.1", scheduler_kwargs={"dashboard": False}) as cluster:
        there = locum.generate(toy, tmp_path / "there", cluster=cluster)
        assert (there["train"]["total"] == generate(tmp_path)["train"]["total"]).all()

        write_toy(tmp_path, LINGERING)
        with ThreadPoolExecutor(1) as pool, distributed.Client(cluster, set_as_default=False) as client:
            work = pool.submit(locum.generate, toy, tmp_path / "there", cluster=client)
            wait_for(lambda: len(pids()) == 3 or work.done())
            client.close()
            wait_for(lambda: have_ended(pids()))
            assert isinstance(work.exception(), locum.LocumError)
