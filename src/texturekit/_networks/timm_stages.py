"""The stages that a timm model declares, as layers that a forward hook can read."""

import math
from typing import Any

from texturekit._networks.backbone import Backbone


def find_timm_stages(backbone: Backbone) -> dict[str, int]:
    """Return each stage's layer and nominal stride, from fine to coarse. Empty if not from timm."""
    info: Any = getattr(backbone.module, "feature_info", None) or []
    if stages := info.get_dicts() if hasattr(info, "get_dicts") else info:
        names = ((_find_layer(backbone, stage), stage["reduction"]) for stage in stages)
        return {name: stride for name, stride in names if name}
    if not hasattr(backbone.module, "pretrained_cfg"):
        return {}
    # Inside attention, the axes of a tensor are heads and tokens, not rows and columns.
    last_layers = {
        layer.stride: name
        for name, layer in backbone.layers.items()
        if layer.stride < backbone.size and "attn." not in name
    }
    return {name: stride for stride, name in sorted(last_layers.items())}


def _find_layer(backbone: Backbone, stage: dict[str, Any]) -> str | None:
    name = stage["module"]
    if hasattr(backbone.module, "incre_modules") and name.startswith("stage"):  # HRNet's branches.
        name = f"incre_modules.{int(name[-1]) - 1}"
    if name in backbone.layers:
        return name
    # The module is a list, returns a tuple or is misnamed: take the last layer of its shape.
    matches = [
        layer.name
        for layer in backbone.layers.values()
        if layer.channels == stage["num_chs"]
        and abs(math.log2(layer.stride / stage["reduction"])) < 0.5
    ]
    children = [each for each in matches if each.startswith(f"{name}.")]
    return (children or matches)[-1] if matches else None
