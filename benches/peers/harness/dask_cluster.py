"""The implementations that fit a Dask array on a local cluster."""

import importlib
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array
import numpy as np
from distributed import Client, LocalCluster, wait

from .generators import Array
from .numpy_peers import compute_largest_eigenpairs
from .problem import Problem, RunOutput, TimedCall
from .storage import DTYPES

WORKER_COUNT = 2


@contextmanager
def prepare_cluster_call(implementation_name: str, problem: Problem) -> Iterator[TimedCall]:
    """Start the workers, load the chunks into their memory, and yield the call to time."""
    cluster = LocalCluster(
        n_workers=WORKER_COUNT,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=None,
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster):
        case = problem.case
        batch_row_count = case.batch or case.rows
        chunk_row_counts = [
            min(batch_row_count, case.rows - start)
            for start in range(0, case.rows, batch_row_count)
        ]
        dtype = DTYPES[case.dtype]
        input_path = problem.input_directory / "x"

        def read_chunk(block_id: tuple[int, int]) -> Array:
            shape = chunk_row_counts[block_id[0]], case.cols
            offset = block_id[0] * batch_row_count * case.cols * np.dtype(dtype).itemsize
            return np.fromfile(input_path, dtype, math.prod(shape), offset=offset).reshape(shape)

        chunk_sizes = tuple(chunk_row_counts), (case.cols,)
        x = dask.array.map_blocks(
            read_chunk, chunks=chunk_sizes, meta=np.empty((0, 0), dtype)
        ).persist()
        wait(x)
        yield _prepare_call(implementation_name, problem, x)


def _import_module(module_name: str) -> None:
    importlib.import_module(module_name)


def _prepare_call(implementation_name: str, problem: Problem, x: Any) -> TimedCall:  # noqa: ANN401 (dask array)
    case = problem.case
    if implementation_name == "dask map_blocks":
        # The baseline is XᵀX alone. Its untimed centering and decomposition allow validation.
        def compute_cross_product() -> Array:
            chunk_products = x.map_blocks(
                lambda chunk: (chunk.T @ chunk)[None],
                new_axis=2,
                chunks=(1, case.cols, case.cols),
                dtype=x.dtype,
            )
            return np.asarray(chunk_products.sum(axis=0).compute())

        column_sums = x.sum(axis=0).compute()
        scatter_matrix = compute_cross_product() - np.outer(column_sums, column_sums / case.rows)
        covariance = scatter_matrix / (case.rows - 1)
        output = RunOutput(*compute_largest_eigenpairs(case, covariance))
        return lambda: (compute_cross_product(), output)[1]

    if implementation_name == "dask-ml":
        from dask_ml.decomposition import PCA as DaskMlPCA

        model = DaskMlPCA(case.k, svd_solver="full")
    else:
        from hotelling_pca.dask import PCA

        model = PCA(case.k, whiten=case.whiten)
    # A worker would otherwise import the estimator's modules during the first timed call.
    Client.current().run(_import_module, type(model).__module__)
    return lambda: RunOutput(model.fit(x).explained_variance_, model.components_)
