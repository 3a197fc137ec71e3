"""From readings to a checked feeder."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from locum.errors import listed
from locum.identify.laws.estimate import Finding
from locum.identify.measurements import Readings
from locum.identify.meters import checks
from locum.identify.meters.changes import Change, find_change
from locum.identify.meters.circuit import Lines, drops
from locum.identify.meters.clocks import align_whole_intervals, steps_of
from locum.identify.meters.effects import SURE, checked_supply, effects_of, guess_exports, settle_signs
from locum.identify.meters.estimation import Estimation
from locum.identify.meters.gains import FAR_OFF
from locum.identify.meters.head import disagrees, head_shares, match_terminals
from locum.identify.meters.impedances import Fit, fit_lines
from locum.identify.meters.phases import DECISIVE, find_phases, is_one_circuit, margin, on_one_wire
from locum.identify.meters.result import History, MeteredFeeder, Meters, stamp
from locum.identify.meters.series import FEWEST_ROWS, LOW_VOLTAGE, Series, fill_powers, series_of, usable_rows
from locum.identify.meters.uncertainty import Uncertainty
from locum.identify.meters.upstream import Upstream, fit_upstream

FIRST_ROWS = 10_000  # are enough for a first tree
HELD_OUT = 0.2  # the last share of the time
MOST_PASSES, MOST_CHANGES, BLOCKS = 6, 3, 28
LEAST_BIAS, UNMETERED_BIAS, SHIFT_BIAS = 0.003, 0.015, 0.1  # shares of a drop; the last is for each interval of shift
UNKNOWN_VARS_BIAS = {True: 0.08, False: 0.4}  # at low and at medium voltage
TRANSFORMER_RATIO = {True: 4.0, False: 20.0}  # the usual X/R
CHARGING_BIAS = 0.015  # where no head meter shows the cables' charging current
EXPORTS_BIAS = 0.08  # where the direction of solar power was inferred
FEW_READINGS = 0.5  # of the rows


def identify_meters(readings: Readings, substation: object = None, are_totals: bool = False) -> MeteredFeeder:
    """`are_totals` says that on a balanced feeder, a meter's only channel holds the power of three phases."""
    earlier: list[History] = []  # of each state that the feeder has left, with the busbar's voltage at each channel
    notes, switched, objection = list(readings.notes), [], None
    while True:
        series = series_of(readings, substation)
        state, whole_intervals, power_coverage, shares = _start(series, are_totals)
        fitted, change = _fit_early_rows(state)
        if change is None:
            break
        switched.append(stamp(series.times[change.row]))
        event = f"feeder changed at {switched[-1]}, most at {listed(np.array(series.names)[change.channels])}"
        if usable_rows(readings)[change.row :].sum() < FEWEST_ROWS or len(switched) > MOST_CHANGES:
            objection = f"the {event}, and too few readings follow in one state"
            break
        notes.append(f"The {event}. The model is of its state since then.")
        before, after = slice(change.row), slice(change.row, None)
        earlier.append(
            History(series.times[before], (state.volts + state.drops)[before], series.power[before], state.unmetered)
        )
        readings = replace(
            readings, **{name: getattr(readings, name)[after] for name in ("times", "volts", "watts", "vars")}
        )
        del state, series
    held_out = checks.check_held_out(state.residual, state.drops, fitted, state.noise, state.channels)
    fit, pooled, misfit, is_scaled, asymmetry = _fit_all_rows(state)
    upstream, channels = _upstream(state, fit.lines), state.channels

    objection = objection or held_out.objection
    remedy = "Check the clocks, that the meters share one transformer, and that no loop is closed; or wait for data."
    if disagrees(shares):
        objection = f"the head's power changes by {shares[1]:.2g} W for a customer's watt, so one has a wrong factor"
        remedy = "Check the units and multipliers of both. If the head's is wrong, give only its voltages."
    if objection is None and (usual := np.median(misfit[~series.is_head])) > checks.WORST_MISFIT:
        objection = f"{usual:.0%} of a usual drop follows the loads as it cannot in a tree"
    if objection is None:
        behind = 0 if state.sees_busbar else complex(*upstream.parts[:2])
        checks.check_units(fit.lines.own @ fit.lines.feeds + behind, state.level)
    is_stray = _strays(state, misfit)
    is_sound, findings = _doubts(series, np.minimum(state.coverage, power_coverage), is_stray, is_scaled)
    if objection is not None:
        is_sound, findings = np.zeros_like(is_sound), [Finding("The whole feeder", objection, remedy)]
    phase_is_sure = (margin(state.check_phases(with_doubt=True), channels.phase) > DECISIVE) & state.phases.are_distinct
    if objection is None and (is_open := ~phase_is_sure & ~series.is_head & is_sound & state.phases.are_distinct).any():
        what = f"The phase of {listed(np.array(series.names)[is_open], 12)}"
        findings.append(Finding(what, "another phase fits almost as well", "Give the head's powers, or more readings."))
    phase_is_sure &= (objection is None) & ~is_stray
    says_phases = series.is_total.any() or (series.terminal >= 0).any()
    has_known_scale = bool(channels.wires == 3 or says_phases or state.level > LOW_VOLTAGE)
    _note_corrections(series, state, *whole_intervals)
    clock_s = -(whole_intervals[0] + state.early) * series.interval
    gain = state.gain.astype(float) - 1
    return MeteredFeeder(
        customers=series.customers,
        channels=channels,
        letters=state.phases.letters,
        details=Meters(
            np.array(series.names), series.is_total, is_sound, phase_is_sure, gain, clock_s, _volt_error(state)
        ),
        tree=fit.lines,
        uncertainty=_uncertainty(state, fit, pooled, upstream, misfit, held_out, asymmetry),
        history=_history(state, earlier),
        level=state.level,
        sees_busbar=state.sees_busbar,
        has_known_scale=has_known_scale,
        held_out=held_out,
        objection=objection,
        switched=switched,
        rows_used=int((state.row_weights(slice(None)) > 0).sum()),
        notes=notes + series.notes,
        findings=findings + _general_findings(state, has_known_scale),
    )


