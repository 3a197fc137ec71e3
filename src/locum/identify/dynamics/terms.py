"""The terms of a law of motion: functions of the states, their rates, and the inputs."""

from collections.abc import Sequence

import numpy as np

from locum.identify.laws.bases import Library, Term

RATE, INPUT = "dx/dt", "y"


class TermsInTime(Library):
    """Calling it evaluates the functions of x. Each node's rate, and then each one's input, follow those in `terms`."""

    def __init__(self, bases: Sequence[str], nodes: Sequence[str]) -> None:
        self.of_states = Library([basis for basis in bases if basis not in (RATE, INPUT)], nodes)
        self.bases, self.is_linear, self.terms = tuple(bases), False, list(self.of_states.terms)
        for basis, name in ((RATE, "dx_{}/dt"), (INPUT, "y_{}")):
            if basis in bases:
                self.terms += [Term(name.format(node), basis, (k,)) for k, node in enumerate(nodes)]
        self.nodes = np.array([term.inputs[0] for term in self.terms])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.of_states(x)

    @property
    def order(self) -> int:
        return 2 if RATE in self.bases else 1
