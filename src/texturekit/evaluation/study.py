"""`evaluate`: every descriptor with every classifier, on every split, clean and degraded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from texturekit._extraction.range_fitting import fit_value_range
from texturekit._image.value_range import RangePolicy, RunRange, check_value_range
from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.progress import (
    Display,
    ProgressOption,
    open_progress_display,
)
from texturekit._runtime.typing import ValueRange
from texturekit._runtime.validation import check_choice, check_flag, check_integer
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation.classifiers import is_image_classifier, make_classifier, split_pipeline
from texturekit.evaluation.copies import check_copies, find_originals
from texturekit.evaluation.degradation_specs import make_degradations
from texturekit.evaluation.features import SplitExtractor
from texturekit.evaluation.fitting import RetrievalOptions, iter_runs
from texturekit.evaluation.inputs import find_model_channel_axis, find_model_channels
from texturekit.evaluation.neighbours import NearestNeighbours
from texturekit.evaluation.protocols import Fold, check_fold, get_protocol_name, make_folds
from texturekit.evaluation.results import Results
from texturekit.evaluation.retrieval import check_ranks
from texturekit.evaluation.sources import ImageSource
from texturekit.evaluation.specs import index_by_name

# The descriptor name, in tables, of a classifier that takes images.
_NETWORK_INPUT_NAME = "pixels"

type _Models = Mapping[tuple[str, str], Pipeline]


def evaluate(
    dataset: Dataset,
    descriptors: Any = "signature",
    classifiers: Any = "1nn",
    *,
    cv: Any = None,
    repeats: int = 1,
    metric: str | None = None,
    degradations: Any = None,
    degrade: str = "test",
    retrieval: bool | int | Sequence[int] | None = False,
    value_range: ValueRange | None = None,
    skip_unreadable: bool = False,
    allow_copies: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: ProgressOption = False,
) -> Results:
    """Score every descriptor with every classifier. Nothing is fitted on a test image.

    Parameters
    ----------
    dataset
        A `Dataset`.
    descriptors, classifiers
        One, a list, or a dict by name, of what `make_classifier` takes. By default `Signature`
        and the nearest neighbour.
    cv
        The protocol: `own`, `half`, `50/20/30`, `80/10/10`, `kfold:k=5`, `group-kfold:k=5`,
        `leave-group-out` or `shots:n=5,repeats=20`; a number of folds; a scikit-learn splitter; or
        `(train, test)` pairs. By default the dataset's own splits, or else groups are left out,
        or else 5-fold.
    repeats
        How often to draw a random protocol.
    metric
        The distance of `1nn` and `knn`: by default `chi2` for histograms, `euclidean` for
        `FisherVector`, or else `standardised`.
    degradations
        Scored in addition to clean images: `Degradation` objects, or text like `noise:psnr=40,30`,
        `noise:sigma=5`, `salt-pepper:amount=0.05`, `blur:sigma=1,2`, `rotation:angle=15,45`,
        `rescale:factor=0.5,2` and `jpeg:quality=50,10`.
    degrade
        `test` trains on clean images; `all` degrades the training images too.
    retrieval
        Also score each descriptor's ranking of a split's training images by their distance to each
        test image: mean average precision, and precision at these ranks. True is 1, 5 and 10.
    value_range
        `(low, high)` for descriptors that need one and have none. Without it, uint8 is 0 to 255,
        floats in [0, 1] are 0 to 1, and other data's is fitted on each split's training images.
        uint8 images keep 0 to 255 under a range for other data, such as `(0, 4095)`.
    skip_unreadable
        Skip files that cannot be read, and list them in `Results.skipped`.
    allow_copies
        Score a split that tests an image identical to a training image. By default it is an error.
    random_state
        The seed of splits, noise and classifiers. None draws one, and `Results.settings` stores it.
    n_jobs
        The number of threads, as in scikit-learn: None is one and -1 is all cores.
    progress
        Whether to show progress bars, or a Rich display to add them to.

    Returns
    -------
    Results
        The scores as tables, with the predictions behind them.

    Examples
    --------
    >>> import texturekit as tk
    >>> from skimage.data import brick, grass
    >>> strips = [*np.split(brick(), 8), *np.split(grass(), 8)]
    >>> data = tk.Dataset(strips, ["brick"] * 8 + ["grass"] * 8)
    >>> tk.evaluate(data, tk.LBP(), cv="half").table[["descriptor", "classifier", "accuracy"]]
      descriptor classifier  accuracy
    0        LBP        1nn       1.0
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"dataset must be a Dataset, got {type(dataset).__name__}: "
            "see tk.Dataset, tk.datasets.load and tk.datasets.load_folder"
        )
    if random_state is None:
        random_state = int(np.random.default_rng().integers(2**32))
    seed = check_integer("random_state", random_state, 0, 2**32 - 1)
    value_range = None if value_range is None else RunRange(check_value_range(value_range))
    check_choice("degrade", degrade, ("test", "all"))
    check_flag("skip_unreadable", skip_unreadable)
    check_flag("allow_copies", allow_copies)
    degradation_list = make_degradations(degradations)
    options = {"metric": metric, "value_range": value_range, "random_state": seed, "n_jobs": n_jobs}
    # An iterator can be read only once.
    descriptors, classifiers = (
        list(each) if isinstance(each, Iterator) else each for each in (descriptors, classifiers)
    )
    models = make_models(descriptors, classifiers, **options)
    folds = make_folds(dataset, cv, repeats=repeats, random_state=seed)
    min_train_size = min(len(fold.train) for fold in folds)
    for model in models.values():
        if isinstance(model[-1], NearestNeighbours):
            check_integer("k", model[-1].k, 1, min_train_size)
    ranks = None
    if retrieval is not False and retrieval is not None:
        ranks = check_ranks("retrieval", None if retrieval is True else retrieval, min_train_size)

    source = ImageSource(
        dataset, seed, RangePolicy(value_range), find_model_channel_axis(models.values())
    )
    with open_progress_display(progress) as display:
        extractor = _run_first_pass(source, models, folds, skip_unreadable, n_jobs, display)
        if unreadable := extractor.diagnostics.skipped:
            folds = [_drop_indices(fold, list(unreadable), dataset) for fold in folds]
        originals = find_originals(source, extractor.indices, extractor.checksums, n_jobs)
        folds = check_copies(dataset, folds, originals, allow_copies)
        if common_range := _find_mixed_dtype_range(extractor, models):
            models = make_models(
                descriptors, classifiers, **options | {"value_range": common_range}
            )
            extractor = _run_first_pass(source, models, folds, False, n_jobs, display)
        if value_range is None and any(each.needs_range for each in degradation_list):
            # Noise is added to each colour, whose range is wider than that of the luma.
            channels = find_model_channels(models.values())
            items = source.get_named_items(extractor.indices)
            fitted_range = fit_value_range(items, channels if channels - {None} else None, n_jobs)
            source.range_policy = RangePolicy(fitted_range=fitted_range)
        retrieval_options = None if ranks is None else RetrievalOptions(ranks.tolist(), metric)
        conditions = [None, *degradation_list]
        runs = list(iter_runs(extractor, models, folds, conditions, degrade, retrieval_options))

    extractor.diagnostics.emit_warnings()
    skipped = {dataset.names[index]: message for index, message in unreadable.items()}
    if skipped:
        emit_warning(f"skipped unreadable images: {format_name_list(list(skipped))}")
    settings = {
        "cv": get_protocol_name(dataset, cv),
        "repeats": repeats,
        "degradations": [str(each) for each in degradation_list],
        "degrade": degrade,
        "retrieval": None if ranks is None else ranks.tolist(),
        "noise_range": source.range_policy.fitted_range,
        **options,
    }
    return Results(dataset, runs, models, settings, skipped)


