"""Type aliases shared by the package."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

type Device = str | torch.device | None
type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type FilePath = str | os.PathLike[str]
type ValueRange = tuple[float, float]
type Box = tuple[slice, ...]
