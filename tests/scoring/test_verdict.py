import numpy as np
import pytest
from scoring.spoiling import WAYS

import locum
from locum.scoring.bounds import bounded, bounded_share, ratios_left_out
from locum.scoring.persistence import unchanged
from locum.scoring.splits import add_up, score_split


def judged(data, answer, split="test"):
    """The split's result for answers that are made from its stored rows."""
    batches = ((stored, answer(stored)) for stored in data[split].batches())
    return score_split(data, data[split], add_up(data, data[split], batches, lambda *_: None))


def truth_of(data):
    return lambda stored: {name: stored[name] for name in data.benchmark.outputs}


def failures(result):
    return {check["check"] for check in result["verdict"]["checks"] if check["passed"] is False}


@pytest.fixture(scope="module")
def risk(tmp_path_factory):
    sizes = {"splits.train.rows": 300, "splits.val.rows": 10, "splits.test.rows": 600, "splits.ood.rows": 10}
    return locum.generate("grid14-risk", tmp_path_factory.mktemp("risk") / "data", settings=sizes)


def arrays(folder, x, y, test_rows=200, **options):
    train, test = slice(-test_rows), slice(-test_rows, None)
    return locum.from_arrays(folder, (x[train], y[train]), test=(x[test], y[test]), **options)


def test_the_truth_and_a_good_model_get_a_yes(risk):
    rng = np.random.default_rng(0)
    noisy = judged(
        risk, lambda stored: {k: v * rng.normal(1, 0.001, v.shape) for k, v in truth_of(risk)(stored).items()}
    )

    assert judged(risk, truth_of(risk))["stands_in"] is True and noisy["stands_in"] is True
    assert noisy["verdict"]["blocks"] == len(np.unique(risk["test"]["source_step"]))


def test_none_of_200_ways_of_spoiling_the_truth_passes(risk):
    limits, passed = risk.use_case.limits(risk.system), []
    for seed in range(200):
        way = WAYS[seed % len(WAYS)]

        def spoiled(stored, way=way, seed=seed):
            return {name: way(stored[name], limit, np.random.default_rng(seed)) for name, limit in limits.items()}

        if judged(risk, spoiled)["stands_in"]:
            passed.append((way.__name__, seed))
    assert passed == []


def test_a_model_that_ignores_the_outage_is_found_out(risk):
    grid = locum.grid.Grid(risk.system)

    def blind(stored):
        flow = grid.solve({name: stored[name] for name in ("prod_p", "prod_v", "load_p", "load_q")})
        return {name: flow[name] * stored["line_status"] for name in risk.benchmark.outputs}

    checks = {check["of"]: check for check in judged(risk, blind)["verdict"]["checks"]}
    assert checks["a_or: ignoring all switching"]["value"] == pytest.approx(1, abs=1e-4)
    assert checks["a_or: ignoring the outage"]["passed"] is False


def test_without_overloads_even_the_truth_is_unproven(tmp_path):
    settings = {"system.level": [0.2, 0.3], "splits.test.rows": 300, "splits.train.rows": 100}
    data = locum.generate("grid14-risk", tmp_path, settings=settings | {"splits.val.rows": 1, "splits.ood.rows": 1})
    result = judged(data, truth_of(data))

    assert result["stands_in"] is None and "heavily loaded" in result["verdict"]["remedy"]


def test_a_wave_that_never_moves_does_not_beat_no_change_in_time(tmp_path):
    rng = np.random.default_rng(0)
    before = rng.normal(size=(600, 32))
    data = arrays(tmp_path, before, before + 0.02 * np.roll(before, 1, axis=1))
    result = judged(data, lambda stored: {"y": stored["x"]})

    assert result["accuracy"]["y"]["grade"] != "unacceptable"
    assert failures(result) == {"trivial answer"} and "no change in time" in result["verdict"]["reason"]
    assert judged(data, truth_of(data))["stands_in"] is True


@pytest.mark.parametrize(
    ("shape", "check"), [((2,), "worst channel"), ((100,), "small column"), ((40, 2), "worst channel")]
)
def test_a_small_channel_cannot_hide_behind_a_large_one(tmp_path, shape, check):
    is_small = np.arange(shape[-1]) == 1
    x = np.random.default_rng(0).normal(size=(600, *shape))
    data = arrays(tmp_path, x, x * np.where(is_small, 2, 1e4))
    result = judged(data, lambda stored: {"y": stored["y"] * np.where(is_small, -1, 1)})

    assert failures(result) == {check} and "1] is off" in result["verdict"]["reason"]


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_rows_that_copy_training_rows_prove_nothing(tmp_path, jitter):
    x, noise = np.random.default_rng(0).normal(size=(2, 400, 3))
    data = locum.from_arrays(tmp_path, (x, noise), test=(x[:100] + jitter, noise[:100]))
    result = judged(data, truth_of(data))

    assert result["stands_in"] is None and "training" in result["verdict"]["reason"]


@pytest.mark.parametrize(("rows", "repeats"), [(1, 1), (9, 1), (40, 1), (5, 100)])
def test_few_different_rows_prove_nothing(tmp_path, rows, repeats):
    x = np.random.default_rng(0).normal(size=(300, 3))
    test = np.tile(x[:rows], (repeats, 1))
    data = locum.from_arrays(tmp_path, (x[100:], x[100:] ** 2), test=(test, test**2))
    result = judged(data, truth_of(data))

    assert result["stands_in"] is None and "at least 60" in result["verdict"]["remedy"]
    assert judged(data, truth_of(data), "train")["stands_in"] is None


