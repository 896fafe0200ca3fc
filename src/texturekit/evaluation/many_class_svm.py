"""libsvm's one-against-one machine with a Gaussian kernel, arranged for thousands of classes.

libsvm computes a pair's kernel values in scalar loops, and evaluates every pair for every
prediction. Here the kernel comes from matrix products, and a class is dropped as soon as it has
lost more pairs than the leader. The arrays have libsvm's layout: rows are sorted by class, the
class `i` is `bounds[i]:bounds[i + 1]`, and `coefficients[j - (j > i)]` has its weights against `j`.
"""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Floats, Integers

_BLOCK_ROWS = 256
_MIN_CURVATURE = 1e-12
_MAX_ITERATIONS = 10_000_000


def fit_pairs(
    rows: Floats, bounds: Integers, gamma: float, C: float, tolerance: float
) -> tuple[Floats, Floats, Integers]:
    """Return the dual coefficients, and each pair's intercept and iteration count."""
    class_count, sizes = len(bounds) - 1, np.diff(bounds)
    pair_count = class_count * (class_count - 1) // 2
    task = f"a support vector machine for {class_count:,} classes and {len(rows):,} images"
    check_memory_available(16 * (class_count * len(rows) + pair_count), task, "use linear or 1nn")
    coefficients = np.zeros((class_count - 1, len(rows)))
    intercepts, iteration_counts = np.empty(pair_count), np.empty(pair_count, np.int64)
    within_class = np.empty((len(rows), sizes.max()))
    # From the last class on, so that the values within each later class are known.
    for classes in reversed(split_range(class_count, max(1, _BLOCK_ROWS // sizes.max()))):
        start, stop = bounds[classes.start], bounds[classes.stop]
        values = rbf_kernel(rows[start:stop], rows[start:], gamma=gamma)
        for index in range(classes.start, classes.stop):
            members = slice(bounds[index] - start, bounds[index + 1] - start)
            within_class[start:][members, : sizes[index]] = values[members, members]
        inputs = (
            classes.start,
            classes.stop,
            values,
            within_class,
            bounds,
            float(C),
            float(tolerance),
        )
        _fit_block(*inputs, coefficients, intercepts, iteration_counts)
    return coefficients, intercepts, iteration_counts


def predict_classes(
    queries: Floats,
    rows: Floats,
    bounds: Integers,
    gamma: float,
    coefficients: Floats,
    intercepts: Floats,
) -> Integers:
    """Return the class index with the most votes for each query; the lowest one in a tie."""
    winners = np.empty(len(queries), np.int64)
    model = as_readonly(bounds), as_readonly(coefficients), as_readonly(intercepts)
    for block in split_range(len(queries), _BLOCK_ROWS):
        values = rbf_kernel(queries[block], rows, gamma=gamma)
        # The order affects only the time: near classes are likely to win.
        orders = np.argsort(-np.add.reduceat(values, bounds[:-1], axis=1) / np.diff(bounds))
        _find_winners(values, orders, *model, winners[block])
    return winners


@leaf
def _get_pair_index(first: int, second: int, class_count: int) -> int:
    return first * (2 * class_count - first - 1) // 2 + second - first - 1


@kernel
def _find_winners(
    values: Floats,
    orders: Integers,
    bounds: Integers,
    coefficients: Floats,
    intercepts: Floats,
    winners: Integers,
) -> None:
    class_count = len(bounds) - 1
    for query in range(len(values)):
        winner, min_losses = class_count, class_count
        for candidate in orders[query]:
            loss_limit, losses = min_losses + (candidate < winner), 0
            for opponent in orders[query]:
                if losses >= loss_limit:
                    break
                if opponent == candidate:
                    continue
                first, second = min(candidate, opponent), max(candidate, opponent)
                decision = 0.0
                for row in range(bounds[first], bounds[first + 1]):
                    decision += coefficients[second - 1, row] * values[query, row]
                for row in range(bounds[second], bounds[second + 1]):
                    decision += coefficients[first, row] * values[query, row]
                decision += intercepts[_get_pair_index(first, second, class_count)]
                losses += (decision > 0) != (candidate == first)
            if losses < loss_limit:
                winner, min_losses = candidate, losses
            if min_losses == 0:  # Every other class has lost to this one.
                break
        winners[query] = winner


@kernel
def _fit_block(
    first_class: int,
    stop_class: int,
    values: Floats,
    within_class: Floats,
    bounds: Integers,
    C: float,
    tolerance: float,
    coefficients: Floats,
    intercepts: Floats,
    iteration_counts: Integers,
) -> None:
    """Fit some classes against each later one. `values` starts at the first one's first row."""
    class_count, offset, max_size = len(bounds) - 1, bounds[first_class], 2 * within_class.shape[1]
    gram, state = np.empty((max_size, max_size)), np.empty((4, max_size))
    for first in range(first_class, stop_class):
        top, size = bounds[first], bounds[first + 1] - bounds[first]
        for i in range(size):
            for j in range(size):
                gram[i, j] = within_class[top + i, j]
        for second in range(first + 1, class_count):
            left, other_size = bounds[second], bounds[second + 1] - bounds[second]
            for i in range(other_size):
                for j in range(size):
                    gram[size + i, j] = gram[j, size + i] = values[
                        top - offset + j, left - offset + i
                    ]
                for j in range(other_size):
                    gram[size + i, size + j] = within_class[left + i, j]
            pair = _get_pair_index(first, second, class_count)
            intercepts[pair], iteration_counts[pair] = _solve_pair(
                gram, size, size + other_size, C, tolerance, state
            )
            for i in range(size):
                coefficients[second - 1, top + i] = state[0, i]
            for i in range(other_size):
                coefficients[first, left + i] = state[0, size + i]


@leaf
def _solve_pair(
    gram: Floats, positive_count: int, count: int, C: float, tolerance: float, state: Floats
) -> tuple[float, int]:
    """Run SMO with the working sets of Fan, Chen and Lin (2005). `state[0]` gets the weights."""
    weights, residuals, lows, highs = state[0], state[1], state[2], state[3]
    for k in range(count):
        is_positive = k < positive_count
        weights[k], residuals[k] = 0, 1 if is_positive else -1
        lows[k], highs[k] = (0.0, C) if is_positive else (-C, 0.0)
    i, maximum, iteration = 0, 1.0, 0
    while True:
        j, minimum, best_gain, step = 0, np.inf, 0.0, 0.0
        for k in range(count):
            residual = residuals[k] if weights[k] > lows[k] else np.inf
            minimum, gap = min(minimum, residual), max(maximum - residual, 0.0)
            newton_step = gap / max(2 - 2 * gram[i, k], _MIN_CURVATURE)
            if gap * newton_step > best_gain:
                j, best_gain, step = k, gap * newton_step, newton_step
        if maximum - minimum < tolerance or iteration == _MAX_ITERATIONS:
            return (maximum + minimum) / 2, iteration
        step = min(step, highs[i] - weights[i], weights[j] - lows[j])
        weights[i] = highs[i] if step == highs[i] - weights[i] else weights[i] + step
        weights[j] = lows[j] if step == weights[j] - lows[j] else weights[j] - step
        previous, maximum, iteration = i, -np.inf, iteration + 1
        for k in range(count):
            residuals[k] -= step * (gram[previous, k] - gram[j, k])
            residual = residuals[k] if weights[k] < highs[k] else -np.inf
            if residual > maximum:
                i, maximum = k, residual
