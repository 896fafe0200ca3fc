"""Users' subclasses give one answer by every route, or a clear error."""

import numpy as np
import pytest
import skimage.data

import texturekit as tk
from texturekit import cli

IMAGE = skimage.data.grass()[:24, :30]
COLOR_IMAGES = [np.dstack([IMAGE // 2, IMAGE[::-1], 255 - IMAGE // divisor]) for divisor in (1, 3)]


def assert_routes_give(descriptor, compute_expected):
    expected = compute_expected(IMAGE)
    np.testing.assert_allclose(descriptor(IMAGE), expected)
    np.testing.assert_allclose(descriptor.describe(tk.GreyImage(IMAGE)), expected)
    np.testing.assert_allclose(descriptor.transform([IMAGE, IMAGE])[1], expected)
    np.testing.assert_allclose(descriptor.regions(IMAGE, np.ones_like(IMAGE)).loc[1], expected)
    cell = descriptor.map(IMAGE, window=9, step=2)[1, 2]
    np.testing.assert_allclose(cell, compute_expected(IMAGE[2:11, 4:13]), rtol=1e-5)


class _AddOne:
    def describe(self, image):
        return super().describe(image) + 1


class _Doubled(tk.LBP):
    def describe_many(self, images):
        return 2 * super().describe_many(images)


class _Mean(tk.Descriptor):
    def feature_names(self):
        return ["mean"]

    def describe(self, image):
        return np.array([image.inside().mean()])


@pytest.mark.parametrize("parent", [tk.LBP, tk.GLCM, tk.Moments, _Doubled, _Mean])
def test_describe_from_a_mixin_serves_every_route(parent):
    class Mixed(_AddOne, parent):
        pass

    class Grandchild(Mixed):
        pass

    for cls in (Mixed, Grandchild):
        assert_routes_give(cls(), lambda image: parent()(image) + 1)


def test_overrides_compose_over_several_levels():
    class Shifted(_Doubled):
        def describe(self, image):
            return super().describe(image) + 1

    class Tripled(Shifted):
        def describe_many(self, images):
            return 3 * super().describe_many(images)

    assert_routes_give(_Doubled(), lambda image: 2 * tk.LBP()(image))
    assert_routes_give(Shifted(), lambda image: 2 * tk.LBP()(image) + 1)
    assert_routes_give(Tripled(), lambda image: 6 * tk.LBP()(image) + 3)


def test_a_sibling_base_does_not_supply_its_fast_routes():
    class Shifted(tk.LBP):
        def describe(self, image):
            return tk.LBP().describe(image) + 1

    class FastMaps(tk.LBP):
        def describe_windows(self, *arguments):
            tk.LBP().describe_windows(*arguments)

    for bases in ((Shifted, FastMaps), (FastMaps, Shifted)):
        assert_routes_give(type("Diamond", bases, {})(), lambda image: tk.LBP()(image) + 1)


@pytest.mark.parametrize("parent", [tk.LBP, _Mean])
def test_describe_many_may_call_the_inherited_describe(parent):
    class Looped(parent):
        def describe_many(self, images):
            return list(map(lambda image: self.describe(image), images))  # noqa: C417

    assert_routes_give(Looped(), parent())


@pytest.mark.parametrize(
    "run",
    [
        lambda descriptor: descriptor(IMAGE),
        lambda descriptor: descriptor.transform([IMAGE, (IMAGE, np.zeros_like(IMAGE))]),
        lambda descriptor: descriptor.transform([IMAGE, IMAGE[:20]] * 8),
        lambda descriptor: descriptor.regions(IMAGE, np.ones_like(IMAGE)),
        lambda descriptor: descriptor.map(IMAGE, 24, 3),
    ],
)
def test_wrong_length_is_an_error_with_both_lengths(run):
    class Short(_Mean):
        def feature_names(self):
            return ["a", "b", "c"]

        def describe(self, image):
            return [1.0] if len(image.pixels) == 24 else [1.0, 2.0, 3.0]

    with pytest.raises(ValueError, match=r"Short\.describe returned 1 features for 3 "):
        run(Short())


def test_nan_in_the_first_feature_alone_is_no_warning():
    class PartlyNaN(_Mean):
        def feature_names(self):
            return ["undefined", "one"]

        def describe(self, image):
            return [np.nan, 1.0]

    assert_routes_give(PartlyNaN(), lambda image: [np.nan, 1.0])  # A warning would be an error.


@pytest.mark.parametrize("name", ["blocks", "feature_rows", "ranged_channels"])
def test_parameter_names_do_not_collide_with_the_engine(name):
    cls = type("_Tiled", (_Mean,), {"__annotations__": {name: int}, name: 4})
    assert_routes_give(cls(**{name: 2}), _Mean())


@pytest.mark.parametrize("name", ["map", "length", "regions", "validate", "transform", "codes"])
def test_parameter_named_like_a_method_is_an_error(name):
    with pytest.raises(TypeError, match=f"parameter named '{name}'.* method"):
        type("_Clash", (tk.LBP,), {"__annotations__": {name: int}, name: 4})


def test_constructor_parameter_named_like_a_method_is_an_error():
    with pytest.raises(TypeError, match="parameter named 'length'"):

        class _Clash(_Mean):
            def __init__(self, length=3):
                self.length = length


class _Centered(_Mean):
    needs_range = True

    def fit(self, X, y=None):
        assert all(isinstance(image, np.ndarray) for image in X)
        self.center_ = 0
        self.center_ = self.transform(X).mean()
        return self

    def describe(self, image):
        return [image.scaled().mean() - self.center_]


@pytest.mark.parametrize("channels", [0, (2, 0)])
def test_concat_fits_its_parts_on_the_channel_that_they_describe(channels):
    rows = tk.Concat([_Centered()], channels=channels).fit_transform(COLOR_IMAGES)
    means = np.mean(COLOR_IMAGES, axis=(1, 2))[:, np.atleast_1d(channels)]
    np.testing.assert_allclose(rows, means - means.mean(axis=0), atol=1e-9)


def test_concat_fits_its_parts_with_its_value_range():
    rows = tk.Concat([_Centered()], value_range=(0, 1000)).fit_transform(COLOR_IMAGES)
    assert rows.mean() == pytest.approx(0, abs=1e-9)


class Blanked(tk.LBP):
    def transform(self, X):
        return np.zeros_like(super().transform(X)) + 7


@pytest.mark.parametrize("descriptor", [Blanked(), tk.Concat([Blanked()])])
def test_evaluate_uses_an_overridden_transform(descriptor):
    strips = [*np.split(skimage.data.brick(), 8), *np.split(skimage.data.grass(), 8)]
    data = tk.Dataset(strips, ["brick"] * 8 + ["grass"] * 8)
    results = tk.evaluate(data, {"plain": tk.LBP(), "blanked": descriptor}, cv="half")
    accuracies = results.table.set_index("descriptor")["accuracy"]
    assert accuracies.to_dict() == {"plain": 1, "blanked": 0.5}


def test_concat_uses_an_overridden_transform():
    joined = tk.Concat([Blanked(), tk.Moments()], [2, 1], channels=1, value_range=(0, 300))
    moments = tk.Moments(channels=1, value_range=(0, 300)).transform(COLOR_IMAGES)
    expected = np.hstack([np.full((2, 10), 14), moments])
    np.testing.assert_allclose(joined.transform(COLOR_IMAGES), expected)


def test_extract_uses_an_overridden_transform(tmp_path):
    np.save(tmp_path / "a.npy", IMAGE)
    out = tmp_path / "features.npz"
    assert cli.run(["extract", str(tmp_path / "a.npy"), "-d", "blanked", "-o", str(out)]) == 0
    with np.load(out) as saved:
        assert saved["features"].tolist() == [[7] * 10]


@pytest.mark.parametrize("parent", [tk.LBP, tk.GLCM, tk.SFTA, tk.Signature])
def test_length_follows_overridden_feature_names(parent):
    class FirstTwo(parent):
        def feature_names(self):
            return ["first", "second"]

        def describe(self, image):
            return parent().describe(image)[:2]

    image = skimage.data.grass()[:64, :64]
    np.testing.assert_array_equal(FirstTwo()(image), parent()(image)[:2])


def test_concat_subclass_uses_its_own_describe():
    class Reversed(tk.Concat):
        def describe(self, image):
            return tk.LBP().describe(image)[::-1]

    assert_routes_give(Reversed([tk.LBP()]), lambda image: tk.LBP()(image)[::-1])
