"""Pretrained networks: loading them, selecting layers and computing their activations."""

from texturekit._runtime.extras import require_extra

with require_extra("torch"):
    from texturekit._networks.backbone import Backbone, Layer
    from texturekit._networks.devices import choose_device, select_fast_dtype
    from texturekit._networks.loading import Model, compute_checksum, load_resizable_model
    from texturekit._networks.precision import use_default_precision
    from texturekit._networks.timm_stages import find_timm_stages

__all__ = [
    "Backbone",
    "Layer",
    "Model",
    "choose_device",
    "compute_checksum",
    "find_timm_stages",
    "load_resizable_model",
    "select_fast_dtype",
    "use_default_precision",
]
