"""Each metric as a function of one image, or of an image and its reference."""

from collections.abc import Callable
from typing import Any

from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import ImageLike, Item, join_item, load_image
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Device, FilePath, ValueRange
from texturekit._runtime.validation import check_integer
from texturekit.quality.catalogue import load_models, metric, resolve_metrics
from texturekit.quality.inputs import MetricInput, UndefinedScoreError, pair_inputs
from texturekit.quality.score_table import ScoreRequest, ScoreTable
from texturekit.quality.value_range import run_with_range, should_learn_range

_DEFAULT_POLICY = RangePolicy.from_argument(None)


def measure(
    name: str,
    image: Item,
    reference: Item | None = None,
    *,
    mask: ImageLike | None = None,
    value_range: ValueRange | None = None,
    weights: FilePath | None = None,
    device: Device = None,
) -> float:
    """One image's score under any metric, on the scale of 8-bit grey levels whatever its dtype.

    `ssim`, `niqe` and the other functions named after a metric take these parameters too.

    Parameters
    ----------
    name
        A name from `list_metrics` or from pyiqa.
    image, reference
        Arrays or paths. A pair is compared on the pixels that are valid in both.
    mask
        Selects the pixels where it is non-zero. Masked and NaN pixels are excluded too.
    value_range
        Black and white, required for data that is neither uint8 nor floats in [0, 1]. It applies
        to uint8 too, but in a pair of uint8 and another dtype it is the range of the other.
    weights, device
        As in `score`.

    Examples
    --------
    >>> import numpy as np
    >>> measure("entropy", np.eye(2))
    1.0
    """
    item, selected = join_item(image, mask), metric(name)
    is_complete = selected.needs_reference == (reference is not None)
    if selected.formula and is_complete and not should_learn_range(value_range):
        # A table costs more than most formulas, so it runs only for a model or to report a NaN.
        try:
            return _apply_formula(selected.formula, item, reference, value_range)
        except UndefinedScoreError:
            pass
    metrics = resolve_metrics([name], reference is not None)
    request = ScoreRequest(item, reference)
    table = ScoreTable([request], metrics, load_models(metrics, weights, device))
    run_with_range(table.compute_scores, value_range, request.items)
    table.report_problems()
    return table.scores.item()


def _apply_formula(
    formula: Callable[..., float], item: Item, reference: Item | None, value_range: Any
) -> float:
    policy = _DEFAULT_POLICY if value_range is None else RangePolicy.from_argument(value_range)
    image = MetricInput(load_image(item), context := ExtractionContext(1, policy))
    inputs = (image,) if reference is None else pair_inputs(image, load_image(reference), {}, False)
    result = formula(*inputs)
    context.diagnostics.emit_warnings()
    return result


def mse(
    image: Item,
    reference: Item,
    *,
    mask: ImageLike | None = None,
    value_range: ValueRange | None = None,
) -> float:
    """The mean squared error over all colours, in 8-bit grey levels. Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> mse(np.uint8([[0, 10]]), np.uint8([[4, 10]]))
    8.0
    """
    return measure("mse", image, reference, mask=mask, value_range=value_range)


def psnr(
    image: Item,
    reference: Item,
    *,
    mask: ImageLike | None = None,
    value_range: ValueRange | None = None,
) -> float:
    """The peak signal-to-noise ratio over all colours, in decibels. Equal images give infinity.

    Examples
    --------
    >>> round(psnr([[0.5, 0.5]], [[0.4, 0.6]]), 6)
    20.0
    """
    return measure("psnr", image, reference, mask=mask, value_range=value_range)


def correlation(image: Item, reference: Item, *, mask: ImageLike | None = None) -> float:
    """Pearson's correlation of the grey levels. It is 0 if one image is flat, and 1 if both are.

    Examples
    --------
    >>> correlation([[1, 3]], [[900, 100]])
    -1.0
    """
    return measure("correlation", image, reference, mask=mask)


def ssim(
    image: Item,
    reference: Item,
    *,
    mask: ImageLike | None = None,
    value_range: ValueRange | None = None,
) -> float:
    """Structural similarity of the grey images, at most 1, as in Wang et al. (2004).

    The window is an 11 x 11 Gaussian with sigma 1.5, and images are not downsampled. Only
    windows that lie entirely inside the image and the mask count.

    Examples
    --------
    >>> from skimage.data import brick
    >>> round(ssim(brick(), brick() // 32 * 32), 2)
    0.8...
    """
    return measure("ssim", image, reference, mask=mask, value_range=value_range)


def stsim(
    image: Item,
    reference: Item,
    *,
    variant: int = 2,
    mask: ImageLike | None = None,
    value_range: ValueRange | None = None,
) -> float:
    """Structural texture similarity, from 0 to 1, as in Zujovic, Pappas and Neuhoff (2013).

    It compares the statistics of whole bands that `STSIM` describes, so two patches of one texture
    score high though no pixel matches. Variant 1 omits the correlations between bands.
    Images need at least 32 x 32 pixels. For many pairs, use `stsim_matrix`.

    Examples
    --------
    >>> from skimage.data import grass
    >>> stsim(grass()[:256], grass()[256:]) > 0.95
    True
    """
    name = "stsim" if check_integer("variant", variant, 1, 2) == 2 else "stsim1"
    return measure(name, image, reference, mask=mask, value_range=value_range)


def entropy(
    image: Item, *, mask: ImageLike | None = None, value_range: ValueRange | None = None
) -> float:
    """The entropy of the histogram of 256 grey levels, from 0 to 8 bits. Higher is better.

    Examples
    --------
    >>> entropy([[0, 0.25], [0.5, 1]])
    2.0
    """
    return measure("entropy", image, mask=mask, value_range=value_range)


def gradient(
    image: Item, *, mask: ImageLike | None = None, value_range: ValueRange | None = None
) -> float:
    """The average gradient, in 8-bit grey levels per pixel. Higher is better.

    It is the mean of `sqrt((dx**2 + dy**2) / 2)` over the pixels that have both forward
    differences inside the image and the mask.

    Examples
    --------
    >>> gradient([[0, 3], [3, 6]], value_range=(0, 255))
    3.0
    """
    return measure("gradient", image, mask=mask, value_range=value_range)


def piqe(image: Item, *, value_range: ValueRange | None = None, device: Device = None) -> float:
    """PIQE (Venkatanath et al. 2015) through pyiqa, from 0 to 100. Lower is better.

    It uses 8-bit grey, and needs 16 x 16 pixels. A flat image gives NaN and a warning.
    """
    return measure("piqe", image, value_range=value_range, device=device)


def niqe(
    image: Item,
    *,
    value_range: ValueRange | None = None,
    weights: FilePath | None = None,
    device: Device = None,
) -> float:
    """NIQE (Mittal, Soundararajan and Bovik 2013) through pyiqa. Lower is better.

    It uses whole blocks of 96 x 96 pixels of 8-bit grey, from the top left. A smaller image is
    an error, and a single block gives a score with a warning. A flat image gives NaN and a warning.
    """
    return measure("niqe", image, value_range=value_range, weights=weights, device=device)


def brisque(
    image: Item,
    *,
    value_range: ValueRange | None = None,
    weights: FilePath | None = None,
    device: Device = None,
) -> float:
    """BRISQUE (Mittal, Moorthy and Bovik 2012) through pyiqa, about 0 to 100. Lower is better.

    It uses 8-bit grey, and needs 16 x 16 pixels. A flat image gives NaN and a warning.
    """
    return measure("brisque", image, value_range=value_range, weights=weights, device=device)
