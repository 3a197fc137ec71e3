"""Run a contingency study, and rank what it finds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from pandas import DataFrame

from locum.errors import LocumError
from locum.folders import PathLike
from locum.grid.flow import Flow
from locum.grid.grid import Grid
from locum.grid.injection_table import InjectionTable
from locum.grid.screening import tables
from locum.grid.screening.contingencies import Contingencies, Listed
from locum.grid.screening.reduction import Watch, Worst
from locum.progress import progress

BATCH_NUMBERS, MOST_CASES = 2**23, 10**11
VOLTAGE_WEIGHT = 10  # in ranking cases, 0.01 pu beyond a limit counts as 10% of overload
DIVERGED_SEVERITY = 1e9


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

    def solve(steps: ndarray, outages: dict[str, ndarray], **options: Any) -> Flow:
        inputs = table.inputs(steps[:1] if steps[0] == steps[-1] else steps) if table else {}
        return grid.solve(inputs | outages, **settings, main_island=True, threads=threads, **options)

    first = solve(np.zeros(1, int), {})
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
    worst, counts = Worst(most), dict.fromkeys(("diverged", "islanded", "overloaded", "beyond_voltage_limits"), 0)
    size, wanted = (
        max(64, BATCH_NUMBERS // (len(grid.line_names) + len(grid.bus_ids))),
        {"outputs": ("loading", "vm_pu"), "dtype": np.float32},
    )
    with progress(f"Solving {grid.name}", total) as advance:
        for start in range(0, total, size):
            rows = np.arange(start, min(start + size, total))
            step, case = np.divmod(rows, cases.count)
            flow = solve(step, cases.inputs(case), **wanted)
            base = flow if cases.count == 1 else solve(np.unique(step), {}, **wanted)
            found = [
                watch.add(flow[name], rows, base[name], step - step[0], case == 0)
                for watch, name in zip(watches, ("loading", "vm_pu", "vm_pu"), strict=True)
            ]
            record = tables.case_record(flow, *found)
            severity = np.maximum(found[0].severity, VOLTAGE_WEIGHT * np.maximum(found[1].severity, found[2].severity))
            lost_share = abs(flow.lost_load_mw) / max(abs(grid.base["load_p"]).sum(), 1e-9)
            worst.add(np.where(flow.diverged, DIVERGED_SEVERITY, severity + lost_share), row=rows, **record)
            totals = flow.diverged, record["is_cut"], found[0].new, found[1].new + found[2].new
            for name, flags in zip(counts, totals, strict=True):
                counts[name] += int(np.count_nonzero(flags))
            advance(len(rows))

    names = tables.Names(grid, cases, table.labels if table else None)
    counts = {"cases": total, "contingencies": cases.count - 1, "time_steps": total // cases.count, **counts}
    counts["violations"] = sum(watch.violations.seen for watch in watches)
    lines, buses = tables.lines(names, first, watches[0]), tables.buses(names, first, watches[1], watches[2])
    ranked = (
        tables.overloads(lines),
        tables.voltages(names, first, watches[1:]),
        tables.cases(names, worst),
        tables.violations(names, watches),
    )
    return Study(grid, settings, counts, *ranked, lines, buses)
