"""Haralick's 13 features of 10,000 labelled objects of 20 x 20, at 32 levels and four offsets.

The mahotas loop finds the objects' boxes with SciPy, and nyxus runs in its IBSI mode.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import find_objects

import texturekit as tk
from benchmarks.harness import Row, is_peer_installed, make_disc_mask, make_mosaic
from benchmarks.suites.glcm import with_mahotas

TITLE = "Objects"
OBJECT_SIZE, OBJECTS_PER_ROW = 20, 100
NYXUS_NAMES = [
    f"GLCM_{name}_AVE"
    for name in (
        *("ASM", "CONTRAST", "CORRELATION", "VARIANCE", "IDM", "SUMAVERAGE", "SUMVARIANCE"),
        *("SUMENTROPY", "ENTROPY", "DIFVAR", "DIFENTRO", "INFOMEAS1", "INFOMEAS2"),
    )
]


def with_mahotas_loop(image, labels):
    grey, features = image // 8, []
    for label, box in enumerate(find_objects(labels), 1):
        mask = labels[box] == label
        features.append(with_mahotas(grey[box], None if mask.all() else mask))
    return np.array(features)


def with_nyxus(extractor, image, labels):
    table = extractor.featurize(image // 8 + np.uint32(1), labels)
    return table.sort_values("ROI_label")[NYXUS_NAMES].to_numpy()


def iter_rows() -> Iterator[Row]:
    numbers = np.arange(1, OBJECTS_PER_ROW**2 + 1, dtype=np.uint32).reshape(
        OBJECTS_PER_ROW, OBJECTS_PER_ROW
    )
    image, labels = (
        make_mosaic(OBJECT_SIZE * OBJECTS_PER_ROW),
        np.kron(numbers, make_disc_mask(OBJECT_SIZE)),
    )
    label, glcm = f"{OBJECTS_PER_ROW**2:,} discs", tk.GLCM()

    def describe_regions():
        return glcm.regions(image, labels).to_numpy()

    loop = Row(
        label, "mahotas loop", describe_regions, lambda: with_mahotas_loop(image, labels), 20
    )
    # A square root magnifies the peer's rounding where an object is nearly flat.
    np.testing.assert_allclose(describe_regions(), loop.peer(), atol=1e-6)
    yield loop
    if not is_peer_installed("nyxus"):
        return
    from nyxus import Nyxus

    extractor = Nyxus(NYXUS_NAMES, ibsi=True, n_feature_calc_threads=1)
    nyxus = Row(label, "nyxus", describe_regions, lambda: with_nyxus(extractor, image, labels), 1)
    # Its logarithms are approximate, and it has its own values for flat objects.
    is_textured = describe_regions()[:, 0] < 0.5
    np.testing.assert_allclose(
        describe_regions()[is_textured], nyxus.peer()[is_textured], atol=0.02
    )
    yield nyxus
