"""One pattern for a whole batch, ordered so that a crew can eliminate many nodes at once."""

import numpy as np
from numpy import ndarray

from locum.grid.solver.circuit import Circuit
from locum.grid.solver.pattern import Matrix, Pattern, pattern_of


def staged_pattern(circuit: Circuit, busbars: ndarray) -> Pattern:
    """A node needs only those below it in the elimination tree, so a stage is a level of that tree."""
    pattern, n = pattern_of(circuit.filled, circuit.ac, busbars), len(busbars)
    nodes = pattern.order[: pattern.size[0]]
    level = 2 * _heights(circuit.filled)[nodes % n] + nodes // n  # a second busbar follows its first
    slots = int(pattern.stop[nodes[-1]])
    updates = int(pattern.first_update[slots])
    work = pattern.first_update[pattern.stop[nodes]] - pattern.first_update[pattern.start[nodes]]
    return pattern._replace(
        order=nodes[np.lexsort((work, level))],
        stages=np.cumsum([0, *np.unique(level, return_counts=True)[1]]).astype(np.uint32),
        column=pattern.column[:slots],
        source=pattern.source[:slots],
        first_update=pattern.first_update[: slots + 1],
        left=pattern.left[:updates],
        above=pattern.above[:updates],
    )


def _heights(filled: Matrix) -> ndarray:
    height = np.zeros(len(filled.start) - 1, np.int64)
    for bus, columns in enumerate(np.split(filled.column, filled.start[1:-1])):
        height[bus] = 1 + height[columns[columns < bus]].max(initial=-1)
    return height
