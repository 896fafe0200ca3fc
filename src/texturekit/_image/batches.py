"""Batches: any collection of images as a sequence of items, none of them read yet."""

import functools
import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

import numpy as np
from PIL import Image

from texturekit._image.loader import Images, Item, LazyImage, is_dask_array
from texturekit._image.volume import Volume
from texturekit._runtime.gpu import as_device_array, is_on_gpu
from texturekit._runtime.typing import Array


@dataclass
class _DeferredBatch(Sequence[Array]):
    """A stack that is copied to host memory only when an image is indexed."""

    array: Any

    @override
    def __len__(self) -> int:
        return len(self.array)

    @override
    def __getitem__(self, index: Any) -> Any:
        return self._host_array[index]

    @functools.cached_property
    def _host_array(self) -> Array:
        return self._copy_to_host()

    @abstractmethod
    def _copy_to_host(self) -> Array: ...


class DaskBatch(_DeferredBatch):
    """A Dask array of images."""

    @override
    def _copy_to_host(self) -> Array:
        return self.array.compute()


class DeviceBatch(_DeferredBatch):
    """Numba's view of images on a GPU."""

    @override
    def _copy_to_host(self) -> Array:
        return self.array.copy_to_host()


def as_batch(images: Images) -> Sequence[Item]:
    """Check that `images` is several images, and make them indexable without reading any."""
    if isinstance(images, str | os.PathLike) and Path(images).is_dir():
        raise TypeError(
            f"expected several images but got the directory {images}; pass a list of the paths "
            'in it, such as sorted(Path(directory).glob("*.png"))'
        )
    if isinstance(images, str | os.PathLike | LazyImage | Image.Image | Volume):
        raise TypeError("expected several images but got one; pass [image]")
    if is_on_gpu(images):
        return DeviceBatch(_check_stack_shape(as_device_array(images)))
    if is_dask_array(images):
        return DaskBatch(_check_stack_shape(images))
    if not isinstance(images, Sequence | np.ndarray):
        if not (hasattr(images, "__array__") or isinstance(images, Iterable)):
            raise TypeError(f"expected several images, got {type(images).__name__}")
        images = np.asarray(images) if hasattr(images, "__array__") else list(images)
    if not isinstance(images, np.ndarray):
        return images
    if images.dtype.kind in "OUT" and images.shape[1:] in ((), (1,)):
        return images.ravel().tolist()
    return _check_stack_shape(images)


def _check_stack_shape(images: Any) -> Any:
    is_color_image = images.ndim == 3 and images.shape[2] in (1, 3, 4) and images.shape[1] > 4
    if images.ndim < 3 or is_color_image:
        raise ValueError(
            f"expected several images but got one array of shape {images.shape}; pass [image]"
        )
    return images
