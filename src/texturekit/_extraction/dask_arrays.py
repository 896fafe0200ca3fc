"""Lazy feature tables and maps of Dask arrays.

Chunks are independent, so each emits its own warnings when it is computed. Their texts are equal,
and Python shows a repeated warning once.
"""

import copy
import functools
import math
import operator
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from texturekit._extraction.components import build_components
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, extract_features
from texturekit._extraction.image_pooling import ImagePooling, Scan
from texturekit._extraction.map_plan import MapPlan, TileSettings, halve_shape
from texturekit._extraction.protocol import DescriptorProtocol
from texturekit._extraction.windows import compute_tile
from texturekit._image.rasters import Raster
from texturekit._image.value_range import RangePolicy
from texturekit._image.volume_masks import cover_shape
from texturekit._io.decoded import DecodedImage, FileMetadata
from texturekit._runtime.clusters import use_cluster
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Box, Floats

# With this many tiles, a chunk of a map stays under Dask's default of 128 MiB.
_MAX_TILES_PER_CHUNK = 8

type _Overlaps = list[tuple[int, slice]]


def build_lazy_rows(descriptor: DescriptorProtocol, stack: Any) -> Any:
    """Return the features of a stack of images, one chunk of rows for each chunk of images."""
    for component in build_components(descriptor, RangePolicy()):
        component.check_size(stack.shape[1:], "each image")
        component.check_input(stack.shape[1:], stack.dtype, "each image")
    image_axes = range(1, stack.ndim)
    if any(stack.numblocks[axis] > 1 for axis in image_axes):
        stack = stack.rechunk({0: "auto", **dict.fromkeys(image_axes, -1)})
    return stack.map_blocks(
        functools.partial(_compute_row_chunk, copy.deepcopy(descriptor)),
        name=f"texturekit-{uuid.uuid4().hex}",
        drop_axis=list(image_axes[1:]),
        chunks=(stack.chunks[0], (descriptor.n_features,)),
        meta=np.empty((0, 0)),
    )


