import numpy as np
import pytest
import torch

import locum
from locum import LocumError
from locum.grid.models.diffusion import Diffusion, pattern_of
from locum.grid.models.graph import graphs

QUICK = {"epochs": 2}


@pytest.fixture(scope="module")
def saved(remedial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gnn")
    return folder, locum.train("gnn", remedial, folder, settings=QUICK)


def error(predicted, truth, name):
    return abs(predicted[name] - truth[name]).mean() / abs(truth[name]).mean()


def test_it_holds_on_unseen_topologies_and_survives_saving(remedial, saved):
    rows = remedial["ood"]
    predicted, again = saved[1].predict(rows), locum.load_model(saved[0], remedial).predict(rows)

    assert error(predicted, rows, "a_or") < 0.04 and error(predicted, rows, "v_ex") < 0.002
    np.testing.assert_array_equal(again["a_ex"], predicted["a_ex"])


def test_open_lines_losses_and_balance_are_right_by_construction(remedial, saved):
    rows, network = remedial["ood"], remedial.system
    predicted, graph = saved[1].predict(rows), graphs(network, rows)
    excess, each = graph.nodes[..., 0].copy(), np.arange(rows.rows)[:, None]
    for end, name in enumerate(["p_or", "p_ex"]):
        np.subtract.at(excess, (each, graph.ends[:, end]), predicted[name])
    excess[each, graph.generators[:, network.generators.is_slack]] = 0

    assert abs(excess).max() < 1e-3 and (predicted["p_or"] + predicted["p_ex"]).min() >= 0
    assert all((values[~rows["line_status"]] == 0).all() for values in predicted.values())


def test_a_row_that_falls_apart_gets_nan_and_leaves_the_others_alone(remedial, saved):
    rows = {name: np.array(remedial["test"][name][:3]) for name in remedial.benchmark.inputs}
    before, lines = saved[1].predict(rows)["a_or"], remedial.system.lines
    rows["line_status"][1, (lines.origin == 13) | (lines.end == 13)] = False
    after = saved[1].predict(rows)["a_or"]

    assert np.isnan(after[1]).all()
    np.testing.assert_array_equal(after[::2], before[::2])


def test_it_learns_from_currents_alone(datasets):
    data = datasets("grid14-risk")
    assert error(locum.train("gnn", data, settings={"epochs": 3}).predict(data["ood"]), data["ood"], "a_or") < 0.06


def test_diffusion_is_the_dense_solve_of_each_row_s_laplacian_and_its_own_adjoint(remedial):
    lines, graph = remedial.system.lines, graphs(remedial.system, remedial["ood"])
    rng, (rows, nodes, _) = np.random.default_rng(0), graph.nodes.shape
    weights, held = rng.uniform(0.5, 2, graph.closed.shape) * graph.closed, graph.nodes[..., 3] > 0
    incidence = np.eye(nodes)[graph.ends[:, 0]] - np.eye(nodes)[graph.ends[:, 1]]
    laplacian = np.einsum("rli,rl,rlj->rij", incidence, weights, incidence)
    free = ~held & (laplacian.diagonal(axis1=1, axis2=2) > 0)
    inverse = np.linalg.pinv(laplacian * free[:, None] * free[:, :, None])
    excess, slope = rng.normal(size=(2, rows, nodes))

    def last(values):
        return torch.tensor(np.moveaxis(values, 0, -1), dtype=torch.float32 if values.dtype.kind == "f" else None)

    given = last(excess).requires_grad_()
    found = Diffusion(pattern_of(lines.origin, lines.end, 14), *map(last, (graph.ends, weights, held)))(given)
    found.backward(last(slope))
    for ours, right in (found, excess), (given.grad, slope):
        torch.testing.assert_close(ours, last(np.einsum("rij,rj->ri", inverse, right)), atol=1e-3, rtol=1e-3)


def test_a_graph_s_nodes_balance_the_solved_flows_on_its_edges(remedial):
    rows = dict(remedial["ood"]) | {"prod_p": remedial["ood"]["solved_prod_p"]}
    graph = graphs(remedial.system, rows).joined()
    sender, half = graph["edge_index"][0], len(graph["line"]) // 2
    row, line = graph["batch"][sender][:half], graph["line"][:half]
    leaving = np.concatenate([rows["p_or"][row, line], rows["p_ex"][row, line]])

    assert half == rows["line_status"].sum()
    np.testing.assert_allclose(np.bincount(sender, leaving, len(graph["x"])), graph["x"][:, 0], atol=1e-4)
    with pytest.raises(LocumError, match="'load_q' has shape"):
        graphs(remedial.system, rows | {"load_q": rows["load_q"][:, 1:]})
