"""Use the rows that have gaps, where leaving them out would cost much of the record.

Meters on one network constrain each other, so the rest of a row says what a missing reading was. The
expectation-maximisation algorithm finds that, and how much remains unknown.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg
from numpy import ndarray

from locum.identify.measurements.record import Measurements

WORTHWHILE = 0.1  # the share of rows that gaps may cost before they are filled
MOST_MISSING = 0.3  # of a row's readings
MOST_CELLS = 1 << 23
ROUNDS = 40
ROWS_TO_SETTLE = 4000  # or ten for each channel: a longer record joins in for the last rounds
GAP_NOTE = "rows have gaps, and are left out."


def filled(measurements: Measurements) -> Measurements:
    """The same measurements, unless filling their gaps gains many rows."""
    width = len(measurements.inputs) + len(measurements.outputs)
    if (
        measurements.rows >= (1 - WORTHWHILE) * measurements.rows_offered
        or measurements.rows_offered * width > MOST_CELLS
    ):
        return measurements
    rows, x, y = measurements.with_gaps()
    values = np.hstack([x, y])
    usable = np.isnan(values).mean(axis=1) <= MOST_MISSING
    lost = np.isnan(values[usable])
    if measurements.rows >= (1 - WORTHWHILE) * len(lost) or len(lost) < 3 * width + 30 or lost.all(axis=0).any():
        return measurements
    values, unknown = completed(values[usable])
    note = (
        f"Gaps in {lost.any(axis=1).sum():,} rows ({lost.mean():.1%} of the readings) are filled from the other meters."
    )
    notes = [note for note in measurements.notes if GAP_NOTE not in note] + [note]
    if not usable.all():
        notes.append(f"{np.sum(~usable):,} rows lack over {MOST_MISSING:.0%} of their readings, and are left out.")
    whole = measurements.holding(rows[usable], *np.split(values, [x.shape[1]], axis=1))
    return replace(whole, notes=notes, filled_share=float(lost.mean()), unknown_gram=unknown).steadied()


def completed(values: ndarray) -> tuple[ndarray, ndarray]:
    """The values with each NaN replaced by its expectation, and the sum of the covariances of what is left unknown."""
    lost, mean = np.isnan(values), np.nanmean(values, axis=0)
    scale = np.maximum(np.nanstd(values, axis=0), 1e-9 * abs(mean) + 1e-300)
    standard = np.where(lost, 0, (values - mean) / scale)
    some = slice(None, None, max(1, len(values) // max(ROWS_TO_SETTLE, 10 * len(mean))))
    covariance = np.eye(len(mean), dtype=values.dtype)
    for rows, rounds in ((some, ROUNDS), (slice(None), 2)):
        covariance, unknown = _maximised(standard[rows], lost[rows], covariance, rounds)
    return mean + scale * standard, unknown * np.outer(scale, scale)


def _maximised(values: ndarray, lost: ndarray, covariance: ndarray, rounds: int) -> tuple[ndarray, ndarray]:
    """Fills `values` in place."""
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(lost.any(axis=1)).tolist():
        patterns.setdefault(lost[row].tobytes(), []).append(row)
    gaps = [(np.array(rows)[:, None], np.flatnonzero(lost[rows[0]])) for rows in patterns.values()]
    each, volume = np.eye(len(covariance)), np.inf
    for _ in range(rounds):
        factor = scipy.linalg.cho_factor(covariance + 1e-12 * each, check_finite=False)
        precision, unknown = scipy.linalg.cho_solve(factor, each, check_finite=False), np.zeros_like(covariance)
        pull = (values - values.mean(axis=0)) @ precision.T
        for rows, columns in gaps:
            left = np.linalg.inv(precision[columns[:, None], columns])
            values[rows, columns] -= pull[rows, columns] @ left.T
            unknown[columns[:, None], columns] += len(rows) * left
        centred = values - values.mean(axis=0)
        covariance = (centred.T @ centred.conj() + unknown) / len(values)
        volume, before = np.log(factor[0].diagonal().real).sum(), volume
        if before - volume < 0.02:
            break
    return covariance, unknown