def build_lazy_map(plan: MapPlan) -> Any:
    """Return a map whose chunks follow the image's. Each depends only on the pixels it needs."""
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    name, image, mask = f"texturekit-map-{uuid.uuid4().hex}", plan.raster.image, plan.raster.mask
    arrays, count = [image], plan.raster.axis_count
    if mask is not None:
        arrays.append(
            da.asanyarray(mask).rechunk(image.chunks[:count] + (-1,) * (mask.ndim - count))
        )
    arrays = [array.rechunk({count: -1}) if array.ndim > count else array for array in arrays]
    edges = [np.cumsum((0, *sizes)) for sizes in image.chunks[:count]]
    settings = copy.deepcopy(plan.settings)  # The parameters may change before it is computed.
    chunk_shape = _choose_chunk_shape(plan)
    graph: dict[Any, Any] = {}
    names = [array.name for array in arrays]

    def add_patches(index: int, overlaps: list[_Overlaps], *chosen: tuple[int, slice]) -> Any:
        """Separate tasks, so that only the overlap is transferred between workers."""
        if overlaps:
            return [add_patches(index, overlaps[1:], *chosen, each) for each in overlaps[0]]
        key, (indices, box) = (f"patch-{name}", len(graph)), zip(*chosen, strict=True)
        graph[key] = operator.getitem, (names[index], *indices, 0)[: arrays[index].ndim + 1], box
        return key

    def add_box(box: Box) -> list[Any]:
        overlaps = list(map(list, map(_iter_overlaps, edges, box, strict=True)))
        return [add_patches(index, overlaps) for index in range(len(arrays))]

    scanned: list[Any] = []  # The key of the latest pass, if there is one.
    pooling: Any = settings.pooling
    key: Any
    for number, scan in enumerate(pooling.list_scans() if pooling else ()):
        keys = [(f"scan{number}-{name}", index) for index in range(len(scan.boxes))]
        for key, (core, box) in zip(keys, scan.boxes, strict=True):
            run_scan = functools.partial(_scan_chunk, pooling, scan, core, box)
            graph[key] = run_scan, scanned, *add_box(box)
        key = f"merge{number}-{name}", 0
        graph[key] = functools.partial(_merge_scans, pooling, scan), scanned, keys
        # Each pass computes the chunks again, or all would stay in memory until the last pass.
        scanned, names = [key], [_recompute_after(array, key, graph) for array in arrays]
    volume_metadata, active = plan.raster.grid and plan.raster.metadata, plan.active_cells
    for tile in plan.list_tiles(chunk_shape, cover_shape(plan.shape[:-1])):
        key = name, *(a.start // size for a, size in zip(tile, chunk_shape, strict=True)), 0
        if any(a.stop <= b.start or b.stop <= a.start for a, b in zip(tile, active, strict=True)):
            shape = *(axis.stop - axis.start for axis in tile), plan.shape[-1]
            graph[key] = (functools.partial(np.full, shape, np.nan, np.float32),)
            continue
        compute = functools.partial(_compute_map_chunk, settings, tile, volume_metadata)
        graph[key] = compute, scanned, *add_box(plan.get_pixel_box(tile))
    chunks = [
        tuple(each.stop - each.start for each in split_range(length, size))
        for length, size in zip(plan.shape, (*chunk_shape, plan.shape[-1]), strict=True)
    ]
    layers = HighLevelGraph.from_collections(name, graph, arrays)
    return da.Array(layers, name, tuple(chunks), meta=np.empty((0,) * len(chunks), np.float32))


def _recompute_after(array: Any, dependency: Any, graph: dict[Any, Any]) -> str:
    """Add a copy of `array` whose tasks wait for the key `dependency`, and return its name.

    Stored chunks are not copied. `dask.graph_manipulation.bind` breaks a rechunked array.
    """
    from dask.array import optimize
    from dask.task_spec import Alias, Task, TaskRef

    chunk_keys = [(array.name, *index) for index in np.ndindex(array.numblocks)]
    # This also converts legacy tuples to tasks. Any that remain are shared, and not copied.
    name, nodes = f"recompute-{uuid.uuid4().hex}", optimize(array.dask, chunk_keys)
    tasks = [key for key, node in nodes.items() if isinstance(node, (Task, Alias))]
    keys: dict[Any, Any] = {key: (f"task-{name}", index) for index, key in enumerate(tasks)}
    for key, new_key in keys.items():
        graph[new_key] = Task(new_key, _get_first, nodes[key].substitute(keys), TaskRef(dependency))
    for key in chunk_keys:
        graph[name, *key[1:]] = Alias((name, *key[1:]), keys.get(key, key))
    return name


def _get_first(value: Any, _: object) -> Any:
    return value


def _scan_chunk(
    initial: ImagePooling,
    scan: Scan,
    core: Box,
    box: Box,
    scanned: list[ImagePooling],
    image: Any,
    mask: Any = None,
) -> Any:
    item = _join_patches(image), _join_patches(mask)
    return scan.scan_tile(scanned[0] if scanned else initial, (item, core, box))


def _merge_scans(
    initial: ImagePooling, scan: Scan, scanned: list[ImagePooling], results: list[Any]
) -> ImagePooling:
    return scan.merge_scans(scanned[0] if scanned else initial, results)


def _choose_chunk_shape(plan: MapPlan) -> tuple[int, ...]:
    shape = [
        min(axis.cell_count, math.ceil(size / axis.step))
        for axis, size in zip(plan.settings.grid, plan.raster.image.chunksize, strict=False)
    ]
    return plan.round_to_blocks(
        halve_shape(shape, _MAX_TILES_PER_CHUNK * plan.get_max_tile_cells())
    )


def _iter_overlaps(edges: Array, pixels: slice) -> Iterator[tuple[int, slice]]:
    """Yield the chunks along one axis that overlap `pixels`, each with the overlapping slice."""
    first, last = np.searchsorted(edges, (pixels.start, pixels.stop - 1), "right").tolist()
    for chunk in range(first - 1, last):
        start = int(edges[chunk])
        yield chunk, slice(max(pixels.start - start, 0), pixels.stop - start)


def _join_patches(patches: Any, axis: int = 0) -> Array:
    """Concatenate lists of arrays, which are nested once for each axis."""
    if not isinstance(patches, list):
        return patches
    parts = [_join_patches(each, axis + 1) for each in patches]
    concatenate: Any = np.ma.concatenate if any(map(np.ma.isMA, parts)) else np.concatenate
    return concatenate(parts, axis)


def _compute_map_chunk(
    settings: TileSettings,
    tile: Box,
    volume_metadata: FileMetadata | None,
    scanned: list[ImagePooling],
    image: list[Any],
    mask: list[Any] | None = None,
) -> Array:
    settings = settings._replace(pooling=scanned[0]) if scanned else settings
    item: Any = _join_patches(image), _join_patches(mask)
    if volume_metadata:
        raster = Raster((DecodedImage(item[0], volume_metadata), item[1]), "the volume")
        item = raster.get_tile(cover_shape(raster.shape[:3]))
    result = compute_tile(settings, (item, tile, None))
    _emit_chunk_warnings(result.is_clipped, result.empty_count > 0, "windows")
    return result.cells


def _compute_row_chunk(descriptor: DescriptorProtocol, images: Array) -> Floats:
    if not len(images):
        return np.empty((0, descriptor.n_features))
    context = ExtractionContext(n_jobs=None)
    with use_cluster(None):
        extractor = RowExtractor.from_components(descriptor)
        (rows,) = extract_features([extractor], list(images), context).features
    diagnostics = context.diagnostics
    _emit_chunk_warnings(bool(diagnostics.clipped), bool(diagnostics.empty), "images")
    return rows


def _emit_chunk_warnings(is_clipped: bool, is_empty: bool, unit: str) -> None:
    names = [f"some {unit} of the Dask array"]
    Diagnostics(names * is_clipped, names * is_empty).emit_warnings()
