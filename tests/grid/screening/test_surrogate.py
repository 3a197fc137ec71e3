import gzip
import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import locum
from locum._support.folders import cache_folder
from locum.errors import LocumError
from locum.grid.screening import checkpoints, work
from locum.grid.screening.surrogate import bands, ledger, study
from locum.grid.screening.tally import Tally
from locum.grid.screening.words import summary

STEPS = 300
pytestmark = pytest.mark.filterwarnings("ignore:The output of gen_1 is solved")


@cache
def case30():
    return locum.grid.read("case30")


def series(low=0.6, high=1.0, seed=0):
    grid, rng = case30(), np.random.default_rng(seed)
    level, names = rng.uniform(low, high, (STEPS, 1)), {"load_p": grid.load_names, "prod_p": grid.generator_names}
    return pd.DataFrame(
        {
            f"{kind}:{name}": base * level[:, 0] * rng.normal(1, 0.06, STEPS)
            for kind in names
            for name, base in zip(names[kind], grid.base[kind], strict=True)
        }
    )


def screen(table, **options):
    return locum.grid.screen(case30(), n_1=True, injections=table, **{"most": 40, "threads": 1} | options)


def assert_same_findings(filtered, exact):
    estimated = {"violations", "slack_overdrawn"} | (
        {"beyond_voltage_limits"} if filtered.surrogate.undecided else set()
    )
    for name, count in exact.counts.items():
        assert filtered.counts[name] == pytest.approx(count, rel=0.02 if name in estimated else 0), name
    assert_same_worst(filtered, exact)


def assert_same_worst(filtered, exact):
    assert filtered.largest == pytest.approx(exact.largest, abs=0.01)
    for table, keys, value, tolerance in (
        ("overloads", ["line"], "worst_percent", 0.011),
        ("voltages", ["bus", "kind"], "worst_pu", 3e-5),
        ("time_steps", ["step"], "cases_at_risk", 0),
    ):
        ours, theirs = (getattr(own, table).set_index(keys)[value].sort_index() for own in (filtered, exact))
        assert ours.index.equals(theirs.index)
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    for table, value in ("cases", "worst_percent"), ("violations", "value"):
        ours, theirs = (np.sort(getattr(own, table)[value]) for own in (filtered, exact))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.fixture(autouse=True)
def small_audit(monkeypatch):
    monkeypatch.setattr(study, "FEWEST_AUDITED", 500)


@pytest.mark.parametrize(
    "options",
    [
        {"generators": True, "loads": True, "shunts": True},
        {"busbars": True, "voltage_step": 0.02, "limit": 80},
        {"distributed_slack": False, "generators": True, "outage_band": (0.97, 1.05), "min_kv": 100},
        {"dc": True, "limit": 70},
    ],
    ids=["units", "busbars", "one slack", "dc"],
)
def test_it_finds_what_the_exact_study_finds(options):
    filtered, exact = (screen(series(), surrogate=own, **options) for own in (True, False))
    done = filtered.surrogate

    assert_same_findings(filtered, exact)
    assert exact.counts["overloaded"] > 100 and exact.counts["islanded"]
    assert done.solved + done.cleared + done.counted == exact.counts["cases"]
    assert done.counted and done.solved < 0.6 * exact.counts["cases"]


def test_bands_of_load_that_train_again_count_each_case_once(monkeypatch):
    monkeypatch.setattr(bands, "FEWEST_BAND_STEPS", 100)
    monkeypatch.setattr(study, "LEAST_GAIN", 0)
    filtered, exact = (screen(series(), surrogate=own) for own in (True, False))
    done = filtered.surrogate

    assert_same_findings(filtered, exact)
    assert done.training_steps == 3 * study.TRAINING_STEPS
    assert done.cleared and done.solved + done.cleared + done.counted == exact.counts["cases"]


def test_cases_with_unserved_load_or_no_solution_are_all_solved():
    table = series(0.8, 1.78)
    table["load_q:" + case30().load_names[-1]] = np.linspace(0, 22, STEPS)
    filtered, exact = (screen(table, surrogate=own, generators=True) for own in (True, False))

    assert exact.counts["diverged"] and exact.counts["unserved"]
    for name in "diverged", "unserved":
        assert filtered.counts[name] == exact.counts[name]
    # A grid this far beyond its limits has cases at every edge, and the audit bounds the misjudged ones.
    allowed = filtered.surrogate.miss_rate_bound * exact.counts["cases"]
    assert abs(filtered.counts["overloaded"] - exact.counts["overloaded"]) <= min(allowed, 2)
    assert_same_worst(filtered, exact)


