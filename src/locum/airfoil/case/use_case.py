"""The airfoil as a use case: an outside solver, with laws and plots of its own."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from locum.command.use_case import CommandUseCase
from locum.contracts import Fields, Law, Plot
from locum.errors import LocumError, missing_extra
from locum.scorecard import Scorecard

GMSH_LIBRARIES = "libglu1-mesa libgl1 libxcursor1 libxft2 libxinerama1 libgomp1"


class AirfoilUseCase(CommandUseCase):
    def environment(self) -> Mapping[str, str]:
        """Nothing, once Gmsh is known to load. Otherwise every run would fail on it."""
        try:
            import_module("gmsh")
        except ImportError:
            raise missing_extra("Meshing an airfoil with Gmsh", "airfoil") from None
        except OSError as error:
            raise LocumError(f"Gmsh cannot start: {error}. On Debian, run: sudo apt install {GMSH_LIBRARIES}") from None
        return {}

    @property
    def laws(self) -> Mapping[str, Law]:
        from locum.airfoil.case.laws import LAWS

        return LAWS

    def describe(self, system: Any, inputs: Fields, predicted: Fields, truth: Fields) -> dict[str, Any]:
        from locum.airfoil.case.plots import describe

        return describe(system, inputs, predicted, truth)

    def plots(self, scorecards: Sequence[Scorecard]) -> Sequence[Plot]:
        from locum.airfoil.case.plots import plots

        return plots(scorecards)
