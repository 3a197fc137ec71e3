"""Compare a filtered study with the exact one: what it misses in 500 hours, and how much faster it does a year.

    python benchmarks/screening.py GRID --keep FOLDER [--load 0.7 1.0] [--every N] [--only hours|year]

The exact study of the 500 hours takes minutes, so it is kept in FOLDER. `--every N` takes only every Nth outage, and
keeps that much fewer cases. Times are CPU seconds on one thread.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy import ndarray

import locum
from locum.grid.grid import Grid
from locum.grid.injections.table import InjectionTable
from locum.grid.screening.controls import Controls
from locum.grid.screening.outage_lists import BASE_CASE
from locum.grid.screening.outages import LINE, Outages
from locum.grid.screening.surrogate.study import FilteredStudy
from locum.grid.screening.tally import Tally
from locum.grid.screening.watches import WORSE_LOADING

YEAR, HOURS, MOST, ALL_THAT_MATTER = 8760, 500, 100_000, 700_000
REGIONS, DC_MARGIN = 8, 0.05


def year(grid: Grid, lowest: float, highest: float) -> pd.DataFrame:
    """Loads follow the seasons and the day, with 2% of noise by region and 5% each. Each generator has 10% of noise."""
    rng, loads, units = np.random.default_rng(0), grid.network.loads, grid.network.generators
    hour, count = np.arange(YEAR), len(loads.names)
    shape = 0.5 + 0.25 * np.cos(2 * np.pi * hour / YEAR) - 0.25 * np.cos(2 * np.pi * hour / 24)
    regions = 1 + 0.02 * rng.standard_normal((YEAR, REGIONS))[:, np.arange(count) * REGIONS // count]
    factor = (lowest + (highest - lowest) * shape)[:, None] * regions * (1 + 0.05 * rng.standard_normal((YEAR, count)))
    load_p = loads.p_mw * loads.connected * factor
    follows = units.running & (units.kind == "generator") & (units.p_mw > 0)
    prod_p = units.p_mw * follows * (1 + 0.1 * rng.standard_normal((YEAR, len(follows))))
    total = units.p_mw @ follows + load_p.sum(axis=1) - loads.p_mw @ loads.connected
    prod_p = np.minimum(prod_p * (total / prod_p.sum(axis=1))[:, None], np.maximum(units.max_p_mw, units.p_mw))
    columns = [f"load_p:{name}" for name in loads.names[loads.connected]]
    columns += [f"prod_p:{name}" for name in units.names[follows]]
    return pd.DataFrame(np.hstack([load_p[:, loads.connected], prod_p[:, follows]]), columns=columns)


def exact_study(grid: Grid, names: list[str], table: pd.DataFrame, file: Path) -> tuple[float, dict, dict]:
    """Its seconds, counts and tables. It lists every violating case, so the making of its tables is not timed."""
    if not file.exists():
        make_tables, ended = Tally.tables, []

        def tables(*arguments: Any) -> Any:
            ended.append(time.process_time())
            return make_tables(*arguments)

        with patch.object(Tally, "tables", tables):
            start = time.process_time()
            study = locum.grid.screen(grid, contingencies=names, injections=table, threads=1, most=ALL_THAT_MATTER)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps((ended[0] - start, study.counts, study.columns)))
    return pickle.loads(file.read_bytes())


def violating(cases: pd.DataFrame, names: list[str], table: pd.DataFrame) -> tuple[ndarray, ndarray]:
    """Shaped (steps, outages): the cases with any new violation or no solution, and those with a new overload."""
    cases = cases[cases.contingency != BASE_CASE]
    at = table.index.astype(str).get_indexer(cases.step), pd.Index(names).get_indexer(cases.contingency)
    is_violating, is_overloaded = np.zeros((2, len(table), len(names)), bool)
    is_overloaded[at] = cases.new_overloads > 0
    is_violating[at] = cases.reason.str.contains(" pu|no solution|unserved")
    return is_violating | is_overloaded, is_overloaded


def filtered_study(grid: Grid, names: list[str], table: pd.DataFrame, most: int) -> tuple[Any, ndarray]:
    """With the cases that it cleared without a solve."""
    count, is_cleared = FilteredStudy.count_unsolved, np.zeros((len(table), 1 + len(names)), bool)

    def counting(study: FilteredStudy, bands: Any) -> Any:
        for rows, outlook in study.outlooks(bands, "Comparing"):
            is_cleared.flat[rows[outlook.is_cleared]] = True
        is_cleared[study.ledger.is_solved] = False
        return count(study, bands)

    with patch.object(FilteredStudy, "count_unsolved", counting):
        study = locum.grid.screen(grid, contingencies=names, injections=table, threads=1, most=most, surrogate=True)
    return study, is_cleared[:, 1:]


def dc_filter(grid: Grid, names: list[str], table: pd.DataFrame) -> ndarray:
    """The cases that outage distribution factors flag, from the intact grid's AC flows. All islanding ones are."""
    flow = grid.solve(
        InjectionTable(table, grid.network).inputs(np.arange(len(table))), **Controls().fitted(grid).options()
    )
    loading, power = flow["loading"], flow["p_or"] + 1j * flow["q_or"]
    per_mva = np.nanmedian(loading / abs(power).clip(1e-6), axis=0)
    limit, is_flagged = np.where(loading > 1, loading + WORSE_LOADING, 1), np.ones((len(table), len(names)), bool)
    place = pd.Index(grid.line_names).get_indexer(names)
    for case, factors in zip(
        np.flatnonzero(place >= 0), grid.lodf(outages=grid.line_names[place[place >= 0]]).T, strict=True
    ):
        if np.isfinite(factors).all():
            moved = np.flatnonzero(abs(factors) > 1e-3)
            after = power[:, moved] + flow["p_or"][:, place[case], None] * factors[moved]
            rise = per_mva[moved] * (abs(after) - abs(power[:, moved]))
            is_flagged[:, case] = (loading[:, moved] + rise + np.minimum(abs(rise), DC_MARGIN) > limit[:, moved]).any(
                axis=1
            )
    return is_flagged


