"""Do one job on many items, on threads or on a Dask cluster. Either way the results come back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any, Protocol, TypeVar

from locum._support.workers.stopping import stopped_when
from locum.errors import missing_extra

Item = TypeVar("Item")
Result = TypeVar("Result")
Cluster = Any  # a scheduler's address or file, a Dask client, or a cluster object such as SLURMCluster
LOOK_AHEAD = 8  # finished tasks that may wait behind a slow one, as a multiple of those that run


class Pool(Protocol):
    def capacity(self) -> int:
        """How many unfinished tasks it should hold now."""

    def submit(self, items: list[Any]) -> Any:
        """A future of the items' results."""

    def collect(self, future: Any) -> list[Any]: ...

    def items_per_task(self) -> int: ...


@contextmanager
def working(
    job: Callable[[Item], Result],
    cluster: Cluster = None,
    *,
    threads: int = 1,
    folder: Path | None = None,
    needs: Any = None,
    alone: bool = False,
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yields a `map` of the job, which draws items only a little ahead. Leaving the block stops the work.

    Args:
        job: On a cluster it is unpickled once in each worker process, which is the time to prepare it.
        cluster: Its workers are checked on entry. Without one, `threads` do the work.
        folder: Where the job writes. The caller has claimed it.
        needs: Anything else that each worker must be able to unpickle.
        alone: Each item is long and has a worker process to itself.
    """
    if cluster is None and threads == 1:
        yield partial(map, job)
        return
    new_pool = _Threads(job, threads) if cluster is None else _on_cluster(cluster, job, folder, needs, alone)
    with new_pool as pool:
        yield partial(_in_order, pool)


def _on_cluster(*arguments: Any) -> AbstractContextManager[Pool]:
    try:
        from locum._support.workers.cluster import cluster_pool
    except ModuleNotFoundError as error:
        raise missing_extra("A cluster", "cluster") from error
    return cluster_pool(*arguments)


def _in_order(pool: Pool, items: Iterable[Any]) -> Iterator[Any]:
    remaining, has_news = iter(items), Event()
    queued: deque[Any] = deque()
    while True:
        has_news.clear()
        capacity, running = pool.capacity(), sum(not future.done() for future in queued)
        for _ in range(min(capacity - running, LOOK_AHEAD * capacity - len(queued))):
            if not (batch := list(islice(remaining, pool.items_per_task()))):
                break
            queued.append(pool.submit(batch))
            queued[-1].add_done_callback(lambda _: has_news.set())
        if not queued:
            return
        if queued[0].done():
            yield from pool.collect(queued.popleft())
        else:
            has_news.wait(1.0)  # more workers may have come


class _Threads(AbstractContextManager["_Threads"]):
    def __init__(self, job: Callable[[Any], Any], threads: int) -> None:
        self._job, self._threads, self._executor = job, threads, ThreadPoolExecutor(threads)
        self._has_ended = Event()

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._executor.shutdown(cancel_futures=True)

    def capacity(self) -> int:
        return 2 * self._threads

    def submit(self, items: list[Any]) -> Any:
        return self._executor.submit(self._work, items)

    def _work(self, items: list[Any]) -> list[Any]:
        with stopped_when(self._has_ended.is_set):
            return list(map(self._job, items))

    def collect(self, future: Any) -> list[Any]:
        return future.result()

    def items_per_task(self) -> int:
        return 1
