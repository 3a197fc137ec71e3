"""Two neural baselines: the physics-consistent network of Li and Weng, and a residual network."""

import torch
from numpy import ndarray
from torch import Tensor, nn

from locum.identify.estimate import Perceptron
from locum.identify.learners.data import Learned, Rows, Training
from locum.identify.learners.descent import array, descend, layers_of, perceptron, seeded, tensor

EPOCHS = 50


def pcnn(training: Training, seed: int) -> Learned:
    """A sparse linear layer and a deep network side by side, trained only on their joint error."""

    def fit(rows: Rows, penalty: float) -> Learned:
        z, y = tensor(rows.z), tensor(rows.y)
        with seeded(seed):
            weight, deep = nn.Parameter(torch.zeros(y.shape[1], z.shape[1])), perceptron(z.shape[1], 64, 64, y.shape[1])
            for batch, _ in descend([weight, *deep.parameters()], rows, EPOCHS, 0.01):
                error = y[batch] - z[batch] @ weight.T - deep(z[batch])
                (error.square().mean(dim=0).sum() + penalty * weight.abs().sum()).backward()
        return Learned.of_perceptron(array(weight), Perceptron(array(weight), layers_of(deep)))

    return training.tuned(fit, "penalty", (1e-4, 1e-3, 1e-2), refit=False)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = max(64, outputs)
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(perceptron(width, 32, width) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        state = self.first(x)
        for block in self.blocks:
            state = state + block(state)
        return self.last(state)


def resnet(training: Training, seed: int) -> Learned:
    """It is given the states, and no bases."""
    mean, scale = training.all.x.mean(axis=0), training.all.x.std(axis=0) + 1e-30

    def fit(rows: Rows, rate: float) -> Learned:
        x, y = tensor((rows.x - mean) / scale), tensor(rows.y)
        with seeded(seed):
            network = Residual(x.shape[1], y.shape[1])
            for batch, _ in descend(network.parameters(), rows, EPOCHS, rate):
                (y[batch] - network(x[batch])).square().mean().backward()

        def predict(new: Rows) -> ndarray:
            return array(network(tensor((new.x - mean) / scale)))

        return Learned.projected(predict, rows)

    return training.tuned(fit, "learning rate", (0.003, 0.01), refit=False)


LEARNERS = {"pcnn": pcnn, "resnet": resnet}
