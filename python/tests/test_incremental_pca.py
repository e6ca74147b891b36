"""`IncrementalPCA` equals one fit of all rows, for any batch sizes."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition
from support import assert_same_attributes, compute_reference_variances, generate_data

from hotelling_pca import IncrementalPCA, _accumulation, _incremental_pca

X = generate_data(101, 6)


@pytest.mark.parametrize("batch_size", [1, 10, 101])
def test_batches_match_one_sklearn_batch(batch_size):
    pca = IncrementalPCA(2).partial_fit(X[:2])
    for start in range(2, len(X), batch_size):
        pca.partial_fit(X[start : start + batch_size])
        assert pca.n_samples_seen_ == min(start + batch_size, len(X))
        assert_allclose(pca.mean_, X[: pca.n_samples_seen_].mean(axis=0))
    assert_same_attributes(pca, decomposition.IncrementalPCA(2).partial_fit(X))


def test_partial_fit_defers_decomposition():
    pca = IncrementalPCA(2).fit(X[:50]).partial_fit(X[50:])
    assert "components_" not in vars(pca)
    pca.mean_ = np.zeros(6)
    assert_allclose(pca.transform(X), X @ decomposition.PCA(2).fit(X).components_.T)
    assert "components_" in dir(pca.partial_fit(X))


@pytest.mark.parametrize(
    "copy_estimator", [copy.copy, copy.deepcopy, lambda pca: pickle.loads(pickle.dumps(pca))]
)
def test_copy_accumulates_independently(copy_estimator):
    pca = IncrementalPCA().partial_fit(X[:50])
    pca_copy = copy_estimator(pca).partial_fit(X[50:])
    assert_allclose(pca_copy.explained_variance_, compute_reference_variances(X))
    assert_allclose(pca.explained_variance_, compute_reference_variances(X[:50]))


def test_error_in_split_batch_preserves_state(monkeypatch):
    monkeypatch.setattr(_accumulation, "_MAX_UPDATE_COST", 1)
    batch = generate_data(1000, 6)
    batch[900, 4] = np.nan
    pca = IncrementalPCA().partial_fit(X)
    with pytest.raises(ValueError, match="NaN.*row 900, column 4"):
        pca.partial_fit(batch)
    pca.partial_fit(batch[:900])
    expected = compute_reference_variances(np.vstack([X, batch[:900]]))
    assert_allclose(pca.explained_variance_, expected)


def test_fit_refines_small_variances():
    generator = np.random.default_rng(0)
    basis = np.linalg.qr(generator.standard_normal((8, 8)))[0]
    data = generator.standard_normal((500, 8)) * np.geomspace(1, 1e-6, 8) @ basis
    variances = IncrementalPCA().fit(data).explained_variance_
    assert_allclose(variances, compute_reference_variances(data), rtol=1e-8)


def test_wide_data_needs_no_covariance_matrix():
    data = np.random.default_rng(0).standard_normal((12, 100_000))
    pca = IncrementalPCA(3).fit(sparse.csr_array(data[:6])).partial_fit(data[6:])
    assert_allclose(pca.explained_variance_, compute_reference_variances(data)[:3])
    assert_allclose(pca.var_, data.var(axis=0))


def test_wide_sparse_data_is_not_densified():
    # The dense data would require 160 GB, and the covariance matrix 320 GB.
    data = sparse.random_array((100_000, 200_000), density=1e-6, rng=0, format="csc")
    data += sparse.coo_array(([300.0, 200.0], ([0, 1], [0, 1])), shape=data.shape)
    expected = decomposition.PCA(2, svd_solver="arpack", random_state=0).fit(data)
    assert_allclose(IncrementalPCA(2).fit(data).explained_variance_, expected.explained_variance_)


def test_buffered_rows_move_to_accumulator(monkeypatch):
    monkeypatch.setattr(_incremental_pca, "_MAX_UNBUFFERED_FEATURES", 1)
    pca = IncrementalPCA(2).partial_fit(X[:2]).partial_fit(X[2:4]).partial_fit(X[4:])
    assert_allclose(pca.explained_variance_, compute_reference_variances(X)[:2])


def test_single_row_has_zero_variance():
    pca = IncrementalPCA(1).partial_fit(X[:1])
    assert pca.explained_variance_[0] == 0
    assert_allclose(pca.mean_, X[0])
