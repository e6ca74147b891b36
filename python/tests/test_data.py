"""Input dtypes, layouts and containers: results, allocations, immutability and error messages."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition
from support import assert_same_array, assert_same_attributes, generate_data

from hotelling_pca import PCA, IncrementalPCA, TruncatedSVD, _validation

X = np.abs(generate_data() * 4).round()
IN_PLACE_DTYPES = ["f8", "f4", "f2", "u1", "i1", "u2", "i2", "?"]


def assert_matches_dense_fit(data, dense_data, tolerance=1e-9):
    pca, expected = PCA(3), decomposition.PCA(3, svd_solver="full").fit(dense_data)
    assert_same_array(pca.fit_transform(data), expected.transform(dense_data), tolerance)
    assert_same_attributes(pca, expected, tolerance)
    assert_same_array(pca.transform(data), expected.transform(dense_data), tolerance)


@pytest.mark.parametrize("dtype", [*IN_PLACE_DTYPES, "i4", "u4", "i8", "u8", ">f8", "g", "O"])
def test_dtype_matches_sklearn(dtype):
    data = (X > 10 if dtype == "?" else X).astype(dtype)
    assert_matches_dense_fit(data, data, 1e-3 if dtype in ("f2", "f4") else 1e-9)


def build_unaligned_array(data):
    unaligned = np.zeros(data.nbytes + 1, np.uint8)[1:].view(data.dtype).reshape(data.shape)
    unaligned[:] = data
    return unaligned


def build_record_field_view(data):
    records = np.zeros(data.shape, [("value", "f8"), ("flag", "u1")])
    records["value"] = data
    return records["value"]


@pytest.mark.parametrize(
    "convert_input",
    [
        np.asfortranarray,
        lambda data: data[::-1, ::-1],
        lambda data: data[::2, 1:5],
        lambda data: data.repeat(2, axis=1)[:, ::2],
        lambda data: np.lib.stride_tricks.sliding_window_view(data[:, 0], 5),
        build_unaligned_array,
        build_record_field_view,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda data: pd.DataFrame(data).astype({0: "int32", 1: "Float64"}),
        pl.DataFrame,
    ],
)
def test_layout_matches_contiguous_array(convert_input):
    data = convert_input(X)
    assert_matches_dense_fit(data, np.array(data, dtype=np.float64))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-3)])
def test_components_of_several_copy_blocks_match_sklearn(dtype, tolerance):
    data = np.random.default_rng(0).standard_normal((5, 150_001)) * np.arange(1, 6)[:, None]
    data[:, -1] *= 100
    assert_matches_dense_fit(data.astype(dtype), data.astype(dtype), tolerance)


def test_broadcast_rows_have_no_variance():
    assert_array_equal(PCA().fit(np.broadcast_to(X[0], (9, 6))).explained_variance_, np.zeros(6))


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("convert_input", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_float64_model_projects_low_precision_data_in_float64(convert_input, dtype):
    data = np.tile(X, (500, 1))
    pca = PCA(2).fit(X)
    expected = (data - pca.mean_) @ pca.components_.T
    assert_same_array(pca.transform(convert_input(data.astype(dtype))), expected, 1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_sparse_format_matches_dense(sparse_format, container, dtype):
    dense_data = np.where(X > 8, X, 0).astype(dtype)
    data = getattr(sparse, f"{sparse_format}_{container}")(dense_data)
    assert_matches_dense_fit(data, dense_data, 1e-3 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
def test_unsorted_duplicate_indices_are_summed_in_a_copy(container, index_dtype):
    generator = np.random.default_rng(0)
    indices = generator.integers(0, 10, 80).astype(index_dtype)
    values, offsets = generator.random(80), np.arange(0, 81, 8, dtype=index_dtype)
    data = container((values.copy(), indices.copy(), offsets), shape=(10, 10))
    assert_matches_dense_fit(data, data.toarray())
    assert_array_equal(data.indices, indices)
    assert_array_equal(data.data, values)


@pytest.mark.parametrize("estimator_class", [PCA, TruncatedSVD])
def test_unsorted_indices_are_sorted_once(monkeypatch, estimator_class):
    data, canonicalize_spy = (
        sparse.csr_array(X)[:, ::-1],
        Mock(wraps=_validation.canonicalize_sparse),
    )
    monkeypatch.setattr(_validation, "canonicalize_sparse", canonicalize_spy)
    estimator_class(2).fit_transform(data)
    assert canonicalize_spy.call_count == 1
    assert not data.has_sorted_indices


def test_out_of_range_sparse_index_is_rejected():
    data = sparse.csr_array(X)
    data.indices[7] = 99
    with pytest.raises(ValueError, match="indices must be < 6"):
        PCA(2).fit(data)


@pytest.mark.parametrize("estimator_class", [PCA, IncrementalPCA, TruncatedSVD])
@pytest.mark.parametrize("dtype", IN_PLACE_DTYPES)
def test_read_only_memory_map_is_not_copied(tmp_path, dtype, estimator_class):
    np.save(tmp_path / "data.npy", np.tile(X - 8, (500, 10)).clip(0).astype(dtype))
    data = np.load(tmp_path / "data.npy", mmap_mode="r")
    assert measure_peak_allocation(estimator_class(2).fit_transform, data) < data.size / 4


@pytest.mark.parametrize("convert_input", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame])
def test_container_is_not_copied(convert_input):
    dense_data = np.tile(X, (500, 10))
    assert (
        measure_peak_allocation(PCA(2).fit_transform, convert_input(dense_data))
        < dense_data.size / 4
    )


def measure_peak_allocation(function, data):
    """Return the peak bytes that Python and NumPy allocate. Rust allocations are not traced."""
    tracemalloc.start()
    try:
        function(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator_class", [PCA, IncrementalPCA, TruncatedSVD])
@pytest.mark.parametrize("convert_input", [np.asarray, np.float32, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_error_reports_non_finite_entry_index(value, cause, convert_input, estimator_class):
    data = np.tile(X, (500, 1))
    data[29_000, 3] = value
    for method in estimator_class(2).fit, estimator_class(2).fit(X).transform:
        with pytest.raises(ValueError, match=f"Input X contains {cause}.*row 29000, column 3"):
            method(convert_input(data))


@pytest.mark.parametrize("method_name", ["fit", "transform"])
@pytest.mark.parametrize(
    "data",
    [X[0], X[None], X[:0], X[:, :0], X.astype(complex), [["a"] * 6] * 3, None, np.float64(1)],
    ids=["1-D", "3-D", "no rows", "no columns", "complex", "text", "None", "scalar"],
)
def test_invalid_data_raises_sklearn_error(data, method_name):
    with pytest.raises((TypeError, ValueError)) as expected_error:
        getattr(decomposition.PCA(2).fit(X), method_name)(data)
    with pytest.raises(expected_error.type) as actual_error:
        getattr(PCA(2).fit(X), method_name)(data)
    assert str(actual_error.value) == str(expected_error.value)


def test_output_containers_preserve_names_and_index():
    frame = pd.DataFrame(X, columns=list("abcdef"), index=range(100, 160))
    pca = PCA(2).set_output(transform="pandas")
    scores = pca.fit_transform(frame)
    assert list(scores.columns) == ["pca0", "pca1"]
    assert scores.index.equals(frame.index)
    assert_allclose(pca.set_output(transform="polars").transform(frame).to_numpy(), scores)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        pca.transform(X)
    assert not hasattr(pca.fit(X), "feature_names_in_")
