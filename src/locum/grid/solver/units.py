"""Generators and loads, laid out for the kernel. All powers are in per unit, and buses go by their `rank`."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed
from locum.grid.network import COMPENSATOR, CONVERTER, EQUIVALENT, Generators, Network
from locum.grid.participation import is_infinite_bus


class Units(NamedTuple):
    load_bus: ndarray
    load_at: ndarray  # position in `topo_vect`
    loads_by_bus: ndarray  # the order that sorts `load_bus`
    load_current: ndarray  # the share of P + j × that of Q; this and the next are empty if no load has any
    load_impedance: ndarray
    bus: ndarray  # from here on, of generators
    at: ndarray
    by_bus: ndarray
    regulates: ndarray
    is_remote: ndarray  # it regulates a bus that some unit regulates from elsewhere
    regulated_bus: ndarray
    by_regulated_bus: ndarray
    per_kv: ndarray  # at that bus
    fixed_q: ndarray  # of those that do not regulate
    slacks: ndarray
    standby_slacks: ndarray  # who takes over from a lost slack, in order
    may_replace: ndarray  # which of `slacks`, or -1


class Capacities(NamedTuple):
    """What a distributed slack may ask of each generator."""

    bus: ndarray
    at: ndarray
    by_bus: ndarray
    lowest: ndarray
    highest: ndarray
    may_reverse: ndarray  # whether its output may change sign
    slack: int  # the one of `Units.slacks` whose work is shared, or -1 if none can be
    in_island: ndarray  # per bus, whether it is in that slack's island


class Regulators(NamedTuple):
    """The buses whose voltage is regulated, each with its generators. A pair of limits is lower + j × upper."""

    bus: ndarray
    is_remote: ndarray
    first: ndarray  # where each bus's range of `generator` begins
    generator: ndarray
    limits: ndarray  # per generator from here on; zero for an infinite limit, and a curve's first point if it has one
    unlimited: ndarray  # -1 if the lower limit is infinite, + j if the upper one is
    share: ndarray  # among those that regulate a remote bus
    is_compensator: ndarray
    first_segment: ndarray  # where its curve's range of the next two begins
    segment: ndarray  # the output at which a segment starts, + j × its length
    slope: ndarray  # of the two limits
    has_remote: bool
    limits_slack: bool  # whether a slack that shares its work has reactive limits


def index(values: ndarray) -> ndarray:
    return np.asarray(values).astype(np.uint32)


def _by_bus(bus: ndarray) -> ndarray:
    return index(np.argsort(bus, kind="stable"))


def units_of(network: Network, rank: ndarray, island: ndarray) -> Units:
    """`island` numbers each bus's island in the base case."""
    generators, loads, layout = network.generators, network.loads, network.layout
    current = loads.p_constant_current + 1j * loads.q_constant_current
    impedance = loads.p_constant_impedance + 1j * loads.q_constant_impedance
    if not (current.any() or impedance.any()):
        current = impedance = np.empty(0, complex)
    slacks = np.flatnonzero(generators.is_slack)
    # A neighbour on the slack's bus takes over, or else the largest generator.
    size = np.where(np.isfinite(generators.max_p_mw), generators.max_p_mw, generators.p_mw)
    standby_slacks = np.lexsort((-size, ~np.isin(generators.bus, generators.bus[slacks])))
    can_stand_by = generators.regulates & ~np.isin(generators.kind, (COMPENSATOR, CONVERTER))
    return Units(
        index(rank[loads.bus]),
        index(layout.load),
        _by_bus(rank[loads.bus]),
        current,
        impedance,
        index(rank[generators.bus]),
        index(layout.generator),
        _by_bus(rank[generators.bus]),
        generators.regulates.astype(np.int8),
        _is_remote(network).astype(np.int8),
        index(rank[generators.regulated_bus]),
        _by_bus(rank[generators.regulated_bus]),
        1 / network.buses.kv[generators.regulated_bus],
        np.where(generators.regulates, 0.0, generators.q_mvar / network.base_mva),
        slacks,
        standby_slacks[can_stand_by[standby_slacks]],
        _may_replace(generators, slacks, island),
    )


