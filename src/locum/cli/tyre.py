"""Commands for tyres."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import locum
from locum.cli.options import Data


def show_tyre(
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="One row as .png, .svg, .pdf or .vtu; several as .gif or .pvd.")],
    model: Annotated[str | None, Option(metavar="NAME", help="Beside the truth: a name or a saved model.")] = None,
    split: Annotated[str, Option(metavar="NAME")] = "test",
    row: Annotated[int, Option(metavar="N", help="The row, or the first of several.")] = 0,
    rows: Annotated[int, Option(metavar="N", help="How many rows a .gif or .pvd holds.")] = 60,
) -> None:
    """Draw or animate a tyre dataset's rows, or export them for ParaView."""
    print(f"Wrote {locum.tyre.show(data, out, model=model, split=split, row=row, rows=rows)}")


COMMANDS: dict[str, Callable[..., None]] = {"show-tyre": show_tyre}
