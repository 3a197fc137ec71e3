"""Read any source as the kind of record that its channels make."""

from typing import Any

import numpy as np
import pandas as pd

from locum.identify.measurements.columns import Conventions
from locum.identify.measurements.reading import channel_values, read_measurements
from locum.identify.measurements.readings import TERMINALS, Readings
from locum.identify.measurements.record import Measurements


def read_records(source: Any, outputs: Any = None, conventions: Conventions | None = None) -> Measurements | Readings:
    """`Readings` if there are voltages but no angles, and else `Measurements`."""
    conventions = conventions or Conventions()
    channels, _, notes, blocks = channel_values(source, outputs, conventions)
    quantities = {channel.quantity for channel in channels}
    if "vm" not in quantities or "va" in quantities:
        return read_measurements(source, outputs, conventions)
    parts, stamps = zip(*blocks, strict=True)
    values, times = np.concatenate(parts), pd.to_datetime(pd.concat(stamps)).to_numpy("datetime64[ns]")
    nodes = list(dict.fromkeys(channel.node for channel in channels))
    tables = {quantity: np.full((len(times), len(nodes)), np.nan) for quantity in ("vm", "p", "q")}
    for channel, column in zip(channels, values.T, strict=True):
        tables[channel.quantity][:, nodes.index(channel.node)] = column * (1e3 if channel.quantity == "vm" else -1e6)
    labels = [(node[:-2], node[-1]) if node[-2:-1] == "_" and node[-1] in TERMINALS else (node, "") for node in nodes]
    meters, terminals = map(list, zip(*labels, strict=True))
    interval = float(np.median(np.diff(times)) / np.timedelta64(1, "s"))
    no = np.zeros(len(nodes), bool)
    return Readings(times, interval, meters, terminals, tables["vm"], tables["p"], tables["q"], no, no, no, notes)
