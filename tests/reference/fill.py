"""Nearest-valid-pixel fill by exhaustive search."""

import numpy as np


def crop_and_fill(image, mask=None):
    """Crop `image` and `mask` to the mask's bounding box, and fill the masked pixels."""
    if mask is None:
        return image, np.ones(image.shape, bool)
    rows, columns = np.nonzero(mask)
    filled = image.copy()
    for y, x in np.argwhere(~mask):
        distances = abs(rows - y) + abs(columns - x)
        ties = np.flatnonzero(distances == distances.min())
        nearest = ties[np.lexsort((columns[ties], abs(rows[ties] - y), rows[ties] > y))[0]]
        filled[y, x] = image[rows[nearest], columns[nearest]]
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return filled[box], mask[box]
