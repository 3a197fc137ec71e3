"""The static wheel: a linear elastic tyre, pressed on the ground through its rim."""

from functools import lru_cache
from typing import Any

import numpy as np

from locum.tyre import parameters
from locum.tyre.mesh_files import MeshSource, read_mesh
from locum.tyre.press import Press
from locum.tyre.solution import Solution

# Every edge that may touch costs two solves of the whole tyre, so a batch gets only an arc that its loads need.
SHORTEST_ARC, GROWTH = 48, 1.5  # edges; each arc is this much longer than the last
MARGIN = 16  # edges beyond the last that touches: the projected traction decays 3.7-fold along each
HERTZ_ALLOWANCE = 2  # times the height of the edge of Hertz's contact
ARCS_KEPT = 3


class StaticWheel:
    """Plane stress with Coulomb contact. The rim sinks, without turning, until the ground carries the force.

    Args:
        mesh: A built-in name, a file or a `Mesh`; see `read_mesh`.
    """

    def __init__(self, mesh: MeshSource = "static_wheel") -> None:
        self.mesh = mesh = read_mesh(mesh)
        arms = mesh.arms[mesh.contact_edges]
        below_hub = np.flatnonzero(arms.imag.min(1) < 0)
        self._from_bottom = below_hub[np.argsort(abs(np.angle(1j * arms[below_hub, 2])), kind="stable")]
        self._press = lru_cache(ARCS_KEPT)(lambda edges: Press(mesh, *np.split(self._from_bottom, [edges])))
        self.tabulates = False  # always use the table of Poisson ratios, whatever was solved before

    def __repr__(self) -> str:
        return f"<StaticWheel on {self.mesh!r}>"

    def solve(self, force: Any, young: Any = 5.98e6, poisson: Any = 0.495, friction: Any = 0.0) -> Solution:
        """Press the tyre on the ground. Each parameter is one number, or one for each row, in consistent units.

        Args:
            force: On the rim, for each unit of the tyre's width; above 0.
            young: Young's modulus. The default is LIPS's, and is in Pa: for a mesh in mm, give MPa.
            poisson: Poisson's ratio, above -1 and up to 0.5.
            friction: Coulomb's coefficient, from 0 to 10.
        """
        given = parameters.columns(force=force, young=young, poisson=poisson, friction=friction)
        force, young, poisson, friction = given.values()
        edges = self._first_arc((force / young).max(initial=0))
        while True:
            press = self._press(edges)
            if self.tabulates:
                press.influence.tabulate()
            solution = press.solve(force, young, poisson, friction)
            if press.holds(solution):
                return solution
            edges = self._arc(edges + 1)

    def _first_arc(self, strain: float) -> int:
        """Hertz's half-width a is sqrt(4 F R / pi E), and there the tyre is a² / 2R above its lowest point."""
        contact = self.mesh.contact
        heights = self.mesh.points[contact.edges, 1].min(1)
        touching = heights <= heights.min() + HERTZ_ALLOWANCE * 2 * strain / np.pi
        return self._arc(np.flatnonzero(contact.widened(touching, MARGIN)[self._from_bottom])[-1] + 1)

    def _arc(self, needed: int) -> int:
        """How many edges the shortest arc has that holds so many."""
        edges = SHORTEST_ARC
        while edges < needed:
            edges = round(GROWTH * edges)
        return edges if GROWTH * edges < len(self._from_bottom) else len(self._from_bottom)
