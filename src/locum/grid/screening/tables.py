"""A study's findings as tables, under the user's own names and ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from pandas import DataFrame, concat

from locum.grid.flow import Flow
from locum.grid.grid import Grid
from locum.grid.screening.contingencies import Contingencies
from locum.grid.screening.reduction import RowSummary, Watch, Worst


class Names(NamedTuple):
    grid: Grid
    cases: Contingencies
    steps: list[str] | None

    def of_rows(self, rows: ndarray, prefix: str = "") -> dict[str, Any]:
        step, case = np.divmod(rows, self.cases.count)
        distinct, which = np.unique(case, return_inverse=True)
        labels = {f"{prefix}contingency": np.array(self.cases.labels(distinct), object)[which]}
        return labels | ({f"{prefix}step": np.array(self.steps, object)[step]} if self.steps else {})


def _rounded(values: ndarray, digits: int, scale: float = 1.0) -> ndarray:
    return np.round(scale * values.astype(float), digits)


def _percent(values: ndarray) -> ndarray:
    return _rounded(values, 3, 100)


def has_limit(grid: Grid) -> ndarray:
    lines = grid.network.lines
    return np.isfinite(lines.limit_a_or) | np.isfinite(lines.limit_a_ex) | np.isfinite(lines.limit_mva)


def lines(names: Names, base: Flow, watch: Watch) -> DataFrame:
    grid, own = names.grid, names.grid.network.lines
    ids, limited = np.array(grid.network.outline()["bus_ids"], object), np.where(has_limit(grid), 1.0, np.nan)
    flows = {
        f"{name}_{end}_{unit}": base[f"{name}_{end}"][0]
        for name, unit in (("p", "mw"), ("q", "mvar"), ("a", "amperes"))
        for end in ("or", "ex")
    }
    return DataFrame(
        {
            "line": grid.line_names,
            "from_bus": ids[own.origin],
            "to_bus": ids[own.end],
            "in_service": own.closed,
            **flows,
        }
        | {"base_percent": _percent(base["loading"][0] * limited), "worst_percent": _percent(watch.peak * limited)}
        | names.of_rows(watch.peak_row)
        | {"cases": watch.count}
    )


def buses(names: Names, base: Flow, low: Watch, high: Watch) -> DataFrame:
    identity = {"bus": names.grid.bus_ids, "name": names.grid.bus_names}
    worst = {"lowest_pu": _rounded(low.peak, 6), "highest_pu": _rounded(high.peak, 6)}
    return DataFrame(identity | {"vm_pu": base["vm_pu"][0], "va_deg": base["va_deg"][0]} | worst)


def overloads(every_line: DataFrame) -> DataFrame:
    columns = [
        name for name in ("line", "worst_percent", "base_percent", "contingency", "step", "cases") if name in every_line
    ]
    return every_line.loc[every_line["cases"] > 0, columns].sort_values(
        "worst_percent", ascending=False, kind="stable", ignore_index=True
    )


def voltages(names: Names, base: Flow, watches: Sequence[Watch]) -> DataFrame:
    parts = []
    for watch in watches:
        bus = np.flatnonzero(watch.count)
        levels = {"worst_pu": watch.peak[bus], "limit_pu": watch.limit[bus], "base_pu": base["vm_pu"][0, bus]}
        identity = {"bus": names.grid.bus_ids[bus], "name": names.grid.bus_names[bus]}
        parts.append(
            DataFrame(
                identity
                | {k: _rounded(v, 6) for k, v in levels.items()}
                | names.of_rows(watch.peak_row[bus])
                | {"cases": watch.count[bus]}
            )
        )
    table = concat(parts, ignore_index=True)
    return table.iloc[np.argsort(-abs(table["worst_pu"] - table["limit_pu"]).to_numpy(), kind="stable")].reset_index(
        drop=True
    )


def case_record(flow: Flow, loading: RowSummary, low: RowSummary, high: RowSummary) -> dict[str, ndarray]:
    return {
        "diverged": flow.diverged,
        "is_cut": ~flow.diverged & flow.is_cut,
        "worst_bus": flow.worst_bus,
        "lost_load_mw": flow.lost_load_mw,
        "loading": loading.extreme,
        "line": loading.element,
        "overloads": loading.violations,
        "new_overloads": loading.new,
        "lowest": low.extreme,
        "highest": high.extreme,
        "voltage_violations": low.violations + high.violations,
    }


def cases(names: Names, worst: Worst) -> DataFrame:
    own = worst.ranked()
    is_rated = own["loading"] > 0
    return DataFrame(
        names.of_rows(own["row"])
        | {
            "status": np.select([own["diverged"], own["is_cut"]], ["diverged", "islanded"], "converged"),
            "worst_bus": np.where(own["worst_bus"] >= 0, own["worst_bus"].astype(str), ""),
            "lost_load_mw": _rounded(own["lost_load_mw"], 6),
            "worst_percent": np.where(is_rated, _percent(own["loading"]), np.nan),
            "worst_line": np.where(is_rated, names.grid.line_names[own["line"]], ""),
            "overloads": own["overloads"],
            "new_overloads": own["new_overloads"],
            "lowest_pu": _rounded(own["lowest"], 6),
            "highest_pu": _rounded(own["highest"], 6),
            "voltage_violations": own["voltage_violations"],
        }
    )


def violations(names: Names, watches: Sequence[Watch]) -> DataFrame:
    parts = []
    for watch in watches:
        own, is_line = watch.violations.ranked(), watch.kind == "overload"
        elements = names.grid.line_names if is_line else names.grid.bus_ids.astype(str)
        levels = {"value": own["value"], "limit": watch.limit[own["element"]], "base_value": own["before"]}
        shown = {name: _percent(values) if is_line else _rounded(values, 6) for name, values in levels.items()}
        parts.append(
            DataFrame(
                names.of_rows(own["row"])
                | {"kind": watch.kind, "element": elements[own["element"]], **shown, "unit": "%" if is_line else "pu"}
            )
        )
    return concat(parts, ignore_index=True)