def _fit_all_rows(state: Estimation) -> tuple[Fit, Fit, ndarray, ndarray, float]:
    """The tree's fit, alone and with rivals; each channel's misfit; whose power has a wrong factor; the asymmetry."""
    moments, search = state.refit(slice(None), in_detail=True)
    assert state.fit is not None and state.tree is not None
    fit, channels, rivals = state.fit, state.channels, search.near_misses(state.tree)
    del search
    guess = np.r_[fit.lines.own.real, np.zeros(len(rivals))]
    pooled = fit_lines(moments, channels, np.vstack([fit.lines.feeds, rivals]), guess, state.prior, 1, BLOCKS)
    scale, error = checks.power_scales(moments, fit, channels)
    misfit, is_scaled = checks.misfit(moments, fit, channels, state.noise), abs(scale - 1) > 0.15 + 2 * SURE * error
    return fit, pooled, misfit, is_scaled, checks.asymmetry(moments, fit, channels, state.noise)


def _doubts(series: Series, coverage: ndarray, is_stray: ndarray, is_scaled: ndarray) -> tuple[ndarray, list[Finding]]:
    """Against which channels nothing speaks, and what speaks against the others."""
    doubts = (
        (coverage < FEW_READINGS, "fewer than half of their voltages or powers were read", "Give more readings."),
        (is_stray, "their voltages do not follow the others'", "Check their clocks, and that they are on this feeder."),
        (is_scaled, "their powers do not match their effect on other voltages", "Check their multipliers and units."),
    )
    is_sound, findings = np.ones(len(coverage), bool), []
    for is_doubtful, why, remedy in doubts:
        if (is_doubtful := is_doubtful & ~series.is_head & is_sound).any():
            findings.append(Finding(listed(np.array(series.names)[is_doubtful], 12), why, remedy))
            is_sound &= ~is_doubtful
    return is_sound, findings


