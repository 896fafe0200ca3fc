"""What produced the features of a set, and which sets are comparable."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import override

STANDARD_NETWORK, STANDARD_SIZE, STANDARD_FEATURE_COUNT = "fid-inception", 299, 2048
RESIZE_DESCRIPTIONS = {"clean": "antialiased bicubic", "legacy": "bilinear without antialiasing"}
UNRECORDED = "unrecorded"


@dataclass(frozen=True)
class FeatureSource:
    """The extractor of a set's features. Sets are comparable if their recorded fields are equal."""

    network: str = "given features"
    weights: str = "none"
    """A digest of the network's weights, or of a descriptor's parameters and fitted state."""
    resize: str = "none"

    @override
    def __str__(self) -> str:
        return f"{self.network} (weights {self.weights}, resize {self.resize})"


def format_resize(resize: str, size: int) -> str:
    return f"{RESIZE_DESCRIPTIONS[resize]} to {size} x {size}"


PYTORCH_FID_SOURCE = FeatureSource(
    STANDARD_NETWORK, UNRECORDED, format_resize("legacy", STANDARD_SIZE)
)
UNKNOWN_SOURCE = FeatureSource(UNRECORDED, UNRECORDED, UNRECORDED)


def select_source(sources: Iterable[FeatureSource]) -> FeatureSource:
    """Return the most complete of comparable sources."""
    return min(sources, key=lambda source: astuple(source).count(UNRECORDED))


def check_sources(sources: Mapping[str, FeatureSource]) -> None:
    """Reject sources, keyed by the name of their set, that differ in a recorded field."""
    for (first, one), (second, other) in itertools.combinations(sources.items(), 2):
        fields = zip(astuple(one), astuple(other), strict=True)
        if any(a != b and UNRECORDED not in (a, b) for a, b in fields):
            raise ValueError(
                f"the features are not comparable: {first} uses {one}, but {second} uses {other}; "
                "choose the same network and resize"
            )
