"""The processing chain of Radiomics, and IBSI's reference values."""

import numpy as np
import pytest

import texturekit as tk
from benchmarks import ibsi
from tests.reference import radiomics as reference

VOXELS = np.random.default_rng(0).normal(-200, 300, (6, 9, 8)).astype(np.int16)
VOLUME = tk.Volume(VOXELS, spacing=(3, 0.8, 0.8))
MASK = np.random.default_rng(1).random(VOXELS.shape) < 0.9


def describe_by_name(descriptor, *arguments):
    return dict(zip(descriptor.get_feature_names_out(), descriptor(*arguments), strict=True))


def assert_compliant(table, value_count):
    assert len(table) == value_count
    assert table.is_match.all(), table[~table.is_match].to_string()


@pytest.fixture(scope="module")
def ct_phantom(real_data, tmp_path_factory):
    pytest.importorskip("SimpleITK")
    paths = ibsi.extract_ct_phantom(real_data("ibsi.tar.gz"), tmp_path_factory.mktemp("ibsi"))
    return [tk.read_volume(path) for path in paths]


def test_digital_phantom_matches_ibsi():
    table = ibsi.compare_with_reference("digital_phantom", *ibsi.load_digital_phantom())
    assert_compliant(table, 449)


@pytest.mark.parametrize("name", "ABCDE")
def test_ct_phantom_matches_ibsi(ct_phantom, name):
    table = ibsi.compare_with_reference(f"config_{name}", *ct_phantom)
    assert_compliant(table, 313 if name in "AB" else 177)


def test_families_equal_their_descriptors_in_given_order():
    parts = [tk.NGTDM(), tk.GLDZM(), tk.FirstOrder(), tk.GLRLM(), tk.NGLDM(), tk.GLSZM()]
    families = [type(part).__name__.lower() for part in parts]
    actual = describe_by_name(
        tk.Radiomics(families=families, aggregation="3d-merged"), VOLUME, MASK
    )
    expected = [item for part in parts for item in describe_by_name(part, VOLUME, MASK).items()]
    assert list(actual.items()) == expected


@pytest.mark.parametrize(
    ("spacing", "suffix"),
    [(None, "2_5D"), ((None, 2, 2), "2_5D"), ((3, 1, 1), "2_5D"), (2, "3D"), ((2, 2, 2), "3D")],
)
def test_default_aggregation_is_3d_only_for_isotropic_voxels(spacing, suffix):
    assert f"cm_contrast_{suffix}_comb" in tk.Radiomics(spacing=spacing).get_feature_names_out()


def test_default_texture_features_ignore_intensity_units():
    is_texture = ["stat_" not in name for name in tk.Radiomics().get_feature_names_out()]
    rescaled = tk.Volume(VOXELS * 1234.567 + 1e6)
    actual, expected = (tk.Radiomics()(volume, MASK)[is_texture] for volume in (rescaled, VOLUME))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_image_equals_slice_in_every_scope():
    expected = tk.Radiomics(aggregation="2d-merged")(tk.Volume(VOXELS[:1]))
    for scope in ("2d", "2.5d", "3d"):
        np.testing.assert_allclose(tk.Radiomics(aggregation=f"{scope}-merged")(VOXELS[0]), expected)


