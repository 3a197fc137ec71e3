"""The command line: parse, call, print. Commands import what they need when they run."""

import atexit
import gc
import io
import signal
import sys
import warnings
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any

import typer

import locum
from locum.cli.jobs import ByJob
from locum.errors import LocumError, LocumWarning

app = typer.Typer(
    cls=ByJob, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        print(locum.__version__)
        raise typer.Exit


@app.callback()
def _locum(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find out whether a learned model can stand in for a physical simulator."""


for _module in iter_modules(__path__):
    for _name, _command in getattr(import_module(f"{__name__}.{_module.name}"), "COMMANDS", {}).items():
        app.command(_name)(_command)


def _print_notes_plainly() -> None:
    """Our warnings are for the user, who needs no file name or line of code with them."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, LocumWarning):
            print(f"Note: {message}", file=sys.stderr)
        else:
            show_others(message, category, *where, **more)

    warnings.showwarning = show


def main() -> None:
    _print_notes_plainly()
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    # Libraries leave some 400,000 objects that live as long as we do, and scanning them took a quarter of a short run.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # tidy up, as after Ctrl-C
    try:
        app()
    except LocumError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f" {error.filename}:" if error.filename else ""
        sys.exit(f"Error:{where} {error.strerror or error}. Mend that, and run the same command again.")
    except MemoryError:
        sys.exit("Error: out of memory. Ask for fewer rows or a smaller model.")
    except Exception as error:
        from locum.models.user.loading import blame

        if (fault := blame(error)) is None:
            raise
        sys.exit(f"Error in your model: {fault}")
