"""Selects the peers of a case. A peer is omitted if it lacks an option or is slow at that size.

The expected fastest peer is listed first, because its time sets the timeout of the others.
"""

import shutil
from importlib.util import find_spec
from typing import Any

from .case import (
    EIGEN_OPERATIONS,
    FIT_OPERATIONS,
    MODEL_METHODS,
    ROW_STATISTICS,
    STORAGE_TYPES,
    Case,
)

RUST_PEERS = ("faer", "faer 1 thread", "nalgebra", "nalgebra row-major", "linfa")
R_PEERS = ("pcaMethods ppca", "pcaMethods svdImpute")
HAS_ONEDAL = bool(find_spec("onedal"))  # It is distributed only for x86-64.
HAS_R = bool(shutil.which("Rscript"))

# These peers compute a different estimator, so they are validated only to this tolerance.
APPROXIMATE_PEERS = ("scikit-learn IncrementalPCA", "statsmodels fill-em", *R_PEERS)
APPROXIMATION_TOLERANCE = 0.2


def list_peers(case: Case) -> list[str]:
    """List the peers that support `case`."""
    if case.interface == "command":
        return ["polars", "pandas"] if case.layout == "csv" else ["numpy.load", "numpy.memmap"]
    if case.interface == "dask":
        return ["dask map_blocks", "dask-ml"]
    if case.imputation == "iterative":
        can_use_r = HAS_R and (case.dtype, case.layout) == ("f64", "row")
        return ["statsmodels fill-em", *(R_PEERS if can_use_r else ())]
    if case.operation in EIGEN_OPERATIONS:
        is_selected_by_peer = _select_eigensolvers(case)
    elif case.operation in MODEL_METHODS:
        is_selected_by_peer = _select_model_method_peers(case)
    else:
        is_selected_by_peer = _select_fit_peers(case)
    return [name for name, is_selected in is_selected_by_peer.items() if is_selected]


def list_fallback_peers(case: Case) -> list[str]:
    """List slower and more accurate peers, for a case in which no other result is valid."""
    is_in_memory = case.interface not in ("command", "dask")
    is_dense_fit = case.operation in FIT_OPERATIONS and not case.is_sparse
    if not (is_dense_fit and is_in_memory) or case.imputation == "iterative":
        return []
    is_selected_by_peer = {
        "numpy centered f64": not case.minka,
        "scikit-learn full": not (case.weighted or case.uncentered),
    }
    return [name for name, is_selected in is_selected_by_peer.items() if is_selected]


def list_variants(case: Case) -> dict[str, dict[str, Any]]:
    """Map each variant of hotelling that serves as a baseline to the case fields it overrides."""
    order_by_solver = {"covariance": case.cols, "gram": case.rows, "matrix-free": 0}
    max_order = max(4000, 2 * case.min_dimension)
    solvers = [solver for solver, order in order_by_solver.items() if order <= max_order]
    return {
        "hotelling 1 thread": {},
        "hotelling unweighted": {"weighted": False},
        "hotelling crate": {"interface": "crate", "batch": None},
        **{f"hotelling forced {solver}": {"solver": solver} for solver in solvers},
    }


def _select_eigensolvers(case: Case) -> dict[str, bool]:
    n = case.cols
    if case.is_sparse:
        return {"ARPACK": True, "scipy shift-invert": case.operation == "smallest"}
    use_iterative_solver = n >= 50 and case.k <= n / 4
    use_dense_solver = n <= 1500 or case.k > n / 20 or case.operation == "smallest"
    return {
        "LAPACK syevd": use_dense_solver,
        "ARPACK symv": use_iterative_solver,
        "ARPACK": use_iterative_solver,
        "faer": use_dense_solver,
        "faer 1 thread": n <= 1500,
        "LAPACK syevr": case.operation != "values" and (use_dense_solver or n <= 3000),
        "nalgebra": n <= 300,
    }


def _select_model_method_peers(case: Case) -> dict[str, bool]:
    is_affine = case.operation not in ROW_STATISTICS and not case.is_sparse
    is_single_row = is_affine and case.operation == "transform_into" and case.rows == 1
    use_nalgebra = is_single_row and case.dtype not in STORAGE_TYPES
    return {
        "numpy": True,
        "faer": is_affine,
        "faer 1 thread": is_affine and case.rows * case.cols * case.k < 1e8,
        "nalgebra": use_nalgebra,
        "nalgebra row-major": use_nalgebra,
        "oneDAL": HAS_ONEDAL and is_affine and case.operation == "transform",
        "scikit-learn": case.operation in ("transform", "inverse_transform", "log_likelihood"),
    }


def _select_fit_peers(case: Case) -> dict[str, bool]:
    if case.minka:
        return {"scikit-learn covariance_eigh": True, "scikit-learn full": True}
    matrix_order, is_tall, is_dense = case.min_dimension, case.rows >= case.cols, not case.is_sparse
    flop_count, is_fit = case.rows * case.cols * matrix_order, case.operation == "fit"
    needs_conversion = case.dtype in STORAGE_TYPES
    has_row_options = bool(case.weighted or case.imputation)
    is_single_batch = not (case.weighted or case.batch)
    is_centered = is_single_batch and not case.uncentered
    has_options = bool(case.standardize or case.fraction or case.imputation)
    is_default_fit = is_fit and is_centered and is_dense and not has_options
    use_iterative_solver = is_single_batch and matrix_order >= 50 and case.k <= matrix_order / 4
    use_iterative_solver &= not (case.standardize and case.uncentered)
    has_flat_spectrum = case.distribution in ("flat", "normal")
    use_direct_solver = (
        matrix_order <= 3000
        or case.k > matrix_order / 50
        or has_flat_spectrum
        or not use_iterative_solver
    )
    can_center_product = (
        use_direct_solver and not has_row_options and (is_tall or not case.standardize)
    )
    use_blocks = is_fit and not case.batch and (needs_conversion or case.is_sparse)
    use_faer = can_center_product and is_dense
    use_truncated_svd = use_iterative_solver and (matrix_order > 1000 or not is_tall)
    return {
        "numpy blocked": can_center_product and use_blocks,
        "numpy": use_direct_solver,
        "ARPACK": use_iterative_solver,
        "faer": use_faer,
        "faer 1 thread": use_faer and (flop_count < 1e9 or bool(case.batch)),
        "oneDAL": HAS_ONEDAL and use_direct_solver and is_default_fit and is_tall,
        "scikit-learn covariance_eigh": use_direct_solver and is_centered and is_tall,
        "scikit-learn arpack": use_truncated_svd,
        "scikit-learn randomized": use_truncated_svd and is_dense,
        "scikit-learn full": is_centered
        and is_dense
        and (flop_count < 1e8 or case.distribution == "ill"),
        "scikit-learn IncrementalPCA": case.interface == "incremental",
        "nalgebra": is_default_fit and is_tall and flop_count < 1e8 and not needs_conversion,
        "linfa": is_default_fit and flop_count < 1e9,
    }
