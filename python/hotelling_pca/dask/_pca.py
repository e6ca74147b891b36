"""The estimator: each pass of a fit is one Dask graph, and each method on rows is lazy."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from sklearn import get_config
from sklearn.utils.validation import validate_data

import hotelling_pca
from hotelling_pca import _core
from hotelling_pca._results import RotatedLoadings, Verification
from hotelling_pca._validation import (
    FLOAT32,
    FLOAT64,
    MatrixLike,
    validate_feature_count,
    validate_parameters,
)
from hotelling_pca.dask import _chunks, _tasks

_ITERATIVE_IMPUTATION_MESSAGE = (
    "missing='iterative' cannot fit a Dask collection with NaN: "
    "use missing='mean', or fit the data in memory."
)


# scikit-learn's wrapper for `set_output` would compute a lazy result on the client, so it is
# disabled for the methods of this class. The subclass enables `set_output` itself again.
class _LazyPCA(hotelling_pca.PCA, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    def fit(self, X: MatrixLike, y: object = None, sample_weight: MatrixLike = None) -> Self:
        if not is_dask_collection(X):
            return super().fit(X, y, sample_weight)
        validate_parameters(self)
        array = self._validate_collection(X, reset=True)
        is_sparse = _chunks.is_sparse_array(array)
        # With a sparse or "arpack" fit, the default number of components depends on the row count.
        default_needs_row_count = self.n_components is None and (
            is_sparse or self.svd_solver == "arpack"
        )
        if default_needs_row_count or sample_weight is not None or _chunks.needs_row_count(array):
            array = _chunks.resolve_chunk_sizes(array)
        row_count, column_count = array.shape
        known_row_count = column_count if math.isnan(row_count) else row_count
        options = self._build_options(known_row_count, column_count, is_sparse)
        is_column_partitioned = _chunks.should_split_by_columns(array, self.n_components)
        run_pass = self._build_pass_runner(array, sample_weight, is_column_partitioned)
        try:
            model = _core.fit_partitions(options, run_pass, is_column_partitioned)
        except ValueError as error:
            if self.missing == "iterative" and "contains NaN" in str(error):
                raise ValueError(f"{error} {_ITERATIVE_IMPUTATION_MESSAGE}") from None
            raise
        self._set_fit_result(model, array.dtype == FLOAT32)
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: MatrixLike = None
    ) -> MatrixLike:
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: MatrixLike) -> MatrixLike:
        if not is_dask_collection(X):
            return super().transform(X)
        scores = self._map_rows(X, lambda pca: pca.transform)
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        if container == "default":
            return scores
        if container != "pandas":
            raise ValueError(
                f"transform output is {container!r}, expected 'default' or 'pandas' "
                "for a Dask collection."
            )
        index = X.index if _chunks.is_data_frame(X) else None
        return scores.to_dask_dataframe(list(self.get_feature_names_out()), index=index)

    def inverse_transform(self, X: MatrixLike) -> MatrixLike:
        if not is_dask_collection(X):
            return super().inverse_transform(X)
        return self._map_chunks(_chunks.convert_to_array(X), lambda pca: pca.inverse_transform)

    def score_samples(self, X: MatrixLike) -> MatrixLike:
        return self._dispatch_method("score_samples", X)

    def compute_t_squared(self, X: MatrixLike) -> MatrixLike:
        return self._dispatch_method("compute_t_squared", X)

    def compute_reconstruction_error(self, X: MatrixLike) -> MatrixLike:
        return self._dispatch_method("compute_reconstruction_error", X)

    def impute_missing(self, X: MatrixLike) -> MatrixLike:
        return self._dispatch_method("impute_missing", X)

    def verify_fit(self, X: MatrixLike, sample_weight: MatrixLike = None) -> Verification:
        if not is_dask_collection(X):
            return super().verify_fit(X, sample_weight)
        model = self._get_fitted_model("verify_fit")
        array = _chunks.merge_chunks(self._validate_collection(X, reset=False), axis=1)
        weights = None
        if sample_weight is not None:
            array = _chunks.resolve_chunk_sizes(array)
            weights = _chunks.align_weights(sample_weight, array)
        # Dask computes collections passed as task arguments in full, but not those in a partial.
        task = functools.partial(_tasks.verify_array, model, array, weights, self.n_jobs or 1)
        return Verification(*delayed(task)().compute())

    def _compute_rotated_scores(self, X: MatrixLike, rotation: RotatedLoadings) -> MatrixLike:
        if not is_dask_collection(X):
            return super()._compute_rotated_scores(X, rotation)
        return self._map_rows(X, lambda pca: pca.rotate_loadings(rotation.method).transform)

    def _accumulate_reference_rows(self, X: MatrixLike) -> _core.Accumulator:
        if not is_dask_collection(X):
            return super()._accumulate_reference_rows(X)
        if self._get_imputation_model() is None:
            array = _chunks.merge_chunks(self._validate_collection(X, reset=False), axis=1)
        else:
            array = self.impute_missing(X)
        accumulator: _core.Accumulator = _chunks.ChunkReducer(array, self.n_jobs).reduce_chunks(
            _tasks.accumulate_chunk, _tasks.merge_accumulators, array.shape[1]
        )
        return accumulator

    def _build_pass_runner(
        self, array: Any, sample_weight: MatrixLike, is_column_partitioned: bool
    ) -> Callable[[bytes], bytes]:
        """Return the function from an encoded pass to its encoded result over all of `array`."""
        array = _chunks.merge_chunks(array, axis=0 if is_column_partitioned else 1)
        weights = None if sample_weight is None else _chunks.align_weights(sample_weight, array)
        reducer = _chunks.ChunkReducer(array, self.n_jobs, weights)
        needs_means = self.missing == "mean" and array.dtype.kind not in "biu"
        means = _compute_observed_means(reducer, is_column_partitioned) if needs_means else None
        return lambda encoded_pass: reducer.reduce_chunks(
            _tasks.process_chunk,
            _tasks.merge_pass_results,
            (encoded_pass, is_column_partitioned, means),
        )

    def _dispatch_method(self, method_name: str, X: MatrixLike) -> MatrixLike:
        if not is_dask_collection(X):
            return getattr(super(), method_name)(X)
        return self._map_rows(X, lambda pca: getattr(pca, method_name))

    def _validate_collection(self, X: Any, reset: bool) -> Any:
        """Record or compare the feature names and count of `X`, and return it as a Dask array."""
        array = _chunks.convert_to_array(X)
        empty_input = X._meta if _chunks.is_data_frame(X) else np.empty((0, array.shape[1]))
        validate_data(self, empty_input, reset=reset, skip_check_array=True, ensure_2d=False)
        if reset:
            self.n_features_in_ = array.shape[1]
        validate_feature_count(self, array.shape[1])
        return array

    def _map_rows(self, X: Any, get_method: Callable[[hotelling_pca.PCA], Any]) -> Any:
        self._get_model()
        return self._map_chunks(self._validate_collection(X, reset=False), get_method)

    def _map_chunks(self, array: Any, get_method: Callable[[hotelling_pca.PCA], Any]) -> Any:
        """Apply a method of a copy of this estimator lazily to each row chunk."""
        array = _chunks.merge_chunks(array, axis=1, keep_other_axis=True)
        local_pca = hotelling_pca.PCA()
        local_pca.__dict__.update(vars(self._copy_fitted_estimator()), _sklearn_output_config={})
        local_pca.__dict__.pop("feature_names_in_", None)
        local_pca.set_output(transform="default")
        local_pca.n_jobs = self.n_jobs or _chunks.get_task_thread_count(array)
        method = get_method(local_pca)
        # One row determines the result's dtype and shape, and raises any data-independent error.
        dtype = FLOAT32 if array.dtype == FLOAT32 else FLOAT64
        empty_result = method(np.zeros((1, array.shape[1]), dtype))[:0]
        shared_arguments = (method, _chunks.get_chunk_offsets(array), empty_result)
        return array.map_blocks(
            _tasks.map_row_chunk,
            delayed(shared_arguments, traverse=False),
            chunks=(array.chunks[0], *empty_result.shape[1:]),
            drop_axis=[1] if empty_result.ndim == 1 else None,
            meta=empty_result,
        )


class PCA(_LazyPCA):
    """`hotelling_pca.PCA` over Dask arrays and data frames, with the same parameters and results.

    A fit runs one Dask graph for each pass over the data, on the current scheduler. The data stays
    on the workers. For a Dask collection, `transform`, `inverse_transform`, `score_samples`,
    `compute_t_squared`, `compute_reconstruction_error` and `impute_missing` return a lazy Dask
    array with the same row chunks. Any other input is handled in this process.

    `n_jobs` is the thread count of each task. None is 1, or more if there are fewer chunks than
    threads.

    Examples
    --------
    >>> import dask.array as da
    >>> from hotelling_pca.dask import PCA
    >>> X = da.from_array([[2, 0], [-2, 0], [0, 1], [0, -1]], chunks=2)
    >>> PCA(n_components=1).fit_transform(X).compute().ravel().round(12) + 0
    array([ 2., -2.,  0.,  0.])
    """


def _compute_observed_means(reducer: _chunks.ChunkReducer, is_column_partitioned: bool) -> Any:
    """Return the weighted mean of the entries of each column other than NaN, in one pass."""
    merge_summaries = (
        _tasks.merge_column_summaries if is_column_partitioned else _tasks.merge_row_summaries
    )
    means, weights = reducer.reduce_chunks(_tasks.summarize_observed_entries, merge_summaries, None)
    for column in np.flatnonzero(weights == 0)[:1]:
        raise ValueError(f"column {column} has no observed value; remove it from the data")
    return means
