"""The GPU's counts equal the CPU's. With no GPU, test_simulator.py runs these in the simulator."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
from numba import cuda
from sklearn.base import clone

import texturekit as tk
from texturekit._runtime.gpu import is_on_gpu
from texturekit.descriptors.patterns import cuda as host
from texturekit.descriptors.patterns import cuda_kernels as kernels

pytestmark = pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU or the simulator")

# The simulator runs one Python thread per CUDA thread, so it gets smaller images and regions.
IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
HEIGHT, WIDTH = (13, 19) if IS_SIMULATED else (300, 397)
IMAGES = np.stack([skimage.data.brick(), skimage.data.camera()])[:, 99 : 99 + HEIGHT, :WIDTH].copy()
COLOR_IMAGES = np.stack([skimage.data.astronaut()[top : top + HEIGHT, :WIDTH] for top in (0, 150)])
DESCRIPTORS = [
    tk.LBP(),
    tk.LBP((16, 24), (2, 3), "u2"),
    tk.LBP(13, 1.5, "plain"),
    tk.LTP(8, 2, "ri"),
    tk.CLBP(16, 2),
    tk.CLBP(components="S_M/C"),
]


def assert_matches_cpu(descriptor, host_images, device_images=None):
    rows = (
        clone(descriptor)
        .set_params(device="cuda")
        .transform(host_images if device_images is None else device_images)
    )
    np.testing.assert_array_equal(rows, descriptor.transform(host_images))


@pytest.fixture(autouse=True)
def strict_launches(monkeypatch):
    """The simulator passes anything to a kernel. A GPU takes no None, and copies host arrays."""
    launch = host._launch_kernel

    def launch_checked(kernel, shape, margin, *arguments):
        for each in arguments:
            assert isinstance(each, int | float | tuple) or is_on_gpu(each), each
        launch(kernel, shape, margin, *arguments)

    monkeypatch.setattr(host, "_launch_kernel", launch_checked)


@pytest.fixture(autouse=True)
def region_size(request, monkeypatch):
    """Shrink the simulator's regions, and its thread blocks so that each thread still loops."""
    if IS_SIMULATED and getattr(request, "param", "reduced") == "reduced":
        sizes = {"REGION_SIZE": 6, "BLOCK_WIDTH": 4, "BLOCK_HEIGHT": 2, "BLOCK_SIZE": 8}
        for name, value in (sizes | {"BLOCK_SHAPE": (4, 2)}).items():
            monkeypatch.setattr(kernels, name, value)
    return kernels.REGION_SIZE


@pytest.fixture
def no_host_copies(monkeypatch):
    monkeypatch.setattr("texturekit._image.batches.DeviceBatch.__getitem__", None)


