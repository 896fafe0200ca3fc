"""The planes of the opponent colour space, from their definition."""

import numpy as np


def compute_opponent_planes(image):
    """Return float64 luma, (R - G) / 2 and (R + G - 2B) / 2 of an integer image."""
    red, green, blue = np.moveaxis(image[..., :3].astype(np.int64), -1, 0)
    luma = (299 * red + 587 * green + 114 * blue + 500) // 1000
    return luma.astype(np.float64), (red - green) / 2, (red + green - 2 * blue) / 2
