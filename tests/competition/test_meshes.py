import numpy as np
import pytest
from bent_plates import dataset

import locum
from locum.data.ragged_files import open_array


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("plates") / "data", train=20, val=5, test=10)


def test_an_entry_on_meshes_gets_the_errors_that_it_has_alone(data, tmp_path):
    entry = locum.write_starter(tmp_path / "linear.py", meshes=True)
    locum.compete(entry, data, tmp_path / "out", trusted=True)
    scorecard = locum.open_scorecard(*(tmp_path / "out/scorecards").glob("*.json"))
    alone = locum.score(entry, data, splits="ood", trust=False)

    assert scorecard["splits"]["ood"]["accuracy"]["shift"] == pytest.approx(alone["splits"]["ood"]["accuracy"]["shift"])
    assert "cases" not in scorecard
    assert "parity" not in scorecard["splits"]["ood"]


def test_a_bundle_of_a_stored_dataset_hides_its_test_outputs(data, tmp_path):
    locum.write_bundle(data.folder, tmp_path / "out")
    bundle = tmp_path / "out/bundle"
    hidden = bundle / "task_0/input_data/hidden/test"

    assert list(locum.open_dataset(bundle / "public_data/task_0")) == ["train", "val"]
    assert np.array_equal(open_array(hidden / "points.npy").mapped()[3], data["test"]["points"][3])
    assert not list(hidden.rglob("shift.npy"))
