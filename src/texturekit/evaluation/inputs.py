"""What the steps of a study's models require of its images: layout, channels and value range."""

from collections.abc import Iterable, Iterator
from typing import Any

from sklearn.base import BaseEstimator

from texturekit._extraction.components import build_components
from texturekit._extraction.protocol import find_channel_axis
from texturekit._extraction.range_fitting import find_unranged_channels
from texturekit._image.color_spaces import Channel
from texturekit._image.value_range import RangePolicy
from texturekit.descriptors.base import Descriptor
from texturekit.evaluation.networks import NetworkClassifier
from texturekit.evaluation.networks.preprocessing import INPUT_CHANNELS


def find_model_channel_axis(models: Iterable[Any]) -> int | None:
    """Return the `channel_axis` that the descriptors in `models` agree on."""
    steps = _iter_image_steps(models)
    return find_channel_axis(*(step for step in steps if isinstance(step, Descriptor)))


def find_model_channels(models: Iterable[Any], unranged_only: bool = False) -> set[Channel]:
    """Return the channels that `models` read, or those that need a range and have none."""
    channels: set[Channel] = set()
    for step in _iter_image_steps(models):
        if isinstance(step, NetworkClassifier):
            if step.value_range is None or not unranged_only:
                channels.update(INPUT_CHANNELS[step.colour])
        elif unranged_only:
            channels |= find_unranged_channels(step)
        else:
            channels.update(each.channel for each in build_components(step, RangePolicy()))
    return channels


def _iter_image_steps(values: Iterable[Any]) -> Iterator[Descriptor | NetworkClassifier]:
    """Yield the outermost descriptors and networks, at any depth of pipelines and unions."""
    for value in values:
        if isinstance(value, Descriptor | NetworkClassifier):
            yield value
        elif isinstance(value, BaseEstimator):
            yield from _iter_image_steps(value.get_params(deep=False).values())
        elif isinstance(value, list | tuple):
            yield from _iter_image_steps(value)
