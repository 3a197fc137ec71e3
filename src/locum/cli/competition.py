"""Commands for your own models and for other people's."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import locum
from locum.cli.options import Changes, Data, Out, Rows, settings

Seconds = Annotated[float, Option(metavar="S", help="A submission's time, training included.")]
Memory = Annotated[float, Option(metavar="GB", help="A submission's memory.")]


def starter(
    file: Annotated[Path, Argument(help="A new file.")] = Path("model.py"),
    meshes: Annotated[bool, Option("--meshes", help="For rows that each have a mesh.")] = False,
) -> None:
    """Write a small working model to start from."""
    path = locum.write_starter(file, meshes=meshes)
    print(f"Model: {path}\nEdit it, and then give it to `locum check` or `locum score`.")


def check(
    model: Annotated[str, Argument(help="file.py:Class, or a stored .onnx or .keras model.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="A dataset; else a few rows are generated.")] = None,
    benchmark: Annotated[str, Option(metavar="NAME", help="Whose rows are generated.")] = "grid14-remedial",
    changes: Changes = None,
) -> None:
    """Check in seconds that a model keeps the contract."""
    for finding in locum.check_model(model, data, benchmark=benchmark, settings=settings(changes)):
        print(f"{finding}.")


def compete(
    submissions: Annotated[list[Path], Argument(help="Zips, folders or .py files.")],
    data: Data,
    out: Out,
    seconds: Seconds = 1800,
    memory_gb: Memory = 8,
    trusted: Annotated[bool, Option("--trusted", help="Use no sandbox: their code runs with your rights.")] = False,
) -> None:
    """Run submissions, each in a sandbox, and rank them."""
    _print_leaderboard(locum.compete(submissions, data, out, seconds=seconds, memory_gb=memory_gb, trusted=trusted))


def leaderboard(
    scorecards: Annotated[Path, Argument(help="A folder of scorecards, or that of a run or competition.")], out: Out
) -> None:
    """Rank scorecards on a sortable page, and as JSON and CSV."""
    _print_leaderboard(locum.write_leaderboard(scorecards, out))


def codabench(
    benchmarks: Annotated[list[str], Argument(help="Built-in names, TOML files, or the folders of datasets.")],
    out: Out,
    title: Annotated[str, Option(metavar="TEXT", help="Of the competition.")] = "Surrogates for physical simulators",
    image: Annotated[
        str, Option(metavar="NAME", help="Where you will push the Docker image.")
    ] = "locum-competition:latest",
    rows: Rows = None,
    seconds: Seconds = 360,
    memory_gb: Memory = 8,
) -> None:
    """Build a competition bundle for Codabench."""
    bundle = locum.write_bundle(
        benchmarks, out, title=title, image=image, rows=rows, seconds=seconds, memory_gb=memory_gb
    )
    print(f"Bundle: {bundle}\nBuild and push {bundle.with_name('docker')} as {image}, and then upload the bundle.")


def _print_leaderboard(page: Path) -> None:
    import json

    for board in json.loads(page.with_name("leaderboard.json").read_bytes())["boards"]:
        print(f"{board['benchmark']}, data {board['data']}")
        for entry in board["entries"]:
            if entry["rank"] is None:
                rank, result = "", entry["reason"]
            else:
                rank = f"={entry['rank']}" if entry["tied"] else entry["rank"]
                result = f"{entry['score']:.1f} ({entry['score_low']:.1f} to {entry['score_high']:.1f})"
            line = f"  {entry['given']:8} {rank:>4}  {entry['name']}: {result}"
            print("".join(letter if letter.isprintable() else " " for letter in line))  # no terminal codes of theirs
        if not all(entry.get("sandboxed", True) for entry in board["entries"]):
            print("  Outside a sandbox, what a model is given is declared and not checked.")
    print(f"Leaderboard: {page}")


COMMANDS: dict[str, Callable[..., None]] = {
    "starter": starter,
    "check": check,
    "compete": compete,
    "leaderboard": leaderboard,
    "codabench": codabench,
}
