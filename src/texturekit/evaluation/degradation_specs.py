"""Degradations by name."""

import itertools
from typing import Any

from texturekit._runtime.validation import check_sequence
from texturekit.evaluation.camera_degradations import JPEGCompression, Rescaling, Rotation
from texturekit.evaluation.degradations import (
    Degradation,
    GaussianBlur,
    GaussianNoise,
    SaltAndPepper,
)
from texturekit.evaluation.specs import as_list, resolve_spec

DEGRADATIONS = {
    cls.name: cls
    for cls in (GaussianNoise, SaltAndPepper, GaussianBlur, Rotation, Rescaling, JPEGCompression)
}


def make_degradations(choices: Any) -> list[Degradation]:
    """Return the distinct degradations in `choices`. The text `noise:psnr=40,30,20` gives three."""
    degradations = []
    for choice in [] if choices is None else as_list(choices):
        if isinstance(choice, Degradation):
            degradations.append(choice)
        elif isinstance(choice, str):
            cls, settings = resolve_spec("degradation", choice, DEGRADATIONS)
            levels = itertools.product(*(check_sequence(*item) for item in settings.items()))
            degradations += [cls(**dict(zip(settings, level, strict=True))) for level in levels]
        else:
            raise TypeError(f"degradations must be Degradation objects or names, got {choice!r}")
    by_name: dict[str, Degradation] = {}
    for degradation in degradations:
        first = by_name.setdefault(str(degradation), degradation)
        # Only the built-in names are known to show every parameter.
        if first is not degradation and not (
            type(first) is type(degradation) and type(first) in DEGRADATIONS.values()
        ):
            raise ValueError(f"two degradations are named {first}: give each its own `name`")
    return list(by_name.values())
