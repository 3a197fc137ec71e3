"""Run a contingency study, and rank what it finds."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame

from locum.errors import LocumError
from locum.folders import PathLike
from locum.grid.grid import Grid
from locum.grid.injection_table import InjectionTable
from locum.grid.screening import tables
from locum.grid.screening.batches import COUNTED, Batch, Screener
from locum.grid.screening.contingencies import Contingencies
from locum.grid.screening.outage_lists import Listed
from locum.grid.screening.reduction import Watch, Worst
from locum.progress import progress
from locum.workers import Cluster, working

BATCH_NUMBERS, MOST_CASES = 2**23, 10**11


@dataclass(frozen=True)
class Study:
    grid: Grid
    settings: dict[str, Any]
    counts: dict[str, int]
    overloads: DataFrame  # each line that is ever overloaded, worst first
    voltages: DataFrame  # each bus that is ever beyond a limit
    cases: DataFrame  # one row per contingency and time step, worst first
    violations: DataFrame  # one row per case and element, but for those that the base case has as well
    lines: DataFrame  # every line and bus: the base case, and the worst of the study
    buses: DataFrame

    def save(self, folder: PathLike) -> Path:
        """Write each table as CSV, and a page, whose path is returned."""
        from locum.grid.screening.views import save

        return save(self, folder)


def run_study(
    grid: Grid,
    *,
    n_1: bool = False,
    n_2: bool = False,
    generators: bool = False,
    contingencies: Listed | None = None,
    injections: PathLike | DataFrame | None = None,
    dc: bool = False,
    reactive_limits: bool = False,
    distributed_slack: bool = False,
    most: int = 100_000,
    threads: int | None = None,
    cluster: Cluster = None,
) -> Study:
    network = grid.network
    cases = Contingencies(network, contingencies, n_1 or (generators and not n_2), n_2, generators)
    table = None if injections is None else InjectionTable(injections, network)
    total = cases.count * (len(table.labels) if table else 1)
    if total > MOST_CASES or most < 1:
        raise LocumError(
            f"A study may have {MOST_CASES:,} cases, and must keep at least one; this has {total:,} and keeps {most}."
        )
    settings: dict[str, Any] = {"dc": dc, "reactive_limits": reactive_limits, "distributed_slack": distributed_slack}
    options: dict[str, Any] = settings | {"main_island": True, "threads": threads}
    first = grid.solve(table.inputs(np.zeros(1, int)) if table else {}, **options)
    if table is None and not first.converged[0]:
        raise LocumError(
            f"The base case of {grid.name} {first.diagnosis(0)}. "
            "Check the load and generation there, or try --distributed-slack or --dc."
        )
    lowest, highest = (limit[network.labels.bus] for limit in (network.buses.min_vm_pu, network.buses.max_vm_pu))
    if dc:  # it does not compute voltages
        lowest, highest = np.zeros_like(lowest), np.full_like(highest, np.inf)
    watches = (
        Watch("overload", np.ones(len(grid.line_names)), most),
        Watch("undervoltage", lowest, most),
        Watch("overvoltage", highest, most),
    )
    worst, counts = Worst(most), Counter(dict.fromkeys(COUNTED, 0))
    size = max(64, BATCH_NUMBERS // (len(grid.line_names) + len(grid.bus_ids)))

    def batch(start: int) -> Batch:
        rows = range(start, min(start + size, total))
        steps = np.arange(rows[0] // cases.count, rows[-1] // cases.count + 1)
        return Batch(rows, table.inputs(steps) if table else {}, [watch.known for watch in watches], worst.bar)

    screener = Screener(grid, cases, watches, most, options | {"threads": threads if cluster is None else threads or 1})
    with working(screener, cluster) as screen, progress(f"Solving {grid.name}", total) as advance:
        for found in screen(map(batch, range(0, total, size))):
            for watch, sighting in zip(watches, found.sightings, strict=True):
                watch.add(sighting)
            worst.add(found.cases)
            counts.update(found.counts)
            advance(found.cases.seen)

    names = tables.Names(grid, cases, table.labels if table else None)
    totals = {"cases": total, "contingencies": cases.count - 1, "time_steps": total // cases.count, **counts}
    totals["violations"] = sum(watch.violations.seen for watch in watches)
    lines, buses = tables.lines(names, first, watches[0]), tables.buses(names, first, watches[1], watches[2])
    ranked = (
        tables.overloads(lines),
        tables.voltages(names, first, watches[1:]),
        tables.cases(names, worst),
        tables.violations(names, watches),
    )
    return Study(grid, settings, totals, *ranked, lines, buses)
