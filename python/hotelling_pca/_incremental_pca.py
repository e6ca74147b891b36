"""Exact principal component analysis of a sequence of row batches."""

import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.sparse import issparse
from sklearn.utils import Tags, metadata_routing

from hotelling_pca import _core
from hotelling_pca._accumulation import accumulate_rows, get_max_update_rows
from hotelling_pca._base_pca import BasePCA
from hotelling_pca._validation import (
    FLOAT32,
    FLOAT64,
    N_JOBS_CONSTRAINTS,
    POSITIVE_INTEGER,
    MatrixLike,
    validate_matrix,
    validate_parameters,
)

# The attributes that need an eigendecomposition, which `partial_fit` defers.
_DEFERRED_ATTRIBUTES = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "var_",
    "scale_",
    "noise_variance_",
    "rank_",
)
# Above this feature count the accumulator exceeds 128 MiB, so the rows are buffered
# while they use less memory than the accumulator would.
_MAX_UNBUFFERED_FEATURES = 4096


class IncrementalPCA(BasePCA):
    """Exact PCA over batches, with the interface of scikit-learn's ``IncrementalPCA``.

    It accumulates the covariance matrix, so the result is that of `PCA` on all rows, for any batch
    sizes. Memory grows with n_features², and not with the number of samples. `partial_fit` only
    accumulates; the first access to a result computes the components. Besides the attributes
    below, it has those of `PCA` other than ``n_samples_``, always in float64.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of components. None is min(n_samples, n_features) of the first batch.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    copy : bool, default=True
        Ignored: the data is never modified.
    batch_size : int or None, default=None
        The size of the first batch of `fit`, which limits ``n_components=None``. None is
        5 * n_features.
    n_jobs : int or None, default=None
        The maximum number of threads, as for `PCA`.

    Attributes
    ----------
    var_ : ndarray of shape (n_features,)
        The variance of each feature, with divisor n_samples.
    n_samples_seen_ : int
        The number of samples accumulated.
    batch_size_ : int
        The value of `batch_size` in `fit`.

    Examples
    --------
    >>> from hotelling_pca import IncrementalPCA
    >>> pca = IncrementalPCA(n_components=1)
    >>> for batch in [[2, 0], [-2, 0]], [[0, 1], [0, -1]]:
    ...     pca = pca.partial_fit(batch)
    >>> pca.explained_variance_ratio_.round(12)
    array([0.8])
    """

    __metadata_request__partial_fit: ClassVar = {"check_input": metadata_routing.UNUSED}

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [POSITIVE_INTEGER, None],
        "whiten": ["boolean"],
        "copy": ["boolean"],
        "batch_size": [POSITIVE_INTEGER, None],
        "n_jobs": N_JOBS_CONSTRAINTS,
    }

    n_samples_seen_: int
    n_components_: int
    # The added rows are in either `_accumulator` or `_row_buffer`.
    _accumulator: _core.Accumulator | None = None
    _row_buffer: tuple[Any, ...] = ()
    _buffered_bytes = 0

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Discard any earlier batches, and compute the components of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The data.
        y : object, default=None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        validate_parameters(self)
        X = validate_matrix(self, X, reset=True)
        n_samples, n_features = X.shape
        batch_size = self.batch_size or 5 * n_features
        # The first batch limits only the default number of components.
        first_batch_size = n_samples if self.n_components else min(batch_size, n_samples)
        component_count = self._validate_n_components(
            first_batch_size, n_features, is_first_batch=True
        )
        self._clear_deferred_attributes()
        self._accumulator, self._row_buffer, self._buffered_bytes = None, (), 0
        self._add_rows(X, component_count)
        self.batch_size_ = batch_size
        self._solve_eigenproblem(X)
        return self

    def partial_fit(self, X: MatrixLike, y: object = None, check_input: bool = True) -> Self:
        """Add a batch of rows. After an error the estimator is unchanged.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The batch.
        y : object, default=None
            Ignored.
        check_input : bool, default=True
            Ignored: validation makes no pass over the data.

        Returns
        -------
        self
            The fitted estimator.
        """
        validate_parameters(self)
        if issparse(X):
            raise TypeError(
                "IncrementalPCA.partial_fit does not support sparse input. Either convert data "
                "to dense or use IncrementalPCA.fit to do so in batches."
            )
        is_first_batch = not self._has_rows()
        X = validate_matrix(self, X, reset=is_first_batch)
        self._add_rows(X, self._validate_n_components(X.shape[0], X.shape[1], is_first_batch))
        return self

    def _validate_n_components(self, n_samples: int, n_features: int, is_first_batch: bool) -> int:
        """Return the number of components, or raise scikit-learn's error."""
        component_count = self.n_components
        if component_count is None:
            return min(n_samples, n_features) if is_first_batch else self.n_components_
        if component_count > n_features:
            raise ValueError(
                f"n_components={component_count} invalid for n_features={n_features}, "
                "need more rows than columns for IncrementalPCA processing"
            )
        if is_first_batch and component_count > n_samples:
            raise ValueError(
                f"n_components={component_count} must be less or equal to the batch "
                f"number of samples {n_samples} for the first partial_fit call."
            )
        if not is_first_batch and component_count != self.n_components_:
            raise ValueError(
                f"Number of input features has changed from {self.n_components_} to "
                f"{component_count} between calls to partial_fit! "
                "Try setting n_components to a fixed value."
            )
        return int(component_count)

    def _add_rows(self, X: Any, component_count: int) -> None:
        """Add all rows of `X`, or none if there is an error."""
        n_samples, n_features = X.shape
        row_count = n_samples + (self.n_samples_seen_ if self._has_rows() else 0)
        can_buffer = self._accumulator is None and n_features > _MAX_UNBUFFERED_FEATURES
        buffered_bytes = self._buffered_bytes + _count_bytes(X)
        if can_buffer and buffered_bytes < FLOAT64.itemsize * n_features**2:
            # This pass rejects NaN and infinity before the deferred decomposition.
            _core.compute_column_variances(X, self.n_jobs)
            self._row_buffer += (X.copy(),)
            self._buffered_bytes = buffered_bytes
        elif self._accumulator is not None and n_samples <= get_max_update_rows(n_features):
            try:
                self._accumulator.add_rows(X, self.n_jobs)
            finally:
                # `add_rows` completes the update before it raises `KeyboardInterrupt`.
                if self._accumulator.row_count == row_count:
                    self._clear_deferred_attributes()
                    self.n_samples_seen_ = row_count
        else:
            accumulator = copy.copy(self._accumulator) or _core.Accumulator(n_features)
            for batch in (*self._row_buffer, X):
                accumulate_rows(accumulator, batch, self.n_jobs)
            self._accumulator, self._row_buffer = accumulator, ()
        self._clear_deferred_attributes()
        self.n_samples_seen_ = row_count
        self.n_components_ = component_count

    def _solve_eigenproblem(self, all_rows: Any = None) -> None:
        """Set the deferred attributes, other than those that the user has assigned."""
        ddof = 1 if self.n_samples_seen_ > 1 else 0
        options = _core.FitOptions(
            self.n_components_, whiten=self.whiten, ddof=ddof, n_jobs=self.n_jobs
        )
        if self._accumulator is None:
            if len(self._row_buffer) > 1:
                self._row_buffer = (_stack_rows(self._row_buffer),)
            model = options.fit_matrix(self._row_buffer[0])
            variances = _core.compute_column_variances(self._row_buffer[0], self.n_jobs)
        else:
            model = options.fit_accumulator(self._accumulator)
            variances = self._accumulator.compute_variances(self.n_jobs)
            # Small variances need a second pass, which is possible if all rows are available.
            if all_rows is not None and not model.meets_accuracy_guarantee(
                all_rows.dtype == FLOAT32
            ):
                model = options.fit_matrix(all_rows)
        self._model = model
        for name, value in {**model.get_attributes(False, self.n_jobs), "var_": variances}.items():
            self.__dict__.setdefault(name, value)

    def _clear_deferred_attributes(self) -> None:
        for name in ("_model", *_DEFERRED_ATTRIBUTES):
            self.__dict__.pop(name, None)

    def _has_rows(self) -> bool:
        return self._accumulator is not None or bool(self._row_buffer)

    def _is_unmodified(self) -> bool:
        if self._model is None and self._has_rows():
            self._solve_eigenproblem()
        return super()._is_unmodified()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _DEFERRED_ATTRIBUTES and self._has_rows():
                self._solve_eigenproblem()
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(_DEFERRED_ATTRIBUTES if self._has_rows() else ())})

    def __copy__(self) -> Self:
        estimator_copy = object.__new__(type(self))
        estimator_copy.__dict__.update(vars(self), _accumulator=copy.copy(self._accumulator))
        return estimator_copy

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_rows() or "components_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _count_bytes(X: Any) -> int:
    return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if issparse(X) else X.nbytes)


def _stack_rows(batches: tuple[Any, ...]) -> Any:
    """Return all rows as one matrix, which is sparse if a batch is."""
    if not any(map(issparse, batches)):
        return np.vstack(batches)
    # SciPy has no float16, and the extension no sparse integers.
    batches = tuple(sparse.csr_array(X.astype(np.result_type(X.dtype, FLOAT32))) for X in batches)
    return sparse.vstack(batches, format="csr")
