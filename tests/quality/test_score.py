import tracemalloc
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from skimage import data

import texturekit as tk
from texturekit import quality
from texturekit.quality import similarity

IMAGES = [getattr(data, name)()[:48, :48] for name in ("brick", "grass", "gravel")]


@pytest.fixture
def directories(tmp_path):
    """Quantised copies as BMP, and the originals as PNG."""
    distorted, originals = tmp_path / "distorted", tmp_path / "originals"
    for directory, suffix, step in (distorted, "bmp", 32), (originals, "png", 1):
        (directory / "nested").mkdir(parents=True)
        (directory / "notes.txt").write_text("not an image")
        for name, image in zip(["a", "b", "nested/a"], IMAGES, strict=True):
            Image.fromarray(image // step * step).save(directory / f"{name}.{suffix}")
    return distorted, originals


def test_score_cells_match_measure():
    names = [each.name for each in quality.list_metrics() if each.formula]
    table = quality.score(IMAGES, names, IMAGES[::-1], n_jobs=2)
    for name in names:
        paired = IMAGES[::-1] if quality.metric(name).needs_reference else [None] * 3
        expected = [quality.measure(name, *pair) for pair in zip(IMAGES, paired, strict=True)]
        assert table[name].tolist() == expected
    lower = [name for name, higher in table.attrs["higher_is_better"].items() if not higher]
    assert lower == ["mse"]


def test_score_describes_common_reference_once(monkeypatch):
    masked = np.ma.array(IMAGES[0], mask=np.eye(48))
    mixed = [masked, IMAGES[1], IMAGES[1] * np.uint16(4), masked, IMAGES[2], IMAGES[0]]
    names, options = ["psnr", "stsim1", "stsim"], {"value_range": (0, 1020)}
    as_uint8 = [*mixed[:2], IMAGES[1], *mixed[3:]]
    expected = [[quality.measure(name, x, IMAGES[0]) for name in names] for x in as_uint8]
    assert quality.score(mixed, names, IMAGES[0], **options).to_numpy().tolist() == expected
    spy = mock.Mock(wraps=similarity.compute_pyramid_statistics)
    monkeypatch.setattr(similarity, "compute_pyramid_statistics", spy)
    quality.score(IMAGES, names, IMAGES[0])
    assert spy.call_count == len(IMAGES) + 1


def test_score_pairs_files_by_name_ignoring_suffix(directories):
    distorted, originals = directories
    table = quality.score(distorted, "psnr", originals)
    assert table["psnr"].tolist() == [quality.psnr(each // 32 * 32, each) for each in IMAGES]
    assert quality.score([distorted / "b.bmp"], "psnr", originals).iloc[0, 0] == table.iloc[1, 0]
    assert quality.score(distorted, "psnr", originals / "b.png").iloc[1, 0] == table.iloc[1, 0]


def test_score_errors_name_unpaired_and_ambiguous_files(directories):
    distorted, originals = directories
    with pytest.raises(ValueError, match="matches several references"):
        quality.score([distorted / "a.bmp"], reference=originals)
    (distorted / "b.bmp").rename(distorted / "c.bmp")
    with pytest.raises(ValueError, match=r"no reference in .* for .*c\.bmp, and no image .*b\.png"):
        quality.score(distorted, reference=originals)
    with pytest.raises(ValueError, match="3 images but 2 references"):
        quality.score(IMAGES, reference=IMAGES[:2])


def test_score_gives_nan_only_for_invalid_images(directories):
    distorted, originals = directories
    (distorted / "a.bmp").write_bytes(b"")
    Image.fromarray(IMAGES[1][1:]).save(distorted / "b.bmp")
    with pytest.warns(tk.TextureWarning, match=r"a\.bmp.*empty.*b\.bmp.*47 x 48") as caught:
        table = quality.score(distorted, ["ssim", "entropy"], originals)
    assert len(caught) == 1
    assert table.isna().to_numpy().tolist() == [[True, True], [True, False], [False, False]]
    assert list(table.attrs["problems"]) == [0, 1]


def test_score_raises_if_every_image_fails():
    with pytest.raises(ValueError, match="image 0 is 5 x 48"):
        quality.score([each[:5] for each in IMAGES], "ssim", IMAGES[0][:5])


def test_score_accepts_dicts_datasets_and_iterators():
    sets = {"two": iter(IMAGES[:2]), "labelled": tk.Dataset(IMAGES[1:], ["a", "b"])}
    table = quality.score(sets, reference=iter(IMAGES[:2]))
    assert table.index.names == ["set", "image"]
    assert table.loc["two", "ssim"].tolist() == [1, 1]
    assert table.loc["labelled", "ssim"].max() < 0.5


def test_score_learns_one_range_over_all_channels_and_images():
    uint16_images = [np.dstack(IMAGES) * np.uint16(16), IMAGES[0] * np.uint16(4)]
    with pytest.raises(tk.UnknownRangeError):
        quality.score(uint16_images)
    with pytest.warns(tk.TextureWarning, match="absent"):
        table = quality.score([*uint16_images, "absent.png"], "gradient", value_range="learn")
    expected_range = min(each.min() for each in uint16_images), uint16_images[0].max()
    assert table.attrs["value_range"] == expected_range
    expected = [quality.gradient(each, value_range=expected_range) for each in uint16_images]
    assert table["gradient"].iloc[:2].tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES, "ssim"), "reference is required for ssim"),
        ((IMAGES, "entropy", IMAGES), "not used by entropy"),
        ((IMAGES, "sism"), "unknown metric 'sism'.*ssim"),
        ((IMAGES, "fid"), "whole sets"),
        ((IMAGES, []), "must not be empty"),
        (([],), "no images"),
        ((IMAGES[0],), r"pass \[image\]"),
        (("absent",), "absent does not exist"),
    ],
)
def test_score_rejects_invalid_arguments(arguments, message):
    with pytest.raises((ValueError, OSError), match=message):
        quality.score(*arguments)


