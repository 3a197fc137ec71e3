"""The impedance behind the busbar: the transformer, and the grid that feeds it."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.special import softmax

from locum.identify.meters.circuit import Channels, side_by_side
from locum.identify.meters.impedances import DRAWS, PARTS

BLOCKS = 32
RATIO_DOUBT = 0.7  # of the logarithm of X/R, before the data are seen
UNUSUAL = 0.02  # the chance that X/R is nothing like the usual one


class Upstream(NamedTuple):
    parts: ndarray  # own r and x, then mutual r and x
    draws: ndarray  # (draw, part): errors


def fit_upstream(
    busbar: ndarray, amps: ndarray, power: ndarray, usable: ndarray, span: int, ratio: float, doubt: float
) -> Upstream:
    """Find the impedance with which the source's changes over `span` rows are independent of the loads'.

    Arrays are (time, wire), and `amps` are (P + jQ)/V. They fall as the source rises, so the loads' `power` stands in
    for them as the instrument. Rows with a tap change are left out. `ratio` is the X/R to expect, and `doubt` the
    ohms that may have been counted among the lines instead.
    """
    wires, busbar = busbar.shape[1], busbar.astype(float)
    usable = usable[span:] & usable[:-span]
    steps = (power[span:] - power[:-span])[usable] / busbar.mean()
    phases = Channels(np.arange(wires), np.arange(wires), wires)
    design = np.stack([side_by_side(steps) @ side_by_side(phases.coupling(*part)).T for part in PARTS], axis=2)
    scale = np.sqrt(((busbar[span:] - busbar[:-span]) ** 2).mean() / (abs(steps) ** 2).mean()) + 1e-12
    calm, parts = np.ones(len(steps), bool), np.zeros(len(PARTS))
    for _ in range(8):
        source = abs(busbar + amps.conj() @ phases.coupling(*parts.view(complex)).T)
        left = (source[:-span] - source[span:])[usable]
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
    covariance = inverse @ (1.3 * blocks.T @ blocks + prior) @ inverse  # the more is for the rows that were left out
    covariance[:2, :2] += doubt**2 * np.eye(2)
    draws = _with_usual_ratio(parts, covariance, ratio) * (np.arange(len(PARTS)) < (4 if wires == 3 else 2))
    return Upstream(draws.mean(axis=0), (draws - draws.mean(axis=0))[:DRAWS])


def _with_usual_ratio(parts: ndarray, covariance: ndarray, ratio: float) -> ndarray:
    """Draws from the posterior. P and Q often change together, and then only the prior can tell R from X."""
    rng, precision = (
        np.random.default_rng(1),
        np.linalg.inv(covariance[:2, :2] + (1e-3 * np.hypot(*parts[:2])) ** 2 * np.eye(2)),
    )
    logs = np.linspace(-4, 6, 4001)
    rays = np.column_stack([np.ones(len(logs)), np.exp(logs)]) / np.hypot(1, np.exp(logs))[:, None]
    along = ((rays @ precision) * rays).sum(axis=1)
    size = (rays @ precision @ parts[:2] / along).clip(0)  # the best one on each ray
    usual = np.exp(-(((logs - np.log(ratio)) / RATIO_DOUBT) ** 2) / 2) / (np.sqrt(2 * np.pi) * RATIO_DOUBT)
    chances = softmax(size**2 * along / 2 + np.log(usual + UNUSUAL / np.ptp(logs)))
    ray = rng.choice(len(logs), 10 * DRAWS, p=chances)
    own = rays[ray] * abs(rng.normal(size[ray], 1 / np.sqrt(along[ray])))[:, None]
    follow = precision @ covariance[:2, 2:]
    left = rng.multivariate_normal(
        parts[2:], covariance[2:, 2:] - covariance[2:, :2] @ follow, len(ray), check_valid="ignore"
    )
    return np.hstack([own, left + (own - parts[:2]) @ follow])
