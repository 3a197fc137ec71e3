"""A user's list of contingencies, as the numbers of the elements that are out: lines first, then generators."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from locum.errors import LocumError, unknown
from locum.folders import PathLike
from locum.grid.network import Network
from locum.grid.readers.names import simplified
from locum.spreadsheet import read_rows

BASE_CASE, MOST_OUTAGES = "base case", 64
HEADER_ROWS = 20  # a header must be among them
Listed = PathLike | Iterable[str | Sequence[str]]

_JOINERS = re.compile(r"[+,;\t&]")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{2,4}( 00:00:00)?|\d+[-. ]+[^\W\d]{3,4}\.?|[A-Z][a-z]{2}[- ]\d+")
_ROLES = {
    "outage": r"(line|branch|branche|element|outage|generator|gen|transformer|contingencie)s?( name| id| out)? ?\d*",
    "name": r"contingency|((contingency|case) ?)?(name|id|label)",
    "description": r"case|description",
    "result": r"(worst|monitored) .*",
    "from": r"from( ?bus)?( number)?|f ?bus",
    "to": r"to( ?bus)?( number)?|t ?bus",
    "circuit": r"(circuit|ckt)( id)?",
}


class Entry(NamedTuple):
    where: str
    label: str
    names: list[str]


class Elements:
    """Finds a line or generator by its name, and a line also by its buses in either order: `7-4`, or `7-4#2`."""

    def __init__(self, network: Network) -> None:
        self.names = [*network.lines.names.tolist(), *network.generators.names.tolist()]
        self._exact, self._simple = defaultdict(list), defaultdict(list)
        for number, name in enumerate(self.names):
            self._exact[name].append(number)
            self._simple[_spelling(name)].append(number)
        ids = network.outline()["bus_ids"]
        self._between: dict[frozenset[str], list[int]] = defaultdict(list)
        for number, ends in enumerate(zip(network.lines.origin.tolist(), network.lines.end.tolist(), strict=True)):
            self._between[frozenset(ids[bus] for bus in ends)].append(number)

    def between(self, buses: Iterable[str]) -> list[int]:
        return self._between.get(frozenset(buses), [])

    def matching(self, name: str) -> list[int]:
        spelling = _spelling(name)
        if found := self._exact.get(name) or self._simple.get(spelling):
            return found
        if not (ends := re.fullmatch(r"(?:line |branch )?(\d+)-(\d+)(?:#([1-9]\d*))?", spelling)):
            return []
        return self.between(ends.group(1, 2))[int(ends[3] or 1) - 1 :][:1]

    def find(self, name: str, where: str) -> list[int]:
        """The one element of this name, or those that it joins with a comma or a plus."""
        found = self.matching(name)
        if not found and _JOINERS.search(name):
            return [k for part in _JOINERS.split(name) if part.strip() for k in self.find(part.strip(), where)]
        if not found and _DATE.fullmatch(name):
            raise LocumError(
                f"{where}{name!r} is a date: a spreadsheet makes one of a name such as 6-8. "
                "Type it as 'line 6-8', or give the columns 'from' and 'to'."
            )
        if not found:
            raise LocumError(f"{where}{unknown('line or generator', name, self.names)}")
        if len(found) > 1:
            raise LocumError(f"{where}{name!r} names several elements. Rename them in the grid.")
        return found


def listed_cases(listed: Listed, network: Network) -> list[tuple[str, list[int]]]:
    """Each case's label and elements. The base case is always solved, so it is left out."""
    elements, cases = Elements(network), []
    if isinstance(listed, str | os.PathLike):
        entries = _entries(listed, elements)
    else:
        entries = [Entry("", "", [case] if isinstance(case, str) else list(map(str, case))) for case in listed]
    for where, label, names in entries:
        if names == [BASE_CASE]:
            continue
        own = sorted({number for name in names for number in elements.find(name, where)})
        if len(own) > MOST_OUTAGES:
            raise LocumError(
                f"{where}One case has {len(own)} outages, over the limit of {MOST_OUTAGES}. Give one case a row."
            )
        cases.append((label or " + ".join(elements.names[k] for k in own), own))
    return cases


def _spelling(name: str) -> str:
    return re.sub(" ?# ?", "#", simplified(name.removeprefix("'")))


def _role(cell: str) -> str | None:
    words = simplified(cell)
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words)), None)


def _entries(path: PathLike, elements: Elements) -> list[Entry]:
    """Rows may differ in length, and a header is optional. Rows of one name are one case."""
    rows = read_rows(path, known=lambda cell: _role(cell) or elements.matching(cell))
    rows = [(number, [cell.strip() for cell in cells]) for number, cells in rows if not re.match("#.", cells[0])]
    below, roles = _header([cells for _, cells in rows[:HEADER_ROWS]], elements)
    entries: dict[object, Entry] = {}
    for number, cells in rows[below:]:
        where = f"{path}, line {number}: "
        held: dict[str | None, list[str]] = defaultdict(list)
        for place, cell in enumerate(cells):
            held[roles.get(place, "outage")] += [cell] * bool(cell)
        for cell in held[None]:
            if not cell.isdecimal() and elements.matching(cell):
                raise LocumError(
                    f"{where}{cell!r} is in a column that is not read. Call the column 'outage', or remove it."
                )
        names, ends = held["outage"], held["from"] + held["to"]
        if ends and not any(set(elements.between(ends)).intersection(elements.matching(name)) for name in names):
            names.append("#".join(["-".join(ends), *held["circuit"]]))
        if not names:
            raise LocumError(f"{where}no line or generator is named. Complete the row, or remove it.")
        label = next(iter(held["name"] + held["description"]), "")
        entries.setdefault(label if held["name"] else number, Entry(where, label, [])).names.extend(names)
    if not entries:
        raise LocumError(
            f"{path} lists no contingency. Give one a row, as the names of the lines or generators that are out."
        )
    return list(entries.values())


def _header(rows: list[list[str]], elements: Elements) -> tuple[int, dict[int, str | None]]:
    """Where the cases begin, and what each named column holds. It is the fullest one above the first element."""
    first = next((k for k, cells in enumerate(rows) if any(map(elements.matching, cells))), len(rows))
    found = [{place: _role(cell) for place, cell in enumerate(cells) if cell} for cells in rows[:first]]
    counts = [sum(map(bool, roles.values())) for roles in found]
    if not any(counts):
        return 0, {}
    at = max(range(first), key=lambda k: (counts[k], k))
    roles = found[at]
    if not {"outage", "from"} & set(roles.values()):  # as in `contingency,status`, or else `name,first,second`
        labels = [place for place, role in roles.items() if role in ("name", "description")]
        is_named = any(elements.matching(cell) for cells in rows for place, cell in enumerate(cells) if place in labels)
        roles |= dict.fromkeys(labels if is_named or len(roles) == len(labels) else roles.keys() - labels, "outage")
    return at + 1, roles
