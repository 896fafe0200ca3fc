"""Files that version 0.1.0 saved still load, and give the same answers."""

import json
from pathlib import Path

import joblib
import numpy as np
import pytest
import skimage.data

import texturekit as tk
from texturekit.quality.features import make_extractor

DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text("utf-8"))
IMAGES = [
    getattr(skimage.data, name)()[400:448, left : left + 48]
    for name in ("brick", "grass", "gravel")
    for left in (0, 150, 300)
]


@pytest.mark.filterwarnings("ignore:values beyond the value range")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".joblib")])
def test_saved_model_gives_its_features_and_predictions(name):
    model, expected = joblib.load(DIRECTORY / name), EXPECTED[name]
    images = [i.astype(np.uint16) * 16 for i in IMAGES] if expected["uint16_times_16"] else IMAGES
    assert model.predict(images).tolist() == expected["predictions"]
    features = model[0].transform(images)[0, :20]
    np.testing.assert_allclose(features, expected["first_features"], rtol=1e-5)


def test_saved_statistics_give_their_fid():
    expected = EXPECTED["statistics.npz"]
    with pytest.warns(tk.TextureWarning):  # Nine images are too few for a reliable FID.
        distance = tk.quality.fid(DIRECTORY / "statistics.npz", IMAGES, tk.LBP())
    assert distance == pytest.approx(expected["fid_against_test_images"])


def compute_digest(descriptor):
    return make_extractor(descriptor, None, "clean", None, None).source.weights


@pytest.mark.parametrize(
    ("descriptor", "expected"),
    [
        (tk.GLCM(), "613ee8b48639"),
        (tk.GLCM(offsets=[(0, 1)], levels=8, average=False), "e7c4275f55a8"),
        (tk.Concat([tk.GLCM(), tk.Moments()]), "2940189817f2"),
    ],
)
def test_added_parameters_preserve_the_digest_of_saved_statistics(descriptor, expected):
    assert compute_digest(descriptor) == expected


def test_digest_changes_with_the_features():
    assert compute_digest(tk.GLCM(binning="min-max")) != compute_digest(tk.GLCM())
    resized, native = (tk.Deep("vit_small_patch14_dinov2.lvd142m") for _ in range(2))
    native._allows_resizing = False  # As format version 1 ran it.
    assert resized._get_digest_parameters() != native._get_digest_parameters()