def test_images_span_several_regions_on_both_axes(region_size):
    max_margin = max(descriptor.min_shape()[0] // 2 for descriptor in DESCRIPTORS)
    rows, columns = (-(-(size - 2 * max_margin) // region_size) for size in (HEIGHT, WIDTH))
    assert 1 < rows < columns  # Unequal, so that swapped axes fail.


@pytest.mark.parametrize("region_size", ["default"], indirect=True)
@pytest.mark.parametrize("shape", [(4, 135), (135, 5)])
def test_default_block_shape_matches_cpu(region_size, shape):
    assert max(shape) - 2 > region_size
    assert_matches_cpu(tk.CLBP(), np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8))


@pytest.mark.parametrize("descriptor", DESCRIPTORS, ids=repr)
def test_host_arrays_match_cpu(descriptor):
    assert_matches_cpu(descriptor, IMAGES)


def test_masks_and_nan_match_cpu():
    mask = np.indices((HEIGHT, WIDTH)).sum(axis=0) > HEIGHT // 2
    assert_matches_cpu(tk.CLBP(), [(IMAGES[0], mask), np.where(mask, IMAGES[1] / 255, np.nan)])
    nan_images = np.where(mask, IMAGES / 255, np.nan)
    assert_matches_cpu(tk.LBP(), nan_images, cuda.to_device(nan_images))


@pytest.mark.usefixtures("no_host_copies")
@pytest.mark.parametrize(
    ("images", "value_range"),
    [
        (IMAGES, None),
        ((IMAGES / 255).astype(np.float32), None),
        (IMAGES * 0.37 - 40, (-40, 255 * 0.37 - 40)),
        (IMAGES.astype(np.int32) * 3 - 70_000, (-70_000, 3 * 255 - 70_000)),
        (np.full((1, HEIGHT, WIDTH), 1 / 3), None),
        (np.indices((1, HEIGHT, WIDTH)).sum(axis=0), (0, 1020)),
    ],
    ids=["uint8", "float32", "signed", "int32", "flat", "ramp"],
)
def test_device_arrays_match_cpu(images, value_range):
    for descriptor in (tk.LTP(value_range=value_range), tk.CLBP(12, 2)):
        assert_matches_cpu(descriptor, images, cuda.to_device(images))


@pytest.mark.usefixtures("no_host_copies")
@pytest.mark.parametrize("channels", [None, (2, 0)])
def test_color_device_arrays_match_cpu(channels):
    assert_matches_cpu(tk.LBP(channels=channels), COLOR_IMAGES, cuda.to_device(COLOR_IMAGES))


def test_device_batch_uses_describe_of_subclass():
    class _Doubled(tk.LBP):
        def describe(self, image):
            return 2 * super().describe(image)

    class _Inherited(_Doubled):
        pass

    expected = 2 * tk.LBP().transform(IMAGES)
    for subclass in (_Doubled, _Inherited):
        rows = subclass(device="cuda").transform(cuda.to_device(IMAGES))
        np.testing.assert_array_equal(rows, expected)


def test_errors_and_warnings_match_cpu():
    uint16_images = IMAGES.astype(np.uint16)
    with pytest.raises(tk.UnknownRangeError):
        tk.LTP(device="cuda").transform(cuda.to_device(uint16_images))
    with pytest.warns(tk.TextureWarning, match="clipped"):
        assert_matches_cpu(
            tk.LTP(value_range=(0, 100)), uint16_images, cuda.to_device(uint16_images)
        )
    with pytest.raises(ValueError, match="needs at least 1001 x 1001"):
        tk.LBP(8, 500, device="cuda").transform(cuda.to_device(uint16_images))
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        tk.LBP(device="cuda").transform(cuda.to_device(uint16_images[0]))


def test_array_on_another_gpu_is_rejected():
    foreign_array = SimpleNamespace(__cuda_array_interface__={}, __dlpack_device__=lambda: (2, 5))
    with pytest.raises(ValueError, match="on GPU 5"):
        tk.LBP(device="cuda").transform(foreign_array)


@pytest.mark.skipif(IS_SIMULATED, reason="needs a real GPU")
@pytest.mark.usefixtures("no_host_copies")
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_strided_torch_and_cupy_arrays_match_cpu(library):
    module = pytest.importorskip(library)
    for images, index in [
        (IMAGES, ...),
        (IMAGES, np.s_[:, 5:90, ::2]),
        (COLOR_IMAGES, np.s_[..., 1]),
    ]:
        device_images = (
            module.from_numpy(images).cuda() if library == "torch" else module.asarray(images)
        )
        assert_matches_cpu(tk.CLBP(), images[index], device_images[index])


@pytest.mark.skipif(IS_SIMULATED, reason="too slow to simulate")
@pytest.mark.parametrize("descriptor_class", [tk.LBP, tk.LTP, tk.CLBP])
def test_cuda_descriptor_passes_check_descriptor(descriptor_class):
    tk.testing.check_descriptor(descriptor_class(device="cuda"))


@pytest.mark.parametrize(("dtype", "offset"), [("f2", 0), ("f4", 10**7), ("f8", 10**15)])
def test_whole_floats_give_the_counts_of_integers(dtype, offset):
    floats = (IMAGES.astype(np.int64) + offset).astype(dtype)
    for descriptor in (tk.LBP(16, 2), tk.CLBP()):
        assert_matches_cpu(descriptor, IMAGES, floats)
        assert_matches_cpu(descriptor, IMAGES, cuda.to_device(floats))


def test_outliers_are_masked_as_on_the_cpu():
    images = IMAGES / np.float32(255)
    images[1, 5, 5] = -9999
    assert_matches_cpu(tk.CLBP(), images, cuda.to_device(images))
