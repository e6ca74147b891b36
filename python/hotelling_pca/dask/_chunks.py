"""Dask collections as a sequence of chunks, and reductions over them in a fixed tree."""

import itertools
import math
import uuid
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from scipy.sparse import issparse

from hotelling_pca._validation import FLOAT32, FLOAT64

# The number of results that one task merges. Each may be p × p, and all must fit in one worker.
_MERGE_FAN_IN = 8
# Up to this many rows, wide data is always rechunked by column: the Gram matrix then
# requires at most 128 MiB, and costs less than the task graphs of the iterative solver.
_MAX_RECHUNKED_ROWS = 4096
# Up to this many columns, data with an unknown row count is assumed to be tall: a p × p matrix then
# requires at most 128 MiB. Wider data requires several passes, so one more pass counts its rows.
_MAX_UNRESOLVED_COLUMNS = 4096
# The crate uses its iterative solver only if n_components < matrix order / this ratio.
_MIN_ORDER_PER_ITERATED_COMPONENT = 8
# An argument up to this size is part of each task, which saves a round trip to the scheduler.
_MAX_INLINE_ARGUMENT_BYTES = 1024


class ChunkOffset(NamedTuple):
    """The index of a chunk's first entry. `row` is None if the chunk sizes are unknown."""

    row: int | None
    column: int


def is_data_frame(X: Any) -> bool:
    """Return whether the Dask collection `X` is a data frame or a series."""
    return hasattr(type(X), "to_dask_array")


def convert_to_array(X: Any) -> Any:
    """Return the Dask collection `X` as a 2-D array whose column chunks have known sizes."""
    if is_data_frame(X) and X.ndim == 2:
        dtype = FLOAT32 if all(dtype == FLOAT32 for dtype in X.dtypes) else FLOAT64
        X = X.astype(dtype).to_dask_array()
    if not isinstance(X, da.Array) or X.ndim != 2:
        actual_type = f"a {X.ndim}D array" if isinstance(X, da.Array) else f"a {type(X).__name__}"
        raise ValueError(
            f"Expected a 2D Dask array or a Dask data frame, got {actual_type} instead."
        )
    if math.isnan(X.shape[1]):
        X = resolve_chunk_sizes(X)
    if X.shape[1] == 0:
        raise ValueError(f"Found array with 0 feature(s) (shape={X.shape}), expected at least 1.")
    return X


def resolve_chunk_sizes(X: Any) -> Any:
    """Return the Dask array `X` with known chunk sizes, computed in one pass if unknown."""
    return X.copy().compute_chunk_sizes() if math.isnan(X.size) else X


def is_sparse_array(X: Any) -> bool:
    """Return whether the Dask array `X` declares SciPy sparse chunks."""
    return bool(issparse(X._meta))


def needs_row_count(X: Any) -> bool:
    """Return whether `should_split_by_columns` needs the chunk sizes of `X` to be known."""
    return bool(X.shape[1] > _MAX_UNRESOLVED_COLUMNS)


def should_split_by_columns(X: Any, n_components: float | str | None) -> bool:
    """Return whether passes should be sums over column chunks. Unknown sizes mean tall data."""
    row_count, column_count = X.shape
    is_rechunking_cheap = X.numblocks[1] > 1 or row_count <= _MAX_RECHUNKED_ROWS
    # Unless n_components is a small count or a fraction, the fit forms the covariance or the Gram
    # matrix, so the partitioning must select the one of smaller order.
    max_iterative_count = row_count / _MIN_ORDER_PER_ITERATED_COMPONENT
    uses_iterative_solver = isinstance(n_components, Real) and n_components < max_iterative_count
    return bool(row_count < column_count and (is_rechunking_cheap or not uses_iterative_solver))


def merge_chunks(X: Any, axis: int, keep_other_axis: bool = False) -> Any:
    """Return `X` with one chunk along `axis`."""
    if X.numblocks[axis] == 1:
        return X
    # Dask estimates the size of a sparse chunk as if it were dense.
    if keep_other_axis or is_sparse_array(X) or math.isnan(X.shape[0]):
        return X.rechunk({axis: -1})
    return X.rechunk({axis: -1, 1 - axis: "auto"})


