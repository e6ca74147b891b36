"""The estimators' base class: a model in the extension, and its copy in the fitted attributes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from hotelling_pca import _core
from hotelling_pca._validation import (
    FLOAT32,
    FLOAT64,
    FloatArray,
    MatrixLike,
    convert_sparse_to_float64,
    is_native_array,
    validate_matrix,
)


class BaseDecomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A linear map from rows to scores.

    Users assign to the fitted attributes and modify them in place. Every operation therefore
    compares them with the fitted model, and builds another model from them if they differ.
    """

    components_: FloatArray
    n_jobs: int | None
    _model: _core.Model | None = None

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Project rows on the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The scores: float32 if both `X` and ``components_`` are, otherwise float64.
        """
        model = self._get_model()
        return self._compute_scores(model, validate_matrix(self, X, reset=False))

    def inverse_transform(self, X: MatrixLike) -> MatrixLike:
        """Map scores back to the space of the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            The scores.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows in the span of the components that have these scores.
        """
        model = self._get_model()
        return model.reconstruct_rows(self._validate_scores(X), self.n_jobs)

    def _validate_scores(self, X: MatrixLike) -> FloatArray:
        if not is_native_array(X):
            X = check_array(
                X,
                dtype=[FLOAT64, FLOAT32],
                ensure_all_finite=False,
                input_name="X",
            )
        scores: FloatArray = X
        if scores.dtype == FLOAT32 and self._is_float32():
            return scores
        return scores.astype(FLOAT64, copy=False)

    def _compute_scores(self, model: _core.Model | _core.Rotation, X: Any) -> FloatArray:
        is_float32 = self._is_float32()
        if not is_float32 and X.dtype == FLOAT32 and not isinstance(X, np.ndarray):
            X = convert_sparse_to_float64(X)
        scores = model.transform_rows(X, is_float32, self.n_jobs)
        return scores if len(self.components_) else scores[:, :0]

    def _is_float32(self) -> bool:
        return bool(np.asarray(self.components_).dtype == FLOAT32)

    def _get_model(self) -> _core.Model:
        """Return the model that the current attributes describe."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._model is not None and self._model.matches_attributes(self.components_):
            return self._model
        return self._build_model(mean=0.0, scale=1.0)

    def _build_model(self, mean: Any, scale: Any, variances: Any = None) -> _core.Model:
        """Return a model with ``components_`` and these attributes. A scalar is broadcast."""
        components = check_array(
            self.components_, dtype=FLOAT64, ensure_min_samples=0, input_name="components_"
        )
        if len(components) == 0:
            # A model has at least one component, so add one without effect: a zero row, or, if
            # `variances` is given, a unit vector with variance 0.
            shape = (1, components.shape[1])
            components = np.zeros(shape) if variances is None else np.eye(*shape)
            variances = 0.0
        elif variances is None:
            variances = 1.0
        component_count, feature_count = components.shape
        return _core.Model.build_from_attributes(
            np.require(components, requirements="A"),
            _broadcast_attribute("mean_", mean, feature_count),
            _broadcast_attribute("scale_", scale, feature_count),
            _broadcast_attribute("explained_variance_", variances, component_count),
            self._model.noise_variance if self._model else 0.0,
            max(component_count, self._model.sample_count if self._model else 0),
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _broadcast_attribute(name: str, value: Any, length: int) -> FloatArray:
    vector = np.array(value, dtype=FLOAT64).reshape(-1)
    if np.ndim(value) == 0:
        return np.repeat(vector, length)
    if len(vector) != length:
        raise ValueError(f"{name} has length {len(vector)}, expected {length} from components_.")
    return vector
