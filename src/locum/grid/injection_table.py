"""A user's table of injections: one row per time step, and columns that are matched to elements by name."""

import re
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, unknown
from locum.folders import PathLike
from locum.grid.dispatch import following
from locum.grid.injection_headers import UNITS, Headers, Meaning, Target
from locum.grid.network import Network
from locum.grid.readers.names import simplified
from locum.spreadsheet import is_number, numbers, read_table, where

_LABEL = re.compile(
    r"((time|date|stamp|step|year|month|day|hour|minute|period|scenario|snapshot|utc|of|id) ?)+"
    r"|t|label|name|index( level \d)?"
)
_NAMELESS = re.compile(r"(unnamed|column) \d+")
_ELEMENT = re.compile(r"(element|load|generator|gen|unit)( name| id)?|name")
_TOTAL = re.compile(r"(grand |sub)?(total|sum|mean|average)s?( load| generation)?( [mk](w|var))?")


class InjectionTable:
    """A file or a data frame. An element without a column keeps its base value.

    But if the table has loads and no generation, that follows them: a lone slack could not take up a season's change.
    """

    def __init__(self, source: PathLike | Any, network: Network) -> None:
        self._network, self._base, self._headers = network, network.base_inputs(), Headers(network)
        is_frame = hasattr(source, "columns")
        table: Any = _flat(source) if is_frame else read_table(source, known=self._knows)
        self._where = table.attrs.get("source", "The table")
        if not any(self._headers.meaning(header).targets for header in table.columns):
            table = self._widened(table)
        meanings, label_columns = self._sort_columns(table)
        if meanings:
            table = _without_footnotes(table, list(meanings))
        if not meanings or not len(table):
            raise LocumError(
                f"{self._where} holds no injections. "
                f"Name a column for a load or generator, such as {self._headers.names[0]!r}."
            )
        self._check_title(simplified(table.attrs.get("title", "")), list(meanings.values()))
        labels = _labels(table, label_columns)
        self.labels = labels or [str(k) for k in (table.index if is_frame else range(1, len(table) + 1))]
        columns = {meaning.targets[0]: numbers(table, header) for header, meaning in meanings.items()}
        _refuse_totals(table, labels, list(columns.values()))
        for header, ((target,), unit) in meanings.items():
            columns[target] = self._in_our_unit(table, header, target, columns[target], unit)
        self._given = {
            name: (own, np.stack([columns.pop((name, column)) for column in own], axis=1))
            for name in self._base
            if (own := [column for quantity, column in columns if quantity == name])
        }

    @property
    def generation_follows(self) -> bool:
        generators = self._network.generators
        can_follow = generators.running & generators.regulates & ~generators.is_slack & (generators.p_mw > 0)
        return "load_p" in self._given and "prod_p" not in self._given and bool(can_follow.any())

    def inputs(self, steps: ndarray) -> dict[str, ndarray]:
        """For `Grid.solve`."""
        inputs = {}
        for name, (columns, values) in self._given.items():
            inputs[name] = np.tile(self._base[name], (len(steps), 1))
            inputs[name][:, columns] = values[steps]
        return inputs | ({"prod_p": following(self._network, inputs["load_p"])} if self.generation_follows else {})

    def _knows(self, header: str) -> bool:
        return bool(self._headers.meaning(header).targets or _ELEMENT.fullmatch(simplified(header)))

    def _widened(self, table: Any) -> Any:
        """From one row for each element and time step, if the table has a column of elements."""
        element = next((header for header in table.columns if _ELEMENT.fullmatch(simplified(header))), None)
        if element is None or not len(table):
            return table
        names, first = table[element].astype(str), table[element].iloc[0]
        if not self._headers.meaning(first).targets:
            raise LocumError(f"{where(table, table.index[0])}: {unknown('element', first, self._headers.names)}")
        times = [header for header in table.columns if header != element and _LABEL.fullmatch(simplified(header))]
        others = [h for h in table.columns if h not in (element, *times) and not _is_remarks(table[h])]
        for header in others:
            if not any(self._headers.meaning(f"{name} {header}").targets for name in names.unique()):
                raise LocumError(
                    f"{self._where} has a row for each element, so its columns must be p, q or v, and {header!r} is "
                    "none. If its columns are time steps, transpose the table."
                )
        steps = _labels(table, times) or ["1"] * len(table)
        long = table[[]].assign(step=steps, element=names)
        for label in table.index[long.duplicated()][:1]:
            raise LocumError(f"{where(table, label)}: {names[label]!r} comes twice in one time step. Give each a time.")
        values = {str(header): numbers(table, header, gaps=True) for header in others}
        wide = long.assign(**values).pivot(index="step", columns="element").reindex(list(dict.fromkeys(steps)))
        wide = wide.dropna(axis=1, how="all")
        wide.columns = [f"{name} {header}" for header, name in wide.columns]
        wide.attrs = table.attrs
        return wide.assign(step=wide.index).rename_axis("time step")

    def _sort_columns(self, table: Any) -> tuple[dict[Any, Meaning], list[Any]]:
        """Those that set an injection, and those that label the step. Totals and remarks are passed over."""
        meanings: dict[Any, Meaning] = {}
        labels: list[Any] = []
        taken: set[Target] = set()
        for position, header in enumerate(table.columns):
            words, meaning = simplified(header), self._headers.meaning(header)
            if len(meaning.targets) > 1:
                raise LocumError(
                    f"{self._where}: the column {header!r} fits several elements. "
                    "Put load_p: or prod_p: before it, or rename them."
                )
            if taken.intersection(meaning.targets):
                raise LocumError(f"{self._where}: the column {header!r} sets what an earlier column sets. Remove one.")
            if meaning.targets:
                meanings[header] = meaning
                taken.update(meaning.targets)
            elif (
                _LABEL.fullmatch(words)
                or (not (meanings or labels) and _NAMELESS.fullmatch(words))
                or (position == 0 and _counts_or_names(words, table[header]))
            ):
                labels.append(header)
            elif not (_TOTAL.fullmatch(words) or _is_remarks(table[header])):
                otherwise = "; add _q for reactive load, or _v for a voltage"
                raise LocumError(f"{self._where}: {unknown('column', header, self._headers.names, otherwise)}")
        return meanings, labels

    def _check_title(self, title: str, meanings: list[Meaning]) -> None:
        """A unit or quantity that stands only above the header would be lost."""
        bare = {meaning.targets[0][0] for meaning in meanings if not meaning.unit} - {"prod_v"}
        in_kilo = re.search(r"\bk(w|var)\b", title) and not re.search(r"\bm(w|var)\b", title)
        is_reactive = re.search(r"\b(reactive|[mk]var|q)\b", title) and not re.search(r"\b(active|[mk]w|p)\b", title)
        if (in_kilo and bare) or (is_reactive and bare == {"load_p"}):
            raise LocumError(
                f"{self._where}: the lines above the header speak of {'kW or kVAr' if in_kilo else 'reactive power'}, "
                f"but a bare name means MW. Add the unit to each name, as in '{self._headers.names[0]} (kVAr)'."
            )

    def _in_our_unit(self, table: Any, header: object, target: Target, values: ndarray, unit: str) -> ndarray:
        (name, column), size = target, UNITS[unit][1] if unit else 1.0
        if name != "prod_v":
            return values if size == 1 else values * (size or 1.0)
        nominal = self._network.buses.kv[self._network.generators.bus[column]]
        values = values * (size or nominal)
        for row in np.flatnonzero(abs(values / nominal - 1) > 0.5)[:1]:
            raise LocumError(
                f"{where(table, table.index[row])}: {header!r} asks for {values[row]:g} kV on a {nominal:g} kV bus. "
                "Give kV, or end the header with (pu)."
            )
        return values


