"""`FisherVector` against a slow reference, and how it learns."""

import pickle

import dask.array as da
import numpy as np
import pytest
import skimage.data
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import texturekit as tk
from tests.reference import fisher as reference
from texturekit._image.fill import fill_outside
from texturekit.cli.options import make_descriptors
from texturekit.descriptors.fisher import descriptor as fisher_module

TEXTURES = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel")]
TRAINING = [texture[:48, :48] for texture in TEXTURES]
IMAGE = skimage.data.camera()[150:189, 100:305]  # Two tiles wide, and partly flat.
MASK = np.hypot(*np.ogrid[-1:1:39j, -1:1:205j]) < 1.1


def make_fisher(**parameters):
    return tk.FisherVector(5, **{"n_dimensions": 16} | parameters)


@pytest.fixture(scope="module")
def fisher():
    return make_fisher().fit(TRAINING)


def compute_reference(fisher, image, mask, boxes):
    """Return the signed squares of the features of the histograms in each box."""
    filled, size = fill_outside(tk.GreyImage(image, mask)), fisher.n_dimensions
    records = [
        record
        for cell_size in fisher.cell_sizes
        for record in reference.compute_histograms(
            filled, cell_size, mask, fisher.align, fisher.contrast_weight
        )
    ]
    histograms, weights, centers = map(np.array, zip(*records, strict=True))
    projection, _, means, inverse_deviations, scales = fisher.vocabulary_
    points = histograms @ projection[:-1, :size] + projection[-1, :size]
    mixture = scales[:, 0] ** -2, means[:, :size], 1 / inverse_deviations[:, :size]
    rows = []
    for start, stop in boxes:
        is_inside = ((centers >= start) & (centers < stop)).all(axis=1)
        gradients = reference.compute_gradients(points[is_inside], weights[is_inside], *mixture)
        rows.append(reference.normalize_gradients(gradients))
    return rows * np.abs(rows)


def assert_matches_reference(features, expected):
    # Near zero, the square root would magnify float32 rounding errors.
    np.testing.assert_allclose(features * np.abs(features), expected, atol=1e-4)


@pytest.mark.parametrize("mask", [np.ones_like(MASK), MASK], ids=["unmasked", "masked"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"cell_sizes": (1, 24), "n_dimensions": 48, "align": False, "contrast_weight": 1}],
)
def test_features_match_reference(mask, parameters):
    fisher = make_fisher(**parameters).fit(TRAINING)
    (expected,) = compute_reference(fisher, IMAGE, mask, [(0, IMAGE.shape)])
    assert_matches_reference(fisher(IMAGE, mask), expected)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
def test_image_boundary_map_matches_reference(fisher, is_masked):
    mask = np.ones_like(MASK)
    mask[:30, 60:100] = not is_masked
    cells = fisher.map(IMAGE, 20, (9, 5), mask, boundary="image")
    starts = np.array([*np.ndindex(cells.shape[:2])]) * (9, 5)
    expected = compute_reference(fisher, IMAGE, mask, zip(starts, starts + 20, strict=True))
    expected[[not mask[y : y + 20, x : x + 20].any() for y, x in starts]] = np.nan
    assert_matches_reference(cells.reshape(expected.shape), expected)


def test_image_boundary_map_does_not_depend_on_tiles(fisher, monkeypatch):
    image = TEXTURES[2][:150, :200]
    expected = fisher.map(image, 16, 7, boundary="image")
    monkeypatch.setattr(fisher_module._FisherPooler, "tile_values", 2**13)
    cells = fisher.map(da.from_array(image, 64), 16, 7, boundary="image").compute()
    assert_matches_reference(cells, expected * np.abs(expected))


def test_vocabulary_has_principal_axes_and_mixture_moments(fisher):
    histograms = np.array(
        [
            histogram
            for image in TRAINING
            for size in fisher.cell_sizes
            for histogram, *_ in reference.compute_histograms(image, size, image >= 0)
        ]
    )
    projection, _, means, inverse_deviations, scales = fisher.vocabulary_
    variances = np.linalg.eigvalsh(np.cov(histograms.T, bias=True))[::-1][:16]
    points = histograms @ projection[:-1, :16] + projection[-1, :16]
    np.testing.assert_allclose(points.T @ points / len(points), np.diag(variances), atol=1e-6)
    squares = scales[:, 0] ** -2 @ (means[:, :16] ** 2 + inverse_deviations[:, :16] ** -2)
    np.testing.assert_allclose(squares, variances + 1e-4, rtol=1e-3)


