"""How several threads share the work on one block of rows.

On the CPU a block has one thread, and all of this compiles to nothing. On a GPU it has several, each of them all or
part of a warp, and `cuda/warps.py` replaces these functions. So split a step's loops with `thread_range` or
`thread_places`, end it with `barrier`, and return the same value to every thread.
"""

from numpy import ndarray

from locum._support.compiled import inline
from locum.grid.solver.simd.arithmetic import Value
from locum.grid.solver.simd.lanes import WIDTH


@inline
def thread_range(count: int) -> range:
    """This thread's share of `range(count)`."""
    return range(count)


@inline
def thread_places(by_bus: ndarray, bus: ndarray) -> range:
    """This thread's share of some units, for `unit_at`. It gets all the units of a bus, and so may add to that bus.

    `by_bus` is the stable order that sorts `bus`.
    """
    return range(len(bus))


@inline
def unit_at(by_bus: ndarray, place: int) -> int:
    return place


@inline
def is_first_thread() -> bool:
    return True


@inline
def barrier() -> None:
    """Wait for all threads, and see what they have stored."""


@inline
def sum_over_threads(value: Value) -> Value:
    """Add up the threads' values, lane by lane. This is also a barrier."""
    return value


@inline
def max_over_threads(value: Value) -> Value:
    """The largest of the threads' values, lane by lane, or NaN if any is. This is also a barrier."""
    return value


@inline
def lane_count() -> int:
    """How many rows a block has."""
    return WIDTH


@inline
def thread_lanes() -> range:
    """The lanes to loop over, in work that is done lane by lane."""
    return range(WIDTH)


@inline
def warp_barrier() -> None:
    """Put this between reading and changing a plain number, which on a GPU each lane does for itself."""
