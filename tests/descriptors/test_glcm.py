import tracemalloc

import mahotas.features
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix, graycoprops

import texturekit as tk
from tests.reference import glcm as reference
from tests.support import images, masked_images

ALL_FEATURES = tk.GLCM.FEATURES
offset_lists = st.lists(
    st.tuples(st.integers(-4, 4), st.integers(-4, 4)).filter(any),
    min_size=1,
    max_size=3,
    unique_by=lambda pair: max(pair, (-pair[0], -pair[1])),
)
level_counts = st.sampled_from([2, 5, 16, 32, 100, 256, 300])


def compute_named_features(image, mask=None, **parameters):
    return dict(
        zip(ALL_FEATURES, tk.GLCM(features=ALL_FEATURES, **parameters)(image, mask), strict=True)
    )


def assert_matches_reference(image, mask, offsets, levels):
    grey = np.minimum(image.astype(int) * levels // 255, levels - 1)
    matrices = [reference.compute_matrix(grey, levels, offset, mask) for offset in offsets]
    rows = [
        [named[name] for name in ALL_FEATURES]
        for named in map(reference.compute_features, matrices)
    ]
    glcm = tk.GLCM(offsets, levels, ALL_FEATURES, average=False)
    assert_array_equal(glcm.matrix(image, mask), matrices)
    assert_allclose(glcm(image, mask), np.ravel(rows), atol=1e-9)
    assert_allclose(glcm.set_params(average=True)(image, mask), np.mean(rows, axis=0), atol=1e-9)


@given(images(smallest=5, largest=70), offset_lists, level_counts)
def test_glcm_matches_reference(image, offsets, levels):
    assert_matches_reference(image, None, offsets, levels)


@given(masked_images(smallest=12, largest=70), offset_lists, level_counts)
def test_glcm_matches_reference_with_mask(pair, offsets, levels):
    assert_matches_reference(*pair, offsets, levels)


@pytest.mark.parametrize(
    ("shape", "offsets"),
    [
        ((1, 2), [(0, 1)]),
        ((3000, 1), [(1, 0), (2999, 0)]),
        ((3, 5000), [(1, -2), (0, 3000), (2, -4999), (2, 4999)]),
        ((150, 130), [(1, 1), (100, -100)]),
        ((201, 199), [(1, -1)]),
    ],
)
def test_glcm_matches_reference_at_edge_case_shapes(shape, offsets):
    image = np.resize(skimage.data.gravel(), shape)
    assert_matches_reference(image, None, offsets, 32)


@pytest.mark.parametrize("levels", [8, 256])
def test_glcm_matches_scikit_image(levels):
    image = skimage.data.camera()[:300, :401]
    angles = np.arange(4) * np.pi / 4
    expected = graycomatrix(image // (256 // levels), [1], angles, levels, symmetric=True)
    assert_array_equal(tk.GLCM(levels=levels).matrix(image), expected[:, :, 0].transpose(2, 0, 1))
    actual = compute_named_features(image, levels=levels)
    actual |= {
        "ASM": actual["angular_second_moment"],
        "entropy": actual["entropy"] * np.log(2),
        "mean": actual["sum_average"] / 2 - 1,
    }
    common_names = "ASM", "contrast", "correlation", "dissimilarity", "homogeneity", "variance"
    for name in (*common_names, "entropy", "mean"):
        assert_allclose(actual[name], graycoprops(expected, name).mean(), rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("name", ["brick", "grass", "camera"])
def test_glcm_matches_mahotas(name):
    image = getattr(skimage.data, name)()
    expected = mahotas.features.haralick(image, use_x_minus_y_variance=True)
    expected[:, ALL_FEATURES.index("sum_average")] += 2
    assert_allclose(tk.GLCM(levels=256, average=False)(image), expected.ravel(), rtol=1e-10)


def test_glcm_mask_matches_mahotas_ignore_zeros():
    image = skimage.data.brick() * (skimage.data.camera() > 100)
    expected = mahotas.features.haralick(image, ignore_zeros=True, return_mean=True)
    assert_allclose(tk.GLCM(levels=256)(image, mask=image)[:5], expected[:5])


def test_glcm_follows_ibsi_formulas_on_small_example():
    # The pairs are (1, 1), (1, 2) and twice (2, 4), in levels numbered from 1.
    image = np.array([[0, 0, 1, 3, 1]], np.uint8)
    features = compute_named_features(image, offsets=(0, 1), levels=4, value_range=(0, 3))
    assert features["angular_second_moment"] == (3 * 2**2 + 2) / 8**2
    assert features["entropy"] == 2.25
    assert features["sum_average"] == (2 + 3 + 6 + 6) / 4
    assert features["difference_variance"] == np.var([0, 1, 2, 2])
    assert features["sum_variance"] == np.var([2, 3, 6, 6])


@pytest.mark.parametrize("size", [2, 20, 300])
def test_glcm_returns_documented_values_for_flat_image(size):
    expected = dict.fromkeys(ALL_FEATURES, 0)
    expected |= {"angular_second_moment": 1, "correlation": 1, "homogeneity": 1, "sum_average": 20}
    expected |= {"joint_maximum": 1, "joint_average": 10, "autocorrelation": 100}
    expected |= {
        name: 1 for name in ALL_FEATURES if name.startswith(("inverse_diff", "normalized"))
    }
    assert compute_named_features(np.full((size, size), 77, np.uint8)) == expected


def test_glcm_contrast_excludes_masked_background():
    disc = np.hypot(*(np.indices((64, 64)) - 30)) < 20
    image, contrast = disc * np.uint8(200), tk.GLCM(levels=256, features="contrast")
    assert contrast(image) > 500
    assert contrast(image, mask=disc) == contrast(np.ma.array(image, mask=~disc)) == 0


def test_glcm_difference_features_are_exact_for_ramp():
    ramp = np.tile(np.linspace(0, 1, 256), (50, 1))
    horizontal, vertical = (
        compute_named_features(ramp, offsets=offset, levels=256) for offset in [(0, 1), (1, 0)]
    )
    assert horizontal["contrast"] == horizontal["dissimilarity"] == vertical["correlation"] == 1
    assert (
        horizontal["difference_variance"]
        == horizontal["difference_entropy"]
        == vertical["contrast"]
        == 0
    )


def test_glcm_information_correlation_is_zero_for_independent_levels():
    image = np.append(np.tile(np.array([0, 0, 255, 255], np.uint8), 3001), np.uint8(0))
    features = compute_named_features(image[None], offsets=(0, 1))
    assert features["information_correlation_1"] == features["information_correlation_2"] == 0


def test_glcm_variance_avoids_cancellation_at_high_levels():
    image = np.full((500, 500), 1023, np.uint16)
    image[3, 4] -= 1
    features = compute_named_features(image, offsets=(0, 1), levels=1024, value_range=(0, 1023))
    probability = 1 / (500 * 499)
    assert_allclose(features["variance"], probability * (1 - probability), rtol=1e-12)
    assert_allclose(features["correlation"], -probability / (1 - probability), rtol=1e-9)


def test_glcm_memory_depends_on_levels_not_value_range():
    image = np.random.default_rng(0).integers(0, 65535, (32, 32), np.uint16, endpoint=True)
    image[0, 0] = 65535
    glcm = tk.GLCM(value_range=(0, 65535))
    assert_allclose(glcm(image), glcm.set_params(value_range=None)(image / 65535))
    tracemalloc.start()
    glcm.set_params(value_range=(0, 65535))(image)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000


def test_glcm_matches_reference_at_max_levels():
    image = np.random.default_rng(0).integers(0, 4096, (12, 12))
    expected = reference.compute_features(reference.compute_matrix(image, 4096, (1, 1)))
    actual = compute_named_features(image, offsets=(1, 1), levels=4096, value_range=(0, 4095))
    assert actual == pytest.approx(expected)


def test_glcm_names_and_counts_each_offset_separately():
    glcm = tk.GLCM([(1, 1), (-2, 2)], features=["entropy", "contrast"], average=False)
    names = ["entropy_dy1_dx1", "contrast_dy1_dx1", "entropy_dy-2_dx2", "contrast_dy-2_dx2"]
    assert glcm.get_feature_names_out().tolist() == names
    image = skimage.data.brick()
    assert glcm(image)[3] == compute_named_features(image, offsets=(2, -2))["contrast"]
    near, far = tk.GLCM(np.array([(1, 1), (2, 2)])).matrix(image)
    assert np.any(near / near.sum() != far / far.sum())


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("offsets", [(0, 2), [(0, 1), (2, 0), (1, 1)]])
@pytest.mark.parametrize("features", ["contrast", ALL_FEATURES])
def test_glcm_length_equals_feature_name_count(offsets, features, average):
    glcm = tk.GLCM(offsets, features=features, average=average)
    assert glcm.length() == len(glcm.feature_names())


def test_make_descriptor_parses_glcm_offsets_and_features():
    glcm = tk.make_descriptor("glcm:offsets=(0,2),(2,0),features=contrast,entropy,average=false")
    assert glcm.get_feature_names_out()[-1] == "entropy_dy2_dx0"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"offsets": [0, 45, 90, 135]}, "not angles"),
        ({"offsets": 1}, "not angles or distances"),
        ({"offsets": [(0, 1), (0, 1, 1)]}, r"all \(dy, dx\) pairs"),
        ({"offsets": (1, 0, 0)}, "only volumes"),
        ({"offsets": (1, 0, 0), "aggregation": "2.5d-merged"}, "each dz of offsets must be 0"),
        ({"average": False, "aggregation": "3d-merged"}, "merges the offsets"),
        ({"aggregation": "3d"}, "aggregation must be one of"),
        ({"binning": "width"}, "binning must be one of"),
        ({"offsets": [(0.7, 0.7)]}, "offsets must be an integer"),
        ({"offsets": []}, "must not be empty"),
        ({"offsets": [(0, 0)]}, "with itself"),
        ({"offsets": [(1, -1), (-1, 1)]}, "must not repeat"),
        ({"levels": 65536}, "from 2 to 4096"),
        ({"features": "energy"}, "angular_second_moment"),
        ({"features": ["entropy", "entropy"]}, "must not repeat"),
    ],
)
def test_glcm_rejects_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        tk.GLCM(**parameters)(skimage.data.brick())


