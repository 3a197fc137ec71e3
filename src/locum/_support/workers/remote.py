"""The worker's side of a job on a Dask cluster."""

import asyncio
import hashlib
import pickle
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from distributed import get_worker
from threadpoolctl import threadpool_limits

from locum._support.cores import limited_to
from locum._support.folders import writing_under
from locum._support.workers.stopping import stopped_when
from locum.errors import LocumError

PATIENCE_SECONDS = 15  # for tasks to stop. One that takes longer has lost its permit, and writes no more


def _describe_release() -> str:
    """The versions that every worker must share. numpy counts, because its random streams may change."""
    package = Path(str(files("locum")))
    sources = sorted(package.rglob("*.py"), key=lambda path: path.relative_to(package).parts)
    source = hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()[:8]
    return f"locum {version('locum')} (source {source}) with numpy {version('numpy')}"


RELEASE = _describe_release()  # on import: a worker goes on running this source after the files have changed
_PREPARING, _WHOLE_PROCESS = Lock(), Lock()
_running: list[str] = []  # the request of each task in progress
_cancelled: set[str] = set()


class Request(NamedTuple):
    name: str
    release: str
    permit: Path | None  # a file in the folder that the job writes to, which exists while the job may write
    alone: bool
    job: bytes


def release() -> str:
    return RELEASE


async def check(request: Request) -> str | None:
    """Prepare the job, or say what stands in the way. On a thread, so that the worker's heartbeat goes on."""
    try:
        await asyncio.to_thread(_job, request)
    except LocumError as error:
        return str(error)
    return None


def work(task: bytes) -> tuple[list[Any], float]:
    """Some items' results, and the seconds that they took."""
    request, items = pickle.loads(task)
    _running.append(request.name)
    try:
        try:
            job = _job(request)
        except LocumError as error:
            raise LocumError(f"On the worker {get_worker().address}, which joined later: {error}") from None
        with (
            writing_under(request.permit),
            stopped_when(_is_unwanted(request)),
            _whole_process() if request.alone else nullcontext(),
        ):
            start = time.perf_counter()
            results = [job(item) for item in pickle.loads(items) if request.name not in _cancelled]
            return results, time.perf_counter() - start
    finally:
        _running.remove(request.name)


def _is_unwanted(request: Request) -> Callable[[], bool]:
    """A client that is killed cancels nothing, but the scheduler then releases its tasks."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return lambda: request.name in _cancelled or task is None or task.state == "cancelled"


async def cancel(name: str) -> None:
    _cancelled.add(name)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while name in _running and time.monotonic() < deadline:
        await asyncio.sleep(0.01)


def _job(request: Request) -> Callable[[Any], Any]:
    with _PREPARING:
        return _prepared(request)


@lru_cache(4)  # a cluster may serve several commands at once
def _prepared(request: Request) -> Callable[[Any], Any]:
    if request.release != RELEASE:
        raise LocumError(f"it runs {RELEASE}, not {request.release}. Install the same there, and start it again.")
    if request.permit:
        _check_storage(request.permit)
    try:
        return pickle.loads(zlib.decompress(request.job))[0]
    except LocumError as error:
        raise LocumError(
            f"{error} (Each worker needs the same packages, devices and files, at the same paths.)"
        ) from error
    except Exception as error:  # a model's file may raise anything
        raise LocumError(
            f"the job cannot be loaded ({type(error).__name__}: {error}). Give it the same packages and files."
        ) from error


def _check_storage(permit: Path) -> None:
    try:
        permit.read_bytes()
    except OSError as error:
        raise LocumError(
            f"it cannot see {permit.parent} ({error.strerror}). "
            "Give a folder on storage that every machine mounts at the same path."
        ) from error
    try:
        tempfile.TemporaryFile(dir=permit.parent, prefix=permit.name).close()
    except OSError as error:
        raise LocumError(f"it cannot write to {permit.parent} ({error.strerror}). Give another folder.") from error


@contextmanager
def _whole_process() -> Iterator[None]:
    """Give one task all the worker's threads, so that a model and the solver that it is timed against get the same."""
    threads = get_worker().state.nthreads
    with _WHOLE_PROCESS, limited_to(threads), threadpool_limits(threads):
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
        yield
