"""What identification found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy import ndarray

from locum._support.folders import PathLike
from locum.errors import LocumError, listed
from locum.identify.feeder.to_network import feeder_network
from locum.identify.laws.algebra import stacked, unstacked
from locum.identify.laws.bases import Library
from locum.identify.laws.estimate import TRUST, Estimate, Finding, Wiring
from locum.identify.measurements import Conventions, channel_values
from locum.identify.measurements.columns import Channel
from locum.identify.measurements.reading import TO_NEUTRAL
from locum.identify.what_if import RecoveredFeeder, WhatIf, what_if

if TYPE_CHECKING:
    from locum.grid.grid import Grid
    from locum.grid.network import Network

_MARKS = ("?", "~", "")  # after a coefficient in an equation, for each level of TRUST


@dataclass(frozen=True, repr=False)
class Identification:
    """The law y = A·φ(x) + constant. For a grid, x is the voltage phasors and y the injected currents.

    A notebook shows it as the drawn network, with what could not be determined.

    Attributes:
        method: The one that was used.
        reason: Why it was chosen.
        inputs: The nodes whose x is metered, in the order of the matrix's terms.
        outputs: The nodes whose y is metered, in the order of its rows.
        bases: The functions in φ, such as `x` and `cos(x)`.
        rows_used: How many of the `rows_read` were free of faults.
    """

    method: str
    reason: str
    inputs: list[str]
    outputs: list[str]
    bases: list[str]
    units: dict[str, str]
    conventions: Conventions
    rows_used: int
    rows_read: int
    estimate: Estimate
    mean_terms: ndarray
    mean_outputs: ndarray
    reference: int | None = None  # the input that drifting angles were measured from

    def __repr__(self) -> str:
        return f"<Identification by {self.method}: {self.tally()}>"

    def _repr_html_(self) -> str:
        return str(resolve_name("locum.identify.views.page:notebook_cell")(self))

    @property
    def matrix(self) -> ndarray:
        """A, shaped (outputs, terms)."""
        return self.estimate.coefficients

    @property
    def is_grid(self) -> bool:
        """Whether the measurements were phasors, so that the coefficients are complex admittances."""
        return np.iscomplexobj(self.matrix)

    @property
    def findings(self) -> list[Finding]:
        """What cannot be determined, why, and what would help."""
        return self.estimate.findings

    @property
    def notes(self) -> list[str]:
        """Which rows and sensors were left out, and how well the model fits."""
        return self.estimate.notes

    @cached_property
    def library(self) -> Library:
        """φ. Its `terms` name the columns of `matrix`."""
        return Library(self.bases, self.inputs)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """One row for each entry of A that is not zero: y at `from_node` holds `coefficient` times x at `to_node`."""
        at = rows, terms = np.nonzero(self.matrix)
        table = {"from_node": np.array(self.outputs)[rows], "to_node": np.array(self.inputs)[self.library.nodes[terms]]}
        if not self.library.is_linear:
            table["basis"] = np.array([term.basis for term in self.library.terms])[terms]
        table["coefficient"] = self.matrix[at].real
        if self.is_grid:
            table["coefficient_imag"] = self.matrix[at].imag
        trust = np.array(TRUST)[self.estimate.trust[at]]
        return pd.DataFrame(table | {"std_error": self.estimate.std_error[at], "trust": trust})

    @cached_property
    def lines(self) -> pd.DataFrame:
        """A feeder's lines, with `r`, `x` and `trust`. Hidden junctions are named J1, J2 and so on."""
        wiring = self.wiring
        names = np.array(wiring.bus_names(self.inputs))
        table = {"from_bus": names[wiring.ends[:, 0]], "to_bus": names[wiring.ends[:, 1]]}
        table |= {"r": wiring.impedance.real, "x": wiring.impedance.imag, "std_error": wiring.std_error}
        if kv := self.conventions.base_kv:
            ohms = wiring.impedance * kv**2 / self.mw_per_unit
            table |= {"r_ohm": ohms.real, "x_ohm": ohms.imag}
        table["trust"] = np.array(TRUST)[wiring.trust]
        if wiring.radial and wiring.ends[0, 0] == wiring.substation:
            below: list[list[int]] = [[bus] if bus < len(self.inputs) else [] for bus in range(len(names))]
            for above, bus in wiring.ends[::-1]:
                below[above] += below[bus]
            table["metered_buses_below"] = np.array([" ".join(names[sorted(below[bus])]) for bus in wiring.ends[:, 1]])
        return pd.DataFrame(table)

    def tally(self) -> str:
        """How many coefficients have each label, in words."""
        counts = Counter(self.estimate.trust[self.matrix != 0].tolist())
        labels = ", ".join(f"{counts[level]:,} {TRUST[level]}" for level in (2, 1, 0) if counts[level])
        return f"{counts.total():,} coefficients" + (f" ({labels})" if labels else "")

    def equations(self, most_terms: int = 30) -> list[str]:
        """One for each output. A `~` marks a conditional coefficient, and a `?` an unreliable one."""
        wiring, equations = self.estimate.wiring, []
        constants = self.mean_outputs - self.matrix @ self.mean_terms
        if wiring is not None:
            constants = wiring.current[np.isin(self.inputs, self.outputs)] - self.matrix @ wiring.voltage
        least = self.estimate.least_constant
        if least is None:
            least = 1e-3 * abs(self.matrix * self.mean_terms).max(axis=1)
        for node, values, trust, constant, smallest in zip(
            self.outputs, self.matrix, self.estimate.trust, constants, least, strict=True
        ):
            present = np.flatnonzero(values)
            shown = np.sort(present[np.argsort(-abs(values[present]))[:most_terms]])
            parts = [f"{_signed(values[k])}{_MARKS[trust[k]]} {self._term(k)}" for k in shown]
            if len(present) > len(shown):
                parts.append(f"+ {len(present) - len(shown):,} smaller terms")
            if abs(constant) > smallest or not parts:
                parts.append(_signed(constant, 3))
            right = " ".join(parts)
            sign = "-" if right.startswith("-") else ""
            equations.append(f"{self._left_side(node)} = {sign}{right[2:]}")
        return equations

    def _left_side(self, node: str) -> str:
        return f"{'I' if self.is_grid else 'y'}_{node}"

    def _term(self, column: int) -> str:
        """What a column of the matrix multiplies, as an equation writes it."""
        if not self.library.is_linear:
            return _factor(self.library.terms[column].name)
        state = "V" if self.is_grid else "x"
        return f"{state}_{self.inputs[column]}"

    def predict(self, x: Any) -> ndarray:
        """The outputs, shaped (rows, outputs). Hidden nodes count as far as the metered inputs reveal them.

        `x` is an array with a column for each of `inputs`, or a table or file laid out like the measurements.
        A grid takes voltage phasors and returns injected currents.
        """
        states = self._states(x) if isinstance(x, pd.DataFrame | dict | str | Path) else np.asarray(x)
        if states.ndim not in (1, 2) or states.shape[-1] != len(self.inputs) or states.dtype.kind not in "fiubc":
            raise LocumError(
                f"x must be numbers shaped (rows, {len(self.inputs)}), not {states.shape}. Follow `inputs`."
            )
        rows = np.atleast_2d(states).astype(np.result_type(states, self.matrix))
        drift = 1 if self.reference is None else np.exp(1j * np.angle(rows[:, [self.reference]]))
        terms = self.library(rows / drift)
        perceptron = self.estimate.perceptron
        if perceptron is not None:
            y = unstacked(perceptron(stacked(terms))) if self.is_grid else perceptron(terms)
        else:
            slopes = self.matrix if self.estimate.predictor is None else self.estimate.predictor
            y = self.mean_outputs + (terms - self.mean_terms) @ slopes.T
        return (y * drift).reshape(*states.shape[:-1], -1)

    def _states(self, source: Any) -> ndarray:
        channels, system, _, blocks = channel_values(source, None, self.conventions, strict=False)
        values = np.concatenate([block for block, _ in blocks])
        column = {str(channel).casefold(): k for k, channel in enumerate(channels)}
        wanted = [f"{quantity}_{node}" for quantity in (("vm", "va") if self.is_grid else "x") for node in self.inputs]
        if absent := [name for name in wanted if name.casefold() not in column]:
            raise LocumError(f"A prediction needs the columns {listed(absent)}. Add them.")
        self._require_same_units(system, channels)
        states = values[:, [column[name.casefold()] for name in wanted]]
        if not self.is_grid:
            return states
        size, angle = np.split(states, 2, axis=1)
        return size * np.exp(1j * angle) * (3**0.5 if self.units.get("voltages") == TO_NEUTRAL else 1)

    def _require_same_units(self, system: str, channels: list[Channel]) -> None:
        given = {"system": system} | {str(channel): channel.unit for channel in channels if channel.unit}
        if changed := [name for name in self.units.keys() & given.keys() if given[name] != self.units[name]]:
            raise LocumError(f"The units differ from those of the measurements ({listed(changed)}). Use the same ones.")

    def what_if(
        self,
        load: Mapping[Any, complex] | None = None,
        generation: Mapping[Any, complex] | None = None,
        scale: float = 1.0,
    ) -> WhatIf:
        """A feeder's voltages and flows before and after a change, by AC power flow.

        Args:
            load: MW to add at metered buses, such as `{"44": 0.5}`. An imaginary part is Mvar, as in `0.5 + 0.1j`.
            generation: Likewise, for new solar panels or other generators.
            scale: Multiplies the feeder's mean loads, both before and after: 0.3 for a quiet noon, 1.6 for a peak.
        """
        in_kv = self.units.get("system") == "SI" or self.conventions.base_kv is not None
        feeder = RecoveredFeeder(self.wiring, self.inputs, self.grid(), self.mw_per_unit, in_kv, self.findings)
        return what_if(feeder, load or {}, generation or {}, scale)

    def network(self) -> "Network":
        """A feeder's buses, lines and mean loads, as plain tables."""
        per_unit = self.units.get("system") == "pu"
        return feeder_network(self.wiring, self.inputs, per_unit, self.conventions.base_kv, self.mw_per_unit)

    def grid(self) -> "Grid":
        """A feeder that can be solved. Each metered bus has the loads `load_<bus>` and `unmetered_<bus>`."""
        from locum.grid.grid import Grid

        return Grid(self.network())

    def draw(self) -> Any:
        """The recovered network, as a matplotlib figure."""
        return resolve_name("locum.identify.views.drawing:draw_network")(self)

    def save(self, folder: PathLike) -> Path:
        """Write the tables, the page and, for a feeder, a MATPOWER case. `load` reads the result back."""
        return Path(resolve_name("locum.identify.storage:save")(self, folder))

    @property
    def wiring(self) -> Wiring:
        """A feeder's lines, as arrays."""
        if self.estimate.wiring is None:
            raise LocumError(f"Only a load-driven feeder has lines, and this result is by {self.method}. Use `matrix`.")
        return self.estimate.wiring

    @property
    def mw_per_unit(self) -> float:
        """The MW that a voltage times a current of 1 stands for."""
        return 1.0 if self.units.get("system") == "SI" else self.conventions.base_mva


def _signed(value: complex, digits: int = 4) -> str:
    sign, size = ("-", -value) if value.real < 0 else ("+", value)
    return (
        f"{sign} ({size.real:.{digits}g}{size.imag:+.{digits}g}j)"
        if np.iscomplexobj(value)
        else f"{sign} {size:.{digits}g}"
    )


def _factor(term: str) -> str:
    """Put a term in brackets, if it is a sum."""
    depth = np.cumsum([(character == "(") - (character == ")") for character in term])
    return f"({term})" if any(c in "+-" and not d for c, d in zip(term, depth, strict=True)) else term
