"""A feeder that was recovered from smart meters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from locum._support.folders import PathLike
from locum.errors import LocumError
from locum.identify.laws.estimate import CONDITIONAL, LINE_TOLERANCE, TRUST, UNRELIABLE, Finding
from locum.identify.meters.answers import HostingCapacity, VoltageStudy
from locum.identify.meters.checks import HeldOut
from locum.identify.meters.circuit import Channels, Lines, parents
from locum.identify.meters.uncertainty import Z95, Uncertainty

METHOD = "smart-meters"


@dataclass(frozen=True)
class Meters:
    """What was learned of each channel."""

    names: ndarray
    is_total: ndarray  # it stands for three equal phases
    is_sound: ndarray  # nothing speaks against its values
    phase_is_sure: ndarray
    gain: ndarray  # the share by which its voltage reads too high
    clock_s: ndarray  # how fast its clock is
    volt_error: ndarray  # of its corrected voltage


@dataclass(frozen=True)
class History:
    times: ndarray
    volts: ndarray  # (time, channel), corrected for gains, noise and gaps
    power: ndarray  # (time, channel), VA on one phase
    unmetered: ndarray  # (channel,) constant VA that stands for unmetered load and the cables' charging


def stamp(time: np.datetime64) -> str:
    return f"{pd.Timestamp(time):%Y-%m-%d %H:%M}"


def labels(is_trusted: ndarray) -> ndarray:
    return np.where(is_trusted, TRUST[CONDITIONAL], TRUST[UNRELIABLE])


def is_close(value: ndarray, error: ndarray) -> ndarray:
    """Whether a value's 95% interval lies within what its label promises."""
    return Z95 * error < LINE_TOLERANCE * abs(value)


