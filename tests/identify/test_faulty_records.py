"""Records with the faults that real ones have, against the simulator that made them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from phasor_records import Case, simulate

from locum import LocumError
from locum.identify import identify, load
from locum.identify.laws.algebra import laplacian, ntve
from locum.identify.measurements.gaps import completed

pytestmark = pytest.mark.filterwarnings("ignore::locum.LocumWarning")


@pytest.fixture(scope="module")
def clean():
    return simulate(Case(buses=8, days=5), 0)


def checked(case, seed=0):
    """The result, once its labels and a what-if are found true; and that what-if's relative error."""
    record = simulate(case, seed)
    result, bus = identify(record.table), record.metered[-1]
    answer, true = result.what_if(generation={bus: 1}).buses.iloc[-1], record.rise(bus, 1)
    counts = record.audit(result)

    assert counts["wrong lines"] + counts["wrong coefficients"] == 0
    assert answer["low_percent"] < true < answer["high_percent"]
    return result, counts, abs(answer["change_percent"] / true - 1)


def test_cable_capacitance_is_not_taken_for_gains():
    for seed in range(3):
        result, counts, error = checked(Case(), seed)
        assert error < 0.02 and counts["trusted lines"] >= 7
        assert not any("gains" in note for note in result.notes)


@pytest.mark.parametrize(
    ("case", "note"),
    [
        ({"lag": 0.3}, "The powers trail the voltages by 4.5"),
        ({"lag": -4}, "The powers lead the voltages by 60 minutes"),
        ({"clocks": 0.15, "within": 2}, "These meters' clocks are off"),
    ],
)
def test_clocks_are_found_and_corrected(case, note):
    result, counts, error = checked(Case(buses=8, days=7, **case))
    assert any(own.startswith(note) for own in result.notes)
    assert error < 0.02 and counts["trusted lines"] >= 4


@pytest.mark.parametrize("case", [{}, {"unmetered": 0.2, "buses": 15, "gaps": 0.03}])
def test_a_switching_is_timed_and_the_present_state_modelled(case):
    result, _, error = checked(Case(switched=0.75, days=16, **case), 3)
    assert any("switched at 2026-05-13 00:00" in note for note in result.notes)
    assert error < 0.05 and result.rows_used <= 4 * 96


def test_a_switching_in_the_last_rows_gives_no_answer(tmp_path):
    result = load(identify(simulate(Case(switched=0.99), 3).table).save(tmp_path))
    with pytest.raises(LocumError, match=r"rejected.*changed at 2026-05-14 20:30"):
        result.what_if(generation={5: 1})
    assert not result.estimate.trust.any()


@pytest.mark.parametrize("case", [{"step": 0.0043}, {"step": 0.0043, "drift": 0}])
def test_rounded_voltages_earn_no_false_label(case):
    for seed in range(2):
        result, _, _ = checked(Case(**case), seed)
        assert abs(result.lines["r"][0] / (3 * 0.501) - 1) < 3 * result.lines["std_error"][0] / 1.5


def test_unmetered_solar_earns_no_false_label():
    counts = sum((checked(Case(buses=15, unmetered=0.3, solar=0.4), seed)[1] for seed in range(3)), Counter())
    assert counts["trusted lines"] > 0.3 * counts["lines"]


def test_rows_with_gaps_are_used():
    result, counts, error = checked(Case(buses=20, days=10, gaps=0.04))
    assert result.rows_used == result.rows_read and error < 0.05 and counts["trusted lines"] > 5


def test_a_linear_law_uses_rows_with_gaps(dampers):
    x, y = (
        np.where(np.random.default_rng(k).random(v.shape) < 0.04, np.nan, v)[:1000]
        for k, v in enumerate((dampers.x, dampers.y))
    )
    result = identify(x, y)
    assert result.rows_used > 990 and ntve(result.matrix, dampers.truth) < 2


