"""Training a network by gradient, or a head by whale optimisation."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from texturekit._networks import use_default_precision
from texturekit._runtime.typing import Floats
from texturekit.evaluation.networks.modules import Head
from texturekit.evaluation.whale_optimization import whale_search

_MAX_BATCH_SIZE = 64
# A small set gets smaller batches, so that an epoch still has this many steps.
_MIN_STEPS = 16
# Without gradients, this many input values go through a network at a time.
_MAX_CHUNK_VALUES = 2**22


class TensorSet(NamedTuple):
    """A network's inputs with their class indices, on its device."""

    inputs: Tensor
    codes: Tensor


@use_default_precision()
def run_gradient_descent(
    network: nn.Module,
    train: TensorSet,
    validation: TensorSet | None,
    epochs: int,
    rate: float,
    seed: int,
) -> Floats:
    """Minimise the cross-entropy with AdamW, and return each epoch's mean on the training set.

    With `validation`, the weights of the epoch with the minimum validation loss are restored.
    """
    sample_count = len(train.codes)
    step_count = max(math.ceil(sample_count / _MAX_BATCH_SIZE), min(_MIN_STEPS, sample_count // 8))
    optimizer = torch.optim.AdamW(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * step_count)
    random = torch.Generator().manual_seed(seed)
    history, min_loss, best = np.zeros(epochs), math.inf, None
    deterministic = torch.backends.cudnn.flags(enabled=True, deterministic=True)
    with torch.enable_grad(), deterministic:
        for epoch in range(epochs):
            network.train()
            order, losses = torch.randperm(sample_count, generator=random), []
            for batch in order.to(train.codes.device).tensor_split(step_count):
                loss = functional.cross_entropy(network(train.inputs[batch]), train.codes[batch])
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                schedule.step()
                losses.append(loss.detach())
            history[epoch] = float(torch.stack(losses).mean())
            if not math.isfinite(history[epoch]):
                raise ValueError(f"training diverged: lower learning_rate, which is {rate}")
            if validation is not None:
                outputs = compute_logits(network, validation.inputs)
                validation_loss = float(functional.cross_entropy(outputs, validation.codes))
                if validation_loss < min_loss:
                    min_loss, best = validation_loss, copy.deepcopy(network.state_dict())
    if best is not None:
        network.load_state_dict(best)
    return history


@torch.no_grad()
@use_default_precision()
def run_whale_search(
    head: Head, train: TensorSet, refine: bool, radius: float, **options: Any
) -> Floats:
    """Set the head's weights by whale optimisation, and return each iteration's minimum loss.

    The loss is the Euclidean distance between the one-hot classes and the softmax outputs.
    `options` are those of `whale_search`.
    """
    # The search is over offsets from the current weights. It is biased to the origin, so a search
    # of the weights themselves would shrink a trained head to zero.
    origin = head.weights.detach().clone() if refine else torch.zeros_like(head.weights)
    size = _get_chunk_size(train.inputs)
    chunks = list(zip(train.inputs.split(size), train.codes.split(size), strict=True))  # type: ignore[no-untyped-call]

    def to_weights(offsets: Floats) -> Tensor:
        return origin + torch.from_numpy(offsets).float().to(origin.device) * head.weight_scales

    def compute_distances(offsets: Floats) -> Floats:
        population = to_weights(offsets)
        squares = population.new_zeros(len(population))
        for maps, codes in chunks:
            outputs = head.compute_population_logits(population, maps).softmax(dim=2)
            squares += (outputs - functional.one_hot(codes, outputs.shape[2])).square().sum((1, 2))
        return squares.sqrt().cpu().numpy()

    bound = np.full(len(origin), radius)
    start = np.zeros_like(bound) if refine else None
    result = whale_search(compute_distances, -bound, bound, start=start, **options)
    head.weights.copy_(to_weights(result.best))
    return result.history


@torch.no_grad()
@use_default_precision()
def compute_logits(network: nn.Module, inputs: Tensor) -> Tensor:
    """Return the network's outputs, in evaluation mode and bounded memory."""
    network.eval()
    return torch.cat([network(chunk) for chunk in inputs.split(_get_chunk_size(inputs))])  # type: ignore[no-untyped-call]


def _get_chunk_size(inputs: Tensor) -> int:
    return math.ceil(_MAX_CHUNK_VALUES / inputs[0].numel())
