"""Tyres on rigid ground: solve them in batches, and benchmark models that stand in for the solvers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from locum.tyre.mesh import Mesh
    from locum.tyre.mesh_files import read_mesh
    from locum.tyre.pictures.inline import Picture
    from locum.tyre.pictures.showing import show
    from locum.tyre.rolling.wheel import RollingWheel
    from locum.tyre.solution import Solution, Status
    from locum.tyre.static import StaticWheel

__all__ = ["Mesh", "Picture", "RollingWheel", "Solution", "StaticWheel", "Status", "read_mesh", "show"]
_HOMES = {
    "Mesh": "mesh",
    "Picture": "pictures.inline",
    "RollingWheel": "rolling.wheel",
    "Solution": "solution",
    "StaticWheel": "static",
    "Status": "solution",
    "read_mesh": "mesh_files",
    "show": "pictures.showing",
}


def __getattr__(name: str) -> Any:
    """Each name loads only what it needs: the static wheel does without numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
