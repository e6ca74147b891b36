"""`PCA` and `TruncatedSVD` against scikit-learn and NumPy."""

import copy
import doctest
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context, decomposition
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import (
    assert_same_array,
    assert_same_attributes,
    compute_reference_variances,
    generate_data,
)

import hotelling_pca
from hotelling_pca import PCA, IncrementalPCA, TruncatedSVD

X = generate_data()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [0, 1, 3, 0.9])
@pytest.mark.parametrize("shape", [(60, 6), (9, 20)])
def test_pca_matches_sklearn(shape, n_components, whiten, dtype, tolerance):
    data = generate_data(*shape).astype(dtype)
    actual = PCA(n_components, whiten=whiten).fit(data)
    expected = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(data)
    assert_same_attributes(actual, expected, tolerance)
    assert type(actual.noise_variance_) is dtype
    scores = expected.transform(data)
    assert_same_array(actual.transform(data), scores, tolerance)
    assert_same_array(actual.fit_transform(data), scores, tolerance)
    assert_same_array(actual.get_covariance(), expected.get_covariance(), tolerance)
    assert_allclose(actual.get_precision(), expected.get_precision(), tolerance, tolerance)
    assert_allclose(actual.score_samples(data), expected.score_samples(data), tolerance)
    if n_components:
        expected_rows = expected.inverse_transform(scores)
        assert_same_array(actual.inverse_transform(scores), expected_rows, tolerance)


@pytest.mark.parametrize("convert_input", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_truncated_svd_matches_sklearn(convert_input):
    data = convert_input(X + 1e3)
    actual = TruncatedSVD(3).fit(data)
    expected = decomposition.TruncatedSVD(3, algorithm="arpack", random_state=0).fit(data)
    assert_same_attributes(actual, expected, 1e-8)
    assert_same_array(actual.transform(data), expected.transform(data), 1e-8)


@pytest.mark.parametrize("svd_solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
def test_every_solver_is_exact_on_flat_spectrum_with_large_mean(svd_solver):
    data = np.random.default_rng(0).standard_normal((2000, 100)) + 1e8
    variances = PCA(5, svd_solver=svd_solver).fit(data).explained_variance_
    assert_allclose(variances, compute_reference_variances(data)[:5], rtol=1e-8)


def test_variance_fraction_must_be_exceeded():
    data = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    fractions = 0.4999, 0.5, 1 - 1e-16
    assert [PCA(fraction).fit(data).n_components_ for fraction in fractions] == [1, 2, 2]


def test_standardization_decomposes_correlation_matrix():
    pca = PCA(standardize=True, ddof=0).fit(X)
    assert_allclose(pca.scale_, X.std(axis=0))
    assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.corrcoef(X.T))[::-1])
    assert_allclose(pca.loadings_ @ pca.loadings_.T, np.corrcoef(X.T))
    assert_allclose(pca.get_covariance(), np.cov(X.T, ddof=0))
    assert_allclose(pca.get_precision(), np.linalg.inv(np.cov(X.T, ddof=0)))
    distribution = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0))
    assert_allclose(pca.score_samples(X), distribution.logpdf(X))


def test_weights_equal_row_repetition():
    weights = np.arange(len(X)) % 4
    pca = PCA().fit(X, sample_weight=weights)
    expected = compute_reference_variances(X.repeat(weights, axis=0))
    assert_allclose(pca.explained_variance_, expected)
    assert pca.verify_fit(X, weights)
    with pytest.raises(ValueError, match="-1"):
        PCA().fit(X, sample_weight=weights - 1)


def test_row_statistics_match_definitions():
    pca, reference_pca = PCA(2).fit(X), decomposition.PCA(2).fit(X)
    scores = reference_pca.transform(X)
    t_squared = (scores**2 / reference_pca.explained_variance_).sum(axis=1)
    squared_errors = ((X - reference_pca.inverse_transform(scores)) ** 2).sum(axis=1)
    assert_allclose(pca.compute_t_squared(X), t_squared)
    assert_allclose(pca.compute_reconstruction_error(X), squared_errors)
    empty_pca = PCA(0).fit(X)
    assert_array_equal(empty_pca.compute_t_squared(X), np.zeros(len(X)))
    assert_allclose(
        empty_pca.compute_reconstruction_error(X), ((X - X.mean(axis=0)) ** 2).sum(axis=1)
    )


