"""The cache of inputs. They are headerless arrays, so all implementations read the same bytes."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import scipy.sparse

from .case import EIGEN_OPERATIONS, Case
from .generators import Array, generate_input

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent.parent
CACHE_DIRECTORY = Path(os.environ.get("PEERS_CACHE", BENCHMARK_DIRECTORY / "cache")).resolve()
DTYPES: dict[str, Any] = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "u8": np.uint8,
    "i8": np.int8,
    "u16": np.uint16,
    "i16": np.int16,
}


def ensure_cache_entry(cache_key: str, write_entry: Callable[[Path], None]) -> Path:
    """Return the directory of `cache_key`, created atomically with `write_entry` if absent."""
    directory = CACHE_DIRECTORY / cache_key.replace(" ", "_")
    if not directory.exists():
        temp_directory = CACHE_DIRECTORY / f"temp-{os.getpid()}-{directory.name}"
        temp_directory.mkdir(parents=True)
        try:
            write_entry(temp_directory)
            temp_directory.rename(directory)
        finally:
            shutil.rmtree(temp_directory, ignore_errors=True)
    return directory


def ensure_input(case: Case) -> Path:
    """Return the directory of the input, shared by cases that differ in operation or options."""
    matrix_kind = "symmetric" if case.operation in EIGEN_OPERATIONS else "data"
    matrix_kind = "incomplete" if case.imputation else matrix_kind
    row_count, column_count = case.shape
    cache_key = (
        f"{matrix_kind} {row_count}x{column_count} {case.dtype} {case.layout} {case.distribution}"
    )
    return ensure_cache_entry(cache_key, lambda path: write_input(case, generate_input(case), path))


def densify_matrix(x: Any) -> Array:  # noqa: ANN401 (scipy has no type stubs)
    """Return `x` as a dense array."""
    return np.asarray(x.toarray() if scipy.sparse.issparse(x) else x)


def _create_strided_view(case: Case, elements: Array) -> Array:
    byte_strides = [stride * elements.itemsize for stride in case.strides]
    return np.ndarray(case.shape, elements.dtype, elements.view(np.uint8), strides=byte_strides)


def write_input(case: Case, x: Array, directory: Path) -> None:
    """Write `x` to `directory` in the case's type and layout."""
    dtype = DTYPES[case.dtype]
    if case.is_sparse:
        sparse_matrix = scipy.sparse.coo_array(x, dtype=dtype).asformat(case.layout)
        sparse_matrix.data.tofile(directory / "x")
        sparse_matrix.indices.astype(np.int32).tofile(directory / "indices")
        sparse_matrix.indptr.astype(np.int32).tofile(directory / "offsets")
        return
    x = densify_matrix(x).astype(dtype, copy=False)
    if case.layout == "csv":
        import polars  # Imported on demand, to reduce the startup time of other runs.

        polars.from_numpy(x, orient="row").write_csv(directory / "x.csv", float_precision=6)
    elif case.layout == "npy":
        np.save(directory / "x.npy", x)
    else:
        elements = np.zeros(max(np.multiply(case.shape, case.strides)), dtype)
        _create_strided_view(case, elements)[:] = x
        elements.tofile(directory / "x")


def read_input(case: Case, directory: Path) -> Array:
    """Read the matrix that `write_input` wrote."""
    if case.layout == "csv":
        import polars

        return np.asarray(polars.read_csv(directory / "x.csv").to_numpy())
    if case.layout == "npy":
        return np.asarray(np.load(directory / "x.npy"))
    elements = np.fromfile(directory / "x", DTYPES[case.dtype])
    if not case.is_sparse:
        return _create_strided_view(case, elements)
    index_arrays = (np.fromfile(directory / name, np.int32) for name in ("indices", "offsets"))
    x: Array = getattr(scipy.sparse, f"{case.layout}_array")((elements, *index_arrays), case.shape)
    return x
