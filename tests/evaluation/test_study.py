"""`evaluate` gives what the pipeline gives, and learns nothing from test images."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories, to_12_bit
from texturekit.evaluation import GaussianNoise, make_folds

LOG = []


@pytest.fixture(autouse=True)
def _empty_log():
    LOG.clear()


def make_indexed_dataset(dtype=np.uint8):
    """Return a dataset in which each image's first pixel is its index."""
    data = make_patch_dataset()
    images = [image.astype(dtype) for image in data.images]
    for index, image in enumerate(images):
        image[0, 0] = index
    return tk.Dataset(images, data.labels)


def get_image_indices(images):
    return sorted(int(image[0, 0]) for image in images)


def compute_quartiles(image):
    return np.percentile(image, [25, 50, 75])


class _Spy(tk.Descriptor):
    def feature_names(self):
        return ["index", "std"]

    def describe(self, image):
        LOG.append(int(image.pixels[0, 0]))
        return [image.pixels[0, 0], image.pixels.std()]


class _LearningSpy(tk.Descriptor):
    def feature_names(self):
        return ["std"]

    def fit(self, X, y=None):
        LOG.append(get_image_indices(X))
        return self

    def describe(self, image):
        return [image.pixels.std()]


class TransformerSpy(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        LOG.append(get_image_indices(X))
        return self

    def transform(self, X):
        return X.std(axis=(1, 2))[:, None]


class ImageClassifierSpy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        LOG.append(get_image_indices(X))
        self.model_ = GaussianNB().fit(X.std(axis=(1, 2))[:, None], y)
        return self

    def predict(self, X):
        return self.model_.predict(X.std(axis=(1, 2))[:, None])

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class LoggedImage(tk.LazyImage):
    def __init__(self, name, pixels):
        self.name, self.pixels = name, pixels

    def read(self):
        LOG.append(self.name)
        return self.pixels


@pytest.mark.parametrize("classifier", ["1nn", "knn", "linear", "svm", "mlp:steps=20", SVC()])
@pytest.mark.parametrize(
    "descriptor",
    [
        tk.LBP(),
        "moments",
        compute_quartiles,
        make_pipeline(tk.LBP(), PCA(4)),
        make_union(tk.LBP(), tk.Moments()),
    ],
    ids=["descriptor", "name", "function", "pipeline", "union"],
)
def test_evaluate_scores_make_classifier_pipeline(descriptor, classifier):
    data = make_patch_dataset(8, size=12)
    results = tk.evaluate(data, descriptor, classifier, cv="half")
    (fold,) = results.folds
    model = tk.make_classifier(descriptor, classifier)
    model.fit([data.images[i] for i in fold.train], data.labels[fold.train])
    expected = model.predict([data.images[i] for i in fold.test])
    assert results.predictions()["predicted"].tolist() == expected.tolist()
    assert results.table["accuracy"].item() == np.mean(expected == data.labels[fold.test])


def test_n_features_is_output_length_of_descriptor_pipeline():
    descriptors = {"bare": tk.LBP(), "reduced": make_pipeline(tk.LBP(), PCA(4))}
    results = tk.evaluate(make_patch_dataset(8, size=12), descriptors, ["1nn", "linear"], cv="half")
    assert results.table["n_features"].tolist() == [10, 10, 4, 4]


@pytest.mark.parametrize("spy", [_Spy(), make_pipeline(_Spy(), PCA(1))], ids=["bare", "pipeline"])
def test_stateless_descriptor_describes_each_image_once(spy):
    tk.evaluate(make_indexed_dataset(), spy, ["1nn", "knn"], cv="kfold", repeats=2)
    assert sorted(LOG) == list(range(30))


def test_evaluate_reads_each_file_once():
    data = make_patch_dataset()
    images = [LoggedImage(str(index), image) for index, image in enumerate(data.images)]
    tk.evaluate(
        tk.Dataset(images, data.labels), ["lbp", "ltp", "moments", compute_quartiles], n_jobs=2
    )
    assert set(Counter(LOG).values()) == {1}


@pytest.mark.parametrize(
    ("descriptor", "classifier"),
    [
        (_LearningSpy(), "1nn"),
        (tk.Concat([tk.LBP(), _LearningSpy()]), "1nn"),
        (TransformerSpy(), "1nn"),
        (None, ImageClassifierSpy()),
    ],
    ids=["descriptor", "concat", "transformer", "network"],
)
@pytest.mark.parametrize("cv", ["kfold", "50/20/30"])
def test_estimators_are_fitted_on_training_images_only(descriptor, classifier, cv):
    results = tk.evaluate(make_indexed_dataset(), descriptor, classifier, cv=cv)
    assert [fold.train.tolist() for fold in results.folds] == LOG


def test_validation_set_is_passed_as_x_val():
    class ValidationSpy(GaussianNB):
        def fit(self, X, y, X_val=None, y_val=None):
            fit_calls.append((X[:, 0].tolist(), X_val[:, 0].tolist(), y_val.tolist()))
            return super().fit(X, y)

    fit_calls, data = [], make_indexed_dataset()
    (fold,) = tk.evaluate(data, _Spy(), ValidationSpy(), cv="50/20/30").folds
    validation = fold.validation
    assert fit_calls == [
        (fold.train.tolist(), validation.tolist(), data.labels[validation].tolist())
    ]


def test_value_range_is_fitted_per_split():
    data = make_patch_dataset()
    images = [to_12_bit(image) for image in data.images]
    images[7][5, 5] = 5000  # The maximum, but not an outlier.
    data = tk.Dataset(images, data.labels)
    # The range of an earlier fit includes the test images, and must be discarded.
    descriptors = {"ltp": tk.LTP().fit(images), "lbp": tk.LBP()}
    with pytest.warns(tk.TextureWarning, match="clipped in .*image 7") as caught:
        results = tk.evaluate(data, descriptors)
    assert len(caught) == 1
    rows = results.table.query("descriptor == 'ltp'")
    for fold, row in zip(results.folds, rows.itertuples(), strict=True):
        train_images = [images[i] for i in fold.train]
        assert (row.value_low, row.value_high) == (np.min(train_images), np.max(train_images))
        model = tk.make_classifier(tk.LTP()).fit(train_images, data.labels[fold.train])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("texturekit._runtime.diagnostics.emit_warning", lambda message: None)
            expected = model.predict([images[i] for i in fold.test])
        assert results.predictions("ltp", split=fold.name)["predicted"].tolist() == list(expected)


def test_explicit_range_makes_12_bit_scores_equal_8_bit():
    data = make_patch_dataset(size=12)
    data_12_bit = tk.Dataset([to_12_bit(image) for image in data.images], data.labels)
    results = tk.evaluate(data_12_bit, "ltp", value_range=(0, 255 * 16))
    assert results.value_ranges == ["0 to 4080"]
    pd.testing.assert_frame_equal(results.predictions(), tk.evaluate(data, "ltp").predictions())


@pytest.mark.parametrize("degrade", ["test", "all"])
def test_degrade_selects_degraded_subsets(degrade):
    data, noise = make_patch_dataset(size=16), GaussianNoise(psnr=15)
    results = tk.evaluate(
        data, "lbp", cv="half", degradations=noise, degrade=degrade, random_state=3
    )
    (fold,) = results.folds
    noisy = [noise(image, random_state=(3, index)) for index, image in enumerate(data.images)]
    train_images = [(noisy if degrade == "all" else data.images)[i] for i in fold.train]
    model = tk.make_classifier("lbp").fit(train_images, data.labels[fold.train])
    predicted = results.predictions(degradation="noise:psnr=15")["predicted"]
    assert predicted.tolist() == model.predict([noisy[i] for i in fold.test]).tolist()
    assert results.table["degradation"].tolist() == ["clean", "noise:psnr=15"]


def test_settings_record_fitted_noise_range():
    data = make_patch_dataset()
    images = [to_12_bit(image) for image in data.images]
    results = tk.evaluate(tk.Dataset(images, data.labels), "lbp", degradations="noise:psnr=20")
    assert results.settings["noise_range"] == (np.min(images), np.max(images))


def test_results_depend_on_seed_and_not_on_threads():
    def run_evaluation(**options):
        arguments = {"cv": "half", "repeats": 2, "degradations": "salt-pepper", **options}
        results = tk.evaluate(
            make_patch_dataset(size=12), "lbp", ["1nn", "mlp:steps=5"], **arguments
        )
        return results.table.drop(columns="ms_per_image"), results.settings["random_state"]

    table, seed = run_evaluation(random_state=None)
    assert table.equals(run_evaluation(random_state=seed, n_jobs=2)[0])
    assert not run_evaluation(random_state=0)[0].equals(run_evaluation(random_state=1)[0])


def test_evaluate_names_estimators_and_leaves_them_unchanged():
    lbp, svc = tk.LBP(16, 2), SVC()
    results = tk.evaluate(
        make_patch_dataset(),
        [lbp, "ltp", compute_quartiles, compute_quartiles],
        {"custom": svc},
        n_jobs=2,
    )
    names = ["LBP(points=16, radius=2)", "ltp", "compute_quartiles", "compute_quartiles (2)"]
    assert list(results.models) == [(name, "custom") for name in names]
    assert (vars(lbp), vars(svc)) == (vars(tk.LBP(16, 2)), vars(clone(svc)))


def test_function_descriptor_cannot_modify_images():
    def clear_image(image):
        image[:] = 0
        return [1.0]

    data = make_patch_dataset()
    tk.evaluate(data, clear_image)
    assert np.array_equal(data.images, make_patch_dataset().images)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"descriptors": tk.LBP(points=-1)}, "points must be"),
        ({"descriptors": tk.LBP}, "pass an instance"),
        ({"descriptors": []}, "descriptors must not be empty"),
        ({"descriptors": 3}, "descriptor must be"),
        ({"classifiers": "forest"}, "the classifier must be one of 1nn"),
        ({"classifiers": "knn:k=25"}, "k must be an integer from 1 to 24"),
        ({"classifiers": "knn:n=2"}, "a parameter of knn"),
        ({"classifiers": "svm:C=0"}, "C must be"),
        ({"classifiers": SVC(C=-1)}, "'C' parameter"),
        ({"classifiers": PCA()}, "estimator with predict"),
        ({"metric": "cosine"}, "metric must be one of"),
        ({"cv": "kfold:k=11"}, "too small to split"),
        ({"degradations": "noise"}, "either psnr or sigma"),
        ({"degrade": "train"}, "degrade must be"),
        ({"value_range": (3, 1)}, "value_range must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_evaluate_rejects_invalid_arguments_before_reading(arguments, message):
    data = make_patch_dataset()
    images = [LoggedImage(str(index), image) for index, image in enumerate(data.images)]
    with pytest.raises((ValueError, TypeError), match=message):
        tk.evaluate(tk.Dataset(images, data.labels), **{"descriptors": "lbp", **arguments})
    assert LOG == []


def test_histogram_metric_fails_early_on_negative_features():
    def compute_negative_feature(image):
        LOG.append(1)
        return [-1.0]

    with pytest.raises(ValueError, match="compute_negative_feature has negative features"):
        tk.evaluate(make_patch_dataset(), compute_negative_feature, metric="chi2")
    assert len(LOG) < 10


@pytest.mark.parametrize(
    ("descriptor", "classifier", "message"),
    [
        (lambda image: np.unique(image), "1nn", "same number of features"),
        (lambda image: None, "1nn", "must return numbers"),
        (compute_quartiles, LinearRegression(), "not classes"),
    ],
)
def test_evaluate_rejects_invalid_estimator_output(descriptor, classifier, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tk.evaluate(make_patch_dataset(names=[0, 1, 2]), descriptor, classifier)


def test_evaluate_names_images_without_valid_pixels():
    data = make_patch_dataset()
    images = [*data.images]
    images[12] = images[12], np.zeros((32, 32))
    with pytest.raises(ValueError, match="lbp has nothing to measure in image 12"):
        tk.evaluate(tk.Dataset(images, data.labels), "lbp", cv=[([1, 11, 21], [12, 2])])


@pytest.mark.parametrize("descriptor", ["lbp", make_union(tk.LBP())], ids=["once", "refitted"])
def test_unreadable_file_raises_or_is_skipped(tmp_path, descriptor):
    data = make_patch_dataset()
    paths = save_class_directories(tmp_path, data)
    paths[4].write_bytes(paths[4].read_bytes()[:60])
    stored = tk.Dataset(paths, data.labels)
    with pytest.raises(tk.ImageReadError, match=r"004\.png"):
        tk.evaluate(stored, descriptor)
    with pytest.warns(tk.TextureWarning, match=r"skipped .*004\.png"):
        results = tk.evaluate(stored, descriptor, skip_unreadable=True)
    assert list(results.skipped) == [str(paths[4])]
    readable_splits = [(f.train[f.train != 4], f.test[f.test != 4]) for f in make_folds(data)]
    expected = tk.evaluate(data, descriptor, cv=readable_splits).predictions()["predicted"]
    assert results.predictions()["predicted"].equals(expected)
