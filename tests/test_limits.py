"""Oversized requests are rejected before computation, and the others use bounded memory."""

import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from skimage.metrics import structural_similarity
from torch import nn

import texturekit as tk
from texturekit._runtime.memory import check_memory_available
from texturekit.descriptors.distances import pairwise_distances

IMAGES = np.random.default_rng(0).integers(0, 256, (200, 12, 12), np.uint8)
DATA = tk.Dataset(IMAGES, np.arange(len(IMAGES)) % 2)


class LongVector(tk.Descriptor):
    size: int = 2**20

    def feature_names(self):
        pytest.fail("feature_names was called")

    def length(self):
        return self.size

    def describe(self, image):
        return np.ones(self.size)


class NeverCalled(LongVector):
    def describe(self, image):
        pytest.fail("describe was called")


@pytest.fixture
def set_available_memory(monkeypatch):
    """A function that sets the available memory that psutil reports."""

    def patch_psutil(byte_count):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=byte_count))

    return patch_psutil


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: NeverCalled().transform(IMAGES), r"each of 200 images would take 1\.7 GB"),
        (lambda: NeverCalled().regions(IMAGES[0], np.arange(144).reshape(12, 12)), "143 objects"),
        (lambda: tk.evaluate(DATA, NeverCalled(2**18)), "classifying 200 images by 262,144"),
        (lambda: tk.evaluate(DATA, tk.Moments(), "mlp:hidden=65536,65536"), "hidden layers"),
        (lambda: NeverCalled(2**24).get_feature_names_out(), "naming 16,777,216 features"),
        (lambda: tk.synthesis.augment(IMAGES[0], 10**9, size=4), "1,000,000,000 views"),
        (lambda: pairwise_distances(np.ones((20_000, 1))), "from 20,000 to 20,000 rows"),
    ],
)
def test_oversized_result_raises_memory_error(set_available_memory, action, message):
    set_available_memory(10**9)
    with pytest.raises(MemoryError, match=message):
        action()


def test_unknown_feature_count_is_checked_after_first_image(set_available_memory):
    set_available_memory(10**8)
    with pytest.raises(MemoryError, match=r"65,53\d features for each of 200 images"):
        tk.evaluate(DATA, lambda image: np.ones(2**16))


def test_oversized_texture_raises_memory_error(set_available_memory):
    set_available_memory(10**9)
    with pytest.raises(MemoryError, match=r"1024 x 1024 pixels.*smaller size"):
        tk.synthesis.maximize(nn.Sequential(nn.Conv2d(3, 512, 1)), "0", 0, size=1024, device="cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
def test_check_memory_available_respects_address_space_limit(set_available_memory):
    set_available_memory(10**12)
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, before[1]))
    try:
        check_memory_available(10**8, "this", "use less")
        with pytest.raises(MemoryError, match=r"2\.0 GB, but that exceeds the memory limit"):
            check_memory_available(2 * 10**9, "this", "use less")
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize("radii", [range(1, 10**9), np.linspace(1, 2, 4097)])
def test_sequence_parameter_length_is_limited(radii):
    with pytest.raises(ValueError, match=r"radius has .* values, and the limit is 4,096"):
        tk.LBP(radius=radii)(IMAGES[0])


@pytest.mark.parametrize(
    "descriptor", [tk.Concat([LongVector()] * 1000), LongVector(channels=range(17))]
)
def test_feature_limit_includes_components_and_channels(descriptor):
    image = np.zeros((4, 4, 17), np.uint8) if descriptor.channels else IMAGES[0]
    for describe in (descriptor, lambda image: descriptor.transform([image])):
        with pytest.raises(ValueError, match="features, and the limit is 16,777,216"):
            describe(image)


def test_long_rows_are_computed_in_small_chunks(monkeypatch):
    monkeypatch.setattr("texturekit._runtime.memory._MAX_CHUNK_VALUES", 2**16)
    tracemalloc.start()
    try:
        table = LongVector(2**14).transform(IMAGES)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.2 * table.nbytes


def test_banded_ssim_matches_scikit_image():
    first, second = np.random.default_rng(0).integers(0, 256, (2, 1035, 20), np.uint8)
    options = {"gaussian_weights": True, "use_sample_covariance": False}
    expected = structural_similarity(first, second, **options)
    assert tk.quality.ssim(first, second) == pytest.approx(expected, abs=1e-12)
