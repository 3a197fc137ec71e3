"""Which default method suits the data, and why."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed, unknown
from locum.identify.feeder.channels import find_substation
from locum.identify.feeder.fit import fit_feeder
from locum.identify.laws import subset
from locum.identify.laws.algebra import correlation
from locum.identify.laws.bases import STANDARD, Library
from locum.identify.laws.curvature import curved_outputs
from locum.identify.laws.estimate import Estimate
from locum.identify.laws.knowledge import Knowledge
from locum.identify.laws.linear import latent_gls
from locum.identify.laws.regression import Regression, require_rows
from locum.identify.measurements import Measurements
from locum.identify.measurements.columns import node_name
from locum.identify.measurements.gaps import filled

MOST_EXAMINED, FEW = 150, 30  # buses
TOGETHER = 0.5  # the correlation of two voltages that share a line


@dataclass(frozen=True)
class Outcome:
    method: str
    reason: str
    library: Library
    estimate: Estimate
    measurements: Measurements  # as the method used them


def fit_grid(method: str, as_read: Measurements, library: Library, knowledge: Knowledge, substation: object) -> Outcome:
    measurements = filled(as_read)
    if method == "best-subset" or not library.is_linear:
        raise LocumError("A grid's currents are linear in its voltages. Leave out the bases, and use the method auto.")
    names = [node.casefold() for node in measurements.inputs]
    if substation is not None and node_name(substation).casefold() not in names:
        raise unknown("substation (or one whose sensors do not work)", node_name(substation), measurements.inputs)
    require_rows(measurements.rows, len(names), measurements.notes)
    if voltages_vary_freely(measurements):
        if method in ("latent-tree", "latent-mesh"):
            raise LocumError(f"These voltages vary on their own, and {method} is for load-driven ones. Use latent-gls.")
        reason = "The voltages vary independently of each other, so currents can be regressed on them."
        estimate = latent_gls(measurements, knowledge, np.zeros(len(measurements.outputs), bool))
        return Outcome("latent-gls", reason, library, estimate, measurements)
    if method == "latent-gls":
        raise LocumError(
            "These voltages move together, as on a feeder that its loads drive. Latent GLS would trust wrong "
            "coefficients there. Use the method auto or latent-tree."
        )
    source = find_substation(measurements) if substation is None else names.index(node_name(substation).casefold())
    radial = {"latent-tree": True, "latent-mesh": False}.get(method)
    estimate, measurements = fit_feeder(as_read, measurements, knowledge, source, radial)
    why = ", as it carries the most current" if substation is None else ""
    meshed = estimate.wiring is not None and not estimate.wiring.radial
    reason = (
        "The voltages move together, as on a feeder that its loads drive, so they are regressed on the currents. "
        f"Bus {measurements.inputs[source]} is the substation{why}."
    )
    return Outcome("latent-mesh" if meshed else "latent-tree", reason, library, estimate, measurements)


def fit_law(
    method: str, measurements: Measurements, library: Library, knowledge: Knowledge, own_bases: bool
) -> Outcome:
    if method in ("latent-tree", "latent-mesh"):
        raise LocumError(f"{method} needs a grid's vm_, va_, p_ and q_ columns. Use the method auto.")
    if method == "best-subset" or not library.is_linear:
        if method == "latent-gls" or knowledge.symmetric:
            raise LocumError("Latent GLS and symmetry are for linear laws. Leave them out, or leave out the bases.")
        library = library if own_bases else Library(STANDARD, measurements.inputs)
        reason = f"The terms are chosen from {listed(library.bases, 8)}."
        return Outcome(
            "best-subset", reason, library, subset.best_subset(measurements, library, knowledge), measurements
        )

    whole = filled(measurements)  # that suits only a linear law
    require_rows(whole.rows, len(whole.inputs), whole.notes)
    x, y = whole.sample
    regression = Regression.of(x, y)
    curved = curved_outputs(x, y, y - x @ (regression.slopes * regression.units).T, degree=3, least=0.07)
    may_curve = method == "auto" and not own_bases and not knowledge.symmetric
    if curved.any() and may_curve and len(STANDARD) * x.shape[1] <= subset.MOST_TERMS:
        library = Library(STANDARD, measurements.inputs)
        nodes = listed(np.array(measurements.outputs)[curved])
        reason = f"The outputs of nodes {nodes} are not linear in x, so the terms are chosen from {listed(STANDARD)}."
        return Outcome(
            "best-subset", reason, library, subset.best_subset(measurements, library, knowledge), measurements
        )
    reason = "The law is taken to be linear." if curved.any() else "No output shows curvature, so the law is linear."
    return Outcome("latent-gls", reason, library, latent_gls(whole, knowledge, curved), whole)


def voltages_vary_freely(measurements: Measurements) -> bool:
    """Whether the voltages vary independently of each other.

    If they do, each current is a blend of voltages. If loads drive them, each voltage is a blend of currents.
    """
    outputs = np.arange(len(measurements.outputs))[:MOST_EXAMINED]
    voltage, current = (values[:10_000] for values in measurements.sample)
    voltage, current = voltage[:, measurements.own_input[outputs]], current[:, outputs]
    swing = voltage.std(axis=0)
    if len(outputs) <= FEW and swing.min() <= 0.3 * swing.max():  # a steady source, and too few others for a spectrum
        others = voltage[:, swing > swing.min()]
        if others.shape[1] <= 2 or np.triu(np.corrcoef(others.T).real, 1).max() > TOGETHER:
            return False
    moving = (swing > 0) & (current.std(axis=0) > 0)
    if not moving.any():
        return False
    regression = Regression.of(voltage[:, moving], current[:, moving])
    own_share = abs(regression.slopes.diagonal() / regression.std_error.diagonal()) ** 2 / regression.freedom
    of_voltage, of_current = (_spectrum(values[:, moving]) for values in (voltage, current))
    return bool(
        np.median(own_share) > 0.25
        and np.median(of_voltage) > 0.02
        and np.log(of_voltage).mean() > np.log(of_current).mean() - 0.1
    )


def _spectrum(values: ndarray) -> ndarray:
    return np.linalg.eigvalsh(correlation(np.atleast_2d(np.cov(values.T)))).clip(0.01)
