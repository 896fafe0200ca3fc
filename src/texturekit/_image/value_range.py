"""The value-range policy: which values are black and white, for every descriptor and metric."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.quantization import UINT8_RANGE
from texturekit._runtime.diagnostics import UNIT_FLOAT, Diagnostics
from texturekit._runtime.errors import UnknownRangeError
from texturekit._runtime.typing import ValueRange
from texturekit._runtime.validation import check_sequence

UNIT_RANGE: ValueRange = (0.0, 1.0)
# A range this wide is meant for data of more than 8 bits.
_MIN_WIDE_RANGE = 1000


# Saved models name these three classes, so they must stay in this module.
class IntegerRange(tuple[float, float]):
    """A range that was fitted to integers."""


class FloatRange(tuple[float, float]):
    """A range that was fitted to floats."""


class RunRange(tuple[float, float]):
    """The explicit range of a whole run. If it does not suit uint8 images, they keep their own."""


class RangePolicy(NamedTuple):
    """Chooses an image's range: explicit, or else uint8's, or else fitted, or else [0, 1]."""

    explicit_range: ValueRange | None = None
    fitted_range: ValueRange | None = None
    can_fit: bool = True
    """Whether the caller has a `fit` method, which the error for an unknown range suggests."""

    @classmethod
    def from_argument(cls, value_range: Any) -> RangePolicy:
        """Return the policy of a function, which has a `value_range` argument and no `fit`."""
        return cls(None if value_range is None else check_value_range(value_range), can_fit=False)

    def override_with(self, estimator: Any) -> RangePolicy:
        """Return this policy with an estimator's `value_range`, or else its `value_range_`."""
        if estimator.value_range is not None:
            return RangePolicy(check_value_range(estimator.value_range), None, self.can_fit)
        if fitted_range := getattr(estimator, "value_range_", None):
            return RangePolicy(self.explicit_range, fitted_range, self.can_fit)
        return self

    def find_range(self, dtype: np.dtype[Any], extremes: ValueRange) -> ValueRange | None:
        """Return the range of pixels with this dtype, minimum and maximum, if it is known."""
        if dtype == np.uint8 and isinstance(self.explicit_range, RunRange):
            return self.explicit_range if _is_8_bit_scale(self.explicit_range) else UINT8_RANGE
        if self.explicit_range or dtype == np.uint8:
            return self.explicit_range or UINT8_RANGE
        is_unit = dtype.kind == "f" and extremes[0] >= 0 and extremes[1] <= 1
        return self.fitted_range or (UNIT_RANGE if is_unit else None)

    def require_range(self, dtype: np.dtype[Any], extremes: ValueRange, name: str) -> ValueRange:
        """Like `find_range`, but an unknown range is an error that names the image."""
        if value_range := self.find_range(dtype, extremes):
            if value_range is self.fitted_range:
                _check_fitted_kind(value_range, dtype, extremes, name)
            return value_range
        values = ", values {:g} to {:g}".format(*extremes) if dtype.kind == "f" else ""
        raise UnknownRangeError(
            f"value_range is required for {name} (dtype {dtype}{values}): pass "
            f"value_range=(low, high){' or call fit' * self.can_fit}"
        )

    def check_dtype(self, dtype: np.dtype[Any], name: str) -> None:
        """Reject a dtype whose range is unknown whatever its values."""
        if dtype.kind != "b":
            self.require_range(dtype, (0.0, 0.0), name)

    def apply_range(self, image: GreyImage, name: str, diagnostics: Diagnostics) -> None:
        """Set the value range of `image`, and clip its pixels to it."""
        dtype = image.pixels.dtype
        if dtype == np.uint8 and self.explicit_range in (None, UINT8_RANGE):
            return
        minimum, maximum = extremes = image.extremes()
        low, high = image.value_range = self.require_range(dtype, extremes, name)
        if image.value_range is self.explicit_range and high - low >= _MIN_WIDE_RANGE:
            is_unit = dtype.kind == "f" and 0 <= minimum < maximum <= 1
            diagnostics.record_dtype(UNIT_FLOAT if is_unit else dtype.type.__name__, name)
        if minimum < low or maximum > high:
            if max(low - minimum, maximum - high) > image.rounding * max(abs(low), abs(high)):
                diagnostics.clipped.append(name)
            image.pixels = np.clip(image.pixels, low, high)

    def run_with_fallback[Result](
        self, run: Callable[[RangePolicy], Result], fit_range: Callable[[], ValueRange | None]
    ) -> tuple[Result, ValueRange | None]:
        """Call `run`; if an image's range is unknown, fit one and call it again.

        Return the result, and the explicit or fitted range if there was one.
        """
        try:
            return run(self), self.explicit_range
        except UnknownRangeError:
            fitted_range = fit_range()
        return run(self._replace(fitted_range=fitted_range)), fitted_range


def _is_8_bit_scale(value_range: ValueRange) -> bool:
    low, high = value_range
    return high > 1 and low < 255 and high - low < _MIN_WIDE_RANGE


def _check_fitted_kind(
    fitted_range: ValueRange, dtype: np.dtype[Any], extremes: ValueRange, name: str
) -> None:
    """Reject floats under a range that was fitted to integers, and the reverse."""
    is_float, (low, high) = dtype.kind == "f", fitted_range
    is_mismatch = isinstance(fitted_range, IntegerRange if is_float else FloatRange)
    if type(fitted_range) is tuple:  # Format version 1 does not record the kind.
        is_unit = is_float and 0 <= extremes[0] < extremes[1] <= 1
        is_integer_range = low % 1 == high % 1 == 0 and high - low > 255
        is_mismatch = is_unit if is_integer_range else not is_float and fitted_range == UNIT_RANGE
    if is_mismatch:
        raise ValueError(
            f"{name} is {dtype}, but the value range {low:g} to {high:g} was fitted to "
            f"{'integers' if is_float else 'floats'}: convert the image to the dtype and scale of "
            "the training images, or pass value_range=(low, high)"
        )


def find_full_range(dtype: np.dtype[Any], extremes: ValueRange) -> ValueRange | None:
    """Return (0, 65535) for uint16 data that needs all 16 bits, and so has no lower peak value."""
    return (0.0, 65535.0) if dtype == np.uint16 and extremes[1] > 2**15 else None


def check_value_range(value: Any) -> ValueRange:
    """Return `value` as `(low, high)` if it is two finite numbers in increasing order."""
    bounds = check_sequence("value_range", value)
    are_numbers = all(isinstance(bound, (int, float, np.number)) for bound in bounds)
    if len(bounds) == 2 and are_numbers and 0 < float(bounds[1]) - float(bounds[0]) < math.inf:
        kind = RunRange if isinstance(value, RunRange) else tuple
        return kind((float(bounds[0]), float(bounds[1])))  # type: ignore[return-value]
    raise ValueError(f"value_range must be (low, high) with a finite high - low > 0, got {value!r}")