def test_score_releases_failed_images():
    class LargeImage(tk.LazyImage):
        name = "large"

        def read(self):
            return np.zeros((500, 500), np.uint8)

    tracemalloc.start()
    with pytest.warns(tk.TextureWarning):
        quality.score([LargeImage()] * 100, ["entropy", "mse"], IMAGES[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 500**2


def test_value_range_skips_uint8_in_mixed_dtype_pair():
    image = IMAGES[0]
    uint16_images = image * np.uint16(16)
    assert quality.mse(uint16_images, image, value_range=(0, 4080)) == pytest.approx(0)
    table = quality.score([image], ["ssim", "entropy"], uint16_images, value_range=(0, 4080))
    np.testing.assert_allclose(table.iloc[0], [1, quality.entropy(image)])
    with pytest.raises(tk.UnknownRangeError, match="pass value_range"):
        quality.score([uint16_images], "psnr", image, value_range="learn")


def test_score_accepts_references_per_set():
    sets = {"a": IMAGES[:2], "b": IMAGES[1:]}
    table = quality.score(sets, "mse", {"b": Image.fromarray(IMAGES[1]), "a": IMAGES[:2]})
    assert table["mse"].tolist() == [0, 0, 0, quality.mse(IMAGES[2], IMAGES[1])]
    with pytest.raises(ValueError, match="same keys"):
        quality.score(sets, "mse", {"a": IMAGES[:2]})


@pytest.mark.parametrize("image_count", [1, 2, 3])
@pytest.mark.parametrize("mask_value", [True, np.uint8(255)])
def test_score_takes_an_image_and_mask_tuple_as_a_masked_reference(image_count, mask_value):
    random = np.random.default_rng(0)
    reference, *images = random.integers(0, 256, (1 + image_count, 12, 12), np.uint8)
    mask = random.random((12, 12)) < 0.5
    scores = tk.quality.score(images, "mse", reference=(reference, mask * mask_value))
    expected = [np.mean((image[mask] - reference[mask].astype(float)) ** 2) for image in images]
    np.testing.assert_allclose(scores["mse"], expected)


def test_score_pairs_a_tuple_of_two_references_with_two_images():
    images = np.random.default_rng(0).integers(0, 256, (2, 12, 12), np.uint8)
    assert tk.quality.score(images, "mse", reference=tuple(images))["mse"].tolist() == [0, 0]
