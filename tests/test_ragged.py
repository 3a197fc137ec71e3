import numpy as np
import pytest

from locum import Geometry, LocumError, Ragged, fields
from locum.geometry import mesh_inputs

rng = np.random.default_rng(0)
ROWS = [rng.random((height, width, 2)) for height, width in [(2, 3), (4, 1), (0, 2), (3, 3)]]


@pytest.mark.parametrize("key", [slice(1, 3), slice(None, None, -2), slice(0), [3, 0, 3], [True, False, False, True]])
def test_rows_are_chosen_as_an_arrays_are(key):
    chosen = Ragged.of(ROWS, axes=2)[key]

    assert chosen.shape[1:] == (-1, -1, 2)
    np.testing.assert_equal(list(chosen), [ROWS[row] for row in np.arange(4)[key]])


def test_parts_join_to_the_whole():
    whole = {"x": Ragged.of(ROWS, axes=2)}
    joined = fields.concatenate([fields.take(whole, slice(1)), fields.take(whole, slice(1, 4))])

    np.testing.assert_equal(list(joined["x"]), ROWS)


def test_only_rows_of_one_size_make_an_array():
    np.testing.assert_equal(np.asarray(Ragged.of([ROWS[0], ROWS[0]], axes=2)), [ROWS[0], ROWS[0]])
    with pytest.raises(LocumError, match="differ in size"):
        np.asarray(Ragged.of(ROWS, axes=2))


def test_a_mesh_comes_back_from_its_inputs():
    points = np.array([[0.0, 0], [3, 0], [3, 3], [0, 3], [6, 0]])
    mixed = Geometry(points, np.array([9, 5]), np.array([4, 3]), np.array([0, 1, 2, 3, 1, 4, 2]))
    triangle = Geometry(points[:3], np.array([5]), np.array([3]), np.arange(3))
    mesh = Geometry.of(mesh_inputs([triangle, mixed]), 1)

    assert mesh.cell_means(mesh.points).tolist() == [[1.5, 1.5], [4, 1]]
