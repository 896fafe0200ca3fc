"""A descriptor as components: vectors, region tables and maps all concatenate their features."""

import copy
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import DescriptorProtocol, list_parts, list_planes
from texturekit._image.channels import check_channel
from texturekit._image.color_preparation import Encoding, prepare_color_plane
from texturekit._image.color_spaces import (
    DIFFERENCES,
    PLAIN_CHANNELS,
    Channel,
    ColorPlane,
    get_plane_range,
)
from texturekit._image.fill import pad_object
from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage
from texturekit._image.preparation import prepare_plane
from texturekit._image.value_range import RangePolicy, check_value_range
from texturekit._image.volume import create_volume_error
from texturekit._io.decoded import FileMetadata
from texturekit._kernels.cropping import group_boxes
from texturekit._runtime.memory import check_feature_count
from texturekit._runtime.typing import Array, Floats, Mask


@dataclass(slots=True)
class Component:
    """Adjacent features that come from one descriptor and one channel."""

    descriptor: DescriptorProtocol
    channel: Channel = None
    range_policy: RangePolicy | None = None
    """None if the descriptor needs no value range."""
    weight: float = 1.0
    _min_shape: tuple[int, ...] | None = None

    @property
    def min_shape(self) -> tuple[int, ...]:
        """The descriptor's `min_shape`, on first use: it may load a network."""
        if self._min_shape is None:
            self._min_shape = self.descriptor.min_shape()
        return self._min_shape

    def prepare_planes(
        self,
        images: Sequence[LoadedImage],
        context: ExtractionContext,
        crop: bool = True,
        is_pooled: bool = False,
    ) -> list[GreyImage | None]:
        """Return the plane that the descriptor receives of each image; None if it is empty.

        With `is_pooled` the images are tiles that share statistics, so they get one encoding.
        """
        planes, policy, diagnostics = [], self.range_policy, context.diagnostics
        for image in images:
            if image.scan is not None:
                self.check_size(image.spatial_shape, image.name, is_volume=True)
            shape, min_shape = image.pixels.shape, self.min_shape
            is_small = image.scan is None and (
                shape[0] < min_shape[0] or shape[1] < min_shape[1] or len(min_shape) == 3
            )
            if is_small and not self.descriptor.pads_small_objects:
                self.check_size(shape, image.name)
            if isinstance(self.channel, ColorPlane):
                encoding = _select_encoding(self.descriptor, is_pooled)
                plane = prepare_color_plane(
                    image, self.channel, policy, diagnostics, crop, encoding
                )
            else:
                plane = prepare_plane(image, self.channel, policy, diagnostics, crop)
            if plane is not None:
                if is_small and plane.mask is None and plane.pixels.shape == shape[:2]:
                    self.check_size(shape, image.name)  # Nothing is masked, so it is no object.
                plane.n_jobs = context.n_jobs
            planes.append(plane)
        return planes

    def describe_planes(self, planes: Sequence[GreyImage | None]) -> Floats:
        """Return one weighted row per plane: NaN for those with nothing to measure."""
        rows = self._compute_rows(planes)
        if self.descriptor.pads_small_objects and (empty_indices := _list_empty_rows(rows)):
            self._fill_padded_rows(planes, empty_indices, rows := rows.copy())
        return rows if self.weight == 1 else self.weight * rows

    def _fill_padded_rows(
        self, planes: Sequence[GreyImage | None], empty_indices: list[int], rows: Floats
    ) -> None:
        """Describe the objects that are too small, or that lie wholly in an operator's margin.

        A padding of `min_shape` exceeds the margin, and keeps a wavelet grid aligned with the box.
        """
        indices = [
            index
            for index in empty_indices
            if (plane := planes[index]) is not None and plane.pixels.ndim == 2
        ]
        objects = cast("list[GreyImage]", [planes[index] for index in indices])
        boxes = np.array([(0, 0, *each.pixels.shape) for each in objects], int).reshape(-1, 4)
        boxes[:, 2:] += 2 * np.array(self.min_shape)
        for group in group_boxes(boxes):
            padded = [pad_object(each, self.min_shape) for each in objects[group]]
            rows[indices[group]] = self._compute_rows(padded)

    def _compute_rows(self, planes: Sequence[GreyImage | None]) -> Floats:
        """Return one row per plane: NaN for those that are missing or too small."""
        min_shape = self.min_shape
        measurable = {
            index: plane
            for index, plane in enumerate(planes)
            if plane is not None
            and (
                len(shape := plane.pixels.shape) > len(min_shape)
                or (
                    shape[0] >= min_shape[0]
                    and shape[1] >= min_shape[1]
                    and shape[-1] >= min_shape[-1]
                )
            )
        }
        if measurable and len(measurable) == len(planes):
            return _describe_measurable(self.descriptor, [*measurable.values()])
        rows = np.full((len(planes), self.descriptor.length()), np.nan)
        if measurable:
            rows[list(measurable)] = _describe_measurable(self.descriptor, [*measurable.values()])
        return rows

    def check_size(self, shape: tuple[int, ...], name: str, is_volume: bool = False) -> None:
        """Reject an input or a window that is smaller than the operator, or has other axes."""
        class_name, shape = type(self.descriptor).__name__, shape[: 3 if is_volume else 2]
        if is_volume and not self.descriptor.supports_volumes:
            raise create_volume_error(name, shape, class_name)
        if len(self.min_shape) > len(shape):
            raise ValueError(
                f"{class_name} describes only volumes and videos, but {name} is a 2-D image: wrap "
                "a 3-D array in tk.Volume"
            )
        min_shape = self.min_shape if len(self.min_shape) == len(shape) else (1, 1, 1)
        if any(map(operator.lt, shape, min_shape, strict=True)):
            actual, minimum = (" x ".join(map(str, each)) for each in (shape, min_shape))
            raise ValueError(
                f"{name} is {actual} {'voxels' if is_volume else 'pixels'}, but {class_name} "
                f"needs at least {minimum} with these parameters"
            )

    def check_input(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        name: str,
        metadata: FileMetadata | None = None,
    ) -> None:
        """Raise now what `prepare_planes` would raise for any pixels of this shape and dtype."""
        check_channel(shape, self.channel, name, metadata)
        if self.range_policy is not None:
            self.range_policy.check_dtype(dtype, name)


