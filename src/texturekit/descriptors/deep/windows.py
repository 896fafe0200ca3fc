"""The layers of a network on one tile, pooled over windows."""

import dataclasses
from typing import Any, override

import numpy as np
import torch
from torch.nn import functional

from texturekit._extraction.window_pooler import WindowPooler, Windows
from texturekit._image.grey import GreyImage
from texturekit._kernels.accumulators import MAX, SUM, compute_mean_and_std
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.deep import patches
from texturekit.descriptors.deep.pooling import MIN_NORM, Pooler

_MAX_PATCH_SIZE = 1024  # More than a tile with its halo, unless the windows are large.
_CHANNELS_PER_PASS = 32  # Bounds the memory of the sums.

# A patch's `(channels, h, w)` activations, their weights, and its top-left pixel.
type _PatchLayer = tuple[Array, Array | None, tuple[int, int]]


class LayerPooler(WindowPooler):
    """Pools each layer's cells, weighted by their overlap with the window."""

    # A deep layer depends on far more pixels than the halo, but weakly.
    halo, tile_size, tile_values = 64, 512, 2**25

    def __init__(self, pooler: Pooler) -> None:
        self.pooler, self.patch_sizes = pooler, pooler.patch_sizes
        self.alignment = step = self.patch_sizes.step
        if self.patch_sizes.minimum < self.patch_sizes.maximum:
            maximum = max(step, _MAX_PATCH_SIZE // step * step)
            self.patch_sizes = dataclasses.replace(self.patch_sizes, maximum=maximum)

    @override
    def pool_tile(self, image: GreyImage, windows: Windows, statistics: Any, out: Array) -> None:
        pooler, batches = self.pooler, patches.make_batches([image], self.patch_sizes, 1)
        layers = zip(*(self._compute_layers(patch) for (patch,) in batches), strict=True)
        length, start = out.shape[2] // len(pooler.poolings), 0
        for layer in layers:
            channel_count, *shape = layer[0][0].shape
            stride = np.divide(batches[0][0].padded_shape, shape).tolist()
            if "unit" in pooler.poolings:
                norms = [np.linalg.norm(maps, axis=0).clip(MIN_NORM) for maps, _, _ in layer]
            for channels in split_range(channel_count, _CHANNELS_PER_PASS):
                chunk, table = [(maps[channels], *rest) for maps, *rest in layer], None
                for index, pooling in enumerate(pooler.poolings):
                    if pooling == "unit":
                        units = [(m / n, *rest) for (m, *rest), n in zip(chunk, norms, strict=True)]
                        features = _accumulate_layer(units, windows, stride)[..., SUM]
                    else:
                        table = (
                            _accumulate_layer(chunk, windows, stride) if table is None else table
                        )
                        features = _select_statistic(table, pooling)
                    first = index * length + start
                    out[..., first + channels.start : first + channels.stop] = features
            start += channel_count

    def _compute_layers(self, patch: patches.ImagePatch) -> list[_PatchLayer]:
        """Return the layers of each view, in feature order and in the patch's orientation."""

        def convert_layers(maps: list[torch.Tensor], mask: torch.Tensor | None) -> list[Any]:
            layers = []
            for view in range(1 + self.pooler.negative):
                for layer in maps:
                    weights = None
                    if mask is not None:
                        fractions = functional.adaptive_avg_pool2d(mask[:1], layer.shape[2:])  # type: ignore[arg-type]
                        weights = fractions[0].cpu().numpy()
                    values = layer[view].flip(1, 2) if view else layer[view]
                    layers.append(
                        (values.float().contiguous().cpu().numpy(), weights, patch.origin)
                    )
            return layers

        return self.pooler.run_network([patch], convert_layers)


def _accumulate_layer(layer: list[Any], windows: Windows, stride: list[float]) -> Floats:
    sums = windows.create_sums(len(layer[0][0]), stride=stride)
    for maps, weights, (top, left) in layer:
        sums.add_planes(maps, weights, top / stride[0], left / stride[1])
    return sums.compute_accumulators()


def _select_statistic(table: Floats, pooling: str) -> Floats:
    if pooling == "std":
        return compute_mean_and_std(table, np.zeros((1, table.shape[2])))[..., 1]
    return table[..., MAX if pooling == "max" else SUM]
