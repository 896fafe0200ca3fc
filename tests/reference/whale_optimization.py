"""Whale optimisation, one agent and one coordinate at a time (Mirjalili and Lewis 2016)."""

import math


def iter_populations(function, low, high, agent_count, iteration_count, random):
    """Yield each population that is scored."""
    agents = random.uniform(low, high, (agent_count, len(low)))
    best_point, min_loss = None, math.inf
    for t in range(iteration_count):
        agents = agents.clip(low, high)
        yield agents.copy()
        for agent in agents:
            if function(agent) < min_loss:
                best_point, min_loss = agent.copy(), function(agent)
        a = 2 - 2 * t / iteration_count
        for agent, (r1, r2, u, q) in zip(agents, random.random((agent_count, 4)), strict=True):
            A, C, turn = 2 * a * r1 - a, 2 * r2, 1 - (2 + t / iteration_count) * u
            for j in range(len(agent)):
                if q >= 0.5:
                    spiral = math.exp(turn) * math.cos(2 * math.pi * turn)
                    agent[j] = abs(best_point[j] - agent[j]) * spiral + best_point[j]
                elif abs(A) < 1:
                    agent[j] = best_point[j] - A * abs(C * best_point[j] - agent[j])
                else:
                    other = agents[random.integers(agent_count)]
                    agent[j] = other[j] - A * abs(C * other[j] - agent[j])
