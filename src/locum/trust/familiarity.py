"""How far a row lies from the training rows, from a summary of them that holds no row.

A switch is an input with a few whole values, such as a line's status. An input whose rows differ in size is known by
its outline. Any other input is a number.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from locum.contracts import Fields
from locum.fields import batch_slices, count_rows, row_shapes, row_slices, take, width
from locum.ragged import Ragged
from locum.trust import shapes
from locum.trust.gaps import find_gaps, gap_depths
from locum.trust.outlines import departures, fit_outlines
from locum.trust.rowwise import entries
from locum.trust.scans import as_matrix, count_pairs, look_up_pairs, scale_to_range

MOST_POSITIONS = 8  # of a switch
CONSTANT_RANGE = 1e-4  # the half range of a column that never varied, as a share of its value: room for rounding
MOST_AXES, PLACING_AXES = 64, 12  # principal axes that are measured along, and that place a row
MOST_MARKS = 256
SAMPLED_ROWS, SAMPLED_NUMBERS = 4096, 2**22
NARROWEST_AXIS = 1e-3  # in half ranges
OUTLINED_ROWS = 512
FAR = "the inputs lie far from those of training"


class Standing(NamedTuple):
    """Where some rows stand. Each entry has one value a row."""

    place: list[ndarray]  # matrices that tell one kind of row from another
    distances: dict[str, ndarray]  # which grow as a row departs from training
    counts: dict[str, ndarray]  # likewise, in whole numbers
    is_new_combination: ndarray  # of switches


class Familiarity:
    def __init__(self, arrays: Mapping[str, ndarray], numbers: list[str], switches: list[str]) -> None:
        self.arrays, self.numbers, self.switches = dict(arrays), numbers, switches

    @classmethod
    def of(cls, inputs: Fields) -> "Familiarity":
        """Summarise the training rows, which are read a batch at a time."""
        even = {name: values for name, values in inputs.items() if not isinstance(values, Ragged)}
        summary = cls._of_even_rows(even) if even else cls({}, [], [])
        if len(even) < len(inputs):
            sample = take(inputs, slice(None, None, count_rows(inputs) // OUTLINED_ROWS + 1))
            parameters = summary._scaled(sample)[0]
            summary.arrays |= fit_outlines(sample, parameters) | shapes.fit_shapes(sample, parameters)
        return summary

    @classmethod
    def _of_even_rows(cls, inputs: Fields) -> "Familiarity":
        sample = take(inputs, _spaced(inputs))
        low, high = extremes(inputs)
        switches = [name for name in inputs if _is_switch(sample[name].dtype, low[name], high[name])]
        summary = cls({}, [name for name in inputs if name not in switches], switches)
        for name in summary.numbers:
            middle = (low[name] + high[name]) / 2
            least = CONSTANT_RANGE * np.where(middle == 0, abs(high[name]).max() or 1e-12, abs(middle))
            is_constant = high[name] - low[name] <= 4 * np.finfo(np.float32).eps * abs(middle)
            half_range = np.where(is_constant, least, (high[name] - low[name]) / 2)
            dtype = np.result_type(sample[name], np.float32)
            summary.arrays |= {f"middle.{name}": middle.astype(dtype), f"half_range.{name}": half_range.astype(dtype)}
        if summary.numbers:
            scaled = summary._scaled(sample)[0]
            summary._find_axes(scaled.astype(float))
            summary.arrays |= find_gaps(scaled, [len(low[name]) for name in summary.numbers])
        if switches:
            summary._count_departures(inputs, sample)
        return summary

    @property
    def is_sweep(self) -> bool:
        """Whether the rows lie along one line, as when a single input varies."""
        return np.count_nonzero(self.arrays.get("deviations", np.empty(0)) > np.float32(NARROWEST_AXIS)) == 1

    def _find_axes(self, scaled: ndarray) -> None:
        centre = scaled.mean(axis=0)
        _, lengths, axes = np.linalg.svd(scaled - centre, full_matrices=False)
        deviations = (lengths[:MOST_AXES] / np.sqrt(len(scaled))).clip(NARROWEST_AXIS)
        found = {"centre": centre, "axes": axes[:MOST_AXES].T / deviations, "deviations": deviations}
        self.arrays |= {name: np.ascontiguousarray(values, np.float32) for name, values in found.items()}

    def _count_departures(self, inputs: Fields, sample: Fields) -> None:
        positions = self._positions(sample)
        values = np.unique(positions)
        usual = values[np.argmax([(positions == value).sum(axis=0) for value in values], axis=0)]
        pairs = 16 * len(usual) ** 2
        counts = np.zeros(min(2**22, 1 << pairs.bit_length()), np.uint16)
        for rows in row_slices(count_rows(inputs), len(usual)):
            count_pairs(self._positions(take(inputs, rows)), usual, counts)
        widths = [sample[name][0].size for name in self.switches]
        # A switch marks one column if it is below its usual position, and the next if above. Those that are never
        # marked in the sample are left to the neighbouring switch.
        is_below, is_above = (positions < usual).any(axis=0), (positions > usual).any(axis=0)
        marked = (np.cumsum(is_below.astype(int) + is_above) - is_above - 1).clip(0) % MOST_MARKS
        self.arrays |= {"usual": usual, "counts": counts, "marked": marked.astype(np.uint32)}
        self.arrays["variable"] = np.arange(len(widths), dtype=np.uint32).repeat(widths)

    def _scaled(self, inputs: Fields) -> tuple[ndarray, dict[str, ndarray]]:
        """The numbers side by side, with the training range as -1 to 1; and how far beyond it each variable lies."""
        middles = [self.arrays[f"middle.{name}"] for name in self.numbers]
        scaled, beyond, first = np.empty((count_rows(inputs), sum(map(len, middles))), np.float32), {}, 0
        for name, middle in zip(self.numbers, middles, strict=True):
            values = as_matrix(np.ascontiguousarray(inputs[name], middle.dtype))
            beyond[name] = scale_to_range(values, middle, self.arrays[f"half_range.{name}"], scaled, first)
            first += len(middle)
        return scaled, beyond

    def _positions(self, inputs: Fields) -> ndarray:
        columns = [as_matrix(inputs[name]) for name in self.switches]
        return np.concatenate([_as_bytes(values) for values in columns], axis=1)

    def standing(self, inputs: Fields) -> Standing:
        rows, arrays = count_rows(inputs), self.arrays
        place, is_new = [], np.zeros(rows, bool)
        counts: dict[str, ndarray] = {}
        scaled, beyond = self._scaled(inputs)
        distances = {beyond_range(name): values for name, values in beyond.items()}
        distances |= departures(arrays, inputs, scaled) | shapes.departures(arrays, inputs, scaled)
        if self.numbers:
            counts = gap_depths(arrays, scaled)
            scaled -= arrays["centre"]
            along = scaled @ arrays["axes"]
            place.append(along[:, :PLACING_AXES])
            distances[FAR] = np.sqrt(np.einsum("ij,ij->i", along, along))
            if along.shape[1] < scaled.shape[1]:
                explained = np.square(along) @ np.square(arrays["deviations"])
                rest = np.einsum("ij,ij->i", scaled, scaled) - explained
                distances["the inputs vary in a new way"] = np.sqrt(rest.clip(NARROWEST_AXIS**2))
        if self.switches:
            marks = np.zeros((rows, arrays["marked"].max() + 2), np.float32)
            tables = (arrays[name] for name in ("usual", "counts", "variable", "marked"))
            changed, rarest = look_up_pairs(self._positions(inputs), *tables, marks)
            place += [marks, (1 / np.sqrt(1 + rarest)).T, np.log1p(rarest).T]
            changes = {f"{name} has too many changes": changed[k] for k, name in enumerate(self.switches)}
            counts = changes | {"a switch is in a new position": (rarest[0] == 0).astype(np.float32)} | counts
            is_new = rarest[1] == 0
        return Standing(place, distances, counts, is_new)


def beyond_range(name: str) -> str:
    return f"{name} lies beyond its range"


def _spaced(inputs: Fields) -> slice:
    columns = width(row_shapes(take(inputs, slice(1))))
    return slice(None, None, count_rows(inputs) // min(SAMPLED_ROWS, max(64, SAMPLED_NUMBERS // columns)) + 1)


def extremes(inputs: Fields) -> tuple[Fields, Fields]:
    """The lowest and the highest value in each column, which in rows of different sizes is a channel."""
    low, high = {}, {}
    for name, values in inputs.items():
        parts = (entries(values[rows]) for rows in batch_slices({name: values}))
        batches = (as_matrix(part) for part in parts if len(part))
        ends = np.array([(batch.min(axis=0), batch.max(axis=0)) for batch in batches], float)
        low[name], high[name] = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    return low, high


def _is_switch(dtype: np.dtype, low: ndarray, high: ndarray) -> bool:
    return dtype.kind in "biu" and low.min() > -128 and high.max() < 128 and (high - low).max() < MOST_POSITIONS


def _as_bytes(values: ndarray) -> ndarray:
    """As int8. A value that this cannot hold becomes -128, which no training row has."""
    if values.dtype in (np.bool_, np.int8):
        return values.view(np.int8)
    return np.where((abs(values) < 128) & (values == values.round()), values, -128).astype(np.int8)
