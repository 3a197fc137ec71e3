"""Recover a network's equations from meters on some of its nodes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from locum.identify.methods import METHODS

if TYPE_CHECKING:
    from locum.identify.example import example_feeder
    from locum.identify.result import Identification
    from locum.identify.run import identify
    from locum.identify.storage import load
    from locum.identify.study.run import run_study
    from locum.identify.what_if import WhatIf

__all__ = ["METHODS", "Identification", "WhatIf", "example_feeder", "identify", "load", "run_study"]
_HOMES = {
    "Identification": "result",
    "WhatIf": "what_if",
    "example_feeder": "example",
    "identify": "run",
    "load": "storage",
    "run_study": "study.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
