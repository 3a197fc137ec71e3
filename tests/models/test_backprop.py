import pytest
import torch
from torch import nn

from locum import Task
from locum.models.backprop import Backprop, is_plain_stack
from locum.models.fc import FullyConnected


@pytest.mark.parametrize("loss", ["huber", "mse"])
@pytest.mark.parametrize("layers", [[], [7, 12, 5]])
def test_the_loss_and_gradients_are_autograd_s_at_any_batch_size(loss, layers):
    torch.manual_seed(0)
    model = FullyConnected(Task({"x": (3,)}, {"y": (4,)}), layers=layers, loss=loss)
    model.network = network = model.build().double()
    backprop = Backprop(network, loss)
    assert is_plain_stack(network)
    for rows in 9, 20, 1:
        inputs = torch.randn(rows, 3).double()
        batch = inputs, network(inputs).detach() + 0.03 * torch.randn(rows, 4)
        expected = model.loss(batch)

        torch.testing.assert_close(backprop(batch), expected)
        gradients = torch.autograd.grad(expected, list(network.parameters()))
        torch.testing.assert_close([parameter.grad for parameter in network.parameters()], list(gradients))


def test_other_networks_are_left_to_autograd():
    assert not is_plain_stack(nn.Sequential(nn.Linear(2, 2), nn.SiLU(), nn.Linear(2, 2)))
    assert not is_plain_stack(nn.Sequential(nn.Linear(2, 2), nn.ReLU()))
    assert not is_plain_stack(nn.Sequential(nn.Linear(2, 2).requires_grad_(False)))
