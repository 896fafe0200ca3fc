"""The base class of degradations, with noise and blur, for measuring a descriptor's robustness."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import DynamicClassAttribute
from typing import Any, ClassVar, override

import numpy as np

from texturekit._image.loader import Item, LoadedImage, load_image
from texturekit._image.validity import find_valid_samples
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Array, Floats, Mask, ValueRange
from texturekit._runtime.validation import check_number
from texturekit.evaluation.specs import format_estimator

_CLASS_OPTIONS = ("name", "needs_range", "changes_shape")


class Degradation(ABC):
    """A seeded change to an image. A subclass defines `apply`.

    Results name it by `name`, or else its class, and by its public attributes that are not None.
    The first numeric one is its level: instances that differ only in it form a robustness curve.
    """

    name: ClassVar[str]
    needs_range: ClassVar[bool] = True
    changes_shape: ClassVar[bool] = False
    """Whether `apply` moves pixels. It may then return any height and width, with NaN as mask."""

    def __call__(
        self, image: Item, *, random_state: Any = 0, value_range: ValueRange | None = None
    ) -> Array:
        """Degrade one image. The result has its dtype and mask, and lies in the value range.

        Integers are rounded. `value_range` is needed unless the image is uint8 or floats in [0, 1].
        """
        loaded = load_image(image)
        pixels, valid = loaded.pixels, find_valid_samples(loaded, exclude_infinite=True)
        is_invalid = np.ma.getmaskarray(LoadedImage(pixels, valid, loaded.name).as_array())
        if is_invalid.all():
            return loaded.as_array()
        values = pixels[~is_invalid] if is_invalid.any() else pixels
        low, high = float(values.min()), float(values.max())
        policy = RangePolicy.from_argument(value_range)
        if self.needs_range:
            low, high = policy.require_range(pixels.dtype, (low, high), loaded.name)
        random = np.random.default_rng(random_state)
        degraded = self.apply(pixels.astype(np.float64), ~is_invalid, (low, high), random)
        degraded = np.require(degraded, np.float64, ["C", "W"])
        shape = degraded.shape[:2] + pixels.shape[2:] if self.changes_shape else pixels.shape
        if degraded.shape != shape:
            raise ValueError(
                f"{type(self).__name__}.apply must return an array of shape {shape}, "
                f"got {degraded.shape}"
            )
        if self.changes_shape:
            is_invalid, is_float = np.isnan(degraded), pixels.dtype.kind == "f"
            if loaded.mask is not None or (is_invalid.any() and not is_float):
                loaded.mask = ~is_invalid
            degraded[is_invalid] = low
            pixels = np.array(np.nan if is_float else 0, pixels.dtype)
        if pixels.dtype.kind != "f":
            limits = np.iinfo(pixels.dtype)
            np.rint(degraded, out=degraded)
            low, high = max(low, limits.min), min(high, limits.max)
        loaded.pixels = degraded.clip(low, high, out=degraded).astype(pixels.dtype, copy=False)
        np.copyto(loaded.pixels, pixels, where=is_invalid)
        return loaded.as_array()

    @override
    def __str__(self) -> str:
        settings = _get_settings(self)
        texts = {
            key: value if isinstance(value, str) else format_estimator(value)
            for key, value in settings.items()
        }
        if level_key := _find_level_key(settings):  # It goes last, after the name of its series.
            del texts[level_key]
            texts[level_key] = f"{float(settings[level_key]):g}"
        arguments = ",".join(f"{key}={text}" for key, text in texts.items())
        return getattr(self, "name", type(self).__name__) + (arguments and f":{arguments}")

    @abstractmethod
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        """Return the values before rounding and clipping. Only those at `inside` are used."""

    @property
    def sweep(self) -> str:
        """The name and the parameters, common to all points of one curve: `noise:psnr`."""
        return str(self).rpartition("=")[0] or str(self)

    # Unlike a property, it is not taken for the default of a subclass's field named `level`.
    @DynamicClassAttribute
    def level(self) -> Any:
        """The value of the first numeric parameter, or NaN without one."""
        return vars(self)["level"] if "level" in vars(self) else find_level(self)

    @level.setter
    def level(self, value: Any) -> None:
        vars(self)["level"] = value


def find_level(degradation: object) -> float:
    """Return the value of the first numeric parameter, or NaN without one."""
    settings = _get_settings(degradation)
    return float(settings[key]) if (key := _find_level_key(settings)) else math.nan


def _get_settings(degradation: Any) -> dict[str, Any]:
    fields = dataclasses.fields(degradation) if dataclasses.is_dataclass(degradation) else ()
    keys = [field.name for field in fields] or vars(degradation)
    values = {key: getattr(degradation, key, None) for key in keys if not key.startswith("_")}
    return {k: v for k, v in values.items() if v is not None and k not in _CLASS_OPTIONS}


def _find_level_key(settings: dict[str, Any]) -> str | None:
    keys = (key for key, value in settings.items() if isinstance(value, numbers.Real))
    return next((key for key in keys if not isinstance(settings[key], bool)), None)


@dataclass(frozen=True, kw_only=True)
class GaussianNoise(Degradation):
    """White Gaussian noise, by its PSNR in dB or its sigma in 8-bit grey levels.

    The peak is the width of the value range, so 40 dB is a sigma of 2.55.

    Examples
    --------
    >>> grey = np.full((256, 256), 128, np.uint8)
    >>> round(GaussianNoise(sigma=10)(grey).std())
    10
    """

    psnr: float | None = None
    sigma: float | None = None
    name = "noise"

    def __post_init__(self) -> None:
        if (self.psnr is None) == (self.sigma is None):
            raise ValueError("noise needs either psnr or sigma, as in noise:psnr=30")
        check_number(*_get_settings(self).popitem(), 0)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        fraction = self.level / 255 if self.psnr is None else 10 ** (-self.psnr / 20)
        low, high = value_range
        # A grey image that was saved as RGB gets the noise it would get as grey.
        is_grey = values.ndim == 3 and not any(
            ((values[..., channel] != values[..., 0]) & inside[..., channel]).any()
            for channel in range(1, min(3, values.shape[2]))
        )
        shape = (*values.shape[:2], 1) if is_grey else values.shape
        values += fraction * (high - low) * random.standard_normal(shape, np.float32)
        return values


@dataclass(frozen=True, kw_only=True)
class SaltAndPepper(Degradation):
    """A fraction of the pixels set to black or white, half each."""

    amount: float = 0.05
    name = "salt-pepper"

    def __post_init__(self) -> None:
        check_number("amount", self.amount, 0, 1)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        draws = random.random(values.shape[:2])
        values[draws < self.amount], values[draws < self.amount / 2] = value_range
        return values


@dataclass(frozen=True, kw_only=True)
class GaussianBlur(Degradation):
    """Gaussian blur with a sigma in pixels.

    Borders are mirrored, and nothing outside a mask is blurred into it.
    """

    sigma: float = 1.0
    name = "blur"
    needs_range = False

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, 0, 1000)

    @override
    def apply(
        self, values: Floats, inside: Mask, value_range: ValueRange, random: np.random.Generator
    ) -> Floats:
        from scipy.ndimage import gaussian_filter

        values[~inside] = 0
        blurred = gaussian_filter(values, self.sigma, output=values, axes=(0, 1))
        if inside.all():
            return blurred
        weights = gaussian_filter(inside.astype(np.float64), self.sigma, axes=(0, 1))
        return np.divide(blurred, weights, out=blurred, where=inside)
