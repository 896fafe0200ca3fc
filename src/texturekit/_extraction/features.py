"""Feature tables of a batch: each image is read once, whatever the number of descriptors."""

import copy
import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, override

import numpy as np

from texturekit._extraction.batch import MAX_CHUNK_SIZE, process_batch
from texturekit._extraction.components import build_components, compute_feature_rows
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import DescriptorProtocol, has_custom_transform
from texturekit._image.batches import as_batch
from texturekit._image.channels import check_channel, select_channel
from texturekit._image.loader import (
    DerivedImage,
    Images,
    Item,
    LoadedImage,
    get_item_name,
    load_image,
    load_input,
)
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.clusters import is_on_cluster
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.memory import check_table_memory, get_max_chunk_rows
from texturekit._runtime.typing import Floats


class RowExtractor(NamedTuple):
    """A function from loaded images to one row of features each."""

    name: str
    compute_rows: Callable[[Sequence[LoadedImage], ExtractionContext], Floats]
    feature_count: int = 0
    """0 if only the first row tells."""
    supports_volumes: bool = False

    @classmethod
    def from_components(cls, descriptor: DescriptorProtocol) -> RowExtractor:
        """Return the extractor of a validated descriptor that `Descriptor.transform` uses."""
        # For its length, a descriptor may load a network that only the cluster's workers can run.
        feature_count = 0 if is_on_cluster() else descriptor.n_features
        compute_rows = functools.partial(compute_feature_rows, descriptor)
        return cls(
            type(descriptor).__name__, compute_rows, feature_count, descriptor.supports_volumes
        )

    @classmethod
    def from_descriptor(cls, descriptor: DescriptorProtocol) -> RowExtractor:
        """Return the extractor that gives the rows of `descriptor.transform`, overridden or not."""
        if not has_custom_transform(descriptor):
            return cls.from_components(descriptor)
        compute_rows = functools.partial(_call_transform, descriptor)
        return cls(type(descriptor).__name__, compute_rows, 0, descriptor.supports_volumes)


class BatchResult(NamedTuple):
    """For each extractor, the rows of the images that were not skipped, and its speed."""

    features: list[Floats]
    seconds_per_image: list[float]
    """Processor time, without compilation."""


class _GroupResult(NamedTuple):
    first_name: str
    tables: list[Floats]
    seconds: list[float]
    thread_id: tuple[int, int]


def extract_features(
    extractors: Sequence[RowExtractor],
    images: Images,
    context: ExtractionContext,
    *,
    skip_unreadable: bool = False,
    advance: Callable[[int], object] | None = None,
) -> BatchResult:
    """Run every extractor on every image. The caller reports `context.diagnostics`."""
    items = as_batch(images)
    if not len(items):
        raise ValueError("there are no images to describe")
    feature_count = sum(extractor.feature_count for extractor in extractors)
    check_table_memory(len(items), feature_count, "images")
    # A volume is rejected as it is loaded, so that it can be skipped. An array has none.
    users = [each.name for each in extractors if not each.supports_volumes]
    needs_check = users and not isinstance(items, np.ndarray)
    groups = process_batch(
        functools.partial(_extract_group, extractors),
        items,
        context,
        load_item=functools.partial(_load_image_for, users[0]) if needs_check else None,
        skipped_errors=(ImageReadError,) if skip_unreadable else (),
        advance=advance,
        max_chunk_size=min(MAX_CHUNK_SIZE, get_max_chunk_rows(feature_count)),
    )
    tables: list[Floats] = []
    finished: list[tuple[int, _GroupResult]] = []
    for indices, group in groups:
        finished.append((len(indices), group._replace(tables=[])))
        if not tables:
            check_table_memory(len(items), sum(rows.shape[1] for rows in group.tables), "images")
            tables = [np.empty((len(items), rows.shape[1])) for rows in group.tables]
        for extractor, table, rows in zip(extractors, tables, group.tables, strict=True):
            if rows.shape[1] != table.shape[1]:
                raise ValueError(
                    f"{extractor.name} must return the same number of features for every image, "
                    f"but gave {table.shape[1]} for {finished[0][1].first_name} and "
                    f"{rows.shape[1]} for {group.first_name}"
                )
            table[indices] = rows
    check_any_readable(len(items), context)
    if skipped := list(context.diagnostics.skipped):
        tables = [np.delete(table, skipped, axis=0) for table in tables]
    return BatchResult(tables, _compute_seconds_per_image(finished))


def check_any_readable(item_count: int, context: ExtractionContext) -> None:
    """Raise if every item of a batch was skipped."""
    if len(skipped := context.diagnostics.skipped) == item_count:
        raise ImageReadError(f"no image could be read; the first: {skipped[0]}")


def with_range_policy[D: DescriptorProtocol](descriptor: D, range_policy: RangePolicy) -> D:
    """Return a shallow copy for channels-last images, with `range_policy` below its own range."""
    duplicate: Any = copy.copy(descriptor)
    duplicate.value_range, duplicate.value_range_, _ = range_policy.override_with(descriptor)
    duplicate.channel_axis = -1
    return duplicate


@dataclass(slots=True)
class _ChannelView(DerivedImage):
    """One channel of an item."""

    name: str
    item: Item
    channel: int

    @override
    def load(self) -> LoadedImage:
        image = load_input(self.item)
        image.name = self.name
        return select_channel(image, self.channel)


def select_batch_channel(items: Sequence[Item], channel: int | None) -> Sequence[Item]:
    """Return the items with only `channel`, or `items` for None."""
    if channel is None:
        return items
    views = [_ChannelView(get_item_name(item, i), item, channel) for i, item in enumerate(items)]
    # A user's `fit` that is given arrays expects arrays.
    return [view.read() if isinstance(view.item, np.ndarray) else view for view in views]


def _load_image_for(user: str, item: Item, index: int, _: object) -> LoadedImage:
    return load_image(item, index, user)


def _call_transform(
    descriptor: DescriptorProtocol, images: Sequence[LoadedImage], context: ExtractionContext
) -> Floats:
    descriptor = with_range_policy(descriptor, context.range_policy)
    descriptor.n_jobs = context.n_jobs
    for image in images:  # An array would lose the file's metadata.
        for component in build_components(descriptor, context.range_policy):
            check_channel(image.pixels.shape, component.channel, image.name, image.metadata)
    return np.asarray(descriptor.transform([image.as_item() for image in images]), np.float64)


def _extract_group(
    extractors: Sequence[RowExtractor], images: list[LoadedImage], context: ExtractionContext
) -> _GroupResult:
    result = _GroupResult(images[0].name, [], [], (os.getpid(), threading.get_ident()))
    for extractor in extractors:
        context.check_cancelled()
        start = time.thread_time()  # The wall clock would include waits for other threads.
        result.tables.append(extractor.compute_rows(images, context))
        result.seconds.append(time.thread_time() - start)
    return result


def _compute_seconds_per_image(groups: list[tuple[int, _GroupResult]]) -> list[float]:
    """Each thread's first group includes compilation, and counts only if there is no other."""
    first_groups = {group.thread_id: group for _, group in reversed(groups)}
    timed = [each for each in groups if each[1] is not first_groups[each[1].thread_id]] or groups
    image_count = sum(count for count, _ in timed)
    columns = zip(*(group.seconds for _, group in timed), strict=True)
    return [sum(seconds) / image_count for seconds in columns]
