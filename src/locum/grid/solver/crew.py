"""How the members of a crew share the work on one block of rows.

On a processor the crew is one thread, and all of this compiles to nothing. On a card each member is a warp, and
`grid/cuda/warps.py` replaces these functions. A step ends with the crew met, and returns the same to every member.
"""

from locum.compiled import inline
from locum.grid.solver.arithmetic import Value
from locum.grid.solver.lanes import WIDTH


@inline
def mine(count: int) -> range:
    """This member's share of `range(count)`."""
    return range(count)


@inline
def owns(item: int) -> bool:
    """True for one member only, which may therefore add to the item."""
    return True


@inline
def leads() -> bool:
    return True


@inline
def meet() -> None:
    """Wait for all members, and see what they have stored."""


@inline
def crew_sum(value: Value) -> Value:
    """The members meet, and add up their values lane by lane."""
    return value


@inline
def crew_max(value: Value) -> Value:
    """The same for the largest, which is NaN if any is."""
    return value


@inline
def my_lanes() -> range:
    """For work that is done lane by lane."""
    return range(WIDTH)


@inline
def keep_step() -> None:
    """Goes between reading and changing a plain number, which on a card each lane does for itself."""
