"""One loaded copy of each network, shared by all calls, clones and threads."""

import functools
import threading
import weakref
from collections.abc import Hashable

import torch
from torch import nn

from texturekit._networks import (
    Backbone,
    Model,
    choose_device,
    compute_checksum,
    load_resizable_model,
)
from texturekit._runtime.typing import Device

_module_cache = weakref.WeakKeyDictionary[nn.Module, tuple[Hashable, Backbone]]()
_cache_lock = threading.Lock()


def get_shared_backbone(model: Model, device: Device, is_resizable: bool = False) -> Backbone:
    """Return the cached backbone of a name or a module. A modified module is copied again."""
    device = choose_device(device)
    with _cache_lock:
        if isinstance(model, str):
            return _load_named_backbone(model, device, is_resizable)
        if not isinstance(model, nn.Module):
            return Backbone(model, device)  # This raises the TypeError.
        cache_key = device, _compute_fingerprint(model)
        if model not in _module_cache or _module_cache[model][0] != cache_key:
            _module_cache[model] = cache_key, Backbone(model, device)
        return _module_cache[model][1]


@functools.lru_cache(maxsize=4)
def _load_named_backbone(name: str, device: torch.device, is_resizable: bool) -> Backbone:
    backbone = Backbone(load_resizable_model(name) if is_resizable else name, device)
    backbone.name = name
    # This layout is faster. A user's module keeps its own, since it would break `Tensor.view`.
    backbone.module.to(memory_format=torch.channels_last)
    return backbone


def _compute_fingerprint(module: nn.Module) -> Hashable:
    """Differs after a layer, one of its printed settings, or a value in a tensor has changed."""
    # torch's version counter misses writes through `.data` or NumPy, so the values are hashed.
    return *((id(each), each.extra_repr()) for each in module.modules()), compute_checksum(module)
