"""One layer's activations for a batch of images, with a different channel for each image.

The network's calls to torch are intercepted, so any module works and none is modified.
"""

import itertools
from typing import Any, override

from texturekit._networks import Backbone, select_fast_dtype
from texturekit._runtime.extras import require_extra
from texturekit._runtime.memory import check_memory_available
from texturekit.synthesis.circular_padding import CIRCULAR_FUNCTIONS, as_pair
from texturekit.synthesis.equivariance import is_shift_equivariant
from texturekit.synthesis.recipes import Recipe

with require_extra("torch"):
    import torch
    from torch import Tensor

_STRIDE_POSITIONS = {"conv2d": 3, "max_pool2d": 2, "avg_pool2d": 2}
_RECTIFIERS = {"relu", "relu6", "hardtanh", "leaky_relu", "elu", "gelu", "silu", "hardswish"}
# Name prefixes of the autograd nodes that may lie between a layer and its final rectifier.
_PASS_THROUGH = ("Adaptive", "AvgPool", "MaxPool", "Mean", "Permute", "View", "Reshape", "_Circ")
# These depend on absolute position, whatever the padding.
_POSITION_DEPENDENT = {"scaled_dot_product_attention", "multi_head_attention_forward", "softmax"}
_INTERCEPTED = {*CIRCULAR_FUNCTIONS, *_RECTIFIERS, *_POSITION_DEPENDENT}


class LayerActivation:
    """A layer's maps as a differentiable function of the network's input.

    `stride` is that of the coarsest map up to the layer. `can_tile` is whether the recipe's size is
    a multiple of it, and no operation has a boundary effect.
    """

    def __init__(self, backbone: Backbone, layer: str, recipe: Recipe) -> None:
        self.backbone, self.layer, self.seamless = backbone, layer, recipe.seamless
        self.dtype = select_fast_dtype(backbone.device) if recipe.bfloat16 else torch.float32
        backbone.get_layer(layer)  # Its first use runs the network, which must not be traced below.
        self.weights: dict[Tensor, Tensor] = {}
        # Calls are identified by their index in the forward pass, which a trace finds.
        self.skipped_rectifier: int | None = None
        self.last_convolution: int | None = None
        size = recipe.size
        trace = _ForwardTrace(self, size)
        probe = torch.zeros(1, 3, size, size, device=backbone.device, requires_grad=True)
        try:
            node = self._run_forward(probe, trace).grad_fn
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, AssertionError) as error:
            raise ValueError(
                f"{backbone.name} cannot take {size} x {size} pixels as far as {layer}: {error}"
            ) from error
        if node is None:
            raise ValueError(f"no gradient leads from {layer} of {backbone.name} to the image")
        self.stride = max(trace.strides.values())
        self.last_convolution = trace.convolutions.get(node)
        while node and node not in trace.rectifiers and node.name().startswith(_PASS_THROUGH):
            node = node.next_functions[0][0]
        if recipe.before_relu:
            self.skipped_rectifier = trace.rectifiers.get(node)
        may_tile = recipe.seamless and trace.can_tile
        self.can_tile = may_tile and is_shift_equivariant(backbone, layer, size, self.stride)

    def __call__(self, inputs: Tensor, channels: Tensor) -> Tensor:
        """Return ``(n, h, w)``: the map of ``channels[i]`` for ``inputs[i]``."""
        maps = self._run_forward(inputs, _ForwardOverride(self, channels))
        if self.last_convolution is not None:
            return maps.diagonal().permute(2, 0, 1).float()
        indices = channels.view(-1, 1, 1, 1).expand(-1, 1, *maps.shape[2:])
        return maps.gather(1, indices)[:, 0].float()

    def _run_forward(self, inputs: Tensor, mode: _ForwardOverride) -> Tensor:
        inputs = inputs.to(self.dtype, memory_format=torch.channels_last)
        autocast_dtype = None if self.dtype == torch.float32 else self.dtype
        with torch.autocast(inputs.device.type, autocast_dtype, autocast_dtype is not None), mode:
            return self.backbone.compute_activations(inputs, [self.layer])[0]


