"""The fields of a case beyond its buses, generators and branches."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.grid.readers.matpower.tables import Table

UNSUPPORTED = (
    *("bus3p", "gen3p", "load3p", "line3p", "shunt3p", "xfmr3p", "buslink"),  # three-phase
    *("busdc", "convdc", "branchdc", "dcbus", "dcconv", "dcbranch"),  # meshed DC grids
    "userfcn",  # callbacks, which may change the case
)
READ = ("version", "baseMVA", "bus", "gen", "branch", "bus_name", "dcline")
NOT_ELECTRICAL = ("gencost", "dclinecost", "areas", "gentype", "genfuel", "order", "success", "et", "iterations")
LONGEST_NAME = 200  # every entry of an array of names takes the room of the longest
DCLINE = {"F_BUS": 1, "T_BUS": 2, "BR_STATUS": 3}


def notes_on_extras(fields: dict[str, Any], path: Path) -> list[str]:
    """Nothing is left out silently: it is refused, or it gets a note."""
    present = [name for name, value in fields.items() if not isinstance(value, ndarray) or value.size]
    if unsupported := [f"mpc.{name}" for name in present if name in UNSUPPORTED]:
        raise LocumError(f"{path}: locum cannot model {listed(unsupported)}. Replace them with loads and generators.")
    notes = []
    if "dcline" in present:
        dcline = Table.of(fields, "dcline", DCLINE, path)
        names = [f"{a}-{b}" for a, b in zip(*map(dcline.whole_numbers, ("F_BUS", "T_BUS")), strict=True)]
        notes.append(f"DC lines (mpc.dcline) carry no power, as in MATPOWER's runpf by default: {listed(names, 20)}.")
    if unused := [f"mpc.{name}" for name in present if name not in READ + NOT_ELECTRICAL]:
        notes.append(f"These fields are not read, and runpf does not use them: {listed(unused, 20)}.")
    return notes


def bus_names(fields: dict[str, Any], ids: ndarray, notes: list[str], path: Path) -> ndarray:
    if "bus_name" not in fields:
        return ids.astype(str)
    names = np.asarray(fields["bus_name"], object).ravel()
    if len(names) != len(ids):
        notes.append(f"Buses go by their numbers, as mpc.bus_name has {len(names)} names for {len(ids)} buses.")
        return ids.astype(str)
    if any(isinstance(name, str) and len(name) > LONGEST_NAME for name in names):
        raise LocumError(f"{path}: a name in mpc.bus_name has more than {LONGEST_NAME} characters. Shorten it.")
    return np.array([(isinstance(name, str) and name.strip()) or str(i) for name, i in zip(names, ids, strict=True)])
