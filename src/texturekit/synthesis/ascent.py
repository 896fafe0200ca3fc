"""Gradient ascent on a batch of images."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from texturekit._networks import use_default_precision
from texturekit._runtime.extras import require_extra
from texturekit.synthesis.layer_activation import LayerActivation
from texturekit.synthesis.recipes import Recipe

with require_extra("torch"):
    import torch
    from torch import Tensor

# The standard deviation of a finished texture on a scale of 0 to 1, before clipping.
CONTRAST = 0.2
_IMAGE_AXES = (1, 2, 3)


@use_default_precision()
def run_gradient_ascent(
    activation: LayerActivation,
    recipe: Recipe,
    channels: Sequence[int],
    seed: int,
    on_step: Callable[[], object],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Optimise one image per channel. Return `Textures`' images, history and alive arrays."""
    backbone = activation.backbone
    channel_indices = torch.tensor(channels, device=backbone.device)

    def compute_maps(images: Tensor) -> Tensor:
        inputs = (
            backbone.normalize_images(0.5 + CONTRAST * images) if recipe.hold_contrast else images
        )
        maps = activation(inputs, channel_indices)
        return maps if recipe.before_relu else maps.relu()

    images = recipe.noise * generate_initial_noise(channels, seed, recipe.size, backbone.device)
    images = _scale_saturation(images, recipe.colour)
    velocity, history = torch.zeros_like(images), []
    for step_size in recipe.step_size * np.geomspace(1, recipe.decay, recipe.steps):
        activations = compute_maps(images.requires_grad_()).mean((1, 2))
        (gradient,) = torch.autograd.grad(activations.sum(), images)
        gradient = _smooth_gradient(_scale_saturation(gradient, recipe.colour), recipe.smoothing)
        velocity = _scale_to_rms(gradient, 1).add_(velocity, alpha=recipe.momentum)
        images = images.detach() + _scale_to_rms(velocity, step_size)
        if recipe.hold_contrast:
            images = _normalize_contrast(images)
        history.append(activations.detach())
        on_step()

    maps = compute_maps(images)
    history.append(maps.mean((1, 2)))
    alive = (maps.amax((1, 2)) > 0) & (history[-1] > history[0])
    crop = slice(recipe.crop, recipe.size - recipe.crop)
    if recipe.crop or not recipe.hold_contrast:
        images = _normalize_contrast(images[..., crop, crop])
    pixels = (255 * (0.5 + CONTRAST * images)).round().byte().permute(0, 2, 3, 1).contiguous()
    return pixels.cpu().numpy(), torch.stack(history, 1).cpu().numpy(), alive.cpu().numpy()


def generate_initial_noise(
    channels: Sequence[int], seed: int, size: int, device: torch.device
) -> Tensor:
    """Return uniform noise of unit variance that depends only on the seed and the channel."""
    generators = (np.random.default_rng([seed, channel]) for channel in channels)
    # Eight samples per 64-bit draw, because slower generation would stall a GPU.
    sample_count = 3 * size * size
    draws = np.stack([each.bit_generator.random_raw(-(-sample_count // 8)) for each in generators])
    noise = torch.from_numpy(draws.view(np.uint8)).to(device)[:, :sample_count]
    return (noise.view(-1, size, size, 3).permute(0, 3, 1, 2) - 127.5) * (math.sqrt(12) / 256)


def _scale_to_rms(images: Tensor, rms: float) -> Tensor:
    norms = torch.linalg.vector_norm(images, dim=_IMAGE_AXES, keepdim=True)
    return images * (rms * math.sqrt(images[0].numel()) / norms.clamp_min(1e-20))  # 0 stays 0.


def _normalize_contrast(images: Tensor) -> Tensor:
    """Standardise each image, and clip it to the range that the uint8 output can represent."""
    limit = 0.5 / CONTRAST
    return _scale_to_rms(images - images.mean(_IMAGE_AXES, keepdim=True), 1).clamp_(-limit, limit)


def _scale_saturation(images: Tensor, factor: float) -> Tensor:
    return images if factor == 1 else images.mean(1, keepdim=True).lerp(images, factor)


def _smooth_gradient(images: Tensor, amount: float) -> Tensor:
    if not amount:
        return images
    blurred = images
    for axis in (2, 3):
        neighbor_sum = blurred.roll(1, axis) + blurred.roll(-1, axis)
        blurred = neighbor_sum.mul_(0.25).add_(blurred, alpha=0.5)
    return images.lerp(blurred, amount)
