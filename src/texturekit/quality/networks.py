"""Features of whole images from a pretrained network."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import LoadedImage
from texturekit._runtime.extras import require_extra
from texturekit._runtime.typing import Array, Device, FilePath
from texturekit._runtime.validation import check_choice
from texturekit.quality.inputs import MetricInput, UndefinedScoreError
from texturekit.quality.sources import (
    RESIZE_DESCRIPTIONS,
    STANDARD_SIZE,
    FeatureSource,
    format_resize,
)

with require_extra("torch"):
    import torch
    from torch import Tensor

from texturekit._networks import Backbone, Model, choose_device, use_default_precision


@dataclass(eq=False)
class NetworkExtractor:
    """Resizes images to `size` squared, and passes them to `forward` as RGB from 0 to 255."""

    name: str
    module: torch.nn.Module
    forward: Callable[[Tensor], Tensor]
    size: int
    resize: str
    device: torch.device

    def __post_init__(self) -> None:
        resize = format_resize(self.resize, self.size)
        self.source = FeatureSource(self.name, _hash_weights(self.module), resize)
        self.batch_size = 4 if self.device.type == "cpu" else 32

    def prepare_image(self, image: LoadedImage, context: ExtractionContext) -> Array:
        """Return one image as `(3, size, size)`."""
        metric_input = MetricInput(image, context)
        try:
            metric_input.check_rectangular(self.name)
        except UndefinedScoreError as error:
            raise ValueError(f"{image.name} has no features: {error}") from None
        planes = [self._resize_plane(plane.scaled()) for plane in metric_input.color_planes]
        return np.stack((planes * 3)[:3])

    def extract_batch(self, batch: Sequence[Array]) -> Array:
        # TF32, a GPU's default, has a 10-bit mantissa, which would change the distance.
        with (
            torch.no_grad(),
            use_default_precision(allow_tf32=False),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        ):
            maps = self.forward(torch.from_numpy(np.stack(batch)).to(self.device))
        return maps.reshape(*maps.shape[:2], -1).mean(dim=2).cpu().numpy()

    def _resize_plane(self, plane: Array) -> Array:
        plane, size = plane.astype(np.float32), (self.size, self.size)
        if self.resize == "clean":
            resized = Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)
            return np.asarray(resized).clip(0, 255)
        batch = torch.from_numpy(plane)[None, None]
        return torch.nn.functional.interpolate(batch, size, mode="bilinear")[0, 0].numpy()


def load_inception_extractor(
    name: str, resize: str, weights: FilePath | None, device: Device
) -> NetworkExtractor:
    """Load pyiqa's copy of the original FID network."""
    from texturekit.quality._iqa import resolve_weights_directory

    check_choice("resize", resize, RESIZE_DESCRIPTIONS)
    return _build_inception_extractor(
        name, resize, resolve_weights_directory(weights), choose_device(device)
    )


def load_backbone_extractor(
    model: Model, layer: str | None, resize: str, device: Device
) -> NetworkExtractor:
    """Extract a timm model's pre-logits, a module's output, or the spatial mean of `layer`."""
    check_choice("resize", resize, RESIZE_DESCRIPTIONS)
    backbone = Backbone(model, device)
    module = backbone.module
    is_pooled = layer is None and hasattr(module, "forward_head")
    layer_names = [] if is_pooled else [backbone.get_layer(layer or "output").name]

    def forward(images: Tensor) -> Tensor:
        inputs = backbone.normalize_images(images / 255)
        if is_pooled:
            return module.forward_head(module.forward_features(inputs), pre_logits=True)  # type: ignore[operator]
        return backbone.compute_activations(inputs, layer_names)[0]

    name = backbone.name + (f", layer {layer}" if layer else "")
    return NetworkExtractor(name, module, forward, backbone.size, resize, backbone.device)


@functools.lru_cache(maxsize=1)
def _build_inception_extractor(
    name: str, resize: str, directory: Path | None, device: torch.device
) -> NetworkExtractor:
    from texturekit.quality._iqa import load_inception

    module = load_inception(name, directory).to(device)
    # clean-fid and pytorch-fid normalise differently.
    midpoint = 128 if resize == "clean" else 127.5

    def forward(images: Tensor) -> Tensor:
        return module((images - midpoint) / midpoint, resize_input=False, normalize_input=False)[0]

    return NetworkExtractor(name, module, forward, STANDARD_SIZE, resize, device)


def _hash_weights(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for values in module.state_dict().values():
        digest.update(values.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:12]
