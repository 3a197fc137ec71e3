"""Latent GLS over a whole network, and how far each of its coefficients can be trusted."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from locum.errors import LocumError, listed
from locum.identify.laws.algebra import Moments, correlation, serial_inflation
from locum.identify.laws.curvature import not_in_library
from locum.identify.laws.estimate import CERTAIN, CONDITIONAL, TOLERANCE, UNRELIABLE, Estimate, Finding
from locum.identify.laws.gls import Design, GroupFit
from locum.identify.laws.knowledge import Knowledge
from locum.identify.laws.regression import TIED, Regression, require_rows
from locum.identify.laws.sensors import sensor_noise
from locum.identify.measurements import Measurements

MOST_CANDIDATES = 150_000
GROUP_UNKNOWNS = 2000  # their normal matrix is dense


def latent_gls(measurements: Measurements, knowledge: Knowledge, curved: ndarray) -> Estimate:
    """Fit a sparse linear law by generalised least squares, allowing for hidden nodes.

    `curved` flags the outputs that are known not to be linear.
    """
    inputs, own_input = len(measurements.inputs), measurements.own_input
    require_rows(measurements.rows, inputs, measurements.notes)
    moments = Moments.of(np.hstack(block) for block in measurements.blocks())
    if measurements.unknown_gram is not None:
        moments.gram[:] += measurements.unknown_gram
    regression = Regression(moments, inputs, knowledge.noise)
    predictor, (x, y) = regression.slopes * regression.units, measurements.sample
    inflation = serial_inflation(x, y - x @ predictor.T) * measurements.gap_inflation
    notes = []
    asymmetry = _asymmetry(regression, own_input, inflation)
    symmetric = knowledge.symmetric
    if symmetric is None:
        symmetric = measurements.phasors and asymmetry < 6
        if symmetric:
            notes.append("The admittance matrix is taken as symmetric, as lines are reciprocal and the data agree.")
        elif 0 < asymmetry < 4.5:
            notes.append("The data agree with a symmetric law. If you know that it is one, say so for smaller errors.")
    design = Design(regression, knowledge, own_input, symmetric, inflation)

    candidates = _candidates(design)
    groups = _groups(design, candidates)
    directions = [regression.directions(group) for group in groups]
    is_doubtful = knowledge.noise is None and not all(d.clean.all() for d in directions)
    sensors = sensor_noise(regression, x, y - x @ predictor.T) if is_doubtful else None
    levels = np.concatenate([d.level[d.clean] for d in directions])
    noise = float(np.median(levels)) if len(levels) else knowledge.noise or min(d.level[0] for d in directions)
    tied = regression.tied(noise)
    if sensors:
        most = abs((regression.slopes * (regression.rows * sensors.most_x)) @ regression.precision)
        regression.take_noise(sensors.x, sensors.y)
        directions = [replace(d, clean=np.ones_like(d.clean)) for d in map(regression.directions, groups)]
        shrinkage = np.maximum(regression.allow_for_noise(regression.noise or 0.0), most)
        notes.append("The sensors' noise accounts for all that the equations leave, so no hidden node shows.")
    elif len(levels):
        shrinkage = regression.allow_for_noise(noise)
        notes.append(f"Sensor noise is about {-10 * np.log10(noise):.0f} dB below the signal.")
    else:  # the faintest residual bounds the noise
        shrinkage = regression.shrinkage(noise)

    parts = np.zeros((5, *candidates.shape))
    coefficients, beside_hidden = np.zeros_like(regression.slopes), np.zeros(len(own_input), bool)
    for group, own_directions in zip(groups, directions, strict=True):
        fit = GroupFit(design, group, own_directions, candidates[group])
        coefficients[group], beside_hidden[group] = fit.coefficients, fit.beside_hidden
        parts[:, group] = fit.std_error, fit.hidden_bias(), *fit.omission_bias(), fit.scores * np.sqrt(fit.clean_excess)
    std_error, hidden_bias, hinted_bias, omission_bias, scores = parts

    # An equation that the fit leaves far from its data contradicts the model, or what the user declared.
    strained = (scores > 2 * design.level) & (
        abs(regression.slopes - coefficients) > 0.01 * abs(coefficients).max(axis=1)[:, None]
    )
    contradicted = strained.any(axis=1)
    doubt = regression.doubt_about_independence(x, coefficients[np.arange(inputs) != own_input[:, None]].any())
    margin = TOLERANCE * abs(coefficients) - 3 * std_error - shrinkage
    trust = np.where(margin > hinted_bias + hidden_bias * (doubt is not None), CONDITIONAL, UNRELIABLE)
    trust[margin > 2 * std_error + hidden_bias + omission_bias] = CERTAIN
    trust[contradicted | curved] = trust[:, tied] = UNRELIABLE

    estimate = Estimate(coefficients * regression.units, std_error * regression.units, trust.astype(np.int8))
    if symmetric:
        _join_mirror_images(estimate, own_input, contradicted | curved)
    estimate.notes, estimate.beside_hidden = notes, beside_hidden
    estimate.predictor = predictor if doubt or contradicted.any() or shrinkage.max() > 0.01 else None
    noisy = ((coefficients != 0) & (shrinkage > TOLERANCE / 2 * abs(coefficients))).any(axis=1)
    faint = ((coefficients != 0) & (3 * std_error > TOLERANCE * abs(coefficients))).any(axis=1)
    estimate.findings = _findings(measurements, regression, beside_hidden, doubt, contradicted, noisy, faint)
    estimate.findings += not_in_library(measurements.outputs, curved)
    return estimate


def _mirrored(own_input: ndarray) -> tuple[ndarray, ndarray]:
    """Indexes the square part of a matrix, over the nodes that have both an input and an output."""
    rows = np.flatnonzero(own_input >= 0)
    return rows[:, None], own_input[rows][None, :]


def _asymmetry(regression: Regression, own_input: ndarray, inflation: float) -> float:
    """The largest gap between a clear link's two coefficients, in standard errors; 0 if there is no link."""
    slopes, error = (
        (values * regression.units)[_mirrored(own_input)] for values in (regression.slopes, regression.std_error)
    )
    linked = (abs(slopes) > 6 * error) & ~np.eye(len(slopes), dtype=bool)
    gap = abs(slopes - slopes.T) / np.sqrt(inflation * (error**2 + error.T**2) + abs(1e-3 * slopes) ** 2 + 1e-300)
    return float(gap[linked].max(initial=0))


