"""Principal component analysis of data in memory."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from hotelling_pca import _core
from hotelling_pca._base_pca import BasePCA
from hotelling_pca._validation import (
    FLOAT32,
    N_JOBS_CONSTRAINTS,
    NONNEGATIVE_INTEGER,
    NONNEGATIVE_REAL,
    POSITIVE_INTEGER,
    MatrixLike,
    validate_matrix,
    validate_parameters,
    validate_weights,
)

_SPARSE_SOLVERS = ("auto", "arpack", "covariance_eigh")
_TRUNCATED_SOLVERS = ("arpack", "randomized")


class PCA(BasePCA):
    """Exact principal component analysis, with the interface of scikit-learn's ``PCA``.

    Every variance has a relative error of at most 1e-8 (1e-3 for float32 data). The data is read
    in place and never modified.

    Parameters
    ----------
    n_components : int, float, {"mle", "parallel"} or None, default=None
        The number of components; or a fraction in (0, 1) that their variance ratios must exceed
        in sum; or "mle" for Minka's criterion; or "parallel" for Horn's parallel analysis.
        None keeps min(n_samples, n_features), or one fewer for "arpack" and for sparse data.
    copy : bool, default=True
        Ignored: the data is neither copied nor modified.
    whiten : bool, default=False
        Whether to scale the scores to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        Restricts `n_components` and sparse input as in scikit-learn. Every value gives the exact
        result, from the solver that is fastest for the data.
    tol : float, default=0.0
        Ignored.
    iterated_power : int or "auto", default="auto"
        Ignored.
    n_oversamples : int, default=10
        Ignored.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Ignored.
    random_state : int, RandomState or None, default=None
        Ignored: the result is deterministic.
    standardize : bool, default=False
        Whether to divide each feature by its standard deviation.
    ddof : int, default=1
        Variances are divided by the number or total weight of the samples minus `ddof`.
    missing : {"error", "mean", "iterative"}, default="error"
        Whether NaN is an error, is replaced by the feature's mean, or is imputed by regularized
        iterative PCA, which requires an integer `n_components`.
    n_jobs : int or None, default=None
        The maximum number of threads; -1 is one per CPU. None is one per CPU, or in a worker
        process the number of CPUs per worker.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes. In each, the entry of largest magnitude is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each component, in descending order.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each variance divided by the total variance.
    singular_values_ : ndarray of shape (n_components,)
        The singular values of the centered, scaled and weighted data.
    mean_ : ndarray of shape (n_features,)
        The mean of each feature.
    scale_ : ndarray of shape (n_features,)
        The divisor of each feature: 1 unless `standardize`.
    loadings_ : ndarray of shape (n_features, n_components)
        The components times their standard deviations.
    noise_variance_ : float
        The mean of the min(n_samples, n_features) - n_components smallest variances.
    rank_ : int
        The number of components that are not rounding noise.
    n_components_ : int
        The number of components.
    n_samples_ : int
        The number of samples fitted.
    n_features_in_ : int
        The number of features fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if the data had names that are all strings.

    Examples
    --------
    >>> from hotelling_pca import PCA
    >>> pca = PCA(n_components=1).fit([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> pca.explained_variance_ratio_.round(12)
    array([0.8])
    """

    # scikit-learn's PCA has no `sample_weight`, so a pipeline routes it to `fit` only on request.
    __metadata_request__fit: ClassVar = {"sample_weight": False}

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [
            NONNEGATIVE_INTEGER,
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle", "parallel"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"full", *_SPARSE_SOLVERS, *_TRUNCATED_SOLVERS})],
        "tol": [NONNEGATIVE_REAL],
        "iterated_power": [StrOptions({"auto"}), NONNEGATIVE_INTEGER],
        "n_oversamples": [POSITIVE_INTEGER],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "standardize": ["boolean"],
        "ddof": [NONNEGATIVE_INTEGER],
        "missing": [StrOptions({"error", "mean", "iterative"})],
        "n_jobs": N_JOBS_CONSTRAINTS,
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        standardize: bool = False,
        ddof: int = 1,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.standardize = standardize
        self.ddof = ddof
        self.missing = missing
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: object = None, sample_weight: MatrixLike = None) -> Self:
        """Compute the components of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The data.
        y : object, default=None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a weight of 2 counts a sample twice.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit_matrix(X, sample_weight)
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: MatrixLike = None
    ) -> MatrixLike:
        """Compute the components of `X`, and project it on them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The data.
        y : object, default=None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a weight of 2 counts a sample twice.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The scores.
        """
        return self._compute_scores(*self._fit_matrix(X, sample_weight))

    def score_samples(self, X: MatrixLike) -> MatrixLike:
        """Compute the log-likelihood of each row under probabilistic PCA.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-likelihoods, which are -inf if `get_covariance` is singular.
        """
        density = self._get_orthonormal_model().get_density(self.noise_variance_)
        X = validate_matrix(self, X, reset=False)
        log_likelihoods = density.compute_log_likelihood(X, self.n_jobs)
        return self._cast_result(log_likelihoods) if X.dtype == FLOAT32 else log_likelihoods

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Compute the mean of `score_samples`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : object, default=None
            Ignored.

        Returns
        -------
        float
            The mean log-likelihood.
        """
        return float(self.score_samples(X).mean())

    def impute_missing(self, X: MatrixLike) -> MatrixLike:
        """Replace each NaN as `missing` specifies, which must not be "error".

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. They are not modified.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows without NaN.
        """
        model = self._get_model()
        return model.impute_missing(validate_matrix(self, X, reset=False), self.n_jobs)

    @classmethod
    def load_model(cls, path: str | os.PathLike[str]) -> Self:
        """Read a JSON model that `save_model`, the crate or the command wrote.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        PCA
            A fitted estimator.

        Raises
        ------
        ValueError
            If the file is corrupt or has a newer format version.
        """
        model = _core.Model.decode_json(Path(path).read_bytes())
        estimator = cls(**model.get_parameters())
        estimator._set_fit_result(model, model.is_float32)
        estimator.n_features_in_ = len(estimator.mean_)
        if (feature_names := model.feature_names) is not None:
            estimator.feature_names_in_ = np.array(feature_names, dtype=object)
        return estimator

    def _fit_matrix(self, X: MatrixLike, sample_weight: MatrixLike) -> tuple[_core.Model, Any]:
        """Fit `X`, and return the model and the validated data."""
        validate_parameters(self)
        X = validate_matrix(self, X, reset=True)
        weights = validate_weights(sample_weight, X.shape[0])
        if weights is None and X.shape[0] <= self.ddof:
            raise ValueError(f"n_samples={X.shape[0]} must be greater than ddof={self.ddof}.")
        is_sparse = type(X) is not np.ndarray and issparse(X)
        model = self._build_options(X.shape[0], X.shape[1], is_sparse).fit_matrix(X, weights)
        self._set_fit_result(model, X.dtype == FLOAT32)
        return model, X

    def _set_fit_result(self, model: _core.Model, is_float32: bool) -> None:
        self.__dict__.update(model.get_attributes(is_float32, self.n_jobs))
        self._model = model
        self.n_samples_ = model.sample_count
        if self.n_components == 0:
            # The model has one component, because the crate has no empty models.
            for name in ("components_", "explained_variance_", "explained_variance_ratio_"):
                setattr(self, name, getattr(self, name)[:0])
            self.singular_values_ = self.explained_variance_.copy()
            self.n_components_ = self.rank_ = 0
            direction_count = min(self.n_samples_, len(self.mean_))
            self.noise_variance_ = self.mean_.dtype.type(model.total_variance / direction_count)

    def _build_options(self, n_samples: int, n_features: int, is_sparse: bool) -> _core.FitOptions:
        component_selection = self._validate_n_components(n_samples, n_features, is_sparse)
        return _core.FitOptions(
            1 if component_selection == 0 else component_selection,
            standardize=self.standardize,
            whiten=self.whiten,
            ddof=self.ddof,
            missing=self.missing,
            n_jobs=self.n_jobs,
        )

    def _validate_n_components(
        self, n_samples: int, n_features: int, is_sparse: bool
    ) -> float | str | None:
        """Return `n_components` as `_core.FitOptions` accepts it, or raise scikit-learn's error."""
        component_selection, solver = self.n_components, self.svd_solver
        max_component_count = min(n_samples, n_features)
        if is_sparse and solver not in _SPARSE_SOLVERS:
            raise TypeError(
                'PCA only support sparse inputs with the "arpack" and "covariance_eigh" solvers, '
                f'while "{solver}" was passed. See TruncatedSVD for a possible alternative.'
            )
        is_truncated = solver in _TRUNCATED_SOLVERS
        if component_selection is None:
            omits_last_component = solver == "arpack" or (is_sparse and solver == "auto")
            return max(max_component_count - 1, 1) if omits_last_component else None
        if isinstance(component_selection, str):
            if is_truncated:
                raise ValueError(
                    f"n_components={component_selection!r} cannot be a string "
                    f"with svd_solver={solver!r}"
                )
            if component_selection == "mle" and n_samples < n_features:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
            return component_selection
        min_component_count = 1 if is_truncated else 0
        if not min_component_count <= component_selection <= max_component_count:
            requirement = f"between {min_component_count} and"
        elif solver == "arpack" and component_selection == max_component_count:
            requirement = "strictly less than"
        else:
            return (
                int(component_selection)
                if isinstance(component_selection, Integral)
                else float(component_selection)
            )
        raise ValueError(
            f"n_components={component_selection} must be {requirement} "
            f"min(n_samples, n_features)={max_component_count} "
            f"with svd_solver={'full' if solver == 'auto' else solver!r}"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.svd_solver in _SPARSE_SOLVERS
        tags.input_tags.allow_nan = self.missing != "error"
        return tags
