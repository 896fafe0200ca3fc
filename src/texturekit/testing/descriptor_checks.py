"""Conformance checks that every descriptor must pass."""

import dataclasses
import functools
import pickle
import warnings
from collections.abc import Callable
from typing import override

import numpy as np
from sklearn.base import clone

from texturekit._extraction.map_plan import plan_map
from texturekit._extraction.maps import compute_map
from texturekit._extraction.protocol import list_parts
from texturekit._image.loader import Item
from texturekit._image.rasters import open_raster
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.errors import TextureWarning, UnknownRangeError
from texturekit._runtime.typing import Array, Mask
from texturekit.descriptors.base import Descriptor
from texturekit.testing.comparison import FLOAT32_TOLERANCE, DescriptorChecks, assert_true
from texturekit.testing.volume_checks import VolumeChecks


def check_descriptor(descriptor: Descriptor, *, tolerance: float = 1e-6) -> None:
    """Check that `descriptor` satisfies the contract of `Descriptor`.

    Parameters
    ----------
    descriptor
        It is checked on grey images, and on volumes if it supports them, with `channels`,
        `color_space`, `value_range` and `n_jobs` reset to None.
    tolerance
        The relative tolerance for results that should be equal.

    Raises
    ------
    AssertionError
        Names the first check that fails.
    """
    shared = {"channels", "value_range", "n_jobs"}
    shared |= {"color_space"} if descriptor._color_space else set()
    reset = descriptor.get_params(deep=False).keys() & shared
    descriptor = clone(descriptor).set_params(**dict.fromkeys(reset))
    classes = [_ImageChecks] * (len(descriptor.min_shape()) == 2) + [
        VolumeChecks
    ] * descriptor.supports_volumes
    for cls in classes:
        checks = cls(clone(descriptor), tolerance)
        for name in [name for name in vars(cls) if name.startswith("check_")]:
            try:
                getattr(checks, name)()
            except AssertionError as error:
                rule = name.removeprefix("check_").replace("_", " ")
                message = f"{type(descriptor).__name__} breaks the rule {rule!r}: {error}"
                raise AssertionError(message) from error


