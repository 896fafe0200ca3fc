"""IBSI's resegmentation, which removes voxels from a region by their intensity."""

import math
from numbers import Real
from typing import Any

import numpy as np

from texturekit._runtime.jit import as_readonly, kernel
from texturekit._runtime.typing import Floats, Integers, Mask, ValueRange
from texturekit._runtime.validation import check_sequence
from texturekit.descriptors.radiomics.batch import RegionBatch
from texturekit.descriptors.radiomics.binning import is_tie


def check_intensity_range(value: Any) -> ValueRange:
    """Return `(low, high)`. None, for the range or for one end, becomes infinite."""
    ends = (None, None) if value is None else check_sequence("intensity_range", value)
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low, high = (
            -math.inf if ends[0] is None else ends[0],
            math.inf if ends[1] is None else ends[1],
        )
        if low < high:
            return float(low), float(high)
    raise ValueError(
        f"intensity_range must be (low, high) with low < high or an end of None, got {value!r}"
    )


def resegment_regions(
    batch: RegionBatch, intensity_range: ValueRange, outlier_sigma: float | None
) -> RegionBatch:
    """Mask the voxels outside the range, and then the outliers among the remaining ones."""
    low, high = intensity_range
    masks = batch.masks & (low <= batch.values) & (batch.values <= high)
    if outlier_sigma is not None:
        _mask_outliers(batch.values, batch.bounds, batch.tolerances, float(outlier_sigma), masks)
    return batch._replace(masks=as_readonly(masks))


@kernel
def _mask_outliers(
    values: Floats, bounds: Integers, tolerances: Floats, sigma: float, masks: Mask
) -> None:
    for index in range(len(tolerances)):
        start, stop = bounds[index], bounds[index + 1]
        region, mask = values[start:stop], masks[start:stop]
        count, total, squares, minimum, maximum = 0, 0.0, 0.0, np.inf, -np.inf
        for i in range(len(region)):
            if mask[i]:
                count, total = count + 1, total + region[i]
                minimum, maximum = min(minimum, region[i]), max(maximum, region[i])
        if not count or is_tie(minimum, maximum, tolerances[index]):
            continue
        mean = total / count
        for i in range(len(region)):
            squares += (region[i] - mean) ** 2 if mask[i] else 0.0
        # Both ends belong to the range, so rounding must not remove a voxel that lies on one.
        max_deviation = sigma * math.sqrt(squares / count) * (1 + 1e-12)
        for i in range(len(region)):
            mask[i] &= abs(region[i] - mean) <= max_deviation
