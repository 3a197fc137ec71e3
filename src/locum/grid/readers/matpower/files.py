"""The fields of a case, from a `.m` or `.mat` file."""

from pathlib import Path
from typing import Any

from locum.errors import LocumError, listed
from locum.grid.readers.matlab import limits, run_file
from locum.grid.readers.matpower.columns import INDEX_FUNCTIONS, SCRIPTS

VERSION_1_OUTPUTS = ("baseMVA", "bus", "gen", "branch")


def read_fields(path: Path) -> dict[str, Any]:
    if path.stat().st_size > limits.FILE_BYTES:
        raise LocumError(f"{path} is larger than the {limits.FILE_BYTES // 2**20} MiB that a case file may take.")
    return _from_program(path) if path.suffix.lower() == ".m" else _from_binary(path)


def _from_program(path: Path) -> dict[str, Any]:
    outputs, variables = run_file(path, INDEX_FUNCTIONS, SCRIPTS)
    if outputs and isinstance(struct := variables.get(outputs[0]), dict):
        return struct
    if outputs:
        by_position = zip(VERSION_1_OUTPUTS, outputs, strict=False)
        return {field: variables[name] for field, name in by_position if name in variables}
    return _from_workspace(variables, path)


def _from_binary(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    return _from_workspace(loadmat(path, simplify_cells=True), path)


def _from_workspace(variables: dict[str, Any], path: Path) -> dict[str, Any]:
    """`mpc`, or else the only case among the variables, or else the separate matrices of version 1."""
    cases = {name: value for name, value in variables.items() if isinstance(value, dict) and "bus" in value}
    if "mpc" in cases or len(cases) == 1:
        return cases.get("mpc") or cases.popitem()[1]
    if cases:
        raise LocumError(f"{path} holds several cases: {listed(cases)}. Call one of them mpc, or save it alone.")
    return {field: variables[field] for field in VERSION_1_OUTPUTS if field in variables}
