"""A small program that runs one command, and ends it and all that it started as soon as locum is gone.

Usage: python -I -S guard.py PROGRAM ARGUMENT...

Standard input is a pipe from locum, which closes however locum ends, even by `kill -9`. The command's output goes to
standard error. Standard output gets its exit status, its seconds and its CPU seconds. This file is started for every
step of every run, so it imports only what loads at once.
"""

# ruff: noqa: PTH123, PTH208

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`, which doubles the time to start
import _thread
import ctypes
import os
import sys
import time

IS_LINUX = sys.platform == "linux"
SET_PARENT_DEATH_SIGNAL, SET_CHILD_SUBREAPER = 1, 36  # options of Linux's prctl
CANNOT_START = 127


def main(command: list[str]) -> None:
    if IS_LINUX:  # a descendant that leaves its session and its parent then becomes our child, and can be found
        ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    began = time.perf_counter()
    child = os.fork()
    if not child:
        _become(command)
    _signal.signal(_signal.SIGTERM, lambda *_: _kill(child))
    _thread.start_new_thread(_kill_once_alone, (child,))
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - began
    _kill(-child)
    while IS_LINUX and _has_children():
        for orphan in _children():
            _kill(orphan)
        time.sleep(0.001)
    os.write(1, b"%d %f %f" % (os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime))


def _become(command: list[str]) -> None:
    try:
        os.setsid()
        if IS_LINUX:  # in case the guard itself is killed
            ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, _signal.SIGKILL, 0, 0, 0)
        for ignored_by_python in _signal.SIGPIPE, _signal.SIGXFSZ:
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]} cannot be started: {error.strerror}\n"))
    finally:
        os._exit(CANNOT_START)


def _kill_once_alone(child: int) -> None:
    os.read(0, 1)
    _kill(child)


def _kill(process: int) -> None:
    """A negative number names a group of processes."""
    try:  # noqa: SIM105
        os.kill(process, _signal.SIGKILL)
    except OSError:
        pass


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):  # it has ended meanwhile
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


if __name__ == "__main__":
    main(sys.argv[1:])
