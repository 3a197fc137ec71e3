"""Better values for lines that the loads' variation determines poorly.

Short lines carry the largest admittances and the largest errors. Two things narrow them down:

- A feeder's lines resemble each other, in length and more so in angle.
- Between two meters, the mean drop over the mean metered current is very precise. It equals the impedance
  if no unmetered load lies below, and exceeds it otherwise.

How often each case holds is learned from the feeder's own lines. Meters with offsets spoil the means, and
then neither case earns any weight. Trust labels never rest on this step.
"""

import numpy as np
from numpy import ndarray

DRAWS = 1000
MEAN_PRECISION = 0.02  # relative


def refine(impedance: ndarray, std_error: ndarray, apparent: ndarray) -> ndarray:
    """Posterior impedances. `apparent` is each line's mean drop over its mean metered current, or NaN."""
    impedance = np.where(impedance == 0, 1e-6 * std_error, impedance)  # as on a line that carries no metered load
    clear = abs(impedance) > 4 * std_error
    if clear.sum() < 3:
        clear = abs(impedance) / std_error >= np.median(abs(impedance) / std_error)
    axis = np.exp(1j * np.angle(np.sum(impedance[clear] / abs(impedance[clear]))))
    measured, error = (impedance / axis)[:, None], std_error[:, None]
    logs = np.log(measured[clear, 0])
    blur = np.mean((std_error / abs(impedance))[clear] ** 2) / 2
    centre = logs.real.mean()
    spread = max(logs.real.std(), 0.6) + 1j * np.sqrt(max(logs.imag.var() - blur, 0.05**2 + 0.5 / clear.sum()))

    rng = np.random.default_rng(0)
    normal = rng.standard_normal(DRAWS // 2) + 1j * rng.standard_normal(DRAWS // 2)
    normal = np.r_[normal, -normal]
    # Draw log z from the likelihood and from the prior, since either may be much the narrower.
    from_prior = centre + normal.real * spread.real + 1j * normal.imag * spread.imag
    draws = np.hstack([np.log(measured + error * normal / np.sqrt(2)), np.tile(from_prior, (len(impedance), 1))])

    def likelihood(log_z: ndarray, variance: ndarray) -> ndarray:
        return np.exp(-(abs(np.exp(log_z) - measured) ** 2) / variance) / (np.pi * variance)

    def prior(log_z: ndarray) -> ndarray:
        return _gaussian(log_z.real - centre, spread.real) * _gaussian(log_z.imag, spread.imag)

    fit, typical = likelihood(draws, error**2), prior(draws)
    weight = fit / (fit * np.exp(2 * draws.real) + typical + 1e-300) / DRAWS
    known = np.isfinite(apparent) & (apparent != 0)
    ceiling = np.log(np.where(known, apparent / axis, 1))[:, None]
    below = (draws.real < ceiling.real) * np.exp(np.minimum(draws.real - ceiling.real, 0))
    # Each case's density of (z, apparent), relative to an apparent value that says nothing.
    vague = _gaussian(ceiling.real - centre, 1.5 * spread.real) * _gaussian(ceiling.imag, 1.5 * spread.imag) + 0.01
    cases = [
        weight * typical * (vague * known[:, None] + ~known[:, None]),
        weight * typical * below * _gaussian(draws.imag - ceiling.imag, 0.1) * known[:, None],
        likelihood(ceiling, error**2 + abs(MEAN_PRECISION * np.exp(ceiling)) ** 2) * prior(ceiling) * known[:, None],
    ]
    evidence = np.column_stack([case.sum(axis=1) for case in cases]) + np.array([1e-300, 0, 0])
    shares = np.ones(3) / 3
    for _ in range(20):
        odds = shares * evidence[known]
        shares = ((odds / odds.sum(axis=1)[:, None]).sum(axis=0) + np.array([1, 0.01, 0.01])) / (known.sum() + 1)

    precise = abs(MEAN_PRECISION * np.exp(ceiling)) ** 2
    exact = np.log((measured * precise + np.exp(ceiling) * error**2) / (precise + error**2))
    sums = [(case * np.exp(-at)).sum(axis=1) for case, at in zip(cases, (draws, draws, exact), strict=True)]
    total = evidence @ shares
    posterior = axis * total / (np.column_stack(sums) @ shares + 1e-300)  # admittances are what is averaged
    return np.where((total > 1e-200) & (std_error > 0.01 * abs(impedance)), posterior, impedance)


def _gaussian(offset: ndarray, deviation: float) -> ndarray:
    return np.exp(-0.5 * (offset / deviation) ** 2) / (np.sqrt(2 * np.pi) * deviation)
