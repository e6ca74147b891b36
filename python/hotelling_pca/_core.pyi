"""The extension module. It is private: only this package calls it.

A matrix argument is a 2-D array of a dtype in `_validation._DENSE_DTYPES`, or a SciPy CSR or CSC
matrix of float64 or float32 from `_validation.convert_matrix`. Every computation releases the GIL.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "VERSION",
    "Accumulator",
    "Density",
    "FitOptions",
    "Model",
    "Rotation",
    "compute_column_variances",
    "compute_eigenpairs",
    "compute_observed_means",
    "fit_partitions",
    "merge_observed_means",
    "merge_results",
    "process_chunk",
    "verify_chunks",
]

_Array: TypeAlias = NDArray[np.floating[Any]]
# Whether all checks hold; each check's name, error and tolerance; the residuals; the table.
_Verification: TypeAlias = tuple[bool, list[tuple[str, float, float]], _Array, str]

VERSION: str

@final
class FitOptions:
    """The crate's `Pca`."""

    def __new__(
        cls,
        n_components: float | str | None,
        *,
        center: bool = True,
        standardize: bool = False,
        whiten: bool = False,
        ddof: int = 1,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> Self: ...
    def fit_matrix(self, x: Any, weights: _Array | None = None) -> Model: ...
    def fit_accumulator(self, accumulator: Accumulator) -> Model: ...

@final
class Model:
    """The crate's `Model`. It is immutable, and pickles as its versioned serialization."""

    @staticmethod
    def build_from_attributes(
        components: _Array,
        mean: _Array,
        scale: _Array,
        variances: _Array,
        noise_variance: float,
        sample_count: int,
    ) -> Model: ...
    @property
    def noise_variance(self) -> float: ...
    @property
    def feature_names(self) -> list[str] | None: ...
    @property
    def is_float32(self) -> bool: ...
    @property
    def sample_count(self) -> int: ...
    @property
    def total_variance(self) -> float: ...
    def get_attributes(self, is_float32: bool, n_jobs: int | None) -> dict[str, Any]:
        """Return copies of the model's values, under the names of scikit-learn's attributes."""
    def get_parameters(self) -> dict[str, Any]:
        """Return the parameters of the estimator whose fit produces this model."""
    def list_rounding_noise_variances(self) -> list[float]: ...
    def matches_attributes(
        self, components: Any, mean: Any = None, scale: Any = None, variances: Any = None
    ) -> bool:
        """Return whether each argument other than None equals its value in `get_attributes`."""
    def apply_options(self, whiten: bool, missing: str) -> Model:
        """Return a model with these options: `self` if they are unchanged."""
    def meets_accuracy_guarantee(self, is_float32: bool) -> bool: ...
    def is_orthonormal(self) -> bool: ...
    def compute_loadings(self) -> _Array: ...
    def transform_rows(self, x: Any, allow_float32: bool, n_jobs: int | None) -> _Array: ...
    def reconstruct_rows(self, scores: _Array, n_jobs: int | None) -> _Array: ...
    def impute_missing(self, x: Any, n_jobs: int | None) -> _Array: ...
    def compute_t_squared(self, x: Any, n_jobs: int | None) -> _Array: ...
    def compute_reconstruction_error(self, x: Any, n_jobs: int | None) -> _Array: ...
    def compute_control_limits(
        self, reference: Accumulator, confidence: float, n_jobs: int | None
    ) -> tuple[float, float]: ...
    def get_density(self, noise_variance: float) -> Density: ...
    def verify_fit(self, x: Any, weights: _Array | None, n_jobs: int | None) -> _Verification: ...
    def encode_json(self, feature_names: list[str] | None) -> str: ...
    @staticmethod
    def decode_json(bytes: bytes) -> Model: ...
    @staticmethod
    def decode_bytes(bytes: bytes) -> Model: ...

@final
class Density:
    """The normal distribution of probabilistic PCA."""

    def compute_covariance(self, n_jobs: int | None) -> _Array: ...
    def compute_precision(self, n_jobs: int | None) -> _Array: ...
    def compute_log_likelihood(self, x: Any, n_jobs: int | None) -> _Array: ...

@final
class Rotation:
    """The crate's `RotatedLoadings`."""

    def __new__(cls, model: Model, method: str, n_jobs: int | None) -> Self: ...
    def get_matrices(self) -> list[_Array]: ...
    def transform_rows(self, x: Any, allow_float32: bool, n_jobs: int | None) -> _Array: ...

@final
class Accumulator:
    """The crate's `Covariance`. It pickles as its versioned serialization."""

    def __new__(cls, column_count: int) -> Self: ...
    @property
    def row_count(self) -> int: ...
    def add_rows(self, x: Any, n_jobs: int | None) -> None: ...
    def merge_accumulator(self, other: Accumulator) -> None: ...
    def compute_variances(self, n_jobs: int | None) -> _Array: ...
    def __copy__(self) -> Accumulator: ...
    @staticmethod
    def decode_bytes(bytes: bytes) -> Accumulator: ...

def compute_column_variances(x: Any, n_jobs: int | None) -> _Array:
    """Return the variance of each column, with the row count as divisor."""

def compute_eigenpairs(
    a: _Array,
    compute_vectors: bool,
    index_range: tuple[int, int] | None,
    value_interval: tuple[float, float] | None,
    n_jobs: int | None,
) -> tuple[_Array, _Array | None]:
    """Return the ascending eigenvalues as one row, and the eigenvectors as rows."""

def compute_observed_means(x: Any, weights: _Array | None) -> _Array:
    """Return two rows: the mean and the total weight of the finite entries of each column."""

def merge_observed_means(summaries: Sequence[_Array]) -> _Array: ...
def fit_partitions(
    options: FitOptions, run_pass: Callable[[bytes], bytes], is_column_partitioned: bool
) -> Model:
    """Fit, calling `run_pass` with each encoded pass for its encoded result over all chunks."""

def process_chunk(
    encoded_pass: bytes,
    x: Any,
    weights: _Array | None,
    first_column: int | None,
    n_jobs: int | None,
) -> bytes: ...
def merge_results(first_result: bytes, other_results: Sequence[bytes]) -> bytes: ...
def verify_chunks(
    model: Model,
    chunk_count: int,
    load_chunk: Callable[[int], tuple[Any, _Array | None]],
    thread_count: int,
) -> _Verification: ...
