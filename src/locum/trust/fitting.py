"""Calibrate a model's error bounds on rows whose truth is known."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from locum.data.dataset import Dataset, Split
from locum.data.trajectories import independent_cases
from locum.errors import LocumError, listed
from locum.fields import count_rows, ragged_names
from locum.trust.calibration import Calibration, Estimator, HeldOut
from locum.trust.ceilings import ceilings, ceilings_of_few
from locum.trust.conformal import FOLDS, LEAST_OF_FEW, LEAST_ROWS, Known, margin, worst_of_each
from locum.trust.envelope import fit_constant, fit_envelope
from locum.trust.familiarity import FAR, Familiarity, extremes
from locum.trust.network import fit_network
from locum.trust.observing import Observed, Observer, Subject, together
from locum.trust.power_law import Powers, fit_power_law, log_root_mean_square
from locum.trust.signals import Signals, unsure_of

MOST_ROWS, MOST_MESHES = 20_000, 500  # of each split; more would not narrow the bounds
RESOLVED = 0.05  # this share of the errors, the smallest, is not told apart
FEW_CASES, FOLDS_OF_FEW = 100, 10
LEAST_BESIDE_LEFT_OUT = 4  # rows that show how far a model's own left-out answers flatter it


class TooFewRowsError(LocumError):
    """The dataset cannot calibrate this model."""


def fit_calibration(subject: Subject, data: Dataset, trained_rows: int | None, splits: Sequence[str]) -> Calibration:
    """Calibrate on these splits. `trained_rows` says how many rows of `train` the model saw, if not all."""
    if "train" in splits:
        raise LocumError("A model's errors on `train` are smaller than on new rows. Calibrate on other splits.")
    used = [data[name] for name in splits if name in data and data[name].solved_rows]
    _check_enough(sum(split.solved_rows for split in used), 1, f"{data.folder} has", splits)
    is_ragged = bool(ragged_names({name: variable.shape for name, variable in data.variables.items()}))
    most_rows = MOST_MESHES if is_ragged else MOST_ROWS
    train = data["train"] if "train" in data and data["train"].solved_rows else None
    known = used[0] if train is None else train
    known_rows: dict = known.streamed(known, min(trained_rows or known.solved_rows, known.solved_rows))
    observer = Observer(subject, data, Familiarity.of({name: known_rows[name] for name in data.benchmark.inputs}))
    new = observer.observe([split.streamed(split) for split in used], most_rows)
    names, rows = [*observer.outputs, *observer.averaged], len(new.blocks)
    new.errors[:] *= np.array([subject.optimism.get(name, 1.0) for name in names])[:, None]

    cases = sum(min(independent_cases(data, split), most_rows) for split in used)
    if is_ragged and (blocks := len(np.unique(new.blocks, axis=0))) > 1:  # a run's snapshots are one case
        cases = min(cases, blocks)
    has_uncertainty = any(unsure_of(name) in new.signals.names for name in names)
    has_envelope = observer.familiarity.is_sweep and cases >= LEAST_ROWS  # which finds narrow peaks of error
    is_few = cases < FEW_CASES and (is_ragged or (has_uncertainty and not has_envelope))
    left_out = None
    if is_few and train is not None and cases >= rows >= LEAST_BESIDE_LEFT_OUT:
        left_out = observer.observe_left_out(known_rows, MOST_MESHES)
    held_out = new if left_out is None else together([new, left_out])
    more, least = len(held_out.blocks) - rows, LEAST_OF_FEW if is_few else LEAST_ROWS
    _check_enough(sum(split.solved_rows for split in used) + more, least, f"{data.folder} has", splits)
    _check_enough(cases + more, least, "these follow each other so closely that they count as", splits)
    _check_enough(rows + more, least, "the model gives finite answers for", splits)

    every = held_out
    if train is not None and left_out is None:
        every = together([new, observer.observe([known_rows], most_rows)])
    signals = held_out.signals
    typical = np.concatenate([signals.levels, signals.sizes]).mean(axis=1)
    floors = np.where(typical > 0, 0.01 * typical, 1.0)
    facts = _known(held_out, every, floors, is_few)
    powers = [_expected_powers(signals, observer.outputs, name, data) for name in names]
    estimator: Estimator
    if is_few:
        facts = _without_flattery(facts, rows, powers) if more else facts
        estimator, estimates = fit_power_law(facts, powers)
        limits = ceilings_of_few(observer.familiarity, signals, every.signals, count_rows(known_rows) * cases / rows)
    else:
        estimator, estimates = _best_estimator(facts, cases, powers if is_ragged else None)
        limits = ceilings(observer.familiarity, signals, every.signals)
    return Calibration(
        outputs=observer.outputs,
        doubts=[*signals.names, *signals.count_names],
        splits=[split.name for split in used],
        rows_id=data.rows_id,
        cases=cases + more,
        ranges=_ranges(used[0], data.benchmark.outputs, most_rows),
        familiarity=observer.familiarity,
        floors=floors,
        ceilings=limits,
        estimator=estimator,
        held_out=HeldOut(facts.errors[: len(estimates)].T, estimates.T, signals.sizes, signals.is_new_combination),
        averaged=observer.averaged,
        is_few=is_few,
    )


def _known(held_out: Observed, every: Observed, floors: ndarray, is_few: bool) -> Known:
    """`every` begins with the `held_out` rows, and may go on with rows that the model was trained on."""
    least = np.maximum(np.quantile(held_out.errors, RESOLVED, axis=1), np.finfo(np.float32).tiny)[:, None]
    logarithms = np.log(np.maximum(every.errors, least), dtype=np.float32)
    fold = _folds(held_out.blocks, FOLDS_OF_FEW if is_few else FOLDS)
    fold = np.pad(fold, (0, len(every.blocks) - len(fold)), constant_values=-1)
    return Known(every.signals.features(floors), logarithms.T.copy(), fold)


def _expected_powers(signals: Signals, outputs: list[str], name: str, data: Dataset) -> Powers:
    """An error is expected to follow the model's own uncertainty, or else, in a field, the size of the answer."""
    first = sum(matrix.shape[1] for matrix in signals.place)
    column = {reason: first + k for k, reason in enumerate(signals.names)}
    size = first + len(column) + outputs.index(name)
    powers = {column[FAR]: 0.0} if FAR in column else {}
    if unsure_of(name) in column:
        return powers | {column[unsure_of(name)]: 1.0, size: 0.0}
    return powers | {size: 0.0 if data.variables[name].shape in ((), (1,)) else 1.0}


