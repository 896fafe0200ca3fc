"""Maps with `boundary="image"` and a step of 8, against one call on the same image: 0.25x means
four times its cost. A window's size should not matter. At a step of 1 the output is larger than the
work, so the peer fills a new array of the map's shape."""

from functools import partial

import numpy as np

import texturekit as tk
from benchmarks.harness import Row, make_mosaic

TITLE = "Pooled maps"
NAMES = (
    "LBP",
    "LTP",
    "CLBP",
    "MRELBP",
    "Laws",
    "DWT",
    "MRLM",
    "Gabor",
    "Signature",
    "Moments",
    "LPQ",
)
ONE_CALL = "one call"


def iter_rows():
    for name in NAMES:
        descriptor = getattr(tk, name)()
        for size, window in (512, 32), (1500, 32), (1500, 128):
            image = make_mosaic(size)
            call = partial(descriptor.map, image, window, 8, boundary="image")
            label = f"{name}, {size} x {size}, window {window}"
            yield Row(label, ONE_CALL, call, partial(descriptor, image), 0.25)
    for name in "LBP", "CLBP", "Signature":
        call = partial(getattr(tk, name)().map, make_mosaic(256), 32, boundary="image")
        fill = partial(np.full, call().shape, 1, np.float32)
        yield Row(f"{name}, 256 x 256, step 1", "filling the output", call, fill)
