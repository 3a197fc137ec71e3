"""pandapower's JSON files, read as data.

`pandapower.from_json` imports whichever modules a file names. Here only tables and plain values are taken.
"""

import io
import json
from pathlib import Path
from typing import Any

from locum.errors import LocumError
from locum.grid.network import Network
from locum.grid.readers.cache import cached_network
from locum.grid.readers.pandapower.net import convert_net, quietly
from locum.grid.readers.sources import refusing

SETTINGS = ("name", "version", "format_version", "sn_mva", "sn_kva", "f_hz", "user_pf_options", "std_types")
PYTHON_OBJECTS = ("controller", "characteristic", "output_writer", "protection", "group")


def read_json(path: Path) -> Network:
    return cached_network(path, lambda target: convert_net(load_net(path), path.stem).save(target))


def load_net(path: Path) -> Any:
    """The file as a net of the installed pandapower's format."""
    import pandapower

    with refusing(f"{path} is not a pandapower JSON file", "Write it with pandapower.to_json."), quietly():
        stored = _unwrapped(json.loads(path.read_bytes()))
        if isinstance(stored, str):  # pandapower 2.0 and 2.1 nest the net as text
            stored = json.loads(stored)
        if not isinstance(stored, dict) or not _is_table(stored.get("bus")):
            raise LocumError(f"{path} has no pandapower bus table. Write the file with pandapower.to_json.")
        net = pandapower.create_empty_network()
        net.update({key: _unwrapped(stored[key]) for key in SETTINGS if key in stored})
        tables = {key: _table(entry) for key, entry in stored.items() if _is_table(entry) and key not in SETTINGS}
        net.update({key: table for key, table in tables.items() if key not in PYTHON_OBJECTS})
        pandapower.convert_format(net)
        if "controller" in tables:  # never run, but reported
            net["controller"] = tables["controller"]
    return net


def _unwrapped(entry: Any) -> Any:
    return entry.get("_object", entry) if isinstance(entry, dict) else entry


def _is_table(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.get("_class") == "DataFrame"


def _table(entry: dict[str, Any]) -> Any:
    import pandas as pd

    options = {key: entry[key] for key in ("orient", "dtype") if key in entry}
    table = pd.read_json(io.StringIO(entry["_object"]), precise_float=True, convert_axes=False, **options)
    if all(str(label).isdecimal() for label in table.index):  # older files hold the index as text
        table.index = table.index.astype("int64")
    return table
