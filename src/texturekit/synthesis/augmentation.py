"""Random affine and brightness augmentation of one texture."""

import math

import numpy as np
from PIL import Image

from texturekit._image.loader import ImageLike, load_image
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Floats, ValueRange
from texturekit._runtime.validation import check_flag, check_integer, check_number
from texturekit.synthesis.validation import check_all_pixels_valid

_BICUBIC_RADIUS = 2


def augment(
    image: ImageLike,
    n: int = 50,
    *,
    size: int = 150,
    seed: int = 0,
    shift: float = 1.0,
    rotation: float = 180.0,
    shear: float = 10.0,
    zoom: float = 0.2,
    flip: bool = True,
    brightness: float = 0.2,
    seamless: bool = False,
    value_range: ValueRange | None = None,
) -> Array:
    """Return `n` square views of a texture with random affine transforms and brightness.

    A view always lies entirely inside the image, so no border is padded: shift and zoom are
    limited to the space available. View `i` does not depend on `n`.

    Parameters
    ----------
    image
        An array or a file, grey or colour. The views have its dtype and channels.
    shift
        The maximum offset of a view from the centre, as a fraction of the space available.
    rotation, shear
        The maximum absolute angles, in degrees.
    zoom
        Magnify by ``1 / (1 + zoom)`` to ``1 + zoom``, uniformly on a logarithmic scale.
    flip
        Mirror about half of the views.
    brightness
        Multiply by ``1 - brightness`` to ``1 + brightness``.
    seamless
        The image tiles, so a view may cross its edges and be of any size.
    value_range
        Black, which `brightness` preserves, and white. Views are clipped to this range. The default
        is [0, 1] for floats within it, and otherwise the range of the dtype.

    Examples
    --------
    >>> from skimage.data import gravel
    >>> augment(gravel(), 4, size=64).shape
    (4, 64, 64)
    """
    n, size = check_integer("n", n, 0), check_integer("size", size, 1)
    shift = check_number("shift", shift, 0, 1)
    rotation = math.radians(check_number("rotation", rotation, 0, 360))
    shear = math.radians(check_number("shear", shear, 0, 60))
    max_zoom = 1 + check_number("zoom", zoom, 0, 3)
    brightness = check_number("brightness", brightness, 0, 1)
    flip, seamless = check_flag("flip", flip), check_flag("seamless", seamless)
    random = np.random.default_rng(check_integer("seed", seed, 0))
    policy = RangePolicy.from_argument(value_range)
    source = check_all_pixels_valid(load_image(image))
    pixels, max_extent = source.pixels, _compute_max_extent(rotation, shear)
    half_size = np.array(pixels.shape[1::-1]) / 2  # Vectors are (x, y).
    if seamless:
        border = math.ceil(size / 2 * max_extent * max_zoom) + _BICUBIC_RADIUS
        pixels = np.pad(pixels, [(border, border)] * 2 + [(0, 0)] * (pixels.ndim - 2), "wrap")
    elif size > (max_size := 2 * (half_size.min() - _BICUBIC_RADIUS) * max_zoom / max_extent):
        raise ValueError(
            f"views of size={size} do not fit inside {source.name}, of shape {pixels.shape}: "
            f"choose a size of at most {max(0, int(max_size))}, less rotation and shear, or "
            "seamless=True if it tiles"
        )
    center = np.array(pixels.shape[1::-1]) / 2
    max_radius = center - _BICUBIC_RADIUS

    description = f"{n:,} views of {size} x {size} pixels"
    check_memory_available(n * size**2 * pixels[0, 0].nbytes, description, "choose a smaller n")
    warper = _AffineWarper(pixels, policy, bool(source.metadata and source.metadata.has_bands))
    views = np.empty((n, size, size, *pixels.shape[2:]), pixels.dtype)
    for view, draws in zip(views, random.uniform(-1, 1, (n, 7)), strict=True):
        rotation_draw, shear_draw, zoom_draw, flip_draw, brightness_draw, *shift_draws = draws
        matrix = _build_matrix(rotation_draw * rotation, shear_draw * shear)
        matrix[:, 0] *= -1 if flip and flip_draw < 0 else 1
        radius = size / 2 * np.abs(matrix).sum(axis=1)
        max_scale = min(max_zoom, (max_radius / radius).min())
        scale = (1 / max_zoom) * (max_scale * max_zoom) ** ((zoom_draw + 1) / 2)
        max_shift = np.minimum(max_radius - scale * radius, half_size)
        corner = center + shift * max_shift * shift_draws - scale * matrix.sum(axis=1) * size / 2
        gain = 1 + brightness_draw * brightness
        warper.fill_view(view, np.column_stack([scale * matrix, corner]), gain)
    return views


def _build_matrix(angle: float, shear: float) -> Floats:
    """Return the linear map from a view's (x, y) to the image's."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) @ np.array([[1, math.tan(shear)], [0, 1]])


def _compute_max_extent(rotation: float, shear: float) -> float:
    """Return the maximum extent along an axis of a rotated and sheared unit square."""
    width = 1 + math.tan(shear)
    return math.hypot(width, 1) * math.cos(max(0, math.atan2(1, width) - rotation))


class _AffineWarper:
    """Pillow's bicubic affine transform, for any dtype and number of channels."""

    def __init__(self, pixels: Array, policy: RangePolicy, has_bands: bool) -> None:
        planes = np.atleast_3d(pixels).transpose(2, 0, 1)
        low, high = self.extremes = float(pixels.min()), float(pixels.max())
        if pixels.dtype == np.uint8 and len(planes) == 3:
            self.images, self.offset, self.scale = [Image.fromarray(pixels)], 0.0, 1.0
        else:  # Pillow computes in float32, so scale to [0, 1] to preserve precision.
            self.offset, self.scale = low, (high - low) or 1.0
            scaled = (np.subtract(plane, low, dtype=float) / self.scale for plane in planes)
            self.images = [Image.fromarray(plane.astype("f4")) for plane in scaled]
        has_alpha = len(planes) == 4 and not has_bands
        self.colors = np.s_[..., : 3 if has_alpha else None]  # Alpha has no brightness.
        self.black = policy.explicit_range[0] if policy.explicit_range else 0.0
        dtype_range = (np.finfo if pixels.dtype.kind == "f" else np.iinfo)(pixels.dtype)
        low, high = policy.find_range(pixels.dtype, self.extremes) or (-math.inf, math.inf)
        self.limits = max(low, float(dtype_range.min)), min(high, float(dtype_range.max))

    def fill_view(self, view: Array, matrix: Floats, gain: float) -> None:
        args = view.shape[:2], Image.Transform.AFFINE, tuple(matrix.flat), Image.Resampling.BICUBIC
        values = np.dstack([np.asarray(image.transform(*args)) for image in self.images])
        # Bicubic interpolation overshoots at edges, which could give negative intensities.
        values = (self.offset + self.scale * values.astype(float)).clip(*self.extremes)
        values[self.colors] = self.black + gain * (values[self.colors] - self.black)
        values = values if view.dtype.kind == "f" else np.rint(values, out=values)
        view[...] = values.clip(*self.limits, out=values).reshape(view.shape)