def test_an_error_at_the_threshold_is_too_close_to_call(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 30))
    data = arrays(tmp_path, x, 2 * x, settings={"accuracy.y.acceptable": 0.1})
    noise = rng.normal(size=(200, 30))
    noise /= np.sqrt(np.mean(noise**2))
    answers = [judged(data, lambda stored, k=k: {"y": stored["y"] + k * noise}) for k in (0.08, 0.0995, 0.12)]

    assert [answer["stands_in"] for answer in answers] == [True, None, False]
    assert "times as many" in answers[1]["verdict"]["remedy"]


def test_the_steps_of_a_journey_are_one_block():
    tyres = locum.load_benchmark("tyre-rolling-hard")
    use_case = locum.benchmark.find_use_case("tyre")
    rows = {"time": np.arange(6.0), "drop": np.repeat([0.5, 0.7], 3)}

    assert len(np.unique(use_case.blocks(use_case.simulator(tyres).origin.system, rows), axis=0)) == 2


def test_bounds_hold_as_often_as_they_claim_when_rows_share_their_errors():
    rng, held = np.random.default_rng(0), np.zeros(2)
    for _ in range(400):
        sums = 50 * rng.normal(1, 0.2, 20)  # 50 equal rows in each group
        held[0] += bounded(sums.mean() / 50, ratios_left_out(sums, np.full(20, 50))).high >= 1
        events = 10 * rng.binomial(5, 0.05, 20)  # each of 100 blocks is bad in all 10 of its rows, or in none
        held[1] += bounded_share(events, np.full(20, 50), 100).high >= 0.05

    assert 0.92 < held[0] / 400 < 0.98 and held[1] / 400 > 0.92
    assert bounded_share(np.zeros(20), np.full(20, 50), 60).high == pytest.approx(1 - 0.05 ** (1 / 60))


@pytest.mark.parametrize("width", [3, 1100])
@pytest.mark.parametrize("place", ["first", "last"])
def test_no_change_in_time_is_found_beside_parameters(tmp_path, width, place):
    rng = np.random.default_rng(0)
    state, rate = rng.normal(size=(300, width)), rng.uniform(0.01, 0.03, (300, 1))
    x = np.hstack([state, rate] if place == "first" else [rate, state])
    data = arrays(tmp_path, x, state + rate * np.roll(state, 1, axis=1), 100)
    result = judged(data, lambda stored: {"y": stored["x"][:, :-1] if place == "first" else stored["x"][:, 1:]})

    assert failures(result) == {"trivial answer"} and "no change in time" in result["verdict"]["reason"]
    assert judged(data, truth_of(data))["stands_in"] is True


@pytest.mark.parametrize(("trajectories", "verdict"), [(2, None), (80, True)])
def test_the_steps_of_a_few_trajectories_prove_nothing(tmp_path, trajectories, verdict):
    rates = np.random.default_rng(0).uniform(1, 2, 2 * trajectories + 20).repeat(100)
    time = np.resize(np.linspace(0, 1, 100), len(rates))
    data = arrays(tmp_path, np.column_stack([rates, time]), np.exp(-rates * time), 100 * trajectories)

    assert judged(data, truth_of(data))["stands_in"] is verdict


def test_a_sorted_sweep_of_one_input_is_evidence(tmp_path):
    x = np.concatenate([np.random.default_rng(0).uniform(size=300), np.linspace(0, 1, 200)])
    data = arrays(tmp_path, x, np.sin(5 * x))

    assert judged(data, truth_of(data))["verdict"]["blocks"] == 200


def test_a_channel_cannot_hide_behind_its_own_offset(tmp_path):
    x = np.random.default_rng(0).normal(size=(600, 3))
    data = arrays(tmp_path, x, [101325, 0, 1.02] + x * [30, 3000, 1e-14])

    assert failures(judged(data, lambda stored: {"y": stored["y"] * [-1, 1, 1] + [202650, 0, 0]})) == {"worst channel"}
    assert judged(data, lambda stored: {"y": stored["y"] + [1, 1, 1e-4]})["stands_in"] is True


@pytest.mark.parametrize(("is_field", "verdict"), [(True, True), (False, False)])
def test_small_quantities_in_a_long_row_count_but_a_fields_tail_does_not(tmp_path, is_field, verdict):
    rng = np.random.default_rng(0)
    sizes = np.logspace(0, -9, 30) if is_field else rng.permutation(np.logspace(0, -9, 30))
    x = rng.uniform(1, 2, (600, 30))
    data = arrays(tmp_path, x, 7 * x * sizes)

    assert judged(data, lambda stored: {"y": stored["y"] + 1e-3})["stands_in"] is verdict


def test_a_steady_result_is_not_said_to_stand_still_in_time():
    load = np.linspace(1, 2, 20)

    assert not any("time" in words for words, _ in unchanged({"load": load}, {"compliance": 1.01 * load}))
    assert next(unchanged({"load": load}, {"compliance": load}))[0] == "repeating load"
