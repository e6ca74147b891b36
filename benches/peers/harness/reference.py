"""Reference results, computed in f64 from centered copies of the data."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, svds

from .case import EIGEN_OPERATIONS, MODEL_METHODS, Case
from .generators import Array, generate_rows
from .problem import Problem, select_checked_indices
from .storage import DTYPES, densify_matrix, ensure_cache_entry, ensure_input

# The k requested eigenpairs, with the vectors as rows, and pair k + 1, if any, for the last gap.
Eigenpairs = tuple[Array, Array]
MAX_IMPUTATION_ITERATION_COUNT = 5000


def prepare_problem(case: Case) -> Problem:
    """Generate the input and compute the reference result, unless they are in the cache."""

    def write_reference(directory: Path) -> None:
        problem = Problem(case, input_directory, directory)
        (_write_model if case.operation in MODEL_METHODS else _write_eigenpairs)(problem)

    input_directory = ensure_input(case)
    cache_key = replace(case, solver="auto", leaf_order=None, batch=None, interface="crate")
    directory = ensure_cache_entry(f"reference {cache_key}", write_reference)
    return Problem(case, input_directory, directory)


def _write_eigenpairs(problem: Problem) -> None:
    """Write the eigenpairs, and `min_scale`, the minimum divisor of an eigenvalue's error."""
    case, k, min_scale = problem.case, problem.case.k, 0.0
    if case.distribution == "laplacian":
        eigenvalues, eigenvectors = _solve_grid_laplacian(case)
        # An eigensolver's error is a small multiple of ε‖A‖, and here ‖A‖ < 8.
        min_scale = 10 * 8 * float(np.finfo(DTYPES[case.dtype]).eps) / case.tolerance
    elif case.operation in EIGEN_OPERATIONS:
        a, sign = problem.x.astype(float), -1 if case.operation == "smallest" else 1
        eigenvalues, eigenvectors = _compute_largest_eigenpairs(sign * a, k)
        eigenvalues = sign * eigenvalues
        min_scale = 1e-2 * (eigenvalues[0] if sign > 0 else scipy.linalg.eigvalsh(a)[-1])
    else:
        eigenvalues, eigenvectors = (
            _fit_sparse_matrix(problem) if case.is_sparse else _fit_dense_matrix(problem)
        )
    if case.fraction:
        k = int(np.searchsorted(np.cumsum(eigenvalues), case.fraction * eigenvalues.sum())) + 1
    if case.minka:
        from sklearn.decomposition import PCA

        k = PCA("mle").fit(problem.x.astype(float)).n_components_
    problem.save_arrays(
        values=eigenvalues[: k + 1], vectors=eigenvectors[:k], min_scale=np.array(min_scale)
    )
    if case.operation == "fit_transform":
        checked_rows = densify_matrix(problem.x[select_checked_indices(case.rows)]).astype(float)
        problem.save_arrays(centered_rows=checked_rows - problem.x.astype(float).mean(axis=0))


def _compute_largest_eigenpairs(a: Array, k: int) -> Eigenpairs:
    index_range = (len(a) - k - 1, len(a) - 1) if k < len(a) / 4 else None
    eigenvalues, eigenvectors = scipy.linalg.eigh(
        a, subset_by_index=index_range, driver=None if index_range else "evd"
    )
    return eigenvalues[::-1][: k + 1], eigenvectors.T[::-1][: k + 1]


