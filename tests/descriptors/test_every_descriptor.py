"""Tests that run on every built-in descriptor."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import texturekit as tk
from texturekit.descriptors.registry import BUILT_IN


@pytest.fixture(params=BUILT_IN)
def descriptor(request):
    if request.param == "deep":  # A small model's first stage is fast; the CPU rounds less.
        return tk.Deep("convnext_atto.d2_in1k", layers="stages.0", device="cpu")
    if request.param == "fishervector":
        return tk.FisherVector(16, n_dimensions=16).fit([skimage.data.grass()[:64, :64]])
    return tk.make_descriptor(request.param)


def test_descriptor_passes_check_descriptor(descriptor):
    tolerance = 1e-3 if isinstance(descriptor, tk.Deep) else 1e-6
    tk.testing.check_descriptor(descriptor, tolerance=tolerance)


def test_descriptor_is_exported_under_class_name(descriptor):
    assert getattr(tk, type(descriptor).__name__) is type(descriptor)


def test_docstring_lists_conventions_and_parameters(descriptor):
    lines = type(descriptor).__doc__.splitlines()
    line_prefixes = {word.strip() for line in lines for word in line.partition(":")[0].split(",")}
    assert {"- Border", "- Ties", "- Flat image", *descriptor.get_params()} <= line_prefixes


def test_error_names_invalid_parameter(descriptor):
    for name in descriptor.get_params():
        invalid = type(descriptor)(**{name: "nonsense"})
        with pytest.raises(ValueError, match=name):
            invalid(skimage.data.brick())


def test_descriptor_works_in_grid_search(descriptor):
    images = skimage.data.brick(), skimage.data.grass()
    patches = [image[:96, left : left + 96] for image in images for left in range(0, 400, 100)]
    scaler = "passthrough" if descriptor.has_common_scale else StandardScaler()
    steps = [("texture", descriptor), ("scale", scaler), ("knn", KNeighborsClassifier(1))]
    search = GridSearchCV(Pipeline(steps), {"texture__n_jobs": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(patches, np.repeat(["brick", "grass"], 4)).best_score_ > 0.8


def test_set_output_names_columns(descriptor):
    image = skimage.data.gravel()[:64, :64]
    table = descriptor.set_output(transform="pandas").fit_transform([image])
    assert isinstance(table, pd.DataFrame)
    assert list(table.columns) == list(descriptor.get_feature_names_out())
    np.testing.assert_allclose(table.iloc[0], descriptor(image))


def test_n_jobs_does_not_change_features_of_large_image(descriptor):
    image = np.tile(skimage.data.camera(), (3, 2))[:1500, :1001]
    expected = descriptor(image)
    np.testing.assert_allclose(descriptor.set_params(n_jobs=2)(image), expected, rtol=1e-12)
