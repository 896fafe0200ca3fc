"""One row of features for each object of a label image."""

import dataclasses
import functools
import math

import numpy as np

from texturekit._extraction.components import Component, build_components, find_empty_rows
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._image.loader import (
    ImageLike,
    Item,
    intersect_masks,
    load_labeled_input,
    load_volume_box,
)
from texturekit._image.volume import Scan
from texturekit._image.volume_masks import shift_box
from texturekit._kernels.cropping import crop_objects, group_boxes
from texturekit._kernels.labels import find_objects
from texturekit._runtime.jit import as_readonly, as_unsigned
from texturekit._runtime.memory import check_table_memory, get_max_chunk_rows
from texturekit._runtime.threads import get_thread_count, run_in_threads
from texturekit._runtime.typing import Array, Floats

PIXEL_COUNT_COLUMN = "n_pixels"
# Above this many voxels of the labels' bounding box per object, each is loaded on its own.
_MAX_VOXELS_PER_OBJECT = 2**17


class LabeledObjects:
    """The objects of an image or a volume, in increasing order of their labels."""

    def __init__(self, item: Item, label_source: ImageLike) -> None:
        image, labels = load_labeled_input(item, label_source)
        self._label_image = as_readonly(labels)
        mask = intersect_masks(image.mask, self._label_image != 0)
        self.image = dataclasses.replace(image, mask=mask)
        pixel_indices, boxes, counts = find_objects(as_unsigned(self._label_image))
        keys = self._label_image.reshape(-1)[pixel_indices]
        order = np.argsort(keys)
        self._keys, self._boxes, self.pixel_counts = keys[order], boxes[order], counts[order]
        exceeds_int64 = keys.max(initial=0) > np.iinfo(np.int64).max
        self.labels: Array = self._keys if exceeds_int64 else self._keys.astype(np.int64)

    def compute_rows(
        self, descriptor: DescriptorProtocol, context: ExtractionContext, name_suffix: str = ""
    ) -> Floats:
        """Return one row per object. In warnings, `name_suffix` follows an object's label."""
        shape = len(self.labels), descriptor.n_features
        check_table_memory(*shape, "objects")
        table, start, is_empty = np.empty(shape), 0, np.zeros(shape[0], bool)
        for component in build_components(descriptor, context.range_policy):
            columns = table[:, start : start + component.descriptor.length()]
            self._fill_columns(component, context, columns)
            is_empty |= find_empty_rows(columns)
            start += columns.shape[1]
        empty_labels = self.labels[is_empty].tolist()
        context.diagnostics.empty += [f"label {label}{name_suffix}" for label in empty_labels]
        return table

    def _describe_object(
        self, component: Component, context: ExtractionContext, scan: Scan, index: int
    ) -> Floats:
        """Describe one object of a volume, without a pass over the voxels between the objects."""
        box = tuple(map(slice, *self._boxes[index].reshape(2, 3).tolist(), strict=True))
        valid = self.image.mask if self.image.mask is None else self.image.mask[box]
        image = load_volume_box(scan.source, self.image.name, shift_box(box, scan.offset))
        image.mask = intersect_masks(valid, self._label_image[box] == self._keys[index])
        context = dataclasses.replace(context, n_jobs=context.n_jobs if len(self._keys) == 1 else 1)
        return component.describe_planes(component.prepare_planes([image], context))[0]

    def _fill_columns(self, component: Component, context: ExtractionContext, out: Floats) -> None:
        if self.image.scan and self._label_image.size > _MAX_VOXELS_PER_OBJECT * len(out) > 0:
            describe = functools.partial(self._describe_object, component, context, self.image.scan)
            out[:] = list(run_in_threads(describe, range(len(out)), context.n_jobs))
            return
        (plane,) = component.prepare_planes([self.image], context, crop=False)
        if plane is None:
            out[:] = np.nan
            return
        plane.pixels, labels = as_readonly(plane.pixels), self._label_image
        if plane.mask is not None and np.count_nonzero(plane.mask) < self.pixel_counts.sum():
            labels = labels * plane.mask

        def fill_rows(rows: slice) -> None:
            objects = crop_objects(plane, labels, self._keys[rows], self._boxes[rows])
            out[rows] = component.describe_planes(objects)

        thread_count = get_thread_count(context.n_jobs)
        max_count = min(math.ceil(len(out) / thread_count), get_max_chunk_rows(out.shape[1]))
        list(run_in_threads(fill_rows, list(group_boxes(self._boxes, max_count)), thread_count))