def _solve_grid_laplacian(case: Case) -> Eigenpairs:
    """The closed form: sums of the path graph's eigenvalues, and products of its eigenvectors."""
    side_length = math.isqrt(case.rows)
    grid_indices = np.arange(1, side_length + 1)
    path_eigenvalues = 4 * np.sin(grid_indices * np.pi / (2 * side_length + 2)) ** 2
    angles = np.outer(grid_indices, grid_indices) * np.pi / (side_length + 1)
    path_eigenvectors = np.sin(angles) * math.sqrt(2 / (side_length + 1))
    eigenvalues = np.add.outer(path_eigenvalues, path_eigenvalues).ravel()
    sort_keys = eigenvalues if case.operation == "smallest" else -eigenvalues
    selected_indices = np.argsort(sort_keys)[: case.k + 1]
    eigenvectors = [
        np.kron(path_eigenvectors[i // side_length], path_eigenvectors[i % side_length])
        for i in selected_indices
    ]
    return eigenvalues[selected_indices], np.array(eigenvectors)


def _fit_dense_matrix(problem: Problem) -> Eigenpairs:
    case, z = problem.case, densify_matrix(problem.x).astype(float)
    weights = np.ones(case.rows)
    if case.weighted:
        weights = np.random.default_rng(0).uniform(0.5, 2, case.rows)
        problem.save_arrays(weights=weights)
    if case.imputation:
        _impute_missing_values(case, z)
    # The second pass removes the rounding error of the first mean.
    for _ in range(0 if case.uncentered else 2):
        z -= weights @ z / weights.sum()
    z *= np.sqrt(weights / (weights.sum() - 1))[:, None]
    if case.standardize:
        deviations = np.linalg.norm(z, axis=0)
        z /= np.where(deviations > 0, deviations, 1)
    return _decompose_cross_product(z, case.k)


def _decompose_cross_product(z: Array, k: int) -> Eigenpairs:
    """The largest eigenpairs of ZᵀZ."""
    is_tall = z.shape[0] > z.shape[1]
    eigenvalues, eigenvectors = _compute_largest_eigenpairs(z.T @ z if is_tall else z @ z.T, k)
    # Forming the product squares the condition number, so small variances require the SVD.
    if eigenvalues[-1] > 1e-5 * eigenvalues[0]:
        axes = eigenvectors if is_tall else eigenvectors @ z / np.sqrt(eigenvalues)[:, None]
        return eigenvalues, axes
    _, singular_values, eigenvectors = np.linalg.svd(z, full_matrices=False)
    return singular_values[: k + 1] ** 2, eigenvectors


def _impute_missing_values(case: Case, x: Array) -> None:
    """Replace each NaN in `x` by its column mean, then optionally run regularized iterative PCA.

    At the fixed point each missing entry is its conditional mean under probabilistic PCA.
    """
    is_missing = np.isnan(x)
    np.copyto(x, np.nanmean(x, axis=0), where=is_missing)
    if case.imputation == "mean":
        return
    for _ in range(MAX_IMPUTATION_ITERATION_COUNT):
        mean = x.mean(axis=0)
        z = (x - mean) / math.sqrt(case.rows - 1)
        variances, axes = (array[: case.k] for array in _decompose_cross_product(z, case.k))
        noise_variance = (np.vdot(z, z) - variances.sum()) / (case.min_dimension - case.k)
        prediction = mean + ((x - mean) @ axes.T * (1 - noise_variance / variances)) @ axes
        max_change = abs(prediction - x)[is_missing].max()
        np.copyto(x, prediction, where=is_missing)
        tolerance = 1e-10 * math.sqrt(variances[-1])
        if max_change <= tolerance:
            return
    raise RuntimeError(
        f"imputation of case '{case}' did not converge in {MAX_IMPUTATION_ITERATION_COUNT} "
        f"iterations: max_change is {max_change:.1e}, expected at most {tolerance:.1e}"
    )


def _fit_sparse_matrix(problem: Problem) -> Eigenpairs:
    case, x = problem.case, problem.x.astype(float)
    is_within_dense_limits = case.rows * case.cols <= 2e8 and case.min_dimension <= 2000
    if is_within_dense_limits or case.k > case.min_dimension / 4:
        return _fit_dense_matrix(problem)
    mean = x.mean(axis=0) * (not case.uncentered)
    centered_operator = LinearOperator(
        x.shape,
        matvec=lambda v: x @ v.ravel() - mean @ v.ravel(),
        rmatvec=lambda u: x.T @ u.ravel() - mean * u.sum(),
    )
    _, singular_values, right_vectors = svds(centered_operator, case.k + 1, tol=0, rng=0)
    return singular_values[::-1] ** 2 / (case.rows - 1), right_vectors[::-1]


def _write_model(problem: Problem) -> None:
    """Fit the model that all implementations apply, and evaluate the operation's definition."""
    case, k = problem.case, problem.case.k
    # The libraries define the noise variance identically only for tall data.
    training_row_count = 2 * k + 20 + (case.cols if case.operation == "log_likelihood" else 0)
    training_case = replace(case, distribution="harmonic") if case.is_sparse else case
    training_data = generate_rows(training_case, training_row_count, seed=2)
    training_data = densify_matrix(training_data).astype(float)
    mean = training_data.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(training_data - mean, full_matrices=False)
    spectrum, axes = singular_values**2 / (training_row_count - 1), axes[:k]
    axes *= np.sign(axes[np.arange(k), abs(axes).argmax(axis=1)])[:, None]
    variances, noise_variance = spectrum[:k], spectrum[k:].sum() / max(case.cols - k, 1)
    whitening_exponent = 0.5 * case.whiten * (1 if case.operation == "inverse_transform" else -1)
    basis = axes * variances[:, None] ** whitening_exponent
    x = densify_matrix(problem.x[select_checked_indices(case.rows)]).astype(float)
    match case.operation:
        case "inverse_transform":
            expected_rows = x @ basis + mean
        case "t_squared":
            expected_rows = (((x - mean) @ axes.T) ** 2 / variances).sum(axis=1)
        case "residuals" | "reconstruction_error":
            residuals = x - mean - (x - mean) @ axes.T @ axes
            expected_rows = (
                residuals if case.operation == "residuals" else (residuals**2).sum(axis=1)
            )
        case "log_likelihood":
            from scipy.stats import multivariate_normal

            covariance = axes.T * (variances - noise_variance) @ axes
            covariance += noise_variance * np.eye(case.cols)
            expected_rows = np.atleast_1d(multivariate_normal(mean, covariance).logpdf(x))
        case _:
            expected_rows = (x - mean) @ basis.T
    problem.save_arrays(rows=expected_rows, training_data=training_data)
    model_arrays = {"axes": axes, "basis": basis, "mean": mean, "variances": variances}
    model_arrays["noise_variance"] = noise_variance
    dtype = DTYPES[case.compute_dtype]
    problem.save_arrays(**{name: np.array(array, dtype) for name, array in model_arrays.items()})
