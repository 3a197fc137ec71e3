"""Latent GLS: sparse generalised least squares for a linear law with hidden nodes.

Write the hidden states as x_H = B·x + e. Least squares returns A + A_H·B, and leaves the residual A_H·e.
Bias and residual both lie in the range of A_H, so a combination of outputs whose residual is only sensor
noise gives exact equations. Weighting by the whole residual covariance finds those, and sparsity and
symmetry carry them to the other coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from locum.identify.laws.algebra import adjoint, correlation, eliminate, inverse
from locum.identify.laws.estimate import TOLERANCE
from locum.identify.laws.knowledge import Knowledge
from locum.identify.laws.regression import FOLLOWER, Directions, Regression

ROUNDS = 6


@dataclass(frozen=True)
class Unknowns:
    """Each fills one entry of the matrix and, times `twin`, its mirror image; `twin` is 0 where it has none."""

    row: ndarray
    column: ndarray
    twin_row: ndarray
    twin_column: ndarray
    twin: ndarray

    def __getitem__(self, which: ndarray) -> "Unknowns":
        return Unknowns(*(values[which] for values in vars(self).values()))

    @property
    def places(self) -> list[tuple[ndarray, ndarray, ndarray]]:
        first = (self.row, self.column, np.ones(len(self.row)))
        return [first, (self.twin_row, self.twin_column, self.twin)] if self.twin.any() else [first]

    def gather(self, matrix: ndarray) -> ndarray:
        return matrix[self.row, self.column] + self.twin * matrix[self.twin_row, self.twin_column]

    def spread(self, values: ndarray, shape: tuple[int, ...]) -> ndarray:
        matrix = np.zeros(shape, values.dtype)
        matrix[self.twin_row, self.twin_column] = values * self.twin
        matrix[self.row, self.column] = values
        return matrix


@dataclass(frozen=True)
class Metric:
    """The misfit of an error E is the sum over the pairs of tr(W·E·C·Eᴴ)."""

    pairs: list[tuple[ndarray, ndarray]]

    def normal(self, a: Unknowns, b: Unknowns) -> ndarray:
        total = np.zeros((len(a.row), len(b.row)), self.pairs[0][0].dtype)
        for weight, gram in self.pairs:
            for i, j, u in a.places:
                by_row, by_column = weight[i] * u[:, None], gram[j].conj()
                for k, m, v in b.places:
                    total += by_row.take(k, axis=1) * by_column.take(m, axis=1) * v
        return total

    def diagonal(self, a: Unknowns) -> ndarray:
        parts = (w[i, k] * c[m, j] * u * v for w, c in self.pairs for i, j, u in a.places for k, m, v in a.places)
        return np.sum(list(parts), axis=0).real

    def gradient(self, error: ndarray) -> ndarray:
        return np.sum([weight @ error @ gram for weight, gram in self.pairs], axis=0)

    def scores(self, error: ndarray) -> ndarray:
        """How many standard errors each entry would move, were it alone set free."""
        curvature = sum(np.outer(weight.diagonal(), gram.diagonal()).real for weight, gram in self.pairs)
        return abs(self.gradient(error)) / np.sqrt(curvature)


@dataclass(frozen=True)
class Design:
    """What all groups of outputs share."""

    regression: Regression
    knowledge: Knowledge
    own_input: ndarray  # for each output, the column of its own node, or -1
    symmetric: bool
    inflation: float  # of variances, for rows that are not independent

    @cached_property
    def modes(self) -> tuple[ndarray, ndarray]:
        power, vectors = np.linalg.eigh(self.regression.gram)
        return power.clip(0), vectors

    @cached_property
    def alike(self) -> ndarray:
        """For each two inputs, 1 if either can nearly stand in for the other."""
        return (abs(correlation(self.regression.precision)) > 0.95).astype(np.float32)

    @cached_property
    def level(self) -> float:
        """The score that a link must pass: beyond what the largest of that many chance ones reaches."""
        return float(np.sqrt(2 * np.log(self.regression.slopes.size + 1)) + 0.5)


class GroupFit:
    """The equations of some outputs, fitted together. All arrays are standardised, and shaped (outputs, inputs)."""

    def __init__(self, design: Design, outputs: ndarray, directions: Directions, candidates: ndarray) -> None:
        self.design, self.outputs, self.directions = design, outputs, directions
        self.slopes, self.units = design.regression.slopes[outputs], design.regression.units[outputs]
        self.level = np.maximum(directions.level, 1e-7 * directions.level[-1]) * design.inflation  # for conditioning
        self.mode_excess, self.clean_excess = np.ones(self.slopes.shape[1]), 1.0
        self.allowed = ~design.knowledge.forbidden[outputs] & design.regression.varies
        self.required = design.knowledge.known[outputs]
        candidates = (candidates | self.required) & self.allowed
        for round_ in range(ROUNDS):
            self._select(candidates)
            self.scores = self.metric.scores(self.slopes - self.coefficients)
            fresh = np.where(candidates | ~self.allowed, 0, self.scores)
            fresh = fresh >= max(design.level, np.sort(fresh, axis=None)[-len(outputs)])
            if round_ == ROUNDS - 1 or not (self._reweigh() or fresh.any()):
                break
            candidates = fresh | (candidates if round_ < 2 else self.coefficients != 0)

    def _unknowns(self, mask: ndarray) -> Unknowns:
        row, column = np.nonzero(mask)
        if not self.design.symmetric:
            return Unknowns(row, column, row, column, np.zeros(len(row)))
        row_of, column_of = np.full(mask.shape[1], -1), self.design.own_input[self.outputs]
        row_of[column_of[column_of >= 0]] = np.flatnonzero(column_of >= 0)
        twin_row, twin_column = row_of[column], column_of[row]
        paired = (twin_row >= 0) & (twin_column >= 0) & (twin_row != row)
        twin_row, twin_column = np.where(paired, twin_row, row), np.where(paired, twin_column, column)
        twin = paired * self.units[row, column] / self.units[twin_row, twin_column]
        return Unknowns(row, column, twin_row, twin_column, twin)[(row <= twin_row) | ~mask[twin_row, twin_column]]

    def _weight(self, by_direction: ndarray) -> ndarray:
        return (self.directions.vectors * by_direction) @ adjoint(self.directions.vectors)

    def _discounted_gram(self, exponent: int) -> ndarray:
        """The inputs' Gram matrix, in which the directions that hidden nodes follow count for less."""
        power, vectors = self.design.modes
        followed = self.mode_excess > 1
        removed = power[followed] * (1 - self.mode_excess[followed] ** -exponent)
        return self.design.regression.gram - (vectors[:, followed] * removed) @ adjoint(vectors[:, followed])

    def _select(self, candidates: ndarray) -> None:
        clean, gram = self.directions.clean, self.design.regression.gram
        exact, other = self._weight(clean / self.level / self.clean_excess), self._weight(~clean / self.level)
        followed = (self.mode_excess > 1).any()
        self.metric = Metric(
            [(exact, gram), (other, self._discounted_gram(1))] if followed else [(exact + other, gram)]
        )
        unknowns = self._unknowns(candidates)
        normal, target = self.metric.normal(unknowns, unknowns), unknowns.gather(self.metric.gradient(self.slopes))
        covariance = inverse(normal)
        on_diagonal = unknowns.column == self.design.own_input[self.outputs][unknowns.row]
        values = covariance @ target
        stays = self.required[unknowns.row, unknowns.column] | (
            on_diagonal & (abs(values) ** 2 > 9 * covariance.diagonal().real)
        )
        kept = eliminate(values, covariance, self.design.level, lambda k: not stays[k])
        sign = self.design.knowledge.sign[self.outputs][unknowns.row, unknowns.column]
        while True:
            self.covariance = inverse(normal[np.ix_(kept, kept)])
            values = self.covariance @ target[kept]
            values += self.covariance @ (target[kept] - normal[np.ix_(kept, kept)] @ values)
            contrary = sign[kept] * values.real < 0
            if not contrary.any():
                break
            kept[np.flatnonzero(kept)[contrary]] = False
        self.unknowns = unknowns[kept]
        self.coefficients = self.unknowns.spread(values, self.slopes.shape)

    def _reweigh(self) -> bool:
        """Scales each weight to the misfit that it leaves. Says whether that changed anything."""
        (power, vectors), clean = self.design.modes, self.directions.clean
        error = adjoint(self.directions.vectors) @ (self.slopes - self.coefficients) @ vectors
        misfit = abs(error) ** 2 * power / self.level[:, None]
        others = max(int((~clean).sum()), 1)
        excess = misfit[~clean].sum(axis=0) / others
        mode_excess = np.where(excess > 1 + 5 * np.sqrt(2 / others), excess, 1)
        clean_excess = max(1.0, misfit[clean].mean()) if clean.any() else 1.0
        if abs(np.log(np.r_[mode_excess / self.mode_excess, clean_excess / self.clean_excess])).max() < 0.3:
            return False
        self.mode_excess, self.clean_excess = mode_excess, clean_excess
        return True

    @cached_property
    def std_error(self) -> ndarray:
        return self.unknowns.spread(np.sqrt(abs(self.covariance.diagonal())), self.slopes.shape)

    @cached_property
    def _suspect(self) -> ndarray:
        return ~self.directions.clean | (self.directions.share > FOLLOWER)

    def hidden_bias(self) -> ndarray:
        """The most that each coefficient moves, if hidden nodes that follow the inputs make a whole output's signal."""
        reach = self._weight(self._suspect / self.level / self.directions.share / self.design.inflation)
        normal = Metric([(reach, self._discounted_gram(2))]).normal(self.unknowns, self.unknowns)
        variance = abs(np.einsum("ij,ji->i", self.covariance @ normal, self.covariance))
        return self.unknowns.spread(np.sqrt(self.design.regression.rows * variance), self.slopes.shape)

    def omission_bias(self) -> tuple[ndarray, ndarray]:
        """How far each coefficient moves if an entry that was set to zero is not: one that the data hint at, or any.

        Only entries in the same column, of outputs that share a hidden node, can move it much; or in the same row, of
        inputs that move together.
        """
        present = self.coefficients != 0
        coupling = abs(correlation(np.sum([weight for weight, _ in self.metric.pairs], axis=0)))
        strength = np.where(present | ~self.allowed, 0, coupling**2 @ present + present @ self.design.alike)
        least = np.sort(strength, axis=None)[-min(strength.size, 4 * int(present.sum()) + 100)]
        absent = self._unknowns(strength >= max(least, 1e-4))
        if not len(absent.row) or not present.any():
            return np.zeros(present.shape), np.zeros(present.shape)
        cross = self.metric.normal(self.unknowns, absent)
        effect, diagonal = self.covariance @ cross, self.metric.diagonal(absent)
        std_error = np.maximum(diagonal - np.einsum("ij,ij->j", cross.conj(), effect).real, 1e-12 * diagonal) ** -0.5
        # Where exact equations do not pin an entry down, a hidden node's bias may have cancelled it.
        alone = self.design.regression.std_error[self.outputs][absent.row, absent.column]
        loose = np.minimum(std_error / alone, 1) ** 2 * self.beside_hidden[absent.row]
        score = abs(absent.gather(self.metric.gradient(self.slopes - self.coefficients))) * std_error
        unseen = (self.design.level + 2) * std_error
        # Even without a hint, a coefficient must exceed what one unseen entry could have put in its place.
        sizes = np.where(score > 2, (score + 1) * std_error, TOLERANCE * unseen), unseen + loose
        hinted, possible = (self.unknowns.spread((abs(effect) * size).max(axis=1), present.shape) for size in sizes)
        return hinted, possible

    @cached_property
    def beside_hidden(self) -> ndarray:
        """Outputs whose residual comes mostly from directions that may hold a hidden node."""
        loading = abs(np.linalg.inv(self.directions.vectors)) ** 2 * self.directions.level[:, None]
        return loading[self._suspect].sum(axis=0) > 0.5 * loading.sum(axis=0)
