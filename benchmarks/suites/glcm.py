"""Haralick's 13 features at four offsets, against mahotas at the same number of levels.

The row for scikit-image times five features that both compute alike.
"""

from collections.abc import Iterator

import mahotas.features
import numpy as np
from skimage.feature import graycomatrix, graycoprops

import texturekit as tk
from benchmarks.grey_levels import Case, iter_cases, make_batch_row
from benchmarks.harness import Row, make_mosaic

TITLE = "GLCM"
COMMON_FEATURES = ("contrast", "correlation", "variance", "homogeneity")
SUM_AVERAGE = tk.GLCM.FEATURES.index("sum_average")


def with_mahotas(grey, mask=None):
    """mahotas has no masks, but can leave out level 0. IBSI numbers the levels from 1."""
    if mask is not None:
        grey = (grey + np.uint16(1)) * mask
    features = mahotas.features.haralick(
        grey, ignore_zeros=mask is not None, return_mean=True, use_x_minus_y_variance=True
    )
    features[SUM_AVERAGE] += 2 if mask is None else 0
    return features


def with_scikit_image(grey, mask=None):
    matrices = graycomatrix(grey, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
    return [graycoprops(matrices, name).mean() for name in ("ASM", *COMMON_FEATURES)]


def iter_rows() -> Iterator[Row]:
    for levels in (32, 256):
        for case in iter_cases():
            yield case.make_row(
                tk.GLCM(levels=levels, value_range=case.value_range),
                "mahotas",
                with_mahotas,
                levels=levels,
                target=12 if case.is_plain else None,
                label=f"{levels} levels, ",
            )
    five = tk.GLCM(features=("angular_second_moment", *COMMON_FEATURES))
    case = Case("32 levels, 512 x 512, five features", make_mosaic(512))
    yield case.make_row(five, "scikit-image", with_scikit_image, levels=32, target=None)
    yield make_batch_row(
        tk.GLCM(), "mahotas", with_mahotas, levels=32, target=20, label="32 levels, "
    )
