"""The functions that run on the workers. None modifies its arguments, so Dask can retry them."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hotelling_pca import _core
from hotelling_pca._validation import (
    FLOAT32,
    FloatArray,
    convert_matrix,
    is_native_array,
    offset_error_index,
)
from hotelling_pca.dask._chunks import ChunkOffset, get_chunk_offsets


def process_chunk(
    pass_request: tuple[bytes, bool, FloatArray | None],
    chunk: Any,
    weights: Any,
    offset: ChunkOffset,
    thread_count: int,
) -> bytes:
    """Return the encoded result of a pass over a row chunk or a column chunk.

    `pass_request` is (encoded pass, whether `chunk` is a column chunk, means to impute or None).
    """
    encoded_pass, is_column_partitioned, means = pass_request
    chunk, weights = _convert_chunk(chunk), _convert_weights(weights, offset.row or 0)
    if means is not None:
        chunk = _impute_means(chunk, means[offset.column : offset.column + chunk.shape[1]])
    first_column = offset.column if is_column_partitioned else None
    with offset_error_index(*offset):
        return _core.process_chunk(encoded_pass, chunk, weights, first_column, thread_count)


def merge_pass_results(first_result: bytes, *other_results: bytes) -> bytes:
    """Merge the encoded results of a pass over disjoint chunks."""
    return _core.merge_results(first_result, other_results)


def summarize_observed_entries(
    _argument: None, chunk: Any, weights: Any, offset: ChunkOffset, _thread_count: int
) -> FloatArray:
    """Return two rows: the mean and the total weight of the observed entries of each column."""
    chunk, weights = _convert_chunk(chunk), _convert_weights(weights, offset.row or 0)
    with offset_error_index(*offset):
        return _core.compute_observed_means(chunk, weights)


def merge_row_summaries(*summaries: FloatArray) -> FloatArray:
    """Merge the `summaries` of disjoint row chunks."""
    # An array that another worker sent may be unaligned.
    return _core.merge_observed_means([np.require(array, None, ["C", "A"]) for array in summaries])


def merge_column_summaries(*summaries: FloatArray) -> FloatArray:
    """Concatenate the `summaries` of consecutive column chunks."""
    return np.hstack(summaries)


def accumulate_chunk(
    column_count: int, chunk: Any, _weights: None, offset: ChunkOffset, thread_count: int
) -> _core.Accumulator:
    """Return the covariance accumulator of the rows of `chunk`."""
    accumulator = _core.Accumulator(column_count)
    with offset_error_index(*offset):
        accumulator.add_rows(_convert_chunk(chunk), thread_count)
    return accumulator


def merge_accumulators(
    first_accumulator: _core.Accumulator, *other_accumulators: _core.Accumulator
) -> _core.Accumulator:
    """Merge the accumulators of disjoint row chunks into a new one."""
    merged_accumulator = copy.copy(first_accumulator)
    for accumulator in other_accumulators:
        merged_accumulator.merge_accumulator(accumulator)
    return merged_accumulator


def verify_array(model: _core.Model, array: Any, weights: Any, thread_count: int) -> Any:
    """Verify `model` in one task, which computes the row chunks of `array` one at a time."""
    chunks, offsets = array.to_delayed().ravel(), get_chunk_offsets(array)

    def load_chunk(index: int) -> tuple[Any, FloatArray | None]:
        chunk_weights = None if weights is None else weights.blocks[index].compute()
        chunk = _convert_chunk(chunks[index].compute())
        return chunk, _convert_weights(chunk_weights, offsets[index].row or 0)

    return _core.verify_chunks(model, len(chunks), load_chunk, thread_count)


def map_row_chunk(
    chunk: Any,
    shared_arguments: tuple[Callable[[Any], FloatArray], list[ChunkOffset], FloatArray],
    block_id: tuple[int, ...],
) -> FloatArray:
    """Apply an estimator's method to the rows of `chunk`.

    `shared_arguments` is (method, offsets of all chunks, result for a chunk without rows).
    """
    method, offsets, empty_result = shared_arguments
    if chunk.shape[0] == 0:
        return empty_result
    with offset_error_index(*offsets[block_id[0]]):
        return method(chunk).astype(empty_result.dtype, copy=False)


def _convert_chunk(chunk: Any) -> Any:
    if is_native_array(chunk):
        return chunk
    return convert_matrix(chunk, ensure_min_samples=0, ensure_min_features=0)


def _impute_means(chunk: Any, means: FloatArray) -> Any:
    """Return `chunk`, or a copy in at least float32 with its column's mean for each NaN."""
    is_missing = np.isnan(chunk.data if issparse(chunk) else chunk)
    if not is_missing.any():
        return chunk
    means = means.astype(np.result_type(chunk.dtype, FLOAT32))
    if not issparse(chunk):
        return np.where(is_missing, means, chunk)
    # Duplicates are summed first, so that each missing entry is stored once.
    imputed_chunk = chunk.tocsr(copy=True)
    imputed_chunk.sum_duplicates()
    imputed_chunk.data = np.where(
        np.isnan(imputed_chunk.data), means[imputed_chunk.indices], imputed_chunk.data
    )
    return imputed_chunk


def _convert_weights(weights: Any, first_row: int) -> FloatArray | None:
    if weights is None:
        return None
    weight_vector: FloatArray = np.require(weights, np.float64, ["C", "A"])
    for index in np.flatnonzero(~(np.isfinite(weight_vector) & (weight_vector >= 0)))[:1]:
        raise ValueError(
            f"sample_weight[{first_row + index}] is {weight_vector[index]}, "
            "expected a finite value >= 0."
        )
    return weight_vector
