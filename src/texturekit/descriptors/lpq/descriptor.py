"""The `LPQ` descriptor."""

import dataclasses
from collections.abc import Sequence
from typing import Any, override

import numpy as np

from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._image.loader import ImageLike, Item
from texturekit._image.masks import restore_frame
from texturekit._kernels.histograms import compute_histograms
from texturekit._kernels.packing import pack_images
from texturekit._kernels.planes import describe_in_groups
from texturekit._kernels.window_counts import count_codes_in_windows, list_regular_windows
from texturekit._runtime.typing import Array, Floats
from texturekit._runtime.validation import (
    check_distinct,
    check_flag,
    check_integer,
    check_number,
    check_sequence,
)
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.lpq.kernel import PhaseFilters, build_filters, compute_codes

_BIN_COUNT = 256
_MAX_WINDOW = 51


class LPQ(Descriptor):
    """Local phase quantisation (Ojansivu and Heikkilä 2008): histograms that tolerate blur.

    A pixel's code has the signs of the real and imaginary parts of its window's Fourier transform
    at the four lowest frequencies. A symmetric blur changes their magnitudes, but hardly their
    signs. A positive gain and an offset of the grey levels change no code.

    Parameters
    ----------
    window
        The window's odd size in pixels, from 3 to 51. Larger windows tolerate more blur, and see
        less detail. A sequence gives 256 bins for each.
    decorrelate
        Rotate the 8 coefficients to their principal axes before taking their signs.
    correlation
        The correlation of adjacent pixels that `decorrelate` assumes, from 0.01 to 0.999.
    normalize
        Whether each window's histogram sums to 1, or holds counts.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`. The value range has no effect.

    Notes
    -----
    - Border: a margin of `window // 2` pixels is left out. Under a mask, a window counts if all
      its pixels are valid.
    - Ties: a coefficient within rounding of zero sets its bit, as a positive one does.
    - Flat image: every code is 255.

    Examples
    --------
    >>> from skimage.data import brick
    >>> features = LPQ(window=(5, 9))(brick())
    >>> features.shape
    (512,)
    >>> np.array_equal(LPQ(window=(5, 9))(brick() + 1000.0), features)
    True
    """

    window: Sequence[int] | int = 7
    _: dataclasses.KW_ONLY
    decorrelate: bool = True
    correlation: float = 0.9
    normalize: bool = True

    is_histogram = True

    def codes(self, image: Item, mask: ImageLike | None = None) -> np.ma.MaskedArray[Any, Any]:
        """Compute the label images, which hold each pixel's histogram bin.

        Parameters
        ----------
        image, mask
            As in a single call.

        Returns
        -------
        numpy.ma.MaskedArray
            uint8 `(planes, H, W)` in the order of `plane_names`. The margin, and windows that
            leave the mask, are masked.
        """
        loaded, grey = self.prepare(image, mask)
        planes = []
        for filters in self._build_filters():
            codes, valid = compute_codes(grey, filters)
            planes.append(restore_frame(codes[None], grey, loaded, valid, filters.radius))
        return planes[0] if len(planes) == 1 else np.ma.concatenate(planes)

    def plane_names(self) -> list[str]:
        """Return the names of the planes of `codes`."""
        return [f"w{window}" for window in self._parse_windows()]

    @override
    def check_parameters(self) -> None:
        check_distinct("window", windows := self._parse_windows())
        if not all(window % 2 for window in windows):
            raise ValueError(f"window must be odd, got {self.window!r}")
        check_flag("decorrelate", self.decorrelate)
        check_number("correlation", self.correlation, 0.01, 0.999)
        check_flag("normalize", self.normalize)

    @override
    def min_shape(self) -> tuple[int, int]:
        size = max(self._parse_windows())
        return size, size

    @override
    def length(self) -> int:
        return _BIN_COUNT * len(self._parse_windows())

    @override
    def feature_names(self) -> list[str]:
        return [f"{plane}_{code:08b}" for plane in self.plane_names() for code in range(_BIN_COUNT)]

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return describe_in_groups(self._describe_group, images)

    @override
    def describe_windows(
        self, image: GreyImage, window: tuple[int, int], step: tuple[int, int], out: Array
    ) -> None:
        is_empty = np.zeros(out.shape[:2], bool)
        for index, filters in enumerate(self._build_filters()):
            codes, valid = compute_codes(image, filters)
            interior = window[0] - 2 * filters.radius, window[1] - 2 * filters.radius
            counts = count_codes_in_windows(
                codes[None],
                (1,),
                valid,
                *list_regular_windows(interior, step, out),
                float(self.normalize),
                out[..., index * _BIN_COUNT : (index + 1) * _BIN_COUNT],
            )
            is_empty |= counts == 0
        out[is_empty] = np.nan

    @override
    def create_window_pooler(self) -> WindowPooler:
        return _PhasePooler(self._build_filters(), float(self.normalize))

    def _describe_group(self, images: Sequence[GreyImage]) -> Floats:
        all_filters = self._build_filters()
        counts = np.empty((len(images), len(all_filters), _BIN_COUNT))
        for index, filters in enumerate(all_filters):
            results = [compute_codes(image, filters) for image in images]
            planes = [GreyImage(codes, None if valid.all() else valid) for codes, valid in results]
            counts[:, index] = compute_histograms(
                pack_images(planes, _BIN_COUNT), _BIN_COUNT, images[0].n_jobs
            )
        totals = counts.sum(axis=2, keepdims=True)
        if not totals.all():
            counts[~totals.all(axis=(1, 2))] = np.nan
        return (counts / totals if self.normalize else counts).reshape(len(images), -1)

    def _parse_windows(self) -> list[int]:
        sizes = check_sequence("window", self.window)
        return [check_integer("window", size, 3, _MAX_WINDOW) for size in sizes]

    def _build_filters(self) -> list[PhaseFilters]:
        correlation = float(self.correlation) if self.decorrelate else None
        return [build_filters(window, correlation) for window in self._parse_windows()]


class _PhasePooler(WindowPooler):
    """Counts the codes whose centres lie in each window."""

    needs_fill = False

    def __init__(self, filters: list[PhaseFilters], total: float) -> None:
        self._filters, self._total = filters, total
        self.halo = self.margin = max(each.radius for each in filters)

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        for index, filters in enumerate(self._filters):
            bins = out[..., index * _BIN_COUNT : (index + 1) * _BIN_COUNT]
            windows.count_codes(*compute_codes(image, filters), bins, total=self._total)
