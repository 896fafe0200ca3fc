"""The input check of screening and augmentation."""

from texturekit._image.loader import LoadedImage
from texturekit._image.validity import find_valid_pixels


def check_all_pixels_valid(image: LoadedImage) -> LoadedImage:
    """Return `image` if no pixel is masked, NaN or infinite."""
    if find_valid_pixels(image, exclude_infinite=True) is not None:
        raise ValueError(f"{image.name} has masked or non-finite pixels: crop it to a valid region")
    return image
