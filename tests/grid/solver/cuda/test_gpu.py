"""The GPU against the CPU: on numba's simulator always, and on a real GPU where there is one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from simulated_gpu import SimulatedGpu
from varied_rows import varied
from with_equipment import with_curves, with_remote_control, with_shunts, with_tap_changers, with_varying_loads

import locum
from locum.grid import Status
from locum.grid.differentiable import power_flow
from locum.grid.equipment import ACTIVE_POWER, VOLTAGE
from locum.grid.solver.cuda import gpu, launch_plan, pieces, stages

CONTROLS = {"reactive_limits": True, "distributed_slack": True}
STORED = Path(__file__).parents[3] / "stored/format-1/data"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.fixture
def simulated(monkeypatch):
    simulator = SimulatedGpu()
    monkeypatch.setattr(launch_plan, "block_shape", lambda gpu, rows, buses: (2, 2) if rows > 1 else (1, 4))
    monkeypatch.setattr(stages, "FACTORING_TERMS", 1)
    monkeypatch.setattr(stages, "SOLVING_TERMS", 1)
    monkeypatch.setattr(gpu, "open_gpu", lambda name: simulator)
    return simulator


@pytest.fixture(params=["simulated", pytest.param("real", marks=needs_gpu)])
def rows(request):
    """How many a test can afford."""
    if request.param == "real":
        return 3001
    request.getfixturevalue("simulated")
    return 3


@pytest.fixture(scope="module")
def grid():
    """Of 14 substations. A stored one needs no grid2op."""
    return locum.grid.read(STORED)


def with_splits(grid, inputs):
    layout, rng = grid.network.layout, np.random.default_rng(1)
    moved = np.isin(layout.substation, [1, 5]) & (rng.random((len(inputs["load_p"]), len(layout.substation))) < 0.5)
    return inputs | {"topo_vect": np.where(moved, 2, 1)}


def assert_same(ours, theirs, atol=1e-8):
    """Voltages in per unit must agree to `atol`, and the rest to as many digits."""
    assert_array_equal(torch.as_tensor(ours.status).cpu(), theirs.status)
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        scale = 1 if name == "vm_pu" else 100 * np.nanmax(abs(expected), initial=1)
        assert_allclose(torch.as_tensor(ours[name]).cpu(), expected, rtol=0, atol=atol * scale, err_msg=name)


@pytest.mark.parametrize("splits", [False, True])
def test_outages_and_splits_match_the_cpu(grid, rows, splits):
    inputs = with_splits(grid, varied(grid, rows)) if splits else varied(grid, rows)
    tolerance = 1e-10 if splits else 1e-8  # some splits are near collapse, where a small mismatch is a larger error
    flow = grid.solve(inputs, tolerance=tolerance, device="cuda")

    assert isinstance(flow["a_or"], np.ndarray) and flow.converged.any()
    assert_same(flow, grid.solve(inputs, tolerance=tolerance))


@pytest.mark.parametrize(
    ("options", "atol"),
    [
        ({"dc": True}, 1e-8),
        (CONTROLS, 1e-8),
        ({"shortcut": (2, 1.0), "dtype": np.float32}, 1e-5),
    ],
    ids=["dc", "controls", "shortcut"],
)
def test_options_match_the_cpu(grid, rows, options, atol):
    inputs = varied(grid, rows - 1)
    assert_same(grid.solve(inputs, device="cuda", **options), grid.solve(inputs, **options), atol)


def test_switch_states_match_the_cpu(rows):
    """One row splits a bus. The other joins two, which needs a derived grid."""
    network = pytest.importorskip("pypowsybl").network.create_metrix_tutorial_six_buses_network()
    network.update_switches(id="SOO1_SOO1_DJ_OMN", open=True)
    grid = locum.grid.read(network)
    coupler = next(name for name in grid.switch_names if name.endswith("DJ_OMN") and not name.startswith("SOO1"))
    options = {"toggled_switches": [[coupler], ["SOO1_SOO1_DJ_OMN"]], "main_island": True}
    flow = grid.solve(device="cuda", **options)

    assert flow.converged.all() and not np.allclose(*flow["p_or"])
    assert_same(flow, grid.solve(**options))


def test_rows_may_change_lines_and_generators(grid, rows):
    rng, base = np.random.default_rng(2), grid.base
    changed = rng.random((rows - 1, len(grid.line_names))) < 0.2
    inputs = {
        "line_x": base["line_x"] * np.where(changed, 1.1, 1),
        "prod_v": base["prod_v"] * rng.uniform(0.99, 1.01, (rows - 1, len(grid.generator_names))),
        "gen_status": np.arange(len(grid.generator_names)) != 1,
    }
    assert_same(grid.solve(inputs, device="cuda"), grid.solve(inputs))


@pytest.mark.parametrize("main_island", [False, True])
def test_failed_rows_are_explained_and_leave_their_neighbours_alone(grid, rows, main_island):
    inputs, lines = varied(grid, rows), grid.network.lines
    inputs["load_p"][0] *= 30
    inputs["line_status"][1] = (lines.origin != 13) & (lines.end != 13)
    flow, expected = (grid.solve(inputs, main_island=main_island, device=device) for device in ("cuda", "cpu"))

    assert flow.status[:2].tolist() == [Status.DIVERGED, Status.CONVERGED if main_island else Status.ISLANDED]
    assert_same(flow, expected)
    assert flow.diagnosis(0).startswith("diverges, with") and flow.diagnosis(1) == expected.diagnosis(1)
    assert_allclose(flow.lost_load_mw, expected.lost_load_mw)


def test_tensors_give_tensors_and_are_not_copied(grid, rows, monkeypatch):
    chosen, arrays, seen = gpu.open_gpu("cuda"), varied(grid, rows - 1), []
    arrays["load_p"] = arrays["load_p"].astype(np.float32)
    tensors = {name: torch.tensor(values, device=chosen.device) for name, values in arrays.items()}
    launch = chosen.launch
    monkeypatch.setattr(chosen, "launch", lambda *plan: (seen.append(plan[2]), launch(*plan)))
    flow = grid.solve(tensors, device="cuda" if chosen.device.type == "cpu" else None)

    given, switches, out = seen[0][4], seen[0][5], seen[0][-1]
    assert given.load_p.single.data_ptr() == tensors["load_p"].data_ptr()
    assert switches.line_status.data_ptr() == tensors["line_status"].data_ptr()
    assert out.table.double.data_ptr() == flow["a_or"].data_ptr()
    assert {values.device for values in (flow["a_or"], flow.converged, flow.worst_bus)} == {chosen.device}
    assert flow.iterations.max() < 10 and "converged" in repr(flow)
    assert_same(flow, grid.solve(arrays))


def test_gradients_match_the_cpu(grid, rows):
    inputs, gradients = varied(grid, min(rows - 1, 100)), []
    for device in "cpu", "cuda":
        place = "cpu" if device == "cpu" else gpu.open_gpu(device).device
        load = torch.tensor(inputs["load_p"], device=place, requires_grad=True)
        power_flow(grid, inputs | {"load_p": load}, device=device)["a_or"].nansum().backward()
        gradients.append(load.grad.cpu())
    assert gradients[0].abs().max() > 1
    assert_allclose(*gradients, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("load_p", np.nan, r"load_p\[1, 2\], for .* is nan"), ("topo_vect", 0, r"topo_vect\[1, 2\].*Use busbar 1 or 2")],
)
def test_bad_input_is_named(grid, rows, convert, name, value, message):
    table = np.tile(grid.base[name], (2, 1))
    table[1, 2] = value
    with pytest.raises(locum.LocumError, match=message):
        grid.solve({name: convert(table)}, dc=True, outputs=[], device="cuda")


@pytest.mark.parametrize("dc", [False, True])
@pytest.mark.parametrize("name", ["prod_p", "prod_v", "load_p", "load_q"])
@needs_gpu
def test_the_compiler_lets_no_value_that_is_not_finite_go_unnoticed(grid, name, dc):
    for column in range(len(grid.base[name])):
        values = grid.base[name].copy()
        values[column] = np.inf if column % 2 else np.nan
        with pytest.raises(locum.LocumError, match=rf"{name}\[0, {column}\]"):
            grid.solve({name: values}, dc=dc, device="cuda")


def test_no_rows_give_no_rows(grid, rows):
    for empty in np.empty((0, 11)), torch.empty(0, 11):
        assert grid.solve(load_p=empty, device="cuda")["a_or"].shape == (0, 20)


def test_pieces_from_the_host_keep_their_rows(grid, rows, monkeypatch):
    monkeypatch.setattr(pieces, "LARGEST_PIECE_BYTES", 100 * rows)
    monkeypatch.setattr(gpu, "COPY_BYTES", 64)
    inputs, options = varied(grid, rows), {"dc": True, "outputs": ["p_or", "va_deg"]}
    assert_same(grid.solve(inputs, device="cuda", **options), grid.solve(inputs, **options))
    inputs["load_q"][-1, 0] = np.inf
    with pytest.raises(locum.LocumError, match=rf"load_q\[{rows - 1}, 0\]"):
        grid.solve(inputs, device="cuda", **options)


def test_little_free_memory_means_smaller_launches_and_the_same_result(grid, simulated):
    inputs, options = varied(grid, 4), {"dc": True, "outputs": ["p_or"], "device": "cuda"}
    roomy = grid.solve(inputs, **options)
    simulated.free_bytes = lambda enough: 10

    assert_array_equal(grid.solve(inputs, **options)["p_or"], roomy["p_or"])
    assert [count for count, _ in simulated.launches] == [2, 1, 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_card_is_a_clear_error(grid, command, tmp_path):
    with pytest.raises(locum.LocumError, match=r"Cannot use the device 'cuda'.*Use the device 'cpu'"):
        grid.solve(device="cuda")
    status, printed = command("generate", "grid14-risk", "--out", tmp_path / "data", "--device", "cuda")
    assert status == 1 and "Cannot use the device 'cuda'" in printed and not (tmp_path / "data").exists()


def test_other_devices_are_refused(grid):
    with pytest.raises(locum.LocumError, match="not on 'mps'"):
        grid.solve(device="mps")


def test_every_control_at_once_matches_the_cpu(grid, rows):
    grid = with_curves(with_varying_loads(with_remote_control(grid)))
    grid = with_shunts(with_tap_changers(grid, "voltage", count=1), buses=(9, 13, 3))
    inputs = varied(grid, rows - 1) | {"shunt_status": [True, False, True]}
    options = {"reactive_limits": True, "distributed_slack": "capacity", "tap_changers": True, "switched_shunts": True}
    expected = grid.solve(inputs, **options)

    assert expected.converged.any() and (expected["shunt_step"] != 2).any()
    assert_same(grid.solve(inputs, device="cuda", **options), expected, 1e-7)


EACH_CONTROL = {
    "reactive limits": (lambda grid: grid, {"reactive_limits": True}),
    "capability curves": (with_curves, {"reactive_limits": True}),
    "shared pick-up": (lambda grid: grid, {"distributed_slack": "capacity"}),
    "remote control": (with_remote_control, {}),
    "varying loads": (with_varying_loads, {}),
    "tap changers": (lambda grid: with_tap_changers(grid, VOLTAGE, count=1), {"tap_changers": True}),
    "phase shifters": (lambda grid: with_tap_changers(grid, ACTIVE_POWER, count=1), {"phase_shifters": True}),
    "shunts": (lambda grid: with_shunts(grid, buses=(9, 13, 3)), {"switched_shunts": True}),
}


@needs_gpu
@pytest.mark.parametrize("shape", [(1, 1024), (1, 4), (4, 16), (8, 64), (32, 4)], ids="{0[0]}x{0[1]}".format)
@pytest.mark.parametrize("control", EACH_CONTROL)
def test_each_control_matches_the_cpu_in_any_shape_of_block(grid, control, shape, monkeypatch):
    monkeypatch.setattr(launch_plan, "block_shape", lambda *_: shape)
    equip, options = EACH_CONTROL[control]
    equipped, inputs = equip(grid), varied(grid, 203)
    inputs["load_p"][0] *= 30  # goes on to continuation
    expected = equipped.solve(inputs, **options)

    assert expected.converged.mean() > 0.5
    assert np.nanmax(abs(expected["a_or"] - grid.solve(inputs)["a_or"])) > 0.1  # the control acts
    assert_same(equipped.solve(inputs, device="cuda", **options), expected, 1e-7)


@needs_gpu
@pytest.mark.parametrize("options", [{}, CONTROLS], ids=["plain", "controls"])
def test_continuation_matches_the_cpu_on_both_sides_of_collapse(grid, options):
    level = np.linspace(1, 6, 101)[:, None]
    inputs = {name: grid.base[name] * level for name in ("load_p", "load_q", "prod_p")}
    flow, expected = (grid.solve(inputs, device=device, tolerance=1e-10, **options) for device in ("cuda", "cpu"))

    assert expected.converged.any() and expected.diverged.any()
    assert_same(flow, expected, 1e-7)


@needs_gpu
def test_thread_blocks_that_take_rows_in_any_order_give_the_same_bytes(grid):
    inputs = with_splits(grid, varied(grid, 100_000))
    tensors = {name: torch.tensor(values, device="cuda") for name, values in inputs.items()}
    first, second = (grid.solve(tensors, outputs=["a_or"], **CONTROLS)["a_or"].cpu() for _ in range(2))
    assert_array_equal(first, second)