def test_aligned_features_ignore_flips_and_quarter_turns():
    image, fisher = TEXTURES[2][:48, :72], make_fisher(cell_sizes=(3, 8)).fit(TRAINING)
    for transformed in image.T, image[::-1], np.rot90(image):
        assert fisher(transformed) @ fisher(image) > 0.999


def test_gain_changes_features_only_through_contrast_weight(fisher):
    image = np.random.default_rng(0).integers(0, 2, (12, 12), np.uint8).repeat(4, 0).repeat(4, 1)
    invariant = make_fisher(contrast_weight=0, cell_sizes=(2, 3)).fit(TRAINING)
    assert invariant(120 * image) @ invariant(240 * image) > 0.999
    assert fisher(120 * image) @ fisher(240 * image) < 0.99
    np.testing.assert_allclose(fisher(120 * image + 99), fisher(120 * image), atol=2e-3)


def test_unfitted_descriptor_names_fit():
    changed = make_fisher().fit(TRAINING).set_params(n_components=6)
    for fisher in make_fisher(), changed:
        assert fisher.n_features == len(fisher.get_feature_names_out())
        with pytest.raises(NotFittedError):
            check_is_fitted(fisher)
        with pytest.raises(NotFittedError, match=r"call fit\("):
            fisher(IMAGE)


def test_fit_reads_bounded_number_of_images(monkeypatch):
    monkeypatch.setattr(fisher_module, "_MAX_FIT_IMAGES", 8)
    monkeypatch.setattr(fisher_module, "_FIT_SAMPLE_COUNT", 400)
    counts, fit_vocabulary = [], fisher_module.Vocabulary.from_samples
    monkeypatch.setattr(
        fisher_module.Vocabulary,
        "from_samples",
        lambda samples, *rest: counts.append(len(samples)) or fit_vocabulary(samples, *rest),
    )
    stack = np.broadcast_to(TRAINING[1], (10**8, 48, 48))
    features = [make_fisher().fit(each)(IMAGE) for each in (stack, [TEXTURES[1]])]
    assert np.isfinite(features).all()
    assert all(300 < count < 500 for count in counts)


def test_fit_learns_range_of_all_images(monkeypatch):
    monkeypatch.setattr(fisher_module, "_MAX_FIT_IMAGES", 2)
    stack = TRAINING[1] + np.arange(20, dtype=np.uint16)[:, None, None]
    for images in stack, da.from_array(stack, (4, 48, 48)):
        assert make_fisher().fit(images).value_range_ == (stack.min(), stack.max())


def test_only_random_state_changes_fit(fisher):
    expected = fisher(IMAGE)
    np.testing.assert_array_equal(make_fisher(n_jobs=2).fit(iter(TRAINING))(IMAGE), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fisher))(IMAGE), expected)
    assert not np.allclose(make_fisher().set_params(random_state=1).fit(TRAINING)(IMAGE), expected)


def test_fit_rejects_too_few_histograms():
    for images in [], [IMAGE[:8, :8]]:
        with pytest.raises(ValueError, match="n_components=64 needs 128"):
            tk.FisherVector().fit(images)


def test_fit_on_flat_images_gives_finite_features():
    assert np.isfinite(make_fisher().fit([np.zeros((40, 40), np.uint8)])(IMAGE)).all()


def test_rounding_noise_gives_flat_features(fisher):
    flat = np.full((40, 40), 0.3, np.float32)
    noisy = flat + np.random.default_rng(0).integers(-1, 2, flat.shape).astype("f4") * 2**-25
    np.testing.assert_array_equal(fisher(noisy), fisher(flat))


def test_evaluate_fits_on_training_images_only(monkeypatch):
    images = [texture[:32, x : x + 32] for texture in TEXTURES for x in range(0, 128, 32)]
    counts, fit = [], tk.FisherVector.fit
    monkeypatch.setattr(
        tk.FisherVector, "fit", lambda self, X, y=None: counts.append(len(X)) or fit(self, X)
    )
    data = tk.Dataset(images, np.repeat(range(3), 4))
    results = tk.evaluate(data, make_fisher(), ["1nn", "linear"], cv=2)
    assert counts == [6, 6]
    assert results.summary.accuracy.min() > 0.6


def test_classifiers_do_not_standardize_features():
    assert tk.make_classifier("fishervector")[-1].metric == "euclidean"
    assert tk.make_classifier("fishervector", "linear")["scale"] == "passthrough"
    assert tk.make_classifier("fishervector+fishervector:align=false")[-1].metric == "euclidean"
    assert tk.make_classifier("fishervector+moments")[-1].metric == "standardised"


def test_all_includes_fisher_vector_only_for_commands_that_fit():
    assert "fishervector" not in make_descriptors(["all"])
    assert "fishervector" in make_descriptors(["all"], can_fit=True)
