"""Each new combination of argument types costs users a compilation, so kernels accept few."""

import gc

import numpy as np
import pytest
import skimage.data
from numba.core.registry import CPUDispatcher

import texturekit as tk
from texturekit.descriptors.registry import BUILT_IN

IMAGE = skimage.data.brick()[:48, :48].copy()
MASK = np.hypot(*np.ogrid[-24:24, -24:24]) < 24
# One for each pair of pixel and label sizes in `cropping`. No other kernel has as many.
MAX_SIGNATURES = 16


@pytest.fixture(scope="module")
def kernels():
    for name in BUILT_IN.keys() - {"deep"}:
        tk.make_descriptor(name).fit([IMAGE])(IMAGE)  # Some kernels are created on first use.
    dispatchers = [each for each in gc.get_objects() if issubclass(type(each), CPUDispatcher)]
    package_kernels = [
        each for each in dispatchers if each.py_func.__module__.startswith("texturekit.")
    ]
    return [
        each for each in package_kernels if each.targetoptions.get("nogil")
    ]  # Not the inlined ones.


def make_layout_variants(array):
    read_only = array.copy()
    read_only.setflags(write=False)
    strided = np.repeat(array, 2, axis=1)[:, ::2]
    swapped = array.astype(array.dtype.newbyteorder())
    return read_only, strided, np.asfortranarray(array), swapped


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "deep"])
@pytest.mark.parametrize("image", [IMAGE, IMAGE / 255], ids=["uint8", "float64"])
def test_memory_layout_adds_no_kernel_signature(kernels, name, image):
    def collect_signatures(pixels, mask):
        descriptor(pixels), descriptor(pixels, mask), descriptor.transform([pixels, pixels])
        descriptor.regions(pixels, mask), descriptor.map(pixels, 40, 8)
        return {
            (each.py_func.__name__, signature) for each in kernels for signature in each.signatures
        }

    descriptor = tk.make_descriptor(name).fit([IMAGE])
    signatures = collect_signatures(image, MASK)
    assert signatures
    for pixels, mask in zip(make_layout_variants(image), make_layout_variants(MASK), strict=True):
        assert collect_signatures(pixels, mask) == signatures


def test_kernel_signature_count_is_bounded(kernels):
    moments = tk.Moments(value_range=(0, 255))
    for dtype in np.typecodes["AllInteger"] + np.typecodes["Float"]:
        moments(np.dstack([IMAGE // 2] * 3).astype(dtype), MASK.astype(dtype))
    assert max(len(each.signatures) for each in kernels) <= MAX_SIGNATURES
