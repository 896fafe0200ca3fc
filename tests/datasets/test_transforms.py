import collections
import pickle

import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scipy import ndimage

import texturekit as tk
from tests.dataset_files import make_image_files, make_pixels, write_files
from texturekit._io import images
from texturekit.datasets import cut_tiles, lazy_images, load_folder, resize, rotate
from texturekit.evaluation.protocols import make_folds


def make_dataset(image):
    return tk.Dataset([image], ["only"])


def read_images(data):
    return [data.read(index) for index in range(len(data))]


def test_cut_tiles_uses_raster_order_and_drops_remainder():
    image = make_pixels("a", (9, 14))
    expected = [image[y : y + 4, x : x + 4] for y in (0, 4) for x in (0, 4, 8)]
    tiles = cut_tiles(make_dataset(image), 4)
    tiles.read(0)[:] = 0
    np.testing.assert_array_equal(read_images(tiles), expected)


def test_cut_tiles_preserves_mask():
    tiles = cut_tiles(make_dataset((make_pixels("a", (4, 8)), 1 - np.eye(4, 8))), 4)
    assert [tile.count() for tile in read_images(tiles)] == [12, 16]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_cut_tiles_applies_exif_orientation(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(make_pixels("a", (4, 8))).save(path, exif=exif)
    np.testing.assert_array_equal(
        np.vstack(read_images(cut_tiles(make_dataset(path), 4))), tk.read_image(path)
    )


def test_cut_tiles_reads_multiband_tiff(tmp_path):
    bands = np.random.default_rng(0).random((4, 8, 5))
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig="contig")
    np.testing.assert_array_equal(
        cut_tiles(make_dataset(tmp_path / "a.tif"), 4).read(1), bands[:, 4:]
    )


def test_unreadable_image_fails_only_on_read(tmp_path):
    path = write_files(
        tmp_path / "data", make_image_files(["a/1.png", "a/2.png", "b/1.png"]) | {"b/2.png": b""}
    )
    data = load_folder(path, tile=6, angles=[0], size=3)
    assert len(data) == 13
    with pytest.raises(tk.ImageReadError, match=r"2\.png: the file is empty"):
        data.read(12)


@given(length=st.integers(3, 60), extra=st.integers(0, 5), angle=st.floats(-360, 360))
def test_rotate_matches_scipy_without_padding(length, extra, angle):
    image = 1.0 + make_pixels("a", (length, length + 2 * extra))
    rotated = rotate(make_dataset(image), [angle]).read(0)
    expected = ndimage.rotate(image, angle, reshape=False, order=1, mode="nearest")
    margin = (length - len(rotated)) // 2
    assert len(rotated) > length / np.sqrt(2) - 2
    np.testing.assert_allclose(
        rotated, expected[margin:, margin + extra :][: len(rotated), : len(rotated)], atol=1e-3
    )
    assert rotated.min() >= 1


def test_rotated_tiles_are_independent_of_neighbors():
    numbers = np.arange(9, dtype=np.uint8).reshape(3, 3) * 20
    data = rotate(
        cut_tiles(make_dataset(np.kron(numbers, np.ones((32, 32), np.uint8))), 32), range(0, 360, 9)
    )
    for source, image in zip(data.sources, read_images(data), strict=True):
        assert (image == 20 * source).all()
    ((_, train, test),) = data.splits
    assert set(data.sources[train]) == set(range(4))
    assert set(data.sources[test]) == set(range(4, 9))


@pytest.mark.parametrize("operation", [lambda d: rotate(d, [33]), lambda d: resize(d, 25)])
class TestResampling:
    def test_result_is_independent_of_dtype_and_channels(self, operation):
        image = make_pixels("a", (40, 40, 3))
        colour = operation(make_dataset(image)).read(0)
        uint16_result = operation(make_dataset(image[..., 1].astype(np.uint16) * 257)).read(0)
        assert (colour.dtype, uint16_result.dtype) == (np.uint8, np.uint16)
        np.testing.assert_allclose(colour[..., 1], uint16_result / 257, atol=0.51)

    def test_values_stay_in_range(self, operation):
        result = operation(make_dataset(1.0 * (np.indices((40, 40))[0] > 20))).read(0)
        assert (result.min(), result.max()) == (0, 1)

    @pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
    def test_constant_image_stays_constant(self, operation, dtype):
        value = np.iinfo(dtype).max >> (12 if dtype == np.uint64 else 0)
        assert (operation(make_dataset(np.full((40, 40), value, dtype))).read(0) == value).all()

    def test_masked_pixels_do_not_contribute(self, operation):
        image, mask = make_pixels("a", (40, 40)), np.indices((40, 40))[1] > 15
        first, second = (operation(make_dataset((i, mask))).read(0) for i in (image, image * mask))
        assert 0 < first.count() < first.size
        assert first.tolist() == second.tolist()