class _ForwardOverride(torch.overrides.TorchFunctionMode):
    """A forward pass that pads circularly, skips a rectifier and slices the last convolution."""

    def __init__(self, activation: LayerActivation, channels: Tensor | None = None) -> None:
        super().__init__()
        self.activation, self.channels = activation, channels
        self.call_counter = itertools.count()

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        if name in _INTERCEPTED:
            return self.handle_call(name, next(self.call_counter), func, args, kwargs or {})
        return func(*args, **kwargs or {})

    def handle_call(self, name: str, call_index: int, func: Any, args: Any, kwargs: Any) -> Any:
        activation = self.activation
        if call_index == activation.skipped_rectifier:
            return _get_argument(args, kwargs, 0, "input")
        if name == "conv2d" and len(args) >= 3:
            weight, bias = map(self._convert_weight, args[1:3])
            if call_index == activation.last_convolution:
                weight, bias = (x if x is None else x[self.channels] for x in (weight, bias))
            args = (args[0], weight, bias, *args[3:])
        func = CIRCULAR_FUNCTIONS.get(name, func) if activation.seamless else func
        return func(*args, **kwargs)

    def _convert_weight(self, weight: Any) -> Any:
        """Convert a weight once, not at every step."""
        if not isinstance(weight, torch.nn.Parameter):
            return weight
        weights = self.activation.weights
        if weight not in weights:
            layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
            weights[weight] = weight.to(self.activation.dtype, memory_format=layout)
        return weights[weight]


class _ForwardTrace(_ForwardOverride):
    """A forward pass that records the call index of autograd nodes, and the maps' strides."""

    def __init__(self, activation: LayerActivation, size: int) -> None:
        super().__init__(activation)
        self.size, self.can_tile = size, True
        self.strides = {size: 1}  # By a map's number of rows.
        self.rectifiers: dict[Any, int] = {}
        self.convolutions: dict[Any, int] = {}

    @override
    def handle_call(self, name: str, call_index: int, func: Any, args: Any, kwargs: Any) -> Any:
        if name == "conv2d":
            self._check_conv_memory(args, kwargs)
        output = super().handle_call(name, call_index, func, args, kwargs)
        if name in _POSITION_DEPENDENT:
            self.can_tile = False
        elif name in _RECTIFIERS:
            self.rectifiers[output.grad_fn] = call_index
        elif name in _STRIDE_POSITIONS and output.requires_grad:
            default = 1 if name == "conv2d" else _get_argument(args, kwargs, 1, "kernel_size")
            step = _get_argument(args, kwargs, _STRIDE_POSITIONS[name], "stride") or default
            rows = _get_argument(args, kwargs, 0, "input").shape[-2]
            self._record_stride(rows, as_pair(step)[0], output.shape[-2])
            if name == "conv2d" and len(args) >= 3 and args[0].shape[1] == args[1].shape[1]:
                self.convolutions[output.grad_fn] = call_index
        return output

    def _check_conv_memory(self, args: Any, kwargs: Any) -> None:
        """A GPU raises when out of memory. On the CPU, the system would kill the process."""
        maps = _get_argument(args, kwargs, 0, "input")
        weight = _get_argument(args, kwargs, 1, "weight")
        y_stride, x_stride = as_pair(_get_argument(args, kwargs, 3, "stride") or 1)
        byte_count = maps.nbytes // maps.shape[1] * len(weight) // (y_stride * x_stride)
        if maps.is_cpu:  # The convolution's maps, their activations and their gradient.
            description = f"one more layer on {self.size} x {self.size} pixels"
            check_memory_available(3 * byte_count, description, "choose a smaller size")

    def _record_stride(self, rows_in: int, step: int, rows_out: int) -> None:
        if rows_in == rows_out and step == 1:
            return
        # A map of an unknown size is the latest one after an explicit `pad` call.
        stride = step * self.strides.get(rows_in, max(self.strides.values()))
        self.strides[rows_out] = stride
        self.can_tile &= rows_out * stride == self.size


def _get_argument(args: Any, kwargs: Any, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)
