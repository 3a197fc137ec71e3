import json
import os

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVR

import locum
from locum import LocumError
from locum.fields import stack

os.environ["KERAS_BACKEND"] = "torch"


@pytest.fixture(scope="module")
def data(datasets):
    return datasets("grid14-risk")


def error(model, data, **options):
    return locum.score(model, data, splits=["test"], **options)["splits"]["test"]["accuracy"]["a_or"]["mae"]


@pytest.fixture(scope="module")
def to_beat(data):
    return 0.8 * error("mean", data)


@pytest.fixture
def starter(tmp_path):
    return locum.write_starter(tmp_path / "linear.py")


def test_the_starter_is_checked_trained_saved_scored_and_run(command, data, starter, tmp_path, to_beat):
    assert "after `save` and `load`" in command("check", starter, "--benchmark", "grid14-risk")[1]
    assert (
        command(
            "train", f"{starter}:Model", "--data", data.folder, "--out", tmp_path / "saved", "--set", "ridge=0.001"
        )[0]
        == 0
    )
    assert error(tmp_path / "saved", data) == error(starter, data, settings={"ridge": 0.001}) < to_beat
    assert list(locum.run("grid14-risk", tmp_path / "run", rows=200, models=[str(starter), "dc"]).scorecards) == [
        "linear",
        "dc",
    ]


def test_a_saved_folder_cannot_choose_what_runs(data, starter, tmp_path):
    locum.train(starter, data, tmp_path / "saved")
    trap, record = tmp_path / "saved/trap.py", tmp_path / "saved/model.json"
    trap.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for change in {"source": f"{trap}:Model"}, {"name": f"{trap}:Model"}:
        record.write_text(
            json.dumps({k: v for k, v in json.loads(record.read_text()).items() if k != "source"} | change)
        )
        with pytest.raises(LocumError, match=r"--code|Unknown model"):
            locum.score(tmp_path / "saved", data)
    assert not (tmp_path / "ran").exists()
    assert error(tmp_path / "saved", data, code=starter) == error(starter, data)


def test_edited_code_is_not_passed_over_for_a_saved_model(data, starter, tmp_path):
    locum.train(starter, data, tmp_path / "saved")
    with pytest.raises(LocumError, match="--replace"):
        locum.train(starter, data, tmp_path / "saved")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(x @ self.weights[name])", "(x @ self.weights[name] * np.nan)", "hold NaN"),
        ("(x @ self.weights[name])", "(x @ self.weights[name] * np.random.rand())", "differs between two calls"),
        ("(x @ self.weights[name])", "((x - x.mean(axis=0)) @ self.weights[name])", "depends on the other rows"),
        (".reshape(-1, *shape)", ".T", "has shape"),
        ("**self.weights", "**{k: 2 * v for k, v in self.weights.items()}", "changes after"),
        ("normal = x.T @ x", "normal = y.T @ x", "linear.py, line 29: NameError"),
        ("class Model:", "class Model", "linear.py, line 9: SyntaxError"),
        ("class Model:", "class Mine:", "Choose from Mine"),
        (", ridge: float = 1e-6", ", ridge", "missing a required argument"),
    ],
)
def test_the_check_names_a_breach(command, data, starter, old, new, message):
    assert old in starter.read_text()
    starter.write_text(starter.read_text().replace(old, new))
    status, printed = command("check", starter, "--data", data.folder)
    assert status == 1 and message in printed


