"""The outages that a study tries. Elements are numbered lines first, then generators."""

import csv
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, unknown
from locum.folders import PathLike
from locum.grid.injection_table import simplified
from locum.grid.network import Network
from locum.settings import read_text
from locum.spreadsheet import read_table

BASE_CASE, MOST_OUTAGES = "base case", 64
_JOINERS = re.compile(r"[+,;\t]")
_LABEL_HEADER = re.compile(r"(contingency|case)?( ?(name|id|label|description|comment))?")
_ELEMENT_HEADER = re.compile(r"(line|branch|branche|element|outage|generator|gen|contingencie)s?( name)? ?\d*")
Listed = PathLike | Iterable[str | Sequence[str]]


class Contingencies:
    """The base case, any listed cases, every single outage, and every pair; pairs are computed, never stored."""

    def __init__(self, network: Network, listed: Listed | None, single: bool, pairs: bool, generators: bool) -> None:
        self._lines = len(network.lines.names)
        self.names = [*network.lines.names.tolist(), *network.generators.names.tolist()]
        self._in_service = np.concatenate([network.lines.closed, network.generators.running])
        self._candidates = np.flatnonzero(self._in_service[: None if generators else self._lines])
        cases = [(BASE_CASE, []), *([] if listed is None else self._resolve(listed))]
        self._labels = [label for label, _ in cases]
        self._listed = np.full((len(cases), max(2, *(len(own) for _, own in cases))), -1)
        for row, (_, own) in zip(self._listed, cases, strict=True):
            row[: len(own)] = own
        self._singles = len(self._candidates) * single
        self.count = len(cases) + self._singles + math.comb(len(self._candidates), 2) * pairs

    def elements(self, cases: ndarray) -> ndarray:
        """(cases, most outages), padded with -1."""
        elements = np.full((len(cases), self._listed.shape[1]), -1)
        single, pair = cases - len(self._listed), cases - len(self._listed) - self._singles
        is_listed, is_single, is_pair = single < 0, (single >= 0) & (pair < 0), pair >= 0
        elements[is_listed] = self._listed[cases[is_listed]]
        elements[is_single, 0] = self._candidates[single[is_single]]
        second = ((1 + np.sqrt(1 + 8 * pair[is_pair])) // 2).astype(
            int
        )  # pair number k is second (second - 1) / 2 + first
        elements[is_pair, 0] = self._candidates[pair[is_pair] - second * (second - 1) // 2]
        elements[is_pair, 1] = self._candidates[second]
        return elements

    def inputs(self, cases: ndarray) -> dict[str, ndarray]:
        """For `Grid.solve`."""
        elements, inputs = self.elements(cases), {}
        row, place = np.nonzero(elements >= 0)
        for name, first, stop in ("line_status", 0, self._lines), ("gen_status", self._lines, len(self.names)):
            element = elements[row, place]
            if (own := (element >= first) & (element < stop)).any():
                inputs[name] = np.tile(self._in_service[first:stop], (len(cases), 1))
                inputs[name][row[own], element[own] - first] = False
        return inputs

    def labels(self, cases: ndarray) -> list[str]:
        return [
            self._labels[case] if case < len(self._labels) else " + ".join(self.names[k] for k in own if k >= 0)
            for case, own in zip(cases.tolist(), self.elements(cases).tolist(), strict=True)
        ]

    def _resolve(self, listed: Listed) -> list[tuple[str, list[int]]]:
        exact: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            for key in {name, simplified(name), re.sub(r"^(\d+)-(\d+)$", r"\2-\1 reversed", name)}:
                exact.setdefault(key, []).append(number)

        def find(name: str, where: str) -> list[int]:
            found = exact.get(name) or exact.get(simplified(name)) or exact.get(f"{name} reversed")
            if not found and _JOINERS.search(name):
                return [number for part in _JOINERS.split(name) if part.strip() for number in find(part.strip(), where)]
            if not found:
                raise LocumError(f"{where}{unknown('line or generator', name, self.names)}")
            if len(found) > 1:
                raise LocumError(f"{where}{name!r} names several elements. Rename them in the grid.")
            return found

        if isinstance(listed, str | os.PathLike):
            entries = _read_list(Path(listed), lambda cell: simplified(cell) in exact)
        else:
            entries = [("", "", [case] if isinstance(case, str) else list(case)) for case in listed]
        cases = []
        for where, label, names in entries:
            own = list(dict.fromkeys(number for name in names for number in find(str(name), where)))
            if len(own) > MOST_OUTAGES:
                raise LocumError(
                    f"{where}One case has {len(own)} outages, over the limit of {MOST_OUTAGES}. Give one case a row."
                )
            cases.append((label or " + ".join(self.names[k] for k in own), own))
        return cases


def _read_list(path: Path, is_name: Callable[[str], bool]) -> list[tuple[str, str, list[str]]]:
    """Each row's place, label and names. Rows may differ in length, and a header is optional."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".parquet"):
        table = read_table(path, text=True)
        rows = [("header", list(table.columns)), *zip(table.index, table.fillna("").to_numpy().tolist(), strict=True)]
        rows = [
            (number, [re.sub(r"^(Unnamed: ?|column )\d+$", "", str(cell)).strip() for cell in cells])
            for number, cells in rows
        ]
    else:
        lines = ["" if re.match(r"#|sep=", line.strip()) else line for line in read_text(path).splitlines()]
        reader = csv.reader(lines, delimiter=max(",;\t", key="".join(lines).count), skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise LocumError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error
    rows = [(number, cells) for number, cells in rows if any(cells)]
    label, outages = None, None  # the places of their columns, where a header tells them from the others
    for k, (_, cells) in enumerate(rows[:10]):
        words = [simplified(cell) for cell in cells]
        places = [place for place, word in enumerate(words) if _ELEMENT_HEADER.fullmatch(word)]
        if (places or all(map(_LABEL_HEADER.fullmatch, words))) and not any(map(is_name, cells)):
            rows = rows[k + 1 :]
            if places and len(places) < sum(map(bool, words)):
                label = next(
                    (place for place, word in enumerate(words) if word and _LABEL_HEADER.fullmatch(word)), None
                )
                outages = [*places, *range(len(words), len(words) + MOST_OUTAGES)]
            break
    entries = []
    for number, cells in rows:
        names = [cell for place, cell in enumerate(cells) if cell and (outages is None or place in outages)]
        if not names:
            raise LocumError(f"{path}, line {number} names no line or generator. Complete it, or remove it.")
        entries.append(
            (f"{path}, line {number}: ", cells[label] if label is not None and label < len(cells) else "", names)
        )
    if not entries:
        raise LocumError(
            f"{path} lists no contingency. Give one a row, as the names of the lines or generators that are out."
        )
    return entries
