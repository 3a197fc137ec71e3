import numpy as np
import pytest
from command.toy import SOLVER, calls, generate, write_toy
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from locum.command.criterion import least_sure, summary

pytestmark = pytest.mark.usefixtures("unguarded")
WAVY = SOLVER.replace("x + 2 * y", "sin(9 * x) + y")


def test_picks_go_where_nothing_is_known_and_do_not_bunch_up():
    points = qmc.Sobol(2, rng=0).random(256)
    known = points[points[:, 0] < 0.5][:16]
    waves = np.sin(9 * known[:, :1]) * np.cos(4 * known[:, 1:])
    picks = points[least_sure(known, [waves, np.ones((16, 3))], points, 4)]

    assert picks[:, 0].min() > 0.5 and pdist(picks).min() > 0.1


def test_a_summary_hardly_depends_on_the_mesh():
    coarse, fine = (np.random.default_rng(0).permutation(np.linspace(0, 1, nodes)) ** 2 for nodes in (320, 3200))

    np.testing.assert_allclose(summary(coarse, True), summary(fine, True), atol=5e-3)
    assert summary(np.ones((3, 2)), True).shape == (64,)


def test_choosing_stops_at_the_error_resumes_and_leaves_the_other_splits_alone(tmp_path):
    write_toy(tmp_path, WAVY, splits={"train": 10, "val": 6, "test": 2})
    test = np.array(generate(tmp_path, settings={"splits.train": 8})["test"]["x"])
    short = generate(tmp_path, settings={"choose.error": 1e-3})
    first = np.array(short["train"]["x"])

    assert len(first) == 10 and "budget ran out" in " ".join(short.manifest.notes)

    for _ in range(2):
        data = generate(tmp_path, settings={"choose.error": 1e-3, "splits.train": 60})
        assert len(calls(tmp_path)) == len(set(calls(tmp_path))) == 8 + data["train"].rows < 8 + 30
    assert "meets the stated error" in " ".join(data.manifest.notes)
    assert (data["train"]["x"][:10] == first).all() and (data["test"]["x"] == test).all()


@pytest.mark.filterwarnings("ignore:.*runs failed")
def test_choosing_keeps_out_of_where_the_solver_fails(tmp_path):
    write_toy(tmp_path, WAVY, limit=0.7, choose=True, splits={"train": 16, "val": 6, "test": 1})
    data = generate(tmp_path)
    chosen = [float(line.split()[0]) for line in calls(tmp_path)[-8:]]

    assert data["train"].rows == 16 and sum(x > 0.7 for x in chosen) <= 1
