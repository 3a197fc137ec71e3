"""From a user's triangles and tags to a `Mesh` that the solvers can trust."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from locum.errors import LocumError
from locum.tyre.elements import SIDES, determinant
from locum.tyre.mesh import Mesh

MOST_NODES = 500_000
MOST_BOUNDARY_EDGES = 5_000


def checked_mesh(points: ndarray, triangles: ndarray, boundaries: Mapping[str, ndarray]) -> Mesh:
    """`boundaries` gives `rim` and `contact`, each as the ends of its edges [edge, 2] or as a set of nodes."""
    file_nodes = len(points)
    points = _plane(points)
    if triangles.min() < 0 or triangles.max() >= file_nodes:
        raise LocumError("a triangle names a node that the file does not hold. Export the mesh again.")
    # Gmsh repeats a triangle for each group that it is in.
    triangles = triangles[np.sort(np.unique(np.sort(triangles[:, :3]), axis=0, return_index=True)[1])]
    if triangles.shape[1] == 3:
        points, triangles = _with_midpoints(points, triangles)
    if len(points) > MOST_NODES:
        raise LocumError(f"it has {len(points):,} nodes as six-node triangles. Coarsen it to {MOST_NODES:,} or fewer.")
    spans = points[triangles[:, 1:3]] - points[triangles[:, :1]]
    clockwise = determinant(spans.transpose(1, 2, 0)) < 0
    cells = np.where(clockwise[:, None], triangles[:, [0, 2, 1, 5, 4, 3]], triangles)
    sides = cells[:, SIDES].reshape(-1, 3)
    _, first, sharing = np.unique(_keys(sides), return_index=True, return_counts=True)
    outline = sides[first[sharing == 1]]
    rim, contact = (_edges(outline, boundaries[name], name) for name in ("rim", "contact"))
    mesh = Mesh(points, cells, rim, contact, file_nodes)
    _check_cells(mesh)
    _check_wheel(mesh)
    return mesh


def _plane(points: ndarray) -> ndarray:
    if not np.isfinite(points).all():
        raise LocumError("a node's coordinates are not finite. Export the mesh again.")
    if points.shape[1] == 3 and np.ptp(points[:, 2]) > 1e-9 * np.ptp(points, axis=0).max():
        raise LocumError("its nodes differ in z. Draw the tyre in the x-y plane.")
    return np.ascontiguousarray(points[:, :2])


def _keys(edges: ndarray) -> ndarray:
    """One number for each edge, whichever way it runs."""
    return edges[:, :2].min(1) << 32 | edges[:, :2].max(1)


def _with_midpoints(points: ndarray, triangles: ndarray) -> tuple[ndarray, ndarray]:
    sides = triangles[:, SIDES[:, :2]].reshape(-1, 2)
    _, first, index = np.unique(_keys(sides), return_index=True, return_inverse=True)
    return np.vstack([points, points[sides[first]].mean(1)]), np.hstack([triangles, len(points) + index.reshape(-1, 3)])


def _edges(outline: ndarray, tagged: ndarray, name: str) -> ndarray:
    if tagged.ndim == 1:
        edges = outline[np.isin(outline[:, :2], tagged).all(1)]
    else:
        edges = outline[np.isin(_keys(outline), _keys(tagged))]
    if not len(edges) or (tagged.ndim == 2 and len(edges) < len(np.unique(_keys(tagged)))):
        raise LocumError(
            f"the {name!r} boundary has edges that are not on the triangles' outline. Tag only the outline."
        )
    if len(edges) > MOST_BOUNDARY_EDGES:
        raise LocumError(f"the {name!r} boundary has {len(edges):,} edges. Coarsen it to {MOST_BOUNDARY_EDGES:,}.")
    return edges


def _place(point: ndarray) -> str:
    return f"({point[0]:.6g}, {point[1]:.6g})"


def _check_cells(mesh: Mesh) -> None:
    corners = mesh.points[mesh.cells[:, :3]]
    flat = mesh.weights.min(1) <= 1e-12 * np.ptp(corners, axis=1).max(1) ** 2
    if flat.any():
        raise LocumError(f"the triangle at {_place(corners[flat][0].mean(0))} is flat or folded. Mesh it again.")
    # Triangles that share a side share its middle node; a shared corner alone would be a hinge.
    middles = mesh.cells[:, 3:]
    links = sparse.coo_array(
        (np.ones(middles.size), (middles.ravel(), np.roll(middles, 1, 1).ravel())), (len(mesh.points),) * 2
    )
    piece = connected_components(links, directed=False)[1]
    loose = piece[middles[:, 0]] != piece[mesh.rim_edges[0, 2]]
    if loose.any():
        raise LocumError(
            f"the triangle at {_place(corners[loose][0].mean(0))} is not joined to the rest. Merge duplicate nodes."
        )


def _check_wheel(mesh: Mesh) -> None:
    rim = mesh.rim
    is_loop = (np.bincount(rim.edge_vertices.ravel()) == 2).all()
    if not is_loop or np.ptp(abs(mesh.arms[rim.vertices])) > 0.1 * mesh.hub.radius:
        raise LocumError("the 'rim' boundary is not one whole circle. Tag all of the inner outline, and nothing else.")
    if abs(mesh.arms[mesh.contact.vertices]).min() <= abs(mesh.arms[rim.vertices]).max():
        raise LocumError("the 'contact' boundary must lie outside the 'rim' boundary. Are their tags swapped?")
    lowest = mesh.points[mesh.used, 1].min()
    if lowest < mesh.ground - 0.01 * mesh.radius:
        raise LocumError(f"it reaches y = {lowest:.6g}, under the ground. Stand it on y = 0, or centre it on y = 0.")
    if mesh.points[mesh.contact.nodes, 1].min() > lowest + 0.01 * mesh.radius:
        raise LocumError(
            "the 'contact' boundary leaves out the bottom of the tyre. Tag the edges that face the ground."
        )
