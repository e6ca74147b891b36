"""The results of the estimators' diagnostic methods."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from hotelling_pca import _core
from hotelling_pca._validation import FloatArray, MatrixLike

if TYPE_CHECKING:
    from hotelling_pca._base_pca import BasePCA


class ControlLimits(NamedTuple):
    """The result of ``compute_control_limits``.

    Attributes
    ----------
    t_squared : float
        The upper limit of Hotelling's T².
    q : float
        The upper limit of the reconstruction error.
    """

    t_squared: float
    q: float


class RotatedLoadings:
    """The result of ``rotate_loadings``.

    Attributes
    ----------
    method : str
        The rotation.
    loadings : ndarray of shape (n_features, n_components)
        The rotated loadings: ``loadings_ @ rotation_matrix``.
    rotation_matrix : ndarray of shape (n_components, n_components)
        The transformation, which is orthogonal for "varimax".
    correlations : ndarray of shape (n_components, n_components)
        The correlations of the rotated scores.
    """

    def __init__(self, estimator: "BasePCA", method: str) -> None:
        self.method = method
        self._estimator = estimator
        self._rotation: _core.Rotation | None = None
        self.loadings, self.rotation_matrix, self.correlations = self._get_rotation().get_matrices()

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Compute the rotated scores, which have unit variance over the fitted data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The scores.
        """
        return self._estimator._compute_rotated_scores(X, self)

    def _get_rotation(self) -> _core.Rotation:
        if self._rotation is None:
            self._rotation = self._estimator._build_rotation(self.method)
        return self._rotation

    def __getstate__(self) -> dict[str, Any]:
        # A rotation is not serializable. It is deterministic, so it is recomputed.
        return {**vars(self), "_rotation": None}


@dataclass(frozen=True, eq=False)
class Verification:
    """The result of ``verify_fit``. It is true if every check holds, and prints as a table.

    Attributes
    ----------
    holds : bool
        Whether every error is within its tolerance.
    checks : list of (str, float, float)
        The name, the relative error and the tolerance of each check.
    residuals : ndarray of shape (n_components,)
        The relative residual of each eigenpair of the covariance matrix.
    """

    holds: bool
    checks: list[tuple[str, float, float]]
    residuals: FloatArray
    _report_text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return self._report_text
