"""FID and KID between sets of images."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.protocol import find_channel_axis
from texturekit._extraction.range_fitting import find_unranged_channels
from texturekit._image.layout import as_channels_last_batch
from texturekit._image.loader import Images, Item
from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.progress import ProgressOption, open_progress_display, track_progress
from texturekit._runtime.typing import Device, FilePath, ValueRange
from texturekit.descriptors.base import Descriptor
from texturekit.quality.distributions import (
    SetDistance,
    compute_fid,
    make_kid_function,
    warn_if_few_samples,
)
from texturekit.quality.features import make_extractor, stream_features
from texturekit.quality.pairing import list_images
from texturekit.quality.scales import INTEGER, check_scales
from texturekit.quality.set_ranges import (
    check_ranges,
    fit_set_range,
    get_relative_range,
    record_range,
)
from texturekit.quality.set_statistics import (
    SetStatistics,
    accumulate_statistics,
    check_feature_counts,
    check_sample_count,
    check_unknown_sources,
)
from texturekit.quality.sources import (
    PYTORCH_FID_SOURCE,
    STANDARD_NETWORK,
    check_sources,
    select_source,
)
from texturekit.quality.value_range import (
    RangeArgument,
    as_run_range,
    run_with_range,
    should_learn_range,
)

type ImageSet = Images | FilePath | SetStatistics


class Options(TypedDict, total=False):
    """The keyword arguments that `fid` documents."""

    layer: str | None
    resize: str | None
    value_range: RangeArgument
    weights: FilePath | None
    device: Device
    skip_unreadable: bool
    n_jobs: int | None
    progress: ProgressOption


def fid(a: ImageSet, b: ImageSet, network: Any = None, **options: Unpack[Options]) -> SetDistance:
    """The Fréchet Inception distance (Heusel et al. 2017) between two sets. Lower is closer.

    Images are read as a stream. Small sets inflate the distance, with a warning; see `kid`.

    Parameters
    ----------
    a, b
        A directory, a `Dataset`, a batch of images, a `SetStatistics`, or the file it was saved to.
        Or an `.npz` file with `mu` and `sigma`, as pytorch-fid saves.
        Statistics from another network, weights or resize are rejected, and so are those whose
        learned value range the other set does not share.
    network
        The feature extractor. By default `"fid-inception"`, the network of published scores,
        through pyiqa. Or a timm name, a `torch.nn.Module`, or any descriptor.
    layer
        The layer of a timm model or module to average over positions. By default a timm model
        gives the input of its classifier, and another module its output.
    resize
        `"clean"` is antialiased bicubic, as in Parmar et al. (2022). `"legacy"` is the bilinear
        resize of pytorch-fid, which turns fine textures into coarse ones. The default is
        `"clean"`, or `"legacy"` beside statistics saved by pytorch-fid.
    value_range, weights, device, n_jobs, progress
        As in `score`.
    skip_unreadable
        Skip files that cannot be read, with one warning.

    Returns
    -------
    SetDistance
        A float that also has the attributes `network`, `weights`, `resize`, `n_a` and `n_b`.

    Examples
    --------
    >>> import texturekit as tk
    >>> from skimage.data import brick, grass
    >>> bricks, grasses = brick().reshape(32, 16, 512), grass().reshape(32, 16, 512)
    >>> fid(bricks, bricks, tk.Moments())
    SetDistance(0.0, network='Moments()', weights='...', resize='none', n_a=32, n_b=32)
    >>> fid(bricks, grasses, tk.Moments()) > 100
    True
    """
    sets = describe_sets({"the first set": a, "the second set": b}, network, **options)
    warn_if_few_samples(sets)
    return compute_fid(*sets.values())


def kid(a: ImageSet, b: ImageSet, network: Any = None, **options: Unpack[Options]) -> SetDistance:
    """The kernel Inception distance (Bińkowski et al. 2018), with the parameters of `fid`.

    It is unbiased, so it suits small sets and can be below zero. Of a larger set it uses 5,000
    images, drawn with a fixed seed. Papers often print it times 100 or 1,000.
    """
    sets = _open_for_kid({"the first set": a, "the second set": b})
    return make_kid_function()(*describe_sets(sets, network, **options).values())


def fid_matrix(
    sets: Mapping[str, ImageSet] | Sequence[ImageSet],
    network: Any = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The FID of every pair of sets, each of which is read once.

    `sets` is a dict by name, or a list. The other parameters are those of `fid`. The diagonal is
    zero, and the table's `attrs` hold the `network`, `weights`, `resize` and each set's `n`.
    """
    statistics = describe_sets(_as_named_sets(sets), network, **options)
    warn_if_few_samples(statistics)
    return _build_matrix("FID", statistics, compute_fid)


