import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from locum.grid.differentiable import power_flow

DIFFERENTIABLE = ["prod_p", "prod_v", "load_p", "load_q", "line_r", "line_x", "line_b", "line_tap", "line_shift_deg"]


@pytest.fixture(scope="module")
def rows(remedial, grids):
    """With two bus splits each, and outages of lines and of a generator."""
    inputs = {name: np.array(remedial["ood"][name][:11]) for name in remedial.benchmark.inputs}
    inputs["gen_status"] = np.arange(6) != np.array([[2]] + [[-1]] * 10)
    grid = grids("l2rpn_case14_sandbox")
    assert not inputs["line_status"].all() and grid.solve(inputs).converged.all()
    return grid, {name: np.tile(grid.base[name], (11, 1)) for name in DIFFERENTIABLE} | inputs


def test_values_equal_the_solvers(rows, grids):
    for grid, inputs in rows, (grids("case300"), {}), (grids("case33bw"), {"line_status": np.ones(37, bool)}):
        expected = grid.solve(inputs)
        for name, values in power_flow(grid, inputs).items():
            assert_allclose(values, expected[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_agree_with_finite_differences_of_the_solver(rows, name):
    (grid, inputs), rng = rows, np.random.default_rng(0)
    values = torch.tensor(inputs[name].astype(float), requires_grad=True)
    flow = power_flow(grid, inputs | {name: values})
    weights = {key: rng.normal(size=own.shape) for key, own in flow.items()}
    sum((flow[key] * torch.tensor(own)).sum() for key, own in weights.items()).backward()

    def loss(shifted):
        solved = grid.solve(inputs | {name: shifted}, tolerance=1e-12)
        return sum((solved[key] * own).sum(axis=1) for key, own in weights.items())

    for column, direction in enumerate(1e-6 * np.eye(values.shape[1])):
        expected = (loss(values.detach().numpy() + direction) - loss(values.detach().numpy() - direction)) / 2e-6
        assert_allclose(values.grad[:, column], expected, rtol=1e-4, atol=2e-3)


def test_a_failed_row_holds_nan_and_spoils_no_gradient(grids):
    grid = grids("case30")
    gradients = []
    for scales in [1.0], [1.0, 50.0]:
        reactance = torch.tensor(grid.base["line_x"], requires_grad=True)
        flow = power_flow(grid, load_p=np.outer(scales, grid.base["load_p"]), line_x=reactance)
        flow["a_or"][flow.converged].sum().backward()
        gradients.append(reactance.grad)

    assert flow["a_or"][1].isnan().all()
    assert_allclose(*gradients, rtol=1e-6, atol=1e-4)
