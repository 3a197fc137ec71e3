"""Gradients of a plain stack of linear layers and ReLUs, written out so that a step allocates nothing large."""

import torch
from torch import Tensor, nn

HUBER_WIDTH = 0.02  # in deviations of the target; larger errors count linearly


def is_plain_stack(network: nn.Module) -> bool:
    kinds = [type(module) for module in network.children()]
    alternating = [nn.Linear, nn.ReLU] * (len(kinds) // 2) + [nn.Linear]
    return (
        type(network) is nn.Sequential
        and kinds == alternating
        and all(layer.bias is not None for layer in network[::2])
        and all(parameter.requires_grad for parameter in network.parameters())
    )


class Backprop:
    """Called with a batch, it sets every `grad` as autograd would, and returns the loss."""

    def __init__(self, network: nn.Module, loss: str) -> None:
        self._is_huber = loss == "huber"
        for parameter in network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        linear = [layer for layer in network.children() if isinstance(layer, nn.Linear)]
        self._layers = [(layer.weight.detach(), layer.bias.detach()) for layer in linear]
        self._gradients = [(layer.weight.grad, layer.bias.grad) for layer in linear]
        self._reserve(0)

    def _reserve(self, rows: int) -> None:
        self._outputs = [bias.new_empty(rows, len(bias)) for _, bias in self._layers]
        self._spare = self._outputs[0].new_empty(max(output.numel() for output in self._outputs))

    def __call__(self, batch: tuple[Tensor, ...]) -> Tensor:
        (inputs, truth), rows = batch, len(batch[0])
        if rows > len(self._outputs[0]):
            self._reserve(rows)
        values = [inputs]
        for (weight, bias), output in zip(self._layers, self._outputs, strict=True):
            values.append(torch.addmm(bias, values[-1], weight.T, out=output[:rows]))
            if output is not self._outputs[-1]:
                values[-1].relu_()
        loss, slope = self._loss_and_slope(values.pop().sub_(truth))
        for (weight, _), (of_weight, of_bias) in zip(self._layers[::-1], self._gradients[::-1], strict=True):
            value = values.pop()
            torch.mm(slope.T, value, out=of_weight)
            torch.sum(slope, 0, out=of_bias)
            if values:  # a layer's slope takes the place of its values, which are still in cache
                before = torch.mm(slope, weight, out=self._spare[: value.numel()].view_as(value))
                slope = torch.ops.aten.threshold_backward.grad_input(before, value, 0, grad_input=value)
        return loss

    def _loss_and_slope(self, error: Tensor) -> tuple[Tensor, Tensor]:
        """With c the error clipped to ±w, Huber's loss is (c·error - c²/2) / w, and its slope c / w."""
        clipped = error.clamp(-HUBER_WIDTH, HUBER_WIDTH) if self._is_huber else error
        scale, flat = (1 / HUBER_WIDTH if self._is_huber else 2) / error.numel(), clipped.view(-1)
        return scale * (flat.dot(error.view(-1)) - flat.dot(flat) / 2), clipped.mul_(scale)
