"""Where in the design space the solver fails. A model has seen no truth there, however smooth its answers look."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy import ndarray
from scipy.spatial import KDTree
from scipy.special import xlogy

from locum._support.settings import Settings
from locum.command.parameters import Parameter, places, varying

LEAST_FAILURES, LEAST_SHARE = 3, 0.5  # of the runs in a region
MOST_REGIONS, MOST_CUTS, BEST_FIRST_CUTS = 4, 32, 64
EVIDENCE = 4.0  # the log-likelihood that each limit of a region must gain, beyond the price of searching for it


class Limit(Settings):
    """One parameter's values, strictly between two numbers. None stands for no end."""

    name: str
    above: float | None = None
    below: float | None = None

    def holds(self, columns: Mapping[str, ndarray]) -> ndarray:
        values = np.asarray(columns[self.name])
        above, below = -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below
        return (values > above) & (values < below)

    def in_words(self, parameter: Parameter) -> str:
        if self.above is not None and self.below is not None:
            return f"{self.name} is {parameter.words[round(self.above + 0.5)]}"
        return f"{self.name} > {self.above:g}" if self.below is None else f"{self.name} < {self.below:g}"


class Region(Settings):
    limits: list[Limit]
    runs: int
    failed: int

    def holds(self, columns: Mapping[str, ndarray]) -> ndarray:
        return np.all([limit.holds(columns) for limit in self.limits], axis=0)


class Failures(Settings):
    """The designs that were tried, if any of them failed, and the regions in which failures cluster."""

    designs: dict[str, list[float]] = {}
    has_failed: list[bool] = []
    regions: list[Region] = []

    @classmethod
    def among(cls, parameters: Mapping[str, Parameter], columns: Mapping[str, ndarray], has_failed: ndarray) -> Self:
        if not has_failed.any():
            return cls()
        regions: list[Region] = []
        is_left = np.ones(len(has_failed), bool)
        while len(regions) < MOST_REGIONS:
            left = {name: values[is_left] for name, values in columns.items()}
            if not (region := _worst_region(parameters, left, has_failed[is_left])):
                break
            regions.append(region)
            is_left &= ~region.holds(columns)
        designs = {name: values.tolist() for name, values in columns.items()}
        return cls(designs=designs, has_failed=has_failed.tolist(), regions=regions)

    def are_likely(self, parameters: Mapping[str, Parameter], columns: Mapping[str, ndarray]) -> ndarray:
        """For each design, whether it lies in such a region, or the nearest design that was tried failed."""
        asked = np.nan_to_num(places(parameters, columns)).clip(-1e6, 1e6)
        if not self.has_failed:
            return np.zeros(len(asked), bool)
        tried = places(parameters, {name: np.array(values) for name, values in self.designs.items()})
        is_nearest = np.array(self.has_failed)[KDTree(tried).query(asked)[1]]
        return np.any([is_nearest, *(region.holds(columns) for region in self.regions)], axis=0)

    def in_words(self, parameters: Mapping[str, Parameter]) -> list[str]:
        return [
            f"{' and '.join(limit.in_words(parameters[limit.name]) for limit in region.limits)} "
            f"({region.failed} of {region.runs} runs)"
            for region in self.regions
        ]


def _worst_region(
    parameters: Mapping[str, Parameter], columns: Mapping[str, ndarray], has_failed: ndarray
) -> Region | None:
    """The one or two limits that best set the failures apart, if that is more than chance would do."""
    if has_failed.sum() < LEAST_FAILURES or not (limits := _limits(parameters, columns, has_failed)):
        return None
    inside = np.array([limit.holds(columns) for limit in limits], float)  # (limit, run)
    price = EVIDENCE + math.log(2 * len(columns))
    alone, is_mostly_failed = _gain(inside.sum(axis=1), inside @ has_failed, has_failed)
    first = np.argsort(-alone)[:BEST_FIRST_CUTS]
    paired, is_pair_failed = _gain(inside[first] @ inside.T, (inside[first] * has_failed) @ inside.T, has_failed)
    alone, paired = np.where(is_mostly_failed, alone - price, 0), np.where(is_pair_failed, paired - 2 * price, 0)
    if max(alone.max(), paired.max()) <= 0:
        return None
    row, column = np.unravel_index(paired.argmax(), paired.shape)
    best = [int(alone.argmax())] if alone.max() >= paired.max() else sorted([int(first[row]), int(column)])
    is_inside = inside[best].all(axis=0)
    return Region(limits=[limits[k] for k in best], runs=int(is_inside.sum()), failed=int(has_failed[is_inside].sum()))


def _limits(parameters: Mapping[str, Parameter], columns: Mapping[str, ndarray], has_failed: ndarray) -> list[Limit]:
    """Limits that take in a failed design, and reach up to the next one that was solved."""
    limits = []
    for name, parameter in varying(parameters).items():
        failed, solved = np.unique(columns[name][has_failed]), np.unique(columns[name][~has_failed])
        if parameter.words:
            limits += [Limit(name=name, above=position - 0.5, below=position + 0.5) for position in failed]
            continue
        under, over = np.searchsorted(solved, failed) - 1, np.searchsorted(solved, failed, "right")
        for side, cuts in ("above", solved[under[under >= 0]]), ("below", solved[over[over < len(solved)]]):
            cuts = np.unique(cuts)
            limits += [Limit(name=name, **{side: cut}) for cut in cuts[:: 1 + len(cuts) // MOST_CUTS]]
    return limits


def _gain(runs: ndarray, failed: ndarray, has_failed: ndarray) -> tuple[ndarray, ndarray]:
    """The log-likelihood gained by giving each region its own rate of failure, and whether that rate is high."""

    def likelihood(runs: ndarray, failed: ndarray) -> ndarray:
        return xlogy(failed, failed) + xlogy(runs - failed, runs - failed) - xlogy(runs, runs)

    all_runs, all_failed = np.array(len(has_failed)), has_failed.sum()
    gain = likelihood(runs, failed) + likelihood(all_runs - runs, all_failed - failed)
    is_worse = failed * all_runs > all_failed * runs
    is_high = is_worse & (failed >= np.maximum(LEAST_FAILURES, LEAST_SHARE * runs))
    return np.where(is_worse, gain - likelihood(all_runs, all_failed), 0), is_high
