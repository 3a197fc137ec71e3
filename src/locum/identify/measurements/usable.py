"""Which sensors and rows can be used, and notes on those that cannot."""

import numpy as np
from numpy import ndarray

from locum.errors import listed
from locum.identify.measurements.columns import PHASOR, Channel
from locum.identify.measurements.faults import Faults
from locum.identify.measurements.gaps import GAP_NOTE


def working_channels(channels: list[Channel], faults: Faults, notes: list[str]) -> ndarray:
    """The channels to keep. A patchy one goes if it alone costs over half of the rows that are otherwise complete."""
    quantity, node = (np.array([getattr(c, name) for c in channels]) for name in ("quantity", "node"))
    dead = faults.constant & np.isin(quantity, ("x", "y", "vm", "va"))
    powers = quantity == "p"
    if powers.any():  # the source may well hold its voltage
        dead &= node != node[powers][faults.typical[powers].argmax()]
        dead |= powers & faults.constant & np.isin(node, node[(quantity == "q") & ~faults.constant])
    gaps = faults.count()
    dead |= gaps == faults.rows
    kept = ~dead
    for k in np.argsort(-gaps.astype(int), kind="stable"):
        if gaps[k] < 0.2 * faults.rows:
            break
        rivals = kept & (gaps < 0.8 * gaps[k])  # an outage that all meters share is no one's fault
        others = faults.complete(np.flatnonzero(rivals)).sum() if rivals.sum() > kept.sum() / 3 else 0
        rivals[k] = True
        kept[k] &= 2 * faults.complete(np.flatnonzero(rivals)).sum() >= others
    for flags, why in ((dead, "never change or are empty"), (~kept & ~dead, "are missing or frozen in most rows")):
        if flags.any():
            notes.append(
                f"These sensors are left out, as they {why}: {listed(channels[k] for k in np.flatnonzero(flags))}."
            )
    if powers.any():  # a current needs both powers and the whole voltage
        has = {q: np.isin(node, node[kept & (quantity == q)]) for q in PHASOR}
        whole = has["vm"] & has["va"] & (np.isin(quantity, ("vm", "va")) | (has["p"] & has["q"]))
        if (kept & ~whole).any():
            partners = listed(channels[k] for k in np.flatnonzero(kept & ~whole))
            notes.append(f"These cannot be used without the other channels of their bus: {partners}.")
        kept &= whole
    return np.flatnonzero(kept)


def note_rows(channels: list[Channel], faults: Faults, kept: ndarray, used: ndarray, notes: list[str]) -> None:
    for counts, what in ((faults.spikes, "Impossible readings"), (faults.frozen, "Frozen readings")):
        struck = kept[counts[kept] > 0]
        if len(struck):
            notes.append(f"{what} count as gaps: {listed(f'{counts[k]:,} of {channels[k]}' for k in struck)}.")
    if repeats := int(faults.repeated.sum()):
        notes.append(f"{repeats:,} rows repeat an earlier one, and are left out.")
    if lost := faults.rows - repeats - int(used.sum()):
        gaps = faults.count()
        worst = [channels[k] for k in sorted(kept, key=lambda k: -int(gaps[k])) if gaps[k]]
        notes.append(f"{lost:,} {GAP_NOTE} Most are in {listed(worst, 3)}.")