def _flat(frame: Any) -> Any:
    """Columns such as ("load_p", "load_8") get one name."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([" ".join(map(str, names)) for names in frame.columns], axis=1)
    for name in frame.columns[frame.columns.duplicated()][:1]:
        raise LocumError(f"The table has several columns named {name!r}. Rename or remove one.")
    return frame


def _labels(table: Any, headers: list[Any]) -> list[str]:
    columns = (table[header].astype(str).mask(table[header].isna(), "") for header in headers)
    return [" ".join(filter(None, row)) for row in zip(*columns, strict=True)]


def _counts_or_names(header: str, cells: Any) -> bool:
    """As a first column of steps does, in whatever language it is headed."""
    if cells.dtype.kind not in "fiu":
        return True
    return header.isalpha() and len(cells) > 2 and cells.iloc[0] in (0, 1) and bool((np.diff(cells) == 1).all())


def _is_remarks(cells: Any) -> bool:
    """A column with no number in it cannot be a misspelt injection."""
    return not any(is_number(re.sub(r"(?i)([mk]?(w|var|v)|pu|%)$", "", str(cell))) for cell in cells.dropna())


def _without_footnotes(table: Any, headers: list[Any]) -> Any:
    """Rows at the end that set nothing, such as the name of the source; and pandas' row for the name of its index."""
    if len(table) and _LABEL.fullmatch(simplified(table.iat[0, 0])) and table[headers].iloc[0].isna().all():
        table = table.iloc[1:]
    if len(table) and table[headers[0]].iloc[-1:].hasnans:
        return table.iloc[: 1 + np.flatnonzero(table[headers].notna().any(axis=1)).max(initial=-1)]
    return table


def _refuse_totals(table: Any, labels: list[str], columns: list[ndarray]) -> None:
    """By their label; or the last row, if it has none and is the sum of the others."""
    totals = [row for row, label in enumerate(labels) if len(label) < 30 and _TOTAL.fullmatch(simplified(label))]
    is_labelled, varied = labels and labels[-1], [values for values in columns if values.any()]
    if len(table) > 3 and len(varied) > 1 and not is_labelled:
        totals += [-1] * all(np.isclose(values[-1], values[:-1].sum(), rtol=1e-3) for values in varied)
    for row in totals[:1]:
        raise LocumError(f"{where(table, table.index[row])} looks like a total, not a time step. Remove it.")
