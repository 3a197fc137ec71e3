"""What a model that is given "wiring" knows of a grid: what is connected to what, and no physical parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from numpy import ndarray

from locum.grid.network import Layout, Network
from locum.grid.settings import System
from locum.grid.topologies import positions_of


@dataclass(frozen=True)
class Wiring:
    substations: int
    origin: ndarray  # per line, its substations
    end: ndarray
    generator_bus: ndarray
    load_bus: ndarray
    layout: Layout
    listed_splits: tuple[
        tuple[ndarray, Sequence[int]], ...
    ]  # the benchmark's: positions in `topo_vect`, and their busbars

    @classmethod
    def of(cls, network: Network, system: System) -> Self:
        listed = tuple((positions_of(network, split), list(split.busbars)) for split in system.bus_splits or ())
        buses = network.lines.origin, network.lines.end, network.generators.bus, network.loads.bus
        return cls(len(network.buses.kv), *buses, network.layout, listed)