def _candidates(design: Design) -> ndarray:
    regression, inputs = design.regression, len(design.regression.gram)
    level = max(3.0, np.sqrt(2 * np.log(inputs))) * np.sqrt(design.inflation)
    candidates = (abs(regression.slopes) > level * regression.std_error) | (inputs <= 12)
    rows = np.flatnonzero(design.own_input >= 0)
    candidates[rows, design.own_input[rows]] = True
    if candidates.sum() > MOST_CANDIDATES:
        raise LocumError(
            f"The data show {candidates.sum():,} couplings, and latent GLS is for sparse networks with at most "
            f"{MOST_CANDIDATES:,}. Use the method least-squares."
        )
    return candidates


def _groups(design: Design, candidates: ndarray) -> list[ndarray]:
    """A large network is fitted in parts, with neighbours together. That costs a little precision, and no bias."""
    outputs = len(candidates)
    room = GROUP_UNKNOWNS * (2 if design.symmetric and outputs <= 400 else 1)
    count = int(max(np.ceil(candidates.sum() / room), np.ceil(outputs / min(400, design.regression.freedom // 4))))
    if count == 1:
        return [np.arange(outputs)]
    clear = sparse.csr_array(abs(design.regression.slopes) > 6 * design.regression.std_error).astype(np.int32)
    order = reverse_cuthill_mckee((clear @ clear.T).tocsr(), symmetric_mode=True)
    return [np.sort(group) for group in np.array_split(order, min(count, outputs))]


def _join_mirror_images(estimate: Estimate, own_input: ndarray, doubted: ndarray) -> None:
    """Reconcile entries whose mirror image was fitted in another group. The more precise stands for both."""
    square = _mirrored(own_input)
    error = np.where(estimate.coefficients[square] != 0, estimate.std_error[square], np.inf)
    yields = (error > error.T) | ((error == error.T) & np.tri(len(error), dtype=bool))
    for values in (estimate.coefficients, estimate.std_error, estimate.trust):
        values[square] = np.where(yields, values[square].T, values[square])
    estimate.trust[doubted] = UNRELIABLE
    estimate.trust[square] = np.minimum(estimate.trust[square], estimate.trust[square].T)


def _findings(
    measurements: Measurements,
    regression: Regression,
    beside_hidden: ndarray,
    doubt: str | None,
    contradicted: ndarray,
    noisy: ndarray,
    faint: ndarray,
) -> list[Finding]:
    def nodes(flags: ndarray) -> str:
        return listed(np.array(measurements.outputs)[flags], 8)

    findings = []
    tied = regression.rows * regression.precision.diagonal().real > 1 / TIED
    if tied.any() or not regression.varies.all():
        names = listed(np.array(measurements.inputs)[tied | ~regression.varies], 8)
        why = "those inputs are constant, or almost wholly determined by the others"
        findings.append(Finding(f"The separate effects of nodes {names}", why, "Excite each of them on its own."))
    if beside_hidden.any():
        sharing = (abs(correlation(regression.scatter)) > 0.3) & np.outer(beside_hidden, beside_hidden)
        best = sharing[sharing.sum(axis=1).argmax()]
        remedy = f"Meter the unmetered {'neighbours' if best.sum() > 1 else 'neighbour'} of {nodes(best)} first."
        why = "more is left unexplained there than the quietest sensors' noise"
        findings.append(Finding(f"The links from nodes {nodes(beside_hidden)} to hidden nodes", why, remedy))
        if doubt:
            remedy = "Drive the metered nodes with independent random signals, or meter their neighbours."
            findings.append(
                Finding("How much of a coefficient beside a hidden node belongs to that node", doubt, remedy)
            )
    if contradicted.any():
        why = "no sparse law with the stated symmetry, signs and forbidden edges fits them"
        findings.append(
            Finding(f"The equations of nodes {nodes(contradicted)}", why, "Check those statements and meters.")
        )
    if noisy.any():
        why = "noise on the inputs may have shrunk them"
        remedy = "State the sensors' signal-to-noise ratio, or excite the inputs more strongly."
        findings.append(Finding(f"The size of some coefficients of nodes {nodes(noisy)}", why, remedy))
    if faint.any():
        why = f"three standard errors exceed {TOLERANCE:.0%} of them"
        remedy = "Record more rows: four times as many halve the error."
        findings.append(Finding(f"The size of the weaker coefficients of nodes {nodes(faint)}", why, remedy))
    return findings
