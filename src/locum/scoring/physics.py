"""A benchmark's laws, checked on the prediction and on the truth, batch by batch."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from locum.benchmark import LawRule
from locum.contracts import Evidence, Law, Tally
from locum.scoring.grades import NOT_EVALUATED, grade


class Physics:
    def __init__(self, rules: Mapping[str, LawRule], laws: Mapping[str, Law], predicted: Collection[str]) -> None:
        self._rules, self._laws = rules, laws
        self._tolerance = {
            name: laws[name].tolerance if rule.tolerance is None else rule.tolerance for name, rule in rules.items()
        }
        self._totals = {
            name: np.zeros((2, len(Tally._fields))) for name in rules if all(v in predicted for v in laws[name].needs)
        }

    @property
    def evaluated(self) -> list[str]:
        return list(self._totals)

    def add(self, law: str, evidence: Evidence) -> None:
        own = evidence._replace(predicted={name: evidence.truth[name] for name in evidence.predicted})
        with np.errstate(all="ignore"):
            self._totals[law] += [self._laws[law].check(case, self._tolerance[law]) for case in (evidence, own)]

    def summary(self) -> dict[str, dict[str, Any]]:
        return {name: {"title": self._laws[name].title, **self._findings(name)} for name in self._rules}

    def _findings(self, name: str) -> dict[str, Any]:
        law, rule = self._laws[name], self._rules[name]
        if name not in self._totals:
            return {"violation": None, "grade": NOT_EVALUATED, "needs": list(law.needs)}
        model, truth = (_measures(Tally(*totals)) for totals in self._totals[name])
        # A law with a weighted error still counts a value that is not finite: it makes the error infinite.
        excess = max(0.0, model[rule.measure] - truth[rule.measure])
        graded = {
            "measure": rule.measure,
            "excess": excess,
            "grade": grade(excess, rule),
            "great": rule.great,
            "acceptable": rule.acceptable,
        }
        return (
            model
            | {f"truth_{key}": value for key, value in truth.items() if key != "cases"}
            | graded
            | {"tolerance": self._tolerance[name], "unit": law.unit}
        )


def _measures(tally: Tally) -> dict[str, float]:
    residual = tally.residual if np.isfinite(tally.residual) else np.inf
    weighted = residual / tally.scale if 0 < tally.scale < np.inf else np.inf if residual else 0.0
    cases = max(tally.cases, 1)
    return {
        "violation": tally.violations / cases,
        "cases": int(tally.cases),
        "mean_residual": residual / cases,
        "weighted_error": weighted,
    }
