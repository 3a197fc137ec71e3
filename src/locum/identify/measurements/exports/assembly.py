"""From an export's collected readings to `Readings`."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from locum.errors import LocumError, listed
from locum.identify.measurements.columns import natural_order
from locum.identify.measurements.exports.collecting import Collection
from locum.identify.measurements.exports.headings import Heading
from locum.identify.measurements.exports.series import Series, as_power, describe, is_register, regular
from locum.identify.measurements.exports.stamps import STEP
from locum.identify.measurements.exports.statuses import good_statuses
from locum.identify.measurements.exports.terminals import Meter, Terminal, labels_of, sound_voltage
from locum.identify.measurements.exports.timing import common_interval, shared_steps
from locum.identify.measurements.exports.zones import Clock, steady_clock
from locum.identify.measurements.readings import Readings

MOST_CELLS = 120_000_000  # channels times intervals


def assemble(collection: Collection) -> Readings:
    """This empties the collection as it goes, to spare memory."""
    collection.check_units()
    notes = list(collection.notes)
    if collection.unread:
        notes.append(f"These columns are not used: {listed(collection.unread, 8)}.")
    names = {key.meter for key in collection.pieces}
    series = _all_series(collection, notes)
    if silent := names - {key.meter for key in series}:
        notes.append(f"These meters have no readings, and are left out: {listed(sorted(silent, key=natural_order))}.")
    _require_quantities(series, list(collection.unread))
    interval = common_interval(series)
    if coarse := [key for key, own in series.items() if own.interval > interval]:
        what = listed(dict.fromkeys(map(describe, coarse)))
        notes.append(f"These are read less often than every {interval / 60:g} minutes, and are left out: {what}.")
        series = {key: own for key, own in series.items() if own.interval <= interval}
    if any(own.interval < interval for own in series.values()):
        notes.append(f"Readings at shorter intervals are averaged over {interval / 60:g} minutes.")
    steps = shared_steps(series, interval, collection.conventions.stamps, notes)
    by_meter = _by_meter(series)
    del series
    most = sum(len(labels_of(list(own))) for own in by_meter.values())
    times = (steps.start + interval * np.array([0, steps.count])).astype("datetime64[s]")
    if not 0 < most * steps.count <= MOST_CELLS:
        raise LocumError(
            f"The export has {most:,} channels and {steps.count:,} intervals, from {times[0]} to {times[1]}. The limit "
            f"is {MOST_CELLS:,} readings, gaps included. Check the dates, or take one feeder or period at a time."
        )

    tables = np.empty((3, most, steps.count))  # memory is taken only as it is filled
    meters: list[str] = []
    terminals: list[Terminal] = []
    assumed: dict[str, list[str]] = defaultdict(list)
    for name in sorted(by_meter, key=natural_order):
        meter = Meter(by_meter.pop(name), steps, collection.conventions)
        for terminal in meter.terminals():
            row = tables[:, len(meters)]
            row[:] = terminal.volts, terminal.watts, terminal.vars
            meters.append(name)
            terminals.append(replace(terminal, volts=row[0], watts=row[1], vars=row[2]))
        for assumption in sorted(meter.assumed):
            assumed[assumption].append(name)
    notes += [f"These meters {assumption}: {listed(own)}." for assumption, own in assumed.items()]
    volts, watts, reactive = tables[:, : len(meters)].mT
    if not any((np.isfinite(own.volts) & np.isfinite(own.watts)).any() for own in terminals):
        raise LocumError(
            "No meter has a voltage and an active power at the same time. Check that its files or columns spell its "
            f"name alike (there are {listed(dict.fromkeys(meters))}), and that a current comes with a power factor."
        )
    return Readings(
        times=(times[0] + interval * np.arange(steps.count)).astype("datetime64[ns]"),
        interval=float(interval),
        meters=meters,
        terminals=[terminal.label for terminal in terminals],
        volts=volts,
        watts=watts,
        vars=reactive,
        unsigned_watts=np.array([terminal.unsigned_watts for terminal in terminals]),
        unsigned_vars=np.array([terminal.unsigned_vars for terminal in terminals]),
        balanced=np.array([terminal.balanced for terminal in terminals]),
        notes=notes,
    )


def _clock(collection: Collection, notes: list[str]) -> Clock:
    seconds, is_utc, is_real = collection.stamps.parsed()
    if not is_real:
        if any(key.unit == "h" for key in collection.pieces):
            raise LocumError("Energies need the length of their interval. Add a column 'time', with dates and times.")
        notes.append(f"The rows have no dates, and are taken to be {STEP // 60} minutes apart.")
        return Clock(seconds, seconds)
    uses = np.zeros(len(seconds))
    for key, pieces in collection.pieces.items():
        if key.quantity == "vm":
            stamps = np.concatenate([piece.stamps[piece.values > 0] for piece in pieces])
            uses += np.bincount(stamps, minlength=len(uses))
    return steady_clock(seconds, is_utc, uses, collection.conventions.time_zone, notes)


def _all_series(collection: Collection, notes: list[str]) -> dict[Heading, Series]:
    clock, good = _clock(collection, notes), good_statuses(collection.status_counts(), notes)
    tally: Counter[str] = Counter()
    series: dict[Heading, Series] = {}
    undecided, votes = [], Counter[bool]()
    for key in list(collection.pieces):
        own = regular(key, collection.pieces.pop(key), clock, good, tally)
        if own and key.quantity == "vm":
            own = sound_voltage(key, own, tally)
        elif own and key.unit == "h":
            register = is_register(own)
            if register is None:
                undecided.append(key)
            else:
                own = as_power(key, own, register, tally)
                votes[register] += 1
        if own:
            series[key] = own
    for key in undecided:  # such as the export of a house without panels
        moving = [
            own.is_register for k, own in series.items() if (k.meter, k.unit) == (key.meter, "h") and k not in undecided
        ]
        series[key] = as_power(key, series[key], any(moving) if moving else votes[True] > votes[False], tally)
    if votes[True]:
        notes.append(f"{votes[True]:,} series of energies are running totals, so their differences are used.")
    notes += [f"{count:,} readings {cause}, and are left out." for cause, count in tally.items() if count]
    return series


def _require_quantities(series: dict[Heading, Series], unread: list[str]) -> None:
    quantities = {key.quantity for key in series}
    for needed, what, example in (({"vm"}, "voltages", "vm [V]"), ({*"pis"}, "powers, energies or currents", "p [kW]")):
        if not quantities & needed:
            columns = f" These columns were not recognised: {listed(unread)}." if unread else ""
            raise LocumError(
                f"The export holds no usable {what}.{columns} Check their units, or give a column map with a name "
                f"such as '{example}'."
            )


def _by_meter(series: dict[Heading, Series]) -> dict[str, dict[Heading, Series]]:
    """A last letter is part of the meter's name if it is the only one, or if there is also a `_d`."""
    letters: dict[str, set[str]] = defaultdict(set)
    names = {key.meter.casefold() for key in series}
    for key in series:
        letters[key.meter].add(key.terminal)
    meters: dict[str, dict[Heading, Series]] = defaultdict(dict)
    for key, own in series.items():
        if key.whole_name and (len(letters[key.meter] - {""}) == 1 or f"{key.whole_name[:-1]}d".casefold() in names):
            key = replace(key, meter=key.whole_name, terminal="")
        meters[key.meter][key] = own
    return meters
