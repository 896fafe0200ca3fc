"""The base class of the pattern descriptors: scales, histograms and code images."""

import collections
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.loader import ImageLike, Item
from texturekit._image.masks import restore_frame
from texturekit._image.outliers import mask_outliers
from texturekit._kernels.loops import disable_unrolling
from texturekit._runtime.jit import as_readonly, leaf_kernel
from texturekit._runtime.memory import MAX_FEATURES
from texturekit._runtime.typing import Array, Box, Floats
from texturekit._runtime.validation import check_flag
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.patterns.circles import CircleScale
from texturekit.descriptors.patterns.mappings import count_bins, list_bin_names
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.pooling import CoreMeans, PatternPooler
from texturekit.descriptors.patterns.stacks import PatternStack, get_size_class

type Operations = Iterator[tuple[PatternStack, Operator]]
type Layouts = list[tuple[Array, int]]

_FIRST_INDEX = np.arange(1)


class PatternDescriptor(Descriptor):
    """Histograms of codes at one or more scales. A subclass has a `normalize` parameter."""

    is_histogram = True
    _planes: ClassVar[tuple[str, ...]]
    """The names of the rule's code planes. A third is the centre bit."""

    def _get_scales(self) -> tuple[CircleScale, ...]:
        raise NotImplementedError

    def _get_components(self) -> str:
        """Return the histograms of one scale, in the notation of `CLBP.components`."""
        return "_".join(self._planes)

    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Operations:
        """Yield each scale's operator, with the stack to apply it to.

        `means` replaces the stack's own: per scale, the mean level, its tolerance and the contrast.
        """
        raise NotImplementedError

    def _scan_core(self, stack: PatternStack, image: GreyImage, core: Box) -> list[CoreMeans]:
        """Return each scale's means over the pixels in `core`, unless the codes are local."""
        raise NotImplementedError

    def _has_local_codes(self) -> bool:
        """Whether a code depends on its neighbourhood alone, and not on the image's means."""
        return True

    def codes(self, image: Item, mask: ImageLike | None = None) -> np.ma.MaskedArray[Any, Any]:
        """Compute the label images, which hold each pixel's histogram bin.

        Parameters
        ----------
        image, mask
            As in a single call.

        Returns
        -------
        numpy.ma.MaskedArray
            `(planes, H, W)` in the order of `plane_names`, in the smallest unsigned dtype that
            holds every bin. The margin, and neighbourhoods that leave the mask, are masked.
        """
        loaded, grey = self.prepare(image, mask)
        grey = grey if self._has_local_codes() else mask_outliers(grey)
        selected = [self._planes.index(plane) for plane in self._list_used_planes()]
        results = []
        for stack, operator in self._iter_operations(self._stack_images([grey]), grey):
            codes, valid = stack.compute_codes(operator, len(self._planes))
            margin = operator.circles[0].margin
            results.append(restore_frame(codes[selected], grey, loaded, valid, margin))
        return results[0] if len(results) == 1 else np.ma.concatenate(results)

    def plane_names(self) -> list[str]:
        """Return the names of the planes of `codes`."""
        self.validate()
        planes = self._list_used_planes()
        return [f"{scale.name}_{plane}" for scale in self._get_scales() for plane in planes]

    @override
    def check_parameters(self) -> None:
        check_flag("normalize", self.normalize)

    @override
    def min_shape(self) -> tuple[int, int]:
        size = 2 * math.ceil(max([scale.radius for scale in self._get_scales()])) + 1
        return size, size

    @override
    def length(self) -> int:
        return _sum_lengths(self._get_layouts())

    @override
    def feature_names(self) -> list[str]:
        _sum_lengths(self._get_layouts())
        names = []
        for scale in self._get_scales():
            bins = list_bin_names(scale.mapping, scale.points)
            labels = dict(zip(self._planes, (bins, bins, "01"), strict=False))
            for planes in _parse_components(self._get_components()):
                axes = [[f"{plane}_{label}" for label in labels[plane]] for plane in planes[::-1]]
                names += ["_".join((scale.name, *cell[::-1])) for cell in itertools.product(*axes)]
        return names

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        layouts, is_on_gpu = self._get_layouts(), self._is_gpu_selected()
        rows = np.empty((len(images), _sum_lengths(layouts)))
        images = images if self._has_local_codes() else [*map(mask_outliers, images)]
        for group, indices in _group_images(images, is_on_gpu):
            stack = self._stack_images(group)
            if is_on_gpu:
                from texturekit.descriptors.patterns.cuda import upload_stack

                stack = upload_stack(stack)
            self._fill_rows(stack, group[0], layouts, rows, indices)
        return rows

    @override
    def create_window_pooler(self) -> PatternPooler:
        return PatternPooler(self)

    def _is_gpu_selected(self) -> bool:
        return False

    def _stack_images(self, images: list[GreyImage]) -> PatternStack:
        return PatternStack.from_images(images, [image.pixels for image in images])

    def _fill_rows(
        self, stack: PatternStack, first: GreyImage, layouts: Layouts, rows: Array, indices: Array
    ) -> None:
        start = 0
        for index, (source, operator) in enumerate(self._iter_operations(stack, first)):
            layout, length = layouts[index]
            counts = source.compute_histograms(operator, layout, length)
            _write_histograms(counts, bool(self.normalize), rows, indices, start, length)
            start += length

    def _get_layouts(self) -> Layouts:
        return _build_layouts(self._get_scales(), self._planes, self._get_components())

    def _list_used_planes(self) -> list[str]:
        histograms = _parse_components(self._get_components())
        return [plane for plane in self._planes if any(plane in each for each in histograms)]


