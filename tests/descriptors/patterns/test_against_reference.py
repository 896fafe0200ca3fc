"""Each kernel against the slow reference, and the invariances."""

import math

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
from hypothesis import assume, given
from hypothesis import strategies as st

import texturekit as tk
from tests.reference import patterns as reference
from tests.support import images, masked_images
from texturekit.descriptors.patterns.medians import compute_median_filters

pytestmark = pytest.mark.filterwarnings("ignore:nothing to measure")

circles = st.tuples(
    st.sampled_from([1, 3, 4, 6, 8, 8, 12, 16, 24, 32]),
    st.sampled_from([0.5, 1, 1, 1.5, 2, 3, 4.2]),
)
descriptor_classes = st.sampled_from([tk.LBP, tk.LTP, tk.CLBP])


def compute_expected_codes(descriptor, image, mask):
    """Return the reference's planes and validity mask, padded to the image's shape."""
    points, radius, mapping = scale = descriptor.points, descriptor.radius, descriptor.mapping
    if isinstance(descriptor, tk.CLBP):
        planes = reference.compute_clbp_codes(image, mask, *scale)
    elif isinstance(descriptor, tk.LTP):
        planes = reference.compute_ltp_codes(image, *scale, descriptor.threshold)
    else:
        planes = reference.compute_lbp_codes(image, points, radius, mapping)
    margin = math.ceil(radius)
    # The margin is that of the mask's bounding box.
    (box,) = scipy.ndimage.find_objects(mask * 1)
    interior = np.zeros_like(mask)
    interior[box][margin:-margin, margin:-margin] = True
    valid = np.pad(reference.find_valid_centers(mask, points, radius), margin) & interior
    return np.array([np.pad(plane, margin) for plane in planes]), valid


def assert_codes_match(descriptor, image, mask):
    planes, valid = compute_expected_codes(descriptor, image, mask)
    codes = descriptor.codes(image, mask)
    np.testing.assert_array_equal(~codes.mask, np.broadcast_to(valid, codes.shape))
    np.testing.assert_array_equal(codes.data[:, valid], planes[:, valid])


@pytest.mark.parametrize("mapping", ["riu2", "u2", "ri", "plain"])
@given(images(11), circles)
def test_lbp_codes_and_counts_match_reference(mapping, image, circle):
    assume(circle[0] <= 12 or mapping != "ri")
    lbp = tk.LBP(*circle, mapping, normalize=False)
    assert_codes_match(lbp, image, np.ones(image.shape, bool))
    if circle[0] <= 16 or mapping != "plain":
        bins = reference.count_bins(mapping, circle[0])
        np.testing.assert_array_equal(
            lbp(image), np.bincount(lbp.codes(image).compressed(), minlength=bins)
        )
        assert len(lbp.get_feature_names_out()) == bins


@given(masked_images(16), circles, st.sampled_from([0, 1, 2.5, 5, 255]))
def test_ltp_matches_reference(masked, circle, threshold):
    ltp = tk.LTP(*circle, threshold=threshold, normalize=False)
    assert_codes_match(ltp, *masked)
    planes, valid = compute_expected_codes(ltp, *masked)
    expected = np.hstack([np.bincount(plane[valid], minlength=circle[0] + 2) for plane in planes])
    np.testing.assert_array_equal(ltp(*masked), expected if valid.any() else np.nan)


@given(masked_images(16), st.sampled_from([(4, 1), (8, 1), (8, 1.5), (16, 2), (24, 3)]))
def test_clbp_components_match_reference(masked, circle):
    assert_codes_match(tk.CLBP(*circle), *masked)
    planes, valid = compute_expected_codes(tk.CLBP(*circle), *masked)
    assume(valid.any())
    (s, m, c), bin_count = planes[:, valid], circle[0] + 2
    joint = np.zeros((2, bin_count, bin_count))
    np.add.at(joint, (c, m, s), 1)
    summed_axes = {"S": (0, 1), "M": (0, 2), "C": (1, 2), "M/C": 2, "S/C": 1, "S/M": 0, "S/M/C": ()}
    for components in [*summed_axes, "S_M", "S_M/C"]:
        expected = np.hstack(
            [joint.sum(summed_axes[part]).ravel() for part in components.split("_")]
        )
        clbp = tk.CLBP(*circle, components=components, normalize=False)
        np.testing.assert_array_equal(clbp(*masked), expected)


@given(masked_images(17, 50), st.sampled_from([(2, 4, 6, 8), (6, 2), (4,)]))
def test_mrelbp_matches_reference(masked, radii):
    np.testing.assert_array_equal(
        tk.MRELBP(radii, normalize=False)(*masked), reference.compute_mrelbp(*masked, radii)
    )


@pytest.mark.parametrize(("dtype", "windows"), [(np.uint8, (3, 5, 7, 9, 11)), (np.float64, (3, 5))])
@given(images(5, 80))
def test_median_filters_match_scipy(dtype, windows, image):
    image = image.astype(dtype)
    for window, medians in zip(
        windows,
        compute_median_filters(image[None], np.array([image.shape]), windows, 1),
        strict=True,
    ):
        np.testing.assert_array_equal(medians[0], scipy.ndimage.median_filter(image, window))


