"""Run one command under a time limit, with no shell, so that nothing of it outlives locum."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from locum._support.workers.stopping import check_not_stopped
from locum.errors import LocumError

GUARD = Path(__file__).with_name("guard.py")
WATCH_SECONDS = 0.1


class Ending(NamedTuple):
    status: int | None  # negative for a signal, and None if it passed the time limit
    seconds: float
    cpu_seconds: float


def execute(command: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path, seconds: float) -> Ending:
    """Run the command in `folder`, and append all that it prints to `log`."""
    if os.name != "posix":
        raise LocumError("Running an outside solver needs Linux or macOS. On Windows, use WSL.")
    began = time.monotonic()
    with (
        log.open("ab") as printed,
        subprocess.Popen(  # leaving this block closes the guard's input, and waits until it has ended the command
            [sys.executable, "-I", "-S", str(GUARD), *command],
            cwd=folder,
            env={**environment, "PWD": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=printed,
            start_new_session=True,  # a signal to locum's whole group must not reach the guard
        ) as guard,
        selectors.DefaultSelector() as selector,
    ):
        assert guard.stdout is not None and guard.stdin is not None
        selector.register(guard.stdout, selectors.EVENT_READ)
        try:
            while not selector.select(min(WATCH_SECONDS, seconds)):
                check_not_stopped()
                if time.monotonic() - began > seconds:
                    return Ending(None, seconds, 0.0)
        finally:
            guard.stdin.close()
            report = guard.stdout.read().split()
    if not report:  # the guard was killed, and the command with it
        return Ending(-signal.SIGKILL, time.monotonic() - began, 0.0)
    return Ending(int(report[0]), float(report[1]), float(report[2]))
