"""Stacks in GPU memory. Their counts equal the CPU's."""

import functools
import threading
import warnings
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numba import cuda

from texturekit._image.masks import MAX_MAGNITUDE
from texturekit._image.quantization import get_rounding_tolerance
from texturekit._runtime.gpu import get_current_gpu
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.patterns import cuda_kernels as kernels
from texturekit.descriptors.patterns.circles import Circle
from texturekit.descriptors.patterns.mappings import MAPPERS, make_lookup_table
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.stacks import PatternStack

# Sums of larger integers are not exact in float64.
_MAX_INTEGER = 2**32
_launch_lock = threading.Lock()


@dataclass
class CudaStack(PatternStack):
    """Images of one shape. The single layer and the masks are contiguous device arrays."""

    @override
    def compute_histograms(self, operator: Operator, layout: Array, length: int) -> Array:
        (circle,), mapping = operator.circles, operator.mapping
        points, layout_rows = len(circle.offsets), tuple(map(tuple, layout.tolist()))
        is_signed = self.layers[0].dtype.kind == "f" and bool(self.minima.min() < 0)
        kernel = kernels.build_histogram_kernel(
            operator.rule, MAPPERS[mapping], points, circle.radius, layout_rows, length, is_signed
        )
        counts = cuda.to_device(np.zeros((len(self), length), np.uint32))
        baselines, thresholds = _to_device(self.baselines), _to_device(operator.thresholds)
        table = _upload_lookup_table(mapping, points, get_current_gpu())
        self._run_kernel(kernel, circle.margin, baselines, table, self.rounding, thresholds, counts)
        return counts.copy_to_host()[:, None]

    @override
    def compute_means(self, margin: int = 0) -> tuple[Floats, Floats]:
        total, count, magnitude = self.statistics[..., : kernels.MINIMUM].sum(axis=1).T
        if self.baselines.any():
            total = magnitude = total - count * self.baselines
        return total / count, magnitude / count * self.rounding

    @override
    def compute_contrasts(self, circle: Circle) -> Floats:
        kernel = kernels.build_contrast_kernel(len(circle.offsets), circle.radius)
        sums = self._reduce_regions(kernel, circle.margin, _to_device(self.baselines))
        total, count = sums[..., :2].sum(axis=1).T
        return total / (np.maximum(count, 1) * len(circle.offsets))

    @functools.cached_property
    def statistics(self) -> Floats:
        """The statistics of the valid pixels, as `(images, regions, STATISTIC_COUNT)`."""
        return self._reduce_regions(kernels.compute_statistics, 0)

    @property
    def minima(self) -> Floats:
        """Each image's minimum."""
        return self.statistics[..., kernels.MINIMUM].min(axis=1)

    @functools.cached_property
    def baselines(self) -> Floats:
        """The value that kernels subtract from each image, as `convert` does on the CPU."""
        dtype = self.layers[0].dtype
        return np.zeros(len(self)) if dtype == np.uint8 or dtype.kind == "f" else self.minima

    def _run_kernel(self, kernel: Any, margin: int, *arguments: Any) -> None:
        pixels = self.layers[0]
        masks = _to_device(np.ones((1, 1, 1), bool)) if self.masks is None else self.masks
        flat = [array.reshape(array.size) for array in (pixels, masks)]
        _launch_kernel(kernel, pixels.shape, margin, *flat, pixels.shape[1:], *arguments)

    def _reduce_regions(self, kernel: Any, margin: int, *arguments: Any) -> Floats:
        block_count = kernels.count_blocks(self.layers[0].shape, margin)
        results = cuda.device_array((block_count, kernels.STATISTIC_COUNT))
        self._run_kernel(kernel, margin, *arguments, results)
        return results.copy_to_host().reshape(len(self), -1, kernels.STATISTIC_COUNT)


def upload_stack(stack: PatternStack) -> CudaStack:
    """Copy prepared images to the GPU."""
    pixels, masks = _to_device(stack.convert(stack.layers[0])), _to_device(stack.masks)
    return CudaStack((pixels,), masks, stack.shapes, stack.convert, stack.rounding, 1)


def wrap_device_images(
    images: Any, channel: int | None, min_shape: tuple[int, int]
) -> tuple[CudaStack, Array] | None:
    """Return a stack of images that are in GPU memory, and their minimum and maximum.

    Return None if the host must load them: to reject them, or to turn NaN into masks.
    """
    dtype, shape = images.dtype, images.shape
    channels = shape[3] if len(shape) == 4 else 1
    has_channel = channels in (1, 3, 4) if channel is None else -channels <= channel < channels
    has_size = shape[0] > 0 and shape[1] >= min_shape[0] and shape[2] >= min_shape[1]
    has_dtype = dtype.kind in "uif" and dtype != np.float16
    if not (len(shape) <= 4 and has_size and has_channel and has_dtype):
        return None
    if len(shape) == 4 or not images.is_c_contiguous():
        grey = cuda.device_array(shape[:3], dtype)
        index = -1 if channel is None and channels > 1 else (channel or 0) % channels
        _launch_kernel(kernels.gather_grey, shape, 0, images, index, grey.reshape(grey.size))
        images = grey
    shapes = np.broadcast_to(shape[1:3], (shape[0], 2))
    stack = CudaStack((images,), None, shapes, np.asarray, get_rounding_tolerance(dtype), 1)
    if dtype == np.uint8:
        return stack, np.array([0, 255], dtype)
    extremes = np.array([stack.minima.min(), stack.statistics[..., kernels.MAXIMUM].max()])
    is_exact = np.abs(extremes).max() < (MAX_MAGNITUDE if dtype.kind == "f" else _MAX_INTEGER)
    is_finite = np.isfinite(stack.statistics).all()
    return (stack, extremes.astype(dtype)) if is_exact and is_finite else None


def _launch_kernel(kernel: Any, shape: tuple[int, ...], margin: int, *arguments: Any) -> None:
    with _launch_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # A small batch cannot occupy the GPU.
        kernel[kernels.count_blocks(shape, margin), kernels.BLOCK_SHAPE](*arguments)


def _to_device(array: Array | None) -> Any:
    return None if array is None else cuda.to_device(np.ascontiguousarray(array))


@functools.lru_cache(4)
def _upload_lookup_table(mapping: str, points: int, gpu: int) -> Any:
    """`gpu` is only a cache key, since threads may use different GPUs."""
    table = make_lookup_table(mapping, points)
    return _to_device(table if len(table) else np.zeros(1, np.uint32))
