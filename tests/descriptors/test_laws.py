import numpy as np
import pytest
import skimage.data
from hypothesis import assume, given
from hypothesis import strategies as st

import texturekit as tk
from tests.reference import laws as reference
from tests.reference.fill import crop_and_fill
from tests.support import images, masked_images

ENERGIES = ["mean", "absolute", "std"]
map_settings = {
    "n_filters": st.sampled_from([15, 25]),
    "energy_window": st.sampled_from([3, 7, 15]),
    "energy": st.sampled_from(ENERGIES),
    "merge_transposed": st.booleans(),
}
all_settings = st.fixed_dictionaries(
    map_settings
    | {
        "normalize": st.sampled_from(["relative", "log", "raw", "minmax"]),
        "entropy": st.sampled_from(["shares", "pointwise"]),
    }
)
PAPER_SETTINGS = {"energy": "mean", "normalize": "raw", "entropy": "pointwise"}
MINMAX_SETTINGS = {"energy": "mean", "normalize": "minmax", "entropy": "pointwise"}


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@given(images(15), all_settings)
def test_laws_equals_the_reference(image, settings):
    assert_close(tk.Laws(**settings)(image), reference.compute_laws(image, **settings))


@given(masked_images(18), all_settings)
def test_masked_laws_equals_the_reference(pair, settings):
    assume(min(crop_and_fill(*pair)[0].shape) >= 15)
    assert_close(tk.Laws(**settings)(*pair), reference.compute_laws(*pair, **settings))


@given(
    masked_images(32, 44),
    all_settings,
    st.sampled_from(["db1", "db4", "coif1", "sym2", "bior2.2"]),
    st.sampled_from(["pixels", "coefficients"]),
    st.booleans(),
)
def test_mrlm_equals_the_reference(pair, settings, wavelet, unit, is_masked):
    image, mask = pair[0], pair[1] if is_masked else None
    assume(min(crop_and_fill(image, mask)[0].shape) >= 30)
    settings |= {"wavelet": wavelet, "level": 1 if settings["energy_window"] == 15 else 2}
    settings["window_unit"] = unit
    expected = reference.compute_mrlm(image, mask, **settings)
    assert_close(tk.MRLM(**settings)(image, mask), expected, 5e-4)


@given(masked_images(18), st.fixed_dictionaries(map_settings))
def test_energy_maps_equal_the_reference(pair, settings):
    filled, valid_mask = crop_and_fill(*pair)
    assume(min(filled.shape) >= 15)
    laws, expected = tk.Laws(**settings), reference.compute_energy_maps(filled, **settings)
    maps = laws.energy_maps(*(np.pad(array, ((3, 0), (1, 2))) for array in pair))
    assert laws.map_names() == list(expected)
    assert maps.shape == (len(expected), pair[0].shape[0] + 3, pair[0].shape[1] + 3)
    assert_close([plane.compressed() for plane in maps], [e[valid_mask] for e in expected.values()])


@pytest.mark.parametrize("energy", ENERGIES)
@pytest.mark.parametrize("shape", [(341, 19), (17, 323)])
def test_laws_equals_the_reference_at_tile_borders(energy, shape):
    image = np.random.default_rng(0).uniform(0, 255, shape)
    laws = tk.Laws(energy=energy, normalize="minmax", value_range=(0, 255))
    expected = np.array(list(reference.compute_energy_maps(image, energy=energy).values()))
    np.testing.assert_allclose(laws.energy_maps(image), expected, rtol=1e-5, atol=1e-3)
    mask = np.ones(shape, bool)
    mask[100:240], mask[:, 100:240] = False, False  # A whole tile is masked.
    assert_close(
        laws(image, mask), reference.compute_laws(image, mask, energy=energy, normalize="minmax")
    )


@pytest.mark.parametrize(("window", "energy"), [(1, "mean"), (1, "absolute"), (33, "std")])
def test_laws_equals_the_reference_for_extreme_windows(window, energy):
    image, settings = skimage.data.grass()[:33, :40], {"energy_window": window, "energy": energy}
    assert_close(tk.Laws(**settings)(image), reference.compute_laws(image, **settings))


def test_minmax_is_precise_for_low_contrast_with_large_offset():
    low_contrast = 60000 + np.random.default_rng(0).integers(0, 4, (40, 40), np.uint16)
    laws = tk.Laws(**MINMAX_SETTINGS, value_range=(0, 65535))
    assert_close(laws(low_contrast), reference.compute_laws(low_contrast, **MINMAX_SETTINGS))


@pytest.mark.parametrize(
    ("n_filters", "lengths"), [(15, [45, 180, 360, 540]), (25, [75, 300, 600, 900])]
)
def test_feature_counts_match_the_paper(n_filters, lengths):
    descriptors = [tk.Laws(n_filters), *(tk.MRLM(n_filters, level=level) for level in (1, 2, 3))]
    assert [
        len(descriptor(skimage.data.brick()[:128, :128])) for descriptor in descriptors
    ] == lengths


@pytest.mark.parametrize(
    ("unit", "window", "sizes", "min_size"),
    [
        ("coefficients", 15, [15, 15], 60),
        ("pixels", 15, [7, 3, 3], 40),
        ("pixels", 25, [13, 7], 28),
        ("pixels", 1, [1], 10),
    ],
)
def test_mrlm_is_laws_on_each_subband(unit, window, sizes, min_size):
    image, level = skimage.data.gravel()[:min_size, :70], len(sizes)
    bands = zip(
        reference.iter_subbands(image, None, "db4", level), np.repeat(sizes, 4), strict=True
    )
    expected = [
        tk.Laws(25, size, **MINMAX_SETTINGS, value_range=(-4000, 4000))(band)
        for (band, _), size in bands
    ]
    mrlm = tk.MRLM(25, window, **MINMAX_SETTINGS, wavelet="db4", level=level, window_unit=unit)
    assert mrlm.min_shape() == (min_size, min_size)
    assert_close(mrlm(image), np.ravel(expected), 1e-4)


def test_mrlm_rejects_unknown_window_unit():
    with pytest.raises(ValueError, match=r"window_unit.*pixels, coefficients"):
        tk.MRLM(window_unit="pixel").validate()


@pytest.mark.parametrize("energy", ENERGIES)
@pytest.mark.parametrize(("n_filters", "map_count"), [(15, 9), (25, 15)])
def test_merged_maps_are_invariant_to_rot90_and_flips(energy, n_filters, map_count):
    laws = tk.Laws(n_filters, energy=energy, merge_transposed=True)
    image = skimage.data.brick()[:50, :61]
    assert len(laws.map_names()) == map_count
    for transformed in (np.rot90(image), image[::-1], image.T):
        assert_close(laws(transformed), laws(image))


@pytest.mark.parametrize(
    "settings", [PAPER_SETTINGS, MINMAX_SETTINGS, {"energy": "std", "merge_transposed": True}]
)
@pytest.mark.parametrize("descriptor_class", [tk.Laws, tk.MRLM])
def test_non_default_settings_pass_check_descriptor(descriptor_class, settings):
    tk.testing.check_descriptor(descriptor_class(**settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_filters": 16}, "15 or 25"),
        ({"n_filters": 25.0}, "15 or 25"),
        ({"energy_window": 14}, "odd"),
        ({"energy_window": 257}, "from 1 to 255"),
        ({"energy_window": 1, "energy": "std"}, "at least 3"),
        ({"normalize": True}, "relative, log, raw, minmax"),
    ],
)
def test_laws_rejects_invalid_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        tk.Laws(**settings).energy_maps(skimage.data.brick())
