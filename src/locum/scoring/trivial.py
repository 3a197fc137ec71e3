"""Whether a model clearly beats the answers that need no model, on a sample of a split's rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy import ndarray

from locum._support.pages.words import short_number
from locum.contracts import Fields, SupportsTrivialAnswers
from locum.data.dataset import Dataset, Split
from locum.fields import concatenate, copy_fields, ragged_names, row_shapes, take
from locum.ragged import Ragged
from locum.scorecard import Check
from locum.scoring.blocks import row_keys
from locum.scoring.bounds import Bounded, bounded, ratios_left_out
from locum.scoring.checks import TRIVIAL, check, unsettled
from locum.scoring.lookup import look_up
from locum.scoring.persistence import unchanged
from locum.trust.rowwise import difference, entries, norms

SAMPLE_ROWS, LEAST_SAMPLE_ROWS, SAMPLE_BYTES = 400, 40, 2**23
BEATEN = 0.5  # the model's error may be this share of a trivial answer's
MOST_COPIES = 0.05  # the share of rows that may also be training rows
ROUND_OFF = 1e-5  # an answer with an error under this share of the mean's is exact
MEAN, NEAREST = "the training mean", "the nearest training row"


class Sample:
    """Keeps some of a split's rows, drawn at random, with the model's answers, as the batches go by."""

    def __init__(self, data: Dataset, split: Split) -> None:
        self._data = data
        count = min(split.solved_rows, SAMPLE_ROWS, max(LEAST_SAMPLE_ROWS, split.rows_within(SAMPLE_BYTES)))
        self._wanted = np.sort(np.random.default_rng(0).choice(split.solved_rows, count, replace=False))
        self._seen = 0
        self._stored: list[Fields] = []
        self._predicted: list[Fields] = []
        self._groups: list[ndarray] = []

    def add(self, stored: Fields, predicted: Fields, groups: ndarray) -> None:
        rows = self._wanted - self._seen
        rows = rows[(rows >= 0) & (rows < len(groups))]
        if len(rows):
            self._stored.append(take(stored, rows))
            self._predicted.append(take(predicted, rows))
            self._groups.append(groups[rows])
        self._seen += len(groups)

    def rows(self) -> tuple[ndarray, Fields, Fields]:
        """Their numbers among the solved rows, all that is stored of them, and the model's answers."""
        self._stored, self._predicted = [concatenate(self._stored)], [concatenate(self._predicted)]
        return self._wanted, self._stored[0], self._predicted[0]

    def checks(self) -> Iterator[Check]:
        data, (_, stored, predicted) = self._data, self.rows()
        groups = np.unique(np.concatenate(self._groups), return_inverse=True)[1]
        inputs = {name: stored[name] for name in data.benchmark.inputs}
        key = str(data.folder.resolve()), data.id, row_keys(inputs.values()).tobytes()
        # Meshes are too large to keep for the next model.
        find = _trivial_answers.__wrapped__ if ragged_names(row_shapes(stored)) else _trivial_answers
        copied, answers = find(_Rows(key, data, inputs))
        if copied is not None:
            yield _copies_check(copied)
        if not isinstance(data.use_case, SupportsTrivialAnswers):
            answers = [*answers, *unchanged(inputs, {name: stored[name] for name in predicted})]
        for words, answer in answers:
            for name in predicted:
                if name in answer:
                    yield from _comparison(words, name, predicted[name], answer[name], stored[name], groups)


@dataclass(frozen=True)
class _Rows:
    key: tuple[str, str, bytes]
    data: Dataset = field(compare=False)
    inputs: Fields = field(compare=False)


@lru_cache(maxsize=3)  # val, test and ood, for the next model that is scored on them
def _trivial_answers(rows: _Rows) -> tuple[float | None, list[tuple[str, Fields]]]:
    """The share of these rows that copy training rows, if there are any, and the answers with words for each."""
    data, copied = rows.data, None
    answers: list[tuple[str, Fields]] = []
    if "train" in data and data["train"].solved_rows:
        found = look_up(data, rows.inputs)
        copied, answers = float(found.is_copy.mean()), [(MEAN, found.mean), (NEAREST, found.nearest)]
    if isinstance(data.use_case, SupportsTrivialAnswers):
        own = data.use_case.trivial_answers(data.system, data.benchmark)
        answers += [(words, answer.predict(copy_fields(rows.inputs))) for words, answer in own.items()]
    return copied, answers


def _copies_check(share: float) -> Check:
    finding = f"{share:.0%} of the rows copy training rows"
    if share <= MOST_COPIES:
        return check("copies", "inputs", Bounded.certain(share), MOST_COPIES, finding)
    return unsettled("copies", "inputs", share, MOST_COPIES, finding, "Score rows that are not in the training split.")


@np.errstate(all="ignore")
def _comparison(
    words: str, name: str, predicted: ndarray, trivial: ndarray, truth: ndarray, groups: ndarray
) -> Iterator[Check]:
    """Compare the rows' mean L2 errors, where the trivial answer has a solution. One that is exact does not apply."""

    def errors(values: ndarray) -> ndarray:
        if isinstance(truth, Ragged) and not isinstance(values, Ragged):  # one value for all nodes
            return norms(truth.with_values(values - truth.values))
        return norms(difference(values, truth, float))

    of_trivial = errors(trivial)
    is_solved = np.isfinite(of_trivial)
    ours, theirs = (np.bincount(groups, np.where(is_solved, one, 0)) for one in (errors(predicted), of_trivial))
    variation = errors(entries(truth).mean(axis=0, dtype=float)).sum()
    round_off = 4 * np.finfo(np.result_type(truth.dtype, np.float32)).eps * norms(truth).sum()
    if variation <= round_off:
        return
    if theirs.sum() <= max(ROUND_OFF * variation, round_off):
        if words == NEAREST and not theirs.any():
            finding = f"every row's {name} is that of its nearest training row, so a lookup would pass too"
            yield unsettled("copies", name, 1.0, MOST_COPIES, finding, "Score rows that differ from the training rows.")
        return
    value = float(ours.sum() / theirs.sum())
    left_out = ratios_left_out(ours, theirs)
    ratio = bounded(value, np.where(np.isfinite(left_out), left_out, value))
    finding = (
        f"its error on {name} is {short_number(100 * value)}% of that of {words}, "
        f"where {BEATEN:.0%} would clearly beat it"
    )
    yield check(TRIVIAL, f"{name}: {words}", ratio, BEATEN, finding)
