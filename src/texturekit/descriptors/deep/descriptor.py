"""The layers of a pretrained network, pooled over all positions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, override

from texturekit._extraction.window_pooler import WindowPooler
from texturekit._image.grey import GreyImage
from texturekit._runtime.extras import require_extra
from texturekit._runtime.typing import Device, Floats
from texturekit._runtime.validation import check_choice, check_distinct, check_flag, check_sequence
from texturekit.descriptors.base import Descriptor

if TYPE_CHECKING:
    from texturekit._networks import Model
    from texturekit.descriptors.deep.pooling import Pooler

POOLINGS = ("unit", "mean", "std", "max", "vortex")

# These transformers were trained at several sizes, with interpolated position embeddings.
_RESIZABLE_FAMILY = "_patch14_dinov2"


class Deep(Descriptor):
    """A pretrained network's layers, pooled over the image. Needs the torch extra.

    The image is never resized. An axis over 512 pixels is split into nearly equal patches.

    A row of `transform` may differ from the single call by rounding: by up to 1e-5 of the largest
    feature on a CPU, 2e-3 on a GPU and 2e-2 with `half`.

    Parameters
    ----------
    model
        A timm name, whose weights are downloaded once, or a module that takes `(n, 3, H, W)`.
        The default is the most accurate that was tried; the example's is several times faster.
    layers
        The names of the layers. By default the end of each stage down to a stride of 16.
    pooling
        One or more of `mean`, `std` and `max` of each channel, and `unit`: its mean after the
        vector of each cell has been scaled to length 1. `vortex`, by Scabini et al., pools all
        layers of one channel count into one vector, named after the last of them.
    negative
        Whether to describe the image's negative too, rotated by 180 degrees. The network's errors
        on it differ. This doubles the length and the time.
    device
        By default the GPU if there is one.
    half
        Compute in bfloat16 where the hardware does so natively.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`. With `color_space="rgb"` the network sees the colour image, in one pass.

    Notes
    -----
    - Border: a patch is mirrored at its bottom and right up to a multiple of the coarsest stride.
      Masked pixels are filled from the nearest valid ones, and each cell of a layer is weighted
      by the fraction of its pixels that are valid.
    - Ties: pixels are not compared.
    - Flat image: the features are the network's finite response to its grey.

    Examples
    --------
    >>> import texturekit as tk
    >>> from skimage.data import brick
    >>> deep = tk.Deep("convnext_atto.d2_in1k")
    >>> deep(brick()[:100, :150]).shape, deep.get_feature_names_out()[-1]
    ((560,), 'negative_stages.2_unit159')
    """

    model: "Model" = "convnext_tiny.in12k_ft_in1k"
    layers: Sequence[str] | str | None = None
    pooling: Sequence[str] | str = "unit"
    negative: bool = True
    device: Device = None
    half: bool = False

    needs_range = True
    _use_timm_stages = _allows_resizing = True

    @property
    @override
    def _takes_packed_colors(self) -> bool:
        # A subclass that computes its own features expects grey planes.
        return self._color_space == "rgb" and type(self).describe_many is Deep.describe_many

    @override
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Format version 1, which has no `channel_axis`, was fitted on layers of measured strides.
        if "channel_axis" not in state:
            self._use_timm_stages = False
        if "color_space" not in state:  # It was fitted on DINOv2 at the native size.
            self._allows_resizing = False

    @property
    def _is_resized(self) -> bool:
        is_named = isinstance(self.model, str)
        return self._allows_resizing and is_named and _RESIZABLE_FAMILY in str(self.model)

    @override
    def _get_digest_parameters(self) -> dict[str, Any]:
        return super()._get_digest_parameters() | {"is_resized": self._is_resized or None}

    @override
    def check_parameters(self) -> None:
        self._make_pooler()

    @override
    def feature_names(self) -> list[str]:
        pooler = self._make_pooler()
        return [
            f"{view}{group[-1].name}_{pooling}{channel}"
            for pooling in pooler.poolings
            for view in ("", "negative_")[: 1 + pooler.negative]
            for group in pooler.group_layers(pooling)
            for channel in range(group[-1].channels)
        ]

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return self._make_pooler().describe_images(images)

    @override
    def create_window_pooler(self) -> WindowPooler | None:
        pooler = self._make_pooler()
        if "vortex" in pooler.poolings:  # A cell's coefficient depends on its whole window.
            return None
        from texturekit.descriptors.deep.windows import LayerPooler  # It imports torch.

        return LayerPooler(pooler)

    def _make_pooler(self) -> "Pooler":
        names = check_sequence("pooling", self.pooling)
        poolings = [check_choice("pooling", name, POOLINGS) for name in names]
        check_distinct("pooling", poolings)
        negative, half = check_flag("negative", self.negative), check_flag("half", self.half)
        # The command line reads the names in an nn.Sequential as numbers.
        layers = [] if self.layers is None else [*map(str, check_sequence("layers", self.layers))]
        check_distinct("layers", layers)
        with require_extra("torch"):
            from texturekit.descriptors.deep.backbones import get_shared_backbone
            from texturekit.descriptors.deep.pooling import Pooler
        backbone = get_shared_backbone(self.model, self.device, self._is_resized)
        return Pooler(
            backbone,
            layers,
            poolings,
            negative,
            half,
            self._use_timm_stages,
            self._takes_packed_colors,
        )
