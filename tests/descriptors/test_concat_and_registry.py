import numpy as np
import pytest
import skimage.data
from sklearn.base import clone

import texturekit as tk

IMAGE = skimage.data.brick()[:40, :40]


def test_concat_passes_check_descriptor():
    tk.testing.check_descriptor(tk.Concat([tk.LBP(), tk.LTP(16, 2), tk.Moments()]))


def test_concat_weights_and_names_components():
    concat = tk.Concat({"fine": tk.LBP(), "tone": tk.Moments()}, weights={"tone": 3})
    np.testing.assert_array_equal(concat(IMAGE), np.r_[tk.LBP()(IMAGE), 3 * tk.Moments()(IMAGE)])
    assert concat.get_feature_names_out()[10] == "tone__mean"


def test_concat_is_histogram_if_all_components_are():
    assert tk.Concat([tk.LBP(), tk.CLBP()]).is_histogram
    assert not tk.Concat([tk.LBP(), tk.Moments()]).is_histogram


def test_concat_sets_nested_parameters_and_replaces_components():
    original = tk.Concat([("a", tk.LBP()), ("b", tk.LBP())]).fit([IMAGE])
    changed = clone(original).fit([IMAGE]).set_params(b=tk.LTP(), b__points=4, a__points=16)
    assert (original(IMAGE).size, changed(IMAGE).size) == (20, 30)
    assert changed.get_params()["b__threshold"] == 5


def test_component_value_range_overrides_concat():
    uint16_image = IMAGE.astype(np.uint16) * 4
    components = [tk.Moments(), tk.Moments(value_range=(0, 4080))]
    expected = np.r_[tk.Moments()(IMAGE), components[1](uint16_image)]
    np.testing.assert_allclose(tk.Concat(components, value_range=(0, 1020))(uint16_image), expected)


def test_concat_fit_does_not_mutate_components():
    component, uint16_image = (
        tk.Moments(channels=1),
        np.dstack([IMAGE * 0, IMAGE.astype(np.uint16) + 900]),
    )
    np.testing.assert_allclose(
        tk.Concat([component]).fit([uint16_image])(uint16_image),
        clone(component).fit([uint16_image])(uint16_image),
    )
    assert not hasattr(component, "value_range_")


@pytest.mark.parametrize(
    ("concat", "message"),
    [
        (tk.Concat([]), "at least one"),
        (tk.Concat([("a", tk.LBP()), ("a", tk.LTP())]), "must not repeat"),
        (tk.Concat([("a", len)]), "must be descriptors"),
        (tk.Concat([tk.LBP()], weights={"ltp": 2}), "weights"),
        (tk.Concat([tk.LBP()], weights=[1, 2]), "weights"),
        (tk.Concat([tk.LBP(0)]), "points"),
    ],
)
def test_concat_rejects_invalid_parameters(concat, message):
    with pytest.raises((ValueError, TypeError), match=message):
        concat(IMAGE)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("LBP", tk.LBP()),
        (
            "lbp:points=(8, 16), radius=[1,2.5],normalize=false",
            tk.LBP((8, 16), [1, 2.5], normalize=False),
        ),
        ("ltp:value_range=-1e+3,5", tk.LTP(value_range=(-1000.0, 5))),
        (
            "glcm:features=contrast,entropy,levels=8",
            tk.GLCM(features=("contrast", "entropy"), levels=8),
        ),
        ("lbp+clbp:components=S_M/C", tk.Concat([tk.LBP(), tk.CLBP(components="S_M/C")])),
    ],
)
def test_make_descriptor_parses_spec(spec, expected):
    assert repr(tk.make_descriptor(spec)) == repr(expected)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lpb", "must be one of lbp, .*got 'lpb'"),
        ("lbp:point=8", "a parameter of lbp must be one of .*points.*got 'point'"),
        ("lbp:8", "expected key=value"),
        ("lbp:points=8,points=4", "given twice"),
        ("lbp:points=__import__('os')", "points must be an integer"),
    ],
)
def test_make_descriptor_rejects_invalid_spec(spec, message):
    with pytest.raises(ValueError, match=message):
        tk.make_descriptor(spec)


def test_registry_finds_custom_descriptor():
    class Edges(tk.Descriptor):
        step: int = 1

    assert "edges" in tk.list_descriptors()
    assert tk.make_descriptor("edges:step=3").get_params()["step"] == 3
