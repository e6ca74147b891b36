"""Substitution of this package's estimators for those of scikit-learn."""

import sklearn.decomposition

from hotelling_pca._incremental_pca import IncrementalPCA
from hotelling_pca._pca import PCA
from hotelling_pca._truncated_svd import TruncatedSVD

_original_classes: dict[str, type] = {}


def patch_sklearn() -> None:
    """Replace ``PCA``, ``IncrementalPCA`` and ``TruncatedSVD`` in ``sklearn.decomposition``.

    Libraries that import these names after the call get this package's estimators. A name that
    was imported before it still refers to scikit-learn's class. Repeated
    calls have no further effect.

    Examples
    --------
    >>> import hotelling_pca
    >>> hotelling_pca.patch_sklearn()
    >>> from sklearn.decomposition import PCA
    >>> PCA is hotelling_pca.PCA
    True
    >>> hotelling_pca.unpatch_sklearn()
    """
    for replacement in (PCA, IncrementalPCA, TruncatedSVD):
        name = replacement.__name__
        _original_classes.setdefault(name, getattr(sklearn.decomposition, name))
        setattr(sklearn.decomposition, name, replacement)


def unpatch_sklearn() -> None:
    """Restore the classes that `patch_sklearn` replaced, if any."""
    while _original_classes:
        setattr(sklearn.decomposition, *_original_classes.popitem())