def compare_tables(exact: dict, study: Any) -> None:
    for name, keys, columns in (
        ("overloads", ["line"], ["worst_percent"]),
        ("voltages", ["bus", "kind"], ["worst_pu"]),
        ("lines", ["line"], ["worst_percent"]),
        ("buses", ["bus"], ["lowest_pu", "highest_pu"]),
        ("time_steps", ["step"], ["worst_percent", "lowest_pu", "highest_pu", "cases_at_risk"]),
    ):
        both = pd.DataFrame(exact[name]).merge(getattr(study, name), on=keys, how="outer", indicator="side")
        gaps = ", ".join(f"{own} {abs(both[f'{own}_x'] - both[f'{own}_y']).max():.2g}" for own in columns)
        print(f"  {name}: {len(both)} rows, {(both.side != 'both').sum()} in one study only; off by up to: {gaps}")
        if name in ("overloads", "voltages"):
            error = abs(both.cases_x - both.cases_y).sum() / both.cases_x.sum()
            print(f"    counts of cases are off by {error:.3%} in all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("grid")
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--load", type=float, nargs=2, default=(0.7, 1.0))
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--only", choices=("hours", "year"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", locum.errors.LocumWarning)
    grid = locum.grid.read(given.grid)
    outages, table, most = Outages(grid.network), year(grid, *given.load), MOST // given.every
    names = [outages.names[outage] for outage in outages.each([LINE])[:: given.every]]
    hours = table.iloc[np.arange(HOURS) * YEAR // HOURS]
    locum.grid.screen(grid, contingencies=names[:10], injections=hours[:150], surrogate=True)  # compiles
    file = given.keep / f"{grid.name}-{given.load[0]}-{given.load[1]}-{given.every}.pickle"
    seconds, counts, tables = exact_study(grid, names, hours, file)
    print(f"{grid.name}, {len(names)} outages: {HOURS} exact hours take {seconds:.0f} s")

    if given.only != "year":
        # The same share of the cases is kept as in a year, so that as few of them are solved for the tables' sake.
        study, is_cleared = filtered_study(grid, names, hours, most * HOURS // YEAR)
        is_violating, is_overloaded = violating(pd.DataFrame(tables["cases"]), names, hours)
        print(
            f"  {study.surrogate}\n  missed {(is_violating & is_cleared).sum()} of {is_violating.sum()} violating cases"
        )
        print(
            "  counts that differ:",
            {name: (own, study.counts[name]) for name, own in counts.items() if own != study.counts[name]},
        )
        compare_tables(tables, study)
        is_flagged = dc_filter(grid, names, hours)
        print(
            f"  DC filter: flags {is_flagged.mean():.1%}, and misses {(is_violating & ~is_flagged).sum()} violating "
            f"cases, of which {(is_overloaded & ~is_flagged).sum()} of the {is_overloaded.sum()} with a new overload"
        )
    if given.only != "hours":
        start = time.process_time()
        study = locum.grid.screen(grid, contingencies=names, injections=table, threads=1, most=most, surrogate=True)
        spent, exact = time.process_time() - start, seconds * YEAR / HOURS
        print(f"  A year: {spent:.0f} s against {exact:.0f} s, {exact / spent:.1f} times as fast")
        assert study.surrogate
        print(f"  {study.surrogate.solved / study.counts['cases']:.2%} solved: {study.surrogate}")


if __name__ == "__main__":
    main()
