"""Reads `.mat` cases in a child process, because a damaged one can crash SciPy's reader outright."""

import subprocess
import sys
from pathlib import Path

from locum.errors import LocumError
from locum.grid.network import Network
from locum.grid.readers.cache import cached_network
from locum.grid.readers.matpower.case import read_case

REFUSED = 3  # the child's exit status, with the message on its standard output


def read_mat(path: Path) -> Network:
    def convert(target: Path) -> None:
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-X",
            "utf8",
            "-c",
            f"from {__name__} import main; main()",
            path,
            target,
        ]
        child = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if child.returncode == REFUSED:
            raise LocumError(child.stdout.strip())
        if child.returncode:
            cause = child.stderr.strip().rpartition("\n")[2] or "it crashes the reader"
            raise LocumError(f"{path} is not a readable MAT-file ({cause}). Save it again with save('-v7', ...).")

    return cached_network(path, convert)


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    try:
        read_case(source).save(target)
    except LocumError as error:
        print(error)
        sys.exit(REFUSED)
