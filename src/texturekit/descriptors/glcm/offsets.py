"""The offsets between the two pixels of a pair."""

from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Integers
from texturekit._runtime.validation import check_integer, check_sequence

type Offset = tuple[int, int] | tuple[int, int, int]

UNIT_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))
_MAX_OFFSET = 2**20


class PairOffsets(NamedTuple):
    """Validated offsets."""

    original: tuple[tuple[int, ...], ...]
    forward: Integers  # `(dz, dy, dx)`, negated if backward, which gives the same symmetric matrix.
    min_shape: tuple[
        int, ...
    ]  # The smallest image for all offsets; three 1s if they need a volume.

    def list_suffixes(self) -> list[str]:
        """Return the end of the feature names of each offset, such as `_dy1_dx-1`."""
        axes = "zyx"[-len(self.original[0]) :]
        return [
            "".join(f"_d{axis}{value}" for axis, value in zip(axes, offset, strict=True))
            for offset in self.original
        ]


def check_offsets(value: Any) -> PairOffsets:
    """Accept one or more `(dy, dx)` or `(dz, dy, dx)` that all give different matrices."""
    # Parsing takes as long as describing a small image.
    return _PARSED_UNIT_OFFSETS if value is UNIT_OFFSETS else _parse_offsets(value)


def _parse_offsets(value: Any) -> PairOffsets:
    items = [check_sequence("offsets", item) for item in check_sequence("offsets", value)]
    if all(len(item) == 1 for item in items):
        items = [sum(items, ())]
    if {len(item) for item in items} not in ({2}, {3}):
        raise ValueError(
            "offsets must be all (dy, dx) pairs or all (dz, dy, dx) triples in pixels, not angles "
            "or distances: 0, 45, 90 and 135 degrees are [(0, 1), (-1, 1), (-1, 0), (-1, -1)]; "
            f"got {value!r}"
        )
    original = tuple(tuple(map(_check_component, item)) for item in items)
    triples = [(0, *offset)[-3:] for offset in original]
    forward = [max((dz, dy, dx), (-dz, -dy, -dx)) for dz, dy, dx in triples]
    if (0, 0, 0) in forward:
        raise ValueError(f"a zero offset pairs each pixel with itself; got offsets={value!r}")
    if len(set(forward)) < len(forward):
        raise ValueError(
            f"offsets must not repeat, and (dy, dx) gives the matrix of (-dy, -dx); got {value!r}"
        )
    depth, height, width = (1 + max(map(abs, axis)) for axis in zip(*forward, strict=True))
    min_shape = (height, width) if depth == 1 else (1, 1, 1)
    return PairOffsets(original, as_readonly(np.array(forward, np.int64)), min_shape)


def _check_component(value: Any) -> int:
    return check_integer("each component of offsets", value, -_MAX_OFFSET, _MAX_OFFSET)


_PARSED_UNIT_OFFSETS = _parse_offsets(UNIT_OFFSETS)
