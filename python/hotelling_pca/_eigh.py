"""The symmetric eigenproblem."""

import operator
from collections.abc import Sequence
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from hotelling_pca import _core
from hotelling_pca._validation import FLOAT32, FLOAT64, FloatArray


@overload
def eigh(
    a: ArrayLike,
    eigvals_only: Literal[False] = False,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    *,
    n_jobs: int | None = None,
) -> tuple[FloatArray, FloatArray]: ...
@overload
def eigh(
    a: ArrayLike,
    eigvals_only: Literal[True],
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    *,
    n_jobs: int | None = None,
) -> FloatArray: ...
def eigh(
    a: ArrayLike,
    eigvals_only: bool = False,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    *,
    n_jobs: int | None = None,
) -> FloatArray | tuple[FloatArray, FloatArray]:
    """Compute eigenvalues and eigenvectors of a real symmetric matrix, as ``scipy.linalg.eigh``.

    Parameters
    ----------
    a : array-like of shape (n, n)
        The matrix. Both triangles are read, and must agree up to rounding error.
    eigvals_only : bool, default=False
        Whether to omit the eigenvectors.
    subset_by_index : (int, int), default=None
        The first and last index of the eigenvalues to compute, in ascending order from 0.
    subset_by_value : (float, float), default=None
        The interval (low, high] of the eigenvalues to compute.
    n_jobs : int or None, default=None
        The maximum number of threads, as for `PCA`.

    Returns
    -------
    w : ndarray of shape (m,)
        The eigenvalues in ascending order: float32 if `a` is, otherwise float64.
    v : ndarray of shape (n, m)
        The orthonormal eigenvectors as columns, unless `eigvals_only`.

    Examples
    --------
    >>> from hotelling_pca import eigh
    >>> eigh([[2, 1], [1, 2]], eigvals_only=True).round(12)
    array([1., 3.])
    """
    matrix = np.asarray(a)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a has shape {matrix.shape}, expected a square matrix.")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"a has dtype {matrix.dtype}, expected a real dtype.")
    if matrix.dtype != FLOAT32:
        matrix = matrix.astype(FLOAT64, copy=False)
    if subset_by_index is not None and subset_by_value is not None:
        raise ValueError(
            "Only one of subset_by_index and subset_by_value can be given, "
            f"got {subset_by_index} and {subset_by_value}."
        )
    index_range, value_interval = None, None
    if subset_by_index is not None:
        first_index, last_index = map(operator.index, subset_by_index)
        index_range = (first_index, last_index)
        if not 0 <= first_index <= last_index < len(matrix):
            raise ValueError(
                f"subset_by_index is {index_range}, expected 0 <= first <= last < {len(matrix)}."
            )
    if subset_by_value is not None:
        low, high = map(float, subset_by_value)
        value_interval = (low, high)
        if not low < high:
            raise ValueError(f"subset_by_value is {value_interval}, expected low < high.")
    eigenvalues, eigenvectors = _core.compute_eigenpairs(
        matrix, not eigvals_only, index_range, value_interval, n_jobs
    )
    return eigenvalues[0] if eigenvectors is None else (eigenvalues[0], eigenvectors.T)
