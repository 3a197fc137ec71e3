"""A meter's series as channels: volts to neutral, watts and vars for each terminal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from locum.errors import LocumError
from locum.identify.measurements.columns import Conventions
from locum.identify.measurements.exports.headings import Heading
from locum.identify.measurements.exports.series import Series
from locum.identify.measurements.exports.timing import Steps
from locum.identify.measurements.faults import FROZEN_RUN
from locum.identify.measurements.readings import TERMINALS

ROOT_3 = 3**0.5
BETWEEN_LINES = ("ab", "bc", "ca", "ll")
LOWEST_LINE_VOLTS, HIGHEST_LOW_VOLTS = 365, 1000  # 347 V is a phase's, and 380 V is between lines
LEVELS = (80, 1e6)  # volts
# What was assumed of a meter, each with its note.
SHARED = "record only their total power, which is shared between their phases"
IMPORT_ONLY = "record no export, so their readings of zero count as gaps"
LINE_TO_LINE = "have voltages between lines, and are taken as balanced"
NO_UNIT = "have voltages with no unit, which are taken as volts"
FROZEN = "have frozen readings, which count as gaps"


@dataclass(frozen=True)
class Terminal:
    """One channel of `Readings`."""

    label: str
    volts: ndarray
    watts: ndarray
    vars: ndarray
    unsigned_watts: bool
    unsigned_vars: bool
    balanced: bool


def sound_voltage(key: Heading, series: Series, tally: Counter[str]) -> Series | None:
    """Voltages far from the meter's level become 0. None for a terminal that is not connected."""
    values = series.values
    live = values[(values > LEVELS[0]) & (values < LEVELS[1]) & ~np.isin(values, (999, 9999, 65535, 99999))]
    if key.unit == "?":
        level = np.nanmedian(live if len(live) else values)
        is_steady = np.nanstd(values) < 0.2 * level  # else it is noise on an open terminal
        if level > HIGHEST_LOW_VOLTS or (not len(live) and is_steady):
            raise LocumError(
                f"The voltages of meter {key.meter} are about {level:.4g}, with no unit. State it in the heading, "
                "as in '[kV]', or with --units vm=kV."
            )
    if not len(live):
        return None
    level = np.median(live[:: max(1, len(live) // 2000)])
    is_off = abs(values / level - 1) > 0.3
    tally["show an outage, or an impossible voltage"] += int(is_off.sum())
    return replace(series, values=np.where(is_off, 0, values))


def labels_of(keys: list[Heading]) -> list[str]:
    """The terminals that a meter's channels will have."""
    voltages = {key.terminal for key in keys if key.quantity == "vm"}
    live = [label for label in TERMINALS if label in (voltages or {key.terminal for key in keys})]
    return live if len(live) > 1 else [""]


class Meter:
    def __init__(self, series: dict[Heading, Series], steps: Steps, conventions: Conventions) -> None:
        self.series, self.steps, self.conventions = series, steps, conventions
        self.assumed: set[str] = set()

    def terminals(self) -> Iterator[Terminal]:
        labels = labels_of(list(self.series))
        voltages = {key.terminal: self._voltage(key) for key in self.series if key.quantity == "vm"}
        lines = [voltages[label] for label in voltages if label in BETWEEN_LINES]
        if len(labels) > 1 and not any(
            self._is_between_lines(volts, labelled=True) for volts in voltages.values() if not lines
        ):
            yield from self._phases(labels, voltages)
            return
        own = [label for label in voltages if label not in BETWEEN_LINES]
        if not voltages:
            volts, balanced = np.full(self.steps.count, np.nan), False
        else:
            volts = np.mean([voltages[label] for label in own] or lines, axis=0)
            balanced = not own or self._is_between_lines(volts, labelled=any(own))
        if balanced:
            self.assumed.add(LINE_TO_LINE)
            volts = volts / ROOT_3
        phases = [label for label in TERMINALS if self._is_loaded(label)]
        kinds = [self._powers(label, volts, 1) for label in phases]
        whole = self._powers("", volts, 3 if balanced else 1)
        if kinds and (whole.unsigned_watts or np.isnan(whole.watts).all()) and not np.isnan(kinds[0].watts).all():
            watts, reactive = (np.sum([getattr(kind, name) for kind in kinds], axis=0) for name in ("watts", "vars"))
            whole = replace(kinds[0], watts=watts, vars=reactive)
        yield self._cleaned(replace(whole, label="", balanced=balanced or len(phases) > 1))

    def _phases(self, labels: list[str], voltages: dict[str, ndarray]) -> Iterator[Terminal]:
        nothing = np.full(self.steps.count, np.nan)
        phases = [self._powers(label, voltages.get(label, nothing), 1) for label in labels]
        total = self._powers("", nothing, 1)
        currents = np.array([abs(self._plain("i", label)) for label in labels])
        shares = np.full(currents.shape, 1 / len(labels))
        np.divide(currents, currents.sum(axis=0), out=shares, where=currents.sum(axis=0) > 0)
        for phase, share in zip(phases, shares, strict=True):
            if np.isnan(phase.watts).all() and np.isfinite(total.watts).any():
                phase = replace(phase, watts=share * total.watts, unsigned_watts=total.unsigned_watts)
                self.assumed.add(SHARED)
            if np.isnan(phase.vars).all() and np.isfinite(total.vars).any():
                phase = replace(phase, vars=share * total.vars, unsigned_vars=total.unsigned_vars)
                self.assumed.add(SHARED)
            yield self._cleaned(phase)

    def _is_loaded(self, label: str) -> bool:
        own = (series for key, series in self.series.items() if key.terminal == label and key.quantity in "pis")
        return any(np.nanmax(abs(series.values), initial=0) > 0 for series in own)

    def _voltage(self, key: Heading) -> ndarray:
        if key.unit == "?":
            self.assumed.add(NO_UNIT)
        series = self.series[key]
        return self.steps.of(key, replace(series, values=np.where(series.values > 0, series.values, np.nan)))

    def _is_between_lines(self, volts: ndarray, labelled: bool) -> bool:
        """By its level. Above low voltage, only the nominal voltage or a phase's label can show otherwise."""
        level = np.nanmedian(volts[:: max(1, len(volts) // 2000)]) if np.isfinite(volts).any() else 0.0
        if self.conventions.base_kv:
            return bool(level > 1e3 * self.conventions.base_kv / ROOT_3**0.5)
        return bool(level > LOWEST_LINE_VOLTS and not (labelled and level > HIGHEST_LOW_VOLTS))

    def _plain(self, quantity: str, label: str) -> ndarray:
        keys = [key for key in self.series if (key.quantity, key.terminal) == (quantity, label)]
        return self.steps.of(keys[0], self.series[keys[0]]) if keys else np.full(self.steps.count, np.nan)

    def _powers(self, label: str, volts: ndarray, phases: int) -> Terminal:
        """From powers where there are any, and else from the current and the power factor."""
        watts, sign = self._net("p", label, 1 if self.conventions.consumption_positive else -1)
        reactive, _ = self._net("q", label, sign)
        if watts is not None and reactive is not None:
            return Terminal(label, volts, watts, reactive, False, False, False)
        current, apparent, factor = self._plain("i", label), self._plain("s", label), abs(self._plain("pf", label))
        if np.isnan(factor).all():
            factor = abs(self._plain("pf", ""))
        if np.isnan(apparent).all():
            apparent = phases * volts * abs(current)
        if np.mean(factor > 2) > np.mean(factor <= 2):
            factor = factor / 100
        factor = np.where(factor <= 1.001, np.minimum(factor, 1), np.nan)
        sine = np.sqrt(1 - factor**2)
        unsigned = watts is None, reactive is None
        if watts is None:
            watts = np.where(apparent == 0, 0, apparent * factor)
            reactive = np.where(apparent == 0, 0, apparent * sine) if reactive is None else reactive
        elif np.isfinite(factor).any():
            reactive = np.where(watts == 0, 0, abs(watts) * sine / np.where(factor > 0, factor, np.nan))
        else:
            reactive = np.sqrt(np.maximum(apparent**2 - watts**2, 0))
        known = [bool(flag and np.isfinite(part).any()) for flag, part in zip(unsigned, (watts, reactive), strict=True)]
        return Terminal(label, volts, watts, reactive, known[0], known[1], False)

    def _net(self, quantity: str, label: str, sign: int) -> tuple[ndarray | None, int]:
        """Import less export, and the sign that a column without a direction has beside it.

        Energies win over powers, which may be snapshots. A bare energy is a consumption.
        """
        keys = [key for key in self.series if (key.quantity, key.terminal) == (quantity, label)]
        keys = [key for key in keys if key.unit == "h"] or keys
        if not keys:
            return None, sign
        plain, exports = [key for key in keys if not key.direction], any(key.direction < 0 for key in keys)
        if plain and not any(key.direction > 0 for key in keys) and not exports:
            sign = 1 if plain[0].unit == "h" else sign
            return sign * self._sum(plain), sign
        imports = [key for key in keys if key.direction > 0]
        if imports and plain and not exports:  # a net reading, beside its positive part
            net = self._sum(plain)
            return net * (1 if np.nansum(net * self._sum(imports)) >= 0 else -1), 1
        taken = self._sum(imports or plain)
        if not exports and quantity == "p" and 0.02 < np.mean(taken == 0) < 0.9 and not (taken < 0).any():
            self.assumed.add(IMPORT_ONLY)
            taken[taken == 0] = np.nan
        if exports and not (imports or not (taken < 0).any()):  # a net reading, beside its negative part
            return taken, 1
        if exports:
            taken[taken < 0] = np.nan  # as -1 stands for none
        return taken - abs(self._sum([key for key in keys if key.direction < 0])), 1

    def _sum(self, keys: list[Heading]) -> ndarray:
        """The total if there is one, and else the sum of the tariffs or quadrants."""
        keys = (
            [key for key in keys if not key.part][:1] or [key for key in keys if not key.part[-2:].isdecimal()] or keys
        )
        return np.sum([np.zeros(self.steps.count), *(self.steps.of(key, self.series[key]) for key in keys)], axis=0)

    def _cleaned(self, terminal: Terminal) -> Terminal:
        """Without powers from an outage, when meters write zeros, nor readings that are frozen."""
        is_void = np.zeros(self.steps.count, bool)
        for key, series in self.series.items():
            if key.quantity == "vm" and terminal.label in ("", key.terminal) and (series.values == 0).any():
                is_void |= self.steps.of(key, replace(series, values=(series.values == 0).astype(float))) > 0
        same = (np.diff(terminal.volts) == 0) & (np.diff(terminal.watts) == 0)
        if same.sum() >= FROZEN_RUN:
            lengths = np.diff(np.flatnonzero(np.r_[True, ~same, True]))
            if lengths.max() >= FROZEN_RUN and np.mean(lengths == 1) > 0.9:
                is_void |= np.repeat(lengths >= FROZEN_RUN, lengths)
                self.assumed.add(FROZEN)
        volts = np.where(is_void, np.nan, terminal.volts)
        if any(series.is_register for series in self.series.values()):  # it catches up in one step
            is_void = is_void | np.r_[False, is_void[:-1]] | np.r_[is_void[1:], False]
        watts, reactive = (np.where(is_void, np.nan, part) for part in (terminal.watts, terminal.vars))
        return replace(terminal, volts=volts, watts=watts, vars=reactive)
