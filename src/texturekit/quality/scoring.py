"""A table of scores for many images."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import Images, Item
from texturekit._runtime.progress import ProgressOption, open_progress_display, track_progress
from texturekit._runtime.typing import Device, FilePath
from texturekit.quality.catalogue import load_models, resolve_metrics
from texturekit.quality.pairing import list_images, list_references
from texturekit.quality.score_table import ScoreRequest, ScoreTable
from texturekit.quality.value_range import (
    RangeArgument,
    as_run_range,
    run_with_range,
    should_learn_range,
)


def score(
    images: Images | FilePath | Mapping[str, Images | FilePath],
    metrics: Iterable[str] | str | None = None,
    reference: Images | Item | Mapping[str, Images | Item] | None = None,
    *,
    value_range: RangeArgument = None,
    weights: FilePath | None = None,
    device: Device = None,
    n_jobs: int | None = None,
    progress: ProgressOption = True,
) -> pd.DataFrame:
    """Score many images with several metrics, reading each image once.

    An image that cannot be read or measured gets NaN, and one warning covers all such images.
    If every score fails with an error, the first is raised.

    Parameters
    ----------
    images
        A directory, a `Dataset`, or a batch of arrays, paths or `(image, mask)` pairs. Several
        sets go in a dict by name.
    metrics
        Names from `list_metrics` or from pyiqa. By default entropy and gradient, or PSNR, SSIM
        and STSIM if there is a reference.
    reference
        A directory, whose files are paired with the images by name, ignoring suffixes; a batch,
        paired in order; or one image or `(image, mask)` pair for all. Or a dict of these, with the
        keys of `images`. For two images, a tuple is a batch unless its second item is binary.
    value_range
        The values of black and white, needed unless images are uint8 or floats in [0, 1].
        uint8 images keep 0 to 255 under a range for deeper data. `"learn"` fits one range to all
        images. With a reference it takes only 0 to 65535, for a uint16 pair that needs 16 bits.
    weights
        A directory of pyiqa's model files, so that none is downloaded. By default the one that
        TEXTUREKIT_WEIGHTS names.
    device
        Where pyiqa's models run. By default the GPU if there is one.
    n_jobs
        The number of threads that read images and compute the metrics without a model.
    progress
        Whether to show a bar in a terminal or notebook.

    Returns
    -------
    pandas.DataFrame
        One column per metric and one row per image, indexed by `image`, or by `set` and `image`.
        Its `attrs` hold `higher_is_better` by metric, the explicit or learned `value_range`, and
        `problems`, the reason for each NaN score by row index.

    Examples
    --------
    >>> import numpy as np
    >>> table = score([np.eye(2), np.zeros((2, 2))], ["entropy", "mse"], reference=np.eye(2))
    >>> table
             entropy      mse
    image
    image 0      1.0      0.0
    image 1      0.0  32512.5
    >>> table.attrs["higher_is_better"]
    {'entropy': True, 'mse': False}
    """
    selected_metrics = resolve_metrics(metrics, reference is not None)
    sets: Mapping[Any, Any] = images if isinstance(images, Mapping) else {None: images}
    references: Mapping[Any, Any]
    if isinstance(reference, Mapping):
        references = reference
    else:  # An iterator can be read only once.
        common_reference = list_images(reference) if hasattr(reference, "__next__") else reference
        references = dict.fromkeys(sets, common_reference)
    if references.keys() != sets.keys():
        raise ValueError("a dict of references needs a dict of images with the same keys")
    requests, set_names = list[ScoreRequest](), []
    for name, image_set in sets.items():
        items = list_images(image_set)
        paired = list_references(references[name], image_set, items)
        requests += map(ScoreRequest, items, paired, range(len(items)), strict=True)
        set_names += [name] * len(items)
    if not requests:
        raise ValueError("there are no images")
    models = load_models(selected_metrics, weights, device)

    # A range that was fitted to all images would make a pair's score depend on the other pairs.
    infer_peak = reference is not None and should_learn_range(value_range)
    value_range = None if infer_peak else as_run_range(value_range)

    def compute_table(context: ExtractionContext) -> ScoreTable:
        with (
            open_progress_display(progress) as display,
            track_progress(display, "Scoring", len(requests)) as advance,
        ):
            score_table = ScoreTable(requests, selected_metrics, models, infer_peak)
            return score_table.compute_scores(context, advance)

    all_items = (item for request in requests for item in request.items)
    result, used_range = run_with_range(compute_table, value_range, all_items, n_jobs)
    problems = result.report_problems()
    index = pd.Index([request.name for request in requests], dtype=object, name="image")
    if isinstance(images, Mapping):
        index = pd.MultiIndex.from_arrays([pd.Index(set_names, dtype=object, name="set"), index])
    table = pd.DataFrame(result.scores, index, [each.name for each in selected_metrics])
    table.attrs = {
        "higher_is_better": {each.name: each.higher_is_better for each in selected_metrics},
        "value_range": used_range or result.inferred_range,
        "problems": problems,
    }
    return table
