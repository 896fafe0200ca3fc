"""A plain ConvNet, and a head on a frozen backbone that is trained with or without gradients."""

import dataclasses
from typing import TYPE_CHECKING, Any, override

from texturekit._runtime.typing import Array
from texturekit._runtime.validation import check_flag, check_integer, check_number
from texturekit.evaluation.networks.base import NetworkClassifier

if TYPE_CHECKING:
    import torch

    from texturekit._networks import Backbone, Model
    from texturekit.evaluation.networks.training import TensorSet

# In units of each weight's initialization scale.
_REFINE_RADIUS, _SEARCH_RADIUS = 0.1, 3.0


class ConvNetClassifier(NetworkClassifier):
    """A plain ConvNet, trained on the images from scratch. Needs the torch extra.

    As in Tiwari et al. (2025) it has five 3 x 3 convolutions, four 2 x 2 poolings and two dense
    layers. Each convolution is batch-normalised, and the last is averaged over the image.
    The parameters are those of `NetworkClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from skimage.data import brick, grass
    >>> strips = [*np.split(brick()[:32], 16, axis=1), *np.split(grass()[:32], 16, axis=1)]
    >>> model = ConvNetClassifier(size=32, epochs=10, random_state=0)
    >>> model.fit(strips, ["brick"] * 16 + ["grass"] * 16).predict([grass()[-32:, :32]]).tolist()
    ['grass']
    """

    @override
    def _prepare_inputs(self, squares: Array) -> "torch.Tensor":
        import torch

        return torch.from_numpy(squares)

    @override
    def _build_network(self, channel_count: int, seed: int) -> "torch.nn.Module":
        from texturekit.evaluation.networks.modules import ConvNet

        return ConvNet(channel_count, len(self.classes_), seed)


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class TransferClassifier(NetworkClassifier):
    """A small head on frozen VGG-16 features, trained by gradient. Needs the torch extra.

    The head is a convolution, ReLU, the mean over the image and a dense layer. The backbone runs
    once per image, however many epochs, splits and heads there are, as long as its activations fit
    in 1 GiB. Other parameters are those of `NetworkClassifier`.

    Parameters
    ----------
    model
        A timm name, whose weights are downloaded once, or a module that takes `(n, 3, H, W)`.
    layer
        The layer whose output the head receives. By default the end of the last stage.
    filters, kernel
        The number of the head's filters, and their odd size.
    """

    model: "Model" = "vgg16.tv_in1k"
    layer: str | None = None
    filters: int = 64
    kernel: int = 1

    @override
    def validate(self) -> None:
        super().validate()
        check_integer("filters", self.filters, 1, 4096)
        if check_integer("kernel", self.kernel, 1, 15) % 2 == 0:
            raise ValueError(f"kernel must be odd, got {self.kernel}")
        backbone, _ = self._resolve_layer()
        if backbone.fixed_size and self.size != backbone.size:
            raise ValueError(f"size must be {backbone.size} for {backbone.name}, got {self.size}")

    def _resolve_layer(self) -> "tuple[Backbone, str]":
        from texturekit.descriptors.deep.backbones import get_shared_backbone

        backbone = get_shared_backbone(self.model, self.device)
        name = (backbone.stages or ["output"])[-1] if self.layer is None else str(self.layer)
        return backbone, backbone.get_layer(name).name

    @override
    def _prepare_inputs(self, squares: Array) -> "torch.Tensor":
        from texturekit.evaluation.networks.activation_cache import compute_activations

        return compute_activations(*self._resolve_layer(), squares)

    @override
    def _build_network(self, channel_count: int, seed: int) -> "torch.nn.Module":
        from texturekit.evaluation.networks.modules import Head

        return Head(channel_count, len(self.classes_), self.filters, self.kernel, seed)

    @override
    def _train_network(
        self, network: Any, train: "TensorSet", validation: "TensorSet | None", seed: int
    ) -> None:
        network.fit_standardization(train.inputs)
        super()._train_network(network, train, validation, seed)


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class WhaleClassifier(TransferClassifier):
    """The head on frozen VGG-16 features, set by whale optimisation. Needs the torch extra.

    The search minimises the Euclidean distance between the one-hot classes and the softmax outputs
    on the training images. Other parameters are those of `TransferClassifier`.

    Parameters
    ----------
    refine
        Whether to start from the head that `TransferClassifier` trains, or from random weights.
    agents, iterations
        The size of the population, and how often it is scored.
    radius
        How far a weight may move from its trained value, or from 0, in units of one over the root
        of its layer's number of inputs. By default 0.1 to refine, and else 3.

    Attributes
    ----------
    distances_
        The minimum distance after each iteration.
    """

    refine: bool = True
    agents: int = 30
    iterations: int = 100
    radius: float | None = None

    @override
    def validate(self) -> None:
        check_flag("refine", self.refine)
        check_integer("agents", self.agents, 1, 1024)
        check_integer("iterations", self.iterations, 1)
        if self.radius is not None:
            check_number("radius", self.radius, 0, above=True)
        super().validate()

    @override
    def _train_network(
        self, network: Any, train: "TensorSet", validation: "TensorSet | None", seed: int
    ) -> None:
        from texturekit.evaluation.networks.training import run_whale_search

        if self.refine:
            super()._train_network(network, train, validation, seed)
        else:
            network.fit_standardization(train.inputs)
        radius = self.radius or (_REFINE_RADIUS if self.refine else _SEARCH_RADIUS)
        options = {"agents": self.agents, "iterations": self.iterations, "random_state": seed}
        self.distances_ = run_whale_search(network, train, self.refine, radius, **options)
