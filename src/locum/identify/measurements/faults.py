"""Gaps, spikes, frozen readings and repeated rows."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.identify.measurements.spool import Spool

FROZEN_RUN = 30  # equal readings in a row, from a sensor that otherwise changes at nearly every one
SPIKE = 20  # times the range that holds 98% of a channel's readings


@dataclass(frozen=True)
class Faults:
    bad: ndarray  # (channels, rows / 8), packed bits
    rows: int
    repeated: ndarray  # (rows,) bool: the same as an earlier row
    constant: ndarray  # (channels,) bool
    typical: ndarray  # (channels,) median size
    spikes: ndarray  # (channels,) counts
    frozen: ndarray

    def count(self) -> ndarray:
        return np.bitwise_count(self.bad).sum(axis=1)

    def complete(self, channels: ndarray) -> ndarray:
        """The rows in which all these channels can be used."""
        return ~np.unpackbits(np.bitwise_or.reduce(self.bad[channels]), count=self.rows).astype(bool) & ~self.repeated


def find_faults(spool: Spool, positive: ndarray, may_rest: ndarray) -> Faults:
    """A `positive` channel is zero only when it fails. One that `may_rest` stays at zero by nature, as PV does."""
    stride, keys, changes = max(1, len(spool) * spool.width >> 21), [], np.zeros(spool.width)
    low, high, samples = np.full(spool.width, np.inf), np.full(spool.width, -np.inf), []
    mixer = np.random.default_rng(0).integers(2**63, size=spool.width, dtype=np.uint64) * 2 + 1
    for _, block in spool.blocks():
        samples.append(block[:: min(stride, max(1, len(spool) // 1000))].copy())
        bits = block.view(np.uint64)
        keys.append((bits ^ (bits >> 32)) @ mixer)
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    ordered = np.sort(np.concatenate(samples), axis=0)  # gaps come last
    ranks = np.outer([0.01, 0.5, 0.99], np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)).round().astype(int)
    first, median, last = np.take_along_axis(ordered, ranks, axis=0)
    reach = np.where((last > first) & ~may_rest, SPIKE * (last - first), np.inf)
    reach = np.where(may_rest, SPIKE * np.fmax.reduce(np.fmax(abs(first), abs(last))[may_rest], initial=0), reach)

    bad, equal, spikes = [], [], np.zeros(spool.width, int)
    previous = np.full((1, spool.width), np.nan)
    for _, block in spool.blocks():
        spike = (abs(block - median) > reach) | (positive & (block <= 0))
        same = np.concatenate([block[:1] == previous, block[1:] == block[:-1]]) & ~(may_rest & (block == 0))
        spikes, changes, previous = spikes + spike.sum(axis=0), changes + (~same).sum(axis=0), block[-1:]
        bad.append(_packed(spike | np.isnan(block)))
        equal.append(_packed(same))
    packed, sames = np.hstack(bad), np.hstack(equal)

    constant = ~(high > low)
    suspects = np.flatnonzero(~constant & (len(spool) - changes >= FROZEN_RUN))
    runs = {k: _frozen(np.unpackbits(sames[k], count=len(spool))) for k in suspects}
    runs = {k: run for k, run in runs.items() if run.any()}
    frozen = np.zeros(spool.width, int)
    if len(runs) <= spool.width / 4:  # more would be an experiment that holds its inputs in turn
        for k, run in runs.items():
            packed[k] |= run
            frozen[k] = np.bitwise_count(run).sum()
    repeated = np.ones(len(spool), bool)
    repeated[np.unique(np.concatenate(keys), return_index=True)[1]] = False
    return Faults(packed, len(spool), repeated, constant, np.nan_to_num(abs(median)), spikes, frozen)


def _packed(flags: ndarray) -> ndarray:
    if not flags.any():
        return np.zeros((flags.shape[1], -(-len(flags) // 8)), np.uint8)
    return np.packbits(np.ascontiguousarray(flags.T), axis=1)


def _frozen(same: ndarray) -> ndarray:
    starts = np.flatnonzero(same == 0)
    lengths = np.diff(starts, append=len(same))
    long = lengths >= FROZEN_RUN
    lively = (lengths == 1).sum() > max(0.9 * lengths[~long].sum(), FROZEN_RUN)
    return np.packbits(np.repeat(long & lively, lengths))
