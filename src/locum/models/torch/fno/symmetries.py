"""Reflections, exchanges of axes and changes of sign that may turn one solution into another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from torch import Tensor

LEARNED, TOLERATED = 0.6, 1.15  # a loss below which a network has learned something; a ratio of losses
Channels = Sequence[int]  # how many each field has


@dataclass(frozen=True)
class Symmetry:
    """A change to fields shaped (row, *grid, channel), which undoes itself."""

    axes: tuple[int, ...] = ()  # one is reflected, and two are exchanged
    keeps_first: bool = False  # the reflection is about the first point, and not about the middle
    negates: bool = False
    turns_vectors: bool = False  # a field with a channel for each axis is a vector
    reversed_components: bool = False  # its first channel lies along the last axis, as in an image

    def __call__(self, fields: Tensor, channels: Channels) -> Tensor:
        axes = [1 + axis for axis in self.axes]
        if len(axes) == 1:
            fields = fields.flip(axes).roll(int(self.keeps_first), axes)
        elif axes:
            fields = fields.transpose(*axes)
        if self.turns_vectors:
            fields = self._turned(fields, channels)
        return -fields if self.negates else fields

    def _turned(self, fields: Tensor, channels: Channels) -> Tensor:
        dimensions, turned = fields.ndim - 2, fields.clone()
        for first, end in pairwise(accumulate(channels, initial=0)):
            if end - first == dimensions:
                along = [end - 1 - axis if self.reversed_components else first + axis for axis in self.axes]
                turned[..., along] = -fields[..., along] if len(along) == 1 else fields[..., along[::-1]]
        return turned


def candidates(resolutions: Sequence[Sequence[int]], channels: Mapping[str, int]) -> list[list[Symmetry]]:
    """Lists of rival symmetries. At most one of each list is used."""
    dimensions = len(resolutions[0])
    rivals = [[Symmetry(negates=True)]]
    for axis in range(dimensions):
        rivals.append([Symmetry((axis,), keeps, negates) for negates in (False, True) for keeps in (False, True)])
    for first, second in pairwise(range(dimensions)):
        if all(resolution[first] == resolution[second] for resolution in resolutions):
            rivals.append([Symmetry((first, second))])
    if dimensions > 1 and dimensions in channels.values():
        for symmetries in rivals[1:]:
            symmetries += [
                replace(plain, turns_vectors=True, reversed_components=order)
                for plain in symmetries
                for order in (False, True)
                if not plain.negates
            ]
    return rivals


def applied(symmetries: Sequence[Symmetry], fields: Tensor, channels: Channels) -> Tensor:
    for symmetry in symmetries:
        fields = symmetry(fields, channels)
    return fields


def is_shown(changed_loss: float, plain_loss: float) -> bool:
    """Whether a network that has learned something, and has seen no changed rows, does about as well on them."""
    return plain_loss < LEARNED and changed_loss < TOLERATED * plain_loss
