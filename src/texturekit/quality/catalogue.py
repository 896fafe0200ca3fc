"""Looking up metrics by name, and loading the models of those that pyiqa computes."""

import difflib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from texturekit._runtime.typing import Device, FilePath
from texturekit._runtime.validation import check_sequence
from texturekit.quality import formulas
from texturekit.quality.inputs import MetricInput

if TYPE_CHECKING:
    from texturekit.quality._iqa import IqaModel


@dataclass(frozen=True)
class Metric:
    """A metric's name, which direction is better, and whether it needs a reference."""

    name: str
    higher_is_better: bool
    needs_reference: bool
    formula: Callable[..., float] | None = field(default=None, repr=False)
    """None if pyiqa computes it."""


def _compute_stsim(image: MetricInput, reference: MetricInput, variant: int) -> float:
    # Deferred: it imports scikit-learn, which would double the import time of the other metrics.
    from texturekit.quality import similarity

    return similarity.compute_stsim(image, reference, variant)


_BUILT_IN_METRICS = [
    Metric("mse", False, True, formulas.compute_mse),
    Metric("psnr", True, True, formulas.compute_psnr),
    Metric("correlation", True, True, formulas.compute_correlation),
    Metric("ssim", True, True, formulas.compute_ssim),
    Metric("stsim1", True, True, functools.partial(_compute_stsim, variant=1)),
    Metric("stsim", True, True, functools.partial(_compute_stsim, variant=2)),
    Metric("entropy", True, False, formulas.compute_entropy),
    Metric("gradient", True, False, formulas.compute_gradient),
    Metric("piqe", False, False),
    Metric("niqe", False, False),
    Metric("brisque", False, False),
]
_METRICS_BY_NAME = {each.name: each for each in _BUILT_IN_METRICS}
_FULL_REFERENCE_DEFAULTS = ("psnr", "ssim", "stsim")
_NO_REFERENCE_DEFAULTS = ("entropy", "gradient")
_SET_METRICS = ("fid", "kid", "sfid", "fid_dinov2", "inception_score")


def list_metrics() -> list[Metric]:
    """The built-in metrics. `pyiqa.list_models()` names the others that work."""
    return list(_BUILT_IN_METRICS)


def metric(name: str) -> Metric:
    """Look up a built-in metric, or any of pyiqa's. `"pyiqa:ssim"` is pyiqa's own SSIM.

    Examples
    --------
    >>> metric("niqe")
    Metric(name='niqe', higher_is_better=False, needs_reference=False)
    """
    if not isinstance(name, str):
        raise TypeError(f"a metric is given by its name, such as 'ssim'; got {name!r}")
    name = name.lower()
    if name in _METRICS_BY_NAME:
        return _METRICS_BY_NAME[name]
    pyiqa_name = name.removeprefix("pyiqa:")
    if pyiqa_name in _SET_METRICS:
        raise ValueError(f"{name} measures whole sets, not single images: use fid or kid")
    message = f"unknown metric {name!r}: choose from {', '.join(_METRICS_BY_NAME)}"
    try:
        from texturekit.quality._iqa import DEFAULT_CONFIGS
    except ModuleNotFoundError as error:
        raise ValueError(f"{message}. If it is one of pyiqa's, {error}") from error
    configs = {key.lower(): config for key, config in DEFAULT_CONFIGS.items()}
    if pyiqa_name not in configs:
        suggestions = ", ".join(difflib.get_close_matches(pyiqa_name, DEFAULT_CONFIGS, cutoff=0))
        raise ValueError(f"{message}, or one of pyiqa's, such as {suggestions}")
    config = configs[pyiqa_name]
    return Metric(name, not config.get("lower_better"), config.get("metric_mode") == "FR")


def resolve_metrics(names: Iterable[str] | str | None, has_reference: bool) -> list[Metric]:
    """Return the distinct metrics. A reference must be given if and only if one needs it."""
    if names is None:
        names = _FULL_REFERENCE_DEFAULTS if has_reference else _NO_REFERENCE_DEFAULTS
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else names
    metrics = list(dict.fromkeys(map(metric, check_sequence("metrics", listed))))
    full_reference = [each.name for each in metrics if each.needs_reference]
    if full_reference and not has_reference:
        raise ValueError(f"reference is required for {', '.join(full_reference)}")
    if has_reference and not full_reference:
        raise ValueError(f"reference is not used by {', '.join(each.name for each in metrics)}")
    return metrics


def load_models(
    metrics: Iterable[Metric], weights: FilePath | None, device: Device
) -> "dict[str, IqaModel]":
    """Return the model of each metric without a formula, by name."""
    if not (names := [each.name for each in metrics if each.formula is None]):
        return {}
    from texturekit.quality._iqa import load_model

    return {name: load_model(name, weights, device) for name in names}
