"""The parts of the report that need a dataset or its settings, as plain text and arrays."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from texturekit._image.layout import as_channels_last
from texturekit._image.loader import load_input
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation.protocols import Fold
from texturekit.report.page import ConfusedPair

_MAX_CONFUSED_PAIRS = 6


def format_settings(settings: Mapping[str, Any], value_ranges: list[str]) -> dict[str, str]:
    """Return the settings that had an effect, as text."""
    displayed = {**settings, "value_range": value_ranges, "command": None}
    if settings["noise_range"]:
        displayed["noise_range"] = "{:g} to {:g}".format(*settings["noise_range"])
    if not settings["degradations"]:
        displayed["degrade"] = None
    return {
        name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in displayed.items()
        if value is not None and (not isinstance(value, list) or value)
    }


def find_confused_pairs(
    dataset: Dataset,
    folds: Sequence[Fold],
    predictions: pd.DataFrame,
    confusion: pd.DataFrame,
    channel_axis: int | None,
) -> list[ConfusedPair]:
    """Return the most frequent misclassifications of one model, each with example images."""
    errors = confusion.to_numpy() * (1 - np.eye(len(confusion), dtype=int))
    train_indices, pairs = {fold.name: fold.train for fold in folds}, []
    for flat_index in np.argsort(-errors, axis=None, kind="stable")[:_MAX_CONFUSED_PAIRS]:
        row, column = divmod(int(flat_index), len(confusion))
        if not (count := int(errors[row, column])):
            break
        true, predicted = classes = confusion.index[row], confusion.index[column]
        cases = predictions[(predictions["true"] == true) & (predictions["predicted"] == predicted)]
        train = train_indices[cases["split"].iloc[0]]
        of_true, of_predicted = (train[np.argmax(dataset.labels[train] == c)] for c in classes)
        examples = of_true, cases.index[0], of_predicted
        images = [_read_example(dataset, index, channel_axis) for index in examples]
        fraction = count / confusion.iloc[row].sum()
        pairs.append(ConfusedPair(str(true), str(predicted), count, fraction, images))
    return pairs


def _read_example(dataset: Dataset, index: Any, channel_axis: int | None) -> tuple[str, Array]:
    name = PurePath(dataset.names[index]).name
    try:
        image = load_input(as_channels_last(dataset.images[index], channel_axis))
        return name, image.as_array()[len(image.pixels) // 2] if image.scan else image.as_array()
    except ImageReadError:  # The scores must not be lost because a file has since moved.
        return f"{name} (not readable)", np.full((1, 1), 240, np.uint8)
