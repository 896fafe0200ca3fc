"""Within-class whitening, the preprocessing of `linear`, `svm` and `mlp`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_integer

_MIN_SHRINKAGE = 1e-4
# Lower bound of the within-class variance, which may be 0, as a fraction of the total variance.
_MIN_VARIANCE_FRACTION = 1e-9


class WithinClassWhitening(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Rescale features so that images of one class vary equally in every direction.

    Texture features are strongly correlated, and most of their variance is lighting and contrast.
    This divides by the classes' pooled covariance, shrunk as by Ledoit and Wolf (2004). It then
    keeps the directions in which the class means differ, and scales them to a mean variance of 1.
    Unlike scikit-learn's shrunk discriminant analysis, it forms no matrix larger than its input,
    so histograms may be long.

    Parameters
    ----------
    n_extra
        How many of the directions in which a class varies most to keep as well. A non-linear
        classifier needs them where a class is several clusters.
    """

    def __init__(self, n_extra: int = 32) -> None:
        self.n_extra = n_extra

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the linear map `components_`."""
        table, labels = validate_data(self, X, y, dtype=np.float64)
        n_extra = check_integer("n_extra", self.n_extra, 0)
        classes, codes = np.unique(labels, return_inverse=True)
        self.mean_ = table.mean(axis=0)
        table = table - self.mean_
        means = np.array([table[codes == code].mean(axis=0) for code in range(len(classes))])
        residuals = table - means[codes]

        variances, axes = _compute_principal_axes(residuals)
        shrinkage = _estimate_shrinkage(residuals, variances)
        min_variance = _MIN_VARIANCE_FRACTION * np.mean(table**2)
        floor = max(shrinkage * np.mean(residuals**2), min_variance) or 1.0
        # Outside the span of `axes` only the floor is left.
        gains = ((1 - shrinkage) * variances / floor + 1) ** -0.5 - 1

        def whiten_rows(rows: Floats) -> Floats:
            return rows + (rows @ axes.T * gains) @ axes

        basis, _ = np.linalg.qr(np.vstack([whiten_rows(means[1:] - means[0]), axes[:n_extra]]).T)
        self.components_ = whiten_rows(basis.T)
        self.components_ /= np.sqrt(np.mean((table @ self.components_.T) ** 2)) or 1.0
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return the whitened features."""
        check_is_fitted(self)
        return (validate_data(self, X, reset=False) - self.mean_) @ self.components_.T


def _compute_principal_axes(residuals: Floats) -> tuple[Floats, Floats]:
    """Return the variances in descending order, and their directions as rows."""
    row_count, feature_count = residuals.shape
    if row_count < feature_count:
        _, singular, axes = np.linalg.svd(residuals, full_matrices=False)
        return singular**2 / row_count, axes
    variances, columns = np.linalg.eigh(residuals.T @ residuals / row_count)
    return variances[::-1].clip(0), columns.T[::-1].copy()


def _estimate_shrinkage(residuals: Floats, variances: Floats) -> float:
    """Compute Ledoit and Wolf's estimate from the eigenvalues instead of the covariance matrix."""
    row_count, feature_count = residuals.shape
    squares = np.sum(variances**2)
    distance = squares - variances.sum() ** 2 / feature_count
    noise = (np.mean(np.sum(residuals**2, axis=1) ** 2) - squares) / row_count
    return float(np.clip(noise / distance, _MIN_SHRINKAGE, 1)) if distance > 0 else 1.0
