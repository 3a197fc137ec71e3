"""Put a design's values in place of `@name@`, in files and in a command's arguments.

Solvers' own files use `$`, `#` and braces, and OpenFOAM even `${{ }}`, but hardly ever two `@` around a word.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from locum.command.parameters import Design, Value
from locum.command.settings import NAME
from locum.errors import LocumError

PLACEHOLDER = re.compile(rf"@@({NAME}(?::\d+)?)@@|@({NAME})(?::([^@\s]+))?@")  # @@name@@ stands for @name@ itself
LONGEST_NUMBER = 20  # CalculiX reads no more characters
LARGEST_TEMPLATE_BYTES = 2**30
# Left by editors and file managers, or by locum in a case that was copied to serve as the templates.
_LITTER = re.compile(r"\.git|__pycache__|\.DS_Store|Thumbs\.db|\.ipynb_checkpoints|.*~|\..*\.sw.|locum-(run|read)\..*")


class Placeholder(NamedTuple):
    name: str
    width: int | None
    where: str


class Template(NamedTuple):
    """A file that every case starts with. Latin-1 maps bytes to letters one to one, so any encoding survives."""

    content: bytes
    is_executable: bool

    @property
    def text(self) -> str:
        """Nothing, for a binary file."""
        return "" if b"\0" in self.content else self.content.decode("latin-1")


def files_under(path: Path) -> dict[str, Path]:
    """The files of a folder by their paths within it, through any links; or a lone file by its name."""
    if not path.is_dir():
        return {path.name: path}
    found: dict[str, Path] = {}
    for entry in sorted(path.iterdir()):
        if not _LITTER.fullmatch(entry.name):
            prefix = f"{entry.name}/" if entry.is_dir() else ""
            found |= {prefix + name: file for name, file in files_under(entry).items()}
    return found


def folders_under(path: Path) -> list[Path]:
    """By their paths within a folder. A solver may expect an empty one for its results."""
    found = []
    for entry in path.iterdir() if path.is_dir() else ():
        if entry.is_dir() and not _LITTER.fullmatch(entry.name):
            found += [entry.name / inner for inner in folders_under(entry)] + [Path(entry.name)]
    return found


def read_templates(path: Path) -> dict[str, Template]:
    """They are read once, so that an edit while the runs go on cannot change some of them."""
    if not path.exists():
        raise LocumError(f"There is no folder of templates {path}. Its path is relative to the TOML file.")
    files = files_under(path)
    if sum(file.stat().st_size for file in files.values()) > LARGEST_TEMPLATE_BYTES:
        raise LocumError(
            f"{path} holds over {LARGEST_TEMPLATE_BYTES >> 30} GB, which every case would copy. "
            "Move large files out of it, and give them to the command as @here@/NAME."
        )
    return {name: Template(file.read_bytes(), bool(file.stat().st_mode & 0o100)) for name, file in files.items()}


def write_templates(templates: dict[str, Template], design: Design, folder: Path) -> None:
    in_bytes = {name: v.encode().decode("latin-1") if isinstance(v, str) else v for name, v in design.items()}
    for name, template in templates.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(filled(template.text, in_bytes).encode("latin-1") or template.content)
        if template.is_executable:
            path.chmod(path.stat().st_mode | 0o100)


def placeholders(text: str, where: str) -> Iterator[Placeholder]:
    for found in PLACEHOLDER.finditer(text):
        _, name, width = found.groups()
        if width and not (width.isdecimal() and 0 < int(width) < 100):
            raise LocumError(f"In {where}, {found[0]} has no width. Write @{name}@, or @{name}:8@ to fill 8 columns.")
        if name:
            yield Placeholder(name, int(width) if width else None, where)


def filled(text: str, design: Design) -> str:
    def replacement(found: re.Match[str]) -> str:
        literal, name, width = found.groups()
        return f"@{literal}@" if literal else written(design[name], int(width) if width else None)

    return PLACEHOLDER.sub(replacement, text)


def written(value: Value, width: int | None = None) -> str:
    """A value as text, which fills `width` columns exactly if that is given."""
    text = _decimal(value, width or LONGEST_NUMBER) if isinstance(value, float) else str(value)
    if width and len(text) > width:
        raise LocumError(f"{value} does not fit in {width} columns. Widen its placeholder.")
    return text.ljust(width or 0) if isinstance(value, str) else text.rjust(width or 0)


def _decimal(value: float, most: int) -> str:
    """The closest spelling within `most` characters. It has a point, without which Fortran may scale the number."""
    for digits in range(17, 0, -1):
        plain = np.format_float_positional(value, digits, fractional=False, trim="0")
        spellings = [plain, np.format_float_scientific(value, digits - 1, trim="0", exp_digits=1)]
        spellings += [re.sub(r"\.0(?=e|$)", ".", spelling).replace("+", "") for spelling in spellings]
        for spelling in spellings:
            if len(spelling) <= most:
                return spelling
    return plain
