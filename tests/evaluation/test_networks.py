import pickle

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import texturekit as tk
from texturekit.evaluation import ConvNetClassifier, TransferClassifier, WhaleClassifier

nn = torch.nn

NAMES = ["brick", "grass", "gravel"]
LABELS = np.repeat(NAMES, 16)
TRAIN, TEST = (
    np.vstack([np.split(getattr(skimage.data, name)()[rows], 16, axis=1) for name in NAMES])
    for rows in (slice(32), slice(-32, None))
)


class CountingConv2d(nn.Conv2d):
    image_count = 0

    def forward(self, images):
        CountingConv2d.image_count += len(images) * bool(images.any())  # Probe images are all zero.
        return super().forward(images)


def build_backbone():
    torch.manual_seed(0)
    first = CountingConv2d(3, 24, 3, padding=1)
    first.weight.data -= first.weight.data.mean(dim=(2, 3), keepdim=True)
    return nn.Sequential(first, nn.ReLU(), nn.AvgPool2d(16))


def make_small_model(cls, **settings):
    defaults = {} if cls is ConvNetClassifier else {"model": build_backbone(), "filters": 16}
    defaults |= {"iterations": 20, "agents": 10} if cls is WhaleClassifier else {}
    return cls(
        **{"size": 32, "epochs": 8, "learning_rate": 0.01, "random_state": 0} | defaults | settings
    )


@pytest.fixture(scope="module", params=[ConvNetClassifier, TransferClassifier, WhaleClassifier])
def fitted(request):
    return make_small_model(request.param).fit(TRAIN, LABELS)


def test_network_classifies_textures(fitted):
    assert fitted.score(TEST, LABELS) > 0.6  # Chance is a third.
    np.testing.assert_allclose(fitted.predict_proba(TEST).sum(axis=1), 1)
    assert fitted.predict([]).shape == (0,)


