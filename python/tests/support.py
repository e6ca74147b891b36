"""Test data, and reference results from NumPy."""

import subprocess
import sys
import textwrap

import numpy as np
from numpy.testing import assert_allclose


def generate_data(n_samples=60, n_features=6, seed=0):
    """Return correlated features with distinct variances and nonzero means."""
    generator = np.random.default_rng(seed)
    basis = np.linalg.qr(generator.standard_normal((n_features, n_features)))[0]
    scores = generator.standard_normal((n_samples, n_features)) * np.geomspace(8, 0.5, n_features)
    return scores @ basis + generator.standard_normal(n_features)


def compute_reference_variances(X):
    """Return the principal variances from LAPACK's SVD, centering in extended precision."""
    centered = X.astype(np.longdouble) - X.mean(axis=0, dtype=np.longdouble)
    return np.linalg.svd(centered.astype(np.float64), compute_uv=False) ** 2 / (len(X) - 1)


def assert_same_attributes(actual, expected, tolerance=1e-9):
    """Compare every public fitted attribute of `expected`, and the dtypes of arrays."""
    attribute_names = [name for name in vars(expected) if name.endswith("_") and name[0] != "_"]
    assert "components_" in attribute_names
    for name in attribute_names:
        actual_value, expected_value = getattr(actual, name), getattr(expected, name)
        if name == "feature_names_in_":
            assert list(actual_value) == list(expected_value)
        else:
            assert_same_array(actual_value, expected_value, tolerance, name)


def assert_same_array(actual, expected, tolerance=1e-9, name=""):
    is_array = np.ndim(expected) > 0
    assert_allclose(actual, expected, tolerance, tolerance, err_msg=name, strict=is_array)


def run_script(source, timeout=600):
    """Run `source` in a new interpreter, and return its standard output."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
