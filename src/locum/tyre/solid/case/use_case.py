"""The 3-D tyre as a use case: an outside solver, with laws and plots of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from locum.command.use_case import CommandUseCase
from locum.contracts import Fields, Law, Plot
from locum.scorecard import Scorecard


class SolidTyreUseCase(CommandUseCase):
    @property
    def laws(self) -> Mapping[str, Law]:
        from locum.tyre.solid.case.laws import LAWS

        return LAWS

    def describe(self, system: Any, inputs: Fields, predicted: Fields, truth: Fields) -> dict[str, Any]:
        from locum.tyre.solid.case.plots import describe

        return describe(inputs, predicted, truth)

    def plots(self, scorecards: Sequence[Scorecard]) -> Sequence[Plot]:
        from locum.tyre.solid.case.plots import plots

        return plots(scorecards)
