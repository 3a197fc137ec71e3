import pickle
from pathlib import Path

import numpy as np
import pytest
from plates import plate

import locum
from locum import Geometry, LocumError, Ragged
from locum.data.ragged_files import open_array
from locum.fields import batch_slices, take
from locum.models.catalogue import task_for

MESHES = [plate(3 + row % 4, 4) for row in range(20)]
WIDTH = np.linspace(1, 2, 20)
AT_POINTS = [mesh.points * width for mesh, width in zip(MESHES, WIDTH, strict=True)]
AT_CELLS = [mesh.cell_means(mesh.points)[:, 0] for mesh in MESHES]


def stored(folder, meshes=MESHES, u=AT_POINTS, **options):
    rows = {"mesh": meshes, "width": WIDTH}, {"u": u, "stress": AT_CELLS, "load": WIDTH**2}
    return locum.from_arrays(folder, rows, **options)


def test_meshes_and_their_fields_come_back_as_they_were_given(tmp_path):
    data = locum.open_dataset(stored(tmp_path).folder)
    train = data["train"]
    data.verify()

    assert task_for(None, data).locations == {"u": "point", "stress": "cell"}
    assert task_for(None, data).outputs == {"u": (-1, 2), "stress": (-1,), "load": ()}
    assert [data.benchmark.accuracy[name].metric for name in ("u", "load")] == ["relative_l2", "rmse"]
    assert all(np.array_equal(found, given) for found, given in zip(train["u"], AT_POINTS[:16], strict=True))
    assert np.array_equal(Geometry.of(data["test"], -1).cell_nodes, MESHES[-1].cell_nodes)
    assert np.array_equal(open_array(tmp_path / "val" / "stress.npy").mapped()[1], AT_CELLS[17])
    assert np.array_equal(Ragged.joined([batch["u"] for batch in train.batches(rows=3)]).values, train["u"].values)


@pytest.mark.parametrize("key", [slice(2, 9), slice(None, None, -3), slice(0), [5, 6, 1, 1], np.arange(16) % 3 > 0])
def test_rows_on_disk_are_indexed_like_rows_in_memory(tmp_path, key):
    found = pickle.loads(pickle.dumps(stored(tmp_path)["train"].streamed(["u"])["u"][key]))
    expected = Ragged.of(AT_POINTS[:16])[key]
    assert found.shape == expected.shape and np.array_equal(found.sizes, expected.sizes)
    assert np.array_equal(found.values, expected.values) and np.array_equal(found[1:].values, expected[1:].values)


@pytest.mark.parametrize("file", ["u.npy", "sizes/u.npy"])
def test_a_changed_byte_is_refused(tmp_path, file):
    path = stored(tmp_path).folder / "train" / file
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(LocumError, match="is damaged"):
        locum.open_dataset(tmp_path)["train"]["u"][0]


def test_batches_are_bounded_by_the_largest_row(monkeypatch):
    monkeypatch.setattr("locum.fields.BATCH_NUMBERS", 100)
    fields = {"u": Ragged.of(AT_POINTS)}
    sizes = [take(fields, rows)["u"].values.size for rows in batch_slices(fields)]
    assert max(sizes) <= 100 and sum(sizes) == fields["u"].values.size


def test_grids_may_be_tested_at_another_resolution(tmp_path):
    coarse, fine = (np.random.default_rng(0).random((12, size, size)) for size in (4, 8))
    data = locum.from_arrays(tmp_path, (coarse, coarse[..., None] * [1, 2]), test=(fine, fine[..., None] * [1, 2]))

    assert [own.shape for own in data.variables.values()] == [(-1, -1), (-1, -1, 2)]
    assert np.array_equal(data["test"]["x"], fine) and np.array_equal(data["val"]["y"][0][..., 0], coarse[-1])


def test_a_cloud_of_points_is_a_mesh_without_cells(tmp_path):
    data = locum.from_arrays(tmp_path, ({"points": [mesh.points for mesh in MESHES]}, {"u": AT_POINTS}))
    data.verify()
    assert data.variables["u"].location == "point" and not len(Geometry.of(data["test"], 0).cell_types)


def test_a_field_far_from_zero_is_held_to_its_spread(tmp_path):
    rules = stored(tmp_path, u=[300 + values for values in AT_POINTS]).benchmark.accuracy
    assert rules["u"].acceptable < 0.1 * 1 / 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": [*AT_POINTS[:7], AT_POINTS[7][1:], *AT_POINTS[8:]]}, "each point of the mesh in row 7 of `train`"),
        ({"u": [*AT_POINTS[:7], AT_POINTS[7] * np.nan, *AT_POINTS[8:]]}, "holds nan in row 7"),
        ({"locations": {"u": "cell"}}, "each cell of the mesh"),
        ({"meshes": [Geometry(MESHES[0].points[1:], *list(vars(MESHES[0]).values())[1:4])] * 20}, "not among its"),
    ],
)
def test_a_fault_names_its_row(tmp_path, arguments, message):
    with pytest.raises(LocumError, match=message):
        stored(tmp_path, **arguments)


def test_an_input_with_another_number_of_columns_is_no_grid(tmp_path):
    with pytest.raises(LocumError, match="same shape in every split"):
        locum.from_arrays(tmp_path, (np.ones((20, 3)), np.ones(20)), test=(np.ones((5, 4)), np.ones(5)))


def test_the_stored_sample_opens():
    data = locum.open_dataset(Path(__file__).parents[1] / "stored" / "format-2" / "meshes")
    data.verify()
    test, mesh = data["test"], Geometry.of(data["test"], 1)

    assert data.id == "7c38ddaf2f33deed" and data.variables["T"].location == "point"
    assert test["time"].tolist() == [0, 1] and len(set(data.use_case.blocks(data.system, test))) == 1
    assert np.array_equal(mesh.cell_nodes, plate(3, 2).cell_nodes) and np.array_equal(
        test["T"][1], 3 * mesh.points[:, 0]
    )
