"""IBSI's 95 features of the six matrix families, at 32 levels and merged in 3-D.

Both sides discretise the same float64 intensities under a uint8 mask, the peer's fastest input. The
smooth texture is noise under a Gaussian of 1.5 voxels. The objects are balls 9 voxels wide, which
the pictologics loop finds with SciPy.
"""

import functools
import os
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import texturekit as tk
from benchmarks.harness import Row

os.environ["PICTOLOGICS_DISABLE_WARMUP"] = "1"  # It would compile all its kernels on import.

import pictologics
from pictologics.features.texture import calculate_all_texture_features
from pictologics.preprocessing import discretise_image

TITLE = "Radiomics"
FAMILIES = "glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm"
LEVELS, OBJECT_SIZE, OBJECT_GRID = 32, 9, (5, 20, 20)


def make_texture(shape, sigma):
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), sigma)


def with_pictologics(voxels, mask):
    levels = discretise_image(voxels, "FBN", mask, n_bins=LEVELS)
    return list(calculate_all_texture_features(levels, mask, LEVELS).values())


def with_pictologics_loop(voxels, labels):
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return [
        with_pictologics(voxels[box].copy(), (labels[box] == label).view(np.uint8))
        for label, box in boxes
    ]


def build_row(label, describe, peer, voxels, mask, target):
    call = functools.partial(describe, tk.Volume(voxels), mask)
    row = Row(label, "pictologics", call, functools.partial(peer, voxels, mask), target)
    # The two order their features differently.
    np.testing.assert_allclose(np.sort(row.call()), np.sort(row.peer()), rtol=1e-6, atol=1e-9)
    return row


def iter_rows() -> Iterator[Row]:
    pictologics.set_num_threads(1)
    radiomics = tk.Radiomics(families=FAMILIES, levels=LEVELS, aggregation="3d-merged")
    mask = np.ones((50, 50, 50), np.uint8)
    for name, sigma in ("smooth", 1.5), ("white noise", 0):
        voxels = make_texture(mask.shape, sigma)
        yield build_row(
            f"{mask.size:,} voxels, {name}", radiomics, with_pictologics, voxels, mask, 3
        )
    radii = np.linalg.norm(np.indices((OBJECT_SIZE,) * 3) - OBJECT_SIZE // 2, axis=0)
    numbers = np.arange(1, np.prod(OBJECT_GRID) + 1, dtype=np.int32).reshape(OBJECT_GRID)
    labels = np.kron(numbers, radii < OBJECT_SIZE / 2)
    voxels, title = make_texture(labels.shape, 1.5), f"{numbers.size:,} objects"
    yield build_row(title, radiomics.regions, with_pictologics_loop, voxels, labels, 5)
