"""Find a time at which the feeder was switched: from then on, some voltages follow the loads differently."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

PATTERNS, MOST_BLOCKS, FEWEST_IN_BLOCK = 8, 128, 32
CLEAR = 12.0  # times what blocks on the same side of the change differ by
MATERIAL = 0.1  # of the usual variation of a drop


class Change(NamedTuple):
    row: int  # the first of the new state
    channels: ndarray  # those that it affects most, in that order


def find_change(residual: ndarray, drops: ndarray) -> Change | None:
    """Both are (time, channel). Each residual is regressed on the main patterns of the drops, block by block."""
    blocks = min(MOST_BLOCKS, len(residual) // FEWEST_IN_BLOCK)
    if blocks < 6:
        return None
    falls = np.diff(drops, axis=0)
    covariance = (falls.T @ falls).astype(float) / len(falls)
    sizes, patterns = (part[..., -PATTERNS:] for part in np.linalg.eigh(covariance))
    patterns = (patterns / np.sqrt(sizes.clip(1e-6 * sizes[-1]) + 1e-30)).astype(np.float32)
    parts = [np.array_split(values, blocks) for values in (falls @ patterns, np.diff(residual, axis=0))]
    gram = np.array([x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]) for x in parts[0]])
    cross = np.array([x.T @ y for x, y in zip(*parts, strict=True)], float)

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
    size = np.linalg.norm(np.linalg.solve(*after) - np.linalg.solve(*before), axis=1)
    usual = np.sqrt(np.maximum(np.diag(covariance), np.median(np.diag(covariance))))
    clarity = np.where((clarity > CLEAR) & (size > MATERIAL * usual), clarity, 0)
    if not clarity.any():
        return None
    split = clarity.sum(axis=1).argmax()
    channels = np.argsort(-clarity[split] * size[split])[: (clarity[split] > 0).sum()]
    terms = np.column_stack([(drops - drops.mean(axis=0)) @ patterns, np.ones(len(drops))])
    row = sum(len(x) for x in parts[0][: split + 1])
    for _ in range(3):
        row = _likeliest_row(residual[:, channels[:PATTERNS]], terms, row)
    return Change(row, channels)


def _likeliest_row(residual: ndarray, terms: ndarray, guess: int) -> int:
    misfits = []
    for side in (slice(guess), slice(guess, None)):
        left = residual - terms @ np.linalg.lstsq(terms[side], residual[side], rcond=1e-4)[0]
        variance = (left[side] ** 2).mean(axis=0) + 1e-12
        misfits.append((np.log(variance) + 6 * np.log1p(left**2 / variance / 5)).sum(axis=1))  # Student's t
    edge = FEWEST_IN_BLOCK // 2
    return int(np.cumsum(misfits[0] - misfits[1])[edge:-edge].argmin()) + edge + 1
