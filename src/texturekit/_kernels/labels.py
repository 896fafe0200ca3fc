"""Locating the objects of a label image in one pass."""

import numpy as np

from texturekit._runtime.jit import kernel
from texturekit._runtime.typing import Array, Integers

# The columns of an object's record.
_PIXEL_INDEX, _FRONT, _TOP, _LEFT, _BACK, _BOTTOM, _RIGHT, _PIXEL_COUNT = range(8)


def find_objects(labels: Array) -> tuple[Integers, Integers, Integers]:
    """Return, for each label: the flat index of one of its pixels, its box and its pixel count."""
    records = _scan_rows(labels.reshape(-1, labels.shape[-1]), labels.shape[-2])
    boxes = records[:, _FRONT:_PIXEL_COUNT]
    boxes = boxes if labels.ndim == 3 else records[:, [_TOP, _LEFT, _BOTTOM, _RIGHT]]
    return records[:, _PIXEL_INDEX], boxes, records[:, _PIXEL_COUNT]


@kernel
def _scan_rows(labels: Array, height: int) -> Integers:
    """Return the records of the objects, from the rows of slices that are `height` high."""
    row_count, width = labels.shape
    index_by_label, object_count = {np.uint64(0): -1}, 0
    records = np.empty((width, 8), np.int64)
    index_above = np.full(width, -1)  # The object last seen in each column saves most lookups.
    for row_index in range(row_count):
        z, y = divmod(row_index, height)
        if len(records) < object_count + width:
            records = np.concatenate((records, records))
        row, stop, has_label = labels[row_index], 0, False
        for x in range(width):  # Vectorised, unlike the search for runs.
            has_label |= row[x] != 0
        if not has_label:
            continue
        while stop < width:
            start, label = stop, row[stop]
            while stop < width and row[np.uint64(stop)] == label:
                stop += 1
            if not label:
                continue
            middle = (start + stop) // 2
            if y and labels[row_index - 1, middle] == label:
                index = index_above[middle]
            else:
                index = index_by_label.setdefault(np.uint64(label), object_count)
            index_above[start:stop] = index
            if index == object_count:
                records[index] = row_index * width + start, z, y, start, z, y, stop, 0
                object_count += 1
            records[index, _LEFT] = min(records[index, _LEFT], start)
            records[index, _TOP] = min(records[index, _TOP], y)
            records[index, _BACK] = z + 1
            records[index, _BOTTOM] = max(records[index, _BOTTOM], y + 1)
            records[index, _RIGHT] = max(records[index, _RIGHT], stop)
            records[index, _PIXEL_COUNT] += stop - start
    return records[:object_count]