class _ImageChecks(DescriptorChecks):
    """Test images and the `check_` methods, which run in order of definition."""

    def __init__(self, descriptor: Descriptor, tolerance: float) -> None:
        self.tolerance = tolerance
        self.rng = np.random.default_rng(0)
        size = 2 * max(descriptor.min_shape()) + 40
        self.image, self.other_image = (
            self._generate_texture(size, size + 7),
            self._generate_texture(size + 11, size),
        )
        rows, columns = np.indices(self.image.shape)
        self.mask: Mask = np.hypot(rows - size / 2, columns - size / 2) < size / 2 - 2
        self.descriptor = self._fit_if_needed(descriptor, [self.image, self.other_image])

    @functools.cached_property
    @override
    def features(self) -> Array:  # type: ignore[override]
        return self.descriptor(self.image)

    def check_length_is_fixed(self) -> None:
        names = self.descriptor.get_feature_names_out()
        assert_true(len(set(names)) == len(names), "duplicate feature names")
        assert_true(self.descriptor.n_features == len(names), "n_features != number of names")
        for image in (
            self.image,
            self.other_image,
            self._generate_texture(*self.descriptor.min_shape()),
        ):
            try:
                shape = self.descriptor(image).shape
            except ValueError as error:  # `describe` returned the wrong length.
                raise AssertionError(error) from error
            assert_true(shape == (len(names),), f"shape {shape} for {len(names)} names")

    def check_features_depend_on_image(self) -> None:
        self._assert_close(self.descriptor(self.image), self.features)
        is_different = np.any(self.descriptor(self.other_image) != self.features)
        assert_true(is_different, "two different images gave equal features")

    def check_histogram_is_nonnegative(self) -> None:
        assert_true(not self.descriptor.is_histogram or self.features.min() >= 0, "a negative bin")

    def check_flat_image_gives_finite_features(self) -> None:
        for level in (0, 77, 255):
            features = self.descriptor(np.full_like(self.image, level))
            assert_true(np.isfinite(features).all(), f"NaN or infinity at grey level {level}")

    def check_input_unchanged(self) -> None:
        for image in (self.image.copy(), self.image / 255):
            original = image.copy()
            self.descriptor(image)
            assert_true(np.array_equal(image, original), "the input array was modified")

    def check_memory_layout_invariance(self) -> None:
        read_only = self.image.copy()
        read_only.setflags(write=False)
        strided = np.repeat(self.image, 2, axis=1)[:, ::2]
        for image in (read_only, strided, np.asfortranarray(self.image)):
            self._assert_close(self.descriptor(image), self.features)

    def check_batch_matches_single_calls(self) -> None:
        flipped = self.image[::-1]
        masked = self.image, self.mask
        items: list[Item] = [self.image, flipped, self.other_image, masked, flipped / 255]
        expected = [self.descriptor(item) for item in items]
        self._assert_close(self.descriptor.transform(items), expected)
        self._assert_close(self.descriptor.transform(np.stack([self.image, flipped])), expected[:2])
        threaded = self._clone_with(n_jobs=2)
        self._assert_close(threaded.transform(items), expected)
        self._assert_close(threaded(self.image), self.features)

    def check_mask_forms_agree(self) -> None:
        expected = self.descriptor(self.image, mask=self.mask)
        self._assert_close(self.descriptor(self.image, mask=self.mask * np.uint8(255)), expected)
        self._assert_close(self.descriptor(np.ma.array(self.image, mask=~self.mask)), expected)
        self._assert_close(self.descriptor(self.image, mask=np.ones_like(self.mask)), self.features)
        if self.descriptor.keeps_units:
            expected = self.descriptor(self.image / 255, mask=self.mask)
        self._assert_close(self.descriptor(np.where(self.mask, self.image / 255, np.nan)), expected)

    def check_masked_pixels_are_ignored(self) -> None:
        expected = self.descriptor(self.image, mask=self.mask)
        noisy = np.where(self.mask, self.image, self._generate_texture(*self.image.shape))
        padded = [np.pad(array, ((5, 2), (9, 1))) for array in (noisy, self.mask)]
        self._assert_close(self.descriptor(padded[0], mask=padded[1]), expected)
        box = np.outer(self.mask.any(axis=1), self.mask.any(axis=0))
        filled = np.where(self.mask, self.image, self.image[self.mask][0])
        is_used = np.any(self.descriptor(filled, mask=box) != expected)
        assert_true(is_used, "the mask is ignored; use image.inside() or image.mask")

    def check_empty_mask_gives_nan_and_one_warning(self) -> None:
        empty = (self.image, np.zeros_like(self.mask))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            rows = self.descriptor.transform([empty, self.image, empty])
        assert_true(
            [item.category for item in caught] == [TextureWarning], f"{len(caught)} warnings"
        )
        assert_true(np.isnan(rows[::2]).all(), "not NaN")
        self._assert_close(rows[1], self.features)

    def check_dtype_invariance(self) -> None:
        pixels = self.image.astype(np.int64)
        encodings: list[tuple[Array, tuple[int, int]]] = [
            ((pixels - 128).astype(np.int8), (-128, 127)),
            ((pixels * 16).astype(np.uint16), (0, 4080)),
            ((pixels * 257).astype(">u2"), (0, 65535)),
            ((pixels - 1000).astype(np.int32), (-1000, -745)),
            (pixels, (0, 255)),
            (pixels - 100.0, (-100, 155)),
        ]
        if self.descriptor.keeps_units:
            encodings = [(pixels.astype(dtype), (0, 255)) for dtype in ("i2", ">u2", "f4", "f8")]
        else:
            self._assert_close(self.descriptor(self.image / 255), self.features)
        for image, value_range in encodings:
            self._assert_close(self._clone_with(value_range=value_range)(image), self.features)

    def check_unknown_range_requires_fit(self) -> None:
        uint16_image = self.image.astype(np.uint16) * 16
        if self.descriptor.needs_range and not self.descriptor.learns:
            _assert_raises(UnknownRangeError, lambda: self.descriptor(uint16_image))
        assert_true(
            np.isfinite(clone(self.descriptor).fit([uint16_image])(uint16_image)).all(),
            "not finite",
        )

    def check_channel_selection(self) -> None:
        self._assert_close(self.descriptor(np.dstack([self.image] * 3)), self.features)
        flipped = self.image[::-1]
        by_channel = self._clone_with(channels=(1, 0))(np.dstack([self.image, flipped]))
        self._assert_close(by_channel, np.hstack([self.descriptor(flipped), self.features]))

    def check_color_spaces(self) -> None:
        if self.descriptor._shared_color_spaces is not None:
            return  # The parameter is the subclass's own.
        if self.descriptor.learns or "color_space" not in self.descriptor.get_params():
            return  # What it has learned from grey images may not apply to other planes.
        colors = np.dstack([self.image, self.image[::-1], self.image[:, ::-1]])
        descriptor = self._clone_with(color_space="opponent")
        rows = descriptor.transform([colors, self.image])
        assert_true(np.isfinite(rows).all(), "not finite for a colour image and a grey one")
        names, grey_names = (each.get_feature_names_out() for each in (descriptor, self.descriptor))
        if not list_parts(descriptor):
            is_luma = np.isin(names, "luma_" + grey_names)
            self._assert_close(rows[0, is_luma], self.descriptor(colors))

    def check_regions_match_masked_calls(self) -> None:
        labels = np.where(self.mask, 2**40, 0)
        left_half = np.s_[:, : labels.shape[1] // 2]
        labels[left_half][self.mask[left_half]] = 7
        labels[-1, -1] = 3
        with warnings.catch_warnings(action="ignore", category=TextureWarning):
            for image in (self.image, np.where(self.image % 64, self.image / 255, np.nan)):
                table = self.descriptor.regions(image, labels)
                assert_true(list(table.index) == [3, 7, 2**40], "the index is not the labels")
                expected = [self.descriptor(image, labels == label) for label in table.index]
                self._assert_close(table, expected)

    def check_map_matches_window_calls(self) -> None:
        min_height, min_width = self.descriptor.min_shape()
        height, width = window = min_height + 5, min_width + 8
        for (step_y, step_x), shape in ((1, 1), (3, 4)), ((7, 5), (4, 3)), (window, (2, 2)):
            box = np.s_[: height + step_y * (shape[0] - 1), : width + step_x * (shape[1] - 1)]
            for image in (self.image[box], self._make_image_with_nans()[box]):
                with warnings.catch_warnings(action="ignore", category=TextureWarning):
                    cells = self.descriptor.map(image, window, (step_y, step_x))
                    expected = [
                        self.descriptor(image[i * step_y :, j * step_x :][:height, :width])
                        for i, j in np.ndindex(shape)
                    ]
                assert_true(cells.dtype == np.float32, f"the dtype is {cells.dtype}")
                self._assert_close(cells, np.reshape(expected, (*shape, -1)), FLOAT32_TOLERANCE)

    def check_pooled_map_of_whole_image_matches_call(self) -> None:
        for mask in (None, self.mask):
            cells = self.descriptor.map(self.image, self.image.shape, mask=mask, boundary="image")
            self._assert_cells_close(cells[0, 0], self.descriptor(self.image, mask))

    def check_pooled_map_is_independent_of_tiles(self) -> None:
        """A halo that is too narrow, or a statistic of the tile, shows at the seams."""
        window = max(self.descriptor.min_shape()) + 5
        for image in (self.image, self._make_image_with_nans()):
            with (
                open_raster(image, -1) as raster,
                warnings.catch_warnings(action="ignore", category=TextureWarning),
            ):
                plan = plan_map(self.descriptor, RangePolicy(), raster, window, 11, "same", "image")
                if pooling := plan.settings.pooling:
                    expected = compute_map(plan, None, 1)
                    pooling = dataclasses.replace(pooling, block_shape=(2, 2), scan_size=32)
                    plan.settings = plan.settings._replace(pooling=pooling)
                    self._assert_cells_close(compute_map(plan, None, 1), expected)

    def check_undersized_image_is_rejected(self) -> None:
        height, width = self.descriptor.min_shape()
        _assert_raises(ValueError, lambda: self.descriptor(self.image[: height - 1]))
        _assert_raises(ValueError, lambda: self.descriptor(self.image[:, : width - 1]))

    def check_small_objects_are_described(self) -> None:
        if self.descriptor.pads_small_objects:
            mask = np.zeros_like(self.mask)
            mask[5:8, 5:8] = True
            assert_true(np.isfinite(self.descriptor(self.image, mask)).all(), "not finite")

    def check_clone_and_pickle_preserve_features(self) -> None:
        self._assert_close(self._clone_with()(self.image), self.features)
        if "<locals>" not in type(self.descriptor).__qualname__:
            self._assert_close(
                pickle.loads(pickle.dumps(self.descriptor))(self.image), self.features
            )

    def _assert_cells_close(self, actual: Array, expected: Array) -> None:
        """Float32 sums have an error in proportion to their terms, and not to their result."""
        tolerance = max(self.tolerance, FLOAT32_TOLERANCE)
        absolute_tolerance = tolerance * np.abs(self.features).max()
        np.testing.assert_allclose(actual, expected, tolerance, absolute_tolerance)

    def _generate_texture(self, height: int, width: int) -> Array:
        waves = 60 * np.sin(np.arange(width) * self.rng.uniform(0.3, 1.5))
        noise = self.rng.normal(128, 25, (height, width))
        return np.clip(waves + noise, 0, 255).astype(np.uint8)

    def _make_image_with_nans(self) -> Array:
        """Return floats with NaN in a corner, the first column and one interior pixel."""
        rows, columns = np.indices(self.image.shape)
        is_nan = (rows + columns < 4) | (columns == 0) | ((rows == 9) & (columns == 11))
        return np.where(is_nan, np.nan, self.image / 255)

    def _fit_if_needed(self, descriptor: Descriptor, images: list[Array]) -> Descriptor:
        return descriptor.fit(images, np.arange(len(images))) if descriptor.learns else descriptor

    def _clone_with(self, **parameters: object) -> Descriptor:
        copy = self._fit_if_needed(clone(self.descriptor), [self.image, self.other_image])
        copy.__dict__.update(parameters)  # A custom __init__ may not list them.
        return copy


def _assert_raises(error_type: type[Exception], action: Callable[[], object]) -> None:
    try:
        action()
    except error_type:
        return
    raise AssertionError(f"expected a {error_type.__name__}")
