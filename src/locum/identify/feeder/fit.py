"""A load-driven feeder's admittances, and how far each can be trusted."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.identify.feeder import meshed
from locum.identify.feeder.channels import Channels
from locum.identify.feeder.gains import USUAL_ERROR, GainFit
from locum.identify.feeder.history import Present, present_state
from locum.identify.feeder.lines import Lines
from locum.identify.feeder.means import corrected_voltages
from locum.identify.feeder.radial import radial_lines
from locum.identify.feeder.response import Response, measure_response
from locum.identify.feeder.search import search_tree
from locum.identify.laws.algebra import laplacian
from locum.identify.laws.estimate import CONDITIONAL, EVERY_LINE, LINE_TOLERANCE, TOLERANCE, Estimate, Finding, Wiring
from locum.identify.laws.knowledge import Knowledge
from locum.identify.measurements import Measurements
from locum.identify.measurements.reading import NO_POWER_UNIT

MOST_EXCESS = 2.5  # a larger misfit means that the model, or its assumptions, are wrong
LOOP = 4.5  # standard errors
MOST_PER_UNIT = 10  # a larger power with no unit is more likely in kW
SUSPECT_EXCESS = 1.45
FEWEST_CALIBRATED, MOST_CALIBRATED = 8, 500  # buses; with fewer, the gains could explain anything


def fit_feeder(
    as_read: Measurements, whole: Measurements, knowledge: Knowledge, substation: int, radial: bool | None
) -> tuple[Estimate, Measurements]:
    """Recover a feeder's present lines, and return them with the rows that showed them.

    `whole` is the record with its gaps filled. `radial` chooses between a tree and a mesh; with None, the data do.
    """
    _require_units(whole)
    Channels(whole, substation)  # refuses what is no feeder
    present = present_state(as_read, whole, substation)
    estimate = _fit(present, knowledge, substation, radial)
    estimate.notes[:0] = present.notes
    if present.measurements is not whole and estimate.wiring is not None:
        estimate.wiring = _at_mean_load(estimate.wiring, present.measurements, whole)
    return estimate, present.measurements


def _require_units(measurements: Measurements) -> None:
    """A wrong unit of power scales every impedance, and leaves no misfit."""
    voltage, current = measurements.sample
    level, peak = (
        np.median(abs(voltage)),
        np.quantile(abs(voltage[:, measurements.own_input] * current), 0.99, axis=0).max(),
    )
    if "vm" in measurements.unitless and not 0.8 < level < 1.2:
        raise LocumError(
            f"The voltages have no unit, and at about {level:.4g} they do not look like per unit. State the unit in "
            "each name, as in 'vm_3 [kV]', or with --units vm=kV. If they are per unit, give --units vm=pu."
        )
    if "p" in measurements.unitless and peak > MOST_PER_UNIT:
        raise LocumError(NO_POWER_UNIT.format(f"they reach {peak:.4g}, which may be kW as well as MW"))


def _at_mean_load(wiring: Wiring, part: Measurements, whole: Measurements) -> Wiring:
    """The present feeder under the whole record's mean loads and source, which a few days would not represent."""
    source, count = wiring.substation, len(wiring.voltage)
    others = np.flatnonzero(np.arange(wiring.ends.max() + 1) != source)
    more = np.zeros(len(others) + 1, complex)
    more[whole.own_input] = whole.means[1] - part.means[1]
    more[source] = -np.delete(more, source).sum()
    rise = np.full(len(more), whole.means[0][source] - part.means[0][source])
    admittance = laplacian(len(more), wiring.ends, 1 / wiring.impedance)
    rise[others] += np.linalg.solve(admittance[np.ix_(others, others)], more[others])
    return replace(wiring, voltage=wiring.voltage + rise[:count], current=wiring.current + more[:count])


