"""The learned vocabulary, and the Fisher vectors of histograms under it.

The matrix products are kernels: BLAS would start threads of its own, and round a row differently
depending on the rows around it.
"""

import math
import warnings
from typing import NamedTuple, Self

import numpy as np

from texturekit._kernels import simd
from texturekit._kernels.simd import LANES, load, store, to_float64
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.fisher.gradients import Histograms

_MIN_VARIANCE = 1e-4
_MAX_ITERATIONS = 25
# Posteriors below this fraction of the largest are skipped, which leaves a few per histogram.
_MIN_POSTERIOR = 1e-4
_LOG_MIN_POSTERIOR = math.log(_MIN_POSTERIOR)
# Two vectors of the widest register, so that a pickled vocabulary suits every processor.
_PADDING = 32


class Vocabulary(NamedTuple):
    """A PCA and a diagonal Gaussian mixture, as float32 tables whose rows are padded."""

    projection: Array
    """`(129 + 1, dimensions)`. The last row is the intercept."""
    log_densities: Array
    """`(2 * dimensions + 1, components)`: the weights of the coordinates, their squares, and 1."""
    means: Array
    """`(components, dimensions)`."""
    inverse_deviations: Array
    scales: Array
    """`(components, 2)`: the inverse square root of the Fisher information."""

    @classmethod
    def from_samples(cls, samples: Array, component_count: int, size: int, seed: int) -> Self:
        """Fit to `samples`, reduced to `size` dimensions."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture  # Slow to import.

        center = samples.mean(axis=0, dtype=np.float64)
        centered = samples - center
        axes = np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :size]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(size)])
        mixture = GaussianMixture(
            component_count,
            covariance_type="diag",
            reg_covar=_MIN_VARIANCE,
            max_iter=_MAX_ITERATIONS,
            init_params="k-means++",
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(centered @ axes)
        # An empty component must not get an unbounded scale.
        weights = np.maximum(mixture.weights_, 1 / len(samples))
        means, variances = mixture.means_, mixture.covariances_
        intercepts = np.log(weights) - np.sum(np.log(variances) + means**2 / variances, 1) / 2
        log_densities = np.hstack([*map(_pad_rows, (means / variances, -0.5 / variances))])
        return cls(
            _pad_rows(np.vstack([axes, -center @ axes])),
            _pad_rows(np.vstack([log_densities.T, intercepts])),
            _pad_rows(means),
            _pad_rows(variances**-0.5),
            np.outer(weights, [1, 2]).astype(np.float32) ** -0.5,
        )

    def create_sums(self, *shape: int) -> Array:
        """Return zeroed sums. Each has the gradients of all components, then a count."""
        return np.zeros((*shape, 2 * self.means.size + LANES), np.float32)

    def add_gradients(self, histograms: Histograms, indices: Integers, sums: Array) -> None:
        """Add each histogram's gradients by the means and deviations to its entry of `sums`."""
        projection, log_densities, means, inverse_deviations = map(as_readonly, self[:4])
        tables = projection, log_densities, means, inverse_deviations
        rows = sums.reshape(-1, sums.shape[-1])
        _add_gradients(histograms.values, histograms.weights, indices, *tables, rows)

    def write_windows(self, sums: Array, rows: Integers, columns: Integers, out: Array) -> None:
        """Fill `out` with the normalised vectors of windows, or NaN without histograms.

        `rows` and `columns` are `(2, n)`: the starts and the stops of the windows in `sums`.
        """
        size = out.shape[2] // self.scales.size
        prefix_sums = np.zeros((sums.shape[0] + 1, sums.shape[1] + 1, size))
        strides = out.strides[0] // out.itemsize, out.strides[1] // out.itemsize
        scales, norms = as_readonly(self.scales.ravel()), np.zeros(out.shape[:2])
        _write_windows(sums, rows, columns, scales, prefix_sums, norms, out[0, 0], strides)


def _pad_rows(table: Array) -> Array:
    return np.pad(table, ((0, 0), (0, -table.shape[1] % _PADDING))).astype(np.float32, order="C")


@kernel
def _add_gradients(
    values: Array,
    weights: Array,
    indices: Integers,
    projection: Array,
    log_densities: Array,
    means: Array,
    inverse_deviations: Array,
    sums: Array,
) -> None:
    component_count, size = means.shape
    points = np.empty((4, 2 * size), np.float32)
    logs = np.empty((4, log_densities.shape[1]), np.float32)
    active, posteriors = np.empty(component_count + 1, np.int64), np.empty(component_count)
    for first in range(0, len(values), 4):
        _multiply_rows(values, first, projection, points)
        for row in range(4):
            for i in range(row * 2 * size, (row * 2 + 1) * size, LANES):
                store(points, i + size, load(points, i) * load(points, i))
        _multiply_rows(points, 0, log_densities, logs)
        for row in range(min(4, len(values) - first)):
            count, total = _compute_posteriors(logs, row, active, posteriors)
            start = indices[first + row] * sums.shape[1]
            sums[indices[first + row], 2 * means.size] += 1
            for entry in range(count):
                weight, offset = (
                    posteriors[entry] * weights[first + row] / total,
                    active[entry] * size,
                )
                for i in range(0, size, LANES):
                    distance = load(points, row * 2 * size + i) - load(means, offset + i)
                    distance = distance * load(inverse_deviations, offset + i)
                    term, j = distance * weight, start + 2 * offset + i
                    store(sums, j, load(sums, j) + term)
                    store(sums, j + size, load(sums, j + size) + (term * distance - weight))


