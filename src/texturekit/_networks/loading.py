"""Loading a timm model or a module as a private, frozen network."""

import copy
import difflib
import functools
import zlib
from typing import Any, override

import torch
from torch import nn

from texturekit._runtime.errors import format_name_list
from texturekit._runtime.extras import require_extra

type Model = str | nn.Module


def make_frozen_copy(model: Model) -> nn.Module:
    """Copy a network in evaluation mode. The weights' memory is shared, so never write to it."""
    if isinstance(model, str):
        model = _load_pretrained(model)
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model must be a timm name or a torch.nn.Module, got {type(model).__name__}"
        )
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript model hides its layers: pass the module it was made from")
    weights = {
        # A tensor that was made in inference mode cannot propagate gradients.
        id(p): nn.Parameter(p.clone() if p.is_inference() else p.detach(), requires_grad=False)
        for p in model.parameters()
    }
    with _DetachingMode():
        return copy.deepcopy(model, weights).eval()


def load_resizable_model(name: str) -> nn.Module:
    """Load a timm vision transformer that takes any multiple of its patch size."""
    model: Any = _load_pretrained(name, dynamic_img_size=True)
    model.pretrained_cfg |= {"fixed_input_size": False, "input_size": (3, 224, 224)}
    return model


def compute_checksum(module: nn.Module) -> int:
    """Return the CRC-32 of a module's parameters and buffers."""
    total = 0
    for tensor in (*module.parameters(), *module.buffers()):
        values = tensor.detach().cpu().flatten().contiguous()
        total = zlib.crc32(values.view(torch.uint8).numpy().data, total)
    return total


class _DetachingMode(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` copy a module's non-leaf tensors, such as pruned weights or saved outputs."""

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def format_suggestions(name: str, choices: list[str], max_count: int = 8) -> str:
    """List the choices that are most similar to a mistyped name."""
    containing = [choice for choice in choices if name.lower() in choice.lower()]
    matches = containing or difflib.get_close_matches(name, choices, max_count, 0)
    return format_name_list(matches, max_count)


@functools.lru_cache(maxsize=2)
def _load_pretrained(name: str, **options: Any) -> nn.Module:
    with require_extra("torch"):
        import timm

    if ":" not in name:  # timm also takes "hf-hub:owner/model" and "local-dir:path".
        known = timm.list_pretrained()
        if name not in known and name not in {tagged.partition(".")[0] for tagged in known}:
            raise ValueError(
                f"unknown model {name!r}: similar names are {format_suggestions(name, known)}; "
                f"timm.list_pretrained() gives all {len(known)}"
            )
    try:
        with torch.inference_mode(False):  # A later caller may need gradients.
            return timm.create_model(name, pretrained=True, **options)
    except OSError as error:
        cause = str(error).strip().partition("\n")[0]
        raise OSError(f"cannot load the weights of {name}: {cause}") from error