@dataclass(frozen=True, repr=False)
class MeteredFeeder:
    """A feeder that was recovered from smart meters: its phases, lines and verdict, and studies on it.

    Attributes:
        held_out: How well it predicted the voltages of the last fifth of the time, before it was fitted on those.
        objection: Why the model is rejected, or None.
        switched: The times at which the feeder changed. The model is of its state since the last one.
        notes: What was corrected or assumed.
        findings: What cannot be determined, why, and what would help.
    """

    customers: list[str]
    channels: Channels
    letters: str
    details: Meters
    tree: Lines
    uncertainty: Uncertainty
    history: History
    level: float  # the usual voltage, from phase to neutral
    sees_busbar: bool
    has_known_scale: bool
    held_out: HeldOut
    objection: str | None
    switched: list[str]
    rows_used: int
    notes: list[str]
    findings: list[Finding]

    method = METHOD

    @property
    def verdict(self) -> str:
        """`accepted` or `rejected`. A rejected model answers no what-if, and is not exported."""
        return "accepted" if self.objection is None else "rejected"

    @property
    def upstream(self) -> tuple[complex, complex]:
        """The own and the mutual impedance behind the busbar, in ohms."""
        r, x, mutual_r, mutual_x = self.uncertainty.values[:, -1]
        return complex(r, x), complex(mutual_r, mutual_x)

    @cached_property
    def meters(self) -> pd.DataFrame:
        """For each customer's channel: its phase and path impedance, with errors and labels, and its meter's errors."""
        channels, details = self.channels, self.details
        own = np.flatnonzero(~channels.is_head)
        table: dict[str, Any] = {"meter": details.names[own], "phase": "", "phase_trust": ""}
        if channels.wires == 3:
            table |= {"phase": np.array(list(self.letters))[channels.phase[own]]}
            table |= {"phase_trust": labels(details.phase_is_sure[own])}
        one_amp = np.eye(len(channels.phase))[own]
        is_sound = details.is_sound[own] & details.phase_is_sure[own] & self.has_known_scale
        for part, amps in (("r", one_amp + 0j), ("x", 1j * one_amp)):
            ohms, error = self.uncertainty.of_drops(channels, own, amps, upstream=not self.sees_busbar)
            table |= {f"path_{part}_ohm": ohms, f"path_{part}_error_ohm": error}
            table["trust" if part == "r" else "path_x_trust"] = labels(is_sound & is_close(ohms, error))
        table |= {"voltage_gain_percent": 100 * details.gain[own], "clock_error_s": details.clock_s[own] + 0.0}
        return pd.DataFrame(table | {"customer": np.array(self.customers)[channels.customer[own]]})

    @cached_property
    def bus_names(self) -> list[str]:
        """Of the far end of each line, and last of the busbar."""
        taken = {name.casefold() for name in self.customers}
        prefix, busbar = "J", "busbar"
        while any(name.startswith(prefix.casefold()) for name in taken):
            prefix += "J"
        while busbar in taken:
            busbar += "_"
        joints = len(self.tree.own) - len(self.customers)
        return [*self.customers, *(f"{prefix}{k + 1}" for k in range(joints)), busbar]

    @cached_property
    def lines(self) -> pd.DataFrame:
        """The tree, from the busbar outwards. Each customer has a line of its own, which may have no length."""
        tree, names = self.tree, np.array(self.bus_names)
        error = self.uncertainty.of_lines(len(tree.own))
        is_sound = self.details.is_sound & self.details.phase_is_sure & self.has_known_scale
        is_sound = (self.channels.fed_by(tree.feeds) <= is_sound).all(axis=1)
        table = {"from_bus": names[parents(tree.feeds)], "to_bus": names[:-1], "customers": tree.feeds.sum(axis=1)}
        table |= {
            "r_ohm": tree.own.real,
            "r_error_ohm": error,
            "trust": labels(is_sound & is_close(tree.own.real, 2 * error)),
        }
        table["x_ohm"] = tree.own.imag
        if self.channels.wires == 3:
            table |= {"mutual_r_ohm": tree.mutual.real, "mutual_x_ohm": tree.mutual.imag}
        return pd.DataFrame(table).sort_values("customers", ascending=False, kind="stable", ignore_index=True)

    def what_if(
        self,
        load: Mapping[Any, complex] | None = None,
        generation: Mapping[Any, complex] | None = None,
        scale: float = 1.0,
        *,
        profile: Any = None,
    ) -> VoltageStudy:
        """The voltage at every customer, over all recorded hours, with new loads and generators.

        Args:
            load, generation: MW by meter, such as `{"m12": 0.005}`; with Mvar, `0.005 + 0.001j`. A three-phase meter's
                name shares it among the phases, and `m12_a` puts it on one terminal.
            scale: Multiplies the recorded powers, both before and after.
            profile: The share of the new power that flows at each time: `"solar"` for the shape of the feeder's own
                exports, or one number for each recorded time. By default, all of it flows at all times.
        """
        return self._study("what_if:what_if")(self, load or {}, generation or {}, scale, profile)

    def hosting_capacity(
        self, *, load: bool = False, limit_percent: float = 10, nominal_v: float | None = None, profile: Any = None
    ) -> HostingCapacity:
        """The kW that each customer alone can add before any customer's voltage reaches a limit, at any recorded time.

        Args:
            load: Add load, down to the lower limit. By default, add generation, up to the upper one.
            limit_percent: How far from the nominal voltage the limit lies.
            nominal_v: From phase to neutral. By default, the standard voltage nearest to the busbar's.
            profile: As for `what_if`.
        """
        return self._study("hosting:hosting_capacity")(self, load, limit_percent, nominal_v, profile)

    def power_grid_model(self) -> dict[str, ndarray]:
        """The feeder with its mean loads, as the input of a `power_grid_model.PowerGridModel`.

        Node k is `bus_names[k]`, and the last node is the source. There are three sets of loads, each in
        the order of `meters`: the metered ones, the unmetered ones, and the cables' charging.
        """
        return self._study("export:power_grid_model_input")(self)

    def opendss(self) -> str:
        """The feeder with its mean loads, as an OpenDSS script."""
        return self._study("export:opendss_script")(self)

    def _study(self, name: str) -> Any:
        if self.objection is not None:
            raise LocumError(
                f"This model was rejected, so it gives no answers: {self.objection}. {self.findings[0].remedy}"
            )
        return resolve_name(f"locum.identify.meters.{name}")

    def save(self, folder: PathLike) -> Path:
        """Write the tables, the page, and what `load` reads."""
        return resolve_name("locum.identify.storage:save")(self, folder)

    def __repr__(self) -> str:
        return resolve_name("locum.identify.views.meters:summary")(self)

    def _repr_html_(self) -> str:
        return resolve_name("locum.identify.views.meters:notebook_cell")(self)
