"""neuraloperator's FNO, with a faster way to evaluate its spectral convolutions. Importing this takes a second."""

import math
import sys
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# neuraloperator imports the experiment tracker wandb if it can. It is hidden meanwhile, so that none of it runs.
_hides_wandb = "wandb" not in sys.modules
sys.modules.setdefault("wandb", None)  # type: ignore[arg-type]
try:
    from neuralop.layers.spectral_convolution import SpectralConv
    from neuralop.models import FNO
finally:
    if _hides_wandb:
        del sys.modules["wandb"]


class TruncatedSpectralConv(SpectralConv):
    """The same convolution, but only the modes that it keeps are computed, by products of real matrices.

    On a CPU that is up to three times as fast as whole FFTs. It is also right on an axis of odd length, whose spectrum
    neuraloperator 2.0 shifts by one frequency.
    """

    def forward(self, x: Tensor, output_shape: Any = None) -> Tensor:
        rows, channels, *grid = x.shape
        transforms = [
            _transform(length, modes, axis == len(grid) - 1, x.device)
            for axis, (length, modes) in enumerate(zip(grid, self.n_modes, strict=True))
        ]
        values = x.reshape(rows * channels, -1).T.contiguous()
        for axis in reversed(range(len(grid))):
            forward, _ = transforms[axis]
            values = _times(forward, values.reshape(math.prod(grid[:axis]), forward.shape[1], -1))
        real, imaginary = values.reshape(2, -1, rows, channels)  # each (mode, row, channel)
        weights = torch.view_as_real(self.weight.to_tensor()).flatten(2, -2)
        cosines, sines = weights.permute(3, 2, 0, 1).contiguous()
        values = torch.stack([real @ cosines - imaginary @ sines, real @ sines + imaginary @ cosines])
        for axis, (_, backward) in enumerate(transforms):
            values = _times(backward, values.reshape(math.prod(grid[:axis]), backward.shape[1], -1))
        return values.reshape(math.prod(grid), -1).T.contiguous().view(rows, -1, *grid) + self.bias


def _times(matrix: Tensor, stack: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(stack), -1, -1), stack)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _transform(length: int, modes: int, is_real: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    """The discrete Fourier transform along one axis, and its inverse.

    The transform gives all the real parts and then all the imaginary ones. Unless it `is_real`, it takes the real and
    the imaginary part of each point in turn.
    """
    frequencies = np.arange(modes) - (0 if is_real else modes // 2)
    is_resolved = (-length <= 2 * frequencies) & (2 * frequencies < length + is_real)
    waves = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(length)) / length) * is_resolved[:, None]
    if is_real:
        counts = np.where(2 * frequencies % length == 0, 1, 2)  # the other frequencies stand for their negatives too
    else:
        waves, counts = np.stack([waves, 1j * waves], axis=-1).reshape(modes, -1), np.ones(modes)
    matrix = np.concatenate([waves.real, waves.imag])
    forward, backward = matrix / length, matrix.T * np.tile(counts, 2)
    return torch.tensor(forward).float().to(device), torch.tensor(backward).float().contiguous().to(device)


class TensorsOnlyFNO(FNO):
    state_dict = nn.Module.state_dict  # FNO's own adds its arguments, among which are functions


def fourier_layers(modes: list[int], channels: int, width: int, depth: int) -> TensorsOnlyFNO:
    """From `channels` to `width` features, both shaped (row, channel, *grid)."""
    return TensorsOnlyFNO(
        n_modes=modes,
        in_channels=channels,
        out_channels=width,
        hidden_channels=width,
        n_layers=depth,
        lifting_channel_ratio=1,
        projection_channel_ratio=1,
        positional_embedding=None,
        use_channel_mlp=False,
        factorization="ComplexDense",  # stored as real numbers, which fused Adam and safetensors take
        conv_module=TruncatedSpectralConv,
    )