def build_components(descriptor: DescriptorProtocol, range_policy: RangePolicy) -> list[Component]:
    """Return the components of a validated descriptor, in feature order."""
    range_policy = range_policy.override_with(descriptor)
    if not (parts := list_parts(descriptor)):
        return [
            _build_component(descriptor, each, range_policy) for each in list_planes(descriptor)
        ]
    components = []
    for channel, part, weight in parts:
        for component in build_components(part, range_policy):
            if channel is not None:  # The part receives one plane.
                if isinstance(component.channel, ColorPlane):
                    raise ValueError("a Concat with channels cannot have a part with color_space")
                check_channel((), component.channel, f"channel {channel} of a Concat")
                component.channel = channel
            component.weight *= weight
            components.append(component)
    return components


def _build_component(
    descriptor: DescriptorProtocol, channel: Channel, range_policy: RangePolicy
) -> Component:
    needs_range = descriptor.needs_range
    if isinstance(channel, ColorPlane) and channel not in PLAIN_CHANNELS:
        needs_range = needs_range or channel not in DIFFERENCES
        if descriptor.value_range is not None:  # Bins of a fixed width start at its low end.
            plane_range = get_plane_range(channel, check_value_range(descriptor.value_range))
            descriptor = copy.copy(descriptor)
            descriptor.value_range = plane_range
    return Component(descriptor, channel, range_policy if needs_range else None)


def _select_encoding(descriptor: DescriptorProtocol, is_pooled: bool) -> Encoding:
    """Only this package's descriptors are known to read pixels relative to their value range."""
    if descriptor.keeps_units or not type(descriptor).__module__.startswith("texturekit."):
        return Encoding.UNITS
    return Encoding.DOUBLED if is_pooled else Encoding.SHIFTED


def describe_prepared_array(descriptor: DescriptorProtocol, image: Any) -> Floats | None:
    """Describe a grey uint8 array, which needs no preparation, or else return None.

    On a small image, loading and preparing would take as long as the features.
    """
    if type(image) is not np.ndarray or image.ndim != 2 or image.dtype.char != "B":
        return None
    is_default = descriptor.channels is descriptor.channel_axis is None
    is_default = is_default and descriptor.value_range is None and descriptor._color_space is None
    if not is_default or list_parts(descriptor):
        return None
    min_shape = descriptor.min_shape()
    if len(min_shape) > 2 or image.shape[0] < min_shape[0] or image.shape[1] < min_shape[1]:
        return None
    planes = [GreyImage(image, n_jobs=descriptor.n_jobs)]
    row = _describe_measurable(descriptor, planes)[0]
    check_feature_count(len(row))
    return None if math.isnan(row[0]) else row


def compute_feature_rows(
    descriptor: DescriptorProtocol, images: Sequence[LoadedImage], context: ExtractionContext
) -> Floats:
    """Return one row of features per image."""
    tables, feature_count = [], 0
    for component in build_components(descriptor, context.range_policy):
        rows = component.describe_planes(component.prepare_planes(images, context))
        feature_count = check_feature_count(feature_count + rows.shape[1])
        for index in _list_empty_rows(rows):
            context.diagnostics.empty.append(images[index].name)
        tables.append(rows)
    return tables[0] if len(tables) == 1 else np.hstack(tables)


def find_empty_rows(features: Array) -> Mask:
    """Return where all features on the last axis are NaN, which means nothing to measure."""
    is_empty = np.isnan(features[..., 0])
    if np.count_nonzero(is_empty):
        is_empty[is_empty] = np.isnan(features[is_empty]).all(axis=1)
    return is_empty


def _describe_measurable(descriptor: DescriptorProtocol, planes: list[GreyImage]) -> Floats:
    rows = np.asarray(descriptor.describe_many(planes), np.float64)
    if rows.shape != (len(planes), descriptor.length()):
        check_row_shape(descriptor, rows.shape[1:])
        name = type(descriptor).__name__
        raise ValueError(f"{name} returned {len(rows)} rows for {len(planes)} images")
    return rows


def _list_empty_rows(rows: Floats) -> list[int]:
    if not any(map(math.isnan, rows[:, 0].tolist())):  # Quicker than NumPy for a few rows.
        return []
    return find_empty_rows(rows).nonzero()[0].tolist()


def check_row_shape(descriptor: DescriptorProtocol, shape: tuple[int, ...]) -> None:
    """Reject the result of `describe` unless it has one value per feature name."""
    name, length = type(descriptor).__name__, descriptor.length()
    if len(shape) != 1:
        raise ValueError(f"{name}.describe must return a 1-D vector, but its shape is {shape}")
    if shape[0] != length:
        raise ValueError(f"{name}.describe returned {shape[0]} features for {length} feature names")
