"""VORTEX pooling (Scabini et al., 2025): the decoders of randomised autoencoders, summed."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def pool_vortex(layers: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Reduce each layer's `(n, cells, channels)` and `(n, 1, cells)` weights to `(n, channels)`."""
    cells = torch.cat([each for each, _ in layers], dim=1)
    weights = torch.cat([each for _, each in layers], dim=2)
    cells = cells / (weights @ cells.square()).sqrt_().clamp_min_(1e-10)
    # The paper's features shrink with the root of the cell count: this makes sizes comparable.
    return sum_decoders(cells, weights, encoder_count=16, bias=1) * weights.sum(dim=2).sqrt()


def sum_decoders(cells: Tensor, weights: Tensor, encoder_count: int, bias: float) -> Tensor:
    """Fit autoencoders with one random hidden unit to the cells, and sum their decoder weights."""
    encoders = _build_encoders(encoder_count, cells.shape[2]).to(cells.device)
    hidden = torch.sigmoid(cells @ encoders + bias)
    # With one hidden unit, the least-squares decoder is a weighted sum of the cells.
    coefficients = weights * (hidden / (weights @ hidden.square())).sum(dim=2)[:, None]
    return (coefficients @ cells)[:, 0]


@functools.cache
def _build_encoders(encoder_count: int, channel_count: int) -> Tensor:
    """Return centred unit columns, drawn from the paper's linear congruential generator."""
    values = [0]
    for _ in range(encoder_count * channel_count - 1):
        values.append((75 * values[-1] + 74) % (2**16 + 1))
    rows = torch.tensor(values, dtype=torch.float32).view(encoder_count, channel_count)
    return functional.normalize(rows - rows.mean(dim=1, keepdim=True), dim=1).T
