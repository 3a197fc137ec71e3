"""Power grids: read one, solve it in batches, screen it for overloads, and benchmark models that stand in for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from locum.grid.flow import Flow, Status

if TYPE_CHECKING:
    from locum.folders import PathLike
    from locum.grid.grid import Grid
    from locum.grid.screening.study import Study

__all__ = ["Flow", "Status", "read", "screen", "write_benchmark"]


def read(source: Any) -> "Grid":
    """A grid2op environment's name or folder, a MATPOWER file, a pandapower JSON file or a pandapower network."""
    from locum.grid.grid import Grid
    from locum.grid.readers import read_network

    return source if isinstance(source, Grid) else Grid(read_network(source))


def screen(grid: Any, **options: Any) -> "Study":
    """Solve the base case and some contingencies, and rank the overloads and voltage violations.

    Args:
        grid: A `Grid`, or anything that `read` takes.
        n_1, n_2: Try every outage of one line, or of two.
        generators: Count generators among those outages.
        contingencies: A file with one case a row, or a list whose items are names or lists of names.
        injections: A file or data frame with one time step a row; every case is solved at each.
        dc, reactive_limits, distributed_slack, threads: As for `Grid.solve`.
        cluster: A Dask scheduler's address or a `Client`, whose workers solve the cases, each task on one thread.
        most: The number of cases, and of violations of each kind, that are kept.
    """
    from locum.grid.screening.study import run_study

    return run_study(read(grid), **options)


def write_benchmark(grid: "PathLike", out: "PathLike", series: "PathLike | None" = None) -> Path:
    """Write a commented benchmark file for a grid, optionally on your own series of injections."""
    from locum.grid import new_benchmark

    return new_benchmark.write_benchmark(grid, out, series)