def test_filled_gaps_keep_the_covariance():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3000, 8)).view(complex) @ rng.standard_normal((4, 8)).view(complex)
    filled, unknown = completed(np.where(rng.random(values.shape) < 0.15, np.nan, values))
    assert ntve(np.cov(filled.T) + unknown / len(values), np.cov(values.T)) < 2


def test_voltages_to_neutral_give_the_same_lines_or_a_refusal(clean):
    to_neutral = clean.table.assign(**{name: clean.table[name] / 3**0.5 for name in clean.table.filter(like="vm_")})
    ours, true = (identify(table, base_kv=20) for table in (to_neutral, clean.table))

    np.testing.assert_allclose(ours.lines["r_ohm"], true.lines["r_ohm"], rtol=1e-4)
    np.testing.assert_allclose(ours.predict(to_neutral), true.predict(clean.table), rtol=1e-4)
    with pytest.raises(LocumError, match=r"--base-kv 0.4 or 0.23"):
        identify(to_neutral.assign(**{name: to_neutral[name] / 50 for name in to_neutral.filter(like="vm_")}))


@pytest.mark.parametrize(("per_unit", "message"), [(False, "the voltages have one"), (True, "may be kW as well as MW")])
def test_powers_with_no_unit_are_refused(clean, per_unit, message):
    table = clean.table.set_index("time")
    table *= np.select([table.columns.str.match("[pq]"), table.columns.str.match("vm") & per_unit], [1000, 1 / 20], 1)
    table.columns = table.columns.str.replace(r" \[(M\w+|kV)\]" if per_unit else r" \[M\w+\]", "", regex=True)
    with pytest.raises(LocumError, match=message):
        identify(table)


def rooms(x_noise, y_noise, hidden=0):
    """Temperatures that wander, and the heat that holds them."""
    rng = np.random.default_rng(0)
    law = laplacian(6, np.c_[np.arange(5), np.arange(1, 6)], rng.uniform(30, 110, 5)) + 30 * np.eye(6)
    x = 22 + pd.DataFrame(rng.standard_normal((2000, 6))).ewm(alpha=0.05).mean().to_numpy() * 15
    seen = slice(6 - hidden)
    noise = rng.standard_normal((2, *x.shape)) * rng.uniform(0.5, 2, (2, 1, 6))
    return identify((x + x_noise * noise[0])[:, seen], (x @ law + y_noise * noise[1])[:, seen]), law[seen, seen]


@pytest.mark.parametrize(("x_noise", "y_noise"), [(0, 0.1), (0.02, 0), (0.02, 3)])
def test_a_fully_metered_network_earns_its_labels(x_noise, y_noise):
    result, law = rooms(x_noise, y_noise)
    assert (result.estimate.trust[law != 0] > 0).all() and not result.findings
    np.testing.assert_allclose(result.matrix, law, rtol=0.02)


def test_a_hidden_node_is_not_taken_for_a_noisy_sensor():
    result, _ = rooms(0.02, 3, hidden=1)
    assert result.estimate.beside_hidden[-1] and not result.estimate.trust[-1].any()


@pytest.mark.parametrize("digits", [3, 6])
def test_inputs_that_are_tied_but_for_rounding_are_not_trusted(digits):
    x = np.random.default_rng(0).standard_normal((60, 2))[:, [0, 0, 1]] * [1, 2, 1]
    result = identify(x.round(digits), (x @ [[1, -1, 0], [-1, 2.5, -1.5], [0, -1.5, 1.5]]).round(digits))
    assert not result.estimate.trust[:, :2].any() and "nodes 1, 2" in result.findings[0].what


@pytest.mark.parametrize(("unit", "equation"), [(1, "y_1 = 2e+05 x_1 + 150"), (1000, "y_1 = 200 x_1 + 150")])
def test_a_constant_is_kept_in_any_unit(unit, equation):
    metres = np.random.default_rng(0).uniform(0, 1e-3, 50)
    assert identify(unit * metres, (2e5 * metres + 150).round(3)).equations() == [equation]
