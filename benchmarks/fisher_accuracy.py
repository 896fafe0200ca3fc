"""`FisherVector` on ten classes of DTD: `python -m benchmarks.fisher_accuracy`."""

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import get_data_directory

OTHER_SPECS = "fishervector:contrast_weight=0", "fishervector:align=false", "signature"
SEED_COUNT = 5
TRAINING_IMAGES_PER_CLASS = 20


def build_classifiers(spec):
    """Return the steps after the descriptor. Ridge gets the scaling that `linear` starts with."""
    linear = tk.make_classifier(spec, "linear")[1:]
    ridge = Pipeline([linear.steps[0], ("ridge", RidgeClassifierCV(np.logspace(-3, 3, 7)))])
    return ridge, linear, tk.make_classifier(spec)[1:]


def score_spec(spec, data):
    """Return the per cent correct: of ridge in validation, then of each classifier in the test."""
    labels = np.asarray(data.labels)
    ranks = np.array([np.count_nonzero(labels[:i] == label) for i, label in enumerate(labels)])
    is_training = ranks < TRAINING_IMAGES_PER_CLASS
    descriptor = tk.make_descriptor(spec).set_params(n_jobs=-1)
    descriptor.fit([data.images[i] for i in np.flatnonzero(is_training)])
    features, classifiers = descriptor.transform(data.images), build_classifiers(spec)
    training = features[is_training], labels[is_training]
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    scores = [cross_val_score(classifiers[0], *training, cv=folds).mean()]
    for model in classifiers:
        model = clone(model).fit(*training)
        scores.append(model.score(features[~is_training], labels[~is_training]))
    return 100 * np.array(scores)


def main():
    data = tk.datasets.load_folder(get_data_directory() / "dtd10.tar.gz")
    by_seed = [score_spec(f"fishervector:random_state={seed}", data) for seed in range(SEED_COUNT)]
    scores = {"fishervector": by_seed[0]} | {spec: score_spec(spec, data) for spec in OTHER_SPECS}
    rows = [[f"`{spec}`", *(f"{score:.1f}" for score in row)] for spec, row in scores.items()]
    spreads = [f"{x.mean():.1f} ({x.min():.1f} to {x.max():.1f})" for x in np.transpose(by_seed)]
    rows.insert(1, [f"Mean and range over {SEED_COUNT} values of `random_state`", *spreads])
    header = ["Descriptor", "Ridge, validation", "Ridge", "`linear`", "`1nn`"]
    print(table := pages.format_table(header, rows))
    pages.write_section("descriptors/fisher.md", "accuracy", table)


if __name__ == "__main__":
    main()