@pytest.mark.parametrize("aggregation", ["2d-averaged", "2.5d-merged", "3d-averaged"])
def test_resegmentation_matches_reference(aggregation):
    in_range = (VOXELS >= -600) & (VOXELS <= 400)
    mask = in_range & (abs(VOXELS - VOXELS[in_range].mean()) <= 1.5 * VOXELS[in_range].std())
    grey, level_count = reference.assign_levels(
        VOXELS, mask, "fixed-width", bin_width=100, value_range=(-600, 400)
    )
    families = "glrlm", "glszm", "gldzm", "ngtdm", "ngldm"
    morphology = np.ones_like(mask)
    rows = [reference.describe_matrices(name, grey, aggregation, morphology) for name in families]
    radiomics = tk.make_descriptor(
        f"radiomics:families=firstorder,{','.join(families)},aggregation={aggregation},"
        "intensity_range=-600,400,outlier_sigma=1.5,binning=fixed-width,bin_width=100"
    )
    expected = np.hstack([reference.describe_intensities(VOXELS, grey, level_count), *rows])
    np.testing.assert_allclose(radiomics(VOLUME), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("value_range", [None, (-500, 100)])
def test_fixed_range_removes_voxels_instead_of_clipping(value_range):
    settings = {"binning": "fixed-range", "families": ("firstorder", "glszm")}
    actual = tk.Radiomics(intensity_range=(-500, 100), value_range=value_range, **settings)(VOLUME)
    mask = (VOXELS >= -500) & (VOXELS <= 100)
    np.testing.assert_allclose(
        actual, tk.Radiomics(value_range=(-500, 100), **settings)(VOLUME, mask)
    )


@pytest.mark.parametrize("binning", ["min-max", "fixed-width", "equal-probability"])
def test_region_emptied_by_resegmentation_gives_nan(binning):
    radiomics = tk.Radiomics(intensity_range=(2000, None), outlier_sigma=3, binning=binning)
    with pytest.warns(tk.TextureWarning):
        rows = radiomics.transform([VOLUME, tk.Volume(VOXELS + 2000), VOXELS[0]])
    assert np.isnan(rows[::2]).all()
    assert np.isfinite(rows[1]).all()


def test_outlier_removal_keeps_flat_region():
    assert np.isfinite(tk.Radiomics(outlier_sigma=0.5)(np.full((7, 7), 0.1))).all()


def test_fixed_width_rejects_too_many_levels():
    with pytest.raises(ValueError, match=r"bin_width=25 .* 40,001 levels.*min-max"):
        tk.Radiomics(binning="fixed-width")(np.array([[0, 1e6]]))


@pytest.mark.parametrize(
    "settings",
    [
        {"families": ("glcm", "glcm")},
        {"intensity_range": (400, -1000)},
        {"intensity_range": (0, float("nan"))},
        {"intensity_range": (0, None), "binning": "fixed-range"},
        {"outlier_sigma": 0},
        {"bin_width": -25},
        {"levels": 4097},
    ],
)
def test_error_names_invalid_setting(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        tk.Radiomics(**settings).validate()


SETTINGS = [
    {},
    {"aggregation": "2d-averaged", "binning": "equal-probability", "levels": 4},
    {"aggregation": "3d-averaged", "binning": "fixed-width", "intensity_range": (-400, None)},
    {"spacing": (2, 1, 1), "outlier_sigma": 2},
    {"spacing": 1.3, "interpolation": "cubic"},
]


@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
@pytest.mark.parametrize("settings", SETTINGS)
def test_regions_equal_masked_calls(settings):
    labels = np.kron(np.arange(12).reshape(2, 3, 2), np.ones((3, 3, 4), int)) * MASK
    labels[0, 0, 0] = 99
    radiomics = tk.Radiomics(**settings)
    table = radiomics.regions(VOLUME, labels)
    expected = [radiomics(VOLUME, labels == label) for label in table.index]
    np.testing.assert_allclose(table, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("settings", SETTINGS)
def test_map_cells_equal_window_calls(settings, has_mask):
    mask = MASK & (np.indices(MASK.shape).sum(axis=0) > 9) if has_mask else np.ones_like(MASK)
    radiomics = tk.Radiomics(**settings)
    cells = radiomics.map(VOLUME, (3, 5, 4), (1, 2, 2), mask if has_mask else None)
    assert cells.shape == (4, 3, 3, 136)
    for z, y, x in np.ndindex(cells.shape[:3]):
        box = np.s_[z : z + 3, 2 * y : 2 * y + 5, 2 * x : 2 * x + 4]
        expected = radiomics(tk.Volume(VOXELS[box], VOLUME.spacing), mask[box])
        np.testing.assert_allclose(cells[z, y, x], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "voxels",
    [VOXELS / 7, VOXELS.astype(np.float32), np.where(MASK, VOXELS, np.nan), VOXELS[0]],
    ids=["fractional", "whole", "missing", "image"],
)
def test_resampled_map_cell_equals_window_call(voxels):
    radiomics, wrap = tk.Radiomics(spacing=0.8), tk.Volume if voxels.ndim == 3 else np.asarray
    cells = radiomics.map(wrap(voxels), 4, 2)
    expected = radiomics(wrap(voxels[(slice(2, 6),) * voxels.ndim]))
    np.testing.assert_allclose(cells[(1,) * voxels.ndim], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("aggregation", ["2d-averaged", "3d-merged"])
def test_distance_between_lesions_does_not_change_features(aggregation):
    def describe_pair(z, y, x):
        voxels = np.ma.masked_all((z + 6, y + 9, x + 8), np.int16)
        voxels[:6, :9, :8], voxels[z:, y:, x:] = VOXELS, VOXELS[::-1]
        return tk.Radiomics(aggregation=aggregation)(tk.Volume(voxels.filled(0)), ~voxels.mask)

    np.testing.assert_allclose(describe_pair(60, 70, 80), describe_pair(8, 11, 10), rtol=1e-10)


def test_threads_do_not_change_features():
    volume = tk.Volume(np.tile(VOXELS, (6, 6, 6)))
    np.testing.assert_array_equal(tk.Radiomics(n_jobs=2)(volume), tk.Radiomics()(volume))


@pytest.mark.parametrize("binning", ["fixed-range", "fixed-width", "equal-probability"])
def test_other_binnings_pass_check_descriptor(binning):
    tk.testing.check_descriptor(tk.NGLDM(binning=binning))
    tk.testing.check_descriptor(tk.Concat([tk.FirstOrder(binning=binning), tk.Moments()]))
