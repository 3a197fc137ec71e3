import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import locum
from locum import LocumError

X = np.random.default_rng(0).uniform(size=(200, 3))
Y = X @ np.arange(6.0).reshape(3, 2)


class Linear:
    def __init__(self, task):
        pass

    def fit(self, inputs, targets, *, val):
        self.weights = np.linalg.lstsq(inputs["x"], targets["y"])[0]

    def predict(self, inputs):
        return {"y": inputs["x"] @ self.weights}


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_two_arrays_are_enough_and_grades_do_not_depend_on_units(command, tmp_path, unit):
    data = locum.from_arrays(tmp_path / "data", (X, unit * Y))
    cards = [locum.score(model, data) for model in (Linear, "mean")]

    assert np.array_equal(np.concatenate([data[split]["x"] for split in ("train", "val", "test")]), X)
    assert cards[0]["score"] == 60 and cards[1]["score"] < 0.5 and cards[0]["speed"]["largest"]["speed_up"] == {}
    assert "no simulator to time against" in command("score", "mean", "--data", data.folder)[1]


def test_a_stated_time_is_the_baseline_for_speed(tmp_path):
    card = locum.score(Linear, locum.from_arrays(tmp_path / "data", (X, Y), seconds_per_row=30))
    timing = card["speed"]["largest"]
    assert card["score"] == 100 and timing["speed_up"]["exact"] == pytest.approx(30 / timing["seconds_per_row"])


def test_frames_scalars_and_images_are_trained_on_reported_and_exported(tmp_path):
    inputs = pd.DataFrame({"Mach": X[:, 0], "flaps (n)": np.arange(200) % 3})
    outputs = {"T": X[:, :, None] * Y[:, None], "lift": Y[:, 0]}
    data = locum.from_arrays(tmp_path / "data", (inputs, outputs), ood=(inputs, outputs), units={"T": "K"})
    trained = locum.train("fc", data, tmp_path / "fc", settings={"epochs": 1, "layers": [8]})
    cards = [locum.score(trained, data), locum.score(locum.export(data, tmp_path / "lips", to="lips"), data)]

    assert cards[1]["score"] == 60 and "T RMSE" in locum.write_report(cards, tmp_path / "report.html").read_text()
    assert np.array_equal(
        pq.read_table(locum.export(data, tmp_path / "out") / "ood.parquet")["T"].to_pylist(), outputs["T"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": X}, "Give a pair"),
        ({"train": (X, Y[1:])}, r"'y' of `train` has shape \(199, 2\)"),
        ({"train": (X, np.where(np.arange(200) == 7, np.inf, 1))}, "holds inf in row 7"),
        ({"train": (X, ["a"] * 200)}, "real numbers"),
        ({"train": ([1, [1, 2]], Y)}, "is no array"),
        ({"train": (X[:5], Y[:5])}, "under 10 rows"),
        ({"train": ({"../x": X}, Y)}, "cannot name"),
        ({"train": ({"Y": X}, Y)}, "Two variables"),
        ({"train": (X, Y), "test": ({"z": X}, Y)}, "`test` has z, y"),
        ({"train": (X, Y), "units": {"z": "m"}}, "Unknown variable"),
        ({"train": (X, Y), "seconds_per_row": 0}, "greater than 0"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(LocumError, match=message):
        locum.from_arrays(tmp_path / "data", **arguments)
    assert not (tmp_path / "data").exists()


def test_other_rows_never_replace_a_dataset(tmp_path):
    assert locum.from_arrays(tmp_path, (X, Y)).id == locum.from_arrays(tmp_path, (X, Y)).id
    with pytest.raises(LocumError, match="Nothing was written"):
        locum.from_arrays(tmp_path, (X + 1, Y))


def test_tables_are_read_as_people_hold_them(tmp_path):
    x = np.random.default_rng(0).random((20, 2))
    frame = pd.DataFrame({"speed [m/s]": x[:, 0], " x.1 ": x[:, 1].astype(object), "shape": list(x)})
    data = locum.from_arrays(tmp_path / "frame", (frame, pd.DataFrame(x)))

    assert {name: (own.shape, own.unit) for name, own in data.variables.items()} == {
        "speed": ((), "m/s"),
        "x.1": ((), ""),
        "shape": ((2,), ""),
        "y": ((2,), ""),
    }
    assert np.array_equal(data["test"]["shape"], x[-2:]) and np.array_equal(data["test"]["x.1"], x[-2:, 1])
    with pytest.raises(LocumError, match="masked"):
        locum.from_arrays(tmp_path / "masked", (np.ma.masked_greater(x, 0.9), x))
    with pytest.raises(LocumError, match="km/h"):
        locum.from_arrays(
            tmp_path / "units", (frame, x), test=(frame.rename(columns={"speed [m/s]": "speed [km/h]"}), x)
        )
