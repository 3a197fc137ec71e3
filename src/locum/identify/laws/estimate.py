"""What every method returns."""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

TRUST = ("unreliable", "conditional", "certain")
UNRELIABLE, CONDITIONAL, CERTAIN = range(3)
TOLERANCE = 0.05  # a trusted coefficient is within this share of the truth
LINE_TOLERANCE = 0.10  # and a trusted line's impedance within this
EVERY_LINE = "Every line"  # what a finding is about, if it rejects a feeder's model


@dataclass(frozen=True)
class Finding:
    """Something that the data cannot determine: `what` it is, `why`, and the `remedy`."""

    what: str
    why: str
    remedy: str


@dataclass(frozen=True)
class Wiring:
    """A feeder's lines. Its buses are the metered ones, followed by the hidden junctions."""

    ends: ndarray  # (lines, 2); in a tree, the end nearer the substation comes first
    impedance: ndarray
    std_error: ndarray
    trust: ndarray
    substation: int
    radial: bool
    voltage: ndarray  # means, at the metered buses, less the meters' offsets
    current: ndarray
    path_error: ndarray | None = None  # the standard error of each metered bus's impedance to the substation

    def bus_names(self, metered: list[str]) -> list[str]:
        prefix = "J"
        while any(name.upper().startswith(prefix) for name in metered):
            prefix += "J"
        return metered + [f"{prefix}{k + 1}" for k in range(self.ends.max() + 1 - len(metered))]


@dataclass(frozen=True)
class Perceptron:
    """direct·z + MLP(z), on real rows. A complex row is its real parts, then its imaginary ones."""

    direct: ndarray
    layers: list[ndarray]  # each is (outputs, inputs + 1), with the bias last; ReLU lies between them

    def __call__(self, z: ndarray) -> ndarray:
        hidden = z
        for depth, layer in enumerate(self.layers):
            hidden = (hidden.clip(0) if depth else hidden) @ layer[:, :-1].T + layer[:, -1]
        return z @ self.direct.T + hidden


@dataclass
class Estimate:
    coefficients: ndarray  # (outputs, terms)
    std_error: ndarray
    trust: ndarray  # index into TRUST
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    predictor: ndarray | None = None  # where the best predictor of y is not the physics itself
    beside_hidden: ndarray | None = None  # (outputs,) bool: more than sensor noise is left unexplained
    wiring: Wiring | None = None
    perceptron: Perceptron | None = None  # predicts in the place of the equations
    least_constant: ndarray | None = None  # (outputs,): a smaller constant term cannot be told from zero

    @classmethod
    def unvouched(cls, coefficients: ndarray) -> "Estimate":
        return cls(coefficients, np.full(coefficients.shape, np.nan), np.zeros(coefficients.shape, np.int8))
