import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.data import brick, grass, gravel

import texturekit as tk
from texturekit.synthesis import augment, completeness

TEXTURE = gravel()[:160, :160]


def make_noise(shape=(160, 160), deviation=40, seed=0):
    return np.random.default_rng(seed).normal(128, deviation, shape).clip(0, 255).astype(np.uint8)


def fill_region(region, value):
    image = TEXTURE.copy()
    image[region] = np.broadcast_to(value, image.shape)[region]
    return image


def test_texture_photographs_are_complete():
    assert completeness([brick(), grass(), gravel()])["complete"].all()


@pytest.mark.parametrize(
    ("image", "fault"),
    [
        (np.full((64, 64, 3), (200, 30, 90), np.uint8), "blank"),
        (np.full((64, 64), 0.1), "blank"),
        (np.indices((64, 64)).sum(axis=0) % 2 / 1, "blank"),
        (make_noise(deviation=3), "blank"),
        (make_noise(), "noise"),
        (make_noise((32, 32)), "noise"),
        (make_noise((64, 64, 3)), "noise"),
        (fill_region(np.s_[:, 80:], 128), "partial"),
        (fill_region(np.s_[50:110, 50:110], make_noise(deviation=5)), "partial"),
        (fill_region(np.s_[:80, :80], make_noise()), "noise"),
    ],
)
def test_completeness_classifies_each_fault(image, fault):
    table = completeness([image])
    assert table.loc[0, ["complete", "fault"]].tolist() == [False, fault]
    assert table.notna().all(axis=None)


def test_stripes_have_expected_measures():
    stripes = np.tile([0.0, 0, 1, 1], (97, 25))[:, :97]
    row = completeness([stripes]).iloc[0]
    assert row["contrast"] == pytest.approx(np.std([0, 0.5, 1, 0.5]))
    assert row["structure"] == pytest.approx(1 - 2 / 48)
    assert row["complete"]


def test_thresholds_are_configurable():
    assert completeness([make_noise()], min_structure=0)["complete"].all()
    assert completeness([TEXTURE], min_contrast=0.5)["fault"].tolist() == ["blank"]
    assert completeness([TEXTURE], max_unevenness=0)["fault"].tolist() == ["partial"]


def test_paper_method_accepts_white_noise():
    table = completeness(
        [make_noise(), np.zeros((40, 40)), fill_region(np.s_[:, 50:], 128)], "paper"
    )
    assert table["complete"].tolist() == [True, False, False]
    histogram = tk.CLBP(components="M")(make_noise())
    assert table.loc[0, "u0"] == pytest.approx(histogram[0] + histogram[8], abs=1e-3)
    assert table.loc[0, "u0_limit"] == pytest.approx(np.sort(histogram)[-2:].mean(), abs=1e-3)


def test_clustering_detects_similar_failures():
    failures = [
        *(make_noise(seed=seed) for seed in range(6)),
        TEXTURE * 0,
        fill_region(np.s_[:, 80:], 128),
    ]
    complete = completeness([*augment(gravel(), 50), *failures], "clustering")["complete"]
    assert complete[:50].mean() > 0.9
    assert not complete[50:].any()


def test_clustering_accepts_most_of_clean_set():
    assert completeness(augment(gravel(), 60, size=96), "clustering")["complete"].mean() > 0.8


def test_value_range_is_exact_and_clips_with_one_warning():
    assert completeness([TEXTURE + 1e10], value_range=(1e10, 1e10 + 255)).equals(
        completeness([TEXTURE])
    )
    with pytest.warns(tk.TextureWarning, match="clipped in image 0, image 1") as caught:
        table = completeness([TEXTURE + 300.0] * 2, value_range=(0, 255))
    assert (len(caught), table["fault"].tolist()) == (1, ["blank"] * 2)


def test_measures_are_independent_of_input_type(tmp_path):
    Image.fromarray(TEXTURE).convert("RGBA").save(tmp_path / "a.png")
    table = (
        completeness([TEXTURE, TEXTURE / 255, tmp_path / "a.png"], n_jobs=2).iloc[:, 2:].to_numpy()
    )
    uint16_row = (
        completeness([TEXTURE * np.uint16(16)], value_range=(0, 4080)).iloc[0, 2:].to_numpy(float)
    )
    np.testing.assert_allclose(table, [uint16_row] * 3, atol=1e-4)
    assert completeness([]).empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEXTURE,), r"pass \[image\]"),
        (([TEXTURE, TEXTURE[:20]],), "image 1 has shape .* needs 32"),
        (([TEXTURE * 2.0],), "value_range"),
        (([np.dstack([TEXTURE] * 5)],), "neither grey nor RGB"),
        (([TEXTURE * np.nan],), "non-finite pixels"),
        (([TEXTURE], "best"), "calibrated, paper, clustering"),
        (([TEXTURE], "clustering"), "at least 50"),
    ],
)
def test_completeness_rejects_invalid_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        completeness(*arguments)


def test_only_maximize_requires_torch():
    script = """
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name="torch")
sys.meta_path.insert(0, NoTorch())
import numpy as np, texturekit as tk
views = tk.synthesis.augment(np.eye(99), 2, size=40)
print(len(tk.synthesis.completeness(views)), len(tk.synthesis.near_duplicates(views).keep))
tk.synthesis.maximize
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.split() == ["2", "2"]
    assert 'pip install ".[torch]"' in process.stderr


def test_completeness_rejects_bands_that_are_not_colors(tmp_path):
    bands = np.zeros((64, 64, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig="contig")
    with pytest.raises(ValueError, match="not colours: screen one band"):
        completeness([tmp_path / "a.tif"])