def _sum_lengths(layouts: Layouts) -> int:
    if (length := sum([bin_count for _, bin_count in layouts])) > MAX_FEATURES:
        raise ValueError(
            f"the histogram would have {length:,} bins, and the limit is {MAX_FEATURES:,}: "
            "use fewer points or mapping='riu2'. codes() has no such limit"
        )
    return length


def _group_images(
    images: Sequence[GreyImage], needs_equal_shapes: bool
) -> list[tuple[list[GreyImage], Array]]:
    """Return the images of each stack, and their indices."""
    if len(images) == 1:
        return [([images[0]], _FIRST_INDEX)]
    groups, get_key = collections.defaultdict(list), tuple if needs_equal_shapes else get_size_class
    for index, image in enumerate(images):
        encoding = image.pixels.dtype, image.is_whole, image.value_range
        groups[get_key(image.pixels.shape), encoding, image.mask is None].append(index)
    return [([images[i] for i in indices], np.array(indices)) for indices in groups.values()]


@leaf_kernel
def _write_histograms(
    counts: Array, normalize: bool, rows: Floats, indices: Array, start: int, length: int
) -> None:
    """Sum `(images, copies, bins)` counts into `rows`. A scale without counts makes a row NaN."""
    for image in range(len(indices)):
        row, total = indices[image], 0
        for index in range(length):
            count = 0
            for copy in range(counts.shape[1]):
                disable_unrolling()
                count += counts[image, copy, index]
            rows[row, np.uint64(start + index)] = count
            total += count
        if not total or (start and math.isnan(rows[row, 0])):
            for index in range(rows.shape[1]):
                disable_unrolling()
                rows[row, index] = math.nan
        elif normalize:
            for index in range(length):
                rows[row, np.uint64(start + index)] /= total


def _parse_components(components: str) -> list[list[str]]:
    """Return, per histogram, the planes that it counts jointly. The first varies fastest."""
    return [histogram.split("/") for histogram in components.split("_")]


@functools.lru_cache(256)
def _build_layouts(
    scales: tuple[CircleScale, ...], planes: tuple[str, ...], components: str
) -> Layouts:
    """Return each scale's layout and bin count. A layout row is a first bin and three strides."""
    histograms, layouts = _parse_components(components), []
    for points, _, mapping in scales:
        layout, length = np.zeros((len(histograms), 4), np.uint32), 0
        for row, joint_planes in zip(layout, histograms, strict=True):
            # Capped to fit uint32: `length()` rejects such a layout before it is used.
            row[0], stride = min(length, MAX_FEATURES), 1
            for plane in map(planes.index, joint_planes):
                row[1 + plane] = min(stride, MAX_FEATURES)
                stride *= count_bins(mapping, points) if plane < 2 else 2
            length += stride
        layouts.append((as_readonly(layout), length))
    return layouts