def test_network_depends_only_on_random_state(fitted):
    state, expected = torch.get_rng_state(), fitted.predict_proba(TEST)
    refitted = clone(fitted).fit(TRAIN, LABELS)
    np.testing.assert_array_equal(refitted.predict_proba(TEST), expected)
    assert np.any(
        refitted.set_params(random_state=1).fit(TRAIN, LABELS).predict_proba(TEST) != expected
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_network_predicts_equally_after_pickling(fitted):
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(restored.predict_proba(TEST), fitted.predict_proba(TEST), atol=1e-3)


def test_network_accepts_all_descriptor_inputs(fitted, tmp_path):
    image = TEST[20]
    Image.fromarray(image).save(tmp_path / "tile.png")
    padded, mask = (np.pad(each, ((3, 9), (5, 0))) for each in (image, np.ones_like(image)))
    wide = np.pad(image, ((0, 0), (7, 7)))
    forms = [
        image,
        tmp_path / "tile.png",
        image / 255,
        np.dstack([image] * 3),
        (padded, mask),
        wide,
    ]
    np.testing.assert_allclose(
        fitted.predict_proba(forms), fitted.predict_proba([image] * 6), atol=1e-5
    )
    with pytest.raises(ValueError, match="image 1 has no valid pixels"):
        fitted.predict([image, (image, 0 * image)])


def test_network_fits_value_range_on_training_images():
    model = make_small_model(TransferClassifier).fit(TRAIN.astype(np.uint16) * 16, LABELS)
    assert model.value_range_ == (int(TRAIN.min()) * 16, int(TRAIN.max()) * 16)
    assert model.score(TRAIN.astype(np.uint16) * 16, LABELS) > 0.7


def test_network_uses_rgb_only_with_colour():
    grey = TRAIN[:16, ..., None] / 255
    images, labels = np.vstack([grey * [0.587, 0, 0], grey * [0, 0.299, 0]]), [0] * 16 + [1] * 16
    rgb_model = make_small_model(ConvNetClassifier, colour=True).fit(images, labels)
    assert rgb_model.score(images, labels) == 1
    with pytest.raises(ValueError, match="image 0 is not an RGB image"):
        rgb_model.predict(TEST)
    assert make_small_model(ConvNetClassifier).fit(images, labels).score(images, labels) < 0.7


def test_validation_set_selects_epoch():
    def compute_shifted_label_loss(model):
        return -np.log(model.predict_proba(TRAIN)[np.arange(48), np.repeat([1, 2, 0], 16)]).mean()

    last = make_small_model(TransferClassifier).fit(TRAIN, LABELS)
    chosen = make_small_model(TransferClassifier).fit(TRAIN, LABELS, TRAIN, np.roll(LABELS, -16))
    assert compute_shifted_label_loss(chosen) < compute_shifted_label_loss(last) / 1.5


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("kernel", [1, 3])
def test_whale_classifier_reduces_output_distance(refine, kernel):
    def compute_distance(model):
        return np.linalg.norm(model.predict_proba(TRAIN) - np.repeat(np.eye(3), 16, axis=0))

    whale_model = make_small_model(WhaleClassifier, refine=refine, kernel=kernel, epochs=2).fit(
        TRAIN, LABELS
    )
    assert compute_distance(whale_model) == pytest.approx(whale_model.distances_[-1], rel=1e-3)
    assert whale_model.distances_[-1] < whale_model.distances_[0]
    assert hasattr(whale_model, "losses_") == refine
    if refine:
        trained = make_small_model(TransferClassifier, kernel=kernel, epochs=2).fit(TRAIN, LABELS)
        assert compute_distance(whale_model) < compute_distance(trained)


def test_backbone_runs_once_per_image(monkeypatch):
    monkeypatch.setattr(
        "texturekit._networks.loading._load_pretrained", lambda name: build_backbone()
    )
    monkeypatch.setattr(CountingConv2d, "image_count", 0)
    common = "model=counting,size=32,epochs=3"
    names = [f"transfer:{common}", f"whale:{common},iterations=2", f"whale:{common},refine=false"]
    results = tk.evaluate(tk.Dataset(TRAIN, LABELS), None, names, cv=3)
    assert len(results.table) == 9
    assert CountingConv2d.image_count == len(TRAIN)


@pytest.mark.parametrize("others", [[], ["1nn"]])
def test_evaluate_reports_no_timing_for_network(others, tmp_path):
    classifiers = [make_small_model(ConvNetClassifier, epochs=1), *others]
    results = tk.evaluate(tk.Dataset(TRAIN, LABELS), "moments", classifiers, cv="half")
    table = results.table
    assert table["ms_per_image"].isna().equals(table["descriptor"] == "pixels")
    assert ">nan<" not in results.save(tmp_path).read_text("utf-8")


def test_evaluate_names_image_by_dataset_index():
    data = tk.Dataset([*TRAIN[:-1], np.ma.masked_all_like(TRAIN[0])], LABELS)
    with pytest.raises(ValueError, match=f"{data.names[47]} has no valid pixels"):
        tk.evaluate(data, None, make_small_model(ConvNetClassifier, epochs=1), cv="half")


def test_make_classifier_rejects_descriptor_for_network():
    with pytest.raises(TypeError, match="takes images: pass None"):
        tk.make_classifier("lbp", "convnet")


def test_activation_cache_is_bounded(monkeypatch):
    monkeypatch.setattr("texturekit.evaluation.networks.activation_cache._MAX_CACHE_BYTES", 2000)
    model = make_small_model(TransferClassifier).fit(TRAIN, LABELS)
    monkeypatch.setattr(CountingConv2d, "image_count", 0)
    assert model.score(TRAIN, LABELS) > 0.7
    assert 0 < len(TRAIN) - CountingConv2d.image_count <= 10


@pytest.mark.parametrize("name", WhaleClassifier().get_params())
def test_fit_names_invalid_parameter(name):
    with pytest.raises(ValueError, match="seed" if name == "random_state" else name):
        make_small_model(WhaleClassifier, **{name: "nonsense"}).fit(TRAIN, LABELS)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([LABELS[1:]], "one class per image, got 47 for 48"),
        ([np.zeros(48)], "two classes"),
        ([np.linspace(0, 1, 48)], "continuous"),
        ([LABELS, TEST], "y_val needs one class"),
        ([LABELS, None, LABELS], "y_val needs X_val"),
        ([LABELS, TEST[:1], ["wool"]], "y_val contains classes"),
    ],
)
def test_fit_rejects_invalid_labels(labels, message):
    model = make_small_model(ConvNetClassifier)
    with pytest.raises(ValueError, match=message):
        model.fit(TRAIN, *labels)
    with pytest.raises(NotFittedError):
        model.predict(TEST)
