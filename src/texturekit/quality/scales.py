"""Rejecting images whose dtypes one value range does not align."""

from collections.abc import Mapping

import numpy as np

from texturekit._image.loader import LoadedImage
from texturekit._image.value_range import UNIT_RANGE, RangePolicy

ABSOLUTE_RANGES = (UNIT_RANGE, (0.0, 65535.0))
"""The learned ranges that do not depend on the images, and so align with uint8."""
UINT8 = "uint8"
INTEGER, _FLOAT, _UNIT_FLOAT = "integers other than uint8", "floats", "floats in [0, 1]"


def classify_scale(image: LoadedImage) -> str:
    """Return the kind of an image's values, as messages name it."""
    if image.pixels.dtype.kind != "f":
        return UINT8 if image.pixels.dtype == np.uint8 else INTEGER
    values = np.ma.filled(image.as_array(), np.nan)
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return _UNIT_FLOAT if 0 <= low < high <= 1 else _FLOAT


def check_scales(examples: Mapping[str, str], policy: RangePolicy) -> None:
    """Raise an error that names two images. `examples` maps each scale to an image's name."""
    if policy.explicit_range:
        is_unit_only = _UNIT_FLOAT in examples and _FLOAT not in examples
        scales = [_UNIT_FLOAT, INTEGER] if is_unit_only else []
    elif policy.fitted_range and policy.fitted_range not in ABSOLUTE_RANGES:
        scales = [UINT8, next((each for each in examples if each != UINT8), INTEGER)]
    else:
        return
    if scales and all(each in examples for each in scales):
        first, second = (f"{examples[each]} holds {each}" for each in scales)
        raise ValueError(
            f"{first} but {second}, and the value range "
            f"{policy.explicit_range or policy.fitted_range} does not align their scales: "
            "convert them to one dtype"
        )
