"""Activation maximisation: the input that maximises one channel of a network's layer."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from texturekit._networks import Backbone, Model
from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.extras import require_extra
from texturekit._runtime.progress import (
    ProgressOption,
    open_progress_display,
    track_progress,
)
from texturekit._runtime.typing import Device
from texturekit._runtime.validation import check_integer
from texturekit.synthesis.ascent import run_gradient_ascent
from texturekit.synthesis.layer_activation import LayerActivation
from texturekit.synthesis.recipes import Recipe, choose_recipe
from texturekit.synthesis.textures import Textures

with require_extra("torch"):
    import torch

if TYPE_CHECKING:
    import pandas as pd

# A CPU is fastest while the maps stay in its cache.
_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 2**16, 2**22


def maximize(
    model: Model,
    layer: str,
    channels: int | Iterable[int] | None = None,
    *,
    size: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: Device = None,
    recipe: Recipe | str = "fast",
    batch_size: int | None = None,
    progress: ProgressOption = True,
) -> Textures:
    """Synthesise a texture per channel of a layer, by gradient ascent on its mean activation.

    Parameters
    ----------
    model
        A timm name, or a module that takes ``(n, 3, H, W)``. It is left unchanged. Inputs are
        normalised as its ``pretrained_cfg`` says, or else as for ImageNet.
    layer
        A name from `list_layers`. The network runs no further. If the layer ends in a ReLU, the
        default recipe optimises what goes into that ReLU.
    channels
        One channel, several, or by default all of the layer's.
    size, steps
        Override the recipe's. The size is that before the recipe's crop, and one that cannot tile
        gives a warning.
    seed
        With the channel, it fixes the initial noise. Devices and batch sizes round differently,
        which changes a texture's details but not its appearance.
    device
        By default the GPU if there is one.
    recipe
        "fast", "paper" or a `Recipe`.
    batch_size
        The maximum number of channels per batch. It is halved whenever the GPU runs out of memory.
    progress
        Show a bar in a terminal or notebook.

    Examples
    --------
    >>> network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 5, padding=2), torch.nn.ReLU())
    >>> maximize(network, "1", [0, 3], size=32).images.shape
    (2, 32, 32, 3)
    """
    recipe = choose_recipe(recipe, size=size, steps=steps)
    with torch.inference_mode(False):  # This also turns gradients on.
        backbone = Backbone(model, device)
        if backbone.probe_error and not backbone.fixed_size:  # It may require the requested size.
            backbone = Backbone(model, device, recipe.size)
        job = SynthesisJob(backbone, layer, recipe, size, seed)
        batches = list(job.generate_batches(job.check_channels(channels), batch_size, progress))
    names = ("images", "channels", "history", "alive")
    joined = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in names}
    return dataclasses.replace(batches[0], **joined)  # type: ignore[arg-type]


def list_layers(model: Model) -> "pd.DataFrame":
    """List a network's layers in order, by name, with their kind, channels and stride.

    A module that runs more than once is named "relu", "relu#2" and so on.

    Examples
    --------
    >>> list_layers(torch.nn.Sequential(torch.nn.Conv2d(3, 8, 2, stride=2), torch.nn.ReLU()))
                  kind  channels  stride
    name
    0           Conv2d         8       2
    1             ReLU         8       2
    output  Sequential         8       2
    """
    import pandas as pd

    backbone = Backbone(model, "cpu")
    layers = [dataclasses.asdict(layer) for layer in backbone.layers.values()]
    if backbone.probe_error:
        emit_warning(f"the list ends early: {backbone.probe_error}")
    return pd.DataFrame(layers).set_index("name")[["kind", "channels", "stride"]]


class SynthesisJob:
    """A network prepared for synthesis at one layer."""

    def __init__(
        self, backbone: Backbone, layer: str, recipe: Recipe, size: int | None, seed: int
    ) -> None:
        self.backbone, self.layer = backbone, backbone.get_layer(layer)
        self.seed = check_integer("seed", seed, 0)
        fixed_size = backbone.size if backbone.fixed_size else None
        self.recipe = choose_recipe(recipe, size=size or fixed_size)
        try:
            self.activation = LayerActivation(backbone, layer, self.recipe)
        except torch.OutOfMemoryError:
            raise self._make_memory_error() from None
        self.seamless = recipe.seamless and not recipe.crop and self.activation.can_tile
        if recipe.seamless and not recipe.crop and not self.seamless:
            emit_warning(f"the textures will not tile: {self._describe_seam_cause()}")

    def check_channels(self, channels: Any) -> list[int]:
        """Return the channels as a list, or fail with the valid choices."""
        count = self.layer.channels
        if channels is None:
            return list(range(count))
        if isinstance(channels, np.ndarray | torch.Tensor):
            channels = channels.tolist()
        if isinstance(channels, str) or not isinstance(channels, Iterable):
            channels = [channels]
        name = f"each channel of {self.layer.name}"
        selected = [check_integer(name, channel, 0, count - 1) for channel in channels]
        if not selected:
            raise ValueError(f"channels must not be empty: choose from 0 to {count - 1}")
        if repeated := [str(c) for c, times in collections.Counter(selected).items() if times > 1]:
            raise ValueError(f"channels must not repeat, got {format_name_list(repeated)} again")
        return selected

    def generate_batches(
        self, channels: list[int], batch_size: int | None, progress: ProgressOption
    ) -> Iterator[Textures]:
        """Synthesise the channels' textures, and yield each batch when it is finished."""
        recipe = self.recipe
        if batch_size is None:
            pixels = _CPU_BATCH_PIXELS if self.backbone.device.type == "cpu" else _GPU_BATCH_PIXELS
            batch_size = max(1, pixels // recipe.size**2)
        batch_size = check_integer("batch_size", batch_size, 1)
        title, total = f"Steps at {self.layer.name}", len(channels) * recipe.steps
        with (
            open_progress_display(progress) as display,
            track_progress(display, title, total) as advance,
        ):
            while batch := channels[:batch_size]:
                try:
                    on_step = functools.partial(advance, len(batch))
                    result = run_gradient_ascent(self.activation, recipe, batch, self.seed, on_step)
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise self._make_memory_error() from None
                    batch_size = len(batch) // 2
                    continue
                images, history, alive = result
                settings = (self.seamless, self.backbone.name, self.layer.name, self.seed, recipe)
                yield Textures(images, np.array(batch), history, alive, *settings)
                channels = channels[len(batch) :]

    def _make_memory_error(self) -> MemoryError:
        return MemoryError(
            f"one image of {self.recipe.size} x {self.recipe.size} pixels does not fit in the "
            f"memory of {self.backbone.device}: choose a smaller size"
        )

    def _describe_seam_cause(self) -> str:
        size, stride = self.recipe.size, self.activation.stride
        if size % stride:
            return (
                f"size must be a multiple of {stride}, the stride of {self.layer.name}, such as "
                f"{size + -size % stride}; got {size}"
            )
        return (
            f"before {self.layer.name}, {self.backbone.name} has an operation with a boundary "
            "effect, such as attention, interpolation, a dense layer on a whole map, or a "
            "convolution or pooling without padding"
        )
