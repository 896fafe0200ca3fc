"""Retrieval scores: how well a distance ranks the images of a query's class first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.threads import get_thread_count, run_in_threads, split_range
from texturekit._runtime.typing import Array, Floats, Mask
from texturekit._runtime.validation import check_integer, check_sequence
from texturekit.descriptors.distances import (
    Metric,
    allocate_terms,
    as_table,
    compute_distance_block,
)

DEFAULT_RANKS = (1, 5, 10)
# Each thread holds the distances of at most this many queries.
_BLOCK_ROWS = 32


def score_retrieval(
    features: ArrayLike,
    labels: ArrayLike,
    references: ArrayLike | None = None,
    reference_labels: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    k: int | Sequence[int] | None = None,
    metric: str = "standardised",
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Rank the references by their distance to each query, and score the rankings.

    A reference is relevant if it has the query's label. Memory grows with the number of
    references, and not with the number of distances. The order of the rows has no effect: tied
    references share the ranks up to `k` equally, and enter the average precision together, as in
    scikit-learn's `average_precision_score`.

    Parameters
    ----------
    features, labels
        One row and one label per query. Queries without a relevant reference are not scored.
    references, reference_labels
        The rows to search. Without them, each query searches the other queries.
    groups
        Without `references`, one value per query: it does not search its own group.
    k
        The ranks at which to measure precision. By default those of 1, 5 and 10 that exist.
    metric
        A metric of `NearestNeighbours`, such as `chi2` for histograms.
    n_jobs
        The number of threads, as in scikit-learn.

    Returns
    -------
    dict
        `mean_average_precision`, and `precision_at_1` and so on, as means over the queries.

    Raises
    ------
    ValueError
        If the lengths differ, `k` exceeds the references, or no query has a relevant reference.

    Examples
    --------
    >>> score_retrieval([[0], [1], [3], [7]], ["a", "a", "b", "b"], k=1)
    {'mean_average_precision': 0.8333333333333334, 'precision_at_1': 0.75}
    """
    table = reference_table = as_table("features", features)
    query_labels = all_labels = _check_length("labels", labels, table)
    group_codes = None
    if references is None and reference_labels is None:
        groups = range(len(table)) if groups is None else _check_length("groups", groups, table)
        _, _, group_codes, group_sizes = np.unique_all(groups)
        ranks = check_ranks("k", k, len(table) - int(group_sizes.max()))
    elif groups is not None or references is None or reference_labels is None:
        raise ValueError("pass references and reference_labels together, and then no groups")
    else:
        reference_table = as_table("references", references)
        reference_labels = _check_length("reference_labels", reference_labels, reference_table)
        all_labels = np.concatenate([query_labels, reference_labels])
        ranks = check_ranks("k", k, len(reference_table))
    if table.shape[1] != reference_table.shape[1]:
        raise ValueError(
            f"features have {table.shape[1]} columns but references have {reference_table.shape[1]}"
        )
    codes, fitted = np.unique_inverse(all_labels)[1], Metric(metric, reference_table)
    reference_codes, weights = codes[-len(reference_table) :], as_readonly(fitted.weights)

    def score_block(rows: slice) -> list[Floats]:
        queries = fitted.prepare_rows(table[rows])
        block, scores = np.empty((len(queries), len(reference_table))), []
        terms = allocate_terms(queries)
        compute_distance_block(fitted.formula, queries, fitted.references, weights, terms, block)
        for index, distances in enumerate(block, rows.start):
            is_searched: Any = ... if group_codes is None else group_codes != group_codes[index]
            if (is_relevant := (reference_codes == codes[index])[is_searched]).any():
                scores.append(_score_query(distances[is_searched], is_relevant, ranks))
        return scores

    blocks = split_range(len(table), min(_BLOCK_ROWS, -(-len(table) // get_thread_count(n_jobs))))
    scores = [row for block in run_in_threads(score_block, blocks, n_jobs) for row in block]
    if not scores:
        raise ValueError("no query has a reference with its label, outside its own group")
    names = ["mean_average_precision", *(f"precision_at_{rank}" for rank in ranks)]
    return dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))


def check_ranks(name: str, ranks: Any, reference_count: int) -> Array:
    """Return the distinct ranks in ascending order. None gives the defaults."""
    if ranks is None:
        return np.array([rank for rank in DEFAULT_RANKS if rank <= reference_count], np.int64)
    ranks = np.unique([check_integer(name, rank, 1) for rank in check_sequence(name, ranks)])
    if ranks[-1] > reference_count:
        raise ValueError(
            f"{name} has the rank {ranks[-1]}, but a query searches only {reference_count} images"
        )
    return ranks


def _check_length(name: str, values: ArrayLike, table: Array) -> Array:
    if (array := np.asarray(values)).shape != (len(table),):
        raise ValueError(
            f"{name} must have one value for each of {len(table)} rows, got {array.shape}"
        )
    return array


def _score_query(distances: Floats, is_relevant: Mask, ranks: Array) -> Floats:
    """Return the average precision, and then the precision at each rank."""
    relevant, distances = np.sort(distances[is_relevant]), np.sort(distances)
    precisions = relevant.searchsorted(relevant, "right") / distances.searchsorted(
        relevant, "right"
    )
    limits = distances[ranks - 1]
    start, stop = distances.searchsorted(limits), distances.searchsorted(limits, "right")
    before, within = relevant.searchsorted(limits), relevant.searchsorted(limits, "right")
    hits = before + (within - before) * (ranks - start) / (stop - start)
    return np.append(precisions.mean(), hits / ranks)