def test_resize_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8), (90, 45))
    assert np.ptp(resize(make_dataset(stripes), (20, 17)).read(0)[:, 2:-2]) < 8


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_file_is_decoded_once(tmp_path, monkeypatch, n_jobs):
    decoded, decode = collections.Counter(), images.decode_image
    monkeypatch.setattr(
        images, "decode_image", lambda f, *_: decoded.update([f.getvalue()]) or decode(f)
    )
    path = write_files(
        tmp_path / "data", make_image_files([f"{i}.png" for i in range(7)], (48, 48))
    )
    data = load_folder(path, tile=16, angles=[0, 10, 20], size=8)
    assert tk.LBP(n_jobs=n_jobs).transform(data.images).shape == (7 * 9 * 3, 10)
    assert list(decoded.values()) == [1] * 7


def test_pixel_cache_is_bounded_and_not_pickled(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_images, "_MAX_CACHE_BYTES", 3 * 100 * 100)
    monkeypatch.setattr(lazy_images._pixel_cache, "_min_count", 1)
    path = write_files(
        tmp_path / "data", make_image_files([f"{i}.png" for i in range(8)], (100, 100))
    )
    data = load_folder(path, tile=50)
    expected = read_images(data)
    assert sum(tile.source.pixels is not None for tile in data.images[::4]) == 3
    assert len(pickle.dumps(data)) < 100 * 100
    np.testing.assert_array_equal(read_images(pickle.loads(pickle.dumps(data))), expected)


@pytest.mark.parametrize(
    "operation", [lambda d: cut_tiles(d, 16), lambda d: rotate(d, [0, 90, 180, 270])]
)
def test_default_split_scores_random_labels_at_chance(operation):
    """The images are easy to distinguish, but their labels are independent of their content."""
    random = np.random.default_rng(0)
    pixels = skimage.data.grass()[:32, :32] // 64 + 4 * random.permutation(60)[:, None, None]
    data = operation(tk.Dataset(pixels, np.arange(60) % 2))
    features = np.mean(read_images(data), axis=(1, 2))[:, None]

    def compute_accuracy(cv):
        scores = []
        for fold in make_folds(data, cv):
            model = tk.NearestNeighbours().fit(features[fold.train], data.labels[fold.train])
            scores.append(model.score(features[fold.test], data.labels[fold.test]))
        return np.mean(scores)

    assert compute_accuracy("kfold") > 0.95
    assert compute_accuracy(None) < 0.65


@pytest.mark.parametrize(
    ("operation", "argument", "message"),
    [
        (cut_tiles, 0, "tile must be an integer"),
        (cut_tiles, 13, "image 0 is 12 x 12 pixels, less than a tile of 13"),
        (cut_tiles, 12, "too few to split"),
        (rotate, 40, "angles must be a list of degrees"),
        (rotate, [], "must not be empty"),
        (rotate, [0, 0], "must not repeat"),
        (rotate, [np.nan], "angles must be a number"),
        (resize, 0, "size must be an integer"),
        (resize, (1, 2, 3), "a height and a width"),
    ],
)
def test_transforms_reject_invalid_arguments(operation, argument, message):
    with pytest.raises(ValueError, match=message):
        operation(make_dataset(make_pixels("a")), argument)


def test_transforms_limit_image_count():
    with pytest.raises(ValueError, match="tile=1 would make more than 5,000,000"):
        cut_tiles(make_dataset(np.zeros((3000, 3000), np.uint8)), 1)
    with pytest.raises(ValueError, match="angles would make more than 5,000,000"):
        rotate(tk.Dataset([f"{i}.png" for i in range(20_000)], range(20_000)), range(360))


@pytest.mark.parametrize(
    "apply_mask",
    [
        lambda image, mask: (image, mask),
        lambda image, mask: np.ma.MaskedArray(image, ~mask),
        lambda image, mask: np.where(mask, image, np.nan),
    ],
)
def test_cut_tiles_drops_mostly_masked_tiles(apply_mask):
    image, mask = np.ones((9, 17), np.uint8), np.zeros((9, 17), bool)
    mask[:5, 4:14] = True
    tiles = tk.datasets.cut_tiles(tk.Dataset([apply_mask(image, mask)], ["a"]), 4)
    assert tiles.names == [f"image 0[0:4, {left}:{left + 4}]" for left in (4, 8, 12)]
    assert tiles.splits[0].train.tolist() == [0]
    with pytest.raises(ValueError, match="half inside the mask of image 0"):
        tk.datasets.cut_tiles(tk.Dataset([apply_mask(image, mask)], ["a"]), 9)


def write_masked_file(path, kind, pixels, valid):
    """Write `pixels` so that the file marks where they are not valid."""
    zeroed, alpha = pixels * valid, 255 * valid.astype(np.uint8)
    if kind == "alpha":
        Image.fromarray(np.dstack([pixels, alpha])).save(path, "PNG")
    elif kind == "color key":
        Image.fromarray(zeroed).save(path, "PNG", transparency=0)
    elif kind == "tiff alpha":
        tifffile.imwrite(path, np.dstack([pixels, alpha]), extrasamples=["unassalpha"])
    elif kind == "nan":
        tifffile.imwrite(path, np.where(valid, pixels, np.nan).astype(np.float32))
    elif kind == "nodata":
        tifffile.imwrite(path, zeroed, extratags=[(42113, "s", 0, "0")])
    else:
        tifffile.imwrite(path, zeroed)
        band = '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
        path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


