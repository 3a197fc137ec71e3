"""The Muon optimiser, in float32. Torch's own works in bfloat16, which most CPUs lack, and takes no convolutions."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NARROWEST = 12  # a matrix with fewer rows or columns is left to Adam
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 4  # of the Newton-Schulz iteration
ADAM_STEP = 0.2  # the root mean square of a typical step of Adam's, over its learning rate


class Muon(torch.optim.AdamW):
    """AdamW, except that the weights of linear and convolutional layers step along their orthogonalised momentum."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        super().__init__(network.parameters(), weight_decay=weight_decay, betas=(0.9, 0.99), fused=True)
        self._by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                shape = tuple(layer.weight.flatten(1).shape)
                if min(shape) >= NARROWEST:
                    self._by_shape[shape].append(layer.weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for shape, weights in self._by_shape.items():
            directions = _orthogonalised(torch.stack([self._take_gradient(weight).flatten(1) for weight in weights]))
            for weight, direction in zip(weights, directions, strict=True):
                weight.mul_(1 - rate * decay)
                weight.sub_(direction.reshape(weight.shape), alpha=rate * ADAM_STEP * max(shape) ** 0.5)
        super().step()

    def _take_gradient(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum. The gradient is removed, so that Adam passes over this weight."""
        gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
        state, weight.grad = self.state[weight], None
        if not state:
            state.update(
                step=weight.new_zeros(()), momentum=torch.zeros_like(weight)
            )  # AdamW loads none without `step`
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
