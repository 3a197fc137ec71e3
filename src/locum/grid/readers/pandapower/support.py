"""What a net may hold: refusals for what we cannot model, and notes on what could surprise."""

from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.grid.readers.pandapower.tables import flags, names, numbers

MODELLED = (
    *("line", "trafo", "trafo3w", "impedance", "switch"),
    *("gen", "sgen", "ext_grid", "load", "motor", "storage", "shunt", "ward", "xward"),
)
HONOURED_OPTIONS = ("trafo_model", "switch_rx_ratio")
NUMERICAL_OPTIONS = ("algorithm", "init", "max_iteration", "tolerance_mva", "numba", "lightsim2grid")


def refuse_unsupported(net: Any, source: str) -> None:
    def refuse(kind: str, faulty: ndarray, fault: str, remedy: str) -> None:
        if faulty.any():
            raise LocumError(
                f"{source}: table {kind!r} {fault}: {listed(np.array(names(net, kind))[faulty])}. {remedy}"
            )

    for kind in ("bus", *MODELLED):
        refuse(kind, net[kind].index.duplicated(), "repeats an index", "Give each row its own.")
    for kind in MODELLED:
        for column in {"bus", "from_bus", "to_bus", "hv_bus", "mv_bus", "lv_bus"}.intersection(net[kind]):
            missing = ~net[kind][column].isin(net.bus.index).to_numpy()
            refuse(kind, missing, f"has a {column} that is not in the bus table", "Correct it, or drop the row.")
    for kind in _foreign_tables(net):
        remedy = "Replace them with loads and generators, or take them out of service."
        refuse(kind, flags(net[kind], "in_service"), "holds elements that locum cannot model", remedy)
    for column in net.load.filter(regex="^const_[zi]_"):
        dependent = flags(net.load, column) & flags(net.load, "in_service")
        refuse("load", dependent, "holds voltage-dependent loads, which locum cannot model", f"Set {column} to 0.")
    for there, back in (("rft_pu", "rtf_pu"), ("xft_pu", "xtf_pu")):
        asymmetric = (numbers(net.impedance, there, 0) != numbers(net.impedance, back, 0)) & flags(
            net.impedance, "in_service"
        )
        refuse("impedance", asymmetric, "differs by direction, which locum cannot model", f"Make {back} equal {there}.")


def surprises(net: Any) -> list[str]:
    notes = [
        f"Left out, being out of service in table {kind!r}: {listed(names(net, kind))}."
        for kind in _foreign_tables(net)
    ]
    if flags(net.controller, "in_service").any():
        notes.append("Controllers are not run, as in runpp by default: taps and set-points stay as stored.")
    options = {key: value for key, value in net.user_pf_options.items() if key not in HONOURED_OPTIONS}
    if ignored := [f"{key}={value}" for key, value in options.items() if key not in NUMERICAL_OPTIONS]:
        notes.append(f"These user_pf_options are not applied: {listed(ignored, len(ignored))}.")
    for kind in ("trafo", "trafo3w"):
        if (capacitive := numbers(net[kind], "i0_percent") < 0).any():
            which = listed(np.array(names(net, kind))[capacitive])
            notes.append(f"A negative i0_percent counts as positive, as in runpp: {which}.")
    return notes


def _foreign_tables(net: Any) -> list[str]:
    """Found by their columns, so that an element which pandapower adds later is not passed over."""
    return [
        kind
        for kind, table in net.items()
        if kind not in MODELLED
        and "in_service" in (columns := getattr(table, "columns", ()))
        and any("bus" in str(column) for column in columns)
        and kind not in ("bus", "bus_dc")
        and len(table)
    ]
