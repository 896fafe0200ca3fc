"""LBP with `n_jobs=2` against the same call with one thread."""

from functools import partial

import texturekit as tk
from benchmarks.harness import Row, make_mosaic, make_patches
from benchmarks.suites.patterns import SCALES

TITLE = "Two threads"


def iter_rows():
    stack, large = make_patches(4096, 128), make_mosaic(4096)
    for scale in SCALES:
        serial, threaded = tk.LBP(*scale), tk.LBP(*scale, n_jobs=2)
        batches = partial(threaded.transform, stack), partial(serial.transform, stack)
        yield Row(f"LBP {scale}, 4,096 images of 128 x 128", "one thread", *batches, 1.7)
        singles = partial(threaded, large), partial(serial, large)
        yield Row(f"LBP {scale}, 4096 x 4096", "one thread", *singles, 1.7)
