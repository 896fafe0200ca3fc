"""The input of a metric: an image that is masked, cropped and has a value range."""

import copy
import functools

import numpy as np

from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.range_fitting import fit_value_range
from texturekit._image.channels import select_colors
from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage, intersect_masks
from texturekit._image.preparation import prepare_plane
from texturekit._image.validity import find_valid_pixels
from texturekit._image.value_range import RangePolicy, find_full_range
from texturekit._runtime.typing import Floats, Mask, ValueRange
from texturekit.quality.scales import check_scales, classify_scale

IMAGE_ERRORS = (OSError, ValueError, TypeError)
"""What loading and validating one image can raise."""
TOO_FEW_PIXELS = "the mask selects too few pixels"
NO_CONTRAST = "the image has too little local contrast"


class UndefinedScoreError(Exception):
    """A valid image has no score. It becomes NaN, with a warning that quotes the message."""


class MetricInput:
    """One grey, RGB or multiband image. Each representation is computed once, on first use."""

    def __init__(
        self, image: LoadedImage, context: ExtractionContext, paired_mask: Mask | None = None
    ) -> None:
        colors, self.has_bands, self.channel_count = image, False, 1
        if image.pixels.ndim == 3:
            is_multichannel = image.pixels.shape[2] > 1
            self.has_bands = bool(is_multichannel and image.metadata and image.metadata.has_bands)
            colors = image if self.has_bands else select_colors(image)
            self.channel_count = colors.pixels.shape[2]
        self.context, self.own_mask = context, find_valid_pixels(colors)
        mask = intersect_masks(self.own_mask, paired_mask)
        self.image = LoadedImage(image.pixels, mask, image.name, image.metadata)
        self.stsim_statistics: Floats | None = None  # Cached for both variants.
        # `functools.cached_property` would take longer than the MSE of a small image.
        self._unscaled: GreyImage | None = None
        self._grey: GreyImage | None = None

    @property
    def unscaled(self) -> GreyImage:
        """The luma, for a metric that needs no value range."""
        if self._unscaled is None:
            self._check_colors()
            self._unscaled = self._prepare_plane(self.image, None, None)
        return self._unscaled

    @property
    def grey(self) -> GreyImage:
        """The luma, with its value range."""
        if self._grey is None:
            plane, context = self.unscaled, self.context
            if plane.pixels.dtype.char != "B" or context.range_policy.explicit_range:
                plane = copy.copy(plane)  # The range may clip it.
                context.range_policy.apply_range(plane, self.image.name, context.diagnostics)
            self._grey = plane
        return self._grey

    @functools.cached_property
    def planes(self) -> list[GreyImage]:
        """The grey plane, the red, green and blue ones or all bands, with their value ranges."""
        if self.channel_count == 1:
            return [self.grey]
        policy = self.context.range_policy
        return [self._prepare_plane(self.image, i, policy) for i in range(self.channel_count)]

    @property
    def samples(self) -> GreyImage:
        """`planes` interleaved as one plane. A multichannel image must have no mask."""
        if self.channel_count == 1:
            return self.grey
        pixels = self.image.pixels[..., : self.channel_count]
        interleaved = LoadedImage(pixels.reshape(len(pixels), -1), None, self.image.name)
        return self._prepare_plane(interleaved, None, self.context.range_policy)

    @property
    def color_planes(self) -> list[GreyImage]:
        """`planes`, for a network that takes grey or RGB."""
        self._check_colors()
        return self.planes

    def check_size(self, metric: str, min_size: int) -> None:
        """Reject an image below `min_size`. If only its mask is, the score is undefined."""
        if min(self.image.pixels.shape[:2]) < min_size:
            raise ValueError(
                f"{self.image.name} is {_format_size(self.image)} pixels, but {metric} needs at "
                f"least {min_size} x {min_size}"
            )
        if min(self.unscaled.pixels.shape) < min_size:
            raise UndefinedScoreError(TOO_FEW_PIXELS)

    def check_rectangular(self, metric: str) -> None:
        """Reject a mask that does not fill its bounding box."""
        if self.unscaled.mask is not None:
            raise ValueError(
                f"{self.image.name} has transparent, masked or NaN pixels, but {metric} needs a "
                "fully valid rectangle: crop the image, or fill those pixels"
            )

    def _check_colors(self) -> None:
        if self.has_bands:
            raise ValueError(
                f"{self.image.name} has {self.channel_count} channels that are not colours: pass "
                "one of them as an array, or use mse, psnr or a descriptor with channels="
            )

    def _prepare_plane(
        self, image: LoadedImage, channel: int | None, range_policy: RangePolicy | None
    ) -> GreyImage:
        if plane := prepare_plane(image, channel, range_policy, self.context.diagnostics):
            return plane
        raise UndefinedScoreError("the mask selects no pixels")


def pair_inputs(
    image_input: MetricInput,
    reference: LoadedImage,
    cache: dict[RangePolicy, MetricInput],
    infer_peak: bool,
) -> tuple[MetricInput, MetricInput]:
    """Return an image and its reference, both masked to the pixels that are valid in both.

    With uint8 and another dtype, `value_range` applies to the other: `image_input` is updated too.
    `cache` holds the inputs of this reference for unmasked images. With `infer_peak`, uint16 has
    its full range if the pair needs all 16 bits.
    """
    image = image_input.image
    run_context = context = image_input.context
    if reference.name == "the image":  # An array has no name of its own.
        reference.name = "its reference"
    if image.pixels.shape[:2] != reference.pixels.shape[:2]:
        raise ValueError(
            f"{image.name} is {_format_size(image)} pixels, but {reference.name} is "
            f"{_format_size(reference)}: resize or crop one of them"
        )
    pair, is_mixed = (image, reference), image.pixels.dtype != reference.pixels.dtype
    if is_mixed:
        check_scales({classify_scale(each): each.name for each in pair}, run_context.range_policy)
    if is_mixed or infer_peak:
        full_range = next(filter(None, map(_find_peak_range, pair)), None) if infer_peak else None
        image_input.context, context = (
            _select_context(each, run_context, full_range, is_mixed) for each in pair
        )
    reference_input = MetricInput(reference, context, image.mask)
    if image.mask is None:
        reference_input = cache.setdefault(context.range_policy, reference_input)
    if reference_input.own_mask is not None:
        image_input = MetricInput(image, image_input.context, reference_input.own_mask)
    return image_input, reference_input


def _select_context(
    image: LoadedImage, context: ExtractionContext, full_range: ValueRange | None, is_mixed: bool
) -> ExtractionContext:
    if full_range and image.pixels.dtype == np.uint16:
        return ExtractionContext(context.n_jobs, RangePolicy(full_range))
    return ExtractionContext() if is_mixed and image.pixels.dtype == np.uint8 else context


def _find_peak_range(image: LoadedImage) -> ValueRange | None:
    if image.pixels.dtype != np.uint16:
        return None
    channels = range(np.atleast_3d(image.pixels).shape[2])
    extremes = fit_value_range([image.as_array()], channels)  # A hot pixel is not the peak.
    return extremes and find_full_range(image.pixels.dtype, extremes)


def _format_size(image: LoadedImage) -> str:
    return "{} x {}".format(*image.pixels.shape)
