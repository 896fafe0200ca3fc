"""Writing a map as a tiled, compressed TIFF with GDAL's metadata and georeferencing."""

import math
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from texturekit._runtime.outputs import check_writable, write_atomically
from texturekit._runtime.typing import Array

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_MAX_BANDS = 65535
_MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**26
_COMPRESSION_BUFFER_BYTES = 2**25
_BLOCK_SIZES = (256, 128, 64, 32, 16)
# GDAL reads these sidecars as a TIFF's georeferencing, overviews and mask.
_SIDECAR_SUFFIXES = (".aux.xml", ".ovr", ".msk")


class MapLayout(NamedTuple):
    """The geometry of a map file. Each pair is `(rows, columns)`."""

    shape: tuple[int, ...]
    block_shape: tuple[int, int]
    step: tuple[int, int]
    origin: tuple[float, float]
    """The outer corner of the first cell, in pixels of the source raster."""


def check_map_outputs(
    path: Path, preview: Path | None, inputs: list[Path | None], overwrite: bool
) -> None:
    """Reject a map or a preview that cannot be written, or that would replace an input."""
    outputs = [path, preview] if preview else [path]
    for output in filter(Path.exists, outputs):
        if any(each and each.exists() and each.samefile(output) for each in inputs):
            raise ValueError(f"{output} is an input: choose another name for the output")
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    sidecars = _list_sidecars(path) if is_tiff else [path.with_name(f"{path.name}.json")]
    check_writable([*outputs, *sidecars], overwrite)


def check_map_size(shape: tuple[int, ...], path: Path) -> None:
    """Reject a map that exceeds the band limit of TIFF or the free disk space."""
    if shape[2] > _MAX_BANDS:
        raise ValueError(
            f"the map has {shape[2]:,} features, but a TIFF holds {_MAX_BANDS:,} bands"
        )
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    byte_count, free_bytes = 4 * math.prod(shape), shutil.disk_usage(directory).free
    if byte_count > free_bytes:
        raise OSError(
            f"the map takes {byte_count / 1e9:,.1f} GB, but {directory} has "
            f"{free_bytes / 1e9:,.1f} GB free: use a larger --step or fewer features"
        )


def choose_block_shape(shape: tuple[int, ...], max_cells: int) -> tuple[int, int]:
    """Return the shape of the file's blocks, which TIFF requires in multiples of 16."""
    size = next((size for size in _BLOCK_SIZES if size**2 <= max_cells), _BLOCK_SIZES[-1])
    return min(size, 16 * math.ceil(shape[0] / 16)), min(size, 16 * math.ceil(shape[1] / 16))


def write_map(
    path: Path,
    layout: MapLayout,
    tiles: Iterator[Array],
    band_names: list[str],
    metadata: Mapping[str, str],
    source: Any,
    overwrite: bool,
    thread_count: int,
) -> None:
    """Write row-major tiles that are one block high and a whole number of blocks wide.

    `source` is the rasterio dataset to take georeferencing from, or None.
    """
    shape, block_shape, nodata = layout.shape, layout.block_shape, _choose_nodata(source)
    padded = [size * math.ceil(n / size) for n, size in zip(shape, block_shape, strict=False)]
    with write_atomically(path, overwrite) as temporary_path:
        tifffile.imwrite(
            temporary_path,
            _iter_blocks(tiles, block_shape[1], nodata),
            shape=shape if shape[2] > 1 else shape[:2],
            dtype=np.float32,
            tile=block_shape,
            compression="zlib",
            compressionargs={"level": 1},
            predictor=True,
            maxworkers=thread_count,
            buffersize=_COMPRESSION_BUFFER_BYTES,
            photometric="minisblack",
            planarconfig="contig" if shape[2] > 1 else None,
            bigtiff=4 * shape[2] * math.prod(padded) > _MAX_CLASSIC_TIFF_BYTES,
            software="texturekit",
            metadata=None,
            extratags=[
                (_GDAL_METADATA, "s", 0, _format_metadata(band_names, metadata), True),
                (_GDAL_NODATA, "s", 0, repr(nodata), True),
            ],
        )
        for _ in tiles:  # The warnings follow the last tile, where the writer stops reading.
            pass
        if source is not None:
            _copy_georeferencing(temporary_path, layout, source)
        for sidecar in _list_sidecars(path) if overwrite else ():
            sidecar.unlink(missing_ok=True)
        # GDAL stores a CRS that GeoTIFF has no keys for in the first sidecar.
        if (sidecar := _list_sidecars(temporary_path)[0]).exists():
            sidecar.replace(_list_sidecars(path)[0])


def _list_sidecars(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in _SIDECAR_SUFFIXES]


def _choose_nodata(source: Any) -> float:
    """Return the source's no-data value if float32 represents it exactly, or else NaN."""
    value = math.nan if source is None or source.nodata is None else float(source.nodata)
    with np.errstate(over="ignore"):
        return value if float(np.float32(value)) == value else math.nan


def _iter_blocks(tiles: Iterable[Array], width: int, nodata: float) -> Iterator[Array]:
    for cells in tiles:
        if not math.isnan(nodata):
            # A valid feature must not read as no-data, which GDAL compares within a few ulps.
            is_near = np.abs(cells - np.float32(nodata)) <= abs(nodata) * 2.0**-20
            cells[is_near] = nodata * (1 - 2.0**-19) or np.finfo(np.float32).tiny
            cells[np.isnan(cells)] = nodata
        for left in range(0, cells.shape[1], width):
            yield np.ascontiguousarray(cells[:, left : left + width])


def _format_metadata(band_names: list[str], metadata: Mapping[str, str]) -> bytes:
    """GDAL unescapes these texts twice."""
    root = ElementTree.Element("GDALMetadata")
    for key, text in metadata.items():
        ElementTree.SubElement(root, "Item", name=key).text = escape(text)
    for band, name in enumerate(band_names):
        role = {"name": "DESCRIPTION", "sample": str(band), "role": "description"}
        ElementTree.SubElement(root, "Item", role).text = escape(name)
    return ElementTree.tostring(root)


def _copy_georeferencing(path: Path, layout: MapLayout, source: Any) -> None:
    """Give the map the source's transform, control points and RPCs, on the map's grid."""
    from rasterio.control import GroundControlPoint
    from rasterio.crs import CRS
    from rasterio.rpc import RPC
    from rasterio.transform import Affine

    from texturekit._io.formats.gdal import open_with_gdal

    (row_step, column_step), (top, left) = layout.step, layout.origin
    (points, points_crs), rpcs = source.gcps, source.rpcs

    def to_cell(row: float, column: float) -> tuple[float, float]:
        return (row - top) / row_step, (column - left) / column_step

    with open_with_gdal(path, "r+") as target:
        if source.crs:
            target.crs = source.crs
        if not source.transform.is_identity:
            target.transform = source.transform @ Affine(column_step, 0, left, 0, row_step, top)
        if points:
            moved = [
                GroundControlPoint(*to_cell(p.row, p.col), p.x, p.y, p.z, p.id) for p in points
            ]
            target.gcps = moved, points_crs or CRS()
        if rpcs:
            # RPCs count from the centre of the first pixel.
            line, sample = to_cell(rpcs.line_off + 0.5, rpcs.samp_off + 0.5)
            changes = {
                "line_off": line - 0.5,
                "samp_off": sample - 0.5,
                "line_scale": rpcs.line_scale / row_step,
                "samp_scale": rpcs.samp_scale / column_step,
            }
            target.rpcs = RPC(**rpcs.to_dict() | changes)
