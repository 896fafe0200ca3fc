"""The predictions of one model on one split, and the scores of several such runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from texturekit._runtime.typing import Integers, ValueRange
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation import scores
from texturekit.evaluation.degradations import Degradation, find_level
from texturekit.evaluation.protocols import SEPARATIONS, Fold
from texturekit.report.summaries import CLEAN


@dataclass(frozen=True)
class SavedDegradation:
    """The level and the name of a degradation, as saved results record them."""

    level: float
    text: str

    @override
    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Run:
    """What one descriptor and classifier predicted for one split's test images."""

    descriptor: str
    classifier: str
    degradation: Degradation | SavedDegradation | None
    fold: Fold
    predicted: Integers
    """Indices into `Dataset.classes`."""
    n_features: int | None
    seconds_per_image: float
    value_range: ValueRange | None
    retrieval: Mapping[str, float] | None = None
    """The descriptor's scores with the test images as queries among the training images."""

    @property
    def key(self) -> tuple[str, str, str]:
        """The descriptor, classifier and degradation names, common to the runs of all splits."""
        return self.descriptor, self.classifier, str(self.degradation or CLEAN)

    @property
    def level(self) -> float:
        """The level of the degradation, or NaN."""
        return find_level(self.degradation) if self.degradation else np.nan


def concatenate_runs(runs: Sequence[Run]) -> tuple[Integers, Integers]:
    """Return the dataset index and the predicted class index of every test in `runs`."""
    indices = np.concatenate([run.fold.test for run in runs])
    return indices, np.concatenate([run.predicted for run in runs])


def compute_score_row(
    runs: Sequence[Run], dataset: Dataset, truth: Integers, protocol: str
) -> dict[str, Any]:
    """Return the scores of one model over `runs`. `truth` has each image's class index."""
    first, sizes = runs[0], [len(run.predicted) for run in runs]
    accuracies = [np.mean(run.predicted == truth[run.fold.test]) for run in runs]
    accuracy = float(np.average(accuracies, weights=sizes))
    indices, predicted = concatenate_runs(runs)
    counts = scores.compute_confusion_matrix(truth[indices], predicted, int(truth.max()) + 1)
    test_indices, sources = np.unique(indices), dataset.sources
    area_count = len(test_indices if sources is None else np.unique(sources[test_indices]))
    low, high = scores.compute_wilson_interval(accuracy, area_count)
    value_low, value_high = first.value_range or (np.nan, np.nan)
    retrieval = [run.retrieval or {} for run in runs]
    return {
        "dataset": dataset.name,
        "split": first.fold.name,
        "descriptor": first.descriptor,
        "classifier": first.classifier,
        "accuracy": accuracy,
        "accuracy_std": np.std(accuracies, ddof=1) if len(runs) > 1 else np.nan,
        "accuracy_low": low,
        "accuracy_high": high,
        **scores.compute_macro_scores(counts),
        "degradation": first.key[2],
        "level": first.level,
        "ms_per_image": 1000 * np.mean([run.seconds_per_image for run in runs]),
        "n_features": first.n_features,
        "n_splits": len(runs),
        "n_train": len(first.fold.train),
        "n_test": len(test_indices),
        "protocol": protocol,
        "separation": max((run.fold.separation for run in runs), key=list(SEPARATIONS).index),
        "value_low": value_low,
        "value_high": value_high,
        **{
            key: np.average([each[key] for each in retrieval], weights=sizes)
            for key in retrieval[0]
        },
    }
