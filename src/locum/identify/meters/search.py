"""Find the tree: join the customers by shared resistance, then move branches while the likelihood rises.

Here every line has the same ratios of reactance and mutual impedance to resistance, so it has one unknown.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from locum.identify.meters.circuit import Channels, Lines, parents, side_by_side
from locum.identify.meters.moments import Moments

PENALTY = 3.0  # the χ² that a line must gain
NEAR_MISS = 6.0  # a tree that is worse by less χ² than this may be the true one
MOST_TURNS, MOST_ROUNDS = 6, 6
CAUTION = 2.0  # standard errors by which a shared resistance is discounted, so that noise does not join customers
MOVES_FOR_A_LINE, MOST_RIVALS = 8, 300
NONE = -1


class Tree(NamedTuple):
    feeds: ndarray  # (line, customer): one line for each customer, then the line that feeds all, then the others
    resistance: ndarray
    covariance: ndarray
    score: float  # twice the log-likelihood, less the penalties


class Search:
    """`ratios` are a line's own and mutual impedance over its resistance. `known` is the part of S that stays."""

    def __init__(self, moments: Moments, channels: Channels, ratios: ndarray, known: ndarray, scale: float) -> None:
        self.moments, self.channels, self.ratios, self.known, self.scale = moments, channels, ratios, known, scale
        self.owners = owners = sparse.csr_array(channels.of_customers, dtype=float)
        self.count = owners.shape[0]
        self.worthwhile = max(PENALTY, self.count**2 / 1000)  # the χ² that a round must gain, as large trees are slow
        coupling = side_by_side(channels.coupling(*ratios))
        self.pattern = coupling[channels.phase]
        self.target = self._by_customers(moments.gradient(known) * self.pattern)
        seeing = [owners * wire for wire in channels.on_wires]
        drawing = [sparse.hstack([owners, owners]).tocsr() * wire for wire in coupling]
        self.terms = [
            (seeing[a] @ band.weights @ seeing[b].T, drawing[a] @ band.gram @ drawing[b].T)
            for band in moments.bands
            for a, b in product(range(channels.wires), repeat=2)
        ]

    def _by_customers(self, entries: ndarray) -> ndarray:
        return self.owners @ sum(np.hsplit(entries, 2)) @ self.owners.T

    def joined(self, tree: Tree | None) -> Tree:
        """A new tree, from a free regression of what `tree` leaves unexplained."""
        channels, bands = self.channels, self.moments.bands
        fitted = np.zeros(self.known.shape)
        if tree is not None:
            fitted = side_by_side(Lines(tree.feeds, *np.outer(self.ratios, tree.resistance)).matrix(channels))
        strengths = [np.diag(band.weights).mean() for band in bands]
        gram = sum(strength * band.gram for strength, band in zip(strengths, bands, strict=True))
        cross = sum(strength * band.cross for strength, band in zip(strengths, bands, strict=True))
        inverse = np.linalg.inv(gram + np.eye(self.known.shape[1]) / self.scale**2)
        change = (cross - (fitted + self.known) @ gram) @ inverse
        seen = np.diag(bands[-1].weights) / strengths[-1]
        for wire in channels.on_wires:  # the busbar's voltage is unknown, which moves each column of a phase alike
            reference = wire & channels.is_head if tree is None and (wire & channels.is_head).any() else wire
            if reference.any():
                change[wire] -= np.average(change[reference], axis=0, weights=seen[reference] + 1e-9)
        precision = np.outer(seen + 1e-9, 1 / np.diag(inverse))
        total = self._by_customers(precision * self.pattern * (fitted + change))
        weight = self._by_customers(precision * self.pattern**2) + 1e-12 / self.scale**2
        return self.pruned(_average_linkage(total + total.T, weight + weight.T))

    def pruned(self, feeds: ndarray) -> Tree:
        """Fit the resistances, and contract the lines that do not earn their place, the weakest first."""
        lines = sparse.csr_array(feeds, dtype=float)
        normal = sum(_between(lines, weights) * _between(lines, gram) for weights, gram in self.terms)
        target = ((lines @ self.target) * feeds).sum(axis=1)
        covariance = np.linalg.inv(normal + np.diag(1 / self.scale**2 + 1e-12 * np.diag(normal)))
        resistance, free = covariance @ target, np.ones(len(feeds), bool)
        least = np.where(np.arange(len(feeds)) > self.count, np.sqrt(PENALTY), 0)
        removed = np.empty(covariance.shape)  # each line that is set to zero takes one outer product from it
        variance, done = np.diag(covariance).copy(), 0
        while True:
            z = resistance / np.sqrt(variance.clip(1e-300))
            if not (weak := free & (z < least)).any():
                break
            line = np.where(weak, z, np.inf).argmin()
            column = covariance[line] - removed[:done, line] @ removed[:done]
            resistance -= column * resistance[line] / column[line]
            removed[done] = column / np.sqrt(column[line])
            variance -= removed[done] ** 2
            free[line], done = False, done + 1
        kept = free | (np.arange(len(feeds)) <= self.count)
        covariance = (covariance - removed[:done].T @ removed[:done])[np.ix_(kept, kept)]
        score = resistance[free] @ target[free] - (least[free] ** 2).sum()
        return Tree(feeds[kept], (resistance * free)[kept], covariance, score)

    def improved(self, tree: Tree) -> Tree:
        """Take turns with small and large moves, until the large ones gain nothing."""
        for _ in range(MOST_TURNS):
            tree = self._after_small_moves(tree)
            before = tree.score
            for _ in range(MOST_ROUNDS):
                score, tree = tree.score, self._after_grafts(tree)
                if tree.score < score + self.worthwhile:
                    break
            if tree.score < before + self.worthwhile:
                break
        return tree

    def _after_small_moves(self, tree: Tree) -> Tree:
        """Make, round by round, all the moves that pay and do not touch each other."""
        best, tried = tree, set[bytes]()
        for _ in range(MOST_ROUNDS):
            moves, feeds, gains = self._moves(tree)
            locked, added, dropped = set[int](), [], []
            for move in np.argsort(-gains)[: (gains > 0.5).sum()]:
                *parts, replaced = moves[move]
                if locked.isdisjoint(parts) and feeds[move].tobytes() not in tried:
                    locked |= set(parts) - {NONE}
                    tried.add(feeds[move].tobytes())
                    added.append(move)
                    dropped += [replaced] if replaced != NONE else []
            if not added:
                break
            tree = self.pruned(np.vstack([np.delete(tree.feeds, dropped, axis=0), feeds[added]]))
            best = max(best, tree, key=lambda each: each.score)
            if gains[added].sum() < self.worthwhile:
                break
        return best

    def _after_grafts(self, tree: Tree) -> Tree:
        """Cut off branches, and join each where it fits best, however far away. Fewer, if all together do not pay."""
        gains = self._graft_gains(tree)
        best = gains.max(axis=1)
        branches = np.argsort(-best)[: (best > PENALTY).sum()]
        while len(branches):
            feeds, moved = tree.feeds, np.zeros(self.count, bool)
            for branch in branches:
                cut, host = tree.feeds[branch], gains[branch].argmax()
                if not (moved & cut).any():
                    feeds, moved = _grafted(feeds, cut, feeds[host], self.count), moved | cut
            others = np.unique(feeds[(feeds.sum(axis=1) > 1) & ~feeds.all(axis=1)], axis=0)
            grafted = self.pruned(np.vstack([tree.feeds[: self.count + 1], others]))
            if grafted.score > tree.score + 0.5:
                return grafted
            branches = branches[: len(branches) // 3 or len(branches) // 2]
        return tree

    def _graft_gains(self, tree: Tree) -> ndarray:
        """(branch, host): the χ² gained by joining a branch at the far end of a line, while the other lines stay.

        The shared resistances change by s dᵀ + d sᵀ + t s sᵀ, where s marks the branch's customers, d is what the new
        joint shares with each customer less what the old one did, and t is free to give the branch's line a new length.
        """
        lines, parent = sparse.csr_array(tree.feeds, dtype=float), parents(tree.feeds)
        overlap = lines @ tree.feeds.T.astype(float)
        is_below = overlap == np.diag(overlap)[:, None]  # (line, line above it or itself)
        is_below[: self.count + 1, : self.count + 1] = np.eye(self.count + 1)
        is_below[:, self.count] = True
        paths, own = sparse.csr_array(is_below * tree.resistance), np.arange(len(parent))

        def products(matrix: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
            """sᵀ M s, sᵀ M d, dᵀ M s and dᵀ M d."""
            ss = _between(lines, matrix)
            sd, ds = (paths @ ss.T).T, paths @ ss
            dd = paths @ sd
            dd = np.diag(dd) - dd[parent] - dd.T[parent] + np.diag(dd)[parent, None]
            return np.diag(ss)[:, None], sd - sd[own, parent, None], ds.T - ds[parent, own, None], dd

        shared = (tree.feeds.T * tree.resistance) @ lines
        slope = self.target - sum(weights @ shared @ gram.T for weights, gram in self.terms)
        along_t, sd, ds, _ = products(slope)
        along_d, dd, dt, tt = sd + ds, np.zeros(sd.shape), np.zeros(sd.shape), np.zeros(along_t.shape)
        for weights, gram in self.terms:
            (w_ss, w_sd, w_ds, w_dd), (g_ss, g_sd, g_ds, g_dd) = products(weights), products(gram)
            dd += w_ss * g_dd + w_dd * g_ss + w_sd * g_ds + w_ds * g_sd
            dt += w_ss * g_sd + w_sd * g_ss
            tt += w_ss * g_ss
        depth, common = paths.sum(axis=1), paths @ is_below.T.astype(float)
        shortest = depth - 2 * common[parent] + depth[parent, None] - tree.resistance[:, None]  # the t of no length
        t = np.maximum((along_t - dt) / (tt + 1 / self.scale**2), shortest)
        gains = 2 * (along_d + t * along_t) - dd - 2 * t * dt - t**2 * tt
        gains[is_below.T | (own == parent[:, None])] = -np.inf
        return gains

    def near_misses(self, tree: Tree) -> ndarray:
        """(line, customer): lines of trees that fit almost as well."""
        _, feeds, gains = self._moves(tree)
        best = np.argsort(-gains)[: min((gains > -NEAR_MISS).sum(), self.count + 50, MOST_RIVALS)]
        return np.unique(feeds[best], axis=0)

    def _moves(self, tree: Tree) -> tuple[ndarray, ndarray, ndarray]:
        """Each move, the line that it adds, and the χ² that it gains once all resistances are fitted again."""
        size, parent = len(tree.feeds), parents(tree.feeds)
        moves = _possible_moves(parent, self.count)
        move, place = np.nonzero(moves[:, :3] != NONE)
        mix = sparse.csr_array((np.array([1.0, 1, -1])[place], (move, moves[move, place])), shape=(len(moves), size))
        lines, feeds = sparse.csr_array(tree.feeds, dtype=float), mix @ tree.feeds.astype(float) > 0.5
        cross, own, everyone = np.zeros(mix.shape), np.zeros(len(moves)), np.arange(len(moves))
        signs = (moves[:, :3] != NONE) * [1, 1, -1]
        for weights, gram in self.terms:
            seen, drawn = mix @ _between(lines, weights), mix @ _between(lines, gram)
            own += np.prod([(each[everyone[:, None], moves[:, :3]] * signs).sum(axis=1) for each in (seen, drawn)], 0)
            seen *= drawn
            cross += seen
        shift = cross @ tree.covariance
        precision = (own - np.einsum("ij,ij->i", shift, cross)).clip(1e-11 * own) + 1 / self.scale**2
        resistance = (((feeds @ self.target) * feeds).sum(axis=1) - cross @ tree.resistance) / precision
        gain = resistance**2 * precision

        def replacing(line: ndarray) -> ndarray:
            moved = shift[everyone, line]
            left = tree.resistance[line] - moved * resistance
            variance = (tree.covariance[line, line] + moved**2 / precision).clip(1e-300)
            is_positive = resistance + moved / precision * left / variance > 0
            return np.where(is_positive & (line > self.count), gain - left**2 / variance, -np.inf)

        alone = np.where(resistance > 0, gain, -gain) - PENALTY
        # A new line may leave a neighbour so weak that it is contracted.
        for line in (moves[:, 0], moves[:, 1], parent[moves[:, 0]]):
            instead = replacing(line)
            alone = np.where(instead > gain - PENALTY, instead, alone)
        return moves, feeds, np.where(moves[:, 3] == NONE, alone, replacing(moves[:, 3]))


def _between(lines: sparse.csr_array, matrix: ndarray) -> ndarray:
    """(line, line): the sums of a (customer, customer) matrix over the customers that two lines feed."""
    return lines @ (lines @ matrix.T).T


def _grafted(feeds: ndarray, cut: ndarray, host: ndarray, customers: int) -> ndarray:
    """The lines once the customers `cut` are fed through the line of `host`. Some may be empty, or equal."""
    host = host & ~cut
    if not host.any():
        return feeds
    is_within = ~(feeds & ~cut).any(axis=1, keepdims=True)
    is_above = (feeds[:, host].all(axis=1) & (np.arange(len(feeds)) >= customers))[:, None]
    return np.vstack([np.where(is_within, feeds, np.where(is_above, feeds | cut, feeds & ~cut)), host, host | cut])


def _possible_moves(parent: ndarray, customers: int) -> ndarray:
    """Rows of lines (a, b, c, d): a new line feeds the customers of a and b but not c, and it replaces d."""
    children: list[list[int]] = [[] for _ in parent]
    for line in np.flatnonzero(parent != NONE).tolist():
        children[parent[line]].append(line)
    moves: list[tuple[int, int, int, int]] = []
    for line, branches in enumerate(children):
        if len(branches) > 2:
            moves += [(a, b, NONE, NONE) for a, b in combinations(branches, 2)]
        if len(branches) > 3:
            moves += [(line, NONE, branch, NONE) for branch in branches]
        if line > customers:
            moves += [(line, b, c, line) for b in children[parent[line]] if b != line for c in branches]
    table, most = np.array(moves, int).reshape(-1, 4), MOVES_FOR_A_LINE * len(parent)
    return table if len(table) <= most else np.random.default_rng(len(table)).choice(table, most, replace=False)


def _average_linkage(total: ndarray, weight: ndarray) -> ndarray:
    """Join the two groups that share most resistance, `total / weight`, until two are left."""
    count = len(total)
    groups, alive = np.eye(count, dtype=bool), np.ones(count, bool)
    feeds = [*groups.copy(), alive.copy()]
    shared = np.where(groups, -np.inf, total / weight - CAUTION / np.sqrt(weight))
    for _ in range(count - 2):
        a, b = np.unravel_index(shared.argmax(), shared.shape)
        groups[a] |= groups[b]
        feeds.append(groups[a].copy())
        alive[b] = False
        for table in (total, weight):
            table[a] = table[:, a] = table[a] + table[b]
        shared[a] = shared[:, a] = np.where(alive, total[a] / weight[a] - CAUTION / np.sqrt(weight[a]), -np.inf)
        shared[b] = shared[:, b] = shared[a, a] = -np.inf
    return np.array(feeds)