def _may_replace(generators: Generators, slacks: ndarray, island: ndarray) -> ndarray:
    """A slack that is alone in its island may be replaced from anywhere in it, and any other from its own bus.

    An infinite bus is of the second kind: a feeder that loses its supply does not run on by itself.
    """
    bus, is_infinite = generators.bus, is_infinite_bus(generators)
    replaced = np.full(len(bus), 0 if len(slacks) == 1 and not is_infinite.any() else -1)
    for k, slack in enumerate(slacks):
        in_island = island[bus] == island[bus[slack]]
        replaced[in_island if in_island[slacks].sum() == 1 and not is_infinite[slack] else bus == bus[slack]] = k
    return replaced


def _is_remote(network: Network) -> ndarray:
    generators = network.generators
    bus, regulated, regulates = generators.bus, generators.regulated_bus, generators.regulates
    is_active, target = regulates & generators.running, np.zeros(len(network.buses.kv), int)
    target[bus[is_active]] = regulated[is_active]
    if (disagrees := is_active & (target[bus] != regulated)).any():
        raise LocumError(
            f"{listed(generators.names[disagrees])}: other generators on the same bus regulate a different bus. "
            "Let them all regulate the same one."
        )
    return regulates & np.isin(regulated, regulated[regulates & (regulated != bus)])


def capacities_of(network: Network, rank: ndarray, island: ndarray) -> Capacities:
    generators = network.generators
    slack_islands = island[generators.bus[generators.is_slack]]
    slack = int(np.argmax(np.bincount(island)[slack_islands]))
    in_island = (island == slack_islands[slack]) | (len(slack_islands) == 1)
    is_unstated = generators.is_slack & (generators.max_p_mw <= generators.min_p_mw)  # a slack must be able to move
    lowest, highest = np.where(is_unstated, [[-np.inf], [np.inf]], [generators.min_p_mw, generators.max_p_mw])
    return Capacities(
        index(rank[generators.bus]),
        index(network.layout.generator),
        _by_bus(rank[generators.bus]),
        lowest / network.base_mva,
        highest / network.base_mva,
        ((generators.kind == EQUIVALENT) | (generators.is_slack & np.isinf(lowest))).astype(np.int8),
        slack if (slack_islands == slack_islands[slack]).sum() == 1 else -1,
        in_island[np.argsort(rank)].astype(np.int8),
    )


def regulators_of(network: Network, units: Units, capacities: Capacities) -> Regulators:
    generators, curves, base_mva = network.generators, network.curves, network.base_mva
    members = np.flatnonzero(generators.regulates)
    members = members[np.argsort(units.regulated_bus[members], kind="stable")]
    bus, first = np.unique(units.regulated_bus[members], return_index=True)

    stated = np.array([generators.min_q_mvar, np.maximum(generators.max_q_mvar, generators.min_q_mvar)])
    (lower, upper), (no_lower, no_upper) = np.where(np.isfinite(stated), stated, 0.0), np.isinf(stated)
    limits, unlimited = lower + 1j * upper, 1j * no_upper - no_lower
    points, is_first = curves.min_q_mvar + 1j * curves.max_q_mvar, np.diff(curves.generator, prepend=-1) != 0
    limits[curves.generator[is_first]], unlimited[curves.generator] = points[is_first], 0
    is_segment = ~is_first[1:] & (np.diff(curves.p_mw) > 0)
    start, length = curves.p_mw[:-1][is_segment], np.diff(curves.p_mw)[is_segment]

    by_range = np.where(no_lower | no_upper, base_mva, upper - lower)
    slack = units.slacks[capacities.slack]
    return Regulators(
        bus,
        units.is_remote[members[first]],
        index(np.append(first, len(members))),
        index(members),
        limits / base_mva,
        unlimited,
        np.where(np.isnan(generators.q_share), by_range, generators.q_share).clip(1e-9),
        (generators.kind == COMPENSATOR).astype(np.int8),
        index(np.searchsorted(curves.generator[:-1][is_segment], np.arange(len(generators.bus) + 1))),
        (start + 1j * length) / base_mva,
        np.diff(points)[is_segment] / length,
        bool(units.is_remote.any()),
        bool(generators.kind[slack] != EQUIVALENT),
    )