class Net(torch.nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(torch.nn.Linear(inputs, 64), torch.nn.ReLU(), torch.nn.Linear(64, outputs))


def test_a_torch_module_or_its_class_is_trained(data, to_beat):
    assert error(Net, data, settings={"epochs": 5}) < to_beat > error(Net(111, 40), data, settings={"epochs": 5})
    with pytest.raises(LocumError, match="must map 111 inputs to 40 outputs"):
        locum.train(Net(100, 40), data)


@pytest.mark.filterwarnings("ignore")
def test_a_scikit_learn_estimator_is_trained(data, to_beat):
    assert error(Ridge(), data) < to_beat < error(Ridge(), data, settings={"alpha": 1e9})
    assert error(LinearSVR(max_iter=30), data) < to_beat  # it has one output only


@pytest.mark.filterwarnings("ignore")
def test_a_keras_model_is_trained_and_saved_and_a_stored_one_is_scored(data, to_beat, tmp_path):
    import keras

    model = keras.Sequential([keras.Input((111,)), keras.layers.Dense(40)])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    trained = locum.train(model, data, tmp_path / "saved", settings={"epochs": 5})
    assert error(tmp_path / "saved", data, code=model) == error(trained, data) < to_beat

    model.set_weights([np.zeros((111, 40)), np.full(40, 100.0)])
    model.save(tmp_path / "flat.keras")
    assert error(tmp_path / "flat.keras", data) == pytest.approx(abs(data["test"]["a_or"] - 100).mean(), rel=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_a_keras_model_with_dicts_of_inputs_and_outputs_is_trained_saved_and_stored(data, to_beat, tmp_path):
    import keras

    inputs = {name: keras.Input(data.variables[name].shape) for name in reversed(data.benchmark.inputs)}
    joined = keras.layers.Concatenate()(list(inputs.values()))
    model = keras.Model(inputs, {name: keras.layers.Dense(20)(joined) for name in ("a_ex", "a_or")})
    model.compile(keras.optimizers.Adam(0.03), "mse")
    trained = locum.train(model, data, tmp_path / "saved", settings={"epochs": 5})
    assert error(tmp_path / "saved", data, code=model) == error(trained, data) < to_beat

    model.save(tmp_path / "named.keras")
    model.compile("adam", {"a_or": "mse", "a_ex": "mae"})
    with pytest.raises(LocumError, match="Compile it with one loss"):
        locum.train(model, data)
    rows = {name: np.asarray(data["test"][name], np.float32) for name in inputs}
    expected = abs(model.predict_on_batch(rows)["a_or"] - data["test"]["a_or"]).mean()
    assert error(tmp_path / "named.keras", data) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("given", "returned", "batch"), [("x", "y", None), ("load_p", "a_or", None), ("x", "y", 1), ("load_p", "a_or", 7)]
)
def test_an_onnx_file_takes_named_fields_or_one_matrix_in_batches_of_any_size(data, tmp_path, given, returned, batch):
    inputs = (
        data["test"]["load_p"]
        if given == "load_p"
        else stack(data["test"], {k: data.variables[k].shape for k in data.benchmark.inputs})
    )
    weights = np.random.default_rng(0).random((inputs.shape[1], 20 if returned == "a_or" else 40), np.float32)
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, size])]
        for name, size in zip((given, returned), weights.shape, strict=True)
    ]
    graph = helper.make_graph(
        [helper.make_node("MatMul", [given, "w"], [returned])], "linear", *ends, [numpy_helper.from_array(weights, "w")]
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "linear.onnx"
    )

    assert error(tmp_path / "linear.onnx", data) == pytest.approx(
        abs(inputs @ weights[:, :20] - data["test"]["a_or"]).mean(), rel=1e-5
    )


def test_predictions_may_be_partial_and_under_other_names(command, data, tmp_path):
    (tmp_path / "test").mkdir()
    np.save(tmp_path / "test/Amps.npy", np.asfortranarray(data["test"]["a_or"] + 2))

    assert error(tmp_path, data, rename={"Amps": "a_or"}) == pytest.approx(2)
    assert "--rename" in command("score", tmp_path, "--data", data.folder)[1]
    assert "Did you mean 'amps'" in command("score", tmp_path, "--data", data.folder, "--rename", "amp=a_or")[1]


NETS = """
from torch import nn
from sklearn.linear_model import Ridge

class Net(nn.Sequential):
    def __init__(self, inputs, outputs, width=4):
        super().__init__(nn.Linear(inputs, width), nn.Dropout(0.5), nn.Linear(width, outputs))

ridge = Ridge()
"""


def test_a_torch_class_takes_its_own_settings_and_the_seed_decides_its_dropout(datasets, tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    data, net, settings = datasets("grid14-risk"), f"{tmp_path}/nets.py:Net", {"width": 7, "epochs": 1}
    first = locum.train(net, data, tmp_path / "saved", settings=settings)
    models = locum.train(net, data, settings=settings), locum.load_model(tmp_path / "saved", data)

    assert first.model.network[0].out_features == 7
    assert all(own.model.network[0].weight.equal(first.model.network[0].weight) for own in models)
    with pytest.raises(LocumError, match="Did you mean 'width'"):
        locum.train(net, data, settings={"widht": 7})


def test_a_run_names_saves_and_checks_models_of_your_own(tmp_path):
    from sklearn.linear_model import Ridge

    (tmp_path / "nets.py").write_text(NETS)
    models = {"net": f"{tmp_path}/nets.py:Net", "loose": Ridge(0.1), "tight": Ridge(1e6)}
    with pytest.raises(LocumError, match="alfa"):
        locum.run("grid14-risk", tmp_path / "run", models=models, rows=100, settings={"model_settings.tight.alfa": 1})
    assert not (tmp_path / "run/models").exists()
    run = locum.run("grid14-risk", tmp_path / "run", models=models, rows=100, settings={"model_settings.net.epochs": 1})

    errors = {name: card["splits"]["train"]["accuracy"]["a_or"]["mse"] for name, card in run.scorecards.items()}
    assert list(errors) == list(models) and errors["loose"] < errors["tight"] and "tight" in repr(run)
    assert locum.load_model(tmp_path / "run/models/net", tmp_path / "run").settings == {"epochs": 1}


def test_numpy_numbers_and_objects_reach_a_model_as_such(datasets, tmp_path):
    class Model:
        def __init__(self, task, **settings):
            self.settings = settings

        def predict(self, inputs):
            raise NotImplementedError

    data = datasets("grid14-risk")
    assert locum.train(Model, data, settings={"k": np.int64(3), "f": abs}).model.settings == {"k": 3, "f": abs}
    assert locum.load_model(locum.train("mean", data, tmp_path, seed=np.int64(2)) and tmp_path, data).seed == 2
    with pytest.raises(LocumError, match="f is an object"):
        locum.train(Model, data, tmp_path / "other", settings={"f": abs})
