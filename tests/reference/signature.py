"""Signature from whole-image SciPy filters, arctangents and the slow MRELBP."""

import numpy as np
from scipy.ndimage import correlate

from tests.reference.fill import crop_and_fill
from tests.reference.patterns import compute_mrelbp

TOLERANCE = 1e-10
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
DX = np.array([[-1, 0, 1], [-4, 0, 4], [-1, 0, 1]]) / 12
DXX_MINUS_DYY = np.array([[0, -1, 0], [1, 0, 1], [0, -1, 0]])
TWICE_DXY = np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]]) / 2
LAPLACIAN = np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6


def filter_plane(plane, taps, step):
    """Correlate the mirrored plane with taps that are `step` apart."""
    radius = len(taps) // 2 * step
    dilated = np.zeros((2 * radius + 1, 2 * radius + 1))
    dilated[::step, ::step] = taps
    return correlate(np.pad(plane, radius, "symmetric"), dilated)[radius:-radius, radius:-radius]


def compute_codes(plane, step, interior_mask):
    """Return the relief, form and shape codes under `interior_mask`."""
    gradient = np.hypot(filter_plane(plane, DX, step), filter_plane(plane, DX.T, step))
    twist = np.hypot(filter_plane(plane, DXX_MINUS_DYY, step), filter_plane(plane, TWICE_DXY, step))
    laplacian = filter_plane(plane, LAPLACIAN, step)
    strength = np.sqrt(gradient**2 + twist**2 + laplacian**2)
    local_mean = filter_plane(filter_plane(strength, BINOMIAL, step), BINOMIAL, 2 * step)

    # From -2 on a peak to 2 in a pit.
    angle = np.arctan2(np.where(abs(laplacian) > TOLERANCE, laplacian, 0), twist)
    curvature = np.rint(angle / (np.pi / 4))
    steep, twisted = (x > 2 * x[interior_mask].mean() + TOLERANCE for x in (gradient, twist))
    relief = 1 + np.sign(curvature) + 3 * steep + 6 * twisted
    shape = np.where(strength > 1.6 * gradient + TOLERANCE, 3 + curvature, 0)
    form = shape + 6 * sum(strength > factor * local_mean + TOLERANCE for factor in (0.7, 1.3))
    return [code[interior_mask].astype(int) for code in (relief, form, shape)]


def count_jointly(value_count, *planes):
    cells = np.ravel_multi_index(planes[::-1], (value_count,) * len(planes))
    return np.bincount(cells, minlength=value_count ** len(planes))


def compute_signature(image, mask=None):
    filled, valid_mask = crop_and_fill(image, mask)
    interior_mask = np.pad(valid_mask[2:-2, 2:-2], 2)
    planes = [filled.astype(np.float64)]
    for step in (1, 2, 4):
        planes.append(filter_plane(planes[-1], BINOMIAL, step))
    per_scale = [
        compute_codes(*pair, interior_mask) for pair in zip(planes, (1, 1, 2, 4), strict=True)
    ]
    relief, form, shape = zip(*per_scale, strict=True)
    histograms = [
        6 * count_jointly(12, *relief[:2]),
        10 * count_jointly(12, *relief[1:3]),
        3 * count_jointly(18, *form[:2]),
        10 * count_jointly(18, *form[1:3]),
        10 * count_jointly(6, *shape[1:]),
        3 * compute_mrelbp(image, mask, [2]),
    ]
    return np.concatenate(histograms) / (42 * interior_mask.sum())
