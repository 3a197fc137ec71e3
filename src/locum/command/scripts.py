"""Digests of the files that a command names, so that editing one is noticed."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from locum._support.reuse.checksums import checksum
from locum.command.templates import files_under

# In quotes, where it may hold spaces, or bare. The interpreter after #! is the system's, and no input.
_ABSOLUTE = re.compile(r"""["'](/[^"'\n]+)["']|(?<![\w/.*!@})~-])(?<!#! )(/[^\s"',;()<>]+)""")
_NO_INPUTS = ("/dev/", "/proc/", "/sys/")


def digest(content: Any) -> str:
    """Of bytes, or of plain data."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def digests_of(path: Path) -> dict[Path, str]:
    """Of a file, or a folder's files. A Python script counts by its meaning, with its imports from beside it."""
    if path.suffix != ".py":
        return {file: digest([name, checksum([file])]) for name, file in files_under(path).items()}
    digests: dict[Path, str] = {}
    waiting, folder = [path.resolve()], path.resolve().parent
    while waiting:
        if (file := waiting.pop()) in digests:
            continue
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):  # it may be for a solver's own, older Python
            digests[file] = checksum([file])
            continue
        digests[file] = digest(_meaning(tree))
        waiting += _imported(tree, file, folder)
    return dict(sorted(digests.items()))


def files_named_in(text: str) -> list[str]:
    """The files that a deck or an argument names by an absolute path, as in `*INCLUDE, INPUT=/data/steel.inp`."""
    names = {quoted or bare for quoted, bare in _ABSOLUTE.findall(text)} if "/" in text else set()
    names = {name for name in names if not name.startswith(_NO_INPUTS) and not name.endswith(".log")}
    return sorted(filter(os.path.isfile, names))  # unlike `Path.is_file`, it takes any text


def _meaning(tree: ast.Module) -> str:
    """The source without its comments, docstrings and layout."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return ast.unparse(tree)


def _imported(tree: ast.Module, file: Path, folder: Path) -> Iterator[Path]:
    """The files within `folder` that a module imports, by a short name or by that of a package around the folder."""
    for node in ast.walk(tree):
        roots = [folder, *folder.parents]
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            roots = list(file.parents[node.level - 1 : node.level]) if node.level else roots
        else:
            continue
        for parts in (module.strip(".").split(".") for module in modules):
            for stem in (root.joinpath(*parts[:end]) for root in roots for end in range(1, len(parts) + 1)):
                for found in stem.with_name(f"{stem.name}.py"), stem / "__init__.py":
                    if found.is_relative_to(folder) and found.is_file():
                        yield found
