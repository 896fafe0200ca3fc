"""The base of the network classifiers: inputs, labels, seed and stored weights."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from texturekit._extraction.range_fitting import fit_value_range
from texturekit._image.batches import as_batch
from texturekit._image.loader import Images, Item
from texturekit._image.value_range import RangePolicy, check_value_range
from texturekit._runtime.typing import Array, Device, Floats, ValueRange
from texturekit._runtime.validation import check_flag, check_integer, check_number
from texturekit.descriptors.estimator import ImageEstimator
from texturekit.evaluation.networks.preprocessing import INPUT_CHANNELS, read_squares

if TYPE_CHECKING:
    import torch

    from texturekit.evaluation.networks.training import TensorSet


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class NetworkClassifier(ClassifierMixin, ImageEstimator):
    """The base of the networks: scikit-learn classifiers of arrays, paths or `(image, mask)` pairs.

    Parameters
    ----------
    size
        The size that each image's central square is scaled to. A masked image is first cropped to
        its mask, and its masked pixels are filled from the nearest valid ones.
    colour
        Whether the network receives RGB instead of grey.
    epochs, learning_rate
        The passes over the training images, and the peak of AdamW's one-cycle schedule.
    value_range
        `(low, high)`, as for descriptors.
    device
        By default the GPU if there is one. The fitted weights are not tied to it.
    random_state
        The seed. It fixes the result on one device with one number of torch threads.

    Attributes
    ----------
    weights_
        The network's state, as NumPy arrays by name.
    losses_
        The mean cross-entropy on the training images in each epoch.
    """

    size: int = 128
    colour: bool = False
    epochs: int = 40
    learning_rate: float = 0.003
    value_range: ValueRange | None = None
    device: Device = None
    random_state: Any = None

    def validate(self) -> None:
        """Raise `ValueError` if a parameter is invalid."""
        check_integer("size", self.size, 32, 2048)
        check_flag("colour", self.colour)
        check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        if self.value_range is not None:
            check_value_range(self.value_range)
        self._choose_device()

    def fit(self, X: Images, y: ArrayLike, X_val: Any = None, y_val: Any = None) -> Self:
        """Train on `X`. With `X_val`, restore the epoch with the minimum validation loss."""
        self.validate()
        items = as_batch(X)
        labels = _check_labels("y", y, len(items))
        if labels.dtype.kind == "f" and np.any(labels != np.floor(labels)):
            raise ValueError("y must contain classes, but it is continuous")
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("y must contain at least two classes")
        channels = INPUT_CHANNELS[self.colour]
        self.value_range_ = fit_value_range(items, channels) if self.value_range is None else None
        validation = None
        if X_val is None and y_val is not None:
            raise ValueError("y_val needs X_val")
        if X_val is not None:
            validation_items = as_batch(X_val)
            validation_labels = _check_labels("y_val", y_val, len(validation_items))
            validation = self._load_tensors(validation_items, validation_labels)
        train = self._load_tensors(items, labels)
        seed = int(check_random_state(self.random_state).randint(2**31))
        network = self._build_network(train.inputs.shape[1], seed).to(self._choose_device())
        self._train_network(network, train, validation, seed)
        self.weights_ = {name: each.cpu().numpy() for name, each in network.state_dict().items()}
        return self

    def predict_proba(self, X: Images) -> Floats:
        """Return the probability of each class, in the order of `classes_`."""
        check_is_fitted(self, "weights_")
        device, items = self._choose_device(), as_batch(X)
        import torch

        from texturekit.evaluation.networks.training import compute_logits

        if not len(items):
            return np.empty((0, len(self.classes_)))
        inputs = self._read_inputs(items)
        network = self._build_network(inputs.shape[1], 0)
        network.load_state_dict({name: torch.tensor(each) for name, each in self.weights_.items()})
        logits = compute_logits(network.to(device), inputs.to(device))
        return logits.cpu().double().softmax(dim=1).numpy()

    def predict(self, X: Images) -> Array:
        """Return the class of each image."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _prepare_inputs(self, squares: Array) -> "torch.Tensor":
        """Return the inputs of the trainable network, on the CPU."""
        raise NotImplementedError

    def _build_network(self, channel_count: int, seed: int) -> "torch.nn.Module":
        raise NotImplementedError

    def _train_network(
        self, network: Any, train: "TensorSet", validation: "TensorSet | None", seed: int
    ) -> None:
        from texturekit.evaluation.networks.training import run_gradient_descent

        self.losses_ = run_gradient_descent(
            network, train, validation, self.epochs, self.learning_rate, seed
        )

    def _load_tensors(self, items: Sequence[Item], labels: Array) -> "TensorSet":
        import torch

        from texturekit.evaluation.networks.training import TensorSet

        if not np.isin(labels, self.classes_).all():
            raise ValueError("y_val contains classes that y does not")
        codes, device = np.searchsorted(self.classes_, labels), self._choose_device()
        return TensorSet(self._read_inputs(items).to(device), torch.from_numpy(codes).to(device))

    def _read_inputs(self, items: Sequence[Item]) -> "torch.Tensor":
        policy = RangePolicy().override_with(self)
        return self._prepare_inputs(read_squares(items, self.size, self.colour, policy))

    def _choose_device(self) -> "torch.device":
        from texturekit._networks import choose_device  # It names the extra if torch is missing.

        return choose_device(self.device)


def _check_labels(name: str, y: Any, image_count: int) -> Array:
    labels = np.empty(0) if y is None else column_or_1d(y)
    if len(labels) != image_count or not image_count:
        raise ValueError(f"{name} needs one class per image, got {len(labels)} for {image_count}")
    return labels