@pytest.mark.parametrize("descriptor_class", [tk.LBP, tk.LTP, tk.CLBP])
def test_codes_match_reference_across_block_and_band_boundaries(descriptor_class, monkeypatch):
    monkeypatch.setattr("texturekit.descriptors.patterns.stacks._BAND_PIXELS", 1)
    image = skimage.data.camera()[100:203, 100:401]
    rows, columns = np.indices(image.shape)
    for mask in (rows >= 0, (np.hypot(rows - 50, columns - 150) > 12) & (rows + 220 > columns)):
        descriptor = descriptor_class(12, 2.5, n_jobs=2, normalize=False)
        assert_codes_match(descriptor, image, mask)
        valid_count = descriptor.codes(image, mask)[0].count()
        assert descriptor(image, mask).sum() == valid_count * (
            2 if descriptor_class is tk.LTP else 1
        )


def test_lbp_supports_radius_larger_than_block():
    image = skimage.data.grass()[:150, :500]
    assert_codes_match(tk.LBP(8, 40.5), image, np.ones(image.shape, bool))


def test_float32_path_resolves_near_ties_on_unit_circle():
    """Covers all 8-bit neighbourhoods with a sample within 0.003 of a threshold."""
    near, far = math.sqrt(0.5) - 0.5, 0.5
    edge_sums, corner = np.meshgrid(np.arange(-510, 511), np.arange(-255, 256))
    for threshold in (0, 5, 100):
        is_close = np.abs(near * edge_sums + far * corner - threshold) < 0.003
        patches = []
        for edge_sum, diagonal in zip(edge_sums[is_close], corner[is_close], strict=True):
            deltas = [0, edge_sum // 2, edge_sum - edge_sum // 2, diagonal]
            for center in range(-min(deltas), 256 - max(deltas)):
                patches.append(
                    center + np.array([[0, deltas[1], diagonal], [0, 0, deltas[2]], [0] * 3])
                )
        image = np.hstack(patches).astype(np.uint8)
        assert_codes_match(tk.LTP(threshold=threshold), image, np.ones(image.shape, bool))
        assert_codes_match(tk.LBP(), image, np.ones(image.shape, bool))


@given(images(17), st.sampled_from([tk.LBP, tk.LTP, tk.CLBP]), circles)
def test_histograms_are_invariant_to_90_degree_rotation(image, descriptor_class, circle):
    assume(circle[0] % 4 == 0)
    for descriptor in (descriptor_class(*circle), tk.MRELBP()):
        np.testing.assert_array_equal(descriptor(np.rot90(image)), descriptor(image))


@given(images(17), descriptor_classes, circles, st.sampled_from([17, -300, 60_000, 2**40]))
def test_histograms_are_invariant_to_added_constant(image, descriptor_class, circle, constant):
    offset_image = (image.astype(np.int64) + constant).astype(
        np.result_type(np.min_scalar_type(constant + 255), np.min_scalar_type(constant))
    )
    value_range = constant, constant + 255
    np.testing.assert_array_equal(
        descriptor_class(*circle, value_range=value_range)(offset_image),
        descriptor_class(*circle)(image),
    )
    np.testing.assert_array_equal(tk.MRELBP()(offset_image), tk.MRELBP()(image))


@given(
    images(11),
    descriptor_classes,
    circles,
    st.sampled_from([(1 / 255, 0), (0.37, 128), (1e-30, 120), (1e30, 0)]),
)
def test_float64_rounding_error_counts_as_tie(image, descriptor_class, circle, scaling):
    gain, offset = scaling
    scaled = descriptor_class(*circle, value_range=(-offset * gain, (255 - offset) * gain))
    np.testing.assert_array_equal(
        scaled((image - float(offset)) * gain), descriptor_class(*circle)(image)
    )


@given(images(3), descriptor_classes)
def test_float32_rounding_error_counts_as_tie(image, descriptor_class):
    descriptor = (
        descriptor_class(components="S/C") if descriptor_class is tk.CLBP else descriptor_class()
    )
    np.testing.assert_array_equal(descriptor((image / 255).astype(np.float32)), descriptor(image))


@given(images(11), descriptor_classes)
def test_multiscale_features_concatenate_single_scales(image, descriptor_class):
    expected = np.hstack(
        [
            descriptor_class(8, 1)(image),
            descriptor_class(16, 2)(image),
            descriptor_class(8, 3)(image),
        ]
    )
    np.testing.assert_array_equal(descriptor_class((8, 16, 8), (1, 2, 3))(image), expected)
    assert expected.sum() == pytest.approx(3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
@pytest.mark.parametrize("descriptor", [tk.CLBP((5, 8), (1.5, 17)), tk.MRELBP((2, 4))], ids=repr)
def test_transform_of_mixed_shapes_matches_single_calls(descriptor, dtype):
    rng, camera = np.random.default_rng(0), skimage.data.camera().astype(dtype)
    items = []
    for index, (height, width) in enumerate(rng.integers(50, 75, (12, 2))):
        image = camera[30 * index :, 200:][:height, :width] + (dtype != np.uint8) * 5**index
        items.append((image.astype(dtype), rng.random(image.shape) < 0.99 if index % 3 else None))
    np.testing.assert_array_equal(
        descriptor.transform(items), [descriptor(*item) for item in items]
    )
