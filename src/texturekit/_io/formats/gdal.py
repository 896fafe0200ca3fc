"""Files that GDAL reads, through rasterio: it knows their validity masks and georeferencing."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning

from texturekit._io.decoded import FileMetadata, Footprint, is_alpha_channel, mask_pixels
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, Box, Mask

# By default, GDAL caches decoded blocks up to a twentieth of the machine's memory.
_CACHE_BYTES = 2**28
_ALPHA_SAMPLE_SIZE = 1024
# Warning filters are global, so two threads must not change them at once.
_warnings_lock = threading.Lock()


class GdalRaster:
    """An array-like file that is read as it is sliced, with its invalid pixels masked.

    `convert_samples` turns `(H, W, bands)` stored samples into pixels.
    """

    def __init__(
        self, dataset: Any, convert_samples: Callable[[Array], Array], metadata: FileMetadata
    ) -> None:
        self.dataset, self._convert_samples = dataset, convert_samples
        self._read_lock = threading.Lock()
        is_alpha = [role == ColorInterp.alpha for role in dataset.colorinterp]
        self._alpha_bands = [band for band in dataset.indexes if is_alpha[band - 1]]
        self._has_mask = any(flags != [MaskFlags.all_valid] for flags in dataset.mask_flag_enums)
        if not (dataset.transform.is_identity or dataset.transform.is_degenerate):
            footprint = Footprint(dataset.crs, dataset.transform, dataset.shape)
            metadata = metadata._replace(footprint=footprint)
        if ColorInterp.red in dataset.colorinterp[:1]:  # GDAL may name colours in its metadata.
            metadata = metadata._replace(has_bands=False)
        self.metadata = metadata
        pixel = convert_samples(np.zeros((1, 1, dataset.count), dataset.dtypes[0]))
        self.shape, self.ndim = dataset.shape + pixel.shape[2:], pixel.ndim
        self.dtype, self.size = pixel.dtype, pixel.size * dataset.height * dataset.width
        self.chunks = dataset.block_shapes[0]

    def detect_alpha_mask(self) -> None:
        """For a file that is no GeoTIFF: decide on alpha as a whole read does, from a subsample."""
        if self._alpha_bands:
            shape = tuple(min(size, _ALPHA_SAMPLE_SIZE) for size in self.dataset.shape)
            alpha = self.dataset.read(self._alpha_bands[0], out_shape=shape)
            if is_alpha_channel(alpha):
                self.metadata = self.metadata._replace(is_cutout=not alpha.all())
            else:
                self._alpha_bands, self._has_mask = [], False

    def close(self) -> None:
        """Close after any read in progress: GDAL would crash in the reading thread."""
        with self._read_lock:
            self.dataset.close()

    def __getitem__(self, box: Box) -> Array:
        window = tuple(axis.indices(size)[:2] for axis, size in zip(box, self.shape, strict=False))
        try:
            with self._read_lock:
                bands, invalid = self.dataset.read(window=window), self.read_invalid(window)
        except OSError as error:
            cause = error.__cause__ or error
            raise ImageReadError(f"cannot read {self.dataset.name}: {cause}") from error
        return mask_pixels(self._convert_samples(bands.transpose(1, 2, 0)), invalid)

    def read_invalid(self, window: Any = None) -> Mask | None:
        """Return where samples are no-data or transparent: by band, or for colours by pixel."""
        invalid = None
        if self._has_mask:
            with _suppress_warning(NodataShadowWarning):  # Alpha is applied below.
                invalid = self.dataset.read_masks(window=window).transpose(1, 2, 0) == 0
            if not self.metadata.has_bands or self.ndim == 2:
                # One colour of a valid pixel may equal the no-data value.
                invalid = invalid[..., : 3 if self.dataset.count > 2 else 1].all(axis=2)
        for band in self._alpha_bands:  # GDAL's masks ignore alpha beside no-data or more bands.
            is_transparent = self.dataset.read(band, window=window) == 0
            invalid = is_transparent if invalid is None else (invalid.T | is_transparent.T).T
        return invalid


@contextlib.contextmanager
def open_with_gdal(
    source: Path | bytes, mode: str = "r", driver: str = "GTiff", ifd_offset: int | None = None
) -> Iterator[Any]:
    """Yield a dataset of a local file, by one driver. `ifd_offset` selects a page of a TIFF."""
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), contextlib.ExitStack() as stack:
        if isinstance(source, bytes):
            source = Path(stack.enter_context(rasterio.MemoryFile(source)).name)
        name: Any = source.absolute()
        with _suppress_warning(NotGeoreferencedWarning):
            name = name if ifd_offset is None else f"GTIFF_DIR:off:{ifd_offset}:{name}"
            dataset = stack.enter_context(rasterio.open(name, mode, driver=driver))
        yield dataset


@contextlib.contextmanager
def _suppress_warning(category: type[Warning]) -> Iterator[None]:
    with _warnings_lock, warnings.catch_warnings(action="ignore", category=category):
        yield
