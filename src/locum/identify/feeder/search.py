"""The search for a radial feeder's tree.

A tree is a family of nested sets, one for each line, of the metered buses below it. Then
Z = Σ z·1·1ᵀ, and its generalised least-squares misfit is quadratic in the lines' impedances z.
Here every meter is a leaf and every junction has two branches; lines of no length are removed later.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.identify.algebra import inverse
from locum.identify.feeder.response import Response

WINDOW = 400  # lines that are refitted when a move is scored; the rest are held
Step = tuple[int, int, int]  # the set that goes, and the one that comes: a line's set, plus or minus the subtree


class Tree:
    """Line k ends at node k. The first nodes are the meters; the top one's parent is -1."""

    def __init__(self, parent: ndarray, meters: int) -> None:
        self.parent, self.meters = parent, meters
        self.children: list[list[int]] = [[] for _ in range(len(parent) + 1)]
        for node, above in enumerate(parent.tolist()):
            self.children[above].append(node)
        self.downward, stack = [], list(self.children[-1])
        while stack:
            self.downward.append(node := stack.pop())
            stack += self.children[node]

    def summed(self, matrix: ndarray) -> ndarray:
        """Row k is the sum of the rows of the meters below line k."""
        sums = np.zeros((len(self.parent), *matrix.shape[1:]), matrix.dtype)
        sums[: self.meters] = matrix
        for node in reversed(self.downward):
            if self.parent[node] >= 0:
                sums[self.parent[node]] += sums[node]
        return sums

    def between_sets(self, matrix: ndarray) -> ndarray:
        """1ᵀ·matrix·1 for each pair of lines."""
        return self.summed(self.summed(matrix.T).T)

    def sibling(self, node: int) -> int:
        return sum(self.children[self.parent[node]]) - node

    def regrafts(self, subtree: int, reach: int) -> Iterator[tuple[Step, ...]]:
        """Each way to hang the subtree on another line within reach, which is the last step's line."""

        def below(node: int, steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
            for child in self.children[node] if len(steps) < reach else ():
                yield (further := (*steps, (node, child, 1)))
                yield from below(child, further)

        if (node := int(self.parent[subtree])) < 0:
            return
        yield from below(self.sibling(subtree), ())
        steps: tuple[Step, ...] = ()
        while (above := int(self.parent[node])) >= 0 and len(steps) < reach:
            yield (aside := (*steps, (node, self.sibling(node), 1)))
            yield from below(self.sibling(node), aside)
            yield (steps := (*steps, (node, above, -1)))
            node = above

    def moved(self, moves: list[tuple[int, int]]) -> "Tree":
        """Each (subtree, line) takes its junction along. The moves must not touch each other."""
        parent = self.parent.copy()
        for subtree, line in moves:
            junction = parent[subtree]
            parent[self.sibling(subtree)] = parent[junction]
            parent[junction], parent[line] = parent[line], junction
        return Tree(parent, self.meters)


class Scorer:
    def __init__(self, response: Response) -> None:
        self.response = response
        self.pull = response.weight @ response.impedance @ response.gram
        self.misfit_of_nothing = np.vdot(response.impedance, self.pull).real
        self.prior = abs(response.typical) ** -2  # so weak that it only settles what the data leave open
        self.along = np.conj(response.typical) / abs(response.typical)

    def penalty(self, impedance: ndarray, variance: ndarray) -> ndarray:
        """What it would cost to deny each line a negative length."""
        return (np.minimum((impedance * self.along).real, 0) ** 2 / variance).sum(axis=-1)


@dataclass(frozen=True)
class Move:
    gain: float
    subtree: int
    steps: list[Step]


class TreeFit:
    def __init__(self, scorer: Scorer, tree: Tree) -> None:
        self.scorer, self.tree = scorer, tree
        self._weight, self._gram = (
            tree.between_sets(scorer.response.weight),
            tree.between_sets(scorer.response.gram.conj()),
        )
        self._pull = tree.between_sets(scorer.pull)
        self.target = self._pull.diagonal().copy()
        self.covariance = inverse(self.normal())
        self.impedance = self.covariance @ self.target
        self.impedance += self.covariance @ (self.target - self.normal() @ self.impedance)
        self.misfit = scorer.misfit_of_nothing - np.vdot(self.target, self.impedance).real
        self.variance = self.covariance.diagonal().real.copy()
        self.cost = self.misfit + scorer.penalty(self.impedance, self.variance)

    def normal(self) -> ndarray:
        normal = self._weight * self._gram
        normal[np.diag_indices(len(normal))] += self.scorer.prior
        return normal

    def settled(self) -> ndarray:
        """The normal matrix. What only the search needs is freed, as it is gigabytes on a large feeder."""
        normal = self.normal()
        del self._weight, self._gram, self._pull
        return normal

    def moves(self, reach: int, least: float = 0.3) -> list[Move]:
        """Those that promise to lower the cost by at least this much, best first."""
        order, found = self.tree.downward, []
        size = len(order) if len(order) <= WINDOW else WINDOW // 3
        for start in range(0, len(order), size):
            options = [(u, steps) for u in order[start : start + size] for steps in self.tree.regrafts(u, reach)]
            if options:
                gains = self._gains(options, order[start : start + size])
                found += [Move(gains[k], options[k][0], list(options[k][1])) for k in np.flatnonzero(gains > least)]
        return sorted(found, key=lambda move: -move.gain)

    def _gains(self, options: list[tuple[int, tuple[Step, ...]]], window: list[int]) -> ndarray:
        """By low-rank updates: add each move's new sets to the fit, then set its old ones to zero."""
        index = {option: k for k, option in enumerate(options)}
        subtree = np.array([u for u, _ in options])
        gone, line, sign = np.array([steps[-1] for _, steps in options]).T
        depth = np.array([len(steps) for _, steps in options])
        # The step before is the same move less its last step, or the upward move that it branches from.
        earlier = np.array([index.get((u, steps[:-1]), -1) for u, steps in options])
        near = np.union1d(window, gone)
        gone = np.searchsorted(near, gone)
        whole = len(near) == len(self.impedance)
        covariance = (
            self.covariance
            if whole
            else inverse(
                (self._weight[np.ix_(near, near)] * self._gram[np.ix_(near, near)])
                + self.scorer.prior * np.eye(len(near))
            )
        )

        def with_lines(sums: ndarray, columns: ndarray | slice) -> ndarray:
            part = sums[:, columns]
            return part[line] + sign[:, None] * part[subtree]

        def with_new(sums: ndarray, a: ndarray, b: ndarray) -> ndarray:
            u = subtree[a]
            return (
                sums[line[a], line[b]]
                + sign[a] * sums[u, line[b]]
                + sign[b] * (sums[line[a], u] + sign[a] * sums[u, u])
            )

        everything = np.arange(len(options))
        cross = with_lines(self._weight, slice(None)) * with_lines(self._gram, slice(None))
        residual = with_new(self._pull, everything, everything) - cross @ self.impedance
        cross = cross if whole else cross[:, near]
        effect = cross @ covariance  # conjugated: what a unit of each new set takes from the present ones
        impedance, variance = self.impedance[near], self.variance[near]

        gains = np.zeros(len(options))
        for count in range(1, depth.max() + 1):
            chain: list[ndarray] = [np.flatnonzero(depth == count)]
            while len(chain) < count:
                chain.append(earlier[chain[-1]])
            new: ndarray = np.column_stack(chain)
            old, a, b = np.take(gone, new), new[:, :, None], new[:, None, :]
            taken = effect[new].conj()
            schur = with_new(self._weight, a, b) * with_new(self._gram, a, b)
            schur += (self.scorer.prior + 1e-13 * abs(schur)) * np.eye(count) - cross[new] @ taken.mT
            new_covariance = np.linalg.inv(schur)
            added = new_covariance @ residual[new][:, :, None]
            on_old = effect[b, old[:, :, None]].conj()
            spread = on_old @ new_covariance
            left = impedance[old][:, :, None] - on_old @ added
            old_precision = np.linalg.inv(covariance[old[:, :, None], old[:, None, :]] + spread @ on_old.conj().mT)
            force = old_precision @ left
            gain = (residual[new].conj() * added[:, :, 0]).sum(axis=1) - (left.conj() * force).sum(axis=(1, 2))

            added += spread.conj().mT @ force
            after = impedance - (added.mT @ taken)[:, 0] - (force.mT @ covariance.T[old])[:, 0]
            new_variance = abs(np.einsum("mkk->mk", new_covariance - spread.conj().mT @ old_precision @ spread))
            penalty = self.scorer.penalty(after, variance) + self.scorer.penalty(added[:, :, 0], new_variance + 1e-300)
            gains[chain[0]] = gain.real + self.scorer.penalty(impedance, variance) - penalty
        return gains


def search_tree(response: Response) -> TreeFit:
    """A poor fit may be a local optimum, so it earns other starts."""
    scorer, fits = Scorer(response), []
    for caution in (3, 1, 10) if len(response.buses) <= 150 else (3,):
        fits.append(_climbed(TreeFit(scorer, _joined_by_shared_path(response, scorer.along, caution))))
        if fits[-1].cost < 2 * response.entries + 20:
            break
    return min(fits, key=lambda fit: fit.cost)


def _climbed(fit: TreeFit) -> TreeFit:
    meters = fit.tree.meters
    # Each sweep costs the cube of the size, so a large feeder gets few, and the largest none.
    sweeps, reaches = (80, [2, 5, 16]) if meters <= 150 else (min(3_000_000 // meters**2, 40), [3])
    stage = 0
    for _ in range(sweeps):
        if (better := _improved(fit, reaches[stage])) is not None:
            fit, stage = better, 0
        elif (stage := stage + 1) == len(reaches):
            break
    return fit


def _improved(fit: TreeFit, reach: int) -> TreeFit | None:
    """Tries together the best moves that do not touch, and failing that, fewer."""
    tree, moves = fit.tree, fit.moves(reach, 0.3 * max(1, fit.misfit / fit.scorer.response.entries))
    touched: set[int] = set()
    apart = []
    for move in moves:
        lines = {move.subtree, tree.parent[move.subtree], tree.sibling(move.subtree)}
        lines |= {line for step in move.steps for line in step[:2]}
        if not lines & touched:
            touched |= lines
            apart.append((move.subtree, move.steps[-1][1]))
    trials = [apart[:count] for count in dict.fromkeys([len(apart), len(apart) // 3 + 1, 1])] if apart else []
    if len(tree.parent) <= WINDOW:
        trials += [[move] for move in apart[1:4]]
    for trial in trials:
        if (new := TreeFit(fit.scorer, tree.moved(trial))).cost < fit.cost - 0.1:
            return new
    return None


def _joined_by_shared_path(response: Response, along: complex, caution: float) -> Tree:
    """A first tree. Z between two buses is the path that they share, so the pair with the longest joins first.

    Each length counts as its estimate less `caution` standard errors.
    """
    meters, length = len(response.buses), (response.impedance * along).real
    weight = np.outer(1 / response.covariance.diagonal().real, response.current_information)
    total, weight = length * weight + (length * weight).T, weight + weight.T
    parent, node = np.full(2 * meters - 1, -1), np.arange(meters)

    def at_least(total: ndarray, weight: ndarray) -> ndarray:
        return np.divide(total - caution * np.sqrt(weight), weight, out=np.full(total.shape, -1e200), where=weight > 0)

    shared = at_least(total, weight)
    np.fill_diagonal(shared, -np.inf)
    best, alive = shared.max(axis=1), np.ones(meters, bool)
    for junction in range(meters, 2 * meters - 1):
        while best[a := best.argmax()] != (latest := shared[a].max()):  # refreshed only when it matters
            best[a] = latest
        b = shared[a].argmax()
        parent[node[[a, b]]], node[a], alive[b], best[b] = junction, junction, False, -np.inf
        total[a] = total[:, a] = total[a] + total[b]
        weight[a] = weight[:, a] = weight[a] + weight[b]
        shared[a] = shared[:, a] = np.where(alive, at_least(total[a], weight[a]), -np.inf)
        shared[a, a] = shared[b] = shared[:, b] = -np.inf
        best[a] = shared[a].max()
    return Tree(parent, meters)
