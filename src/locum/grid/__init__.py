"""Power grids: read one, solve it in batches, and benchmark models that stand in for it."""

from typing import TYPE_CHECKING, Any

from locum.grid.flow import Flow, Status

if TYPE_CHECKING:
    from locum.grid.grid import Grid

__all__ = ["Flow", "Status", "read"]


def read(source: Any) -> "Grid":
    """A grid2op environment's name or folder, a MATPOWER file, a pandapower JSON file or a pandapower network."""
    from locum.grid.grid import Grid
    from locum.grid.readers import read_network

    return Grid(read_network(source))