def test_glcm_error_names_image_smaller_than_offset():
    with pytest.raises(ValueError, match=r"image 1 is 4 x 4 pixels.* at least 1 x 10"):
        tk.GLCM(offsets=(0, 9)).transform([np.eye(12), np.eye(4)])


@pytest.mark.parametrize("average", [True, False])
def test_glcm_warns_and_returns_nan_for_offset_without_pairs(average):
    image = skimage.data.brick()[:20, :20]
    rows = np.indices(image.shape)[0] % 2 == 0
    glcm = tk.GLCM(average=average)
    with pytest.warns(tk.TextureWarning, match="nothing to measure in image 0"):
        features = glcm.transform([(image, rows), *[image] * 7])
    assert np.isnan(features[0]).all()
    assert_array_equal(features[1], glcm(image))
    assert glcm.matrix(image, rows).sum(axis=(1, 2)).tolist() == [2 * 10 * 19, 0, 0, 0]


def test_glcm_regions_matches_mahotas_for_many_objects():
    image = np.tile(skimage.data.gravel(), (2, 2))[:1000, :1000]
    disc = np.hypot(*(np.indices((20, 20)) - 9.5)) < 10
    labels = np.kron(np.arange(1, 2501).reshape(50, 50), disc)
    table = tk.GLCM().regions(image, labels)
    assert table.shape == (2500, 13)
    for label in range(1, 2501, 97):
        grey = (image // 8 + 1) * (labels == label)
        expected = mahotas.features.haralick(
            grey, ignore_zeros=True, return_mean=True, use_x_minus_y_variance=True
        )
        assert_allclose(table.loc[label], expected, atol=1e-9)
