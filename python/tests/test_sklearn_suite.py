"""The installed scikit-learn's own tests of the three estimators, run under `patch_sklearn`."""

import importlib

import numpy as np
import pytest

import hotelling_pca

TEST_MODULE_NAMES = ["test_pca", "test_incremental_pca", "test_truncated_svd"]

_PRIVATE_FUNCTION_REASON = "tests only a private function of scikit-learn"
SKIP_REASONS = {
    "test_pca_svd_solver_auto": "reads the private attribute _fit_svd_solver",
    "test_assess_dimension_bad_rank": _PRIVATE_FUNCTION_REASON,
    "test_assess_dimension_rank_one": _PRIVATE_FUNCTION_REASON,
    "test_small_eigenvalues_mle": _PRIVATE_FUNCTION_REASON,
}


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request):
    return request.param


def import_patched_tests():
    """Return the tests and fixtures of the modules, for pytest to collect from this one."""
    hotelling_pca.patch_sklearn()
    try:
        modules = [
            importlib.import_module(f"sklearn.decomposition.tests.{name}")
            for name in TEST_MODULE_NAMES
        ]
    finally:
        hotelling_pca.unpatch_sklearn()
    assert all(module.PCA is hotelling_pca.PCA for module in modules)
    members = {"X_sparse": modules[-1].X_sparse}
    for module_name, module in zip(TEST_MODULE_NAMES, modules, strict=True):
        for name, test in vars(module).items():
            if name in SKIP_REASONS:
                test = pytest.mark.skip(reason=SKIP_REASONS[name])(test)
            if name.startswith("test_"):
                members[f"{module_name}__{name}"] = test
    return members


globals().update(import_patched_tests())
