"""PCA written directly with numpy. Each function does the untimed setup and returns the call."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
import scipy.sparse

from .case import FIT_OPERATIONS, ROW_STATISTICS, Case
from .generators import Array
from .problem import Problem, RunOutput, TimedCall
from .storage import DTYPES, densify_matrix

BLOCK_LENGTH = 4000  # Rows or columns that "numpy blocked" converts or densifies at a time.


def convert_input(case: Case, x: Array) -> Array:
    """Return `x` in a type and layout that BLAS accepts, with means for any missing entries."""
    dtype = DTYPES[case.compute_dtype]
    x = np.ascontiguousarray(x, dtype) if case.layout == "strided" else x.astype(dtype, copy=False)
    return np.where(np.isnan(x), np.nanmean(x, axis=0), x) if case.imputation == "mean" else x


def prepare_numpy(problem: Problem) -> TimedCall:
    """Form the smaller cross-product matrix and center it afterwards, without copying the data."""
    case, x = problem.case, problem.x
    if case.operation not in FIT_OPERATIONS:
        return _prepare_model_method(problem)
    if case.batch:
        return prepare_numpy_blocked(problem)
    weights = problem.load_array("weights") if case.weighted else None
    weights = None if weights is None else weights.astype(DTYPES[case.compute_dtype])
    return lambda: _fit_matrix(case, convert_input(case, x), weights)


def prepare_numpy_centered(problem: Problem) -> TimedCall:
    """Fit a centered f64 copy, which avoids the cancellation of centering the cross-product."""
    case = problem.case
    weights = problem.load_array("weights") if case.weighted else None

    def fit_model() -> RunOutput:
        x = convert_input(case, problem.x)
        return _fit_matrix(case, x - x.mean(axis=0, dtype=float) * (not case.uncentered), weights)

    return fit_model


def prepare_numpy_blocked(problem: Problem) -> TimedCall:
    """Accumulate the cross-product matrix over blocks, each converted or densified separately."""
    case, dtype = problem.case, DTYPES[problem.case.compute_dtype]
    use_covariance = case.rows >= case.cols or case.interface in ("accumulator", "incremental")
    x, block_length = problem.x if use_covariance else problem.x.T, case.batch or BLOCK_LENGTH

    def iterate_blocks() -> Iterator[Array]:
        for start in range(0, x.shape[0], block_length):
            yield densify_matrix(x[start : start + block_length]).astype(dtype, copy=False)

    def fit_model() -> RunOutput:
        cross_product = np.zeros((x.shape[1], x.shape[1]), dtype)
        column_sums = np.zeros(x.shape[1], dtype)
        ones = np.ones(block_length, dtype)
        for block in iterate_blocks():
            cross_product += block.T @ block
            if use_covariance:
                column_sums += ones[: len(block)] @ block
        if use_covariance:
            return RunOutput(
                *_decompose_scatter_matrix(case, cross_product, column_sums, case.rows)
            )
        eigenvalues, left_vectors = _decompose_gram_matrix(
            case, cross_product, should_center=not case.uncentered
        )
        components = np.hstack([left_vectors @ block.T for block in iterate_blocks()])
        return RunOutput(eigenvalues / (case.rows - 1), _normalize_rows(components))

    return fit_model


def compute_largest_eigenpairs(case: Case, a: Array) -> tuple[Array, Array]:
    """Use syevr if `case.k` is below a fifth of the order of `a`, and syevd otherwise."""
    n, k = len(a), case.k
    if k < n / 5:
        eigenvalues, eigenvectors = scipy.linalg.eigh(
            a.T, subset_by_index=(n - k, n - 1), check_finite=False
        )
    else:
        # numpy has less overhead than scipy, but solves f32 matrices in f64.
        use_numpy = a.dtype == np.float64 or n < 32
        eigenvalues, eigenvectors = (
            np.linalg.eigh(a) if use_numpy else scipy.linalg.eigh(a.T, driver="evd")
        )
    eigenvalues = eigenvalues[::-1]
    if case.fraction:
        k = int(np.searchsorted(np.cumsum(eigenvalues), case.fraction * eigenvalues.sum())) + 1
    return eigenvalues[:k], eigenvectors.T[::-1][:k]


def _fit_matrix(case: Case, x: Array, weights: Array | None) -> RunOutput:
    fit_components = _fit_tall_matrix if case.rows >= case.cols else _fit_wide_matrix
    eigenvalues, components = fit_components(case, x, weights)
    if case.operation == "fit":
        return RunOutput(eigenvalues, components)
    scores = x @ np.ascontiguousarray(components.T)
    scores -= np.ones(case.rows, x.dtype) @ scores / case.rows
    return RunOutput(eigenvalues, components, scores)


def _fit_tall_matrix(case: Case, x: Array, weights: Array | None) -> tuple[Array, Array]:
    sqrt_weights = np.ones(case.rows, x.dtype) if weights is None else np.sqrt(weights)
    total_weight = case.rows if weights is None else weights.sum()
    x = x if weights is None else x * sqrt_weights[:, None]
    return _decompose_scatter_matrix(case, densify_matrix(x.T @ x), sqrt_weights @ x, total_weight)


def _decompose_scatter_matrix(
    case: Case, c: Array, column_sums: Array, total_weight: float
) -> tuple[Array, Array]:
    if not case.uncentered:
        c -= np.outer(column_sums, column_sums / total_weight)
    if case.standardize:
        deviations = np.sqrt(c.diagonal())
        return compute_largest_eigenpairs(case, c / np.outer(deviations, deviations))
    eigenvalues, components = compute_largest_eigenpairs(case, c)
    return eigenvalues / (total_weight - 1), components


def _fit_wide_matrix(case: Case, x: Array, weights: Array | None) -> tuple[Array, Array]:
    total_weight = case.rows
    if weights is not None or case.standardize:
        weights = np.ones(case.rows, x.dtype) if weights is None else weights
        total_weight = weights.sum()
        x = x - weights @ x / total_weight * (not case.uncentered)
        x *= np.sqrt(weights)[:, None]
        if case.standardize:
            x /= np.sqrt(np.einsum("ij,ij->j", x, x) / (total_weight - 1))
    should_center = weights is None and not case.uncentered
    eigenvalues, left_vectors = _decompose_gram_matrix(case, densify_matrix(x @ x.T), should_center)
    return eigenvalues / (total_weight - 1), _normalize_rows(left_vectors @ x)


def _decompose_gram_matrix(
    case: Case, gram_matrix: Array, should_center: bool
) -> tuple[Array, Array]:
    if should_center:
        gram_matrix -= gram_matrix.mean(axis=0)
        gram_matrix -= gram_matrix.mean(axis=1)[:, None]
    eigenvalues, left_vectors = compute_largest_eigenpairs(case, gram_matrix)
    return eigenvalues, np.ascontiguousarray(left_vectors)


def _normalize_rows(vectors: Array) -> Array:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def _prepare_model_method(problem: Problem) -> TimedCall:
    case = problem.case
    operation, dtype = case.operation, DTYPES[case.compute_dtype]
    mean, variances, noise_variance = map(
        problem.load_array, ("mean", "variances", "noise_variance")
    )
    basis = problem.load_array("axes" if operation in ROW_STATISTICS else "basis")
    linear_map, offset = np.ascontiguousarray(basis.T), -(basis @ mean)
    if operation == "inverse_transform":
        linear_map, offset = basis, mean
    use_buffer = operation == "transform_into" and not case.is_sparse
    output_buffer = np.empty((case.rows, case.k), dtype) if use_buffer else None

    def apply_affine_map(x: Array) -> Array:
        y: Array = (
            x @ linear_map if output_buffer is None else np.matmul(x, linear_map, out=output_buffer)
        )
        y += offset
        return y

    def compute_statistic(x: Array) -> Array:
        scores = apply_affine_map(x)
        if operation == "residuals":
            residuals: Array = x - mean
            residuals -= scores @ basis
            return residuals
        squared_scores = np.square(scores, out=scores)
        if operation == "t_squared":
            return np.asarray(squared_scores @ (1 / variances))
        squared_norms = (
            (x * x).sum(axis=1) if scipy.sparse.issparse(x) else np.einsum("ij,ij->i", x, x)
        )
        squared_distances = squared_norms - x @ (2 * mean) + mean @ mean
        if operation == "reconstruction_error":
            return np.asarray(squared_distances - squared_scores @ np.ones_like(variances))
        log_determinant = np.log(2 * np.pi * variances).sum()
        log_determinant += (case.cols - case.k) * np.log(2 * np.pi * noise_variance)
        axis_terms = squared_scores @ (1 / variances - 1 / noise_variance)
        quadratic_form = squared_distances / noise_variance + axis_terms
        return np.asarray(-0.5 * (quadratic_form + log_determinant))

    compute_rows = compute_statistic if operation in ROW_STATISTICS else apply_affine_map
    return lambda: RunOutput(result_rows=compute_rows(problem.x.astype(dtype, copy=False)))
