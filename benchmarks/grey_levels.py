"""Inputs and rows for the descriptors that quantise grey levels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.harness import Row, make_disc_mask, make_mosaic, make_patches


@dataclass
class Case:
    name: str
    image: np.ndarray
    mask: np.ndarray | None = None
    value_range: tuple[int, int] | None = None

    @property
    def is_plain(self) -> bool:
        return self.mask is None and self.image.dtype == np.uint8

    def quantize_image(self, levels: int) -> np.ndarray:
        """Quantise to `levels`, a power of two, in the fastest way that NumPy allows."""
        if self.image.dtype.kind == "f":
            return np.minimum(self.image * levels, levels - 1).astype(np.uint8)
        step = 256**self.image.itemsize // levels
        return self.image if step == 1 else (self.image // step).astype(np.uint8, copy=False)

    def make_row(self, descriptor, peer_name, peer, *, levels, target, label="") -> Row:
        """Return the row of `descriptor` against `peer(grey, mask)`, after checking agreement."""
        row = Row(
            label + self.name,
            peer_name,
            lambda: descriptor(self.image, self.mask),
            lambda: peer(self.quantize_image(levels), self.mask),
            target,
        )
        np.testing.assert_allclose(row.call(), row.peer(), atol=1e-9)
        return row


def iter_cases() -> Iterator[Case]:
    for size in (128, 512, 2048):
        yield Case(f"{size} x {size}", make_mosaic(size))
    yield Case("512 x 512, masked", make_mosaic(512), make_disc_mask(512))
    yield Case("512 x 512, uint16", make_mosaic(512) * np.uint16(257), value_range=(0, 65535))
    yield Case("512 x 512, float32", make_mosaic(512) / np.float32(255))


def make_batch_row(descriptor, peer_name, peer, *, levels, target, label="") -> Row:
    """Return the row of `transform` on many small images against a loop over `peer(grey)`."""
    case = Case("1,000 images of 20 x 20", make_patches(1000, 20))
    row = Row(
        label + case.name,
        peer_name,
        lambda: descriptor.transform(case.image),
        lambda: [peer(grey) for grey in case.quantize_image(levels)],
        target,
    )
    # A square root magnifies the peers' rounding where an image is nearly flat.
    np.testing.assert_allclose(row.call(), row.peer(), atol=1e-6)
    return row
