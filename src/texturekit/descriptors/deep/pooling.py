"""Running patches through a network, and pooling its layers over whole images."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn import functional

from texturekit._image.grey import GreyImage
from texturekit._networks import (
    Backbone,
    Layer,
    find_timm_stages,
    select_fast_dtype,
    use_default_precision,
)
from texturekit._runtime.threads import run_in_threads
from texturekit._runtime.typing import Floats
from texturekit.descriptors.deep import patches
from texturekit.descriptors.deep.patches import ImagePatch, PatchSizes
from texturekit.descriptors.deep.vortex import pool_vortex

# Coarser layers respond to objects, and added nothing on textures.
_MAX_DEFAULT_STRIDE = 16
_MAX_PATCH_SIZE = 512
MIN_NORM = 1e-12
# A CPU is fastest while a batch's activations fit in its cache; a GPU needs large batches.
_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 2**16, 2**21

_patch_size_cache = weakref.WeakKeyDictionary[Backbone, dict[tuple[Layer, ...], PatchSizes]]()
_get_thread_pools = functools.cache(lambda: ThreadpoolController().select(user_api="openmp"))


class Pooler:
    """The validated parameters of one `Deep`. Empty `layers` selects the default ones."""

    def __init__(
        self,
        backbone: Backbone,
        layers: Sequence[str],
        poolings: Sequence[str],
        negative: bool,
        half: bool,
        use_timm_stages: bool,
        is_color: bool,
    ) -> None:
        self.is_color = is_color
        self.backbone, self.poolings, self.negative = backbone, poolings, negative
        self.is_half = half and select_fast_dtype(backbone.device) == torch.bfloat16
        with _use_single_thread():
            layers = layers or _select_default_layers(backbone, use_timm_stages)
            self.layers = tuple(map(backbone.get_layer, layers))
            for layer in self.layers:
                if layer.stride >= backbone.size:
                    raise ValueError(f"layers must be maps to pool, but {layer.name} is a vector")
            cache = _patch_size_cache.setdefault(backbone, {})
            if self.layers not in cache:
                cache[self.layers] = _find_patch_sizes(backbone, self.layers)
        self.patch_sizes = cache[self.layers]

    def group_layers(self, pooling: str) -> list[list[Layer]]:
        """Return the layers that are pooled together: for `vortex`, those of one channel count."""
        groups: dict[int, list[Layer]] = {}
        for index, layer in enumerate(self.layers):
            groups.setdefault(layer.channels if pooling == "vortex" else index, []).append(layer)
        return list(groups.values())

    def describe_images(self, images: Sequence[GreyImage]) -> Floats:
        """Return one row per image: for each pooling and each view, the channels of each layer."""
        is_cpu = self.backbone.device.type == "cpu"
        batch_pixels = _CPU_BATCH_PIXELS if is_cpu else _GPU_BATCH_PIXELS
        batches = patches.make_batches(images, self.patch_sizes, batch_pixels)
        results = list(run_in_threads(self._pool_batch, batches, images[0].n_jobs if is_cpu else 1))

        processed = [patch for batch in batches for patch in batch]
        order = np.argsort([patch.image_index for patch in processed], kind="stable")
        starts = np.flatnonzero(np.diff([processed[i].image_index for i in order], prepend=-1))
        counts = np.array([[processed[i].valid_count] for i in order], np.float64)
        pooled = {key: np.vstack([each[key] for each in results])[order] for key in results[0]}

        def average_patches(rows: Floats) -> Floats:
            return np.add.reduceat(counts * rows, starts) / np.add.reduceat(counts, starts)

        def merge_patches(pooling: str) -> Floats:
            if pooling == "max":
                return np.maximum.reduceat(pooled["max"], starts)
            if pooling == "std":
                patch_counts = np.diff(starts, append=len(processed))
                means = np.repeat(average_patches(pooled["mean"]), patch_counts, axis=0)
                return np.sqrt(average_patches(pooled["variance"] + (pooled["mean"] - means) ** 2))
            return average_patches(pooled[pooling])

        return np.hstack([merge_patches(pooling) for pooling in self.poolings])

    def run_network[Result](
        self, batch: Sequence[ImagePatch], consume: Callable[[list[Tensor], Tensor | None], Result]
    ) -> Result:
        """Call `consume` on the layers and the masks of the patches, then of their negatives."""
        backbone, masks = self.backbone, patches.stack_masks(batch)
        with _use_single_thread(), use_default_precision(), torch.inference_mode():
            images = torch.from_numpy(patches.stack_pixels(batch, self.is_color)).to(
                backbone.device
            )
            images = images / 255 if batch[0].is_uint8 else images
            mask = None if masks is None else torch.from_numpy(masks).to(images.device).float()
            if self.negative:
                images = torch.cat([images, 1 - images.flip(2, 3)])
                mask = None if mask is None else torch.cat([mask, mask.flip(1, 2)])
            inputs = backbone.normalize_images(images).contiguous()
            with torch.autocast(backbone.device.type, torch.bfloat16, enabled=self.is_half):
                maps = backbone.compute_activations(inputs, [layer.name for layer in self.layers])
            return consume(maps, mask)

    def _pool_batch(self, batch: Sequence[ImagePatch]) -> dict[str, Floats]:
        def pool_layers(maps: list[Tensor], mask: Tensor | None) -> dict[str, Floats]:
            cells = {
                layer: _flatten_cells(each, mask)
                for layer, each in zip(self.layers, maps, strict=True)
            }
            pooled = [_pool_layer(*each, self.poolings) for each in cells.values()]
            rows = {key: torch.hstack([result[key] for result in pooled]) for key in pooled[0]}
            if "vortex" in self.poolings:
                groups = self.group_layers("vortex")
                rows["vortex"] = torch.hstack(
                    [pool_vortex([cells[layer] for layer in group]) for group in groups]
                )
            return {
                key: np.hstack(np.split(views.cpu().numpy(), 1 + self.negative), dtype=np.float64)
                for key, views in rows.items()
            }

        return self.run_network(batch, pool_layers)


def _flatten_cells(maps: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return `(n, cells, channels)`, and each cell's fraction of valid pixels, `(n, 1, cells)`."""
    cells = maps.float().flatten(2).mT
    if mask is None:
        return cells, cells.new_ones(len(cells), 1, cells.shape[1])
    return cells, functional.adaptive_avg_pool2d(mask[:, None], maps.shape[2:]).flatten(2)  # type: ignore[arg-type]


