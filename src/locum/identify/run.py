"""Identify a network: read its measurements, fit them by the chosen method, and build the result."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, LocumWarning, listed, unknown
from locum.identify.choice import Outcome, fit_grid, fit_law
from locum.identify.dynamics.choice import identify_dynamics
from locum.identify.laws.bases import LINEAR, Library
from locum.identify.laws.estimate import Estimate
from locum.identify.laws.knowledge import Edge, Knowledge
from locum.identify.laws.regression import Regression
from locum.identify.measurements import Conventions, Measurements, Readings, read_records
from locum.identify.measurements.columns import read_column_map
from locum.identify.meters.result import MeteredFeeder
from locum.identify.meters.run import identify_meters
from locum.identify.meters.series import in_single_precision
from locum.identify.methods import DEFAULTS, METHODS, PAPER_LEARNER
from locum.identify.result import Identification
from locum.identify.storage import check_folder


def identify(
    measurements: Any,
    y: Any = None,
    *,
    out: str | PathLike[str] | None = None,
    method: str = "auto",
    symmetric: bool | None = None,
    substation: object = None,
    bases: Sequence[str] | str | None = None,
    known: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    signs: Mapping[Edge, Any] | None = None,
    link_sign: Any = None,
    snr_db: float | None = None,
    columns: Mapping[str, str] | str | PathLike[str] | None = None,
    units: Mapping[str, str] | None = None,
    base_kv: float | None = None,
    base_mva: float = 1.0,
    consumption_positive: bool = False,
    sheet: str | None = None,
    time_zone: str | None = None,
    stamps: str | None = None,
    seed: int = 0,
) -> Identification | MeteredFeeder:
    """Recover the law y = A·φ(x) of a partly metered network, and say which coefficients can be trusted.

    Args:
        measurements: A CSV, Parquet or xlsx file, a folder, zip archive or list of them, or a data frame; or, with
            `y`, an array x of (rows, nodes). Complex arrays are a grid's voltages and injected currents.
        y: The outputs, shaped (rows, nodes), if `measurements` is an array.
        out: A folder to save the result in.
        method: One of `METHODS`. With `auto`, the data choose.
        symmetric: A is symmetric. Unless stated, only a grid's matrix is taken to be.
        substation: A feeder's source. By default, the bus with the largest current. For smart meters, the meter on
            the busbar, if there is one.
        bases: Such as `["x", "x^3", "sin(x_1 - x_2)"]`.
        known, forbidden: Pairs of nodes that are, or are not, linked.
        signs: Of single coefficients, as `{(from_node, to_node): -1}`.
        link_sign: Of every coefficient between two different nodes.
        snr_db: The sensors' signal-to-noise ratio, if it is known.
        columns, units, base_kv, base_mva, consumption_positive, sheet, time_zone, stamps: How to read the table; see
            `Conventions`. `columns` may be a file whose two columns hold the table's names and locum's.
        seed: For the neural methods.

    Returns:
        The equations, each coefficient's error and label and, for a feeder, its lines and `what_if`. From smart
        meters, which have no angles, a `MeteredFeeder`.
    """
    method = method.strip().lower().replace("_", "-").replace(" ", "-")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if out is not None:
        check_folder(out, [*(measurements if isinstance(measurements, list | tuple) else [measurements]), columns])
    mapped = read_column_map(columns) if isinstance(columns, str | PathLike) else columns
    mapped = {str(header): channel for header, channel in (mapped or {}).items()}
    conventions = Conventions(
        mapped, dict(units or {}), base_kv, base_mva, consumption_positive, sheet, time_zone, stamps
    )
    data = read_records(measurements, y, conventions)
    if isinstance(data, Readings):
        stated: dict[str, object] = {
            "method": method != "auto",
            "symmetric": symmetric is False,
            "bases": bases,
            "snr": snr_db is not None,
        }
        stated |= {"edges": known or forbidden or signs, "link-sign": link_sign}
        if unused := [f"--{name}" for name, is_stated in stated.items() if is_stated]:
            raise LocumError(
                f"Smart meters have a method of their own, which takes no {listed(unused)}. Leave that out."
            )
        data = in_single_precision(data)
        feeder = identify_meters(data, substation, are_totals=base_kv is not None)
        for note in feeder.notes:
            warnings.warn(note, LocumWarning, stacklevel=2)
        if out is not None:
            feeder.save(out)
        return feeder
    if isinstance(bases, str):
        bases = bases.split(",")
    library = Library(LINEAR if bases is None else bases, data.inputs)
    edges: dict[str, Any] = {"known": known, "forbidden": forbidden, "signs": signs, "link_sign": link_sign}
    statements: dict[str, Any] = edges | {"symmetric": symmetric, "snr_db": snr_db}
    if substation is not None and not data.phasors:
        raise LocumError("Only a grid has a substation, and these are x and y columns. Leave it out.")
    result: Identification | None = identify_dynamics(method, data, library.bases, statements, conventions)
    if result is None:
        knowledge = Knowledge.of(data.outputs, data.inputs, **statements)
        _check_symmetry(data, knowledge)
        result, data = _static_law(method, data, library, knowledge, substation, bases is not None, conventions, seed)
    for note in (note for note in data.notes if note in result.notes):
        warnings.warn(note, LocumWarning, stacklevel=2)
    if out is not None:
        result.save(out)
    return result


def _static_law(
    method: str,
    data: Measurements,
    library: Library,
    knowledge: Knowledge,
    substation: object,
    own_bases: bool,
    conventions: Conventions,
    seed: int,
) -> tuple[Identification, Measurements]:
    """The result, and the measurements as the method used them."""
    rows_used = None
    if method not in DEFAULTS:
        estimate, rows_used = resolve_name(PAPER_LEARNER)(method, data, library, knowledge, seed)
        reason = "It was asked for. It gives no error bounds, so nothing is trusted."
        outcome = Outcome(method, reason, library, estimate, data)
    elif data.phasors:
        outcome = fit_grid(method, data, library, knowledge, substation)
    else:
        outcome = fit_law(method, data, library, knowledge, own_bases)
    estimate, library, data = outcome.estimate, outcome.library, outcome.measurements
    if estimate.wiring is not None:  # the true admittances would multiply the voltages' noise
        regression = Regression.of(*data.sample)
        estimate.predictor = regression.slopes * regression.units
    estimate.notes[:0] = data.notes
    mean_terms, mean_outputs = data.means
    if not library.is_linear:
        mean_terms = np.sum([library(x).sum(axis=0) for x, _ in data.blocks()], axis=0) / data.rows
    if estimate.wiring is None:
        estimate.least_constant = _least_constant(estimate, library, data, mean_terms)
    result = Identification(
        method=outcome.method,
        reason=outcome.reason,
        inputs=data.inputs,
        outputs=data.outputs,
        bases=list(library.bases),
        units=data.units,
        conventions=conventions,
        rows_used=rows_used or data.rows,
        rows_read=data.rows_read,
        estimate=estimate,
        mean_terms=mean_terms,
        mean_outputs=mean_outputs,
        reference=data.reference,
    )
    return result, data


def _least_constant(estimate: Estimate, library: Library, data: Measurements, mean_terms: ndarray) -> ndarray:
    """Four standard errors of each equation's constant, which do not depend on the units of x."""
    x, y = (values[:2000] for values in data.sample)
    of_mean = (y - library(x) @ estimate.coefficients.T).std(axis=0) / np.sqrt(data.rows)
    of_terms = np.linalg.norm(np.nan_to_num(estimate.std_error) * mean_terms, axis=1)
    return 4 * np.hypot(of_mean, of_terms) + 1e-6 * abs(y).max(axis=0)


def _check_symmetry(data: Measurements, knowledge: Knowledge) -> None:
    if data.phasors or not knowledge.symmetric:
        return
    for quantity in ("x", "y"):
        units = {unit for name, unit in data.units.items() if name.startswith(quantity)}
        if len(units) > 1:
            raise LocumError(
                f"Symmetry needs one unit for all {quantity} columns, not {listed(sorted(units))}. Convert them."
            )
