"""A frozen network whose layers can be listed, and their activations read."""

import collections
import contextlib
import contextvars
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from texturekit._networks.devices import choose_device
from texturekit._networks.loading import Model, format_suggestions, make_frozen_copy
from texturekit._runtime.typing import Device

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_MAX_LISTED_LAYERS = 60

# Each layer's kind and an empty tensor of its shape, and the error that aborted the pass, if any.
type _ProbeResult = tuple[dict[str, tuple[str, Tensor]], str | None]

# Receives each layer's output. A context variable lets threads share one network.
_output_callback = contextvars.ContextVar[Callable[[str, nn.Module, Any], None]]("output_callback")


class _StopForward(Exception):
    """Ends a forward pass early."""


@dataclasses.dataclass(frozen=True)
class Layer:
    """One output inside a network. A module that runs again is named "relu#2", and so on."""

    name: str
    kind: str
    channels: int
    stride: int
    channels_last: bool


class Backbone:
    """A private, frozen float32 copy of a network, on its device.

    Parameters
    ----------
    model
        A timm name, whose weights are downloaded once, or any module that takes
        ``(n, 3, H, W)``. The caller's module is never changed.
    device
        By default the GPU if there is one.
    size
        The size of the square probe image that lists the layers. By default the model's, or 224.

    Attributes
    ----------
    mean, std
        The input normalisation, ``(1, 3, 1, 1)``: that of the model's ``pretrained_cfg``, as timm
        has it, or else ImageNet's, which torchvision's models use.
    size, fixed_size
        The size of the square probe image, and whether the model accepts no other.
    """

    def __init__(self, model: Model, device: Device = None, size: int | None = None) -> None:
        self.device = choose_device(device)
        self.module = make_frozen_copy(model).to(self.device, torch.float32)
        self.name = model if isinstance(model, str) else type(model).__name__
        config = _IMAGENET | dict(getattr(self.module, "pretrained_cfg", None) or {})
        self.mean, self.std = (
            torch.tensor(config[key], device=self.device).view(1, -1, 1, 1)
            for key in ("mean", "std")
        )
        native_size = getattr(self.module, "image_size", None)  # As in torchvision's transformers.
        self.size = size or int(np.ravel(native_size or config.get("input_size", 224))[-1])
        has_patches = native_size and hasattr(self.module, "patch_size")
        self.fixed_size = bool(has_patches or config.get("fixed_input_size"))
        for name, module in self.module.named_modules():
            module.register_forward_hook(functools.partial(_dispatch_output, name or "output"))
        if size is None and config.get("fixed_input_size") and not isinstance(model, str):
            self._find_input_size()

    @functools.cached_property
    def layers(self) -> dict[str, Layer]:
        """The layers that give a tensor, in the order they finish. "output" is the whole model.

        If the probe image causes an error, these are the layers before it.
        """
        outputs, error = self._square_probe
        if error and not any(output.shape[1] != 3 for _, output in outputs.values()):
            raise ValueError(
                f"{self.name} does not take RGB images of {self.size} x {self.size} pixels: {error}"
            )
        # The probe image is square, so the two equal axes of a map are its rows and columns.
        # Where all three are equal, a wider image distinguishes them.
        wide_probe = functools.cache(lambda: self._probe_layers(2 * self.size)[0])
        layers = {}
        for name, (kind, output) in outputs.items():
            _, *sizes = output.shape
            is_grid_first = len(sizes) == 3 and sizes[0] == sizes[1] != sizes[2]
            channels_last = is_grid_first or len(sizes) == 2
            if sizes == [sizes[0]] * 3 and sizes[0] > 1 and name in wide_probe():
                channels_last = wide_probe()[name][1].shape[2] != sizes[1]
            _, channels, rows, _ = _as_maps(output, channels_last, 1).shape
            stride = max(1, round(self.size / rows))
            layers[name] = Layer(name, kind, channels, stride, channels_last)
        return layers

    @property
    def probe_error(self) -> str | None:
        """The error that the probe image caused, as when a dense head expects another size."""
        error = self._square_probe[1]
        return error and (
            f"{self.name} fails on {self.size} x {self.size} pixels after layer "
            f"{list(self.layers)[-1]} ({error}). If it is made for another size, give it an "
            "attribute such as image_size = 32"
        )

    @property
    def stages(self) -> list[str]:
        """The last layer of each resolution, from fine to coarse."""
        modules = self.module.named_modules()
        if self.probe_error and any(
            isinstance(module, nn.Conv2d) and name not in self.layers for name, module in modules
        ):
            raise ValueError(self.probe_error)
        stages = getattr(self.module, "feature_info", None)
        if isinstance(stages, list) and all(stage["module"] in self.layers for stage in stages):
            return [stage["module"] for stage in stages]
        maps = [layer for layer in self.layers.values() if layer.stride < self.size]
        return list({layer.stride: layer.name for layer in maps}.values())

    def get_layer(self, name: str) -> Layer:
        """Return the layer `name`, or raise an error that lists the valid choices."""
        if isinstance(name, str) and name in self.layers:
            return self.layers[name]
        names = list(self.layers)
        if self.probe_error:
            choices = (
                f"similar layers are {format_suggestions(str(name), names)}. {self.probe_error}"
            )
        elif len(names) <= _MAX_LISTED_LAYERS:
            choices = f"its layers are {', '.join(names)}"
        else:
            choices = (
                f"similar layers are {format_suggestions(str(name), names)}; its stages end at "
                f"{', '.join(self.stages)}; tk.synthesis.list_layers, or texturekit synthesize "
                f"--list-layers, gives all {len(names)}"
            )
        raise ValueError(f"{self.name} has no layer {name!r}: {choices}")

    def normalize_images(self, images: Tensor) -> Tensor:
        """Convert ``(n, 1 or 3, H, W)`` in [0, 1] to the network's input."""
        return (images - self.mean) / self.std

    def compute_activations(self, inputs: Tensor, layers: Sequence[str]) -> list[Tensor]:
        """Run the network no further than `layers`, and return each as ``(n, channels, h, w)``.

        A vector is a map of one cell, and a transformer's patch tokens are reshaped to their grid.
        """
        requested = {name: self.get_layer(name) for name in layers}
        outputs: dict[str, Tensor] = {}

        def capture_output(name: str, module: nn.Module, output: Any) -> None:
            if name in requested:
                is_last = len(outputs) == len(requested) - 1
                # The next layer may be an in-place ReLU.
                outputs[name] = output if is_last else output.clone()
                if is_last:
                    raise _StopForward

        if self.fixed_size and inputs.shape[2:] != (self.size, self.size):
            raise ValueError(f"{self.name} only takes images of {self.size} x {self.size} pixels")
        self._run_forward(inputs, capture_output)
        aspect = inputs.shape[2] / inputs.shape[3]
        return [_as_maps(outputs[name], requested[name].channels_last, aspect) for name in layers]

    def _find_input_size(self) -> None:
        """Find the size of a timm model made with `img_size=`, which `pretrained_cfg` ignores."""
        declared = [getattr(module, "img_size", None) for module in self.module.modules()]
        sizes = [int(np.ravel(each)[-1]) for each in declared if each]
        default_size = self.size
        # Some models, such as MaxViT, do not store it.
        for self.size in dict.fromkeys([default_size, *(sizes or range(32, 1025, 32))]):
            if not (result := self._probe_layers(self.size))[1]:
                self._square_probe = result
                return
        if shape := next((each for each in declared if each and np.ptp(each)), None):
            raise ValueError(f"{self.name} has img_size={shape}: create it with a square img_size")
        self.size = default_size

    def _run_forward(self, inputs: Tensor, callback: Callable[[str, nn.Module, Any], None]) -> None:
        call_counts: collections.Counter[str] = collections.Counter()

        def index_output(name: str, module: nn.Module, output: Any) -> None:
            count = call_counts[name] = call_counts[name] + 1
            callback(name if count == 1 else f"{name}#{count}", module, output)

        with _output_callback.set(index_output), contextlib.suppress(_StopForward):
            self.module(inputs)

    @functools.cached_property
    def _square_probe(self) -> _ProbeResult:
        return self._probe_layers(self.size)

    def _probe_layers(self, width: int) -> _ProbeResult:
        outputs = {}

        def record_shape(name: str, module: nn.Module, output: Any) -> None:
            if isinstance(output, Tensor) and 2 <= output.ndim <= 4 and len(output) == 1:
                outputs[name] = type(module).__name__, torch.empty(output.shape, device="meta")

        try:
            probe = torch.zeros(1, 3, self.size, width, device=self.device)
            with torch.no_grad():
                self._run_forward(probe, record_shape)
        except torch.OutOfMemoryError:
            raise  # It is transient, and must not be cached.
        except (RuntimeError, AssertionError, ValueError) as error:
            return outputs, str(error).partition("\n")[0] or type(error).__name__
        return outputs, None


def _as_maps(output: Tensor, channels_last: bool, aspect: float) -> Tensor:
    if output.ndim == 2:
        return output[:, :, None, None]
    if output.ndim == 3:  # Class and register tokens come before those of the patches.
        rows = max(1, int(math.sqrt(output.shape[1] * aspect) + 1e-9))
        columns = min(round(rows / aspect), output.shape[1] // rows)
        output = output[:, -rows * columns :].reshape(len(output), rows, columns, -1)
    return output.permute(0, 3, 1, 2) if channels_last else output


def _dispatch_output(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
    if callback := _output_callback.get(None):
        callback(name, module, output)
