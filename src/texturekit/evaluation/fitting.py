"""Fitting each classifier on each split, and predicting its test images."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from texturekit._runtime.progress import (
    track_progress,
)
from texturekit._runtime.typing import Array, Integers
from texturekit.evaluation.classifiers import (
    get_default_metric,
    split_pipeline,
)
from texturekit.evaluation.features import SplitExtractor, SplitFeatures
from texturekit.evaluation.protocols import Fold
from texturekit.evaluation.retrieval import score_retrieval
from texturekit.evaluation.runs import Run
from texturekit.evaluation.sources import Condition


class RetrievalOptions(NamedTuple):
    """The ranks at which precision is measured, and the metric if it is not the default."""

    ranks: list[int]
    metric: str | None


def iter_runs(
    extractor: SplitExtractor,
    models: Mapping[tuple[str, str], Pipeline],
    folds: Sequence[Fold],
    conditions: list[Condition],
    degrade: str,
    retrieval: RetrievalOptions | None,
) -> Iterator[Run]:
    """Yield the run of each model on each split under each condition."""
    labels, classes = extractor.source.dataset.labels, extractor.source.dataset.classes
    # Each training condition, with its test conditions.
    plan = [(None, conditions)] if degrade == "test" else [(each, [each]) for each in conditions]
    fit_count = len(plan) * len(folds) * len(models)
    with track_progress(extractor.display, "Classifying", fit_count) as advance:
        for training, tests in plan:
            for fold, descriptor, features in extractor.iter_features(folds, training, tests):
                classifiers = [key for name, key in models if name == descriptor]
                scores: Sequence[dict[str, float] | None] = [None] * len(tests)
                if retrieval and extractor.pipelines[descriptor]:  # A network has no features.
                    model, sides = (
                        models[descriptor, classifiers[0]],
                        (labels[fold.train], labels[fold.test]),
                    )
                    scores = _score_rankings(model, features, *sides, retrieval, extractor.n_jobs)
                for classifier in classifiers:
                    model = clone(split_pipeline(models[descriptor, classifier])[1])
                    _fit_classifier(model, features, labels[fold.train], labels[fold.validation])
                    feature_count = _count_features(model, features.train)
                    details = feature_count, features.seconds_per_image, features.value_range
                    for condition, rows, score in zip(tests, features.tests, scores, strict=True):
                        predicted = _encode_predictions(classifier, model.predict(rows), classes)
                        yield Run(
                            descriptor, classifier, condition, fold, predicted, *details, score
                        )
                    advance(1)


def _score_rankings(
    model: Pipeline,
    features: SplitFeatures,
    train_labels: Array,
    test_labels: Array,
    options: RetrievalOptions,
    n_jobs: int | None,
) -> list[dict[str, float]]:
    """Score retrieval under each test condition, with the features that `1nn` would get."""
    last_step, train, tests = model["descriptor"], features.train, features.tests
    if "refine" in model.named_steps:
        last_step = clone(model["refine"])
        train = last_step.fit_transform(train, train_labels)
        tests = [last_step.transform(rows) for rows in tests]
    metric = options.metric or get_default_metric(last_step)
    settings: dict[str, Any] = {"k": options.ranks, "metric": metric, "n_jobs": n_jobs}
    return [score_retrieval(rows, test_labels, train, train_labels, **settings) for rows in tests]


def _fit_classifier(
    model: Pipeline, features: SplitFeatures, labels: Array, validation_labels: Array
) -> None:
    """Fit on the training set. A classifier that takes `X_val` gets the validation set."""
    if not len(validation_labels) or not has_fit_parameter(model[-1], "X_val"):
        model.fit(features.train, labels)
        return
    train, validation = features.train, features.validation
    for _, step in model.steps[:-1]:
        train, validation = step.fit_transform(train, labels), step.transform(validation)
    model[-1].fit(train, labels, X_val=validation, y_val=validation_labels)


def _count_features(model: Pipeline, train: Any) -> int | None:
    """Count the features after the descriptor's last step. None if `train` holds images."""
    if "refine" in model.named_steps:
        return model["refine"].transform(train[:1]).shape[1]
    return train.shape[1] if getattr(train, "ndim", 0) == 2 else None


def _encode_predictions(classifier: str, predicted: Any, classes: Array) -> Integers:
    predicted = np.ravel(predicted)
    if not np.isin(predicted, classes).all():
        raise ValueError(f"the classifier {classifier} predicts values that are not classes")
    return np.searchsorted(classes, predicted.astype(classes.dtype))
