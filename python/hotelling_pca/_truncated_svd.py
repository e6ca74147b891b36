"""The truncated singular value decomposition, without centering."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hotelling_pca import _core
from hotelling_pca._base import BaseDecomposition
from hotelling_pca._validation import (
    FLOAT32,
    N_JOBS_CONSTRAINTS,
    NONNEGATIVE_INTEGER,
    NONNEGATIVE_REAL,
    POSITIVE_INTEGER,
    FloatArray,
    MatrixLike,
    validate_matrix,
    validate_parameters,
)


class TruncatedSVD(BaseDecomposition):
    """The exact truncated SVD, with the interface of scikit-learn's ``TruncatedSVD``.

    Parameters
    ----------
    n_components : int, default=2
        The number of singular vectors, at most n_features. No more than n_samples are returned.
    algorithm : {"arpack", "randomized"}, default="randomized"
        "arpack" requires `n_components` < min(n_samples, n_features), as in scikit-learn. Both
        values give the exact result.
    n_iter : int, default=5
        Ignored.
    n_oversamples : int, default=10
        Ignored.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Ignored.
    random_state : int, RandomState or None, default=None
        Ignored: the result is deterministic.
    tol : float, default=0.0
        Ignored.
    n_jobs : int or None, default=None
        The maximum number of threads, as for `PCA`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors.
    singular_values_ : ndarray of shape (n_components,)
        The singular values, in descending order.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of the scores about their mean, with divisor n_samples. It is not sorted.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each variance divided by the total variance of the features.
    n_features_in_ : int
        The number of features fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if the data had names that are all strings.

    Examples
    --------
    >>> from hotelling_pca import TruncatedSVD
    >>> TruncatedSVD().fit([[3, 0, 0], [0, 4, 0]]).singular_values_.round(12)
    array([4., 3.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [POSITIVE_INTEGER],
        "algorithm": [StrOptions({"arpack", "randomized"})],
        "n_iter": [NONNEGATIVE_INTEGER],
        "n_oversamples": [POSITIVE_INTEGER],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "tol": [NONNEGATIVE_REAL],
        "n_jobs": N_JOBS_CONSTRAINTS,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Compute the singular vectors of `X`.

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
        self._fit_matrix(X)
        return self

    def fit_transform(self, X: MatrixLike, y: object = None) -> MatrixLike:
        """Compute the singular vectors of `X`, and project it on them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The data.
        y : object, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The scores.
        """
        return self._fit_matrix(X)

    def _fit_matrix(self, X: MatrixLike) -> FloatArray:
        """Fit `X`, and return its scores."""
        validate_parameters(self)
        X = validate_matrix(self, X, reset=True, min_features=2)
        component_count, max_component_count = int(self.n_components), min(X.shape)
        if self.algorithm == "arpack" and component_count >= max_component_count:
            raise ValueError(
                f"n_components({component_count}) must be < "
                f"min(n_samples, n_features)({max_component_count}) with algorithm='arpack'."
            )
        if component_count > X.shape[1]:
            raise ValueError(
                f"n_components({component_count}) must be <= n_features({X.shape[1]})."
            )
        options = _core.FitOptions(
            min(component_count, max_component_count), center=False, ddof=0, n_jobs=self.n_jobs
        )
        model = options.fit_matrix(X)
        is_float32 = X.dtype == FLOAT32
        scores = model.transform_rows(X, is_float32, self.n_jobs)
        variances = _core.compute_column_variances(scores, self.n_jobs)
        total_variance = _core.compute_column_variances(X, self.n_jobs).sum()
        variance_ratios = variances / total_variance if total_variance else np.zeros_like(variances)
        attributes = model.get_attributes(is_float32, self.n_jobs)
        self._model = model
        self.components_ = attributes["components_"]
        self.singular_values_ = attributes["singular_values_"]
        self.explained_variance_ = variances.astype(scores.dtype)
        self.explained_variance_ratio_ = variance_ratios.astype(scores.dtype)
        return scores
