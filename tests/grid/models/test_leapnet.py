import numpy as np
import pytest

import locum
from locum import LocumError
from locum.grid.models import encodings


@pytest.mark.parametrize(
    "settings",
    [{}, {"encoding": "all"}, {"encoding": "given_list", "heads": [16]}, {"encoding": "online_list", "encoders": [8]}],
)
def test_each_encoding_learns_zeroes_open_lines_and_survives_saving(remedial, tmp_path, settings):
    trained = locum.train(
        "leapnet", remedial, tmp_path, settings={"epochs": 4, "trunk": [64], "decoder": [64]} | settings
    )
    rows = remedial["test"]
    predicted, again = (
        model.predict(rows.solved(remedial.benchmark.inputs))
        for model in (trained, locum.load_model(tmp_path, remedial))
    )

    assert abs(predicted["p_or"] - rows["p_or"]).mean() < 0.6 * abs(rows["p_or"] - rows["p_or"].mean(axis=0)).mean()
    assert all((values[~rows["line_status"]] == 0).all() for values in predicted.values())
    np.testing.assert_array_equal(again["a_ex"], predicted["a_ex"])


def test_a_listed_split_matches_through_open_elements_but_not_other_patterns():
    table = encodings.templates([(np.arange(4), [1, 1, 2, 2]), (np.arange(4, 6), [2, 1])], 6)
    topo_vect = np.array([[1, 1, 2, 2, 1, 1], [1, -1, 2, -1, 2, 1], [1, 2, 2, 2, 1, 1], [1, 1, 1, 1, -1, 1]])
    assert encodings.matches(topo_vect, table).tolist() == [[1, 0], [1, 1], [0, 0], [0, 0]]


def test_an_encoding_of_too_many_bits_is_refused(datasets):
    with pytest.raises(LocumError, match="over 4,096 bits"):
        locum.train("leapnet", datasets("grid36-risk"), settings={"encoding": "all"})
