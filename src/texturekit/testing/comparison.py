"""What the checks on images and those on volumes share."""

import numpy as np
from numpy.typing import ArrayLike

from texturekit._runtime.typing import Array

FLOAT32_TOLERANCE = 1e-5


class DescriptorChecks:
    """A set of `check_` methods that compare features within `tolerance`."""

    tolerance: float
    features: Array
    """Those of the test input, which set the scale of the absolute tolerance."""

    def _assert_close(
        self, actual: ArrayLike, expected: ArrayLike, min_tolerance: float = 0
    ) -> None:
        tolerance = max(self.tolerance, min_tolerance)
        absolute_tolerance = tolerance * 1e-3 * np.abs(self.features).max()
        np.testing.assert_allclose(actual, expected, tolerance, absolute_tolerance)  # type: ignore[arg-type]


def assert_true(condition: object, message: str) -> None:
    """Like `assert`, which Python's -O option would remove."""
    if not condition:
        raise AssertionError(message)
