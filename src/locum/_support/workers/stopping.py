"""Let a long job on a worker's thread find out that nobody waits for it any more."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from locum.errors import LocumError

_IS_STOPPED: ContextVar[Callable[[], bool] | None] = ContextVar("is_stopped", default=None)


@contextmanager
def stopped_when(is_stopped: Callable[[], bool]) -> Iterator[None]:
    before = _IS_STOPPED.set(is_stopped)
    try:
        yield
    finally:
        _IS_STOPPED.reset(before)


def check_not_stopped() -> None:
    """Raises if the command that gave this thread its work has ended, or has given up on it."""
    if (is_stopped := _IS_STOPPED.get()) and is_stopped():
        raise LocumError("The work was stopped.")
