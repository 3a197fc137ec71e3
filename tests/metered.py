"""A small feeder that power-grid-model solves every five minutes, and its smart meters' export."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from power_grid_model import PowerGridModel, initialize_array
from scipy.signal import lfilter

ROWS, PARTS = 8 * 96, 3
MAINS = [-1, 0, 1, 2, 3, 0, 5, 6]  # the parent of each joint; 0 is the busbar, with two ways out
SWITCHED = [-1, 0, 1, 2, 7, 0, 5, 6]
JOINTS = [1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 7]  # of each customer
# The channels. The last customer has three phases, and its terminals a, b and c are on the phases b, c and a.
NAMES = [f"m{k}" for k in range(11)] + ["m11_a", "m11_b", "m11_c"]
CUSTOMER = np.r_[np.arange(12), 11, 11]
PHASE = np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 1, 2, 0])
TIMES = pd.date_range("2025-06-02", periods=ROWS, freq="15min")


def array(purpose, component, shape, **columns):
    table = initialize_array(purpose, component, shape)
    for name, column in columns.items():
        table[name] = column
    return table


@dataclass(frozen=True)
class Feeder:
    is_medium: bool = False  # balanced, at 20 kV
    is_switched: bool = False
    farads: float = 0.0

    @property
    def level(self):
        return 20e3 / 3**0.5 if self.is_medium else 230.0

    @property
    def parent(self):
        return np.array((SWITCHED if self.is_switched else MAINS) + JOINTS)

    @property
    def z1(self):
        """Of the line to each node. The first is the transformer."""
        mains, services = np.linspace(0.01, 0.025, 7) * (1 + 0.4j), np.linspace(0.01, 0.03, 12) * (1 + 0.1j)
        z1 = np.r_[0.004 + 0.016j, mains, services]
        return 60 * z1.real + 1j * np.r_[2, 120 * z1.imag[1:]] - 0.15 * (z1 == z1[0]) if self.is_medium else z1

    @property
    def paths(self):
        """Of each channel, from the busbar. With z0 = 4 z1, a phase and its return have 2 z1."""
        ohms = np.zeros(20, complex)
        for _ in range(8):
            ohms[1:] = ohms[self.parent[1:]] + self.z1[1:]
        return ohms[8 + CUSTOMER] * (1 if self.is_medium else 2)

    def solve(self, power, source):
        """Volts at the channels and then the busbar's three, and the busbar's VA, for VA on each phase."""
        z, supply, rated = self.z1[1:], self.z1[0], self.level * 3**0.5
        lines = {"r1": z.real, "x1": z.imag, "r0": 4 * z.real, "x0": 4 * z.imag, "c1": self.farads, "c0": self.farads}
        lines |= {"from_node": self.parent[1:], "to_node": np.arange(1, 20), "from_status": 1, "to_status": 1}
        grid = {"sk": rated**2 / abs(supply), "rx_ratio": supply.real / supply.imag, "z01_ratio": 1}
        loads = {"node": 8 + CUSTOMER, "status": 1, "type": 0, "p_specified": 0, "q_specified": 0}
        model = PowerGridModel(
            {
                "node": array("input", "node", 20, id=np.arange(20), u_rated=rated),
                "line": array("input", "line", 19, id=100 + np.arange(19), tan1=0, tan0=0, **lines),
                "source": array("input", "source", 1, id=99, node=0, status=1, u_ref=1, **grid),
                "asym_load": array("input", "asym_load", 14, id=200 + np.arange(14), **loads),
            }
        )
        drawn = power[..., None] * (np.eye(3)[PHASE].astype(bool) | self.is_medium)
        update = {
            "asym_load": array("update", "asym_load", power.shape, p_specified=drawn.real, q_specified=drawn.imag),
            "source": array("update", "source", (len(power), 1), u_ref=source[:, None]),
        }
        out = model.calculate_power_flow(
            symmetric=False,
            update_data=update,
            calculation_method="iterative_current",
            output_component_types=["node", "source"],
        )
        volts = out["node"]["u"]
        return np.c_[volts[:, 8 + CUSTOMER, PHASE], volts[:, 0]], out["source"]["p"][:, 0] + 1j * out["source"]["q"][
            :, 0
        ]


def loads(is_medium=False):
    """VA on each phase, and the source in per unit with its taps. Three customers have solar."""
    rng, steps = np.random.default_rng(5), ROWS * PARTS
    slow = lfilter([0.45], [1, -0.9], rng.standard_normal((steps, 29)), axis=0)
    power = 600 * np.exp(0.8 * slow[:, :14]) + 200j * np.exp(0.7 * slow[:, 14:28])
    sun = np.sin(2 * np.pi * (np.arange(steps) / 288 - 0.25)).clip(0) * (0.75 + 0.1 * slow[:, 28]).clip(0, 1)
    power[:, [2, 5, 9]] -= 5e3 * sun[:, None] * (not is_medium)
    source = 1.02 + lfilter([8e-4], [1, -0.98], rng.standard_normal(steps))
    return power * (80 if is_medium else 1), source + 0.0125 * rng.integers(-1, 2, steps // 48).repeat(48)


@cache
def truth(feeder=Feeder()):
    """(step, channel) volts and VA, with the head's three channels last."""
    power, source = loads(feeder.is_medium)
    volts, supply = feeder.solve(power, source)
    return volts, np.c_[power, supply]


def means(series):
    return series.reshape(ROWS, PARTS, *series.shape[1:]).mean(axis=1)


def export(volts=None, power=None, noise=0.04):
    """A wide table from meters of class 0.5, with steps of 0.1 V."""
    volts, power = means(truth()[0] if volts is None else volts), means(truth()[1] if power is None else power)
    rng, table = np.random.default_rng(1), {"time": TIMES}
    for name, v, s in zip([*NAMES, "head_a", "head_b", "head_c"], volts.T, power.T, strict=True):
        gains = 1 + rng.uniform(-0.005, 0.005, 3)
        table[f"vm_{name} [V]"] = (gains[0] * v + rng.normal(0, noise, ROWS)).round(1)
        table[f"p_{name} [kW]"], table[f"q_{name} [kvar]"] = gains[1] * s.real / 1e3, gains[2] * s.imag / 1e3
    return pd.DataFrame(table)
