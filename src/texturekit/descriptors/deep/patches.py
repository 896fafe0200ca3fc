"""Images of any size and mask, as batches of patches that a network accepts."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from texturekit._image.color_spaces import unpack_colors
from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.quantization import UINT8_RANGE
from texturekit._runtime.typing import Array, Mask, ValueRange


@dataclass(frozen=True)
class PatchSizes:
    """The sizes that a network accepts: multiples of `step` from `minimum` to `maximum`."""

    minimum: int
    maximum: int
    step: int

    def split_axis(self, length: int) -> list[slice]:
        """Return the fewest slices of at most `maximum`, as equal as `step` allows."""
        step_count, patch_count = math.ceil(length / self.step), math.ceil(length / self.maximum)
        edges = [step_count * i // patch_count * self.step for i in range(patch_count + 1)]
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    def round_size(self, length: int) -> int:
        """Return the smallest accepted size that is at least `length`."""
        return max(self.minimum, math.ceil(length / self.step) * self.step)


@dataclass(slots=True)
class ImagePatch:
    """A view of an image whose masked pixels have been filled."""

    image_index: int
    pixels: Array
    mask: Mask | None
    value_range: ValueRange
    padded_shape: tuple[int, int]
    origin: tuple[int, int]

    @property
    def valid_count(self) -> int:
        return self.pixels.size if self.mask is None else int(np.count_nonzero(self.mask))

    @property
    def is_uint8(self) -> bool:
        """Whether the pixels can be copied to the device without conversion."""
        return self.pixels.dtype == np.uint8 and self.value_range == UINT8_RANGE


def make_batches(
    images: Sequence[GreyImage], patch_sizes: PatchSizes, batch_pixels: int
) -> list[tuple[ImagePatch, ...]]:
    """Return batches of one shape and about `batch_pixels`, without fully masked patches."""
    groups = defaultdict(list)
    for index, image in enumerate(images):
        filled = fill_outside(image)
        for box in itertools.product(*map(patch_sizes.split_axis, filled.shape)):
            pixels, mask = filled[box], None if image.mask is None else image.mask[box]
            if mask is None or mask.any():
                height, width = map(patch_sizes.round_size, pixels.shape)
                origin = box[0].start, box[1].start
                patch = ImagePatch(index, pixels, mask, image.value_range, (height, width), origin)
                groups[height, width, patch.is_uint8].append(patch)
    return [
        batch
        for (height, width, _), group in groups.items()
        for batch in itertools.batched(
            group, math.ceil(batch_pixels / (height * width)), strict=False
        )
    ]


def stack_pixels(batch: Sequence[ImagePatch], is_color: bool) -> Array:
    """Return `(n, 1 or 3, H, W)`, mirrored into the padding: uint8, or float32 from 0 to 1."""
    shape = len(batch), 3 if is_color else 1, *batch[0].padded_shape
    stack = np.empty(shape, np.uint8 if batch[0].is_uint8 else "f4")
    for plane, patch in zip(stack, batch, strict=True):
        pixels = patch.pixels
        if pixels.shape != patch.padded_shape:
            padding = np.subtract(patch.padded_shape, pixels.shape)
            pixels = np.pad(pixels, [(0, padding[0]), (0, padding[1])], "symmetric")
        if is_color:
            pixels = unpack_colors(pixels)
        elif not patch.is_uint8:
            pixels = GreyImage(pixels, value_range=patch.value_range).scaled() / 255
        plane[:] = pixels
    return stack


def stack_masks(batch: Sequence[ImagePatch]) -> Mask | None:
    """Return `(n, H, W)`, False for masked pixels and padding. None if all pixels are valid."""
    if all(patch.mask is None and patch.pixels.shape == patch.padded_shape for patch in batch):
        return None
    stack = np.zeros((len(batch), *batch[0].padded_shape), bool)
    for plane, patch in zip(stack, batch, strict=True):
        height, width = patch.pixels.shape
        plane[:height, :width] = True if patch.mask is None else patch.mask
    return stack