def _without_flattery(known: Known, new_rows: int, powers: Sequence[Powers]) -> Known:
    """Raise the errors of the left-out training rows to those of the new rows, which come first.

    A model that leaves a row out has usually kept something of it, such as its basis or its length scales.
    """
    excess = known.errors - fit_power_law(known, powers)[1]
    errors = known.errors.copy()
    errors[new_rows:] += (log_root_mean_square(excess[:new_rows]) - log_root_mean_square(excess[new_rows:])).clip(0)
    return known._replace(errors=errors)


def _best_estimator(known: Known, cases: int, powers: Sequence[Powers] | None) -> tuple[Estimator, ndarray]:
    """The estimator that gives the narrower bounds on rows that it left out, and its estimates for those."""

    def usual_bound(fitted: tuple[Estimator, ndarray]) -> float:
        estimates = fitted[1]
        scores = (known.errors[: len(estimates)] - estimates).max(axis=1)
        return np.median(estimates, axis=0).mean() + margin(worst_of_each(scores, cases))

    fitted: list[tuple[Estimator, ndarray]] = [fit_constant(known), fit_network(known)]
    if cases >= known.val_rows:  # or a row's neighbours are all of one trajectory
        fitted.insert(1, fit_envelope(known))
    if powers:
        fitted.append(fit_power_law(known, powers))
    return min(fitted, key=usual_bound)


def _check_enough(rows: int, least: int, who: str, splits: Sequence[str]) -> None:
    if rows < least:
        raise TooFewRowsError(
            f"Error bounds need at least {least if rows else LEAST_ROWS} rows of {listed(splits)}, and {who} {rows}. "
            "Calibrate on a larger dataset."
        )


def _ranges(split: Split, outputs: list[str], most_rows: int) -> dict[str, float]:
    """Each output's range of values, as the mean over its columns."""
    stored: dict = split.streamed(outputs, min(split.solved_rows, most_rows))
    low, high = extremes(stored)
    return {name: float(np.mean(high[name] - low[name])) for name in outputs}


def _folds(blocks: ndarray, count: int) -> ndarray:
    """Deal the blocks to the folds in turn, so that an estimate is tested on blocks that it has not seen."""
    names, block = np.unique(blocks, axis=0, return_inverse=True)
    if len(names) < count:  # then stretches of rows stand in for blocks
        return np.arange(len(blocks)) * count // len(blocks)
    return block.ravel() % count