def _history(state: Estimation, earlier: list[History]) -> History:
    """All recorded hours. Those before a change have the voltages that the present feeder would have had."""
    parts = [History(state.series.times, state.volts, state.series.power, state.unmetered)]
    for part in reversed(earlier):
        if part.volts.shape[1] != len(state.gain):  # it was taken for balanced, and the present state is not
            break
        volts = busbar = (part.volts @ _means_of_wires(state))[:, state.channels.phase]
        for _ in range(3):
            volts = busbar - drops(state.matrix, volts, part.power + state.unmetered)
        parts.insert(0, replace(part, volts=volts))
    if len(parts) == 1:
        return parts[0]
    times, volts, power = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("times", "volts", "power")
    )
    return History(times, volts, power, state.unmetered)


def _start(series: Series, are_totals: bool) -> tuple[Estimation, tuple[ndarray, int], ndarray, ndarray]:
    """All that needs no tree.

    Also returns the shifts by whole intervals, the share of each power that was read, and the head's shares.
    """
    level = float(np.nanmedian(series.volts[:: len(series.times) // 500 + 1]))
    whole_intervals = align_whole_intervals(series)
    guess_exports(series)
    lost = fill_powers(series)
    effects = effects_of(series)
    if settle_signs(series, effects):
        effects = effects_of(series)
    supply, shares = checked_supply(series, lost), head_shares(series, lost)
    if supply is not None:
        supply = match_terminals(series, supply)
    if is_one_circuit(series, level):
        phases = on_one_wire(series)
    else:
        phases = find_phases(series, effects, supply if series.is_head.sum() == 3 else None)
    if series.is_head.sum() < phases.channels.wires:
        shares[:] = np.nan  # it may read one phase alone
    if phases.channels.wires == 1 and not series.is_total.any():
        if not disagrees(shares / 3):  # the customers may give one phase's power
            shares /= 3
        series.is_total = (series.terminal < 0) & are_totals
        if supply is not None and supply.shape[1] == 3:  # a three-phase head shows whether the others give totals
            metered = np.diff(series.power.real[:, ~series.is_head].sum(axis=1))
            series.is_total = (series.terminal < 0) & (
                steps_of(supply.real).sum(axis=1) @ metered < 2 * metered @ metered
            )
        if supply is not None and (supply.shape[1] == 3 or are_totals):
            supply /= 3
        series.power[:, series.is_total] /= 3
    if supply is not None and supply.shape[1] < phases.channels.wires:
        supply = None
    series.power[:, series.is_head] = 0
    return Estimation(series, phases, supply, level), whole_intervals, 1 - lost.mean(axis=0), shares


def _fit_early_rows(state: Estimation) -> tuple[int, Change | None]:
    """Fit all but the held-out rows. Returns their number, and a change of the feeder, if all rows show one."""
    read = state.read.sum(axis=1).cumsum()
    rows = int(np.searchsorted(read, (1 - HELD_OUT) * read[-1]))
    first = slice(int(np.searchsorted(read, read[rows] - FIRST_ROWS * len(state.gain))), rows)
    state.refit(first)
    state.refit(first, afresh=True)
    for _ in range(MOST_PASSES - 2):
        was_mended = state.mend()
        state.refit(slice(rows))
        if not was_mended:
            break
    return rows, find_change(state.residual, state.drops, state.has_unmetered)


def _means_of_wires(state: Estimation) -> ndarray:
    """(channel, wire): the weights that give the busbar's voltage; the head's alone, where it has that phase."""
    weights = state.channels.on_wires * (state.coverage + 1e-9) * np.where(state.channels.is_head, 1e4, 1)
    return (weights.T / weights.sum(axis=1).clip(1e-20)).astype(np.float32)


def _upstream(state: Estimation, lines: Lines) -> Upstream:
    rest = state.varying_rest()
    busbar = (state.volts + state.drops) @ _means_of_wires(state)
    used = state.channels.on_wires.any(axis=1)
    busbar[:, ~used] = busbar[:, used].mean(axis=1, keepdims=True)
    amps, power = state.amps, state.loads()
    if rest is not None:
        amps, power = amps + rest, power + rest * busbar
    ratio = TRANSFORMER_RATIO[state.level < LOW_VOLTAGE] if state.sees_busbar else 2.0  # the latter includes lines
    doubt = np.median(abs(lines.own @ lines.feeds)) * (0.05 if state.has_unmetered else 0.005) * (not state.sees_busbar)
    return fit_upstream(
        busbar, amps, power, state.row_weights(slice(None)) > 0, 4 if state.is_shifted else 1, ratio, doubt
    )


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
    state: Estimation,
    fit: Fit,
    pooled: Fit,
    upstream: Upstream,
    misfit: ndarray,
    held_out: checks.HeldOut,
    asymmetry: float,
) -> Uncertainty:
    def parts(lines: Lines) -> ndarray:
        values = np.array([lines.own.real, lines.own.imag, lines.mutual.real, lines.mutual.imag])
        return np.pad(values, ((0, 0), (0, len(pooled.lines.own) + 1 - len(lines.own))))

    values, shift = parts(fit.lines), parts(pooled.lines) - parts(fit.lines)
    values[:, -1] = upstream.parts
    shifted = SHIFT_BIAS * (abs(state.late) + np.maximum(abs(state.early), state.early.std()))
    unforeseen = max(abs(held_out.scale - 1) - 2 * held_out.scale_error, 0)
    bias = np.sqrt(LEAST_BIAS**2 + (UNMETERED_BIAS * state.has_unmetered) ** 2 + shifted**2 + unforeseen**2 + misfit**2)
    if state.supply is None and state.level > LOW_VOLTAGE:
        bias = np.hypot(bias, CHARGING_BIAS)
    if state.series.may_export.any():
        bias = np.hypot(bias, EXPORTS_BIAS)
    blind = 0.0  # without the head's power, unmetered current passes for impedance upstream
    if state.supply is None:
        blind = 0.3 if state.has_unmetered else 0.15 if state.channels.wires == 1 else 0.02
    lacks_vars = (
        np.where(state.series.unsigned[1], _doubt_of_signs(state), ~state.series.has_vars) * ~state.series.is_head
    )
    lacks_vars = np.maximum(lacks_vars, lacks_vars[~state.series.is_head].mean())
    return Uncertainty(
        np.vstack([pooled.lines.feeds, np.ones(len(state.series.customers), bool)]),
        values,
        shift,
        np.concatenate([pooled.draws, upstream.draws[..., None]], axis=2).astype(np.float32),
        np.pad(pooled.by_block, ((0, 0), (0, 0), (0, 1))).astype(np.float32),
        bias,
        float(np.hypot(2 * np.median(bias), blind + 0.5 * lacks_vars.mean())),
        UNKNOWN_VARS_BIAS[state.level < LOW_VOLTAGE] * lacks_vars,
        asymmetry,
    )


def _doubt_of_signs(state: Estimation) -> float:
    """The share of the head's steps in reactive power that the customers' miss, as their signs are only assumed."""
    rest = state.rest()
    if rest is None or not state.series.has_vars[state.series.is_head].all():
        return 1.0
    missed, whole = (np.diff(amps.imag, axis=0).std() for amps in (rest, rest + state.amps))
    return float(min(missed / (whole + 1e-12), 1))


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
    if (is_off := abs(state.gain - 1) > FAR_OFF).any():
        series.notes.append(
            f"The voltage of {listed(np.array(series.names)[is_off])} is up to {abs(state.gain - 1).max():.1%} off "
            "what the other meters imply. This was taken for an error of the meter, and corrected."
        )
    if state.has_unmetered:
        series.notes.append("Some load or generation is not metered. The errors allow for it.")
    if (series.unsigned & ~series.is_head).any():
        series.notes.append("The signs of powers that came from a current were inferred from the voltages.")
    if not state.sees_busbar:
        series.notes.append("No meter reads the busbar's voltage, so each path includes the transformer.")
    if state.channels.wires == 3 and not (series.terminal[series.is_head] >= 0).any():
        series.notes.append("With no three-phase meter at the head, the phase that is called a is a free choice.")
