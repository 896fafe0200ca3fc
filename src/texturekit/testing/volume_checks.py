"""Conformance checks for a descriptor that supports volumes."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from texturekit._image.loader import Item
from texturekit._image.volume import Volume
from texturekit._runtime.errors import TextureWarning
from texturekit.descriptors.base import Descriptor
from texturekit.testing.comparison import FLOAT32_TOLERANCE, DescriptorChecks, assert_true


class VolumeChecks(DescriptorChecks):
    """Test volumes and the `check_` methods, which run in order of definition."""

    def __init__(self, descriptor: Descriptor, tolerance: float) -> None:
        self.tolerance, self.min_size = tolerance, max(descriptor.min_shape())
        shape: Any = np.add((9, 11, 13), 2 * self.min_size)
        self.voxels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        self.volume, self.other_volume = Volume(self.voxels), Volume(self.voxels[1:] // 16 * 9)
        radii = np.linalg.norm(np.indices(shape).T / (shape - 1) - 0.5, axis=3).T
        self.mask = radii < 0.45
        volumes = [self.volume, self.other_volume]
        self.descriptor = descriptor.fit(volumes, np.arange(2)) if descriptor.learns else descriptor
        self.features = self.descriptor(self.volume)

    def check_features_depend_on_volume(self) -> None:
        is_different = np.any(self.descriptor(self.other_volume) != self.features)
        assert_true(is_different, "two different volumes gave equal features")

    def check_flat_volume_gives_finite_features(self) -> None:
        features = self.descriptor(Volume(np.full_like(self.voxels, 77)))
        assert_true(np.isfinite(features).all(), "NaN or infinity")

    def check_volume_layout_invariance(self) -> None:
        voxels = np.asfortranarray(self.voxels)
        voxels.setflags(write=False)
        self._assert_close(self.descriptor(Volume(voxels)), self.features)

    def check_volume_batch_matches_single_calls(self) -> None:
        items: list[Item] = [self.volume, (self.volume, self.mask), self.other_volume]
        if len(self.descriptor.min_shape()) == 2:
            items.insert(1, self.voxels[0])
        expected = [self.descriptor(item) for item in items]
        self._assert_close(self.descriptor.transform(items * 4), expected * 4)
        if not self.descriptor.learns:
            (threaded := clone(self.descriptor)).n_jobs = 2
            self._assert_close(threaded.transform(items), expected)

    def check_masked_voxels_are_ignored(self) -> None:
        expected = self.descriptor(self.volume, self.mask)
        assert_true(np.any(expected != self.features), "the mask is ignored")
        if getattr(self.descriptor, "spacing", None) is None:  # Resampling reads around the mask.
            voxels = np.where(self.mask, self.voxels, ~self.voxels)
            voxels, mask = (np.pad(each, ((3, 0), (1, 2), (0, 4))) for each in (voxels, self.mask))
            self._assert_close(self.descriptor(Volume(voxels), mask), expected)

    def check_volume_regions_match_masked_calls(self) -> None:
        labels = self.mask * (1 + 8 * (np.arange(self.mask.shape[2]) > self.mask.shape[2] // 2))
        labels[0, 0, 0] = 3
        with warnings.catch_warnings(action="ignore", category=TextureWarning):
            expected = [self.descriptor(self.volume, labels == label) for label in (1, 3, 9)]
            self._assert_close(self.descriptor.regions(self.volume, labels), expected)

    def check_volume_map_matches_window_calls(self) -> None:
        window = tuple(self.min_size + extra for extra in (2, 3, 4))
        for step, shape in ((1, 1, 1), (2, 2, 3)), ((4, 3, 5), (2, 3, 2)):
            box = tuple(map(slice, np.add(window, np.multiply(step, np.subtract(shape, 1)))))
            for mask in (np.ones_like(self.mask), self.mask):
                starts = np.array(list(np.ndindex(shape))) * step
                boxes = [tuple(map(slice, each, each + window, strict=True)) for each in starts]
                with warnings.catch_warnings(action="ignore", category=TextureWarning):
                    cells = self.descriptor.map(Volume(self.voxels[box]), window, step, mask[box])
                    expected = [self.descriptor(Volume(self.voxels[b]), mask[b]) for b in boxes]
                self._assert_close(cells, np.reshape(expected, (*shape, -1)), FLOAT32_TOLERANCE)
