"""One call of each descriptor on a 32 x 32 uint8 image, where the fixed cost of a call counts most.
The peers are those of the descriptors' own suites. A descriptor without one is timed against a
yardstick: scikit-image's LBP with 8 points at radius 1."""

from functools import partial

import texturekit as tk
from benchmarks.harness import Row, make_patches
from benchmarks.suites import gabor, glcm, laws, lpq, moments, mrelbp, patterns, sfta
from texturekit.descriptors.registry import BUILT_IN

TITLE = "Small images"


def with_scikit_image(image):
    return patterns.with_scikit_image([image], 8, 1)


PEERS = {
    "lbp": ("scikit-image", with_scikit_image),
    "mrelbp": ("OpenCV and NumPy", mrelbp.with_opencv),
    "lpq": ("SciPy and NumPy", lpq.build_peer(tk.LPQ().window)),
    "sfta": (sfta.PEER, sfta.with_numpy),
    "moments": (moments.PEER, moments.with_numpy),
    "laws": (laws.OpenCV.name, partial(laws.with_peer, laws.OpenCV, tk.Laws())),
    "mrlm": (laws.OpenCV.name, partial(laws.with_peer, laws.OpenCV, tk.MRLM())),
    "dwt": ("PyWavelets + NumPy", partial(laws.with_pywavelets, tk.DWT().wavelet)),
    "glcm": ("mahotas", lambda image: glcm.with_mahotas(image // 8)),
    "gabor": ("OpenCV sepFilter2D", gabor.with_sep_filter2d),
}


def iter_rows():
    patches = make_patches(64, 32)
    for name in BUILT_IN:
        if name == "deep":
            continue
        descriptor = tk.make_descriptor(name)
        if name == "gabor":
            descriptor = tk.Gabor(gabor.FREQUENCIES, len(gabor.ANGLES))
        if descriptor.learns:
            descriptor.fit(patches)
        peer_name, peer = PEERS.get(name, ("yardstick", with_scikit_image))
        calls = partial(descriptor, patches[0]), partial(peer, patches[0])
        yield Row(f"`{name}`, 32 x 32", peer_name, *calls)
