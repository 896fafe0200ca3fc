"""Streaming a map into a TIFF file, with one value range for the whole raster."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from texturekit._extraction.map_plan import MapPlan, plan_map
from texturekit._extraction.maps import iter_tiles
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._extraction.range_fitting import find_unranged_channels, fit_value_range
from texturekit._image.rasters import Raster
from texturekit._image.value_range import UNIT_RANGE, RangePolicy
from texturekit._io.map_writer import MapLayout, check_map_size, choose_block_shape, write_map
from texturekit._runtime.clusters import get_worker_count
from texturekit._runtime.progress import open_progress_display, track_progress
from texturekit._runtime.threads import get_thread_count
from texturekit._runtime.typing import Array, Box, ValueRange


class MapOptions(NamedTuple):
    """The settings of a map file. `specs` are the descriptors as the user wrote them."""

    specs: list[str]
    window: tuple[int, ...]
    step: tuple[int, ...]
    padding: str
    value_range: ValueRange | None
    n_jobs: int
    overwrite: bool
    boundary: str = "window"
    crop: bool = False


def plan_map_file(
    descriptor: DescriptorProtocol, raster: Raster, options: MapOptions, path: Path
) -> MapPlan:
    """Validate the arguments, and then fit the value range if one is needed."""
    # A placeholder range, so that other errors do not wait for the pass that fits one.
    policy = RangePolicy(explicit_range=UNIT_RANGE)
    arguments = options.window, options.step, options.padding, options.boundary
    plan = plan_map(descriptor, policy, raster, *arguments)
    if not raster.grid:
        check_map_size(plan.shape, path)
    policy = RangePolicy()
    if channels := find_unranged_channels(descriptor):
        policy = RangePolicy(options.value_range)
        if options.value_range is None and raster.dtype != "uint8":
            policy = RangePolicy(
                None, fit_value_range(raster.list_tiles(), channels, options.n_jobs)
            )
    policy, pooling = policy.override_with(descriptor), plan.settings.pooling
    pooling = pooling and dataclasses.replace(pooling, range_policy=policy)
    plan.settings = plan.settings._replace(range_policy=policy, pooling=pooling)
    return plan


def get_map_range(plan: MapPlan) -> ValueRange | None:
    """Return the explicit or fitted range, if there is one."""
    return plan.settings.range_policy.explicit_range or plan.settings.range_policy.fitted_range


def list_map_settings(plan: MapPlan, options: MapOptions) -> dict[str, str]:
    """Return the settings that a map file records."""
    value_range, grid = get_map_range(plan), plan.settings.grid
    return {
        "descriptors": " ".join(options.specs),
        "window": ",".join(str(axis.window) for axis in grid),
        "step": ",".join(str(axis.step) for axis in grid),
        "padding": options.padding,
        "boundary": options.boundary,
    } | ({"value_range": "{!r},{!r}".format(*value_range)} if value_range else {})


def write_map_file(
    plan: MapPlan, options: MapOptions, path: Path, on_tile: Callable[[Box, Array], None]
) -> tuple[int, ...]:
    """Compute and write the map of an image, and return its shape."""
    _, _, (rows, columns), _, pooling = plan.settings
    height, width = choose_block_shape(plan.shape, plan.get_max_tile_cells())
    if pooling:
        height, width = (
            min(size, n + -n % 16)
            for size, n in zip(plan.round_to_blocks((16, 16)), plan.shape, strict=False)
        )
    layout = MapLayout(
        plan.shape, (height, width), (rows.step, columns.step), (rows.origin, columns.origin)
    )
    # One row of blocks high, so that tiles finish in the file's order.
    max_cells = plan.get_max_tile_cells(get_worker_count(options.n_jobs))
    tile_shape = height, width * max(1, max_cells // (height * width))

    def iter_cells(advance: Callable[[int], object]) -> Iterator[Array]:
        for tile, cells in iter_tiles(plan, tile_shape, options.n_jobs):
            on_tile(tile, cells)
            advance(math.prod(cells.shape[:2]))
            yield cells

    names = plan.band_names
    source = getattr(plan.raster.image, "dataset", None)
    with (
        open_progress_display(True) as display,
        track_progress(display, "Mapping", math.prod(plan.shape[:2])) as advance,
    ):
        write_map(
            path,
            layout,
            iter_cells(advance),
            names,
            list_map_settings(plan, options),
            source,
            options.overwrite,
            get_thread_count(options.n_jobs),
        )
    return plan.shape
