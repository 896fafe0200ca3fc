"""Computing a map tile by tile, on threads or a cluster."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texturekit._extraction.map_plan import MapPlan, TileSettings
from texturekit._extraction.windows import compute_tile
from texturekit._image.loader import is_dask_array
from texturekit._image.rasters import release_pages
from texturekit._runtime.clusters import distribute_tasks, get_worker_count, is_on_cluster
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Box


def compute_map(plan: MapPlan, out: Any, n_jobs: int | None) -> Any:
    """Fill and return `out`, or a new array if it is None."""
    if out is None:
        check_memory_available(
            4 * math.prod(plan.shape),
            f"a map of shape {plan.shape}",
            "use a larger step, pass a memory map or a Zarr array as out, or pass the image as a "
            "Dask array",
        )
        out = np.empty(plan.shape, np.float32)
    else:
        _check_output_array(out, plan)
    if plan.active_count < math.prod(plan.shape[:-1]):
        out[...] = np.nan
    chunk = getattr(out, "shards", None) or getattr(out, "chunks", None)
    for _ in iter_tiles(plan, plan.choose_tile_shape(get_worker_count(n_jobs), chunk), n_jobs, out):
        pass
    return out


def iter_tiles(
    plan: MapPlan, tile_shape: tuple[int, ...], n_jobs: int | None, out: Any = None
) -> Iterator[tuple[Box, Array]]:
    """Yield the active tiles in order, each stored in `out` if given, then emit the warnings."""
    is_in_place = isinstance(out, np.ndarray) and out.dtype == np.float32
    is_in_place = is_in_place and not is_on_cluster() and not np.ma.isMA(out)
    tiles, name = plan.list_tiles(tile_shape, plan.active_cells), plan.raster.name
    tasks = [
        (plan.raster.get_tile(plan.get_pixel_box(tile)), tile, out[tile] if is_in_place else None)
        for tile in tiles
    ]
    settings = _run_scans(plan, n_jobs)
    results = distribute_tasks(functools.partial(compute_tile, settings), tasks, n_jobs)
    diagnostics, cell_count = Diagnostics(), math.prod(plan.shape[:-1])
    empty_count = cell_count - plan.active_count
    for tile, result in zip(tiles, results, strict=True):
        if out is not None and not is_in_place:
            out[tile] = result.cells  # One thread writes, because tiles may overlap a chunk.
        release_pages(out)
        empty_count += result.empty_count
        diagnostics.clipped += [name] * result.is_clipped
        yield tile, result.cells
    if empty_count:
        diagnostics.empty.append(f"{empty_count:,} of the {cell_count:,} windows of {name}")
    diagnostics.emit_warnings()


def _run_scans(plan: MapPlan, n_jobs: int | None) -> TileSettings:
    """Return the settings with the whole image's statistics, if the pooling needs any."""
    if (pooling := plan.settings.pooling) is None:
        return plan.settings
    for scan in pooling.list_scans():
        tasks = [(plan.raster.get_tile(box), core, box) for core, box in scan.boxes]
        results = distribute_tasks(functools.partial(scan.scan_tile, pooling), tasks, n_jobs)
        pooling = scan.merge_scans(pooling, list(results))
    return plan.settings._replace(pooling=pooling)


def _check_output_array(out: Any, plan: MapPlan) -> None:
    is_array = all(hasattr(out, name) for name in ("shape", "dtype", "__setitem__"))
    if is_dask_array(out) or not is_array:
        kind = "a Dask array" if is_dask_array(out) else type(out).__name__
        raise TypeError(f"out must be an array, a memory map or a Zarr array, got {kind}")
    if tuple(out.shape) != plan.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the map has {plan.shape}")
    if getattr(out.dtype, "kind", None) != "f" or out.dtype.itemsize < 4:
        raise TypeError(f"out must hold float32 or float64, but its dtype is {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    if _is_aliased(out, plan.raster.image) or _is_aliased(out, plan.raster.mask):
        raise ValueError("out must not overlap the image or the mask")


def _is_aliased(out: Any, array: Any) -> bool:
    if isinstance(out, np.ndarray) and isinstance(array, np.ndarray):
        return np.may_share_memory(out, array)
    if hasattr(out, "store_path") and hasattr(array, "store_path"):  # A Zarr array opened twice.
        return str(out.store_path) == str(array.store_path)
    return out is array