def test_verification_rejects_other_data():
    pca = PCA(3).fit(X)
    assert pca.verify_fit(X).holds
    verification = pca.verify_fit(generate_data(seed=1))
    assert not verification
    assert any(error > tolerance for _, error, tolerance in verification.checks)


def test_singular_model_has_no_density():
    data = np.column_stack([X, X.sum(axis=1)])
    pca = PCA().fit(data)
    assert pca.rank_ == X.shape[1]
    assert pca.score(data) == -np.inf
    with pytest.raises(np.linalg.LinAlgError):
        pca.get_precision()


def flip_first_sign(pca):
    pca.components_[0] *= -1


def assign_oblique_components(pca):
    pca.components_ = np.arange(18.0).reshape(3, 6)


def shift_mean_in_place(pca):
    pca.mean_ += 1


def assign_variances(pca):
    pca.explained_variance_ = np.array([1.0, 4.0, 9.0])


def toggle_whitening(pca):
    pca.set_params(whiten=not pca.whiten)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("class_name", ["PCA", "IncrementalPCA"])
@pytest.mark.parametrize(
    "modify_estimator",
    [
        flip_first_sign,
        assign_oblique_components,
        shift_mean_in_place,
        assign_variances,
        toggle_whitening,
    ],
)
def test_transform_uses_modified_attributes(modify_estimator, class_name, whiten):
    actual = getattr(hotelling_pca, class_name)(3, whiten=whiten).fit(X)
    expected = decomposition.PCA(3, whiten=whiten).fit(X)
    scores = actual.transform(X)
    modify_estimator(actual)
    modify_estimator(expected)
    for estimator in actual, pickle.loads(pickle.dumps(actual)):
        assert_same_array(estimator.transform(X), expected.transform(X))
        assert_same_array(estimator.inverse_transform(scores), expected.inverse_transform(scores))


@pytest.mark.parametrize("estimator_class", [PCA, TruncatedSVD])
def test_float32_transform_uses_modified_and_sliced_components(estimator_class):
    data = X.astype(np.float32)
    estimator = estimator_class(3).fit(data)
    scores = estimator.transform(data)
    flip_first_sign(estimator)
    assert_allclose(estimator.transform(data), scores * [-1, 1, 1], atol=1e-4)
    estimator.components_ = estimator.components_[1:]
    assert_same_array(estimator.transform(data), scores[:, 1:], 1e-4)
    assert "loadings_" not in dir(estimator)


def test_assigned_attributes_need_no_fit():
    pca = PCA()
    pca.components_, pca.mean_ = np.array([[1.0, 2.0]]), np.array([1.0, 1.0])
    assert_array_equal(pca.transform([[2, 3]]), [[5.0]])
    pca.explained_variance_, pca.noise_variance_ = np.ones(1), 0.5
    with pytest.raises(ValueError, match="orthonormal"):
        pca.score([[2, 3]])
    pca.mean_ = np.zeros(3)
    with pytest.raises(ValueError, match="mean_ has length 3, expected 2"):
        pca.transform([[2, 3]])


def test_modified_model_does_not_whiten_rounding_noise():
    data = np.column_stack([X, X.mean(axis=1)])
    pca = PCA(whiten=True).fit(data)
    flip_first_sign(pca)
    assert_array_equal(pca.transform(data)[:, -1], 0.0)


def test_rounding_noise_may_precede_signal_component():
    # Column 1 is a multiple of column 0 up to a rounding error with more variance than column 2.
    large_column, small_column = np.random.default_rng(0).standard_normal((2, 500)) * [[30], [1e-2]]
    data = np.column_stack([1e7 + large_column, 1.1 * (1e7 + large_column), small_column]).astype(
        np.float32
    )
    assert_allclose(PCA().fit(data).get_covariance()[2, 2], small_column.var(ddof=1), rtol=0.02)
    pca = PCA(whiten=True).fit(data)
    assert pca.rank_ == 2
    flip_first_sign(pca)
    assert_allclose(pca.transform(data).std(axis=0, ddof=1), [1, 0, 1], atol=1e-3)


def test_transform_uses_attributes_with_fewer_features():
    pca = PCA(2).fit(X)
    pca.components_, pca.mean_, pca.n_features_in_ = pca.components_[:, :3], pca.mean_[:3], 3
    assert_allclose(pca.transform(X[:, :3]), (X[:, :3] - pca.mean_) @ pca.components_.T)


