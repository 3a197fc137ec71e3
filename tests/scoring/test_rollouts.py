import numpy as np
import pytest
from numpy.testing import assert_allclose

import locum

TURN = np.array([[np.cos(1.0), np.sin(1.0)], [-np.sin(1.0), np.cos(1.0)]])


def steps(runs, seed, length=40):
    states = [np.random.default_rng(seed).normal(size=(runs, 2))]
    for _ in range(length):
        states.append(states[-1] @ TURN)
    path = np.stack(states, axis=1)
    return {"now": path[:, :-1].reshape(-1, 2)}, {"then": path[:, 1:].reshape(-1, 2)}


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turning") / "data"
    return locum.from_arrays(folder, steps(1, 0), val=steps(1, 1), test=steps(10, 2))


def scored(data, answer):
    model = type("Model", (), {"predict": staticmethod(answer)})()
    return locum.score(model, data, splits="test", trust=False)["splits"]["test"]


@pytest.mark.parametrize(("gain", "passed"), [(1.001, True), (1.012, None), (1.2, False)])
def test_a_one_step_model_is_fed_its_own_answers(turning, gain, passed):
    result = scored(turning, lambda inputs: {"then": gain * inputs["now"] @ TURN})
    rollout = result["rollouts"]["then"]

    assert (rollout["is_fed_back"], rollout["trajectories"]) == (True, 10)
    assert_allclose(rollout["mean"], gain ** np.arange(1, 41) - 1, rtol=1e-3)
    assert [check["passed"] for check in result["verdict"]["checks"] if check["check"] == "rollout"] == [passed]
    assert result["stands_in"] is passed


def test_shuffled_steps_are_not_rolled_out(tmp_path):
    order = np.random.default_rng(0).permutation(400)
    data = locum.from_arrays(
        tmp_path / "data", [{name: rows[order] for name, rows in side.items()} for side in steps(10, 0)]
    )
    assert scored(data, lambda inputs: {"then": inputs["now"]})["rollouts"] == {}


def test_a_row_may_hold_a_whole_trajectory(tmp_path):
    x = np.random.default_rng(0).uniform(1, 2, (40, 3))
    data = locum.from_arrays(tmp_path / "data", (x, x[..., None] * np.ones(4)), time_axis=1)
    rollout = scored(data, lambda inputs: {"y": inputs["x"][..., None] * [1, 1.1, 1.2, 1.3]})["rollouts"]["y"]

    assert_allclose(rollout["mean"], [0, 0.1, 0.2, 0.3])


def test_snapshots_are_followed_by_their_time(tmp_path):
    rate, time = np.repeat(np.linspace(1, 2, 20), 5), np.tile(np.arange(5.0), 20)
    data = locum.from_arrays(tmp_path / "data", ({"rate": rate, "time": time}, {"y": rate + time}))
    rollout = scored(data, lambda x: {"y": (x["rate"] + x["time"]) * (1 + 0.01 * x["time"])})["rollouts"]["y"]

    assert (rollout["time"], rollout["trajectories"]) == ([0, 1, 2, 3, 4], 2)
    assert_allclose(rollout["each"], [0.01 * np.arange(5)] * 2, atol=1e-9)
