"""A case with its stored input and reference result, and the error of a `RunOutput`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .case import MODEL_METHODS, Case
from .generators import Array
from .storage import read_input

MAX_CHECKED_INDEX_COUNT = 200  # The maximum number of rows or eigenvectors validated per result.
EMPTY_ARRAY = np.empty(0)


class RunOutput(NamedTuple):
    """Eigenvalues, eigenvectors as rows, and a row-wise result. Any of them may be empty."""

    eigenvalues: Array = EMPTY_ARRAY
    eigenvectors: Array = EMPTY_ARRAY
    result_rows: Array = EMPTY_ARRAY
    # The factors that convert the columns of `result_rows` to the signs of the reference axes.
    column_signs: Array = np.ones(1)


TimedCall = Callable[[], RunOutput]


def select_checked_indices(axis_length: int) -> list[int]:
    """Return evenly spaced indices below `axis_length`, including the first and the last."""
    return sorted(
        {round(index) for index in np.linspace(0, axis_length - 1, MAX_CHECKED_INDEX_COUNT)}
    )


@dataclass
class Problem:
    """`reference_directory` contains the expected result, the weights and the shared model."""

    case: Case
    input_directory: Path
    reference_directory: Path

    @cached_property
    def x(self) -> Array:
        return read_input(self.case, self.input_directory)

    def load_array(self, array_name: str) -> Array:
        return np.asarray(np.load(self.reference_directory / f"{array_name}.npy"))

    def save_arrays(self, **arrays: Array) -> None:
        """Save each array as `.npy` for Python, and without a header for Rust."""
        for array_name, array in arrays.items():
            np.save(self.reference_directory / array_name, array)
            array.tofile(self.reference_directory / array_name)

    def compute_error(self, output: RunOutput) -> float:
        """Return the error to compare with `case.tolerance`; NaN if `output` contains NaN."""
        if self.case.operation in MODEL_METHODS:
            result_rows = output.result_rows * output.column_signs
            return _compute_row_error(result_rows, self.load_array("rows"))
        eigenpair_error = self._compute_eigenpair_error(output)
        if self.case.operation != "fit_transform" or not np.isfinite(eigenpair_error):
            return eigenpair_error
        axes = output.eigenvectors.reshape(len(output.eigenvalues), -1)
        score_error = _compute_row_error(
            output.result_rows, self.load_array("centered_rows") @ axes.T
        )
        # Scores are f64 only for f64 input, so their tolerance may differ from the variances'.
        score_tolerance = 1e-8 if self.case.dtype == "f64" else 1e-3
        return float(np.max([eigenpair_error, score_error * self.case.tolerance / score_tolerance]))

    def _compute_eigenpair_error(self, output: RunOutput) -> float:
        """The maximum of three errors: the relative error of an eigenvalue; the loss of
        orthonormality; and the error of a Rayleigh quotient, Σ (projection on an axis)²·gap."""
        expected_values, expected_vectors = self.load_array("values"), self.load_array("vectors")
        actual_values, k = output.eigenvalues, len(expected_vectors)
        if len(actual_values) != k:
            return np.inf
        permutation = (
            np.argsort(actual_values) if self.case.operation == "smallest" else np.arange(k)
        )
        error_scales = np.maximum(expected_values, self.load_array("min_scale"))
        # A variance of 0 is measured against the largest, and its axis is arbitrary.
        is_nonzero = expected_values > 1e-20 * expected_values[0]
        error_scales[~is_nonzero] = expected_values[0]
        errors = [abs(actual_values[permutation] - expected_values[:k]) / error_scales[:k]]
        if self.case.operation != "values":
            nonzero_indices = permutation[is_nonzero[:k]]
            actual_vectors = output.eigenvectors.reshape(k, -1)[nonzero_indices].astype(float)
            checked_indices = select_checked_indices(len(actual_vectors))
            inner_products = actual_vectors @ actual_vectors[checked_indices].T
            errors.append(abs(inner_products - np.eye(len(actual_vectors))[:, checked_indices]))
            relative_gaps = abs(expected_values[:, None] - expected_values[checked_indices])
            relative_gaps /= np.maximum(error_scales[:, None], error_scales[checked_indices])
            squared_projections = (expected_vectors @ actual_vectors[checked_indices].T) ** 2
            squared_residuals = abs(1 - squared_projections.sum(axis=0))
            subspace_errors = (relative_gaps[:k] * squared_projections).sum(axis=0)
            errors.append(subspace_errors + relative_gaps[-1] * squared_residuals)
        return float(np.max([error.max() for error in errors]))


def _compute_row_error(actual: Array, expected: Array) -> float:
    if actual.size != expected.size:
        return np.inf
    return float(abs(actual.ravel() - expected.ravel()).max() / abs(expected).max())
