"""Extracting the features of a set as a stream, with a network or a descriptor."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from sklearn.base import clone

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor
from texturekit._image.loader import Item, LoadedImage, get_item_name, load_image
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, Device, FilePath
from texturekit.descriptors.base import Descriptor
from texturekit.quality.scales import classify_scale
from texturekit.quality.sources import STANDARD_NETWORK, FeatureSource

if TYPE_CHECKING:
    from texturekit.quality.networks import NetworkExtractor

# These parameters do not affect the features.
_RUNTIME_KEYS = ("n_jobs", "device", "channel_axis", "channel_names_")

type SetExtractor = _DescriptorExtractor | NetworkExtractor
"""`prepare_image` runs on any thread, and `extract_batch` returns one row per prepared image."""


class _DescriptorExtractor:
    """Uses a descriptor instead of a network."""

    batch_size = 16

    def __init__(self, descriptor: Descriptor) -> None:
        descriptor.validate()
        self._compute_rows = RowExtractor.from_descriptor(descriptor).compute_rows
        canonical = clone(descriptor)
        for part in (canonical, *canonical.get_params().values()):
            if isinstance(part, Descriptor):
                defaults = inspect.signature(type(part)).parameters
                part.set_params(**{k: defaults[k].default for k in _RUNTIME_KEYS if k in defaults})
        digest = joblib.hash(_collect_state(descriptor))[:12]
        self.source = FeatureSource(" ".join(repr(canonical).split()), digest)

    def prepare_image(self, image: LoadedImage, context: ExtractionContext) -> Array:
        return self._compute_rows([image], context)[0]

    def extract_batch(self, batch: Sequence[Array]) -> Array:
        return np.stack(batch)


def _collect_state(value: Any) -> Any:
    """Return what determines a descriptor's features, with the same hash in every process."""
    if isinstance(value, Descriptor):
        # The hash depends on the order, and saved statistics have a Concat's parts last.
        keys = sorted(vars(value), key=lambda key: key == "fitted_parts_")
        fitted = {key: vars(value)[key] for key in keys if key.endswith("_")}
        value = value._get_digest_parameters() | fitted
        value = {key: each for key, each in value.items() if key not in _RUNTIME_KEYS}
    if hasattr(value, "state_dict"):
        return [weights.cpu().float().numpy() for weights in value.state_dict().values()]
    if isinstance(value, dict):
        return repr({k: joblib.hash(_collect_state(v)) for k, v in value.items() if v is not None})
    return list(map(_collect_state, value)) if isinstance(value, list | tuple) else value


def make_extractor(
    network: Any, layer: str | None, resize: str, weights: FilePath | None, device: Device
) -> SetExtractor:
    """Return the extractor of a descriptor, timm name or module, or the standard one for None."""
    is_standard = network is None or (isinstance(network, str) and network == STANDARD_NETWORK)
    if layer is not None and (is_standard or isinstance(network, Descriptor)):
        raise ValueError("layer requires network to be a timm name or a module")
    if isinstance(network, Descriptor):
        if resize != "clean":
            raise ValueError("resize applies only to networks: a descriptor uses the original size")
        return _DescriptorExtractor(network)
    if is_standard:
        from texturekit.quality import _iqa  # noqa: F401  (Report iqa as missing, not torch.)
    from texturekit.quality import networks

    if is_standard:
        return networks.load_inception_extractor(STANDARD_NETWORK, resize, weights, device)
    return networks.load_backbone_extractor(network, layer, resize, device)


def stream_features(
    extractor: SetExtractor,
    items: Sequence[Item],
    context: ExtractionContext,
    skip_unreadable: bool,
    advance: Callable[[int], object],
    scales: dict[str, str],
) -> Iterator[Array]:
    """Yield tables of finite features, one for each batch of the extractor.

    `scales` receives the name of one image of each scale.
    """

    def prepare_item(item: Item, index: int, context: ExtractionContext) -> Array:
        image = load_image(item, index)
        scales.setdefault(classify_scale(image), image.name)
        return extractor.prepare_image(image, context)

    prepared = process_items(
        prepare_item,
        items,
        context,
        skipped_errors=(ImageReadError,) if skip_unreadable else (),
        advance=advance,
        max_chunk_size=extractor.batch_size,
    )
    for batch in map(dict, itertools.batched(prepared, extractor.batch_size, strict=False)):
        rows = extractor.extract_batch(list(batch.values()))
        if not np.isfinite(rows).all():
            index = list(batch)[np.isfinite(rows).all(axis=1).argmin()]
            raise ValueError(f"the features of {get_item_name(items[index], index)} are not finite")
        yield rows
