"""GPU detection, and arrays in device memory."""

import functools
import importlib
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from texturekit._runtime.extras import require_extra


@functools.cache
def check_gpu() -> None:
    """Raise an error that says what is missing, unless kernels can run on a GPU."""
    with require_extra("cuda"):
        try:  # Numba's own `cuda` module would import without the extra.
            version("numba-cuda")
        except PackageNotFoundError as error:
            raise ModuleNotFoundError(name=error.name) from error
    from numba import cuda

    if not cuda.is_available():
        raise ValueError("device is 'cuda', but no CUDA GPU with its driver and toolkit was found")
    # numba-cuda 0.30 reads `np.row_stack`, which NumPy 2.5 removed, on its first compilation.
    if not hasattr(np, "row_stack"):
        vars(np)["row_stack"] = np.vstack
        try:
            importlib.import_module("numba.cuda.np.arrayobj")
        finally:
            vars(np).pop("row_stack", None)


def is_on_gpu(array: object) -> bool:
    """Whether this is a torch, CuPy or Numba array in a GPU's memory."""
    return hasattr(array, "__cuda_array_interface__") or hasattr(array, "__cuda_ndarray__")


def get_current_gpu() -> int:
    """Return the index of the GPU that this thread's kernels run on."""
    from numba import cuda

    return getattr(cuda.current_context().device, "id", 0)  # The simulator's has none.


def as_device_array(array: Any) -> Any:
    """Return Numba's view of a GPU array, after its pending writes. Nothing is copied."""
    check_gpu()
    from numba import cuda

    if (
        hasattr(array, "__dlpack_device__")
        and (gpu := array.__dlpack_device__()[1]) != get_current_gpu()
    ):
        raise ValueError(
            f"the array is on GPU {gpu}, but texturekit uses GPU {get_current_gpu()}: move it "
            "there, or choose the GPU with CUDA_VISIBLE_DEVICES"
        )
    cuda.synchronize()  # torch does not report which stream is still writing to a tensor.
    return array if hasattr(array, "__cuda_ndarray__") else cuda.as_cuda_array(array)
