"""What the extraction code requires of a descriptor."""

import copy
from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import ArrayLike

from texturekit._extraction.window_pooler import WindowPooler
from texturekit._image.color_spaces import COLOR_SPACES, Channel, ColorPlane
from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Array, ValueRange
from texturekit._runtime.validation import check_integer, check_sequence


class DescriptorProtocol(Protocol):
    """The members of `tk.Descriptor` that extraction uses; that class documents them.

    A composite descriptor also has `_list_parts()`: see `list_parts`.
    """

    channels: Sequence[int] | int | None
    channel_axis: int | None
    value_range: ValueRange | None
    n_jobs: int | None

    @property
    def needs_range(self) -> bool: ...
    @property
    def keeps_units(self) -> bool: ...
    @property
    def _color_space(self) -> str | None: ...
    @property
    def _takes_packed_colors(self) -> bool: ...
    @property
    def pads_small_objects(self) -> bool: ...
    @property
    def supports_volumes(self) -> bool: ...
    @property
    def n_features(self) -> int: ...
    def length(self) -> int: ...
    def min_shape(self) -> tuple[int, ...]: ...
    def get_feature_names_out(self) -> Array: ...
    def transform(self, X: Any) -> Any: ...
    def describe_many(self, images: Sequence[GreyImage]) -> ArrayLike: ...
    def create_window_pooler(self) -> WindowPooler | None: ...
    def describe_windows(
        self, image: GreyImage, window: tuple[Any, ...], step: tuple[Any, ...], out: Array
    ) -> None: ...


def list_channels(descriptor: DescriptorProtocol) -> tuple[int | None, ...]:
    """Return the validated `channels` of a descriptor. None stands for the grey image."""
    if descriptor.channels is None:
        return (None,)
    indices = check_sequence("channels", descriptor.channels)
    return tuple(check_integer("channels", index, -4096, 4096) for index in indices)


def list_planes(descriptor: DescriptorProtocol) -> tuple[Channel, ...]:
    """Return what a validated descriptor describes one by one: channels, or colour planes."""
    if descriptor._color_space is None or list_parts(descriptor):  # Parts inherit a colour space.
        return list_channels(descriptor)
    if descriptor._takes_packed_colors:
        return (ColorPlane.RGB,)
    return COLOR_SPACES[descriptor._color_space]


def list_parts(descriptor: Any) -> list[tuple[int | None, DescriptorProtocol, float]]:
    """Return `(channel, part, weight)` in feature order, or nothing if there are no parts."""
    return descriptor._list_parts() if hasattr(descriptor, "_list_parts") else []


def find_channel_axis(*descriptors: DescriptorProtocol) -> int | None:
    """Return the `channel_axis` of descriptors that share their input, and of their parts.

    None, the default, is returned only if one of them describes channels or colours; else it is -1.
    """
    members = list(descriptors)
    for member in members:
        members += [part for _, part, _ in list_parts(member)]
    axes = {member.channel_axis % 3 for member in members if member.channel_axis is not None}
    if len(axes) > 1:
        raise ValueError(f"descriptors of the same images must agree on channel_axis, got {axes}")
    if axes:
        return axes.pop()
    is_grey = all(each.channels is None and each._color_space is None for each in members)
    return -1 if is_grey else None


def list_feature_names(descriptor: DescriptorProtocol, channel_names: Sequence[str]) -> list[str]:
    """Return the feature names for images with these channel names, if there are any."""
    if channel_names:
        descriptor = copy.copy(descriptor)
        descriptor.channel_names_ = tuple(channel_names)  # type: ignore[attr-defined]
    return list(descriptor.get_feature_names_out())


def has_custom_transform(descriptor: DescriptorProtocol) -> bool:
    """Whether a user's class overrides `transform`, in the descriptor or in one of its parts."""
    is_custom = not descriptor.transform.__module__.startswith("texturekit.")
    return is_custom or any(has_custom_transform(part) for _, part, _ in list_parts(descriptor))
