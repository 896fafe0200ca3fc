"""Stored arrays: `.npy` files and Zarr directories."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.extras import require_extra
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, FilePath


def is_array_store(path: FilePath) -> bool:
    """Whether `path` is a `.npy` file or a directory, and so no encoded image."""
    return has_npy_suffix(path) or Path(path).is_dir()


def has_npy_suffix(path: FilePath) -> bool:
    """Whether `path` names a NumPy file."""
    return os.fspath(path).lower().endswith(".npy")


def read_array(path: FilePath) -> Array:
    """Read a stored array into memory."""
    array = open_array(path)
    check_memory_available(array.nbytes, f"reading {path}", "use map, which reads it in tiles")
    return np.array(array[...])


def open_array(path: FilePath) -> Any:
    """Return a read-only memory map or Zarr array."""
    if not (path := Path(path)).is_dir():
        try:
            return np.lib.format.open_memmap(path, "r")
        except (OSError, ValueError) as error:
            raise ImageReadError(f"cannot read {path}: {error}") from error
    if not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise ImageReadError(f"cannot read {path}: it is a directory, and not a Zarr array")
    with require_extra("dask"):
        import zarr

    node = zarr.open(store=path.absolute(), mode="r")
    if isinstance(node, zarr.Group):
        raise ImageReadError(f"{path} is a Zarr group: name one of {', '.join(sorted(node))} in it")
    return node
