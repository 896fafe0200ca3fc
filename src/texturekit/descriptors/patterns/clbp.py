"""Completed local binary patterns."""

from typing import override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Box, Floats
from texturekit._runtime.validation import check_choice
from texturekit.descriptors.patterns.base import Operations
from texturekit.descriptors.patterns.circles import make_circle
from texturekit.descriptors.patterns.circular import CircularDescriptor
from texturekit.descriptors.patterns.error_bounds import MAX_ERROR
from texturekit.descriptors.patterns.operators import Operator
from texturekit.descriptors.patterns.pooling import CoreMeans, scan_contrast, scan_levels
from texturekit.descriptors.patterns.rules import compute_clbp_codes, compute_lbp_codes
from texturekit.descriptors.patterns.stacks import PatternStack

_COMPONENTS = "S/M/C", "S", "M", "C", "M/C", "S/M", "S/C", "S_M", "S_M/C"


class CLBP(CircularDescriptor):
    """Completed local binary patterns (Guo, Zhang and Zhang 2010), sampled like `LBP`.

    S is the LBP code. M marks the samples whose difference from the centre is at least as large as
    the image's mean such difference. C is whether the centre is at least the image's mean.

    Parameters
    ----------
    points, radius, mapping, normalize
        See `LBP`.
    components
        `/` counts codes jointly, the first varying fastest, and `_` concatenates histograms:
        `"S/M/C"`, `"S"`, `"M"`, `"C"`, `"M/C"`, `"S/M"`, `"S/C"`, `"S_M"` or `"S_M/C"`.
    device
        See `LBP`.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: a margin of `ceil(radius)` is left out, and so is a neighbourhood that leaves the
      mask.
    - Ties: a tie sets the bit in S, M and C, as exactly as in `LBP`.
    - Flat image: every bit is set.

    Examples
    --------
    >>> CLBP(points=24, radius=3).n_features
    1352
    >>> CLBP(components="M/C").plane_names()
    ['p8_r1_M', 'p8_r1_C']
    """

    components: str = "S/M/C"

    _planes = ("S", "M", "C")

    @override
    def check_parameters(self) -> None:
        super().check_parameters()
        check_choice("components", self.components, _COMPONENTS)

    @override
    def _get_components(self) -> str:
        return self.components

    @override
    def _has_local_codes(self) -> bool:
        return self.components == "S"

    @override
    def _iter_operations(
        self, stack: PatternStack, first_image: GreyImage, means: Floats | None = None
    ) -> Operations:
        mean, tolerance = stack.compute_means() if means is None else means[0, :2]
        rule = compute_lbp_codes if self.components == "S" else compute_clbp_codes
        for index, (points, radius, mapping) in enumerate(self._get_scales()):
            circle = make_circle(points, radius)
            if "M" in self.components:
                contrast = stack.compute_contrasts(circle) if means is None else means[index, 2]
            else:
                contrast = tolerance + 0.5  # Arbitrary, since M is not counted.
            thresholds = np.empty((len(mean), 2))
            thresholds[:, 0] = contrast * (1 - stack.rounding) - tolerance
            thresholds[:, 1] = mean - tolerance
            # With few points, float32 would save less than its second kernel costs to compile.
            # In a flat image, it could not decide any bit of M.
            is_faster = points > 8 and float(contrast.max()) > 4 * MAX_ERROR
            scale = (circle,), mapping, thresholds, stack.rounding
            yield stack, Operator(rule, *scale, is_faster or rule is compute_lbp_codes)

    @override
    def _scan_core(self, stack: PatternStack, image: GreyImage, core: Box) -> list[CoreMeans]:
        levels, scales = scan_levels(stack, image, core), self._get_scales()
        if "M" not in self.components:
            return [levels] * len(scales)
        return [scan_contrast(levels, image, core, make_circle(*scale[:2])) for scale in scales]
