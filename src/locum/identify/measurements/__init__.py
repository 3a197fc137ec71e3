"""Measurements from a file, a data frame or arrays, checked and cleaned."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.identify.measurements.columns import LINEAR, PHASOR, Channel, Conventions, channel_of, natural_order
from locum.identify.measurements.faults import Faults, find_faults
from locum.identify.measurements.layout import chronological, moments_in_time, wide_tables
from locum.identify.measurements.spool import MEMORY_BYTES, Spool
from locum.spreadsheet import numbers

__all__ = ["Conventions", "Measurements", "channel_values", "read_measurements"]

MOST_NODES = 5000
SAMPLE_CELLS = 1 << 22


@dataclass
class Measurements:
    """Inputs x and outputs y. For a grid they are voltage phasors and injected currents."""

    inputs: list[str]  # nodes
    outputs: list[str]
    phasors: bool
    units: dict[str, str]  # of each x and y column; for a grid, {"system": "pu" or "SI"}
    rows_read: int
    notes: list[str]
    _spool: Spool = field(repr=False)
    _columns: dict[str, ndarray] = field(repr=False)  # of the spool, by quantity
    _used: ndarray = field(repr=False)  # (rows read,) bool

    @property
    def rows(self) -> int:
        return int(self._used.sum())

    @cached_property
    def own_input(self) -> ndarray:
        """For each output, the input at the same node, or -1."""
        position = {node: k for k, node in enumerate(self.inputs)}
        return np.array([position.get(node, -1) for node in self.outputs], int)

    def blocks(self) -> Iterator[tuple[ndarray, ndarray]]:
        for rows, block in self._spool.blocks(_block_rows(self._spool)):
            if not (used := self._used[rows]).any():
                continue
            block = block if used.all() else block[used]
            part = {quantity: block.take(columns, axis=1) for quantity, columns in self._columns.items()}
            if self.phasors:
                voltage = part["vm"] * np.exp(1j * part["va"])
                yield voltage, ((part["p"] + 1j * part["q"]) / voltage.take(self.own_input, axis=1)).conj()
            else:
                yield part["x"], part["y"]

    @cached_property
    def sample(self) -> tuple[ndarray, ndarray]:
        """The first rows, enough for tests of the data's character. Of most files, that is all."""
        return self.first(max(2 * len(self.inputs) + 100, min(50_000, SAMPLE_CELLS // len(self.inputs))))

    @cached_property
    def means(self) -> list[ndarray]:
        """Of x, and of y."""
        totals = np.sum([np.hstack([x.sum(axis=0), y.sum(axis=0)]) for x, y in self.blocks()], axis=0)
        return np.split(totals / self.rows, [len(self.inputs)])

    def first(self, rows: int) -> tuple[ndarray, ndarray]:
        taken = []
        for x, y in self.blocks():
            taken.append((x[:rows], y[:rows]))
            if (rows := rows - len(x)) <= 0:
                break
        return np.concatenate([x for x, _ in taken]), np.concatenate([y for _, y in taken])


def channel_values(
    source: Any, outputs: Any, conventions: Conventions, strict: bool = True
) -> tuple[list[Channel], str, list[str], Iterator[tuple[ndarray, Any]]]:
    """The channels in natural order, their system of units, the other columns, and blocks of values with times."""
    tables = wide_tables(source, outputs, conventions)
    first = next(tables)
    place = first.attrs.get("source", "The table")
    found = {name: channel for name in first.columns if (channel := channel_of(name))}
    if not found:
        raise LocumError(
            f"{place} has no columns such as x_1 and y_1, or vm_1, va_1, p_1 and q_1; it has {listed(first.columns)}. "
            "Rename them, or give a column map."
        )
    quantities = {channel.quantity for channel in found.values()}
    if {"x", "y"} <= quantities and {"vm", "p"} <= quantities:
        raise LocumError(f"{place} has both x and y columns and a grid's columns. Keep one kind.")
    kind = LINEAR if {"x", "y"} <= quantities or quantities <= {"x", "y"} else PHASOR
    names = [name for name, channel in found.items() if channel.quantity in kind]
    names.sort(key=lambda name: (kind.index(found[name].quantity), natural_order(found[name].node)))
    spelling: dict[str, str] = {}
    channels = [
        Channel(c.quantity, spelling.setdefault(c.node.casefold(), c.node), c.unit)
        for c in map(found.__getitem__, names)
    ]
    if len(spelling) > MOST_NODES:
        raise LocumError(f"{place} has {len(spelling):,} nodes, and the limit is {MOST_NODES:,}. Split the network.")
    if (twins := pd.Index(map(str, channels)).duplicated(keep=False)).any():
        raise LocumError(f"{place}: the columns {listed(np.array(names)[twins])} name the same channel. Keep one.")
    channels = conventions.with_units(channels, strict)
    factors, system = conventions.factors(channels)

    def values(table: pd.DataFrame) -> ndarray:
        if all(dtype.kind in "fiu" for dtype in table.dtypes[names]):
            block = table[names].to_numpy(float, na_value=np.nan) * factors
            block[np.isinf(block)] = np.nan
            return block
        return np.column_stack([numbers(table, name, gaps=True) for name in names]) * factors

    times = moments_in_time(first)
    others = [
        str(n) for n in first.columns.difference(names, sort=False) if not conventions.recognises(n) or n in found
    ]
    timed = times is not None
    return (
        channels,
        system,
        others,
        ((values(t), moments_in_time(t) if timed else None) for t in chain([first], tables)),
    )


def read_measurements(source: Any, outputs: Any = None, conventions: Conventions | None = None) -> Measurements:
    channels, system, others, blocks = channel_values(source, outputs, conventions or Conventions())
    phasors = channels[0].quantity in PHASOR
    if absent := [q for q in (PHASOR if phasors else LINEAR) if q not in {channel.quantity for channel in channels}]:
        needs = "a voltage's size and angle, and both powers" if phasors else "inputs x and outputs y"
        raise LocumError(f"The measurements have no {listed(f'{q}_' for q in absent)} columns. locum needs {needs}.")
    notes = [f"These columns are not used: {listed(others)}."] if others else []
    spool = _in_order(blocks, notes)
    pa.default_memory_pool().release_unused()  # a wide file leaves gigabytes there
    quantity = np.array([channel.quantity for channel in channels])
    faults = find_faults(spool, _block_rows(spool), quantity == "vm", np.isin(quantity, ("p", "q")))
    kept = _working(channels, faults, notes)
    used = faults.complete(kept)
    _note_rows(channels, faults, kept, used, notes)

    columns = {q: kept[quantity[kept] == q] for q in (PHASOR if phasors else LINEAR)}
    inputs, targets = ([channels[k].node for k in columns[q]] for q in (("vm", "p") if phasors else LINEAR))
    if not inputs or not targets:
        raise LocumError(f"No working {'output' if inputs else 'input'} is left. {' '.join(notes)} Check the meters.")
    units = {"system": system} if phasors else {str(channels[k]): channels[k].unit for k in kept if channels[k].unit}
    return Measurements(inputs, targets, phasors, units, len(spool), notes, spool, columns, used)


def _block_rows(spool: Spool) -> int:
    return 8 * max(128, (1 << 18) // spool.width)  # whole bytes of flags


def _in_order(blocks: Iterator[tuple[ndarray, Any]], notes: list[str]) -> Spool:
    spool, times = Spool(), []
    for values, moments in blocks:
        if len(values):
            spool.append(values)
            times.append(moments)
    if not len(spool):
        raise LocumError("The measurements have no rows. Give one for each moment.")
    if times[0] is None or 8 * spool.width * len(spool) > MEMORY_BYTES:
        return spool
    order = chronological(pd.concat(times, ignore_index=True))
    if order is None:
        notes.append("Not every time could be read, so the rows keep their order.")
    if order is None or (np.diff(order) > 0).all():
        return spool
    ((_, values),), ordered = spool.blocks(len(spool)), Spool()
    ordered.append(values[order])
    return ordered


def _working(channels: list[Channel], faults: Faults, notes: list[str]) -> ndarray:
    """The channels to keep. A patchy one goes if it alone costs over half of the rows that are otherwise complete."""
    quantity, node = (np.array([getattr(c, name) for c in channels]) for name in ("quantity", "node"))
    dead = faults.constant & np.isin(quantity, ("x", "y", "vm", "va"))
    if (powers := quantity == "p").any():  # the source may well hold its voltage
        dead &= node != node[powers][faults.typical[powers].argmax()]
        dead |= powers & faults.constant & np.isin(node, node[(quantity == "q") & ~faults.constant])
    gaps = faults.count()
    dead |= gaps == faults.rows
    kept = ~dead
    for k in np.argsort(-gaps.astype(int), kind="stable"):
        if gaps[k] < 0.2 * faults.rows:
            break
        rivals = kept & (gaps < 0.8 * gaps[k])  # an outage that all meters share is no one's fault
        others = faults.complete(np.flatnonzero(rivals)).sum() if rivals.sum() > kept.sum() / 3 else 0
        rivals[k] = True
        kept[k] &= 2 * faults.complete(np.flatnonzero(rivals)).sum() >= others
    for flags, why in ((dead, "never change or are empty"), (~kept & ~dead, "are missing or frozen in most rows")):
        if flags.any():
            notes.append(
                f"These sensors are left out, as they {why}: {listed(channels[k] for k in np.flatnonzero(flags))}."
            )
    if powers.any():  # a current needs both powers and the whole voltage
        has = {q: np.isin(node, node[kept & (quantity == q)]) for q in PHASOR}
        whole = has["vm"] & has["va"] & (np.isin(quantity, ("vm", "va")) | (has["p"] & has["q"]))
        if (kept & ~whole).any():
            partners = listed(channels[k] for k in np.flatnonzero(kept & ~whole))
            notes.append(f"These cannot be used without the other channels of their bus: {partners}.")
        kept &= whole
    return np.flatnonzero(kept)


def _note_rows(channels: list[Channel], faults: Faults, kept: ndarray, used: ndarray, notes: list[str]) -> None:
    for counts, what in ((faults.spikes, "Impossible readings"), (faults.frozen, "Frozen readings")):
        if len(struck := kept[counts[kept] > 0]):
            notes.append(f"{what} count as gaps: {listed(f'{counts[k]:,} of {channels[k]}' for k in struck)}.")
    if repeats := int(faults.repeated.sum()):
        notes.append(f"{repeats:,} rows repeat an earlier one, and are left out.")
    if lost := faults.rows - repeats - int(used.sum()):
        gaps = faults.count()
        worst = [channels[k] for k in sorted(kept, key=lambda k: -int(gaps[k])) if gaps[k]]
        notes.append(f"{lost:,} rows have gaps, and are left out. Most are in {listed(worst, 3)}.")