def make_models(descriptors: Any, classifiers: Any, **options: Any) -> _Models:
    """Return the `make_classifier` pipeline of each pair, by descriptor and classifier name."""
    named = index_by_name("classifiers", classifiers)
    networks = {name: each for name, each in named.items() if is_image_classifier(each)}
    models = {}
    if others := {name: each for name, each in named.items() if name not in networks}:
        if descriptors is None:
            raise TypeError(f"{next(iter(others))} needs a descriptor, but descriptors is None")
        for name, descriptor in index_by_name("descriptors", descriptors).items():
            if networks and name == _NETWORK_INPUT_NAME:
                raise ValueError(f"{name!r} names the input of networks: rename that descriptor")
            for key, classifier in others.items():
                models[name, key] = make_classifier(descriptor, classifier, **options)
    for key, network in networks.items():
        models[_NETWORK_INPUT_NAME, key] = make_classifier(None, network, **options)
    return models


def _run_first_pass(
    source: ImageSource,
    models: _Models,
    folds: Sequence[Fold],
    skip_unreadable: bool,
    n_jobs: int | None,
    display: Display,
) -> SplitExtractor:
    pipelines = {name: split_pipeline(model)[0] for (name, _), model in models.items()}
    non_negative_names = {name for (name, _), model in models.items() if _is_positive_only(model)}
    extractor = SplitExtractor(source, pipelines, non_negative_names, n_jobs, display)
    extractor.extract_clean_features(folds, skip_unreadable)
    return extractor


def _find_mixed_dtype_range(extractor: SplitExtractor, models: _Models) -> ValueRange | None:
    """Return the range that aligns deeper images with uint8 ones, or raise if none is certain.

    A split may separate the dtypes, so all images are checked. The result is the whole scale of a
    dtype, so it is not learned from test images.
    """
    channels = find_model_channels(models.values(), unranged_only=True)
    if len(extractor.dtype_numbers) == 1 or not channels:
        return None
    items = extractor.source.get_named_items(extractor.indices)
    value_range = fit_value_range(items, channels, extractor.n_jobs)
    return value_range if np.dtype(np.uint8).num in extractor.dtype_numbers else None


def _is_positive_only(model: Pipeline) -> bool:
    step = split_pipeline(model)[1][0]
    return isinstance(step, BaseEstimator) and get_tags(step).input_tags.positive_only


def _drop_indices(fold: Fold, indices: list[int], dataset: Dataset) -> Fold:
    train, test, validation = (subset[~np.isin(subset, indices)] for subset in fold.subsets)
    fold = Fold(fold.name, train, test, validation, fold.separation)
    check_fold(dataset, fold)
    return fold
