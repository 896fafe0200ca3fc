"""A frozen backbone's activations, computed once per image for all epochs, splits and heads."""

import hashlib
import math
import threading
import weakref
from collections import OrderedDict

import torch
from torch import Tensor

from texturekit._networks import Backbone, select_fast_dtype, use_default_precision
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array

_MAX_CACHE_BYTES = 2**30
_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 2**17, 2**21

# The keys contain a hash of the pixels, since scikit-learn passes a new copy to each fit.
_caches: weakref.WeakKeyDictionary[Backbone, OrderedDict[tuple[str, int, bytes], Tensor]]
_caches = weakref.WeakKeyDictionary()
_cache_lock = threading.Lock()


def compute_activations(backbone: Backbone, layer: str, squares: Array) -> Tensor:
    """Return `(n, channels, h, w)` on the CPU. Each backbone has an LRU cache of 1 GiB."""
    keys = [(layer, len(square), hashlib.sha256(square.data).digest()) for square in squares]
    batch_pixels = _CPU_BATCH_PIXELS if backbone.device.type == "cpu" else _GPU_BATCH_PIXELS
    with _cache_lock:
        cache = _caches.setdefault(backbone, OrderedDict())
        missing = list({key: i for i, key in enumerate(keys) if key not in cache}.values())
        for batch in split_range(len(missing), math.ceil(batch_pixels / squares.shape[-1] ** 2)):
            activations = _run_backbone(backbone, layer, squares[missing[batch]])
            for index, activation in zip(missing[batch], activations, strict=True):
                cache[keys[index]] = activation.clone()
        stack = torch.stack([cache[key] for key in keys])
        for key in keys:
            cache.move_to_end(key)
        excess_bytes = sum(each.nbytes for each in cache.values()) - _MAX_CACHE_BYTES
        while excess_bytes > 0:
            excess_bytes -= cache.popitem(last=False)[1].nbytes
    return stack


@torch.no_grad()
@use_default_precision()
def _run_backbone(backbone: Backbone, layer: str, squares: Array) -> Tensor:
    inputs = backbone.normalize_images(torch.from_numpy(squares).to(backbone.device).float() / 255)
    is_half = select_fast_dtype(backbone.device) == torch.bfloat16
    with torch.autocast(backbone.device.type, torch.bfloat16, enabled=is_half):
        return backbone.compute_activations(inputs, [layer])[0].cpu()
