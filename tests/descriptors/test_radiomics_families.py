"""Each family against its slow reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import texturekit as tk
from tests.reference import radiomics as reference
from texturekit.descriptors.radiomics.aggregation import AGGREGATIONS
from texturekit.descriptors.radiomics.binning import BINNINGS

MATRIX_FAMILIES = "glrlm", "glszm", "gldzm", "ngtdm", "ngldm"


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def as_input(values):
    return tk.Volume(values, spacing=(5, 0.7, 0.9)) if values.ndim == 3 else values


def assert_matrices_match(values, mask, aggregation, levels, families=MATRIX_FAMILIES):
    grey, _ = reference.assign_levels(values, mask, "min-max", levels)
    for family in families:
        descriptor = tk.make_descriptor(f"{family}:levels={levels},aggregation={aggregation}")
        expected = reference.describe_matrices(family, grey, aggregation)
        assert_close(descriptor(as_input(values), mask), expected)


@st.composite
def regions(draw):
    """An image or a volume of signed integers, and a mask from one voxel to all of them."""
    shape = draw(st.lists(st.integers(1, 7), min_size=2, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    values = rng.integers(0, draw(st.sampled_from([1, 2, 4, 300])), shape) - 100
    mask = rng.random(shape) < draw(st.sampled_from([0, 0.2, 0.7, 1]))
    mask.flat[rng.integers(mask.size)] = True
    return values.astype(np.int16), mask


@given(regions(), st.sampled_from(list(AGGREGATIONS)), st.sampled_from([2, 5, 32]))
def test_matrix_families_match_reference(region, aggregation, levels):
    assert_matrices_match(*region, aggregation, levels)


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
@pytest.mark.parametrize("name", ["voxel", "line", "plane", "flat", "disconnected"])
def test_degenerate_regions_match_reference(name, aggregation):
    values, mask = np.random.default_rng(0).integers(0, 4, (5, 4, 6)), np.zeros((5, 4, 6), bool)
    boxes = {
        "voxel": np.s_[2, 1, 3],
        "line": np.s_[:, 1, 3],
        "plane": np.s_[:, 2],
        "flat": np.s_[:],
    }
    mask[boxes.get(name, np.s_[::2, ::3, ::2])] = True
    values = values * (name != "flat")
    assert_matrices_match(values, mask, aggregation, 4)
    assert np.isfinite(tk.Radiomics(aggregation=aggregation)(as_input(values), mask)).all()


@pytest.mark.parametrize(
    ("shape", "aggregation"),
    [((3, 9, 170), "3d-merged"), ((2, 25, 90), "2.5d-averaged"), ((2, 60, 9), "2d-merged")],
)
def test_long_runs_and_large_zones_match_reference(shape, aggregation):
    """The regions span several blocks of the kernels, and sizes exceed the dense rows."""
    rng = np.random.default_rng(1)
    values = ndimage.gaussian_filter(rng.normal(size=shape), (1, 4, 12)) > 0
    assert_matrices_match(values * 7, rng.random(shape) < 0.995, aggregation, 200)


@pytest.mark.parametrize("shape", [(75, 70), (13, 15, 14)])
def test_distant_zones_match_reference(shape):
    values, mask = np.random.default_rng(2).integers(0, 8, shape), np.ones(shape, bool)
    mask[(3,) * len(shape)] = False
    assert_matrices_match(values, mask, "3d-merged", 4096, ["gldzm"])


def test_tone_differences_do_not_overflow_at_max_levels():
    values = 4095 - np.random.default_rng(3).integers(0, 3, (4, 4, 4))
    values[0, 0, 0] = 0
    assert_matrices_match(values, values >= 0, "3d-merged", 4096, ["ngtdm"])


@given(regions(), st.sampled_from(BINNINGS), st.sampled_from([2, 7, 32]), st.booleans())
def test_first_order_matches_reference(region, binning, levels, has_range):
    values, mask = region
    has_range = binning == "fixed-range" or (has_range and binning == "fixed-width")
    settings = {
        "levels": levels,
        "bin_width": 7.5,
        "value_range": (-130, 230) if has_range else None,
    }
    grey, level_count = reference.assign_levels(values, mask, binning, **settings)
    actual = tk.FirstOrder(binning=binning, **settings)(as_input(values), mask)
    assert_close(actual, reference.describe_intensities(values, grey, level_count))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("binning", ["min-max", "fixed-width", "equal-probability"])
def test_rounding_noise_is_flat(binning, dtype):
    flat = np.full((6, 6), 0.1, dtype)
    noisy = np.where(np.eye(6), np.nextafter(flat, 1), flat)
    radiomics = tk.Radiomics(binning=binning, bin_width=0.01)
    np.testing.assert_allclose(radiomics(noisy), radiomics(flat), atol=1e-6)


def test_fixed_range_levels_equal_quantised_pixels():
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    descriptor = tk.FirstOrder(binning="fixed-range", levels=51)
    column = list(descriptor.get_feature_names_out()).index("ih_mean")
    expected = np.minimum(np.arange(256) // 5, 50) + 1
    for pixels in (image, image / 255, (image / 255).astype(np.float32)):
        assert descriptor.map(pixels, 1)[..., column].ravel().tolist() == expected.tolist()
