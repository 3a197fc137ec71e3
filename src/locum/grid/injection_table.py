"""A user's table of injections: one row per time step, and columns that are matched to elements by name."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, unknown
from locum.folders import PathLike
from locum.grid.network import Network
from locum.spreadsheet import numbers, read_table, where

_LABEL = re.compile(
    r"(time|date)?( ?(time|stamp|step))*|hour|t|label|name|scenario|snapshot|index|unnamed.*|column \d+"
)
_TOTAL = re.compile(r"(grand |sub)?(total|sum|mean|average)s?")
_UNIT = re.compile(r"(.*?)[\s_]*[\[(]?(?<![a-z])(mw|kw|mvar|kvar|kv|pu)[\])]?\s*", re.IGNORECASE)
_UNITS = {
    "mw": ("p", 1.0),
    "kw": ("p", 1e-3),
    "mvar": ("q", 1.0),
    "kvar": ("q", 1e-3),
    "kv": ("v", 1.0),
    "pu": ("v", None),
}
# What may stand before or after an element's name, and the inputs that it can mean.
_QUANTITIES = {"p": ("load_p", "prod_p"), "q": ("load_q",), "v": ("prod_v",), "vm": ("prod_v",)}
_QUANTITIES |= {name.replace("_", " "): (name,) for name in ("load_p", "load_q", "prod_p", "prod_v")}
Target = tuple[str, int]  # an input, and an element's column in it


def simplified(name: object) -> str:
    """Letter case and the choice of separator do not tell names apart."""
    return re.sub(r"[\s_:./]+", " ", str(name)).strip().casefold()


def _is_remarks(cells: Any) -> bool:
    """A column with no number in it cannot be a misspelt injection."""
    return not any(re.fullmatch(r"[-+\d.,\seE]+", str(cell)) for cell in cells.dropna())


class InjectionTable:
    """A file or a data frame. An element without a column keeps its base value."""

    def __init__(self, source: PathLike | Any, network: Network) -> None:
        self._network, self._base = network, network.base_inputs()
        self._elements: dict[tuple[str, str], list[int]] = defaultdict(list)
        for names, inputs in (
            (network.loads.names, ("load_p", "load_q")),
            (network.generators.names, ("prod_p", "prod_v")),
        ):
            for column, name in enumerate(map(simplified, names)):
                for quantity in inputs:
                    self._elements[quantity, name].append(column)
        is_frame = hasattr(source, "columns")
        table: Any = source if is_frame else read_table(source, known=lambda header: bool(self._match(header)[0]))
        self._where = "The table" if is_frame else str(source)
        labels = []
        columns: dict[Target, ndarray] = {}
        for position, header in enumerate(table.columns):
            targets, scale = self._match(header)
            if not targets and (
                _LABEL.fullmatch(simplified(header)) or (position == 0 and table[header].dtype.kind not in "fiu")
            ):
                labels.append(table[header].astype(str))
                continue
            if not targets and _is_remarks(table[header]):
                continue
            target = self._only(header, targets, columns)
            columns[target] = self._values(table, header, target, scale)
        if not columns or not len(table):
            raise LocumError(
                f"{self._where} holds no injections. "
                f"Name a column for a load or generator, such as {self._examples()[0]!r}."
            )
        rows = (
            zip(*labels, strict=True)
            if labels
            else ([str(k)] for k in (table.index if is_frame else range(1, len(table) + 1)))
        )
        self.labels = [" ".join(row) for row in rows]
        if _TOTAL.fullmatch(simplified(self.labels[-1])):
            raise LocumError(f"{where(table, table.index[-1])} looks like a total, not a time step. Remove it.")
        self._given = {
            name: (own, np.stack([columns[name, column] for column in own], axis=1))
            for name in self._base
            if (own := [column for quantity, column in columns if quantity == name])
        }

    def inputs(self, steps: ndarray) -> dict[str, ndarray]:
        """For `Grid.solve`."""
        inputs = {}
        for name, (columns, values) in self._given.items():
            inputs[name] = np.tile(self._base[name], (len(steps), 1))
            inputs[name][:, columns] = values[steps]
        return inputs

    def _match(self, header: object) -> tuple[list[Target], float | None]:
        """What a header may mean, and the factor from its unit; none for per unit."""
        readings = [(str(header), None)]
        if with_unit := _UNIT.fullmatch(str(header)):
            readings.append((with_unit[1], _UNITS[with_unit[2].lower()]))  # type: ignore[arg-type]
        for text, unit in readings:
            kind, scale = unit or ("", 1.0)
            words = simplified(text)
            options = [(_QUANTITIES[kind or "p"], words)]
            options += [
                (inputs, words.removeprefix(f"{word} "))
                for word, inputs in _QUANTITIES.items()
                if words.startswith(f"{word} ")
            ]
            options += [
                (inputs, words.removesuffix(f" {word}"))
                for word, inputs in _QUANTITIES.items()
                if words.endswith(f" {word}")
            ]
            for inputs, name in options:
                if targets := [
                    (own, k) for own in inputs if own.endswith(kind) for k in self._elements.get((own, name), ())
                ]:
                    return targets, scale
        return [], 1.0

    def _only(self, header: object, targets: list[Target], taken: dict[Target, ndarray]) -> Target:
        if not targets:
            raise LocumError(
                f"{self._where}: "
                f"{unknown('column', header, self._examples(), '; add _q for reactive load, or _v for a voltage')}"
            )
        if len(targets) > 1:
            raise LocumError(
                f"{self._where}: the column {header!r} fits several elements. Put load_p: or prod_p: "
                "before it, or rename them."
            )
        if targets[0] in taken:
            raise LocumError(f"{self._where}: the column {header!r} sets what an earlier column sets. Remove one.")
        return targets[0]

    def _values(self, table: Any, header: object, target: Target, scale: float | None) -> ndarray:
        values, (name, column) = numbers(table, header), target
        if name != "prod_v":
            return values * (scale or 1.0)
        nominal = self._network.buses.kv[self._network.generators.bus[column]]
        values = values * (scale or nominal)
        for row in np.flatnonzero(abs(values / nominal - 1) > 0.5)[:1]:
            raise LocumError(
                f"{where(table, table.index[row])}: {header!r} asks for {values[row]:g} kV on a {nominal:g} kV bus. "
                "Give kV, or end the header with (pu)."
            )
        return values

    def _examples(self) -> list[str]:
        return [*self._network.loads.names.tolist(), *self._network.generators.names.tolist()]
