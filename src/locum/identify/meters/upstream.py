"""The impedance behind the busbar: the transformer, and the grid that feeds it."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.identify.meters.circuit import Channels, side_by_side
from locum.identify.meters.impedances import DRAWS, PARTS

BLOCKS = 32
USUAL_RATIO = 3.0  # of reactance to resistance, where no reactive power was measured


class Upstream(NamedTuple):
    parts: ndarray  # own r and x, then mutual r and x
    draws: ndarray  # (draw, part): errors


def fit_upstream(busbar: ndarray, amps: ndarray, usable: ndarray, span: int) -> Upstream:
    """Regress changes over `span` rows of the busbar's (time, wire) voltage on those of its currents.

    The source drifts, and its taps change. Differences remove the first, and rows with large residuals the second.
    """
    wires = busbar.shape[1]
    usable = usable[span:] & usable[:-span]
    fall, steps = (busbar[:-span] - busbar[span:])[usable].astype(float), (amps[span:] - amps[:-span])[usable]
    phases = Channels(np.arange(wires), np.arange(wires), wires)
    design = np.stack([side_by_side(steps) @ side_by_side(phases.coupling(*part)).T for part in PARTS], axis=2)
    scale = np.sqrt((fall**2).mean() / (abs(steps) ** 2).mean()) + 1e-12
    calm, parts = np.ones(len(fall), bool), np.zeros(len(PARTS))
    for _ in range(6):
        left = fall - design @ parts
        covariance = np.atleast_2d(np.cov(left[calm].T))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance + (1e-8 * covariance.trace() + 1e-12) * np.eye(wires)))
        white, left = whiten @ design, left @ whiten.T
        sizes = (left**2).sum(axis=1)
        calm = sizes <= (24 if wires == 1 else 10) * np.median(sizes)
        # Before the data are seen, the mutual impedance is small beside the own one.
        size = np.hypot(*parts[:2]) or scale
        prior = np.diag(1 / np.array([30 * scale, 30 * scale, size / 2, size / 2]) ** 2)
        inverse = np.linalg.inv(np.einsum("twp,twq->pq", white[calm], white[calm]) + prior)
        scores = np.einsum("twp,tw->tp", white, left) * calm[:, None]
        parts = parts + inverse @ (scores.sum(axis=0) - prior @ parts)
    blocks = np.array([part.sum(axis=0) for part in np.array_split(scores - scores.mean(axis=0), BLOCKS)])
    covariance = inverse @ (1.5 * blocks.T @ blocks + prior) @ inverse  # the half is for the rows that were left out
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(len(PARTS)), covariance, DRAWS, method="eigh")
    parts[0] = max(parts[0], 0)
    if not steps.imag.any():
        parts[1] = USUAL_RATIO * parts[0]
        draws[:, 1] *= parts[1] / draws[:, 1].std()
    parts[1] = max(parts[1], 0)
    seen = np.arange(len(PARTS)) < (4 if wires == 3 else 2)
    return Upstream(parts * seen, draws * seen)
