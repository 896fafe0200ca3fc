"""From a `LoadedImage` to a `GreyImage`: select the channel, apply the mask, set the range."""

from texturekit._image.channels import select_channel
from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage
from texturekit._image.masks import crop_to_mask
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.diagnostics import Diagnostics


def prepare_plane(
    image: LoadedImage,
    channel: int | None,
    range_policy: RangePolicy | None,
    diagnostics: Diagnostics,
    crop: bool = True,
) -> GreyImage | None:
    """Return one channel, or luma for None, or None if it has no valid pixel.

    Without `range_policy` the value range is not set. Without `crop` the frame is preserved.
    """
    if channel is not None or image.pixels.ndim > 2:
        image = select_channel(image, channel)
    plane = crop_to_mask(image, crop=crop)
    if plane is not None and range_policy is not None:
        range_policy.apply_range(plane, image.name, diagnostics)
    return plane
