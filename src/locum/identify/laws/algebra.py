"""Second moments and small pieces of linear algebra that the estimators share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy import ndarray


def adjoint(matrix: ndarray) -> ndarray:
    return matrix.conj().T


def stacked(values: ndarray) -> ndarray:
    """Complex rows as real ones: the real parts, then the imaginary."""
    return np.hstack([values.real, values.imag]) if np.iscomplexobj(values) else values


def unstacked(values: ndarray) -> ndarray:
    real, imaginary = np.split(values, 2, axis=1)
    return real + 1j * imaginary


@dataclass(frozen=True)
class Moments:
    rows: int
    mean: ndarray
    gram: ndarray  # Σ v·vᴴ over the centred rows v

    @classmethod
    def of(cls, blocks: Iterable[ndarray]) -> "Moments":
        """Take the moments in one pass. Rows are first shifted near their mean, so that an offset costs no digits."""
        rows = 0
        for block in blocks:
            if not rows:
                shift, total = block.mean(axis=0), np.zeros(block.shape[1], block.dtype)
                gram = np.zeros((len(total), len(total)), block.dtype, order="F")
                add = scipy.linalg.blas.zherk if np.iscomplexobj(block) else scipy.linalg.blas.dsyrk
            block = block - shift
            gram = add(1.0, block.T, beta=1.0, c=gram, overwrite_c=True)
            rows, total = rows + len(block), total + block.sum(axis=0)
        gram = add(-1.0 / rows, total[:, None], beta=1.0, c=gram, overwrite_c=True)
        return cls(rows, shift + total / rows, _mirrored(gram))


def _mirrored(upper: ndarray) -> ndarray:
    """Fills the lower triangle in place, a strip at a time."""
    for start in range(0, len(upper), 256):
        strip = slice(start, start + 256)
        upper[start + 256 :, strip] = adjoint(upper[strip, start + 256 :])
        upper[strip, strip] = np.triu(upper[strip, strip]) + adjoint(np.triu(upper[strip, strip], 1))
    return upper


def inverse(matrix: ndarray) -> ndarray:
    """Invert a Hermitian matrix that is positive definite, or would be but for rounding."""
    if not len(matrix):
        return matrix
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal().real, 1e-300))
    factorise, invert = scipy.linalg.get_lapack_funcs(("potrf", "potri"), (matrix,))
    for ridge in 10.0 ** np.arange(-14, 12, 2):
        scaled = np.multiply(matrix, scale, order="F")
        scaled *= scale[:, None]
        np.fill_diagonal(scaled, 1 + ridge)
        factor, failed = factorise(scaled, overwrite_a=True, clean=False)
        if not failed:
            break
    result = _mirrored(invert(factor, overwrite_c=True)[0])
    result *= scale
    result *= scale[:, None]
    return result


def whitener(covariance: ndarray) -> ndarray:
    """The matrix that gives vectors of this covariance the identity for theirs."""
    factor = np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal()))
    return scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False)


def correlation(covariance: ndarray) -> ndarray:
    """Scale a matrix to a unit diagonal. A precision matrix gives the partial correlations, up to sign."""
    deviation = np.sqrt(np.maximum(covariance.diagonal().real, 1e-300))
    return covariance / deviation / deviation[:, None]


def persistence(series: ndarray) -> ndarray:
    """Each column's correlation with its previous row."""
    centred = series - series.mean(axis=0)
    power = np.einsum("ij,ij->j", centred, centred.conj()).real
    return np.einsum("ij,ij->j", centred[1:], centred[:-1].conj()).real / np.maximum(power, 1e-300)


def serial_inflation(regressors: ndarray, residuals: ndarray) -> float:
    """How much a slope's variance grows when both its regressor and its residual persist from row to row."""
    rho = float(
        np.clip(np.prod([np.quantile(persistence(s), 0.8).clip(0) for s in (regressors, residuals)]), 0, 0.9999)
    )
    return (1 + rho) / (1 - rho) if rho > 0.01 else 1.0


def eliminate(values: ndarray, covariance: ndarray, level: float | ndarray, may_go: Callable[[int], bool]) -> ndarray:
    """Sets the weakest parameter to zero until all Wald scores pass `level`. Returns which survive.

    `may_go` is asked once for each parameter that falls short, and one that it allows goes at once.
    Only the diagonal is kept up to date; a column is rebuilt from earlier ones when it is needed.
    """
    values, variance = values.copy(), covariance.diagonal().real.copy()
    kept, open_ = np.ones(len(values), bool), np.ones(len(values), bool)
    columns, gone = np.empty_like(covariance, order="C"), 0
    while open_.any():
        score = np.where(open_, abs(values / level) ** 2 / np.maximum(variance, 1e-300), np.inf)
        k = int(score.argmin())
        if score[k] > 1:
            break
        open_[k] = False
        if may_go(k):
            column = covariance[:, k] - columns[:gone, k].conj() @ columns[:gone]
            pivot = max(column[k].real, 1e-15 * covariance[k, k].real)
            values -= column * (values[k] / pivot)
            columns[gone] = column / np.sqrt(pivot)
            variance -= abs(columns[gone]) ** 2
            kept[k], gone = False, gone + 1
    return kept


def laplacian(buses: int, ends: ndarray, weights: ndarray) -> ndarray:
    matrix = np.zeros((buses, buses), weights.dtype)
    a, b = ends.T
    np.add.at(matrix, (np.r_[a, b, a, b], np.r_[a, b, b, a]), np.r_[weights, weights, -weights, -weights])
    return matrix


def kron_reduced(matrix: ndarray, kept: ndarray) -> ndarray:
    """The network as the kept nodes see it, when nothing is injected at the others."""
    rest = np.setdiff1d(np.arange(len(matrix)), kept)
    through = np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[np.ix_(rest, kept)])
    return matrix[np.ix_(kept, kept)] - matrix[np.ix_(kept, rest)] @ through


def ntve(estimate: ndarray, truth: ndarray) -> float:
    """Normalised total vector error, in percent."""
    return float(100 * np.linalg.norm(estimate - truth) / np.linalg.norm(truth))
