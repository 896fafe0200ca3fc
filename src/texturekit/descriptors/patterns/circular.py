"""The base class of LBP, LTP and CLBP: parameters, sliding windows and GPU dispatch."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast, override

import numpy as np

from texturekit._extraction.components import build_components
from texturekit._image.batches import DeviceBatch, as_batch
from texturekit._image.grey import GreyImage
from texturekit._image.loader import Images
from texturekit._image.outliers import can_have_outliers
from texturekit._image.quantization import FRACTIONAL, WHOLE, classify_floats
from texturekit._image.value_range import RangePolicy
from texturekit._kernels.window_counts import count_codes_in_windows, list_regular_windows
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.gpu import check_gpu, is_on_gpu
from texturekit._runtime.typing import Array, Floats
from texturekit._runtime.validation import check_choice, check_integer, check_number, check_sequence
from texturekit.descriptors.patterns.base import PatternDescriptor
from texturekit.descriptors.patterns.circles import CircleScale, build_scales
from texturekit.descriptors.patterns.mappings import MAX_POINTS, count_bins
from texturekit.descriptors.patterns.stacks import MAX_SHIFTED_WIDTH

if TYPE_CHECKING:
    from texturekit.descriptors.patterns.cuda import CudaStack

_MAX_RADIUS = 10_000


class CircularDescriptor(PatternDescriptor):
    """A pattern descriptor whose scales are given by `points` and `radius`."""

    points: int | Sequence[int] = 8
    radius: float | Sequence[float] = 1
    mapping: str = "riu2"
    normalize: bool = True
    device: str = dataclasses.field(default="cpu", kw_only=True)

    @override
    def transform(self, X: Images) -> Floats:
        """As `Descriptor.transform`. With `device="cuda"`, a batch on the GPU stays there."""
        # The device route bypasses `describe_many`, which a subclass may have replaced.
        is_inherited = type(self).describe_many is PatternDescriptor.describe_many
        rows = self._transform_on_device(X) if is_on_gpu(X) and is_inherited else None
        return super().transform(X) if rows is None else rows

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, int], step: tuple[int, int], out: Array
    ) -> None:
        # A masked window is cropped first. That drops codes only if the footprint is smaller than
        # the margin, which is possible unless the circle has samples on all four axes.
        is_cropped = image.mask is not None and any(s.points % 4 for s in self._get_scales())
        if is_cropped or not self._has_local_codes():
            super().describe_windows(image, window, step, out)
            return
        start, plane_count = 0, len(self._list_used_planes())
        for stack, operator in self._iter_operations(self._stack_images([image]), image):
            codes, valid = stack.compute_codes(operator, plane_count)
            circle = operator.circles[0]
            bin_count = count_bins(self.mapping, len(circle.offsets))
            inner = window[0] - 2 * circle.margin, window[1] - 2 * circle.margin
            total = 1 / plane_count if self.normalize else 0.0
            windows, mask = (
                list_regular_windows(inner, step, out),
                None if image.mask is None else valid,
            )
            for plane in codes:
                bins = out[..., start : start + bin_count]
                count_codes_in_windows(plane[None], [1], mask, *windows, total, bins)
                start += bin_count
        if image.mask is not None:
            out[np.isnan(out).any(axis=2)] = np.nan
        if not image.is_whole and image.pixels.itemsize < 8:  # float64 has the ties of integers.
            self._update_whole_windows(image, window, step, out)

    def _update_whole_windows(
        self, image: GreyImage, window: tuple[int, int], step: tuple[int, int], out: Array
    ) -> None:
        """Give the ties of integers to the windows of a fractional tile that have no fraction."""
        valid = np.ones(image.pixels.shape, bool) if image.mask is None else image.mask.copy()
        grid = np.s_[:: window[0], :: window[1]]  # Every window has one of these pixels.
        if ((classify_floats(image.pixels[grid]) == FRACTIONAL) & valid[grid]).all():
            return
        classes, counts = classify_floats(image.pixels), np.empty((*out.shape[:2], 3), np.float32)
        windows = list_regular_windows(window, step, out)
        count_codes_in_windows(classes[None], [1], valid, *windows, 0.0, counts)
        if (is_whole := (counts[..., WHOLE] > 0) & (counts[..., FRACTIONAL] == 0)).any():
            pixels = np.where(classes == FRACTIONAL, 0, image.pixels)
            whole_image, cells = dataclasses.replace(image, pixels=pixels), np.empty_like(out)
            CircularDescriptor.describe_windows(self, whole_image, window, step, cells)
            out[is_whole] = cells[is_whole]

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        mapping = check_choice("mapping", self.mapping, MAX_POINTS)
        for points in check_sequence("points", self.points):
            check_integer("points", points, 1, MAX_POINTS[mapping])
        for radius in check_sequence("radius", self.radius):
            check_number("radius", radius, 0.01, _MAX_RADIUS)
        self._get_scales()
        if check_choice("device", self.device, ("cpu", "cuda")) == "cuda":
            check_gpu()

    @override
    def _is_gpu_selected(self) -> bool:
        return self.device == "cuda"

    def _transform_on_device(self, images: Images) -> Floats | None:
        """Describe images in GPU memory. Return None if the host must prepare or describe them."""
        self.validate()
        if not self._is_gpu_selected() or self.color_space is not None:
            return None
        from texturekit.descriptors.patterns.cuda import wrap_device_images

        batch, tables = cast("DeviceBatch", as_batch(images)), []
        for component in build_components(self, RangePolicy()):
            channel = cast("int | None", component.channel)
            wrapped = wrap_device_images(batch.array, channel, self.min_shape())
            if wrapped is None or self._needs_host(wrapped[0]):
                return None
            # An image of the two extremes has the same value range as the batch.
            stack, extremes = wrapped
            proxy, diagnostics = GreyImage(extremes[None]), Diagnostics()
            if component.range_policy is not None:
                component.range_policy.apply_range(proxy, "the batch", diagnostics)
            if diagnostics.clipped:
                return None
            tables.append(np.empty((len(batch), self.length())))
            self._fill_rows(stack, proxy, self._get_layouts(), tables[-1], np.arange(len(batch)))
        return np.hstack(tables)

    def _needs_host(self, stack: CudaStack) -> bool:
        """Whether an image may have outliers to mask, or be whole numbers in a float dtype."""
        from texturekit.descriptors.patterns.cuda_kernels import MAXIMUM

        if (dtype := stack.layers[0].dtype).itemsize == 1:
            return False
        extremes = np.array([stack.minima, stack.statistics[..., MAXIMUM].max(axis=1)])
        if not self._has_local_codes() and any(map(can_have_outliers, extremes.T.tolist())):
            return True
        if dtype.kind != "f":
            return bool(
                np.ptp(extremes, axis=0)[stack.minima < 0].max(initial=0) >= MAX_SHIFTED_WIDTH
            )
        # Up to this magnitude, the tolerance of the dtype makes no more ties than that of integers.
        is_large = np.abs(extremes).max(axis=0) > (1 if dtype.itemsize < 8 else 2**16)
        may_be_whole = (stack.statistics % 1 == 0).all(axis=(1, 2))
        return bool((is_large & may_be_whole).any())

    @override
    def _get_scales(self) -> tuple[CircleScale, ...]:
        if type(self.points) is int is type(self.radius):  # Small images call this several times.
            return build_scales((self.points,), (self.radius,), self.mapping)
        points, radii = check_sequence("points", self.points), check_sequence("radius", self.radius)
        return build_scales(points, radii, self.mapping)