@leaf
def _multiply_rows(rows: Array, first: int, matrix: Array, out: Array) -> None:
    """Store 4 rows times `matrix`, whose last row is added. Eight sums stay in registers."""
    length, width, last, stride = len(matrix) - 1, matrix.shape[1], len(rows) - 1, out.shape[1]
    a, b = rows[first], rows[min(first + 1, last)]
    c, d = rows[min(first + 2, last)], rows[min(first + 3, last)]
    for x in range(0, width, 2 * LANES):
        a0 = b0 = c0 = d0 = load(matrix, length * width + x)
        a1 = b1 = c1 = d1 = load(matrix, length * width + x + LANES)
        for i in range(length):
            left, right = load(matrix, i * width + x), load(matrix, i * width + x + LANES)
            a0, a1, b0, b1 = (
                a0 + left * a[i],
                a1 + right * a[i],
                b0 + left * b[i],
                b1 + right * b[i],
            )
            c0, c1, d0, d1 = (
                c0 + left * c[i],
                c1 + right * c[i],
                d0 + left * d[i],
                d1 + right * d[i],
            )
        _store_pair(out, x, a0, a1)
        _store_pair(out, stride + x, b0, b1)
        _store_pair(out, 2 * stride + x, c0, c1)
        _store_pair(out, 3 * stride + x, d0, d1)


@leaf
def _store_pair(out: Array, index: int, first: simd.Lanes, second: simd.Lanes) -> None:
    store(out, index, first)
    store(out, index + LANES, second)


@leaf
def _compute_posteriors(
    logs: Array, row: int, active: Integers, posteriors: Floats
) -> tuple[int, float]:
    """List the components that count and their unscaled posteriors. Return the count and sum."""
    line, count, total = logs[row], 0, 0.0
    for component in range(len(posteriors), len(line)):
        line[component] = -np.inf
    maxima = load(line, 0)
    for i in range(LANES, len(line), LANES):
        maxima = max(maxima, load(line, i))
    maximum = simd.reduce_max(maxima)
    limit = np.float32(maximum + _LOG_MIN_POSTERIOR)
    for component in range(len(posteriors)):
        active[np.uint64(count)] = component
        count += line[component] >= limit
    for entry in range(count):
        # Subtracting the limit keeps the features continuous.
        posteriors[entry] = max(math.exp(line[active[entry]] - maximum) - _MIN_POSTERIOR, 0.0)
        total += posteriors[entry]
    return count, total


@kernel
def _write_windows(
    sums: Array,
    rows: Integers,
    columns: Integers,
    scales: Array,
    prefix_sums: Floats,
    norms: Floats,
    out: Array,
    out_strides: tuple[int, int],
) -> None:
    """`out` is the first cell. The prefix sums of one block of features at a time fit the cache."""
    size, line = prefix_sums.shape[2], prefix_sums[0].size
    for block in range(len(scales) + 1):  # The last is the count.
        offset = block * ((sums.shape[2] - LANES) // len(scales))
        _fill_prefix_sums(sums, offset, size if block < len(scales) else LANES, prefix_sums)
        for y in range(len(norms)):
            for x in range(norms.shape[1]):
                box = (
                    rows[0, y] * line,
                    rows[1, y] * line,
                    columns[0, x] * size,
                    columns[1, x] * size,
                )
                index = y * out_strides[0] + x * out_strides[1]
                if block == len(scales):
                    is_empty = simd.reduce_sum(_sum_box(prefix_sums, box, 0)) == 0
                    _normalize_cell(out, index, np.nan if is_empty else 1 / max(norms[y, x], 1e-30))
                    continue
                norms[y, x] += _write_block(
                    prefix_sums, box, scales[block], out, index + block * size
                )


@leaf
def _fill_prefix_sums(sums: Array, offset: int, count: int, prefix_sums: Floats) -> None:
    (height, width, length), size = sums.shape, prefix_sums.shape[2]
    for y in range(height):
        for i in range(0, count, LANES):
            total = simd.broadcast_like(prefix_sums, 0.0)
            for x in range(width):
                total = total + to_float64(load(sums, (y * width + x) * length + offset + i))
                above = (y * (width + 1) + x + 1) * size + i
                store(prefix_sums, above + (width + 1) * size, load(prefix_sums, above) + total)


@leaf
def _write_block(
    prefix_sums: Floats, box: tuple[int, int, int, int], scale: float, out: Array, start: int
) -> float:
    """Store a window's block, scaled so that its L1 norm becomes its square root. Return that."""
    size, total = prefix_sums.shape[2], simd.broadcast_like(prefix_sums, 0.0)
    for i in range(0, size, LANES):
        total = total + abs(_sum_box(prefix_sums, box, i))
    norm = math.sqrt(simd.reduce_sum(total) * scale)
    factor = scale / max(norm, 1e-30)
    for i in range(0, size, LANES):
        store(out, start + i, _sum_box(prefix_sums, box, i) * factor)
    return norm


@leaf
def _sum_box(prefix_sums: Floats, box: tuple[int, int, int, int], index: int) -> simd.Lanes:
    top, bottom, left, right = box
    lower = load(prefix_sums, bottom + right + index) - load(prefix_sums, bottom + left + index)
    upper = load(prefix_sums, top + right + index) - load(prefix_sums, top + left + index)
    return lower - upper


@leaf
def _normalize_cell(out: Array, start: int, factor: float) -> None:
    """Take signed square roots. The L1 norm before them is the squared L2 norm after them."""
    for i in range(start, start + len(out), LANES):
        value = load(out, i) * factor
        root = simd.sqrt(abs(value))
        store(out, i, simd.select_lanes(value >= 0.0, root, 0.0 - root))
