"""An empirical test of whether a network with circular padding is shift-equivariant."""

from typing import Any, override

from texturekit._networks import Backbone, use_default_precision
from texturekit._runtime.extras import require_extra
from texturekit.synthesis.circular_padding import CIRCULAR_FUNCTIONS

with require_extra("torch"):
    import torch

# Relative to a map's maximum. A GPU multiplies float32 to about three digits.
_RELATIVE_TOLERANCE = 5e-3


def is_shift_equivariant(backbone: Backbone, layer: str, size: int, stride: int) -> bool:
    """Whether rolling the input by a multiple of `stride` rolls the layer's maps with it."""
    size = max(size, 2 * stride)
    shift = size // stride // 2 * stride
    # A boundary effect hides the ramp's discontinuity at the border, but not once it is rolled.
    ramp = torch.linspace(-1, 1, size)
    noise = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    image = (noise + ramp + ramp[:, None]).to(backbone.device)
    # Global pooling would dilute a boundary effect, so the last spatial map is compared too.
    names = list(backbone.layers)
    names = names[: names.index(layer) + 1]
    spatial_layers = [name for name in names if backbone.layers[name].stride < backbone.size]
    layers = [*spatial_layers[-1:], layer]
    try:
        with torch.no_grad(), use_default_precision(), _CircularPaddingMode():
            original = backbone.compute_activations(image, layers)
            shifted = backbone.compute_activations(image.roll((shift, shift), (2, 3)), layers)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError, AssertionError, ValueError:  # The network has a fixed input size.
        return False
    for before, after in zip(original, shifted, strict=True):
        expected = before.roll([shift * length // size for length in before.shape[2:]], (2, 3))
        if (after - expected).abs().max() > _RELATIVE_TOLERANCE * before.abs().max():
            return False
    return True


class _CircularPaddingMode(torch.overrides.TorchFunctionMode):
    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return CIRCULAR_FUNCTIONS.get(getattr(func, "__name__", ""), func)(*args, **kwargs or {})
