from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plates import plate

import locum
from locum.errors import LocumError

STORED = Path(__file__).parents[2] / "stored" / "format-2"
TINY = {"epochs": 2, "width": 2, "depth": 1}


def on_meshes(rows):
    meshes, heat = [plate(3 + row % 2, 3) for row in range(rows)], np.linspace(1, 2, rows)
    return {"mesh": meshes, "heat": heat}, {"T": [heat[row] * mesh.points[:, 0] for row, mesh in enumerate(meshes)]}


def on_grids(rows, points=8):
    source = np.sin(np.arange(rows)[:, None, None] + np.indices((points, points)).sum(axis=0) / points)
    return {"source": source}, {"T": 2 * source}


def test_field_trains_on_a_stored_dataset_and_loads_again(tmp_path):
    data = locum.from_arrays(tmp_path / "data", on_meshes(3), val=on_meshes(1), test=on_meshes(2))
    trained = locum.train("field", data, tmp_path / "model", settings=TINY | {"grid_width": 1}, calibrate=False)
    inputs, truth = on_meshes(2)

    found = locum.load_model(tmp_path / "model").predict(inputs)["T"]
    assert [row.shape for row in found] == [row.shape for row in truth["T"]]
    assert_allclose(found.values, trained.predict(inputs)["T"].values)
    with pytest.raises(LocumError, match="fno cannot take this dataset: its rows are meshes"):
        locum.train("fno", data)


def test_fno_trains_on_a_stored_dataset_that_is_tested_at_another_resolution(tmp_path):
    pytest.importorskip("locum.models.torch.fno.library")
    data = locum.from_arrays(tmp_path / "data", on_grids(4), val=on_grids(2), test=on_grids(2, 16))
    trained = locum.train("fno", data, settings=TINY, calibrate=False)

    assert trained.predict({"source": data["test"]["source"]})["T"].sizes.tolist() == [[16, 16]] * 2
    with pytest.raises(LocumError, match="field cannot take this dataset: its rows have no meshes"):
        locum.train("field", data)


@pytest.mark.parametrize(("name", "rows"), [("field", on_meshes), ("fno", on_grids)])
def test_the_stored_sample_answers_as_when_it_was_saved(name, rows):
    found = locum.load_model(STORED / f"{name}-model").predict(rows(2)[0])["T"]

    assert_allclose(found[1], np.load(STORED / f"{name}-model" / "answer.npy"), atol=1e-4)
