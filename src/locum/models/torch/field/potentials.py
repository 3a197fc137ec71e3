"""Solutions of Laplace's equation on a mesh. They tell each node about the whole shape, whatever the mesh's density."""

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from locum.models.torch.field.simplices import Simplices, by_corner
from locum.models.torch.field.walls import Wall

LEAK = 0.1  # in u - Δu / LEAK: it makes every problem solvable, and changes a solution by about 1%
FACTORISED_NODES = {1: 10**7, 2: 200_000, 3: 3000}  # by dimension; a larger problem is solved by iteration
TOLERANCE, MOST_ITERATIONS = 1e-3, 200


class Laplace:
    """Solves -Δu = f, with u given at the nodes that are fixed, and the flux given on the rest of the boundary."""

    def __init__(self, simplices: Simplices, is_fixed: ndarray) -> None:
        self._whole = simplices.stiffness + sparse.diags_array(LEAK * simplices.masses)
        self._is_free = ~is_fixed
        self._matrix = self._whole[self._is_free][:, self._is_free]
        points, most = simplices.points[self._is_free], FACTORISED_NODES[simplices.dimension]
        self._clusters, coarse = None, self._matrix
        if len(points) > most:
            seeds = np.unique(points[np.random.default_rng(0).choice(len(points), most, replace=False)], axis=0)
            self._clusters = by_corner(np.ones(len(points)), KDTree(seeds).query(points, [1])[1], len(seeds))
            coarse = self._clusters.T @ self._matrix @ self._clusters
        self._factors = splu(coarse.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def __call__(self, loads: ndarray, given: ndarray | float = 0.0) -> ndarray:
        """`loads` holds the sources and fluxes, integrated around each node. All arrays are shaped (node, problem)."""
        solution = np.where(self._is_free[:, None], np.zeros(loads.shape), given)
        loads = (loads - self._whole @ solution)[self._is_free]
        solution[self._is_free] = self._factors.solve(loads) if self._clusters is None else self._iterate(loads)
        return solution

    def _iterate(self, residual: ndarray) -> ndarray:
        """Conjugate gradients on all problems at once, preconditioned by the diagonal and by a solve on clusters."""
        clusters, inverse_diagonal = self._clusters, 1 / self._matrix.diagonal()[:, None]
        assert clusters is not None
        solution, direction = np.zeros((2, *residual.shape))
        energies = [np.ones(residual.shape[1])]
        for _ in range(MOST_ITERATIONS):
            guess = residual * inverse_diagonal + clusters @ self._factors.solve(clusters.T @ residual)
            energies.append(np.einsum("np,np->p", residual, guess).clip(1e-300))
            if (energies[-1] <= TOLERANCE**2 * energies[1] + 1e-300).all():
                break
            direction = guess + energies[-1] / energies[-2] * direction
            response = self._matrix @ direction
            step = energies[-1] / np.einsum("np,np->p", direction, response).clip(1e-300)
            solution += step * direction
            residual -= step * response
        return solution


class Potentials:
    """Three problems on one mesh: all walls fixed, only the outer one fixed, and none."""

    def __init__(self, simplices: Simplices, outer: Wall, inner: Wall) -> None:
        self._masses, self._outer, self._inner = simplices.masses[:, None], outer, inner
        is_outer, self._is_inner = outer.node_areas > 0, inner.node_areas > 0
        self._all_fixed = Laplace(simplices, is_outer | self._is_inner)
        self._outer_fixed, self._free = Laplace(simplices, is_outer), Laplace(simplices, np.zeros_like(is_outer))

    def of_shape(self) -> ndarray:
        """Shaped (node, 4 + 4 × space)."""
        outer, inner = self._outer, self._inner
        sides = np.column_stack([outer.node_normals, -outer.node_normals]).clip(0) ** 2 * ~self._is_inner[:, None]
        held = np.column_stack([np.zeros_like(self._masses), self._is_inner, sides])
        sources = np.zeros(held.shape)
        sources[:, :1] = self._masses
        return np.column_stack(
            [
                self._all_fixed(sources, held),  # an even source; then the inner walls, and each side, held at 1
                # An even source, an even flux from the inner walls, and how they turn a flow along each axis
                self._outer_fixed(np.column_stack([self._masses, inner.node_areas, -inner.node_vectors])),
                self._free(self._balanced(-inner.node_vectors)),
            ]
        )

    def of_fields(self, fields: ndarray) -> ndarray:
        """Each channel as a source between fixed walls, as the walls' value, and as a source between free walls."""
        sources, zeros = self._masses * fields, np.zeros(fields.shape)
        between_fixed = self._all_fixed(np.column_stack([sources, zeros]), np.column_stack([zeros, fields]))
        return np.column_stack([between_fixed, self._free(self._balanced(sources))])

    def _balanced(self, loads: ndarray) -> ndarray:
        return loads - self._masses * loads.sum(axis=0) / self._masses.sum()
