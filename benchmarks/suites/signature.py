"""The whole of `Signature` against one call of scikit-image's `local_binary_pattern` with 24 points
at radius 3, without its histogram. The two compute different things: the peer is a yardstick.
The colour rows compare three planes with one, the grey of the same RGB images."""

from functools import partial

import numpy as np
from skimage.feature import local_binary_pattern

import texturekit as tk
from benchmarks.harness import Row, make_color_patches, make_disc_mask, make_mosaic, make_patches

TITLE = "Signature"
PEER = "scikit-image LBP (24,3)"


def with_scikit_image(*images):
    return [local_binary_pattern(image, 24, 3, "uniform") for image in images]


def iter_rows():
    signature = tk.Signature()
    for size in (128, 512, 2048):
        image = make_mosaic(size)
        call, peer = partial(signature, image), partial(with_scikit_image, image)
        yield Row(f"Signature, {size} x {size}", PEER, call, peer, 2)
    image = make_mosaic(512)
    uint16_image = image * np.uint16(257)
    calls = {
        "uint16": partial(signature, uint16_image),
        "float64": partial(signature, image / 255),
        "under a mask": partial(signature, image, make_disc_mask(512)),
    }
    for kind, call in calls.items():
        yield Row(f"Signature, 512 x 512, {kind}", PEER, call, partial(with_scikit_image, image), 2)
    stack = make_patches(200, 32)
    call, peer = partial(signature.transform, stack), partial(with_scikit_image, *stack)
    yield Row("Signature, 200 patches of 32 x 32", PEER, call, peer, 2)
    opponent = tk.Signature(color_space="opponent")
    for count, size in (32, 128), (1, 512):
        stack = make_color_patches(count, size)
        call, peer = partial(opponent.transform, stack), partial(signature.transform, stack)
        yield Row(f"Opponent colours, {count} of {size} x {size}", "grey", call, peer, 1 / 3.2)
