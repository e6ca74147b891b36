"""Updates of the covariance accumulator, in steps between which SIGINT is handled."""

from typing import Any

from scipy.sparse import issparse
from sklearn.utils import gen_batches

from hotelling_pca import _core
from hotelling_pca._validation import offset_error_index

# The multiply-adds (about 0.2 s of one core) of one step.
_MAX_UPDATE_COST = 4 * 10**9
# The minimum row count of an update, to amortize its pass over the accumulator.
_MIN_UPDATE_ROWS = 256


def get_max_update_rows(n_features: int) -> int:
    """Return the maximum row count of one update of the accumulator."""
    cost_per_row = n_features * (n_features // 2 + 16)
    return max(_MIN_UPDATE_ROWS, _MAX_UPDATE_COST // cost_per_row)


def accumulate_rows(
    accumulator: _core.Accumulator,
    X: Any,
    n_jobs: int | None,
    imputation_model: _core.Model | None = None,
) -> None:
    """Add the rows of `X` to `accumulator`. After an error, only some have been added."""
    max_update_rows = get_max_update_rows(X.shape[1])
    is_split = X.shape[0] > max_update_rows
    if is_split and issparse(X):
        X = X.tocsr()
    for row_slice in gen_batches(X.shape[0], max_update_rows):
        batch = X[row_slice] if is_split else X
        with offset_error_index(row_slice.start):
            if imputation_model is not None:
                batch = imputation_model.impute_missing(batch, n_jobs)
            accumulator.add_rows(batch, n_jobs)
