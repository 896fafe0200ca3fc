"""Loading pyiqa's models once, and running them on batches of images."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, override
from unittest import mock

import numpy as np
import torch
from pyiqa.archs.inception import InceptionV3
from pyiqa.default_model_configs import DEFAULT_CONFIGS
from pyiqa.models.inference_model import InferenceModel
from scipy import ndimage

from texturekit._networks import choose_device, use_default_precision
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Device, FilePath
from texturekit.quality._iqa import filters
from texturekit.quality._iqa.weights import (
    load_network,
    make_version_error,
    resolve_weights_directory,
)
from texturekit.quality.inputs import NO_CONTRAST, MetricInput, UndefinedScoreError

_NIQE_BLOCK_SIZE = 96
# Without flat windows, the precision of the filters moves a score by a few hundredths.
_PROBE_TOLERANCE = 0.2
_CLASSIC_BYTES_PER_PIXEL = 100
# Some of pyiqa's networks store their last result, so they are not thread-safe.
_inference_lock = threading.Lock()


class IqaModel:
    """Any of pyiqa's metrics, unmodified, on RGB in [0, 1]."""

    def __init__(self, name: str, directory: Path | None, device: torch.device) -> None:
        self.name, self.device = name, device
        pyiqa_name = {key.lower(): key for key in DEFAULT_CONFIGS}[name.rpartition(":")[2]]
        self._network = load_network(
            name, directory, lambda: InferenceModel(pyiqa_name, device=device)
        )

    @property
    def batch_pixels(self) -> int:
        """The pixel count of a full batch. On a CPU, larger ones exceed the cache."""
        return 2**18 if self.device.type == "cpu" else 2**22

    def prepare_input(self, *inputs: MetricInput) -> Array:
        """Return an image and its reference, if any, as one array for `score_batch`."""
        inputs[0].check_rectangular(self.name)
        planes = [(image.color_planes * 3)[:3] for image in inputs]
        return np.array([[each.scaled() / 255 for each in rgb] for rgb in planes], np.float32)

    def get_warning(self, model_input: Array) -> str | None:
        """Return a warning about the reliability of this image's score, if there is one."""
        return None

    def score_batch(self, batch: Sequence[Array]) -> list[float]:
        """Return the score of each input. All must have one shape."""
        inputs = torch.from_numpy(np.stack(batch, axis=1)).to(self.device)
        try:
            with _inference_lock, use_default_precision(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "cov..: degrees")  # NIQE without a usable block.
                return self._score_tensors(inputs).reshape(len(batch)).tolist()
        except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
            raise UndefinedScoreError(NO_CONTRAST) from None
        except (AssertionError, IndexError, RuntimeError) as error:
            raise ValueError(f"pyiqa: {error}") from error

    def _score_tensors(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._network(*inputs)


class _ClassicModel(IqaModel):
    """NIQE, BRISQUE or PIQE as in the original code: 8-bit grey, and double-precision filters."""

    def __init__(self, name: str, directory: Path | None, device: torch.device) -> None:
        super().__init__(name, directory, torch.device("cpu"))
        dtype = torch.float64 if name == "niqe" else torch.float32
        normalize = functools.partial(filters.normalize_contrast, dtype=dtype)
        replacements: dict[str, Any] = {"normalize_img_with_gauss": normalize}
        if name != "piqe":
            replacements["imresize"] = filters.downsample_by_two
        self._verify_filters(replacements)
        self._forward = _clone_with_globals(type(self._network.net).forward, replacements)
        if device.type != "mps":  # Apple's GPUs have no double precision.
            self.device = device
            self._network.net.to(device)

    @override
    def prepare_input(self, *inputs: MetricInput) -> Array:
        (image,) = inputs
        image.check_size(self.name, _NIQE_BLOCK_SIZE if self.name == "niqe" else 16)
        image.check_rectangular(self.name)
        pixel_count = image.grey.pixels.size
        task = f"{self.name} of {pixel_count:,} pixels"
        check_memory_available(_CLASSIC_BYTES_PER_PIXEL * pixel_count, task, "score a crop")
        grey = np.rint(image.grey.scaled()).astype(np.uint8)
        if self.name == "niqe":  # It ignores what lies beyond the last whole block.
            height, width = (size - size % _NIQE_BLOCK_SIZE for size in grey.shape)
            grey = grey[:height, :width]
        if grey.min() == grey.max():
            raise UndefinedScoreError(NO_CONTRAST)
        return grey[None, None]

    @override
    def get_warning(self, model_input: Array) -> str | None:
        if self.name == "niqe" and model_input.size == _NIQE_BLOCK_SIZE**2:
            return (
                f"niqe saw only one block of {_NIQE_BLOCK_SIZE} x {_NIQE_BLOCK_SIZE} pixels, "
                "so the score is noisy and comparable only between images of the same size"
            )
        return None

    @override
    def _score_tensors(self, inputs: torch.Tensor) -> torch.Tensor:
        grey = inputs[0].double()
        with torch.inference_mode():
            if self.name != "piqe":
                return self._forward(self._network.net, grey / 255)
            with _TwoPassDeviations():  # PIQE divides by the maximum itself.
                return self._forward(self._network.net, grey)

    @use_default_precision()
    def _verify_filters(self, replacements: dict[str, Any]) -> None:
        """Reject a pyiqa that bypasses the replacements, or whose filters give another score."""
        noise = np.random.RandomState(0).normal(size=(2 * _NIQE_BLOCK_SIZE,) * 2)
        probe = 128 + 60 * ndimage.gaussian_filter(noise, 1) + 2 * noise  # No flat window.
        grey = torch.from_numpy(probe.round())[None, None]
        spies = {name: mock.Mock(wraps=each) for name, each in replacements.items()}
        try:
            original_score = self._network(grey.expand(1, 3, -1, -1).float() / 255).item()
            self._forward = _clone_with_globals(type(self._network.net).forward, spies)
            patched_score = self._score_tensors(grey[None]).item()
        except Exception as error:
            raise make_version_error(f"{self.name} has different internals ({error})") from error
        is_close = abs(patched_score - original_score) < _PROBE_TOLERANCE
        if not (is_close and all(spy.called for spy in spies.values())):
            raise make_version_error(f"{self.name} has different filters")


def _clone_with_globals(function: Any, replacements: dict[str, Any]) -> Callable[..., torch.Tensor]:
    """Clone `function` into a private copy of its module's namespace, with names replaced."""
    namespace = dict(function.__globals__)

    def clone_function(original: Any) -> FunctionType:
        attributes = original.__defaults__, original.__closure__, original.__kwdefaults__
        return FunctionType(original.__code__, namespace, None, *attributes)

    for name, each in function.__globals__.items():
        if isinstance(each, FunctionType) and each.__globals__ is function.__globals__:
            namespace[name] = clone_function(each)
    namespace.update(replacements)
    return clone_function(function)


class _TwoPassDeviations(torch.overrides.TorchFunctionMode):
    """PIQE spends most of its time in `torch.std`, whose one-pass formula does not vectorise."""

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_plain = kwargs.keys() == {"dim", "unbiased"} and kwargs["unbiased"]
        if func not in (torch.std, torch.var) or not is_plain:
            return func(*args, **kwargs)
        values, dim = args[0], kwargs["dim"]
        squares = (values - values.mean(dim, keepdim=True)).square_().sum(dim)
        variances = squares / (values.numel() // squares.numel() - 1)
        return variances.sqrt_() if func is torch.std else variances


def load_model(name: str, weights: FilePath | None, device: Device) -> IqaModel:
    return _load_cached_model(name, resolve_weights_directory(weights), choose_device(device))


def load_inception(name: str, directory: Path | None) -> torch.nn.Module:
    return load_network(name, directory, InceptionV3).eval()


@functools.lru_cache(maxsize=16)
def _load_cached_model(name: str, directory: Path | None, device: torch.device) -> IqaModel:
    model_class = _ClassicModel if name in ("niqe", "brisque", "piqe") else IqaModel
    return model_class(name, directory, device)
