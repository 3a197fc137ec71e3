"""Find a time at which the feeder was switched: from then on, some voltages follow the loads differently."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

PATTERNS, MOST_BLOCKS, FEWEST_IN_BLOCK = 8, 128, 32
CLEAR = 12.0  # times what blocks on the same side of the change differ by
MATERIAL = {False: 0.03, True: 0.1}  # of the usual variation of a drop; without and with unmetered loads
NEAR = 6  # blocks


class Change(NamedTuple):
    row: int  # the first of the new state
    channels: ndarray  # those that it affects most, in that order


def find_change(residual: ndarray, drops: ndarray, has_unmetered: bool) -> Change | None:
    """Both are (time, channel). Steps show a change beside slow noise, and levels one beside white noise."""
    blocks = min(MOST_BLOCKS, len(residual) // FEWEST_IN_BLOCK)
    if blocks < 6:
        return None
    pieces = list(zip(np.array_split(residual, blocks), np.array_split(drops, blocks), strict=True))
    views = (lambda values: np.diff(values, axis=0)), (lambda values: values - values.mean(axis=0))
    for view in views[:1] if has_unmetered else views:
        split, channels, patterns = _clearest_split([(view(a), view(b)) for a, b in pieces], MATERIAL[has_unmetered])
        if len(channels):
            terms = np.column_stack([(drops - drops.mean(axis=0)) @ patterns, np.ones(len(drops))])
            row = sum(len(piece) for piece, _ in pieces[:split])
            for _ in range(3):
                row = _likeliest_row(residual[:, channels[:PATTERNS]], terms, row)
            if row >= FEWEST_IN_BLOCK:  # or the rows do not bear out the blocks
                return Change(row, channels)
    return None


def _clearest_split(pieces: list[tuple[ndarray, ndarray]], material: float) -> tuple[int, ndarray, ndarray]:
    """Regress each block's residuals on the main patterns of the drops.

    Returns the first block after the change, the channels that show it, if any, and the patterns.
    """
    blocks = len(pieces)
    covariance = np.mean([x.T @ x / len(x) for _, x in pieces[:: 1 + blocks // 32]], axis=0, dtype=float)
    sizes, patterns = (part[..., -PATTERNS:] for part in np.linalg.eigh(covariance))
    patterns = (patterns / np.sqrt(sizes.clip(1e-6 * sizes[-1]) + 1e-30)).astype(np.float32)
    terms = [x @ patterns for _, x in pieces]
    gram = np.array([x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]) for x in terms])
    cross = np.array([x.T @ y for x, (y, _) in zip(terms, pieces, strict=True)], float)

    def explained(gram: ndarray, cross: ndarray) -> ndarray:
        return (np.linalg.solve(gram, cross) * cross).sum(axis=-2)

    before = gram.cumsum(axis=0)[:-1], cross.cumsum(axis=0)[:-1]
    after = gram.sum(axis=0) - before[0], cross.sum(axis=0) - before[1]
    apart = explained(*before) + explained(*after)
    gain = apart - explained(gram.sum(axis=0), cross.sum(axis=0))
    # Blocks differ anyway, and a few of them much more than the rest. A short side is held against those.
    chance = (explained(gram, cross).sum(axis=0) - apart) / (blocks - 2) + 1e-30
    shorter = np.minimum(np.arange(1, blocks), np.arange(blocks - 1, 0, -1))[:, None]
    clarity = gain / chance / (1 + 3 / shorter)
    step = np.linalg.solve(*after) - np.linalg.solve(*before)
    size = np.linalg.norm(step, axis=1)
    usual = np.sqrt(np.maximum(np.diag(covariance), np.median(np.diag(covariance))))
    clarity = np.where((clarity > CLEAR) & (size > material * usual), clarity, 0)
    split = clarity.sum(axis=1).argmax()
    # A switch is sudden, unlike the seasons of unmetered loads: the blocks next to it must show most of the step.
    sides = slice(max(split + 1 - NEAR, 0), split + 1), slice(split + 1, split + 1 + NEAR)
    first, second = (np.linalg.solve(gram[side].sum(axis=0), cross[side].sum(axis=0)) for side in sides)
    merit = clarity[split] * size[split] * (((second - first) * step[split]).sum(axis=0) > 0.6 * size[split] ** 2)
    is_clear = (merit > 0).sum() > (clarity[split] > 0).sum() / 2
    return split + 1, np.argsort(-merit)[: (merit > 0).sum() * is_clear], patterns


def _likeliest_row(residual: ndarray, terms: ndarray, guess: int) -> int:
    misfits = []
    for side in (slice(guess), slice(guess, None)):
        left = residual - terms @ np.linalg.lstsq(terms[side], residual[side], rcond=1e-4)[0]
        variance = (left[side] ** 2).mean(axis=0) + 1e-12
        misfits.append((np.log(variance) + 6 * np.log1p(left**2 / variance / 5)).sum(axis=1))  # Student's t
    edge = FEWEST_IN_BLOCK // 2
    return int(np.cumsum(misfits[0] - misfits[1])[edge:-edge].argmin()) + edge + 1