@pytest.mark.parametrize("estimator", [PCA(2), IncrementalPCA(2), TruncatedSVD(2)], ids=repr)
def test_pickle_contains_versioned_serialization(estimator):
    pickled_bytes = pickle.dumps(estimator.fit(X))
    assert b"hotelling.model" in pickled_bytes
    for restored_estimator in pickle.loads(pickled_bytes), copy.deepcopy(estimator):
        assert_array_equal(restored_estimator.transform(X), estimator.transform(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saved_model_loads_unchanged(tmp_path, dtype):
    frame, path = pd.DataFrame(X.astype(dtype), columns=list("abcdeé")), tmp_path / "model.json"
    pca = PCA(2, whiten=True, standardize=True, ddof=0, missing="mean").fit(frame)
    pca.save_model(path)
    assert list(tmp_path.iterdir()) == [path]
    loaded_pca = PCA.load_model(path)
    assert loaded_pca.get_params() == pca.get_params()
    assert_same_attributes(loaded_pca, pca, tolerance=0)
    assert_array_equal(loaded_pca.transform(frame), pca.transform(frame))
    path.write_bytes(path.read_bytes().replace(b'"samples":60', b'"samples":61'))
    with pytest.raises(ValueError, match="checksum"):
        PCA.load_model(path)
    flip_first_sign(pca)
    pca.save_model(path)
    assert_allclose(PCA.load_model(path).transform(frame), pca.transform(frame), atol=1e-5)
    with pytest.raises(ValueError, match="unmodified"):
        pca.verify_fit(frame)


@pytest.mark.skipif(os.name != "posix", reason="uses file modes and named pipes")
def test_save_model_preserves_permissions_and_file_type(tmp_path):
    pca, path, pipe_path = PCA(1).fit(X), tmp_path / "model.json", tmp_path / "pipe"
    path.touch(0o600)
    pca.save_model(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert PCA.load_model(path).get_params() == pca.get_params()
    os.mkfifo(pipe_path)
    with open(os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        pca.save_model(pipe_path)
        assert reader.read() == path.read_bytes()
    with pytest.raises(FileNotFoundError, match="absent/model.json"):
        pca.save_model(tmp_path / "absent/model.json")


def test_model_file_of_crate_loads():
    path = Path(__file__).parents[2] / "tests/stored/model-v1.json"
    payload = json.loads(path.read_bytes())["payload"]
    assert_allclose(PCA.load_model(path).components_, payload["components"], rtol=1e-7)


def test_grid_search_matches_sklearn():
    def run_grid_search(pca):
        grid = {"pca__n_components": [1, 3, 5]}
        search = GridSearchCV(make_pipeline(pca, Ridge()), grid, cv=3).fit(X, X[:, 0] ** 2)
        return search.cv_results_["mean_test_score"]

    assert_allclose(run_grid_search(PCA()), run_grid_search(decomposition.PCA()))


def test_pipeline_routes_weights_only_on_request():
    weights = np.arange(len(X)) % 4
    with config_context(enable_metadata_routing=True):
        unweighted_pca, weighted_pca = PCA(2), PCA(2).set_fit_request(sample_weight=True)
        for pca in unweighted_pca, weighted_pca:
            pipeline = make_pipeline(pca, Ridge().set_fit_request(sample_weight=True))
            pipeline.fit(X, X[:, 0], sample_weight=weights)
    assert_allclose(unweighted_pca.mean_, X.mean(axis=0))
    assert_allclose(weighted_pca.mean_, np.average(X, axis=0, weights=weights))


def test_cached_parameter_validation_distinguishes_types():
    PCA(1).fit(X)
    for value in 1.0, [1]:
        with pytest.raises(ValueError, match="The 'n_components' parameter of PCA"):
            PCA(value).fit(X)


def test_patch_is_idempotent_and_reversible():
    original_class = decomposition.PCA
    try:
        hotelling_pca.patch_sklearn()
        hotelling_pca.patch_sklearn()
        assert decomposition.TruncatedSVD is TruncatedSVD
        assert type(pickle.loads(pickle.dumps(original_class()))) is original_class
    finally:
        hotelling_pca.unpatch_sklearn()
    assert decomposition.PCA is original_class


@pytest.mark.parametrize("name", ["PCA", "IncrementalPCA", "TruncatedSVD", "eigh", "patch_sklearn"])
def test_docstring_example_runs(name):
    example = doctest.DocTestFinder(recurse=False).find(getattr(hotelling_pca, name))[0]
    test_counts = doctest.DocTestRunner().run(example)
    assert test_counts.attempted > 0
    assert test_counts.failed == 0
