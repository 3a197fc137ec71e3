"""Tyres on rigid ground: solve them in batches, and benchmark models that stand in for the solvers."""

from typing import TYPE_CHECKING

from locum.lazy import on_first_use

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


# The static wheel does without numba.
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