def _pool_layer(cells: Tensor, weights: Tensor, poolings: Sequence[str]) -> dict[str, Tensor]:
    """Reduce the cells to the `(n, channels)` statistics that `poolings` need."""
    weights = weights / weights.sum(dim=2, keepdim=True)
    pooled = {}
    if "unit" in poolings:
        norms = torch.linalg.vector_norm(cells, dim=2).clamp_min(MIN_NORM)
        pooled["unit"] = (weights / norms[:, None]) @ cells
    if "mean" in poolings or "std" in poolings:
        pooled["mean"] = weights @ cells
    if "std" in poolings:
        pooled["variance"] = weights @ (cells - pooled["mean"]).square_()
    if "max" in poolings:
        pooled["max"] = cells.masked_fill(weights.mT == 0, -math.inf).amax(dim=1, keepdim=True)
    return {key: each[:, 0] for key, each in pooled.items()}


def _select_default_layers(backbone: Backbone, use_timm_stages: bool) -> list[str]:
    """Return the end of each stage down to a stride of 16, or of all if none is that fine."""
    strides = {name: backbone.get_layer(name).stride for name in backbone.stages}
    if not (strides := (use_timm_stages and find_timm_stages(backbone)) or strides):
        raise ValueError(f"{backbone.name} has no layer with a spatial output to pool")
    return [name for name in strides if strides[name] <= _MAX_DEFAULT_STRIDE] or list(strides)


def _find_patch_sizes(backbone: Backbone, layers: Sequence[Layer]) -> PatchSizes:
    if backbone.fixed_size:
        return PatchSizes(backbone.size, backbone.size, 1)
    step = max(layer.stride for layer in layers)
    maximum = max(step, _MAX_PATCH_SIZE // step * step)
    # Convolutions without padding need more than one stride.
    for minimum in range(step, backbone.size, step):
        with contextlib.suppress(RuntimeError, ValueError, AssertionError), torch.inference_mode():
            probe = torch.zeros(1, 3, minimum, minimum, device=backbone.device)
            backbone.compute_activations(probe, [layer.name for layer in layers])
            return PatchSizes(minimum, maximum, step)
    return PatchSizes(backbone.size, backbone.size, 1)


@contextlib.contextmanager
def _use_single_thread() -> Iterator[None]:
    """Prevent nested thread pools. Unlike `torch.set_num_threads`, the limit is per thread."""
    torch.get_num_threads()  # A thread's first call into torch would undo the limit.
    with _get_thread_pools().limit(limits=1):
        yield