def test_more_odd_steps_than_it_can_learn_from_are_solved():
    table = series(0.6, 0.7)
    rng = np.random.default_rng(1)
    for step in range(0, STEPS, 3):
        table.iloc[step, rng.choice(len(case30().load_names), 2)] += rng.uniform(5, 20, 2)
    filtered = screen(table, surrogate=True)

    assert filtered.surrogate.unusual_steps
    assert_same_findings(filtered, screen(table))


def test_the_audit_keeps_its_size_when_many_cases_are_solved_anyway():
    done = screen(series(), surrogate=True, most=100_000).surrogate

    assert done.solved > 0.6 * (done.cleared + done.counted) > 0
    assert done.audited == pytest.approx(study.FEWEST_AUDITED, rel=0.15)


def test_a_miss_widens_the_margins_and_repeats_the_work(monkeypatch):
    monkeypatch.setattr(ledger, "FIRST_MARGIN", 0.0001)
    monkeypatch.setattr(ledger, "WIDENING", 20_000)
    monkeypatch.setattr(study, "FEWEST_AUDITED", 2000)
    filtered = screen(series(), surrogate=True)

    assert filtered.surrogate.misses and filtered.surrogate.cleared
    assert "the margins were widened" in " ".join(summary(filtered).details)
    assert_same_findings(filtered, screen(series()))


def test_if_the_audits_keep_failing_every_case_is_solved(monkeypatch):
    monkeypatch.setattr(study, "misjudged", lambda claims, found, bars: found.rows[:1])
    filtered = screen(series(), surrogate=True)

    assert filtered.surrogate.solved == filtered.counts["cases"]
    assert "Every case was solved exactly" in " ".join(summary(filtered).details)


def test_the_summary_and_the_record_state_the_audit_s_bound(tmp_path):
    filtered = screen(series(), surrogate=True)
    page, done = filtered.save(tmp_path).read_text("utf-8"), filtered.surrogate

    assert (1 - done.miss_rate_bound) ** done.audited == pytest.approx(0.01)
    assert f"at most 1 in {int(1 / done.miss_rate_bound)} of the unsolved cases" in page
    assert json.loads((tmp_path / "study.json").read_text())["surrogate"]["audited"] == done.audited > 200


def test_a_short_study_is_solved_whole_and_one_without_steps_is_refused():
    short = screen(series()[:20], surrogate=True)

    assert short.surrogate.solved == short.counts["cases"] and "too few" in " ".join(summary(short).details)
    with pytest.raises(LocumError, match="--injections"):
        screen(None, surrogate=True)


@pytest.fixture
def interrupted(monkeypatch, tmp_path):
    """Runs a study until it has added so many batches. Returns the sizes of the batches added since."""
    monkeypatch.setenv("LOCUM_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "SAVE_SECONDS", 0)
    monkeypatch.setattr(work, "BATCH_NUMBERS", 71 * 700)
    add, added = Tally.add, []

    def run(batches, **options):
        left = iter(range(batches, -10_000, -1))

        def add_or_stop(tally, found):
            if next(left) == 0:
                raise KeyboardInterrupt
            added.append(len(found.rows))
            add(tally, found)

        monkeypatch.setattr(Tally, "add", add_or_stop)
        with pytest.raises(KeyboardInterrupt):
            screen(series(), **options)
        added.clear()
        return added

    return run


@pytest.mark.parametrize("surrogate", [False, True])
def test_an_interrupted_study_goes_on_where_it_stopped(interrupted, surrogate):
    added = interrupted(5, surrogate=surrogate)
    resumed, rows = screen(series(), surrogate=surrogate), sum(added)

    assert not list((cache_folder() / "studies").iterdir())
    whole = screen(series(), surrogate=surrogate)
    assert rows < sum(added) - rows - 2000
    if surrogate:
        assert_same_findings(resumed, screen(series()))
    else:
        assert resumed.counts == whole.counts
        assert all(getattr(resumed, name).equals(getattr(whole, name)) for name in whole.columns)


@pytest.mark.parametrize("change", ["table", "limit", "damaged", "foreign"])
def test_progress_is_used_only_by_the_same_study_and_only_if_it_is_sound(interrupted, change):
    added, table = interrupted(3), series()
    (file,) = (cache_folder() / "studies").iterdir()
    if change == "table":
        table.iloc[-1, 0] += 0.001
    elif change == "damaged":
        file.write_bytes(file.read_bytes()[:-100])
    elif change == "foreign":
        file.write_bytes(gzip.compress(pickle.dumps(table)))

    assert screen(table, limit=99 if change == "limit" else 100).counts["cases"] == sum(added)
