"""The voltage at every customer under new loads and generators, over all recorded hours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from locum.errors import LocumError, unknown
from locum.identify.meters.answers import VoltageStudy
from locum.identify.meters.flow import Flow
from locum.identify.meters.result import MeteredFeeder, is_close, labels, stamp
from locum.identify.meters.uncertainty import Z95


def what_if(
    feeder: MeteredFeeder, load: Mapping[Any, complex], generation: Mapping[Any, complex], scale: float, profile: Any
) -> VoltageStudy:
    if not 0 <= scale < np.inf:
        raise LocumError(f"The scale of the loads is {scale}. Give 0 or more, such as 1.5 for half as much again.")
    flow = Flow(feeder)
    added, shape = _by_channel(flow, load) - _by_channel(flow, generation), flow.profile(profile)
    source = flow.source(slice(None))
    solved = flow.solve(flow.power, source)[0]
    lacking = flow.recorded - solved
    before = flow.recorded if scale == 1 else flow.solve(scale * flow.power, source)[0] + lacking
    trial = flow.solve(scale * flow.power[:1] + added * shape.max(), source[:1])[0]  # a failure in every row is slow
    after = trial
    if np.isfinite(trial).all():
        after = flow.solve(scale * flow.power + np.outer(shape, added).astype(np.complex64), source)[0] + lacking
    if (failed := np.isnan(after + before).any(axis=1)).any():
        raise LocumError(
            f"The feeder has no steady state with this change, as at {stamp(feeder.history.times[failed.argmax()])}. "
            "Powers are in MW: 5 kW is 0.005, or 5kW on the command line. Try less."
        )
    full = shape >= 0.9 * shape.max()
    change = ((after - before)[full] * (shape.max() / shape[full, None])).mean(axis=0)
    everyone, usual = np.arange(flow.count), after[full].mean(axis=0)
    error = flow.error(everyone, np.tile(added * shape.max() / usual, (flow.count, 1)))
    # The level also rests on the model, by as much as the recorded loads were scaled.
    scaled = flow.error(everyone, np.tile((scale - 1) * abs(flow.power).mean(axis=0) / usual, (flow.count, 1)))
    is_sound = flow.is_sound & flow.is_sound[added != 0].all()
    names, times = feeder.details.names[: flow.count], pd.Index(feeder.history.times, name="time")
    table = {
        "meter": names,
        "change_v": change,
        "change_low_v": change - Z95 * error,
        "change_high_v": change + Z95 * error,
    }
    table |= {"trust": labels(is_sound & is_close(change, error)), "change_percent": 100 * change / before.mean(axis=0)}
    for extreme, function in (("highest", np.max), ("lowest", np.min)):
        table |= {f"{extreme}_before_v": function(before, axis=0), f"{extreme}_after_v": function(after, axis=0)}
    table["level_error_v"] = np.sqrt(error**2 + scaled**2 + feeder.details.volt_error[: flow.count] ** 2)
    return VoltageStudy(pd.DataFrame(table), pd.DataFrame(before, times, names), pd.DataFrame(after, times, names))


def own_rises(feeder: MeteredFeeder, watts: float) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """For each channel, at the mean load, with its own new generation of `watts` a phase.

    Returns the rise in its voltage, the part of that above the busbar, the error of the whole, and its trust.
    """
    flow = Flow(feeder)
    power = flow.power.mean(axis=0) - watts * np.eye(flow.count + 1, flow.count, -1)
    volts, busbar = flow.solve(power, np.full(len(power), flow.source(slice(None, None, 7)).mean()))
    rise, of_busbar = (np.diag(part[1:] - part[0]) for part in (volts, busbar))
    error = flow.error(np.arange(flow.count), watts / volts[1:] * np.eye(flow.count))
    return rise, rise - of_busbar, error, flow.is_sound & is_close(rise, error)


def _by_channel(flow: Flow, powers: Mapping[Any, complex]) -> ndarray:
    feeder = flow.feeder
    if not isinstance(powers, Mapping):
        raise LocumError(f"Give the powers by meter, such as {{{feeder.customers[0]!r}: 0.005}}; not {powers!r:.40}.")
    names = feeder.details.names[: flow.count]
    places = dict(zip(names, np.eye(flow.count, dtype=bool), strict=True))
    places |= dict(zip(feeder.customers, feeder.channels.of_customers[:, : flow.count], strict=True))
    spelt = {name.casefold(): name for name in places}
    total = np.zeros(flow.count, complex)
    for meter, power in powers.items():
        name = str(meter).strip()
        if name.casefold() not in spelt:
            raise unknown("customer's meter", name, places)
        if not isinstance(power, int | float | complex | np.number) or not np.isfinite(power):
            raise LocumError(f"The power at {meter} is {power!r}. Give MW, such as 0.005, or with Mvar 0.005+0.001j.")
        total += 1e6 * power * flow.shares(places[name if name in places else spelt[name.casefold()]])
    return total
