"""Distances between feature vectors, in float64."""

import numpy as np
from numpy.typing import ArrayLike

from texturekit._kernels.simd import LANES, load, pad_to_lanes, reduce_sum
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Floats
from texturekit._runtime.validation import check_choice

# Every metric is one of these sums, over rows that `Metric.prepare_rows` has transformed.
CHI2, ABSOLUTE, SQUARES, DIVERGENCE = range(4)
_FORMULAS = {
    "chi2": CHI2,
    "intersection": ABSOLUTE,
    "log-likelihood": DIVERGENCE,
    "l1": ABSOLUTE,
    "euclidean": SQUARES,
    "standardised": SQUARES,
}
METRICS = tuple(_FORMULAS)
HISTOGRAM_METRICS = ("chi2", "intersection", "log-likelihood")

_SMOOTHING = 1e-6  # Added to each bin's probability, so that an empty bin has a finite cost.
_CACHED_VALUES = 2**15  # Reference values that stay in the cache for a block of queries.


def pairwise_distances(
    queries: ArrayLike,
    references: ArrayLike | None = None,
    metric: str = "chi2",
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute the distance from each row of `queries` to each row of `references`.

    Parameters
    ----------
    queries, references
        Tables with one feature vector per row. Without `references`, `queries` is both.
    metric
        With `q` a query and `r` a reference:

        - `"chi2"`: the sum of `(q - r)**2 / (q + r)`. A bin that is empty in both adds nothing.
        - `"intersection"`: one minus the sum of `min(q, r)`, with each row scaled to sum to one.
        - `"log-likelihood"`: the sum of `q * log(q / r)`, with each row scaled to sum to one and
          a millionth added to each bin. It ranks as the statistic of Ojala et al. (2002) does,
          and is not symmetric.
        - `"l1"` and `"euclidean"`.
        - `"standardised"`: Euclidean, in units of each feature's standard deviation over
          `references`. Features that are constant there, up to rounding, are excluded, and so
          are those that stay under 1e-14 of the largest feature.

        The first three are for histograms, and reject negative values.
    n_jobs
        The number of threads, as in scikit-learn.

    Returns
    -------
    numpy.ndarray
        Of the shape `(len(queries), len(references))`.

    Raises
    ------
    ValueError
        If the tables are not finite numbers with the same number of columns.

    Examples
    --------
    >>> pairwise_distances([[1, 0]], [[1, 0], [0.5, 0.5], [0, 1]]).round(3)
    array([[0.   , 0.667, 2.   ]])
    """
    table = as_table("queries", queries)
    reference_table = table if references is None else as_table("references", references)
    if table.shape[1] != reference_table.shape[1]:
        raise ValueError(
            f"queries have {table.shape[1]} features but references have {reference_table.shape[1]}"
        )
    fitted = Metric(metric, reference_table)
    weights = as_readonly(fitted.weights)
    shape = len(table), len(reference_table)
    byte_count = 8 * shape[0] * shape[1]
    task = f"the distances from {shape[0]:,} to {shape[1]:,} rows"
    check_memory_available(byte_count, task, "NearestNeighbours searches without them")
    distances = np.empty(shape)

    def fill_rows(rows: slice) -> None:
        block = fitted.prepare_rows(table[rows])
        terms, out = allocate_terms(block), distances[rows]
        compute_distance_block(fitted.formula, block, fitted.references, weights, terms, out)

    list(run_in_threads(fill_rows, split_range(len(table), 32), n_jobs))
    return distances


class Metric:
    """A metric fitted to reference rows. Saved models contain its name and attributes."""

    def __init__(self, name: str, references: Array) -> None:
        self.name = check_choice("metric", name, METRICS)
        self.formula = _FORMULAS[name]
        self.references = self.prepare_rows(references)
        is_scaled = name == "standardised"
        self.weights = _compute_weights(references) if is_scaled else np.ones(references.shape[1])

    def prepare_rows(self, table: Array) -> Floats:
        """Validate rows of features, and transform them for `compute_distance`."""
        rows = as_readonly(table, np.float64)
        low, high = rows.min(), rows.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            raise ValueError("the features contain NaN or infinity, so they have no distance")
        if low < 0 and self.name in HISTOGRAM_METRICS:
            raise ValueError(
                f"Negative values in data: metric {self.name!r} compares histograms; "
                "use 'standardised' for other features"
            )
        if self.name not in ("intersection", "log-likelihood"):
            return rows
        totals = rows.sum(axis=1, keepdims=True)
        probabilities = rows / np.where(totals > 0, totals, 1)
        if self.name == "intersection":
            # Half the L1 distance of probabilities. An extra bin is 1 for an empty histogram.
            return as_readonly(np.hstack([probabilities, totals == 0]) / 2)
        probabilities += _SMOOTHING
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return as_readonly(np.hstack([probabilities, np.log(probabilities)]))


def allocate_terms(rows: Floats) -> Floats:
    """Return the buffer that `compute_distance` needs for such prepared rows."""
    return np.zeros(pad_to_lanes(rows.shape[1]))


@leaf
def compute_distance(
    formula: int, query: Floats, reference: Floats, weights: Floats, terms: Floats
) -> float:
    """Return the distance between two prepared rows."""
    if formula == CHI2:
        for i in range(len(query)):
            difference, bin_sum = query[i] - reference[i], query[i] + reference[i]
            terms[i] = difference * (difference / (bin_sum if bin_sum > 0 else 1.0))
    elif formula == ABSOLUTE:
        for i in range(len(query)):
            terms[i] = abs(query[i] - reference[i])
    elif formula == SQUARES:
        for i in range(len(query)):
            terms[i] = ((query[i] - reference[i]) * weights[i]) ** 2
    else:
        for i in range(len(weights)):
            log = np.uint64(len(weights) + i)
            terms[i] = query[i] * (query[log] - reference[log])
    # A fixed summation order makes near ties resolve in the same way for every caller.
    sums = load(terms, 0)
    for start in range(LANES, len(terms), LANES):
        sums = sums + load(terms, start)
    distance = max(reduce_sum(sums), 0.0)
    return np.sqrt(distance) if formula == SQUARES else distance


@kernel
def compute_distance_block(
    formula: int, queries: Floats, references: Floats, weights: Floats, terms: Floats, out: Floats
) -> None:
    """Fill `out` with the distances from each prepared query to each reference."""
    step = 1 + _CACHED_VALUES // references.shape[1]
    for start in range(0, len(references), step):
        for i in range(len(queries)):
            for j in range(start, min(start + step, len(references))):
                out[i, j] = compute_distance(formula, queries[i], references[j], weights, terms)


def _compute_weights(table: Array) -> Floats:
    """Return 1 / standard deviation for each column, or 0 where it is only rounding error."""
    magnitudes = np.abs([table.min(axis=0), table.max(axis=0)], dtype=float).max(axis=0)
    # Subtracting the first row makes a constant column exactly zero at any length.
    deviations = np.subtract(table, table[0], dtype=np.float64).std(axis=0)
    precision = max(1e-12, np.finfo(np.float32).eps * (table.dtype == np.float32))
    # The rounding residue of a zero is detectable only relative to the other features.
    is_varying = (deviations > precision * magnitudes) & (magnitudes > 1e-14 * magnitudes.max())
    return np.divide(1, deviations, out=np.zeros_like(deviations), where=is_varying)


def as_table(name: str, values: ArrayLike) -> Array:
    """Return `values` as an array, or raise ValueError unless it is a numeric 2-D table."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: drop those rows, or fill them")
    table = np.asarray(values)
    if table.ndim != 2 or not table.size or table.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be a table of numbers with one vector per row, "
            f"got shape {table.shape} and dtype {table.dtype}"
        )
    return table