def _fit(present: Present, knowledge: Knowledge, substation: int, radial: bool | None) -> Estimate:
    measurements = present.measurements
    names, own_input = measurements.inputs, measurements.own_input
    known, forbidden = _pairs(knowledge.known, own_input), _pairs(knowledge.forbidden, own_input)
    expected = np.where(np.arange(len(names)) == own_input[:, None], 1, -1)
    if (knowledge.sign * expected < 0).any() or knowledge.symmetric is False:
        raise LocumError(
            "A feeder's admittance matrix is symmetric, with a positive diagonal and negative links. "
            "Remove the signs, or the asymmetry, that contradict this."
        )
    small = len(names) <= meshed.MOST_BUSES
    if not small and (radial is False or known.any() or forbidden.any()):
        raise LocumError(
            f"Meshes, and known or forbidden lines, can be fitted for up to {meshed.MOST_BUSES} metered buses, and "
            f"there are {len(names):,}. Identify one part of the feeder at a time."
        )
    response = measure_response(measurements, substation, present.systematic)
    tree, response, notes = _best_tree(response, substation)
    lines = tree
    loop = meshed.loop_score(lines, response) if small else 0.0
    linked = lines.admittance(len(names)) != 0 if small else known
    disobeys = (known & ~linked).any() or (forbidden & linked).any()
    if disobeys and radial:
        raise LocumError("The best tree contradicts the known or forbidden lines. Use the method latent-mesh.")
    notes.append(f"The best tree leaves {lines.excess:.3g} times the misfit that noise alone would.")
    if response.current[substation] == -measurements.means[1][own_input == substation][0]:
        notes.append("The substation's meter counts its supply with the loads' sign, so it was turned round.")
    if radial is False or (radial is None and small and (disobeys or loop > LOOP or lines.excess > MOST_EXCESS)):
        mesh = meshed.meshed_lines(lines, response, known, forbidden)
        costs = [meshed.information_cost(fit.misfit, len(fit.ends), response) for fit in (lines, mesh)]
        # Faint loops also soak up the bias from unmetered loads, so a mesh must settle the matter or come close.
        settles = mesh.misfit < lines.misfit * (0.85 if mesh.excess < 1.8 else 0.4)
        if radial is False or disobeys or (settles and costs[1] < costs[0] - 5):
            lines, loop = mesh, 0.0
            advantage = ", and has the stated lines" if disobeys else ""
            notes.append(f"A mesh leaves {mesh.excess:.3g} times it{advantage}.")

    doubt = present.doubt or _doubt(lines, response, loop)
    admittance, error = lines.admittance(len(names)), lines.wider.std_error[: len(lines.ends)]
    allowance = response.systematic
    trusted = 3 * error + abs(lines.impedance - lines.fitted) / 2 < (LINE_TOLERANCE - allowance) * abs(lines.fitted)
    clear = 2.5 * lines.wider.of_admittance(admittance, response.buses) < (TOLERANCE - allowance) * abs(admittance)
    if lines is not tree:  # a mesh has no place for the spur that a bus without load may be on
        beside = (admittance[response.buses[~response.loaded]] != 0).any(axis=0)
        clear &= ~np.outer(beside, beside)
    line_trust, trust = (np.int8(CONDITIONAL) * (flags & (doubt is None)) for flags in (trusted, clear))
    impedance = np.linalg.inv(admittance[np.ix_(response.buses, response.buses)])
    wiring = Wiring(
        lines.ends,
        lines.impedance,
        lines.given.std_error,
        line_trust,
        substation,
        lines.radial,
        corrected_voltages(impedance, response, substation),
        response.current,
        np.insert(_path_error(lines, response), substation, 0),
    )
    std_error = lines.given.of_admittance(admittance, response.buses)
    findings = ([doubt] if doubt else []) + _findings(names, wiring, response)
    return Estimate(admittance[own_input], std_error[own_input], trust[own_input], findings, notes, wiring=wiring)


