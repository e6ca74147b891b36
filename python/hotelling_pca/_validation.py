"""Validation of parameters and data, with scikit-learn's errors and without its overhead.

Nothing here scans the values of an array: the extension detects NaN and infinity in the pass that
reads them.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import check_array, validate_data

# Anything that scikit-learn accepts as a matrix, and any container that `set_output` can select.
MatrixLike: TypeAlias = Any
FloatArray: TypeAlias = NDArray[np.floating[Any]]

FLOAT64 = np.dtype(np.float64)
FLOAT32 = np.dtype(np.float32)
# The dtypes that the extension reads in place. Any other is converted to float64.
_DENSE_DTYPES = [FLOAT64, FLOAT32, *map(np.dtype, ["f2", "u1", "i1", "u2", "i2"])]
_DENSE_DTYPE_SET = frozenset(_DENSE_DTYPES)

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NONNEGATIVE_INTEGER = Interval(Integral, 0, None, closed="left")
NONNEGATIVE_REAL = Interval(Real, 0, None, closed="left")
N_JOBS_CONSTRAINTS = [None, POSITIVE_INTEGER, Interval(Integral, None, -1, closed="right")]


def validate_parameters(estimator: Any) -> None:
    """Check the parameters against ``_parameter_constraints``, once for each set of values."""
    estimator_class: Any = type(estimator)
    parameter_values = _get_parameter_reader(estimator_class)(estimator)
    try:
        _validate_parameter_values(estimator_class, *parameter_values)
        return
    except TypeError:
        pass
    # A value is invalid, or unhashable and so not cached.
    _validate_parameter_values.__wrapped__(estimator_class, *parameter_values)


@functools.lru_cache(maxsize=64)
def _get_parameter_reader(estimator_class: Any) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*estimator_class._parameter_constraints)


@functools.lru_cache(maxsize=256, typed=True)
def _validate_parameter_values(estimator_class: Any, *parameter_values: Any) -> None:
    constraints = estimator_class._parameter_constraints
    parameters = dict(zip(constraints, parameter_values, strict=True))
    validate_parameter_constraints(constraints, parameters, caller_name=estimator_class.__name__)


def validate_matrix(estimator: Any, X: MatrixLike, *, reset: bool, min_features: int = 1) -> Any:
    """Return `X` as an array or a CSR or CSC matrix that the extension can read.

    With `reset`, record its feature count and names on `estimator`. Otherwise compare them.
    """
    instance_attributes = estimator.__dict__
    if (
        is_native_array(X)
        and X.shape[1] >= min_features
        and "feature_names_in_" not in instance_attributes
    ):
        if reset:
            instance_attributes["n_features_in_"] = X.shape[1]
        if instance_attributes.get("n_features_in_") == X.shape[1]:
            return X
    validate_data(estimator, X, reset=reset, skip_check_array=True, ensure_2d=False)
    matrix = convert_matrix(X, estimator=estimator, ensure_min_features=min_features)
    if reset:
        estimator.n_features_in_ = matrix.shape[1]
    else:
        validate_feature_count(estimator, matrix.shape[1])
    return matrix


def validate_feature_count(estimator: Any, feature_count: int) -> None:
    """Raise ValueError if `feature_count` differs from ``estimator.n_features_in_``."""
    expected_count = getattr(estimator, "n_features_in_", feature_count)
    if feature_count != expected_count:
        raise ValueError(
            f"X has {feature_count} features, but {type(estimator).__name__} is expecting "
            f"{expected_count} features as input."
        )


def is_native_array(X: MatrixLike) -> bool:
    """Return whether `X` is a nonempty 2-D array that needs no conversion."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _DENSE_DTYPE_SET and X.size > 0


def convert_matrix(X: MatrixLike, **options: Any) -> Any:
    """Return `X` in a supported dtype and format. `options` are passed to ``check_array``."""
    is_sparse = issparse(X)
    matrix = check_array(
        X,
        accept_sparse=("csr", "csc"),
        dtype="numeric" if is_sparse else [*_DENSE_DTYPES, np.dtype(bool)],
        ensure_all_finite=False,
        input_name="X",
        **options,
    )
    if is_sparse:
        # The result shares the arrays of `X`, but is a new object for `canonicalize_sparse`.
        is_native = matrix.dtype in (FLOAT64, FLOAT32)
        return copy.copy(matrix) if is_native else convert_sparse_to_float64(matrix)
    return matrix.view(np.uint8) if matrix.dtype == bool else matrix


def convert_sparse_to_float64(X: Any) -> Any:
    """Return a CSR or CSC matrix with float64 values that shares the index arrays of `X`."""
    return type(X)((X.data.astype(FLOAT64, copy=False), X.indices, X.indptr), shape=X.shape)


def canonicalize_sparse(X: Any) -> None:
    """Sort the indices and sum the duplicates of `X`, in new arrays. The extension calls this."""
    canonical_matrix = type(X)((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
    # SciPy's kernels do not check bounds.
    canonical_matrix.check_format(full_check=True)
    canonical_matrix.sum_duplicates()
    vars(X).update(vars(canonical_matrix))


def validate_weights(sample_weight: Any, row_count: int) -> NDArray[np.float64] | None:
    """Return `sample_weight` as a contiguous float64 vector of length `row_count`."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=FLOAT64, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(row_count,)}!")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.require(weights, np.float64, ["C", "A"])


def build_not_finite_error(X: Any, row: int, column: int) -> ValueError:
    """Return scikit-learn's error for a NaN or an infinity in `X`, with the entry's index."""
    is_nan = np.isnan(X[row, column])
    cause = "NaN" if is_nan else f"infinity or a value too large for {X.dtype!r}"
    error = ValueError(f"Input X contains {cause}. {_describe_entry(row, column)}")
    vars(error)["entry_index"] = (row, column)
    return error


@contextlib.contextmanager
def offset_error_index(first_row: int | None, first_column: int = 0) -> Iterator[None]:
    """Convert the entry index in an error from block-relative to global.

    `first_row` is None if the row offset of the block is unknown.
    """
    try:
        yield
    except ValueError as error:
        if index := vars(error).pop("entry_index", None):
            row, column = index[0] + (first_row or 0), index[1] + first_column
            description = _describe_entry(row, column)
            if first_row is None:
                description += " The row is relative to its chunk: the chunk sizes are unknown."
            error.args = (str(error).replace(_describe_entry(*index), description),)
        raise


def _describe_entry(row: int, column: int) -> str:
    return f"The entry at row {row}, column {column} is not finite."
