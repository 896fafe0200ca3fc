"""The nearest-neighbour classifier that the texture literature reports."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from texturekit._runtime.typing import Array, Floats, Integers
from texturekit._runtime.validation import check_integer
from texturekit.descriptors.distances import HISTOGRAM_METRICS
from texturekit.descriptors.search import Search

# `Search` looks for NaN and infinity block by block, while the rows are in the cache.
_VALIDATION_OPTIONS = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}


class NearestNeighbours(ClassifierMixin, BaseEstimator):
    """Classify by a vote of the `k` nearest training rows.

    The search is exact: it gives the neighbours that `pairwise_distances` would, without storing
    all distances. Ties in distance go to the first training row, and ties in votes to the class
    with the nearest row.

    Parameters
    ----------
    k
        The number of neighbours.
    metric
        `"chi2"`, `"intersection"` or `"log-likelihood"` for histograms; `"l1"`, `"euclidean"` or
        `"standardised"` for any features. The last learns its scale from the training rows alone.
        `texturekit.descriptors.distances.pairwise_distances` gives the formulas.
    n_jobs
        The number of threads, as in scikit-learn: None is one and -1 is all cores.

    Examples
    --------
    >>> model = NearestNeighbours(metric="chi2").fit([[9, 1], [1, 9]], ["fine", "coarse"])
    >>> model.predict([[7, 3], [0, 10]]).tolist()
    ['fine', 'coarse']
    """

    def __init__(self, k: int = 1, metric: str = "standardised", n_jobs: int | None = None) -> None:
        self.k = k
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store a copy of the training rows and their labels."""
        table, labels = validate_data(self, X, y, copy=True, order="C", **_VALIDATION_OPTIONS)
        # The check warns of one row per class, which is normal here. pandas gives text as objects.
        if labels.dtype.kind not in "iu" and not isinstance(labels[0], str):
            check_classification_targets(labels)
        _check_k(self.k, len(table))
        self._search = Search(self.metric, table)
        self.classes_, self._codes = np.unique(labels, return_inverse=True)
        return self

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Integers] | Integers:
        """Return the distances to each row's neighbours and their training indices, nearest first.

        `n_neighbors` is `k` by default. Without `return_distance` only the indices are returned.
        """
        check_is_fitted(self, "classes_")
        table = validate_data(self, X, reset=False, **_VALIDATION_OPTIONS)
        k = _check_k(self.k if n_neighbors is None else n_neighbors, len(self._codes))
        distances, indices = self._search.find_nearest(table, k, self.n_jobs)
        return (distances, indices) if return_distance else indices

    def predict(self, X: ArrayLike) -> Array:
        """Return the class of each row."""
        winners = _find_row_modes(self._collect_votes(X))
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's fraction of the votes, in the order of `classes_`."""
        votes = self._collect_votes(X)
        rows, winners = np.arange(len(votes)), _find_row_modes(votes)
        probabilities = np.zeros((len(votes), len(self.classes_)))
        np.add.at(probabilities, (rows[:, None], votes), 1)
        probabilities /= votes.shape[1]
        # The winner of a tied vote is raised by one ulp, so that `argmax` finds it.
        tied = rows[probabilities.argmax(axis=1) != winners]
        probabilities[tied, winners[tied]] = np.nextafter(probabilities[tied, winners[tied]], 1)
        return probabilities

    def _collect_votes(self, X: ArrayLike) -> Integers:
        _, indices = self.kneighbors(X)
        return self._codes[indices]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.metric in HISTOGRAM_METRICS
        return tags


def _check_k(k: int, row_count: int) -> int:
    if check_integer("k", k, 1) > row_count:
        raise ValueError(f"k is {k}, but there are only {row_count} sample(s) in X")
    return int(k)


def _find_row_modes(votes: Integers) -> Integers:
    """Of equally frequent values in a row, the first wins."""
    if votes.shape[1] == 1:
        return votes[:, 0]
    rows = np.arange(len(votes))
    keys = votes + rows[:, None] * (votes.max() + 1)
    _, key_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return votes[rows, counts[key_indices].argmax(axis=1)]
