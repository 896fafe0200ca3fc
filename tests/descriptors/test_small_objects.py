"""Objects smaller than the operator, for the descriptors that fill masked pixels."""

import numpy as np
import pytest
import skimage.data

import texturekit as tk
from tests.reference import gabor, laws, patterns, signature
from tests.reference.fill import crop_and_fill

IMAGE = skimage.data.gravel()[:48, :48]
ROWS, COLUMNS = np.indices(IMAGE.shape)
GABOR_BANK = {"frequencies": (0.05, 0.1, 0.2, 0.4), "angles": range(0, 180, 30)}
REFERENCES = {
    "gabor": lambda *pair: gabor.compute_gabor(*pair, **GABOR_BANK).ravel(),
    "laws": laws.compute_laws,
    "mrlm": laws.compute_mrlm,
    "dwt": laws.compute_dwt,
    "mrelbp:normalize=false": lambda *pair: patterns.compute_mrelbp(*pair, [2, 4, 6, 8]),
    "signature": signature.compute_signature,
}
SPECS = [*REFERENCES, "stsim"]
MASKS = {
    "pixel": (ROWS == 9) & (COLUMNS == 9),
    "rectangle": (ROWS < 2) & (COLUMNS < 3),
    "triangle": ROWS + COLUMNS < 4,
    "streak": (abs(ROWS - 20 - COLUMNS // 30) < 2) & (COLUMNS > 5),
}


def make_disc(radius):
    return np.hypot(ROWS - 20, COLUMNS - 22) <= radius


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("spec", REFERENCES)
def test_small_object_equals_the_reference_on_a_padded_image(spec, mask, monkeypatch):
    descriptor, (filled, valid_mask) = tk.make_descriptor(spec), crop_and_fill(IMAGE, mask)
    padding = descriptor.min_shape()[0]
    padded = np.pad(filled, padding, "symmetric"), np.pad(valid_mask, padding)
    for module in (gabor, laws, patterns, signature):
        monkeypatch.setattr(module, "crop_and_fill", lambda *pair: pair)
    expected = REFERENCES[spec](*padded)
    np.testing.assert_allclose(descriptor(IMAGE, mask), expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(("spec", "tolerance"), [("laws", 1e-4), ("dwt", 0.1), ("gabor", 0.1)])
def test_small_object_follows_the_definition_for_large_objects(spec, tolerance):
    mask = make_disc(6) if spec != "dwt" else (ROWS < 4) & (COLUMNS < 8)
    expected = REFERENCES[spec](IMAGE, mask)
    np.testing.assert_allclose(tk.make_descriptor(spec)(IMAGE, mask), expected, tolerance, 1e-4)


@pytest.mark.parametrize("spec", SPECS)
def test_small_objects_have_the_same_features_by_every_route(spec):
    descriptor = tk.make_descriptor(spec)
    masks = [MASKS["triangle"], make_disc(3), ROWS > 29]
    expected = [descriptor(IMAGE, mask) for mask in masks]
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(descriptor.transform([(IMAGE, each) for each in masks]), expected)
    labels = np.tensordot([1, 2, 3], masks, 1)
    np.testing.assert_array_equal(descriptor.regions(IMAGE, labels), expected)
    cells = descriptor.map(IMAGE, 32, 8, mask=masks[1])
    np.testing.assert_allclose(cells, np.broadcast_to(expected[1], cells.shape), 1e-6)
    np.testing.assert_array_equal(descriptor(IMAGE[:4, :4], masks[0][:4, :4]), expected[0])


@pytest.mark.parametrize("spec", SPECS)
def test_small_image_without_masked_pixels_is_rejected(spec):
    for mask in (None, np.ones((4, 4), bool)):
        with pytest.raises(ValueError, match=r"4 x 4 pixels.*at least"):
            tk.make_descriptor(spec)(IMAGE[:4, :4], mask)


def test_object_within_the_margin_is_counted_whole():
    ring = make_disc(9) & ~make_disc(6)
    assert tk.MRELBP(8, normalize=False)(IMAGE, ring).sum() == ring.sum()


def test_concat_pads_only_the_parts_that_fill():
    joined = tk.Concat([("gabor", tk.Gabor()), ("lbp", tk.LBP(24, 3))], weights={"gabor": 2})
    with pytest.warns(tk.TextureWarning):
        features = joined(IMAGE, make_disc(2))
    np.testing.assert_array_equal(features[:48], 2 * tk.Gabor()(IMAGE, make_disc(2)))
    assert np.isnan(features[48:]).all()
