"""Memory checks, which reject oversized work before it starts."""

import contextlib

import numpy as np
import psutil

MAX_FEATURES = 2**24

# Querying the system takes longer than describing a small image.
_MIN_CHECKED_BYTES = 2**26
_MAX_CHUNK_VALUES = 2**22


def check_memory_available(byte_count: int, description: str, remedy: str) -> None:
    """Raise a MemoryError unless `byte_count` more bytes can be allocated.

    Without the check, the system would overcommit, and kill the process as the pages are written.
    """
    if byte_count < _MIN_CHECKED_BYTES:
        return
    available_bytes = psutil.virtual_memory().available
    cause = f"{available_bytes / 1e9:,.1f} GB of memory is free"
    if byte_count <= available_bytes:
        with contextlib.suppress(MemoryError):
            np.empty(byte_count, np.uint8)  # Touches no page, and fails under `ulimit -v`.
            return
        cause = "that exceeds the memory limit of this process"
    raise MemoryError(f"{description} would take {byte_count / 1e9:,.1f} GB, but {cause}: {remedy}")


def check_table_memory(row_count: int, feature_count: int, unit: str) -> None:
    """Reject a feature table that would not fit. `unit` names its rows, such as "images"."""
    description = f"{feature_count:,} features for each of {row_count:,} {unit}"
    remedy = f"take fewer {unit} at a time, or fewer features"
    check_memory_available(8 * row_count * feature_count, description, remedy)


def check_feature_count(feature_count: int) -> int:
    """Return the length of a descriptor's vector if it is within the limit."""
    if feature_count > MAX_FEATURES:
        raise ValueError(
            f"the vector would have at least {feature_count:,} features, and the limit is "
            f"{MAX_FEATURES:,}: use fewer parts or channels, or shorter histograms"
        )
    return feature_count


def get_max_chunk_rows(feature_count: int) -> int:
    """Return the rows that one task may compute, which keeps its buffer far below the table's."""
    return max(1, _MAX_CHUNK_VALUES // max(1, feature_count))
