"""neuraloperator's FNO, with coordinates, padding, scalars, and heads that also give the error to expect."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from locum.models.torch.fno.axes import Spacing
from locum.models.torch.operators import Head

PADDING = 1 / 8  # of an axis that is not periodic


class Widths(NamedTuple):
    """Counts of channels."""

    fields: int
    scalars: int


class Network(nn.Module):
    chosen: Tensor

    def __init__(
        self, inputs: Widths, outputs: Widths, spacings: Sequence[Spacing], finest: Sequence[int], settings: Any
    ) -> None:
        from locum.models.torch.fno.library import fourier_layers  # an extra

        super().__init__()
        self.spacings, dimensions = spacings, len(spacings)
        width = settings.width or (64, 20, 16)[dimensions - 1]
        modes = settings.modes or (32, 12, 8)[dimensions - 1]
        flags = 2 * dimensions
        channels = flags + inputs.fields + inputs.scalars + dimensions + 1
        kept = [min(modes, length) for length in self._padded(finest)]
        self.operator = fourier_layers(kept, channels, width, settings.depth)
        nn.init.zeros_(self.operator.lifting.fcs[0].weight[:, :flags])  # a symmetry starts out as exact
        self.fields = Head(width, outputs.fields) if outputs.fields else None
        self.direct = nn.Linear(inputs.fields, outputs.fields, bias=False) if inputs.fields and outputs.fields else None
        if self.direct:
            nn.init.zeros_(self.direct.weight)
        pooled = nn.Linear(2 * width + inputs.scalars, 2 * width), nn.GELU()
        self.scalars = nn.Sequential(*pooled, Head(2 * width, outputs.scalars)) if outputs.scalars else None
        # For each list of rival symmetries, the one that is used, or -1. It is saved with the weights.
        self.register_buffer("chosen", torch.full((flags,), -1))

    def _padded(self, resolution: Sequence[int]) -> list[int]:
        return [
            length if spacing is Spacing.PERIODIC else math.ceil(length * (1 + PADDING))
            for length, spacing in zip(resolution, self.spacings, strict=True)
        ]

    def forward(self, fields: Tensor, scalars: Tensor, flags: Tensor) -> list[tuple[Tensor, Tensor] | None]:
        """The output fields, shaped (row, *grid, channel) like `fields`, and the scalars. Each has its log errors.

        `flags` says which symmetries were applied. So a symmetry that holds only roughly teaches nothing false.
        """
        rows, *grid, _ = fields.shape
        positions = [spacing.positions(length) for spacing, length in zip(self.spacings, grid, strict=True)]
        coordinates = fields.new_tensor(2 * np.stack(np.meshgrid(*positions, indexing="ij"), axis=-1) - 1)
        everywhere = torch.cat([flags.expand(rows, -1), scalars, scalars.new_ones(rows, 1)], dim=1)
        everywhere = everywhere.reshape(rows, *[1] * len(grid), -1).expand(-1, *grid, -1)
        given = torch.cat([everywhere, fields, coordinates.expand(rows, *grid, -1)], dim=-1).movedim(-1, 1)
        extra = [padded - length for padded, length in zip(self._padded(grid), grid, strict=True)]
        given = nn.functional.pad(given, [side for points in reversed(extra) for side in (0, points)])
        hidden = nn.functional.gelu(self.operator(given.contiguous())[(..., *map(slice, grid))]).movedim(1, -1)
        on_grid, whole = None, None
        if self.fields:
            values, log_errors = self.fields(hidden)
            on_grid = (values + self.direct(fields) if self.direct else values), log_errors
        if self.scalars:
            points = hidden.flatten(1, -2)
            whole = self.scalars(torch.cat([points.mean(1), points.amax(1), scalars], dim=1))
        return [on_grid, whole]
