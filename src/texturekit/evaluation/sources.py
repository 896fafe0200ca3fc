"""A dataset's images, clean or degraded, as lazy items."""

from dataclasses import dataclass
from typing import override

import numpy as np

from texturekit._image.layout import as_channels_last
from texturekit._image.loader import DerivedImage, Item, LoadedImage, load_image, load_input
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Integers
from texturekit.datasets.dataset import Dataset
from texturekit.datasets.lazy_images import build_derived_image
from texturekit.evaluation.degradations import Degradation

type Condition = Degradation | None
"""None means clean images."""


@dataclass
class ImageSource:
    """Gives images by dataset index. Noise is relative to the range from `range_policy`."""

    dataset: Dataset
    seed: int
    range_policy: RangePolicy
    channel_axis: int | None

    def get_items(self, indices: Integers, condition: Condition, as_arrays: bool) -> list[Item]:
        """Return the items as the user gave them, or degraded.

        `as_arrays` is for a step that receives bare arrays, which must keep the user's layout.
        """
        if condition is None:
            return [self.dataset.images[index] for index in indices.tolist()]
        items = self.get_named_items(indices, condition)
        if not as_arrays or self.channel_axis not in (0, 1):
            return items
        return [np.moveaxis(load_image(item).as_array(), -1, self.channel_axis) for item in items]

    def get_named_items(self, indices: Integers, condition: Condition = None) -> list[Item]:
        """Return lazy channels-last items that have the dataset's names in messages."""
        images, names = self.dataset.images, self.dataset.names
        settings = condition, self.seed, self.range_policy, self.channel_axis
        return [_DatasetImage(names[i], images[i], i, *settings) for i in indices.tolist()]


@dataclass(slots=True)
class _DatasetImage(DerivedImage):
    """It has no reference to the dataset, since it may be pickled for a worker."""

    name: str
    item: Item
    index: int
    condition: Condition
    seed: int
    range_policy: RangePolicy
    channel_axis: int | None

    @override
    def load(self) -> LoadedImage:
        item = self.item
        if self.channel_axis != -1:
            item = as_channels_last(item, self.channel_axis, self.index)
        if self.condition is None:
            return load_input(item, self.index)
        image = load_image(item, self.index, "a degradation")
        # Without an explicit or fitted range, the degradation infers one from the values.
        value_range = self.range_policy.find_range(image.pixels.dtype, (-np.inf, np.inf))
        # The seed includes the index, so that neither threads nor splits change the noise.
        degraded = self.condition(
            image.as_array(), random_state=(self.seed, self.index), value_range=value_range
        )
        if self.condition.changes_shape:
            return build_derived_image(degraded, image.metadata)
        return LoadedImage(np.ma.getdata(degraded), image.mask, self.name, image.metadata)
