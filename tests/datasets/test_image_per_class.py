import numpy as np
import pytest

import texturekit as tk
from tests.dataset_files import make_image_files, make_pixels, write_files
from texturekit.datasets import load


def test_brodatz_trains_on_first_twelve_tiles(tmp_path):
    files = make_image_files(["D10.gif", "d2.png"], (640, 640)) | make_image_files(["index.png"])
    data = load("brodatz", write_files(tmp_path / "data", files))
    assert data.labels.tolist() == ["D2"] * 25 + ["D10"] * 25
    assert data.splits[0].train.tolist() == [*range(12), *range(25, 37)]
    np.testing.assert_array_equal(data.read(32), make_pixels("D10", (640, 640))[128:256, 256:384])


def test_vistex_preserves_color_and_full_stems(write_dataset):
    data = load(
        "vistex",
        write_dataset(make_image_files(["Bark.0000.ppm", "Bark.0001.ppm"], (8, 8, 3))),
        tile=4,
    )
    assert data.classes.tolist() == ["Bark.0000", "Bark.0001"]
    assert data.read(0).shape == (4, 4, 3)


@pytest.mark.parametrize("angles", [None, [0, 45]])
def test_rotated_brodatz_trains_on_angle_zero_and_sets_sources(write_dataset, angles):
    names = [f"rotate/{label}.{angle:03}.tiff" for label in ("bark", "wool") for angle in (0, 30)]
    data = load("brodatz-rotated", write_dataset(make_image_files(names)), tile=6, angles=angles)
    ((_, train, test),) = data.splits
    assert all(".000." in data.names[i] for i in train)
    assert all(".030." in data.names[i] for i in test)
    assert set(data.sources[train]) == set(data.sources[test])


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("brodatz", make_image_files(["D1.gif", "D1.png"]), "name the same image"),
        ("brodatz", make_image_files(["bark.png"]), "names like D1.gif"),
        ("brodatz-rotated", make_image_files(["D1.gif"]), "names like bark.030.tiff"),
        ("brodatz-rotated", make_image_files(["bark.030.tiff"]), "no bark.000 image"),
        ("vistex", {"VisTex/Images.tar.Z": b""}, "unpack the archives inside it"),
    ],
)
def test_load_rejects_unexpected_file_names(tmp_path, name, files, message):
    with pytest.raises(ValueError, match=message):
        load(name, write_files(tmp_path / "data", files))


@pytest.mark.parametrize(
    ("name", "file", "sizes", "expected"),
    [
        ("brodatz", "brodatz.tar.gz", (111 * 12, 111 * 13), 88.91),
        ("vistex", "vistex25.tar.gz", (200, 200), 90.0),
    ],
)
def test_real_images_reach_expected_accuracy(real_data, name, file, sizes, expected):
    data = load(name, real_data(file))
    ((_, train, test),) = data.splits
    assert (len(train), len(test)) == sizes
    features = tk.CLBP(24, 3, n_jobs=-1).transform(data.images)
    model = tk.NearestNeighbours(metric="chi2").fit(features[train], data.labels[train])
    assert 100 * model.score(features[test], data.labels[test]) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("name", ["vistex", "brodatz"])
@pytest.mark.parametrize("layout", ["{}_{}.png", "top/{}/{:02}.png", "{0}/{0}-r0_c{1}.png"])
@pytest.mark.parametrize("tile", [None, 0])
def test_tiled_copy_has_one_class_per_image(tmp_path, name, layout, tile):
    labels = ["D2", "D10"] if name == "brodatz" else ["Bark.0000", "Bark.0001"]
    names = [layout.format(label, index) for label in labels for index in (1, 2, 9, 10)]
    data = load(name, write_files(tmp_path / "data", make_image_files(names)), tile=tile)
    assert data.labels.tolist() == np.repeat(labels, 4).tolist()
    assert data.splits[0].train.tolist() == [0, 1, 4, 5]
    np.testing.assert_array_equal(data.read(3), make_pixels(names[3]))


@pytest.mark.parametrize(
    ("name", "stems", "message"),
    [
        ("vistex", ["1", "2"], "does not name its image"),
        ("brodatz", ["D1", "D113"], "does not name its image"),
        ("vistex", [f"c001_{index}" for index in range(5)], "do not overlap"),
        ("brodatz-rotated", ["bark.030.000", "bark.030.001"], "no rotated images"),
    ],
)
def test_ambiguous_tiles_are_rejected(tmp_path, name, stems, message):
    files = make_image_files([f"{stem}.png" for stem in stems], (256, 256))
    with pytest.raises(ValueError, match=message):
        load(name, write_files(tmp_path / "data", files))


def test_vistex_counts_linked_image_once(tmp_path):
    path = write_files(tmp_path / "data", make_image_files(["Bark/Bark.0000.ppm"]))
    (path / "Bark.0000.ppm").symlink_to("Bark/Bark.0000.ppm")
    assert len(load("vistex", path, tile=0)) == 1


def test_tile_zero_disables_tiling(tmp_path):
    data = load("brodatz", write_files(tmp_path / "data", make_image_files(["D1.png"])), tile=0)
    np.testing.assert_array_equal(data.read(0), make_pixels("D1"))