def get_chunk_offsets(X: Any) -> list[ChunkOffset]:
    """Return the offset of each chunk, in row-major order."""
    row_offsets, column_offsets = (
        itertools.accumulate(sizes[:-1], initial=0) for sizes in X.chunks
    )
    return [
        ChunkOffset(None if math.isnan(row) else row, column)
        for row, column in itertools.product(row_offsets, column_offsets)
    ]


def get_task_thread_count(X: Any) -> int:
    """Return the thread count of each task: 1, unless there are fewer chunks than threads."""
    client = getattr(get_scheduler(collections=[X]), "__self__", None)
    if client is not None and hasattr(client, "nthreads"):
        thread_counts = list(client.nthreads().values()) or [1]
    else:
        thread_counts = [dask.config.get("num_workers", None) or CPU_COUNT]
    return int(max(1, min(*thread_counts, sum(thread_counts) // X.npartitions)))


def align_weights(sample_weight: Any, X: Any) -> Any:
    """Return `sample_weight` as a Dask vector with the row chunks of `X`."""
    if is_data_frame(sample_weight):
        sample_weight = sample_weight.to_dask_array()
    weights = resolve_chunk_sizes(da.asarray(sample_weight))
    if weights.ndim == 0:
        weights = da.broadcast_to(weights, X.shape[:1], chunks=X.chunks[:1])
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {X.shape[:1]}!")
    return weights.rechunk(X.chunks[:1])


class ChunkReducer:
    """Maps every chunk of an array, and merges the results in a tree determined by the chunk count.

    The array's graph is optimized once, and reused by every reduction.
    """

    def __init__(self, X: Any, n_jobs: int | None, weights: Any = None) -> None:
        self._offsets = get_chunk_offsets(X)
        self._thread_count = n_jobs or get_task_thread_count(X)
        self._chunks = list(X.to_delayed().ravel())
        self._weights = [] if weights is None else list(weights.to_delayed())

    def reduce_chunks(
        self, map_chunk: Callable[..., Any], merge_results: Callable[..., Any], argument: Any
    ) -> Any:
        """Compute one graph, and return its result.

        It calls ``map_chunk(argument, chunk, weights, offset, thread_count)`` and
        ``merge_results(*results)``. A large `argument` is one node, which each worker fetches once.
        """
        token = uuid.uuid4().hex
        argument_key = f"hotelling-pass-{token}"
        layer: dict[Any, Any] = {}
        if sizeof(argument) > _MAX_INLINE_ARGUMENT_BYTES:
            layer[argument_key] = DataNode(argument_key, argument)
            argument = TaskRef(argument_key)
        keys = []
        for index, (chunk, offset) in enumerate(zip(self._chunks, self._offsets, strict=True)):
            key = (f"hotelling-chunk-{token}", index)
            # Column chunks all have the same weights.
            weights = self._weights and TaskRef(self._weights[index % len(self._weights)].key)
            inputs = (argument, TaskRef(chunk.key), weights or None)
            layer[key] = Task(key, map_chunk, *inputs, offset, self._thread_count)
            keys.append(key)
        while len(keys) > 1:
            groups = np.array_split(np.arange(len(keys)), math.ceil(len(keys) / _MERGE_FAN_IN))
            inputs_by_task = [[TaskRef(keys[index]) for index in group] for group in groups]
            keys = [(f"hotelling-merge-{token}", len(layer) + i) for i in range(len(groups))]
            for key, results in zip(keys, inputs_by_task, strict=True):
                layer[key] = Task(key, merge_results, *results)
        dependencies = self._chunks[:1] + self._weights[:1]
        graph = HighLevelGraph.from_collections(argument_key, layer, dependencies)
        return Delayed(keys[0], graph, layer=argument_key).compute()
