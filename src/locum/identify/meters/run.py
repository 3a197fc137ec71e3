"""From readings to a checked feeder."""

import numpy as np
from numpy import ndarray

from locum.errors import listed
from locum.identify.laws.estimate import Finding
from locum.identify.measurements import Readings
from locum.identify.meters import checks
from locum.identify.meters.changes import find_change
from locum.identify.meters.circuit import Lines, drops
from locum.identify.meters.clocks import align_whole_intervals
from locum.identify.meters.effects import SURE, checked_supply, effects_of, guess_exports, settle_signs
from locum.identify.meters.estimation import Estimation
from locum.identify.meters.impedances import Fit, fit_lines
from locum.identify.meters.phases import DECISIVE, find_phases, is_one_circuit, margin, on_one_wire
from locum.identify.meters.result import History, MeteredFeeder, Meters, stamp
from locum.identify.meters.series import FEWEST_ROWS, LOW_VOLTAGE, Series, fill_powers, series_of
from locum.identify.meters.uncertainty import Uncertainty
from locum.identify.meters.upstream import Upstream, fit_upstream

HELD_OUT = 0.2  # the last share of the time
MOST_PASSES, MOST_CHANGES, BLOCKS = 6, 3, 28
LEAST_BIAS, UNMETERED_BIAS, SHIFT_BIAS = 0.003, 0.015, 0.1  # shares of a drop; the last is for each interval of shift
UNKNOWN_VARS_BIAS = {True: 0.08, False: 0.4}  # at low and at medium voltage
FEW_READINGS = 0.5  # of the rows


def identify_meters(readings: Readings, substation: object = None, are_totals: bool = False) -> MeteredFeeder:
    """`are_totals` says that on a balanced feeder, a meter's only channel holds the power of three phases."""
    series = series_of(readings, substation)
    state, whole_intervals, power_coverage = _start(series, are_totals)
    findings: list[Finding] = []
    switched: list[np.datetime64] = []
    earlier_busbar, objection = [], None
    while True:
        fitted = _fit_early_rows(state)
        change = find_change(state.residual, state.drops)
        if change is None:
            break
        switched.append(state.series.times[change.row])
        when, names = stamp(switched[-1]), listed(np.array(series.names)[change.channels])
        if len(state.series.times) - change.row < FEWEST_ROWS or len(switched) > MOST_CHANGES:
            objection = f"the feeder changed at {when}, most at {names}, and too few readings follow in one state"
            break
        series.notes.append(f"The feeder changed at {when}, most at {names}. The model is of its state since then.")
        earlier_busbar.append((state.volts + state.drops)[: change.row])
        state.forget_before(change.row)
    held_out = checks.check_held_out(state.residual, state.drops, fitted, state.noise, state.channels)

    moments, search = state.refit(slice(None), in_detail=True)
    assert state.fit is not None and state.tree is not None
    fit, channels, customers = state.fit, state.channels, ~series.is_head
    rivals = search.near_misses(state.tree)
    del search
    guess = np.r_[fit.lines.own.real, np.zeros(len(rivals))]
    pooled = fit_lines(moments, channels, np.vstack([fit.lines.feeds, rivals]), guess, state.prior, 2, BLOCKS)
    misfit = checks.misfit(moments, fit, channels, state.noise)
    scale, scale_error = checks.power_scales(moments, fit, channels)
    del moments
    upstream = _upstream(state)

    objection = objection or held_out.objection
    if objection is None and np.median(misfit[customers]) > checks.WORST_MISFIT:
        objection = f"{np.median(misfit[customers]):.0%} of a usual drop follows the loads as it cannot in a tree"
    if objection is None:
        paths = (fit.lines.own @ fit.lines.feeds) + (0 if state.sees_busbar else complex(*upstream.parts[:2]))
        checks.check_units(paths, state.level)
    else:
        remedy = (
            "Check the clocks, that the meters share one transformer, and that no loop is closed; or wait for data."
        )
        findings.append(Finding("The whole feeder", objection, remedy))

    is_sound = np.full(len(customers), objection is None)
    doubts = {
        "fewer than half of their voltages or powers were read": (
            np.minimum(state.coverage, power_coverage) < FEW_READINGS,
            "Give more of their readings.",
        ),
        "their voltages do not follow the others' as on one feeder": (
            _strays(state, misfit),
            "Check that they belong to this transformer, and their clocks.",
        ),
        "their powers do not match their effect on the neighbours' voltages": (
            abs(scale - 1) > 0.15 + 2 * SURE * scale_error,
            "Check their multipliers, and whether they meter the whole customer.",
        ),
    }
    for why, (is_doubtful, remedy) in doubts.items():
        if (is_doubtful := is_doubtful & customers & is_sound).any():
            findings.append(Finding(listed(np.array(series.names)[is_doubtful], 12), why, remedy))
            is_sound &= ~is_doubtful
    phase_is_sure = (margin(state.check_phases(), channels.phase) > DECISIVE) & state.phases.are_distinct
    phase_is_sure &= (objection is None) & ~_strays(state, misfit)
    has_known_scale = (
        channels.wires == 3 or series.is_total.any() or (series.terminal >= 0).any() or state.level > LOW_VOLTAGE
    )
    findings += _general_findings(state, has_known_scale)
    _note_corrections(series, state, *whole_intervals)

    early_s = (whole_intervals[0] + state.early) * series.interval
    meters = Meters(
        np.array(series.names), series.is_total, is_sound, phase_is_sure, state.gain - 1.0, -early_s, _volt_error(state)
    )
    volts = state.volts
    if switched and earlier_busbar:  # as they would have been in the present state
        busbar = np.vstack(earlier_busbar)
        busbar = (busbar @ _means_of_wires(state))[:, channels.phase]
        earlier = busbar
        for _ in range(3):
            earlier = busbar - drops(state.matrix, earlier, series.power[: len(busbar)])
        volts = np.vstack([earlier, volts])
    return MeteredFeeder(
        customers=series.customers,
        channels=channels,
        letters=state.phases.letters,
        details=meters,
        tree=fit.lines,
        uncertainty=_uncertainty(state, fit, pooled, upstream, misfit, held_out),
        history=History(series.times, volts, series.power),
        sees_busbar=state.sees_busbar,
        has_known_scale=bool(has_known_scale),
        held_out=held_out,
        objection=objection,
        switched=[stamp(time) for time in switched],
        rows_used=int((state.row_weights(slice(None)) > 0).sum()),
        notes=series.notes,
        findings=findings,
    )