def _path_error(lines: Lines, response: Response) -> ndarray:
    """Of each bus's impedance to the substation: noise, and the errors that more rows would not reduce."""
    fitted, best = (lines.given.shapes**2 @ impedance for impedance in (lines.fitted, lines.impedance))
    bias = (USUAL_ERROR + response.systematic) * abs(fitted)  # no misfit shows an error that all gains share
    return np.sqrt(lines.wider.of_paths() ** 2 + bias**2 + abs(best - fitted) ** 2 / 4)


def _best_tree(response: Response, substation: int) -> tuple[Lines, Response, list[str]]:
    """Find the tree that fits best.

    If errors in the meters' gains explain much of its misfit, it is found again without them.
    """
    tree = radial_lines(search_tree(response), response, substation)
    if tree.excess < SUSPECT_EXCESS or not FEWEST_CALIBRATED <= len(response.buses) <= MOST_CALIBRATED:
        return tree, response, []
    corrected = GainFit(tree, response).corrected
    better = radial_lines(search_tree(corrected), corrected, substation)
    gains = GainFit(better, response)
    better = radial_lines(search_tree(gains.corrected), gains.corrected, substation)
    if better.excess > min(0.87 * tree.excess, MOST_EXCESS) or gains.size > 2 * USUAL_ERROR:
        return tree, response, []
    note = f"The meters' gains seem to be off by about {gains.size:.2%}, which is allowed for."
    return GainFit(better, response).allowed_for(better), gains.corrected, [note]


def _pairs(flags: ndarray, own_input: ndarray) -> ndarray:
    square = np.zeros((flags.shape[1], flags.shape[1]), bool)
    square[own_input] = flags
    return (square | square.T) & ~np.eye(len(square), dtype=bool)


def _doubt(lines: Lines, response: Response, loop: float) -> Finding | None:
    """A reason to trust no line."""
    length = (lines.fitted * np.conj(response.typical) / abs(response.typical)).real
    if response.strain(lines.excess) > MOST_EXCESS or loop > LOOP + 1:
        why = (
            f"the model leaves {lines.excess:.3g} times the misfit that noise would: the grid has a loop, regulator or "
            "second source that it lacks, a line was switched, or unmetered loads follow metered ones"
        )
        return Finding(EVERY_LINE, why, "Use rows in time order from one switching state, or meter the largest loads.")
    if (length < -4 * lines.given.std_error).any():
        why = "a line comes out with a clearly negative length"
        return Finding(EVERY_LINE, why, "Check for a meter with a wrong ratio, phase or bus name.")
    return None


def _findings(names: list[str], wiring: Wiring, response: Response) -> list[Finding]:
    buses = wiring.bus_names(names)
    findings = []
    weak = 3 * wiring.std_error > LINE_TOLERANCE * abs(wiring.impedance)
    if weak.any():
        worst = np.flatnonzero(weak)[np.argsort(-(wiring.std_error / abs(wiring.impedance))[weak])]
        ends = [buses[wiring.ends[k, 1]] for k in worst[:3]]
        findings.append(
            Finding(
                f"The impedance of the lines {listed((f'{buses[a]}-{buses[b]}' for a, b in wiring.ends[worst]), 8)}",
                "too little metered load varies through them, for the noise and the unmetered loads",
                f"Switch a metered load or inverter on and off at or beyond {listed(ends)}, or record more rows.",
            )
        )
    if idle := listed(np.array(names)[response.buses[~response.loaded]], 8):
        findings.append(
            Finding(
                f"Whether these buses lie on the line or on a spur ({idle})",
                "they have no metered load that varies, so a spur's end looks like its junction",
                "Meter a load there, or connect one for a while.",
            )
        )
    unmetered = abs(response.current.sum()) / abs(response.current[wiring.substation])
    if unmetered > 0.02:
        findings.append(
            Finding(
                "How a line divides at unmetered buses along it, and any branch without a meter",
                f"only their sum shows in the readings; {unmetered:.0%} of the substation's current is unmetered",
                "Meter a bus on the line or the branch in question.",
            )
        )
    return findings