@pytest.mark.parametrize("kind", ["alpha", "color key", "tiff alpha", "nan", "nodata", "sidecar"])
def test_transforms_treat_masked_files_as_masked_arrays(tmp_path, write_dataset, kind):
    pixels, valid = make_pixels("a", (16, 48)) | 1, np.indices((16, 48))[1] > 20
    write_masked_file(tmp_path / "1.tif", kind, pixels, valid)
    path = write_dataset({f"a/{file.name}": file.read_bytes() for file in tmp_path.glob("1.*")})
    array = np.where(valid, pixels, np.nan).astype("f4") if kind == "nan" else (pixels, valid)
    tiles, expected = load_folder(path, tile=16), cut_tiles(make_dataset(array), 16)
    assert len(tiles) == 2
    for operation in lambda d: d, lambda d: rotate(d, [30]), lambda d: resize(d, 12):
        actual, reference = (operation(data).read(0) for data in (tiles, expected))
        np.testing.assert_equal(actual.tolist(), reference.tolist())


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "gif"])
def test_cut_tiles_does_not_decode_plain_files(write_dataset, monkeypatch, suffix):
    monkeypatch.delattr(lazy_images, "load_image")
    assert len(load_folder(write_dataset(make_image_files([f"a/1.{suffix}"])), tile=6)) == 4


def test_cut_tiles_reads_npy_file(tmp_path):
    np.save(tmp_path / "a.npy", make_pixels("a"))
    assert len(cut_tiles(make_dataset(tmp_path / "a.npy"), 6)) == 4


@pytest.mark.parametrize("options", [{}, {"tile": 16}, {"angles": [30]}, {"size": 20}])
def test_derived_images_keep_file_metadata(tmp_path, write_dataset, options):
    metadata = {"axes": "CYX", "Channel": {"Name": ["actin", "dapi", "tubulin"]}}
    stack = make_pixels("a", (3, 32, 32))
    tifffile.imwrite(tmp_path / "1.ome.tif", stack, photometric="minisblack", metadata=metadata)
    files = {"a/1.tif": (tmp_path / "1.ome.tif").read_bytes()}
    data = load_folder(write_dataset(files | make_image_files(["b/1.png"], (32, 32))), **options)
    bands, grey = data.images[0], data.images[-1]
    with pytest.raises(ValueError, match=r"not colours.*1 is dapi"):
        tk.LBP()(bands)
    np.testing.assert_array_equal(tk.LBP(channels=(0, 1, 2))(grey), np.tile(tk.LBP()(grey), 3))


def test_transforms_reject_channels_first_arrays():
    with pytest.raises(ValueError, match=r"np\.moveaxis"):
        rotate(make_dataset(np.zeros((3, 64, 64))), [30]).read(0)


@pytest.mark.parametrize("angles", [[30, 60], [30, 0]])
def test_angles_rotate_only_test_images(tmp_path, angles):
    names = ["test/a/1.png", "test/b/2.png", "train/a/3.png", "train/b/4.png"]
    data = load_folder(write_files(tmp_path / "data", make_image_files(names)), angles=angles)
    ((_, train, test),) = data.splits
    expected = [make_pixels(name)[2:10, 2:10] for name in names[2:]]
    np.testing.assert_array_equal([data.read(index) for index in train], expected)
    assert [data.names[index].partition("/data/")[2] for index in test] == [
        f"{name} at {angle} degrees" for name in names[:2] for angle in angles
    ]
    summary = f"trains unrotated and tests at 30, {angles[1]} degrees"
    assert summary in repr(data.subset(classes=["a"]))


@pytest.mark.parametrize("cv", [None, 3, "kfold:k=3", "50/20/30"])
@pytest.mark.parametrize("class_size", [3, 12])
def test_every_protocol_rotates_only_test_images(cv, class_size):
    data = tk.Dataset(make_pixels("a", (4 * class_size, 12, 12)), [0, 1, 2, 3] * class_size)
    results = tk.evaluate(data := rotate(data, [30, 60], test_only=True), "lbp", cv=cv)
    assert "trains unrotated and tests at 30, 60 degrees" in results.facts
    for fold in results.folds:
        fit_indices = np.concatenate([fold.train, fold.validation])
        assert {data.names[i].split()[-2] for i in fit_indices} == {"0"}
        assert {data.names[i].split()[-2] for i in fold.test} == {"30", "60"}
        assert not set(data.sources[fit_indices]) & set(data.sources[fold.test])


def test_infinite_pixel_affects_only_neighbors():
    image = np.random.default_rng(0).random((32, 32))
    image[0, 0] = -np.inf
    assert np.isfinite(tk.datasets.resize(tk.Dataset([image], [0]), 16).read(0)[4:]).all()
    assert image[0, 0] == -np.inf