def _start(series: Series, are_totals: bool) -> tuple[Estimation, tuple[ndarray, int], ndarray]:
    """All that needs no tree. Also returns the shifts by whole intervals, and the share of each power that was read."""
    level = float(np.nanmedian(series.volts[:: len(series.times) // 500 + 1]))
    whole_intervals = align_whole_intervals(series)
    guess_exports(series)
    lost = fill_powers(series)
    effects = effects_of(series)
    if settle_signs(series, effects):
        effects = effects_of(series)
    supply = checked_supply(series, lost, series.is_head.sum())
    if is_one_circuit(series, level):
        phases = on_one_wire(series)
    else:
        phases = find_phases(series, effects, supply if series.is_head.sum() == 3 else None)
    if phases.channels.wires == 1 and are_totals and not series.is_total.any():
        series.is_total = series.terminal < 0
        series.power[:, series.is_total] /= 3
        supply = checked_supply(series, lost, series.is_head.sum())
    if supply is not None and supply.shape[1] < phases.channels.wires:
        supply = None
    series.power[:, series.is_head] = 0
    return Estimation(series, phases, supply, level), whole_intervals, 1 - lost.mean(axis=0)


def _fit_early_rows(state: Estimation) -> int:
    """Fit all but the held-out rows, and return their number."""
    rows = int(np.searchsorted(state.read.sum(axis=1).cumsum(), (1 - HELD_OUT) * state.read.sum()))
    if state.tree is None:
        state.refit(slice(rows))
    state.refit(slice(rows), afresh=True)
    for _ in range(MOST_PASSES - 2):
        was_mended = state.mend()
        state.refit(slice(rows))
        if not was_mended:
            break
    return rows


def _means_of_wires(state: Estimation) -> ndarray:
    """(channel, wire): the weights that give the busbar's voltage; the head's alone, where it has that phase."""
    weights = state.channels.on_wires * (state.coverage + 1e-9) * np.where(state.channels.is_head, 1e4, 1)
    return (weights.T / weights.sum(axis=1).clip(1e-20)).astype(np.float32)


def _upstream(state: Estimation) -> Upstream:
    amps = (state.series.power / state.volts) @ state.channels.on_wires.T.astype(np.float32)
    if (rest := state.unmetered_amps()) is not None:
        amps = amps + rest
    busbar = (state.volts + state.drops) @ _means_of_wires(state)
    used = state.channels.on_wires.any(axis=1)
    busbar[:, ~used] = busbar[:, used].mean(axis=1, keepdims=True)
    return fit_upstream(busbar, amps, state.row_weights(slice(None)) > 0, 4 if state.is_shifted else 1)


def _strays(state: Estimation, misfit: ndarray) -> ndarray:
    """Channels whose own noise is far above the others', and above the drops that there are to explain."""
    own = (state.residual**2).sum(axis=0) / state.read.sum(axis=0).clip(1)
    return (own > 9 * np.median(own) + state.drops.var(axis=0)) | (misfit > 2 * checks.WORST_MISFIT)


def _volt_error(state: Estimation) -> ndarray:
    """Of a recorded voltage, once it is corrected for its meter's gain and noise."""
    noise = state.noise
    leak = (noise.patterns**2 * (1 - 1 / noise.sizes)).sum(axis=1) * noise.variance
    return np.sqrt(state.volt_error**2 + leak)


def _uncertainty(
    state: Estimation, fit: Fit, pooled: Fit, upstream: Upstream, misfit: ndarray, held_out: checks.HeldOut
) -> Uncertainty:
    def parts(lines: Lines) -> ndarray:
        values = np.array([lines.own.real, lines.own.imag, lines.mutual.real, lines.mutual.imag])
        return np.pad(values, ((0, 0), (0, len(pooled.lines.own) + 1 - len(lines.own))))

    values, shift = parts(fit.lines), parts(pooled.lines) - parts(fit.lines)
    values[:, -1] = upstream.parts
    shifted = SHIFT_BIAS * (abs(state.late) + np.maximum(abs(state.early), state.early.std()))
    unforeseen = max(abs(held_out.scale - 1) - 2 * held_out.scale_error, 0)
    bias = np.sqrt(LEAST_BIAS**2 + (UNMETERED_BIAS * state.has_unmetered) ** 2 + shifted**2 + unforeseen**2 + misfit**2)
    is_blind = state.has_unmetered and state.supply is None  # so unmetered current passes for impedance upstream
    lacks_vars = ~state.series.has_vars & ~state.series.is_head
    lacks_vars = np.maximum(lacks_vars, lacks_vars[~state.series.is_head].mean())
    return Uncertainty(
        np.vstack([pooled.lines.feeds, np.ones(len(state.series.customers), bool)]),
        values,
        shift,
        np.concatenate([pooled.draws, upstream.draws[..., None]], axis=2).astype(np.float32),
        np.pad(pooled.by_block, ((0, 0), (0, 0), (0, 1))).astype(np.float32),
        bias,
        float(np.hypot(2 * np.median(bias), 0.3 * is_blind + 0.5 * lacks_vars.mean())),
        UNKNOWN_VARS_BIAS[state.level < LOW_VOLTAGE] * lacks_vars,
    )


def _general_findings(state: Estimation, has_known_scale: bool) -> list[Finding]:
    series, findings = state.series, []
    if not has_known_scale:
        why = "the feeder is balanced, and its powers may be those of one phase or of three. They were taken as one's"
        remedy = "If they are totals, give --base-kv. If not, end the channels' names in _a. What-ifs hold either way."
        findings.append(Finding("The scale of the impedances", why, remedy))
    if not state.phases.are_distinct:
        why = "the three groups of meters may be phases, or branches of a balanced feeder"
        findings.append(Finding("The phases", why, "Add a three-phase meter at the head, or a longer record."))
    if (lacks_vars := ~series.has_vars & ~series.is_head).any():
        names = listed(np.array(series.names)[lacks_vars])
        why = f"there is no reactive power for {names}, so some reactance passes for resistance"
        findings.append(Finding("The reactances", why, "Export the reactive power, or the power factor."))
    return findings


def _note_corrections(series: Series, state: Estimation, early: ndarray, late: int) -> None:
    seconds = (early + state.early) * series.interval
    if (wrong := abs(seconds) > 0.03 * series.interval).any():
        worst = abs(seconds).argmax()
        series.notes.append(
            f"The clocks of {len(set(series.customer[wrong]))} meters were corrected, most that of "
            f"{series.names[worst]}, which is {abs(seconds[worst]):.0f} s {'slow' if seconds[worst] > 0 else 'fast'}."
        )
    if abs(lag := (late + state.late) * series.interval) > 0.03 * series.interval:
        series.notes.append(
            f"The powers {'trail' if lag > 0 else 'lead'} the voltages by {abs(lag):.0f} s, which was corrected."
        )
    if state.has_unmetered:
        series.notes.append("Some load or generation is not metered. The errors allow for it.")
    if (series.unsigned & ~series.is_head).any():
        series.notes.append("The signs of powers that came from a current were inferred from the voltages.")
    if not state.sees_busbar:
        series.notes.append("No meter reads the busbar's voltage, so each path includes the transformer.")
    if state.channels.wires == 3 and not (series.terminal[series.is_head] >= 0).any():
        series.notes.append("With no three-phase meter at the head, the phase that is called a is a free choice.")
