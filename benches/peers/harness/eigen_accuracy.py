"""LAPACK's test ratios, ‖AV − VΛ‖₁ / (‖A‖₁ n ε) and ‖VᵀV − I‖₁ / (n ε), on test matrices."""

import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from .case import Case
from .generators import Array
from .problem import Problem
from .runners import run_implementation
from .storage import write_input
from .timing import RunConfig, RunError

# Each implementation, with the fields of the case that it overrides.
OVERRIDES_BY_IMPLEMENTATION: dict[str, dict[str, Any]] = {
    "hotelling": {},
    "hotelling, QL only": {"solver": "ql"},
    "hotelling, leaf order 4": {"solver": "divide-and-conquer", "leaf_order": 4},
    "LAPACK syevd": {},
    "faer": {},
}
COLUMN_HEADINGS = ["Matrix", "Order", *OVERRIDES_BY_IMPLEMENTATION]
TEST_RATIO_THRESHOLD = 10


def _load_matrices(max_order: float) -> Iterator[tuple[str, str, Array]]:
    """Yield each matrix's name, the operation that solves it, and its entries."""
    data_directory = Path(os.environ.get("HOTELLING_DATA", ""))
    tridiagonal_paths = sorted(data_directory.glob("stcollection/*.dat"))
    if not tridiagonal_paths:
        sys.exit(f"HOTELLING_DATA is '{data_directory}', expected it to contain stcollection/*.dat")
    for path in tridiagonal_paths:
        _, diagonal, off_diagonal = np.loadtxt(path, skiprows=1, unpack=True)
        if len(diagonal) <= max_order:
            t = np.diag(diagonal) + np.diag(off_diagonal[:-1], 1) + np.diag(off_diagonal[:-1], -1)
            yield path.stem, "tridiagonal", t
            q = np.linalg.qr(np.random.default_rng(0).standard_normal(t.shape))[0]
            a = q @ t @ q.T
            yield f"{path.stem}, rotated", "decompose", (a + a.T) / 2
    for path in sorted(data_directory.glob("matrixmarket/*.mtx")):
        order, *_, symmetry = scipy.io.mminfo(path)
        if symmetry == "symmetric" and order <= max_order:
            yield path.name, "decompose", scipy.io.mmread(path).toarray()


def _compute_test_ratios(implementation_name: str, problem: Problem) -> Array:
    a, n = problem.x, problem.case.cols
    try:
        _, output = run_implementation(implementation_name, problem, RunConfig(0))
    except RunError:
        return np.full(2, np.inf)
    v = output.eigenvectors.reshape(n, n).T
    residual = np.linalg.norm(a @ v - v * output.eigenvalues, 1) / (np.linalg.norm(a, 1) or 1)
    orthogonality_error = np.linalg.norm(v.T @ v - np.eye(n), 1)
    ratios = np.array([residual, orthogonality_error]) / (n * np.finfo(float).eps)
    return np.where(np.isnan(ratios), np.inf, ratios)


def _format_ratios(ratios: Array) -> str:
    text = "{:.2g} / {:.2g}".format(*ratios) if np.isfinite(ratios).all() else "fails"
    return text if ratios.max() < TEST_RATIO_THRESHOLD else f"**{text}**"


def compute_table_rows(use_small_inputs: bool) -> Iterator[list[str]]:
    """Yield one row of cells per matrix, then two summary rows."""
    ratios_by_matrix = []
    for matrix_name, operation, a in _load_matrices(12 if use_small_inputs else np.inf):
        case = Case(operation, len(a), len(a), len(a))
        with tempfile.TemporaryDirectory() as temp_directory:
            directory = Path(temp_directory)
            write_input(case, a, directory)
            ratios = [
                _compute_test_ratios(
                    name, Problem(replace(case, **overrides), directory, directory)
                )
                for name, overrides in OVERRIDES_BY_IMPLEMENTATION.items()
            ]
        ratios_by_matrix.append(ratios)
        yield [matrix_name, str(len(a)), *map(_format_ratios, ratios)]
    yield ["Maximum", "", *map(_format_ratios, np.max(ratios_by_matrix, axis=0))]
    failure_counts = (np.max(ratios_by_matrix, axis=2) >= TEST_RATIO_THRESHOLD).sum(axis=0)
    yield [f"Count at {TEST_RATIO_THRESHOLD} or above", "", *map(str, failure_counts)]
