"""The bindings of features that scikit-learn lacks. The crate's tests cover the numerics."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn import decomposition
from support import assert_same_array, generate_data

from hotelling_pca import PCA, eigh

X = generate_data(200, 6)


def generate_factor_data(n_samples=500, n_features=12, factor_count=3):
    generator = np.random.default_rng(0)
    loadings = np.arange(n_features) % factor_count == np.arange(factor_count)[:, None]
    factors = generator.standard_normal((n_samples, factor_count)) * [3, 2.5, 2]
    return factors @ loadings + generator.standard_normal((n_samples, n_features))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 1e-3), ("i8", 1e-10)])
@pytest.mark.parametrize(
    "subset_arguments",
    [
        {},
        {"subset_by_index": (0, 0)},
        {"subset_by_index": (3, 7)},
        {"subset_by_index": (17, 19)},
        {"subset_by_value": (-np.inf, 0)},
        {"subset_by_value": (5, np.inf)},
        {"subset_by_value": (1e3, 1e4)},
    ],
    ids=str,
)
def test_eigh_matches_scipy(subset_arguments, dtype, tolerance):
    a = np.random.default_rng(0).integers(-5, 6, (20, 20)).astype(dtype)
    a = a + a.T
    eigenvalues, eigenvectors = eigh(a, **subset_arguments)
    expected_values, expected_vectors = linalg.eigh(a, **subset_arguments)
    assert_same_array(eigenvalues, expected_values, tolerance)
    assert_same_array(eigh(a, eigvals_only=True, **subset_arguments), expected_values, tolerance)
    assert_same_array(np.abs(eigenvectors), np.abs(expected_vectors), tolerance)


def test_eigh_interval_is_half_open():
    assert_array_equal(eigh(np.diag([1, 2, 3]), True, subset_by_value=(1, 3)), [2, 3])


def test_eigh_accepts_empty_matrix():
    assert [array.shape for array in eigh(np.zeros((0, 0)))] == [(0,), (0, 0)]


@pytest.mark.parametrize(
    ("a", "subset_arguments", "message"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[1, 2], [0, 1]], {}, "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], {}, "NaN"),
        (np.eye(2) * 1j, {}, "real dtype"),
        (np.eye(2), {"subset_by_index": (1, 2)}, "subset_by_index is"),
        (np.eye(2), {"subset_by_value": (1, 1)}, "subset_by_value is"),
        (np.eye(2), {"subset_by_index": (0, 1), "subset_by_value": (0, 1)}, "Only one"),
    ],
)
def test_eigh_rejects_invalid_input(a, subset_arguments, message):
    with pytest.raises(ValueError, match=message):
        eigh(a, **subset_arguments)


def test_control_limits_match_distributions():
    pca, (n, k) = PCA(2).fit(X), (len(X), 2)
    limits = pca.compute_control_limits(X, confidence=0.95)
    assert_allclose(limits.t_squared, k * (n**2 - 1) / (n * (n - k)) * stats.f.ppf(0.95, k, n - k))
    assert 0.9 < np.mean(pca.compute_reconstruction_error(X) <= limits.q) < 0.99
    with pytest.raises(ValueError, match="confidence"):
        pca.compute_control_limits(X, confidence=1.5)


@pytest.mark.parametrize("method", ["varimax", "promax"])
def test_rotation_recovers_simple_structure(method):
    data = generate_factor_data()
    pca = PCA(3, standardize=True).fit(data)
    rotated_loadings = pca.rotate_loadings(method)
    assert_allclose(
        rotated_loadings.loadings, pca.loadings_ @ rotated_loadings.rotation_matrix, atol=1e-12
    )
    assert_array_equal((np.abs(rotated_loadings.loadings) > 0.5).sum(axis=1), 1)
    pca.fit(X)
    for rotation in rotated_loadings, pickle.loads(pickle.dumps(rotated_loadings)):
        scores = rotation.transform(data)
        assert_allclose(np.cov(scores.T), rotated_loadings.correlations, atol=1e-10)


def test_unknown_rotation_is_rejected():
    with pytest.raises(ValueError, match="expected 'varimax' or 'promax'"):
        PCA(2).fit(X).rotate_loadings("oblimin")


def test_criteria_select_factor_count():
    data = generate_factor_data()
    assert PCA("parallel").fit(data).n_components_ == 3
    assert PCA("mle").fit(data).n_components_ == decomposition.PCA("mle").fit(data).n_components_


@pytest.mark.parametrize("missing", ["mean", "iterative"])
def test_fit_with_missing_values_equals_fit_of_imputed_data(missing):
    data = generate_factor_data()
    is_missing = np.random.default_rng(1).random(data.shape) < 0.1
    data[is_missing] = np.nan
    pca = pickle.loads(pickle.dumps(PCA(3, missing=missing).fit(data)))
    imputed = pca.impute_missing(data)
    assert_array_equal(np.isnan(data), is_missing)
    assert_array_equal(imputed[~is_missing], data[~is_missing])
    if missing == "mean":
        assert_allclose(imputed, np.where(is_missing, np.nanmean(data, axis=0), data))
    expected = decomposition.PCA(3).fit(imputed)
    assert_allclose(pca.explained_variance_, expected.explained_variance_, rtol=1e-6)
    assert_allclose(pca.transform(data), expected.transform(imputed), atol=1e-5)
    assert_allclose(pca.score(data), expected.score(imputed), rtol=1e-6)
    assert pca.verify_fit(data)
    assert_allclose(pca.compute_control_limits(data), pca.compute_control_limits(imputed))
    pca.components_[0] *= -1
    assert_allclose(pca.impute_missing(data), imputed)
    data[3, 4] = np.inf
    with pytest.raises(ValueError, match="infinity.*row 3, column 4"):
        pca.fit(data)
