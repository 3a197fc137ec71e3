"""Meshes from the built-in set, or from any file that meshio reads."""

import contextlib
import io
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed, unknown
from locum.tyre.mesh import Mesh
from locum.tyre.mesh_checks import MOST_NODES, checked_mesh

MeshSource = str | PathLike[str] | Mesh
BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "meshes").glob("*.npz"))}
TAGS = {"rim": 1, "contact": 2}
MOST_BYTES = 500 * MOST_NODES
_TAG_ARRAYS = ("gmsh:physical", "medit:ref", "su2:tag", "netgen:index", "CellEntityIds")


def read_mesh(source: MeshSource) -> Mesh:
    """A built-in mesh by name, or a file with boundaries named `rim` and `contact` (or numbered 1 and 2)."""
    if isinstance(source, Mesh):
        return source
    if isinstance(source, str) and source in BUILT_IN:
        with np.load(BUILT_IN[source]) as arrays:
            return from_arrays(arrays)
    path = Path(source).expanduser()
    if not path.is_file():
        raise unknown("mesh", str(source), BUILT_IN, ", or give the path of a mesh file")
    try:
        return _converted(_read_file(path))
    except LocumError as error:
        raise LocumError(f"Mesh {path}: {error}") from None


def to_arrays(mesh: Mesh) -> dict[str, Any]:
    return {name: getattr(mesh, name) for name in Mesh.__dataclass_fields__}


def from_arrays(arrays: Mapping[str, ndarray]) -> Mesh:
    cells, rim, contact = (arrays[name].astype(np.int64) for name in ("cells", "rim_edges", "contact_edges"))
    return Mesh(arrays["points"], cells, rim, contact, int(arrays["file_nodes"]))


def _read_file(path: Path) -> Any:
    import meshio

    if path.stat().st_size > MOST_BYTES:
        raise LocumError(f"the file is over {MOST_BYTES // 10**6} MB. Use a mesh of at most {MOST_NODES:,} nodes.")
    said = io.StringIO()
    try:  # meshio prints its complaint and exits
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(io.StringIO()):
            return meshio.read(path, "gmsh" if path.suffix.lower() == ".msh" else None)
    except (Exception, SystemExit) as error:
        cause = said.getvalue().strip() if isinstance(error, SystemExit) else str(error)
        raise LocumError(
            f"meshio cannot read it ({cause or 'unknown layout'}). Save it as Gmsh .msh, with Mesh.SaveAll = 0."
        ) from None


def _converted(raw: Any) -> Mesh:
    kinds = {block.type for block in raw.cells if block.dim >= 2}
    if kinds not in ({"triangle"}, {"triangle6"}):
        raise LocumError(
            f"it holds {listed(sorted(kinds)) or 'no surface cells'}, but must hold only three-node or only six-node "
            "triangles. In Gmsh, put the surface in a physical group too, or it is not saved."
        )
    triangles = np.concatenate([block.data for block in raw.cells if block.dim == 2]).astype(np.int64)
    return checked_mesh(np.asarray(raw.points, float), triangles, {name: _tagged(raw, name) for name in TAGS})


def _tagged(raw: Any, name: str) -> ndarray:
    """A boundary as the ends of its edges [edge, 2], or as a set of nodes [node]."""
    lines = {index: block.data[:, :2] for index, block in enumerate(raw.cells) if block.type in ("line", "line3")}
    cell_sets, point_sets, groups = (
        {key.strip().lower(): value for key, value in table.items()}
        for table in (raw.cell_sets, raw.point_sets, raw.field_data)
    )
    found = []
    if name in cell_sets:
        chosen = dict(enumerate(cell_sets[name]))
        found = [ends[chosen[index]] for index, ends in lines.items() if chosen.get(index) is not None]
    elif name in point_sets:
        return np.asarray(point_sets[name], np.int64)
    elif tags := next((raw.cell_data[key] for key in _TAG_ARRAYS if key in raw.cell_data), None):
        taken = [groups[other][0] for other in TAGS if other in groups]
        if name in groups or TAGS[name] not in taken:
            number = groups[name][0] if name in groups else TAGS[name]
            found = [ends[np.ravel(tags[index]) == number] for index, ends in lines.items()]
    if not sum(map(len, found)):
        names = sorted(key for key in {*cell_sets, *point_sets, *groups} if not key.startswith("gmsh:"))
        raise LocumError(
            f"it has no {name!r} boundary{f' (its groups are {listed(names)})' if names else ''}. "
            f"Put those edges in a group named {name!r}, or give them the physical tag {TAGS[name]}."
        )
    return np.concatenate(found).astype(np.int64)