def kid_matrix(
    sets: Mapping[str, ImageSet] | Sequence[ImageSet],
    network: Any = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The KID of every pair of sets, as `fid_matrix` gives their FID."""
    statistics = describe_sets(_open_for_kid(_as_named_sets(sets)), network, **options)
    return _build_matrix("KID", statistics, make_kid_function())


def describe_set(
    images: ImageSet, network: Any = None, **options: Unpack[Options]
) -> SetStatistics:
    """A set's statistics, to `save` or to use instead of its images. Options are as in `fid`."""
    return describe_sets({"the set": images}, network, **options)["the set"]


def describe_sets(
    sets: Mapping[str, ImageSet],
    network: Any = None,
    *,
    layer: str | None = None,
    resize: str | None = None,
    value_range: RangeArgument = None,
    weights: FilePath | None = None,
    device: Device = None,
    skip_unreadable: bool = False,
    n_jobs: int | None = None,
    progress: ProgressOption = True,
) -> dict[str, SetStatistics]:
    """Return the statistics of each set. Arguments are validated before any image is read."""
    opened = {name: _open_set(image_set) for name, image_set in sets.items()}
    statistics = {name: each for name, each in opened.items() if isinstance(each, SetStatistics)}
    pending = {name: each for name, each in opened.items() if not isinstance(each, SetStatistics)}
    for name, items in pending.items():
        check_sample_count(name, len(items))
    is_learning, value_range = should_learn_range(value_range), as_run_range(value_range)
    check_ranges(statistics, value_range if pending and isinstance(value_range, tuple) else None)
    sources = {name: each.source for name, each in statistics.items()}
    check_feature_counts(statistics)
    check_unknown_sources(statistics, network, len(pending))
    if resize is None:
        is_legacy = PYTORCH_FID_SOURCE in sources.values() and not isinstance(network, Descriptor)
        resize = "legacy" if is_legacy else "clean"
    if not pending and network is None:
        check_sources(sources)
        return statistics
    for name, source in sources.items():
        if network is None and source.network != STANDARD_NETWORK:  # Avoids a download.
            raise ValueError(f"{name} has the features of {source}: choose the same network")
    extractor = make_extractor(network, layer, resize, weights, device)
    check_sources(sources | {"this run": extractor.source})
    skipped: list[str] = []
    descriptor = network if isinstance(network, Descriptor) else None
    channels = frozenset([None]) if descriptor is None else find_unranged_channels(descriptor)
    if descriptor is not None:
        axis = find_channel_axis(descriptor)
        pending = {name: as_channels_last_batch(items, axis) for name, items in pending.items()}
    own_range = getattr(descriptor, "value_range_", None)

    def describe_pending(context: ExtractionContext) -> dict[str, SetStatistics]:
        if is_learning and (saved_range := get_relative_range(statistics)):
            # It applies to floats in [0, 1] too, which would not ask for a range.
            context.range_policy = context.range_policy._replace(fitted_range=saved_range)
        extracted, policy = {}, context.range_policy
        # A set that was saved under this range of more than 8 bits does not align with unit floats.
        is_wide = (explicit := policy.explicit_range) and explicit[1] - explicit[0] > 255
        names = [name for name, each in statistics.items() if each.value_range == explicit]
        examples = {INTEGER: names[0]} if is_wide and names else {}
        skipped.clear()
        for name, items in pending.items():
            scales: dict[str, str] = {}
            with (
                open_progress_display(progress) as display,
                track_progress(display, f"Reading {name}", len(items)) as advance,
            ):
                rows = stream_features(extractor, items, context, skip_unreadable, advance, scales)
                extracted[name] = accumulate_statistics(rows, extractor.source, name)
            if channels:
                examples |= {scale: f"{image} of {name}" for scale, image in scales.items()}
                check_scales(examples, policy.override_with(descriptor) if own_range else policy)
                extracted[name] = record_range(extracted[name], scales, policy, statistics)
            skipped.extend(context.diagnostics.skipped.values())
            context.diagnostics.skipped.clear()
        return extracted

    def fit_range() -> ValueRange | None:
        images = list(itertools.chain(*pending.values()))
        return fit_set_range(statistics, images, None if None in channels else channels, n_jobs)

    statistics |= run_with_range(describe_pending, value_range, (), n_jobs, fit_range)[0]
    if skipped:
        emit_warning(f"skipped {len(skipped):,} unreadable files: {format_name_list(skipped, 3)}")
    check_ranges(statistics)
    check_feature_counts(statistics)
    return {name: statistics[name] for name in sets}


def _open_set(image_set: ImageSet) -> SetStatistics | Sequence[Item]:
    if isinstance(image_set, str | os.PathLike) and Path(image_set).is_file():
        return SetStatistics.load(image_set)
    return image_set if isinstance(image_set, SetStatistics) else list_images(image_set)


def _as_named_sets(sets: Mapping[str, ImageSet] | Sequence[ImageSet]) -> Mapping[str, ImageSet]:
    if isinstance(sets, str | os.PathLike):
        raise TypeError("expected several sets but got one path; pass a list or a dict by name")
    if not isinstance(sets, Mapping):
        sets = {
            os.fspath(each) if isinstance(each, str | os.PathLike) else f"set {index}": each
            for index, each in enumerate(sets)
        }
    if len(sets) < 2:
        raise ValueError(f"a matrix needs at least 2 different sets, got {len(sets)}")
    return sets


def _open_for_kid(sets: Mapping[str, ImageSet]) -> dict[str, ImageSet]:
    """Open the sets, and reject those without samples before any image is read."""
    opened: dict[str, ImageSet] = {name: _open_set(each) for name, each in sets.items()}
    for name, each in opened.items():
        if isinstance(each, SetStatistics):
            each.check_samples(name, "KID")
    return opened


def _build_matrix(
    distance_name: str,
    sets: Mapping[str, SetStatistics],
    compute_distance: Callable[[SetStatistics, SetStatistics], float],
) -> pd.DataFrame:
    statistics, values = list(sets.values()), np.zeros((len(sets), len(sets)))
    for i, j in itertools.combinations(range(len(sets)), 2):
        values[i, j] = values[j, i] = compute_distance(statistics[i], statistics[j])
    names = pd.Index(list(sets), dtype=object)
    table = pd.DataFrame(values, names.rename("set"), names)
    counts = {name: each.n for name, each in sets.items()}
    source = select_source(each.source for each in statistics)
    table.attrs.update(vars(source).items(), distance=distance_name, n=counts)
    return table
