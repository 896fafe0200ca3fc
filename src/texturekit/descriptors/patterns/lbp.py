"""Local binary patterns."""

from typing import override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Floats
from texturekit.descriptors.patterns.base import Operations
from texturekit.descriptors.patterns.circles import make_circle
from texturekit.descriptors.patterns.circular import CircularDescriptor
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.rules import compute_lbp_codes
from texturekit.descriptors.patterns.stacks import PatternStack


class LBP(CircularDescriptor):
    """Local binary patterns (Ojala, Pietikäinen and Mäenpää 2002).

    Each pixel is compared with `points` bilinear samples on a circle around it. Sample 0 is east,
    the order is counter-clockwise, and sample `p` sets bit `p` if it is at least the centre.

    Parameters
    ----------
    points
        The number of samples, up to 32. A sequence gives several scales, concatenated.
    radius
        The circle's radius in pixels, or one for each scale.
    mapping
        How codes are binned. `"riu2"`: uniform codes by their number of ones, and one bin for the
        rest. `"u2"`: each uniform code, and one bin for the rest. `"ri"`: codes up to rotation.
        `"plain"`: every code.
    normalize
        Whether each scale's features sum to 1. Otherwise they are counts.
    device
        `"cuda"` counts on the GPU, and reads torch or CuPy batches without a copy to the host.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a margin of `ceil(radius)` is left out, and so is a neighbourhood that leaves the
      mask.
    - Ties: a sample that equals the centre sets its bit. This is exact on whole numbers of any
      dtype. On other floats, a difference within the dtype's rounding is a tie.
    - Flat image: every bit is set.

    Examples
    --------
    >>> ramp = np.add.outer(np.arange(5), np.arange(5))
    >>> LBP(normalize=False)(ramp)
    array([0., 0., 0., 0., 0., 9., 0., 0., 0., 0.])
    """

    _planes = ("S",)

    @override
    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Operations:
        thresholds = np.zeros((len(stack), 2))
        for points, radius, mapping in self._get_scales():
            scale = (make_circle(points, radius),), mapping, thresholds, stack.rounding
            yield stack, Operator(compute_lbp_codes, *scale, allows_32_bits=True)
