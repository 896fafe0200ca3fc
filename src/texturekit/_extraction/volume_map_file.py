"""The map of a volume as a NIfTI file that overlays it."""

import contextlib
import gzip
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from texturekit._extraction.map_file import MapOptions, list_map_settings
from texturekit._extraction.map_plan import MapPlan
from texturekit._extraction.maps import iter_tiles
from texturekit._image.volume_masks import cover_shape, subtract_origin
from texturekit._io.formats.nifti import MAX_NIFTI_SIZE, write_nifti
from texturekit._io.grid import Grid
from texturekit._runtime.clusters import get_worker_count
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.progress import open_progress_display, track_progress
from texturekit._runtime.typing import Array, Box, Floats


def write_volume_map(
    plan: MapPlan, options: MapOptions, path: Path, on_tile: Callable[[Box, Array], None]
) -> tuple[int, ...]:
    """Compute and write the map, and return its shape. `options.crop` keeps the mask's cells."""
    box = plan.active_cells if options.crop else cover_shape(plan.shape[:3])
    shape = *(axis.stop - axis.start for axis in box), plan.shape[3]
    if max(shape) > MAX_NIFTI_SIZE:
        raise ValueError(
            f"the map has shape {shape}, but NIfTI's limit is {MAX_NIFTI_SIZE:,} an axis"
        )
    remedy = "use --mask with --crop, a larger --step, or fewer features"
    check_memory_available(4 * math.prod(shape), f"a map of shape {shape}", remedy)
    bands = np.full((shape[3], *shape[:3]), np.nan, np.float32)
    tile_shape = plan.choose_tile_shape(get_worker_count(options.n_jobs), None)
    with (
        open_progress_display(True) as display,
        track_progress(display, "Mapping", plan.active_count) as advance,
    ):
        for tile, cells in iter_tiles(plan, tile_shape, options.n_jobs):
            target = subtract_origin(tile, [axis.start for axis in box])
            bands[:, *target] = np.moveaxis(cells, 3, 0)
            on_tile(tile, cells)
            advance(math.prod(cells.shape[:3]))
    record = {"features": plan.band_names, **list_map_settings(plan, options)}
    with (
        write_atomically(path.with_name(f"{path.name}.json"), options.overwrite) as sidecar_path,
        write_atomically(path, options.overwrite) as temporary_path,
        temporary_path.open("wb") as file,
        _compress_output(file, path) as stream,
    ):
        write_nifti(stream, bands, plan.raster.grid or Grid(), _compute_cell_transform(plan, box))
        sidecar_path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return shape


def _compress_output(file: IO[bytes], path: Path) -> contextlib.AbstractContextManager[Any]:
    if path.suffix.lower() != ".gz":
        return contextlib.nullcontext(file)
    return gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)


def _compute_cell_transform(plan: MapPlan, box: Box) -> Floats:
    """Return the affine matrix from the index of a cell in `box` to the voxel at its centre."""
    axes = plan.settings.grid
    transform = np.diag([*(axis.step for axis in axes), 1.0])
    transform[:3, 3] = [
        axis.origin + (cells.start + 0.5) * axis.step - 0.5
        for axis, cells in zip(axes, box, strict=True)
    ]
    return transform
