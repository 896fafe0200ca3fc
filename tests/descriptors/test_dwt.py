import numpy as np
import pytest
import pywt
import skimage.data
from hypothesis import assume, given
from hypothesis import strategies as st

import texturekit as tk
from tests.reference import laws as reference
from tests.reference.fill import crop_and_fill
from tests.support import images, masked_images

all_settings = st.fixed_dictionaries(
    {
        "wavelet": st.sampled_from(["db1", "db4", "db8", "coif1", "coif4", "sym2", "rbio3.1"]),
        "level": st.integers(1, 3),
        "magnitudes": st.booleans(),
    }
)


def assert_equals_reference(image, mask=None, **settings):
    expected = reference.compute_dwt(image, mask, **settings)
    np.testing.assert_allclose(tk.DWT(**settings)(image, mask), expected, rtol=1e-9, atol=1e-7)


@given(images(8), all_settings)
def test_dwt_equals_pywavelets(image, settings):
    assert_equals_reference(image, **settings)


@given(masked_images(10), all_settings)
def test_masked_dwt_equals_the_reference(pair, settings):
    assume(min(crop_and_fill(*pair)[0].shape) >= 8)
    assert_equals_reference(*pair, **settings)


def test_dwt_supports_every_discrete_wavelet():
    for wavelet in pywt.wavelist(kind="discrete"):
        assert_equals_reference(skimage.data.grass()[:21, :30], wavelet=wavelet, level=2)


@pytest.mark.parametrize("wavelet", ["db1", "db8"])
def test_dwt_equals_the_reference_at_tile_borders(wavelet):
    assert_equals_reference(skimage.data.camera()[:301, :511], wavelet=wavelet)


def test_lh_responds_to_horizontal_edges():
    stripes = np.tile(np.array([[0], [9], [200]], np.uint8), (8, 24))
    dwt = tk.DWT(level=1)
    names = dwt.get_feature_names_out()
    assert set(names[dwt(stripes) > 1]) == {"LL1_mean", "LL1_std", "LH1_std"}


@pytest.mark.parametrize("descriptor_class", [tk.DWT, tk.MRLM])
@pytest.mark.parametrize(
    "settings", [{"wavelet": "morl"}, {"wavelet": ["db1"]}, {"level": 0}, {"level": 11}]
)
def test_validate_rejects_invalid_wavelet_parameters(descriptor_class, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        descriptor_class(**settings).validate()
