"""`evaluate` and its models treat dtypes, channels and file metadata as descriptors do."""

import numpy as np
import pytest
import tifffile
from sklearn.pipeline import make_union
from sklearn.preprocessing import FunctionTransformer

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories, to_12_bit

DATA = make_patch_dataset(size=32)
EVEN_ODD = [(np.arange(0, 30, 2), np.arange(1, 30, 2))]
RGB = (0, 1, 2)


def convert_images(convert_even, convert_odd):
    return [(convert_odd if i % 2 else convert_even)(image) for i, image in enumerate(DATA.images)]


def predict_all(images, descriptor, classifier="1nn", **options):
    data = tk.Dataset(images, DATA.labels)
    results = tk.evaluate(data, descriptor, classifier, cv=EVEN_ODD, **options)
    names = results.summary["degradation"]
    return [results.predictions(degradation=name)["predicted"].tolist() for name in names]


def to_16_bit(image):
    return image.astype(np.uint16) * 257


def to_unit_float(image):
    return image / 255


def to_rgb(image):
    return np.dstack([image] * 3)


@pytest.fixture
def network():
    pytest.importorskip("torch")
    return tk.evaluation.ConvNetClassifier(size=32, epochs=2, device="cpu", random_state=0)


def test_explicit_range_does_not_darken_uint8():
    images, options = convert_images(to_12_bit, np.asarray), {"degradations": "noise:psnr=25"}
    expected = predict_all(DATA.images, "ltp", **options)
    assert predict_all(DATA.images, "ltp", value_range=(0, 4080), **options) == expected
    assert predict_all(images, "ltp", value_range=(0, 4080), **options) == expected


def test_explicit_range_does_not_darken_uint8_for_networks(network):
    model = tk.make_classifier(None, network, value_range=(0, 4080))
    model.fit(convert_images(to_12_bit, np.asarray), DATA.labels)
    expected = network.fit(DATA.images, DATA.labels).predict_proba(DATA.images)
    np.testing.assert_allclose(model.predict_proba(DATA.images), expected)


@pytest.mark.parametrize("descriptor", ["glcm", make_union(tk.GLCM())], ids=["bare", "union"])
@pytest.mark.parametrize(
    "converters", [(to_12_bit, np.asarray), (np.asarray, to_12_bit), (to_12_bit, to_unit_float)]
)
def test_unaligned_dtypes_on_different_sides_raise(descriptor, converters):
    with pytest.raises(ValueError, match=r"image [01] is \w+ but image [01] is \w+"):
        predict_all(convert_images(*converters), descriptor)


@pytest.mark.parametrize("converters", [(to_16_bit, np.asarray), (np.asarray, to_16_bit)])
def test_full_range_uint16_is_aligned_with_uint8(converters):
    assert predict_all(convert_images(*converters), "glcm") == predict_all(DATA.images, "glcm")


def test_mixed_dtypes_are_accepted_without_need_for_range():
    images = convert_images(to_12_bit, np.asarray)
    assert predict_all(images, "lbp") == predict_all(DATA.images, "lbp")


@pytest.mark.filterwarnings("ignore:values beyond the value range")
def test_hot_pixel_does_not_change_glcm_accuracy(tmp_path):
    paths = save_class_directories(tmp_path, DATA, to_12_bit)
    expected = tk.evaluate(tk.datasets.load_folder(tmp_path), "glcm")
    pixels = to_12_bit(DATA.images[4])
    pixels[0, 0] = 65535
    tifffile.imwrite(paths[4], pixels)
    results = tk.evaluate(tk.datasets.load_folder(tmp_path), "glcm")
    assert results.value_ranges == expected.value_ranges
    assert results.table["accuracy"].tolist() == expected.table["accuracy"].tolist()


@pytest.mark.parametrize("kind", ["descriptor", "network"])
def test_model_rejects_floats_after_uint16_and_directories(request, tmp_path, kind):
    steps = ["glcm"] if kind == "descriptor" else [None, request.getfixturevalue("network")]
    model = tk.make_classifier(*steps).fit(list(map(to_12_bit, DATA.images)), DATA.labels)
    with pytest.raises(ValueError, match="was fitted to integers"):
        model.predict([to_unit_float(DATA.images[0])])
    with pytest.raises(TypeError, match="got the directory"):
        model.predict(tmp_path)


@pytest.mark.parametrize(
    "descriptor", [tk.LBP(), make_union(tk.LBP()), np.ravel, FunctionTransformer(np.vstack)]
)
def test_directory_argument_raises_with_advice(tmp_path, descriptor):
    model = tk.make_classifier(descriptor)
    with pytest.raises(TypeError, match="got the directory"):
        model[0].transform(str(tmp_path))


@pytest.mark.parametrize("descriptor", ["lbp", make_union(tk.LBP())], ids=["bare", "union"])
def test_bands_are_not_mixed(tmp_path, descriptor):
    paths = [tmp_path / f"{index}.tif" for index in range(len(DATA))]
    for path, image in zip(paths, DATA.images, strict=True):
        bands = np.dstack([image.T, to_12_bit(image), image[::-1]])
        tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    with pytest.raises(ValueError, match="3 channels that are not colours"):
        predict_all(paths, descriptor)
    clean, _ = predict_all(paths, tk.LBP(channels=1), degradations="noise:psnr=30")
    assert [clean] == predict_all(DATA.images, "lbp")


@pytest.mark.parametrize("kind", ["descriptor", "union", "network"])
def test_grey_file_among_color_files_equals_rgb(request, tmp_path, kind):
    models = [tk.LBP(channels=RGB) if kind == "descriptor" else make_union(tk.LBP(channels=RGB))]
    if kind == "network":
        models = [None, request.getfixturevalue("network").set_params(colour=True)]
    paths = save_class_directories(tmp_path, DATA, to_rgb)
    options = {"degradations": ["noise:psnr=25", "blur"], "degrade": "all"}
    expected = predict_all(paths, *models, **options)
    for index in 2, 3:
        tifffile.imwrite(paths[index], DATA.images[index])
    assert predict_all(paths, *models, **options) == expected


@pytest.mark.parametrize(
    "wrap",
    [
        lambda descriptor: descriptor,
        make_union,
        lambda each: make_union(each, FunctionTransformer(lambda X: np.ones((len(X), 1)))),
    ],
    ids=["bare", "union", "arrays"],
)
def test_channels_first_arrays_equal_channels_last(wrap):
    stack = np.array([[image, image.T, 255 - image] for image in DATA.images])
    options = {"degradations": ["noise:psnr=25", "blur"]}
    expected = predict_all(stack.transpose(0, 2, 3, 1), wrap(tk.LBP(channels=RGB)), **options)
    assert predict_all(stack, wrap(tk.LBP(channels=RGB, channel_axis=0)), **options) == expected
