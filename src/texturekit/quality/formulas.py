"""The metrics that are a formula over pixels. `functions` states their conventions."""

import math

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.histograms import compute_histograms
from texturekit._kernels.packing import pack_images
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Mask
from texturekit.quality import pixel_sums
from texturekit.quality.inputs import TOO_FEW_PIXELS, MetricInput, UndefinedScoreError
from texturekit.quality.pixel_sums import Levels, Moments, as_kernel_mask, as_levels
from texturekit.quality.ssim_kernel import WINDOW_SIZE, sum_ssim

# A variance loses this factor of precision at most before the sums are repeated about the mean.
_MAX_CANCELLATION = 100


def compute_mse(image: MetricInput, reference: MetricInput) -> float:
    if image.channel_count == reference.channel_count:
        if image.channel_count == 1 or image.image.mask is None:
            return _compute_plane_mse(image.samples, reference.samples)
    elif image.has_bands or reference.has_bands:
        raise ValueError(
            f"{image.image.name} has {image.channel_count} channels, but {reference.image.name} "
            f"has {reference.channel_count}"
        )
    # A grey image is treated as three equal channels.
    count = max(image.channel_count, reference.channel_count)
    planes = (image.planes * 3)[:count], (reference.planes * 3)[:count]
    return sum(map(_compute_plane_mse, *planes, strict=True)) / count


def compute_psnr(image: MetricInput, reference: MetricInput) -> float:
    error = compute_mse(image, reference)
    return 10 * math.log10(255**2 / error) if error else math.inf


def compute_correlation(image: MetricInput, reference: MetricInput) -> float:
    first, second = image.unscaled, reference.unscaled
    count = _count_valid(first.mask, first.pixels.size)
    if _is_unmasked_uint8(first, second):
        sums = pixel_sums.sum_uint8_moments(as_readonly(first.pixels), as_readonly(second.pixels))
    else:
        sums = _sum_centered_moments(first, second, count)
    a, b, aa, bb, ab = sums
    a_scatter, b_scatter = count * aa - a * a, count * bb - b * b
    if not (a_scatter and b_scatter):
        return float(a_scatter == b_scatter)
    return max(-1.0, min((count * ab - a * b) / math.sqrt(a_scatter * b_scatter), 1.0))


def compute_ssim(image: MetricInput, reference: MetricInput) -> float:
    image.check_size("ssim", WINDOW_SIZE)
    (height, width), mask = image.grey.pixels.shape, image.grey.mask
    valid = None if mask is None else _find_valid_windows(mask, WINDOW_SIZE)
    count = _count_valid(valid, (height - WINDOW_SIZE + 1) * (width - WINDOW_SIZE + 1))
    return sum_ssim(as_levels(image.grey), as_levels(reference.grey), as_kernel_mask(valid)) / count


def compute_entropy(image: MetricInput) -> float:
    counts = compute_histograms(pack_images([image.grey], 256), 256, 1)[0]
    probabilities = counts[counts > 0] / counts.sum()
    return float((probabilities * np.log2(1 / probabilities)).sum())


def compute_gradient(image: MetricInput) -> float:
    image.check_size("gradient", 2)
    (height, width), mask = image.grey.pixels.shape, image.grey.mask
    valid = None if mask is None else mask[:-1, :-1] & mask[:-1, 1:] & mask[1:, :-1]
    count = _count_valid(valid, (height - 1) * (width - 1))
    return pixel_sums.sum_gradients(as_levels(image.grey), as_kernel_mask(valid)) / count


def _compute_plane_mse(first: GreyImage, second: GreyImage) -> float:
    a, b = as_levels(first), as_levels(second)
    if _is_unmasked_uint8(first, second) and first.value_range == second.value_range:
        total = pixel_sums.sum_uint8_squared_errors(a[0], b[0]) * a[2] * a[2]
    else:
        total = pixel_sums.sum_squared_errors(a, b, as_kernel_mask(first.mask))
    return total / _count_valid(first.mask, first.pixels.size)


def _is_unmasked_uint8(first: GreyImage, second: GreyImage) -> bool:
    return first.mask is None and first.pixels.dtype.char == second.pixels.dtype.char == "B"


def _count_valid(valid: Mask | None, size: int) -> int:
    """Return the number of true values, or `size` for None. With none, the score is undefined."""
    if count := size if valid is None else int(np.count_nonzero(valid)):
        return count
    raise UndefinedScoreError(TOO_FEW_PIXELS)


def _find_valid_windows(mask: Mask, size: int) -> Mask:
    """Return whether each window of `size` x `size` pixels lies in `mask`."""
    covered = 1
    while shift := min(covered, size - covered):
        mask = mask[shift:] & mask[:-shift]
        mask, covered = mask[:, shift:] & mask[:, :-shift], covered + shift
    return mask


def _sum_centered_moments(first: GreyImage, second: GreyImage, count: int) -> Moments:
    """Return the moments about values that are close enough to the means."""
    x, y, mask = _normalize_levels(first), _normalize_levels(second), as_kernel_mask(first.mask)
    a, b, aa, bb, _ = sums = pixel_sums.sum_moments(x, y, mask)
    limit = count * (1 - 1 / _MAX_CANCELLATION)
    if a * a <= limit * aa and b * b <= limit * bb:
        return sums
    x, y = (
        (pixels, origin + total / count / (scale or 1), scale)
        for (pixels, origin, scale), total in ((x, a), (y, b))
    )
    return pixel_sums.sum_moments(x, y, mask)


def _normalize_levels(image: GreyImage) -> Levels:
    """Scale the values to -0.5 to 0.5, or to 0 if they differ by rounding only."""
    low, high = image.extremes()
    is_flat = high - low <= image.rounding * max(abs(low), abs(high))
    scale = 0.0 if is_flat else 1 / max(high - low, 1e-300)
    return as_levels(image)[0], low / 2 + high / 2, scale
