"""Predict what new loads and generators would do to a recovered feeder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from locum._support.pages.html import render
from locum.errors import LocumError, unknown
from locum.identify.laws.estimate import CONDITIONAL, EVERY_LINE, LINE_TOLERANCE, TRUST, UNRELIABLE, Finding, Wiring
from locum.identify.measurements.columns import node_name

if TYPE_CHECKING:
    from locum.grid.grid import Grid

MOST_SHOWN = 12  # rows of each table
INTERVAL = 1.96  # standard errors on either side, for 95%
DOUBTFUL = 0.2  # a standard error above this share of the change


@dataclass(frozen=True, repr=False)
class WhatIf:
    """A feeder before and after a change. It prints, and shows in a notebook, as its largest changes.

    Attributes:
        buses: For each metered bus, the voltage `before` and `after`, in `voltage_unit`, the `change_percent`, its
            `std_error_percent`, which covers bias as well as noise, its 95% interval from `low_percent` to
            `high_percent`, and its `trust`: `conditional` promises the change to within 10%.
        lines: For each line, the apparent power `before_mva` and `after_mva`, and if the voltage in kV is known,
            the current `before_a` and `after_a`.
        voltage_unit: `kV` or `pu`.
    """

    buses: pd.DataFrame
    lines: pd.DataFrame
    voltage_unit: str

    @property
    def headline(self) -> str:
        """The largest change in voltage and its 95% interval, in a sentence."""
        bus = self.buses.loc[self.buses["change_percent"].abs().idxmax()]
        change, error = bus["change_percent"], bus["std_error_percent"]
        margin = f" ± {INTERVAL * error:.2g}%" if error > 0 else ""
        sentence = (
            f"The voltage changes most at bus {bus['bus']}: from {bus['before']:.5g} to {bus['after']:.5g} "
            f"{self.voltage_unit}, by {change:+.4g}%{margin} ({bus['trust']})."
        )
        if error > DOUBTFUL * abs(change):
            sentence += " The measurements are too noisy to rely on this."
        return sentence

    def __repr__(self) -> str:
        tables = (table.to_string(index=False, float_format="{:.5g}".format) for table in self._largest())
        return "\n\n".join([self.headline, *tables])

    def _repr_html_(self) -> str:
        template = Path(__file__).parent / "views" / "templates" / "what_if_cell.html"
        return render(template, headline=self.headline, tables=self._largest(), most=MOST_SHOWN)

    def _largest(self) -> list[pd.DataFrame]:
        changes = self.buses["change_percent"], self.lines["after_mva"] - self.lines["before_mva"]
        return [
            table.loc[change.abs().nlargest(MOST_SHOWN).index]
            for table, change in zip((self.buses, self.lines), changes, strict=True)
        ]


class RecoveredFeeder(NamedTuple):
    """What a prediction needs from an identification."""

    wiring: Wiring
    metered: list[str]  # the names of the metered buses, which come first in `wiring` and `grid`
    grid: "Grid"
    mw_per_unit: float
    in_kv: bool  # whether the voltage is known in kV, and not only per unit
    findings: list[Finding]


def what_if(
    feeder: RecoveredFeeder, load: Mapping[Any, complex], generation: Mapping[Any, complex], scale: float
) -> WhatIf:
    wiring, grid, count = feeder.wiring, feeder.grid, len(feeder.metered)
    if rejection := next((finding for finding in feeder.findings if finding.what == EVERY_LINE), None):
        raise LocumError(f"This feeder's model is rejected, so it gives no answer: {rejection.why}. {rejection.remedy}")
    if not 0 <= scale < np.inf:
        raise LocumError(f"The scale of the loads is {scale}. Give 0 or more, such as 1.5 for half as much again.")
    added = _by_bus(feeder.metered, load) - _by_bus(feeder.metered, generation)
    demand = np.tile(scale * (grid.base["load_p"] + 1j * grid.base["load_q"]), (2, 1))
    demand[1, : count - 1] += np.delete(added, wiring.substation)
    flow = grid.solve(load_p=demand.real, load_q=demand.imag)
    if not flow.converged.all():
        raise LocumError(
            f"The feeder has no steady state {'with this change' if flow.converged[0] else 'at this scale'}. "
            f"Powers are in MW, and its mean supply is {grid.base['prod_p'][0]:.3g} MW. Try less."
        )
    before, after = flow["vm_pu"][:, :count] * grid.network.buses.kv[0]
    # The error of the path that two buses share is taken as the geometric mean of those of their own paths.
    root = np.sqrt(wiring.path_error) if wiring.path_error is not None else np.full(count, np.nan)
    error = root * (root @ abs(added / feeder.mw_per_unit / wiring.voltage)) / abs(wiring.voltage)
    buses: dict[str, Any] = {"bus": feeder.metered, "before": before, "after": after}
    change, error = 100 * (after / before - 1), 100 * error
    buses |= {"change_percent": change, "std_error_percent": error}
    buses |= {"low_percent": change - INTERVAL * error, "high_percent": change + INTERVAL * error}
    buses["trust"] = np.where(3 * error <= LINE_TOLERANCE * abs(change) + 1e-12, TRUST[CONDITIONAL], TRUST[UNRELIABLE])
    ends = np.array(wiring.bus_names(feeder.metered))[wiring.ends]
    lines = pd.DataFrame({"from_bus": ends[:, 0], "to_bus": ends[:, 1]})
    lines[["before_mva", "after_mva"]] = np.hypot(flow["p_or"], flow["q_or"]).T
    if feeder.in_kv:
        lines[["before_a", "after_a"]] = flow["a_or"].T
    return WhatIf(pd.DataFrame(buses), lines, "kV" if feeder.in_kv else "pu")


def _by_bus(metered: list[str], powers: Mapping[Any, complex]) -> ndarray:
    if not isinstance(powers, Mapping):
        raise LocumError(f"Give the powers by bus, such as {{{metered[-1]!r}: 0.5}}; not {powers!r:.40}.")
    place = {name.casefold(): k for k, name in enumerate(metered)}
    total = np.zeros(len(place), complex)
    for bus, power in powers.items():
        name = node_name(bus).casefold()
        if name not in place:
            raise unknown("metered bus", node_name(bus), metered)
        if not isinstance(power, int | float | complex | np.number) or not np.isfinite(power):
            raise LocumError(f"The power at bus {bus} is {power!r}. Give MW, such as 0.5, or with Mvar 0.5+0.1j.")
        total[place[name]] += power
    return total
