"""LBP histograms at three radii on a grid of patches, against fastLBP with one process. fastLBP
also counts the pixels near a patch's edge, from samples in the next patch."""

from functools import partial

import numpy as np

import texturekit as tk
from benchmarks.harness import Row, is_peer_installed, make_mosaic

TITLE = "LBP maps"
POINTS, RADII = [8, 16, 24], [1, 2, 3]


def iter_rows():
    if not is_peer_installed("fastlbp"):
        return
    from fastlbp import run_fastlbp

    lbp = tk.LBP(POINTS, RADII, normalize=False)
    for size, patch in (2048, 32), (2048, 128), (4096, 64):
        image = make_mosaic(size)
        call = partial(lbp.map, image, window=patch, step=patch)
        peer = partial(run_fastlbp, image, RADII, POINTS, patch, ncpus=1, verbosity=0)
        frequencies = [counts.sum(axis=(0, 1)) / counts.sum() for counts in (call(), peer())]
        assert np.abs(frequencies[0] - frequencies[1]).sum() < 0.2
        yield Row(f"{size} x {size} in patches of {patch}", "fastLBP", call, peer, 25)
