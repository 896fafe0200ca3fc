"""What a descriptor provides for `map(boundary="image")`, and the windows that it pools over."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.window_counts import count_codes_in_windows
from texturekit._kernels.window_sums import WindowSums
from texturekit._runtime.typing import Array, Box, Integers, Mask


class Windows:
    """A grid of windows in one tile.

    `rows` and `columns` are `(2, n)`: the starts and the stops, in pixels of the tile.
    """

    def __init__(self, rows: Integers, columns: Integers, tile_shape: tuple[int, ...]) -> None:
        self.rows, self.columns, self.tile_shape = rows, columns, tile_shape
        self.is_empty = np.zeros((rows.shape[1], columns.shape[1]), bool)
        """The windows that have nothing to measure. All their features become NaN."""

    def count_codes(
        self,
        codes: Array,
        valid: Mask | None,
        out: Array,
        *,
        total: float = 1.0,
        strides: Sequence[int] = (1,),
    ) -> None:
        """Fill `out` with the histograms of unsigned `codes`, which must be below its length.

        Parameters
        ----------
        codes
            `(H, W)`, or `(planes, H, W)` to count the sum of the planes times `strides`. They may
            lack an equal margin at opposite edges of the tile.
        valid
            Where codes count, or None for everywhere.
        total
            The sum of each histogram, or 0 for counts.
        """
        codes = codes.reshape(-1, *codes.shape[-2:])
        _check_codes(codes, strides, valid, out, self.is_empty.shape)
        rows, columns = (
            np.minimum(np.maximum(windows - (size - length) // 2, 0), length)
            for windows, size, length in zip(
                (self.rows, self.columns), self.tile_shape, codes.shape[1:], strict=True
            )
        )
        counts = count_codes_in_windows(codes, strides, valid, rows, columns, total, out)
        self.is_empty |= counts == 0

    def create_sums(
        self,
        plane_count: int,
        *,
        dtype: Any = np.float64,
        with_log: bool = False,
        stride: Sequence[float] = (1, 1),
        offset: int = 0,
    ) -> WindowSums:
        """Return sums for planes in which pixel `i` is at `(i + offset) / stride`.

        A window at the edge of the tile includes the values beyond that edge.
        """
        axes = []
        for axis, pixels in enumerate((self.rows, self.columns)):
            windows = (pixels + offset) / stride[axis]
            windows[pixels == self.tile_shape[axis]] = np.inf
            if offset:
                windows[pixels == 0] = 0
            axes.append(windows)
        return WindowSums(axes[0], axes[1], plane_count, dtype, with_log)


class WindowPooler:
    """Computes a descriptor's codes or responses once per tile, and pools them over windows.

    A tile extends `halo` pixels beyond its windows, except at the edge of the image. `pool_tile`
    must treat it as a whole image, apart from using the image's `statistics`.
    """

    halo: int = 0
    """The maximum distance at which a pixel affects a code or a response."""
    margin: int = 0
    """The width of the image's border that has no codes. A window must be larger."""
    alignment: int = 1
    """Tiles start at multiples of this many pixels, which preserves a subsampling grid."""
    tile_size: int = 1024
    """The preferred height and width of a tile, without its halo."""
    tile_values: int = 2**23
    """The maximum number of values in the cells of a tile."""
    needs_fill: bool = True
    """Whether masked pixels are read, and so must be filled from the nearest valid ones."""
    needs_statistics: bool = False
    """Whether to call `scan_tile` and `merge_scans`."""
    masks_outliers: bool = False
    """Whether to mask the pixels that would dominate the statistics."""

    def scan_tile(self, image: GreyImage, core: Box) -> Any:
        """Return the statistics of the pixels in `core`. The cores partition the image."""
        raise NotImplementedError

    def merge_scans(self, scans: list[Any]) -> Any:
        """Return the image's statistics from the results of `scan_tile`: by default their sum."""
        return np.sum(scans, axis=0)

    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        """Fill float32 `out`, of the shape `(rows, columns, features)`."""
        raise NotImplementedError


def _check_codes(
    codes: Array, strides: Sequence[int], valid: Mask | None, out: Array, shape: tuple[int, ...]
) -> None:
    """The kernel checks no index."""
    if codes.dtype.kind != "u" or len(codes) != len(strides):
        raise ValueError(
            f"codes must be {len(strides)} plane(s) of an unsigned dtype, "
            f"got {len(codes)} of {codes.dtype}"
        )
    if valid is not None and valid.shape != codes.shape[1:]:
        raise ValueError(f"valid has shape {valid.shape}, but codes have {codes.shape[1:]}")
    if out.shape[:2] != shape or out.dtype != np.float32 or out.strides[2] != out.itemsize:
        raise ValueError(f"out must be float32 with {shape} cells of contiguous bins")
    pairs = zip(codes, strides, strict=True)
    if (max_bin := sum(int(plane.max()) * n for plane, n in pairs if n)) >= out.shape[2]:
        raise ValueError(f"codes reach bin {max_bin}, but out has {out.shape[2]} bins")


def build_core_mask(image: GreyImage, core: Box) -> Mask:
    """Return the valid pixels of `image` that lie in `core`."""
    mask = np.zeros(image.pixels.shape, bool)
    mask[core] = True if image.mask is None else image.mask[core]
    return mask
