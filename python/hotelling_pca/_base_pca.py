"""The methods of a fitted, centered PCA, shared by all fitting algorithms."""

import copy
import os
import secrets
import shutil
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hotelling_pca import _core
from hotelling_pca._accumulation import accumulate_rows
from hotelling_pca._base import BaseDecomposition
from hotelling_pca._results import ControlLimits, RotatedLoadings, Verification
from hotelling_pca._validation import (
    FLOAT32,
    FLOAT64,
    FloatArray,
    MatrixLike,
    validate_matrix,
    validate_weights,
)


class BasePCA(BaseDecomposition):
    """A decomposition with a mean, a scale and a variance along each component."""

    whiten: bool
    mean_: FloatArray
    explained_variance_: FloatArray
    noise_variance_: Any

    @property
    def loadings_(self) -> FloatArray:
        """The components times their standard deviations, of shape (n_features, n_components)."""
        check_is_fitted(self)
        try:
            loadings = self._get_model(needs_variances=True).compute_loadings()
        except ValueError as error:
            # `dir` and the HTML representation read every property, even with invalid attributes.
            raise AttributeError(f"loadings_ is undefined: {error}") from error
        return self._cast_result(loadings[: len(self.components_)].T)

    def get_covariance(self) -> FloatArray:
        """Compute the covariance matrix of the probabilistic PCA model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The covariance, in the units of the data.
        """
        density = self._get_model(needs_variances=True).get_density(self.noise_variance_)
        return self._cast_result(density.compute_covariance(self.n_jobs))

    def get_precision(self) -> FloatArray:
        """Compute the inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The precision matrix.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the covariance is singular.
        """
        density = self._get_orthonormal_model().get_density(self.noise_variance_)
        return self._cast_result(density.compute_precision(self.n_jobs))

    def compute_t_squared(self, X: MatrixLike) -> MatrixLike:
        """Compute Hotelling's T²: the sum of each row's squared scores over their variances.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            T² in float64. Components that are rounding noise do not contribute.
        """
        model = self._get_model(needs_variances=True)
        return model.compute_t_squared(validate_matrix(self, X, reset=False), self.n_jobs)

    def compute_reconstruction_error(self, X: MatrixLike) -> MatrixLike:
        """Compute the Q statistic: each row's squared distance from its reconstruction.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Q in float64, in standardized units if the fit standardized.
        """
        model = self._get_model()
        X = validate_matrix(self, X, reset=False)
        return model.compute_reconstruction_error(X, self.n_jobs)

    def compute_control_limits(
        self, X_reference: MatrixLike, confidence: float = 0.99
    ) -> ControlLimits:
        """Compute the limits of `compute_t_squared` and `compute_reconstruction_error`.

        Parameters
        ----------
        X_reference : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of a period of normal operation, usually those that were fitted.
        confidence : float, default=0.99
            The probability that a new row from the same distribution is within each limit.

        Returns
        -------
        ControlLimits
            The limits ``t_squared`` and ``q``.
        """
        model = self._get_fitted_model("compute_control_limits")
        reference_accumulator = self._accumulate_reference_rows(X_reference)
        return ControlLimits(
            *model.compute_control_limits(reference_accumulator, confidence, self.n_jobs)
        )

    def rotate_loadings(self, method: str = "varimax") -> RotatedLoadings:
        """Rotate the loadings towards a simple structure.

        Parameters
        ----------
        method : {"varimax", "promax"}, default="varimax"
            The orthogonal or the oblique rotation.

        Returns
        -------
        RotatedLoadings
            The rotated loadings, which also transform rows. Later changes to the estimator do
            not affect them.
        """
        return RotatedLoadings(self._copy_fitted_estimator(), method)

    def verify_fit(self, X: MatrixLike, sample_weight: MatrixLike = None) -> Verification:
        """Measure whether the model is the PCA of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The data that was fitted.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that were fitted.

        Returns
        -------
        Verification
            The measured errors. It is true if all are within the accuracy guarantee.
        """
        model = self._get_fitted_model("verify_fit")
        X = validate_matrix(self, X, reset=False)
        weights = validate_weights(sample_weight, X.shape[0])
        return Verification(*model.verify_fit(X, weights, self.n_jobs))

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write the model as the JSON file that the crate and the command read.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace. It is replaced atomically, and keeps its permissions.
        """
        feature_names = getattr(self, "feature_names_in_", None)
        model = self._get_model(needs_variances=True)
        if len(self.components_) == 0:
            raise ValueError("save_model requires at least one component, got 0.")
        _replace_file(
            Path(path), model.encode_json(None if feature_names is None else list(feature_names))
        )

    def _accumulate_reference_rows(self, X: MatrixLike) -> _core.Accumulator:
        X = validate_matrix(self, X, reset=False)
        accumulator = _core.Accumulator(X.shape[1])
        accumulate_rows(accumulator, X, self.n_jobs, self._get_imputation_model())
        return accumulator

    def _get_imputation_model(self) -> _core.Model | None:
        """Return the model if it imputes NaN."""
        return None if self.__dict__.get("missing", "error") == "error" else self._get_model()

    def _build_rotation(self, method: str) -> _core.Rotation:
        model = self._get_orthonormal_model()
        if len(self.components_) == 0:
            raise ValueError("rotate_loadings requires at least one component, got 0.")
        return _core.Rotation(model, method, self.n_jobs)

    def _compute_rotated_scores(self, X: MatrixLike, rotation: RotatedLoadings) -> MatrixLike:
        return self._compute_scores(rotation._get_rotation(), validate_matrix(self, X, reset=False))

    def _copy_fitted_estimator(self) -> Self:
        """Return an estimator that later changes to this one do not affect."""
        self._get_model()
        estimator_copy = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(estimator_copy, name, value.copy())
        return estimator_copy

    def _get_mean_scale_variances(self) -> tuple[Any, Any, Any]:
        """Return the mean, the scale and the variances. Only the mean must have been assigned."""
        return self.mean_, getattr(self, "scale_", 1.0), getattr(self, "explained_variance_", ())

    def _is_unmodified(self) -> bool:
        """Return whether the attributes still equal those of the fitted model."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        components, model = self.components_, self._model
        return model is not None and model.matches_attributes(
            components, *self._get_mean_scale_variances()
        )

    def _get_model(self, needs_variances: bool = False) -> _core.Model:
        is_unmodified = self._is_unmodified()
        model, missing = self._model, self.__dict__.get("missing", "error")
        if model is None or not is_unmodified:
            mean, scale, variances = self._get_mean_scale_variances()
            # scikit-learn has no scale_, so its users do not resize it along with components_.
            if np.all(np.equal(scale, 1.0)):
                scale = 1.0
            uses_variances = self.whiten or missing == "iterative"
            if not (needs_variances or (uses_variances and len(self.components_))):
                variances = None
            elif model is not None:
                variances = _zero_rounding_noise(model, variances, self._is_float32())
            model = self._build_model(mean, scale, variances)
        return model.apply_options(bool(self.whiten), missing)

    def _get_orthonormal_model(self) -> _core.Model:
        model = self._get_model(needs_variances=True)
        if model is not self._model and not model.is_orthonormal():
            raise ValueError("The rows of the assigned components_ must be orthonormal.")
        return model

    def _get_fitted_model(self, method_name: str) -> _core.Model:
        if not self._is_unmodified():
            raise ValueError(
                f"{method_name} requires a fitted model with at least one component, whose "
                "components_, mean_, scale_ and explained_variance_ are unmodified."
            )
        return self._get_model()

    def _cast_result(self, matrix: FloatArray) -> FloatArray:
        return matrix.astype(FLOAT32) if self._is_float32() else matrix


def _zero_rounding_noise(model: _core.Model, variances: Any, is_float32: bool) -> Any:
    """Return `variances` with 0 for each one that the fit classified as rounding noise."""
    noise_variances = np.array(
        model.list_rounding_noise_variances(), FLOAT32 if is_float32 else FLOAT64
    )
    return np.where(np.isin(variances, noise_variances), 0.0, variances)


def _replace_file(path: Path, text: str) -> None:
    """Write `text` to a temporary file and rename that to `path`, unless it is a pipe or device."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    target_path = path.resolve()
    temp_path = target_path.with_name(f".hotelling-{secrets.token_hex(8)}")
    try:
        with temp_path.open("x", encoding="utf-8") as stream:
            if target_path.exists():
                shutil.copymode(target_path, temp_path)
            stream.write(text)
        temp_path.replace(target_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if temp_path.exists():
            temp_path.unlink()
