"""The two filters at the start of NIQE, BRISQUE and PIQE, in double precision.

Where a 7 x 7 window is flat, a pixel minus its local mean is rounding error, and NIQE and BRISQUE
count it by its sign. pyiqa's single-precision window does not sum to one, which gives all such
pixels a sign that the original code does not. These replace pyiqa's filters. Every product
and sum that decides a sign is rounded on its own, so that all devices give the same bits.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

# A Gaussian with sigma 7/6 that sums to one. Literal, since `exp` varies in its last bit.
_GAUSSIAN_TAIL = (0.012560200468474614, 0.07882796468173002, 0.2372960771171706)
_GAUSSIAN = (*_GAUSSIAN_TAIL, 0.34263151546524945, *reversed(_GAUSSIAN_TAIL))
# Keys' cubic, stretched to twice its width against aliasing.
_CUBIC = tuple(weight / 256 for weight in (-3, -9, 29, 111, 111, 29, -9, -3))
# Integer grey levels, also after downsampling, are multiples of 1 / _SUBLEVELS.
_SUBLEVELS = 256**2


def normalize_contrast(images: Tensor, *_: float, padding: str, dtype: torch.dtype) -> Tensor:
    """Return `(pixel - local mean) / (1 + local standard deviation)`."""
    grey = (images.double() * _SUBLEVELS).round_().div_(_SUBLEVELS)
    padded = functional.pad(grey, (3,) * 4, "replicate" if padding == "replicate" else "constant")
    mean = _filter_separable(padded, _GAUSSIAN)
    variance = _filter_separable(padded.square_(), _GAUSSIAN).addcmul_(mean, mean, value=-1)
    return grey.sub_(mean).to(dtype).div_(variance.to(dtype).abs_().sqrt_().add_(1))


def downsample_by_two(images: Tensor, **_: object) -> Tensor:
    """Bicubic downsampling to half the size, rounded up, with mirrored borders."""
    for axis in (2, 3):
        length = images.shape[axis]
        before, after = images.narrow(axis, 0, 3), images.narrow(axis, length - 4, 4)
        images = torch.cat([before.flip(axis), images, after.flip(axis)], axis)
    return _filter_separable(images, _CUBIC, step=2)


def _filter_separable(images: Tensor, weights: Sequence[float], step: int = 1) -> Tensor:
    """Filter vertically and then horizontally, without padding."""
    for axis in (2, 3):
        first, *others = images.unfold(axis, len(weights), step).unbind(-1)
        images = first * weights[0]
        term = torch.empty_like(images)
        for shifted, weight in zip(others, weights[1:], strict=True):
            images += torch.mul(shifted, weight, out=term)
    return images
