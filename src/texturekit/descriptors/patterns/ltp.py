"""Local ternary patterns."""

from typing import override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_number
from texturekit.descriptors.patterns.base import Operations
from texturekit.descriptors.patterns.circles import make_circle
from texturekit.descriptors.patterns.circular import CircularDescriptor
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.rules import compute_ltp_codes
from texturekit.descriptors.patterns.stacks import PatternStack


class LTP(CircularDescriptor):
    """Local ternary patterns (Tan and Triggs 2010), sampled like `LBP`.

    The upper code marks the samples that are at least `threshold` above the centre, and the lower
    code those as far below. Each scale gives the upper histogram, then the lower.

    Parameters
    ----------
    points, radius, mapping, normalize
        See `LBP`.
    threshold
        In 8-bit grey levels: 255 is the whole value range.
    device
        See `LBP`.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a margin of `ceil(radius)` is left out, and so is a neighbourhood that leaves the
      mask.
    - Ties: a difference that equals `threshold` sets its bit, as exactly as in `LBP`.
    - Flat image: no bit is set in either code, unless `threshold` is 0.

    Examples
    --------
    >>> dot = np.pad(np.uint8([[5]]), 2)
    >>> LTP(points=4).codes(dot)[:, 2, 2].tolist()
    [0, 4]
    """

    threshold: float = 5

    needs_range = True
    _planes = ("upper", "lower")

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("threshold", self.threshold, 0, 255)

    @override
    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Operations:
        low, high = first_image.value_range
        threshold = float(self.threshold) * (high - low) / 255
        thresholds = np.empty((len(stack), 2))
        thresholds.fill(threshold)  # Faster than `np.full`.
        for points, radius, mapping in self._get_scales():
            scale = (make_circle(points, radius),), mapping, thresholds, stack.rounding
            yield stack, Operator(compute_ltp_codes, *scale, allows_32_bits=threshold % 1 == 0)
