"""Whale optimisation (Mirjalili and Lewis 2016)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_integer


class WhaleResult(NamedTuple):
    """The result of `whale_search`."""

    best: Floats
    loss: float
    history: Floats


def whale_search(
    objective: Callable[[Floats], ArrayLike],
    low: ArrayLike,
    high: ArrayLike,
    *,
    agents: int = 30,
    iterations: int = 500,
    start: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> WhaleResult:
    """Minimise a function in a box, without gradients, by whale optimisation.

    This follows the authors' code where it differs from their paper. The method is biased to the
    origin: it does far better on a function whose minimum is there than on a shifted copy.

    Parameters
    ----------
    objective
        From the whole population, `(agents, dimensions)`, to one loss per agent. It is called
        once per iteration. NaN counts as the worst loss.
    low, high
        The bounds. One of them may be a single number.
    start
        A point, or one per row, that replace the first random agents. The result is never
        worse than these.
    random_state
        The seed, or a NumPy generator.

    Returns
    -------
    WhaleResult
        The `best` point, its `loss`, and the `history` of the minimum loss after each iteration.

    Examples
    --------
    >>> result = whale_search(lambda points: ((points - [1, -2]) ** 2).sum(axis=1), -5, [5, 5])
    >>> result.best.round(1)
    array([ 1., -2.])
    """
    agents = check_integer("agents", agents, 1)
    history = np.empty(check_integer("iterations", iterations, 1))
    lows, highs = _check_bounds(low, high)
    random = np.random.default_rng(random_state)
    population = random.uniform(lows, highs, (agents, len(lows)))
    if start is not None:
        start_points = _check_start(start, lows, highs, agents)
        population[: len(start_points)] = start_points

    best_point, min_loss = population[0].copy(), np.inf
    for iteration in range(iterations):
        np.clip(population, lows, highs, out=population)
        losses = np.asarray(objective(population.copy()), np.float64)
        if losses.shape != (agents,):
            raise ValueError(
                f"objective must return one loss per row of its {population.shape} input, "
                f"but gave the shape {losses.shape}"
            )
        best = np.argmin(np.where(np.isnan(losses), np.inf, losses))
        if losses[best] < min_loss:
            best_point, min_loss = population[best].copy(), float(losses[best])
        history[iteration] = min_loss
        _move_agents(population, best_point, iteration / iterations, random)
    if min_loss == np.inf:
        raise ValueError("objective gave no finite loss")
    return WhaleResult(best_point, min_loss, history)


def _move_agents(
    population: Floats, best_point: Floats, progress: float, random: np.random.Generator
) -> None:
    """Move the agents in sequence, so that a later one may follow an earlier one's position."""
    agent_count, dimension_count = population.shape
    for agent, (r1, r2, u, p) in zip(population, random.random((agent_count, 4)), strict=True):
        if p >= 0.5:
            turns = 1 - (2 + progress) * u
            spiral = np.exp(turns) * np.cos(2 * np.pi * turns)
            agent[:] = best_point + np.abs(best_point - agent) * spiral
            continue
        step_factor, target = (2 - 2 * progress) * (2 * r1 - 1), best_point
        if abs(step_factor) >= 1:  # Each coordinate follows a random agent of its own.
            agent_indices = random.integers(agent_count, size=dimension_count)
            target = population[agent_indices, np.arange(dimension_count)]
        agent[:] = target - step_factor * np.abs(2 * r2 * target - agent)


def _check_bounds(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    shapes = {np.shape(low), np.shape(high)} - {()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
        raise ValueError(
            "low and high must give one number per dimension, "
            f"but have the shapes {np.shape(low)} and {np.shape(high)}"
        )
    lows, highs = (np.full(shape, bound, np.float64) for bound in (low, high))
    if not (np.isfinite([lows, highs]).all() and (lows <= highs).all()):
        raise ValueError("low and high must be finite, and low must not exceed high")
    return lows, highs


def _check_start(start: ArrayLike, lows: Floats, highs: Floats, agents: int) -> Floats:
    start_points = np.atleast_2d(np.asarray(start, np.float64))
    if start_points.shape[1:] != lows.shape or len(start_points) > agents:
        raise ValueError(
            f"start must be up to {agents} points of {len(lows)} numbers, "
            f"but has the shape {np.shape(start)}"
        )
    if not ((lows <= start_points) & (start_points <= highs)).all():
        raise ValueError("start must lie between low and high")
    return start_points
