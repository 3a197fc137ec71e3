"""A small U-Net reads a case's grid, and a gated perceptron turns its codes and a point's features into the outputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate

from locum.models.torch.operators import Head

# A feature that varies less than this, or than this share of its mean, shows only how the shape was meshed.
SMALLEST_DEVIATION, SMALLEST_SHARE = 1e-4, 0.02
TYPICAL_DEVIATIONS = 3.0  # a feature is compressed beyond these, since gradients have no bound at a corner


class Widths(NamedTuple):
    """How many numbers describe a point, a pixel and a whole case, and how many parameters a case has."""

    point: int
    pixel: int
    summary: int
    parameters: int


class Codes(NamedTuple):
    """What the network has made of some cases."""

    grid: Tensor  # (case, channel, *grid)
    whole: Tensor  # (case, channel), from the summary and the parameters
    parameters: Tensor  # (case, parameter), as they were given


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))

    def measure(self, sample: Tensor) -> None:
        sample = sample.reshape(-1, sample.shape[-1])
        self.mean.copy_(sample.mean(0))
        smallest = (SMALLEST_SHARE * self.mean.abs()).clamp(min=SMALLEST_DEVIATION)
        self.deviation.copy_(sample.std(0, correction=0).maximum(smallest))

    def forward(self, features: Tensor) -> Tensor:
        scaled = (features - self.mean) / self.deviation
        return scaled * (1 + (scaled / TYPICAL_DEVIATIONS).square()).rsqrt().sqrt()


class UNet(nn.Module):
    def __init__(self, space: int, features: int, width: int, given: int) -> None:
        super().__init__()
        convolution, pool = (nn.Conv2d, nn.AvgPool2d) if space == 2 else (nn.Conv3d, nn.AvgPool3d)

        def layer(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(convolution(inputs, outputs, 3, padding=1), nn.SiLU())

        self.fine = nn.Sequential(convolution(features, width, 1), nn.SiLU())
        self.middle = nn.Sequential(pool(2), layer(width, width))
        self.coarse = nn.Sequential(pool(2), layer(width, width))
        self.everywhere = nn.Linear(width + given, width)
        self.mixing = nn.ModuleList(layer(width, width) for _ in range(3))
        self.rising = layer(width, width)
        self.mode = "bilinear" if space == 2 else "trilinear"

    def forward(self, pixels: Tensor, given: Tensor) -> Tensor:
        middle = self.middle(self.fine(pixels))
        coarse = self.coarse(middle)
        everywhere = self.everywhere(torch.cat([coarse.flatten(2).mean(2), given], dim=1))
        coarse = coarse + everywhere.reshape(*everywhere.shape, *[1] * (coarse.ndim - 2))
        for layer in self.mixing:
            coarse = coarse + layer(coarse)
        middle = middle + interpolate(coarse, scale_factor=2, mode=self.mode)
        return middle + self.rising(middle)


class Network(nn.Module):
    def __init__(self, space: int, widths: Widths, channels: Mapping[str, int], settings: Any) -> None:
        """`channels` counts the outputs at "point", at "cell" and as "scalar"."""
        super().__init__()
        width, codes, self.space = settings.width, settings.grid_width, space
        self.points, self.pixels, self.summary = map(Standardise, widths[:3])
        self.given = nn.Sequential(nn.Linear(widths.summary + widths.parameters, width), nn.SiLU())
        self.unet = UNet(space, widths.pixel, codes, width)
        self.first = nn.Linear(widths.point + codes + widths.parameters, width)
        self.gates = nn.Linear(width + widths.parameters, (settings.depth + 1) * width)
        nn.init.zeros_(self.gates.weight)
        self.widening = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(settings.depth))
        self.narrowing = nn.ModuleList(nn.Linear(width, width) for _ in range(settings.depth))
        self.pooled = nn.Sequential(nn.Linear(2 * codes + width, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.heads = nn.ModuleDict({place: Head(width, count) for place, count in channels.items() if count})

    def encode(self, pixels: Tensor, summary: Tensor, parameters: Tensor) -> Codes:
        whole = self.given(torch.cat([self.summary(summary), parameters], dim=1))
        grid = self.unet(self.pixels(pixels).movedim(-1, 1), whole)
        return Codes(grid, whole, parameters)

    def at_points(self, location: str, features: Tensor, codes: Codes) -> tuple[Tensor, Tensor]:
        """The outputs and their log errors, from features shaped (case, point, feature)."""
        cases, points, _ = features.shape
        where = features[..., : self.space].flip(-1).reshape(cases, *[1] * (self.space - 1), points, self.space)
        local = grid_sample(codes.grid, where, padding_mode="border", align_corners=False).flatten(2).mT
        parameters = codes.parameters[:, None].expand(-1, points, -1)
        hidden = self.first(torch.cat([self.points(features), local, parameters], dim=2))
        gates = (1 + self.gates(torch.cat([codes.whole, codes.parameters], dim=1)))[:, None].split(
            hidden.shape[2], dim=2
        )
        for widen, narrow, gate in zip(self.widening, self.narrowing, gates, strict=False):
            values, switches = widen(hidden * gate).chunk(2, dim=2)
            hidden = hidden + narrow(values * switches.tanh())
        return self.heads[location](hidden * gates[-1])

    def scalars(self, codes: Codes) -> tuple[Tensor, Tensor]:
        pixels = codes.grid.flatten(2)
        return self.heads["scalar"](self.pooled(torch.cat([pixels.mean(2), pixels.amax(2), codes.whole], dim=1)))
