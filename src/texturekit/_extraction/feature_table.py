"""The feature table of image files: one row per image, or per object of its label image."""

import functools
import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from texturekit._extraction.batch import ErrorTypes, process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, check_any_readable, extract_features
from texturekit._extraction.protocol import (
    DescriptorProtocol,
    find_channel_axis,
    list_feature_names,
)
from texturekit._extraction.range_fitting import find_unranged_channels, fit_value_range
from texturekit._extraction.regions import PIXEL_COUNT_COLUMN, LabeledObjects
from texturekit._image.layout import as_channels_last_batch
from texturekit._image.loader import DerivedImage, Item, LoadedImage, load_input
from texturekit._image.value_range import RangePolicy
from texturekit._io.feature_table import FeatureTable
from texturekit._io.mask_lookup import InputFiles
from texturekit._runtime.errors import ImageReadError, emit_warning, format_name_list
from texturekit._runtime.progress import Display, track_progress
from texturekit._runtime.typing import Array, Floats, ValueRange

type _Rows = tuple[list[str], dict[str, Array], Floats]
"""The first three fields of a `FeatureTable`, without the feature names."""

_CASE_ERRORS = (OSError, ValueError, TypeError, MemoryError)


@dataclass
class _LabeledImage(DerivedImage):
    """An image with its label file. Read as an image, it is masked where there is no object."""

    name: str
    item: Item
    label_path: str

    def load_objects(self) -> LabeledObjects:
        return LabeledObjects(self.item, self.label_path)

    @override
    def load(self) -> LoadedImage:
        return self.load_objects().image


def compute_feature_table(
    files: InputFiles,
    descriptors: Mapping[str, DescriptorProtocol],
    value_range: ValueRange | None,
    skip_unreadable: bool,
    n_jobs: int,
    display: Display,
) -> FeatureTable:
    """Describe the files with one value range for all: `value_range`, or else a fitted one."""
    paths = files.images
    items: list[Any] = list(zip(paths, files.masks, strict=True)) if files.masks else list(paths)
    members = list(descriptors.values())
    is_cohort = files.is_cohort and all(each.supports_volumes for each in members)
    skipped_errors = _CASE_ERRORS if is_cohort else (ImageReadError,) * skip_unreadable
    items = list(as_channels_last_batch(items, find_channel_axis(*members)))
    if files.labels:
        items = list(map(_LabeledImage, paths, items, files.labels, strict=True))
    channels = {channel for each in members for channel in find_unranged_channels(each)}

    def compute_rows(range_policy: RangePolicy) -> tuple[_Rows, ExtractionContext]:
        context = ExtractionContext(n_jobs, range_policy)
        with track_progress(display, "Describing", len(paths)) as advance:
            if files.labels or is_cohort:
                rows = _describe_each_file(members, items, paths, context, skipped_errors, advance)
                return rows, context
            extractors = list(map(RowExtractor.from_descriptor, members))
            extractors.append(RowExtractor("channel names", _record_channel_names, 0, True))
            *tables, _ = extract_features(
                extractors, items, context, skip_unreadable=skip_unreadable, advance=advance
            ).features
        images = [path for i, path in enumerate(paths) if i not in context.diagnostics.skipped]
        return (images, {}, np.hstack(tables) if len(tables) > 1 else tables[0]), context

    ((images, object_columns, features), context), value_range = RangePolicy(
        value_range if channels else None
    ).run_with_fallback(
        compute_rows, lambda: fit_value_range(items, channels, n_jobs, skipped_errors)
    )
    context.diagnostics.emit_warnings()
    channel_names, *others = context.diagnostics.channel_names  # Used only if all files agree.
    names = [
        f"{spec}__{name}" if len(descriptors) > 1 else name
        for spec, descriptor in descriptors.items()
        for name in list_feature_names(descriptor, () if others else channel_names)
    ]
    skipped = {paths[index]: message for index, message in context.diagnostics.skipped.items()}
    settings = _list_settings(files, descriptors) if is_cohort else {}
    return FeatureTable(
        images,
        object_columns,
        names,
        features,
        list(descriptors),
        value_range,
        {**files.unpaired, **skipped},
        settings,
    )


def _record_channel_names(images: Sequence[LoadedImage], context: ExtractionContext) -> Floats:
    context.diagnostics.channel_names.update(image.channel_names for image in images)
    return np.empty((len(images), 0))


def _list_settings(files: InputFiles, descriptors: Mapping[str, Any]) -> dict[str, Any]:
    paired = {"masks": files.masks, "labels": files.labels}
    return {
        "version": importlib.metadata.version("texturekit"),
        "parameters": {spec: each.get_params() for spec, each in descriptors.items()},
        **{key: dict(zip(files.images, each, strict=True)) for key, each in paired.items() if each},
    }


def _describe_each_file(
    descriptors: Sequence[DescriptorProtocol],
    items: Sequence[Any],
    paths: Sequence[str],
    context: ExtractionContext,
    skipped_errors: ErrorTypes,
    advance: Callable[[int], object],
) -> _Rows:
    """Describe one file per task, so that an error in its features skips only that file."""
    describe = functools.partial(_describe_file, descriptors)
    options = {"skipped_errors": skipped_errors, "advance": advance, "max_chunk_size": 1}
    results = dict(process_items(describe, items, context, **options))
    check_any_readable(len(items), context)
    if blank := [paths[index] for index, (rows, *_) in results.items() if not len(rows)]:
        emit_warning(f"there are no objects, and so no rows, for {format_name_list(blank)}")
    images = [paths[index] for index, (rows, *_) in results.items() for _ in rows]
    features, *columns = map(np.concatenate, zip(*results.values(), strict=True))
    return images, dict(zip(("label", PIXEL_COUNT_COLUMN), columns, strict=False)), features


def _describe_file(
    descriptors: Sequence[DescriptorProtocol], item: Any, index: int, context: ExtractionContext
) -> tuple[Array, ...]:
    """Return the rows of one file; with a label file, also the labels and the pixel counts."""
    if not isinstance(item, _LabeledImage):
        _record_channel_names(images := [load_input(item)], context)
        extractors = map(RowExtractor.from_descriptor, descriptors)
        return (np.hstack([each.compute_rows(images, context) for each in extractors]),)
    objects = item.load_objects()
    _record_channel_names([objects.image], context)
    tables = [objects.compute_rows(each, context, f" of {item.name}") for each in descriptors]
    return np.hstack(tables), objects.labels, objects.pixel_counts
