import copy

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from skimage import data

import texturekit as tk
from texturekit import quality

pytestmark = pytest.mark.filterwarnings("ignore:few samples")
SETS = {
    name: getattr(data, name)()[:256].reshape(4, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    for name in ("brick", "grass", "gravel")
}
BRICK, GRASS, _ = SETS.values()


@pytest.fixture
def small_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8), torch.nn.ReLU())


def save_images(directory, images):
    directory.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(directory / f"{index:02}.png")
    return directory


def test_fid_and_kid_use_descriptor_features(tmp_path):
    tables = [tk.LBP().transform(each) for each in (BRICK, GRASS)]
    distance = quality.fid(save_images(tmp_path / "a", BRICK), GRASS, tk.LBP(), n_jobs=2)
    assert distance == pytest.approx(quality.frechet_distance(*tables))
    assert (distance.network, distance.resize, distance.n_a) == ("LBP()", "none", 32)
    assert quality.kid(BRICK, GRASS, tk.LBP()) == pytest.approx(quality.kernel_distance(*tables))


@pytest.mark.parametrize(
    ("matrix", "pair_function"),
    [(quality.fid_matrix, quality.fid), (quality.kid_matrix, quality.kid)],
)
def test_distance_matrix_matches_pairwise_calls(matrix, pair_function):
    table = matrix({name: iter(images) for name, images in SETS.items()}, tk.LBP())
    for a in SETS:
        expected = [0 if a == b else pair_function(SETS[a], SETS[b], tk.LBP()) for b in SETS]
        np.testing.assert_allclose(table.loc[a], expected)
    assert table.attrs["n"] == dict.fromkeys(SETS, 32)


def test_saved_statistics_match_their_images(tmp_path):
    path, statistics = tmp_path / "brick.npz", quality.describe_set(BRICK, tk.LBP())
    statistics.save(path)
    for distance in (quality.fid, quality.kid):
        assert distance(path, GRASS, tk.LBP(n_jobs=2)) == distance(BRICK, GRASS, tk.LBP())
    assert quality.fid(path, statistics) == 0
    with pytest.raises(FileExistsError):
        statistics.save(path)
    with pytest.raises(ValueError, match=r"not comparable.*LBP\(\).*LBP\(radius=2\)"):
        quality.fid(path, ["never-read.png"] * 2, tk.LBP(radius=2))
    with pytest.raises(ValueError, match=r"has the features of LBP\(\)"):
        quality.fid(path, GRASS)


@pytest.mark.parametrize("damage", ["truncated", "empty", "foreign", "array"])
def test_fid_rejects_files_without_statistics(tmp_path, damage):
    path = tmp_path / "set.npz"
    quality.describe_set(BRICK, tk.LBP()).save(path)
    path.write_bytes(path.read_bytes()[: 900 * (damage == "truncated")])
    if damage == "foreign":
        np.savez(path, mean=np.zeros(3), sigma=np.eye(3))
    if damage == "array":
        np.save(path := tmp_path / "set.npy", np.eye(3))
    with pytest.raises(ValueError, match="does not hold statistics"):
        quality.fid(path, path)


def test_fid_reuses_saved_range_instead_of_learning():
    uint16_sets = [each * np.uint16(16) for each in (BRICK, GRASS)]
    saved = quality.describe_set(uint16_sets[1], tk.Moments(), value_range=(0, 4080))
    distance = quality.fid(uint16_sets[0], saved, tk.Moments(), value_range="learn")
    assert distance == pytest.approx(quality.fid(BRICK, GRASS, tk.Moments()))


def test_fid_rejects_separately_learned_ranges(tmp_path):
    bright, dark = GRASS * np.uint16(16), GRASS * np.uint16(4)
    paths = tmp_path / "bright.npz", tmp_path / "dark.npz"
    for images, path in zip((bright, dark), paths, strict=True):
        quality.describe_set(images, tk.Moments(), value_range="learn").save(path)
    with pytest.raises(ValueError, match="value ranges are not comparable"):
        quality.fid(*paths)
    with pytest.raises(ValueError, match=r"this run has \(0\S* 4080"):
        quality.fid(paths[0], dark, tk.Moments(), value_range=(0, 4080))
    explicit = quality.describe_set(bright, tk.Moments(), value_range=(0, 4080))
    assert quality.fid(explicit, dark, tk.Moments(), value_range=(0, 1020)) < 1e-6


class UnpickleDetector:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize("damage", ["pickle", "complex", "range", "count", "compressed", "method"])
def test_load_rejects_corrupt_statistics(tmp_path, damage):
    quality.describe_set(BRICK, tk.LBP()).save(path := tmp_path / "set.npz")
    with np.load(path) as saved:
        arrays = dict(saved)
    text = arrays["record"].item()
    arrays |= {
        "pickle": {"mean": np.array([UnpickleDetector()])},
        "complex": {"factor": arrays["factor"] * 1j},
        "range": {"record": text.replace("null", '"ab"')},
        "count": {"record": text.replace('"n": 32', '"n": Infinity')},
        "compressed": {"padding": np.zeros(10**5)},
    }.get(damage, {})
    (np.savez_compressed if damage == "compressed" else np.savez)(path, **arrays)
    if damage == "method":  # One wrong byte in the archive's directory.
        content = bytearray(path.read_bytes())
        content[content.index(b"PK\1\2") + 10] = 99
        path.write_bytes(content)
    with pytest.raises(ValueError, match="does not hold statistics"):
        quality.SetStatistics.load(path)


def test_fid_errors_name_the_invalid_set_or_image():
    with pytest.raises(ValueError, match="at least 2 samples, but the second set has 1"):
        quality.fid(BRICK, GRASS[:1])
    with pytest.raises(tk.ImageReadError, match="absent"):
        quality.fid([*BRICK, "absent.png"], GRASS, tk.LBP())
    with pytest.warns(tk.TextureWarning, match="skipped 1 unreadable"):
        assert quality.fid([*BRICK, "absent.png"], BRICK, tk.LBP(), skip_unreadable=True) == 0
    with pytest.raises(ValueError, match="features of image 32 are not finite"):
        quality.fid([*BRICK, np.full((64, 64), np.nan)], GRASS, tk.LBP())


def test_clean_resize_does_not_alias_fine_stripes(small_network):
    stripes = [np.tile(np.roll([0.0, 0, 1], shift), (672, 224)) for shift in range(2)]
    grey = np.full((2, 672, 672), 1 / 3)
    clean = quality.fid(stripes, grey, small_network)
    legacy = quality.fid(stripes, grey, small_network, resize="legacy")
    assert clean < 1e-3 * legacy
    assert clean.resize == "antialiased bicubic to 224 x 224" != legacy.resize


def test_fid_rejects_different_weights_layer_or_resize(small_network):
    saved = quality.describe_set(BRICK[:2], small_network)
    assert quality.fid(saved, BRICK[:2] / 255, small_network) == pytest.approx(0, abs=1e-9)
    for options in {"resize": "legacy"}, {"layer": "0"}:
        with pytest.raises(ValueError, match="not comparable"):
            quality.fid(saved, GRASS, small_network, **options)
    torch.nn.init.zeros_(small_network[0].bias)
    with pytest.raises(ValueError, match="not comparable"):
        quality.fid(saved, GRASS, small_network)


def test_describe_set_identifies_deep_descriptor_by_weights(small_network):
    from texturekit.descriptors.deep import Deep

    saved = quality.describe_set(BRICK[:2], Deep(small_network))
    assert quality.describe_set(saved, Deep(copy.deepcopy(small_network), device="cpu")) is saved
    torch.nn.init.zeros_(small_network[0].bias)
    with pytest.raises(ValueError, match="not comparable"):
        quality.describe_set(saved, Deep(small_network))


def test_describe_set_uses_timm_pre_logits():
    model = timm.create_model("resnet10t").eval()
    size, config = model.pretrained_cfg["input_size"][-1], model.pretrained_cfg
    images = np.stack([data.astronaut()[:size, :size], data.astronaut()[-size:, -size:]])
    actual = quality.describe_set(images, model, device="cpu").samples
    model.reset_classifier(0)
    inputs = torch.tensor((images / 255 - config["mean"]) / config["std"]).permute(0, 3, 1, 2)
    np.testing.assert_allclose(actual, model(inputs.float()).detach(), atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning:torchvision", "ignore::DeprecationWarning:pyiqa")
@pytest.mark.parametrize(("resize", "mode"), [("clean", "clean"), ("legacy", "legacy_pytorch")])
def test_standard_network_matches_pyiqa_features(
    random_inception, tmp_path, monkeypatch, resize, mode
):
    from pyiqa.archs import fid_arch
    from pyiqa.utils import download_util

    directory = save_images(tmp_path / "set", [BRICK[0], data.astronaut()[:400]])
    actual = quality.describe_set(directory, resize=resize, weights=random_inception, device="cpu")
    monkeypatch.setattr(download_util, "DEFAULT_CACHE_DIR", str(random_inception))
    model = fid_arch.FID().model
    expected = fid_arch.get_folder_features(str(directory), model, 0, device="cpu", mode=mode)
    assert np.abs(expected[0] - expected[1]).mean() > 0.05 * expected.mean()
    np.testing.assert_allclose(actual.samples, expected, atol=1e-5 * expected.max())
    assert actual.source.network == "fid-inception"


def save_moments(path, features):
    """Write what `python -m pytorch_fid --save-stats` does."""
    np.savez_compressed(path, mu=features.mean(axis=0), sigma=np.cov(features, rowvar=False))
    return path


@pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
def test_pytorch_fid_statistics_select_the_legacy_resize(random_inception, tmp_path):
    options = {"weights": random_inception, "device": "cpu"}
    saved = quality.describe_set(BRICK[:3], resize="legacy", **options)
    path = save_moments(tmp_path / "real.npz", saved.samples.astype(float))
    statistics = quality.SetStatistics.load(path)
    distance = quality.fid(statistics, GRASS[:2], **options)
    assert distance == pytest.approx(quality.fid(saved, GRASS[:2], resize="legacy", **options))
    assert (distance.n_a, distance.n_b, distance.weights) == (None, 2, saved.source.weights)
    for arguments in {"resize": "clean"}, {"network": tk.LBP()}:
        with pytest.raises(ValueError, match="not comparable: the first set uses fid-inception"):
            quality.fid(statistics, ["never-read.png"] * 2, **arguments, **options)


def test_pytorch_fid_statistics_of_other_features_need_their_network(tmp_path):
    path = save_moments(tmp_path / "real.npz", tk.LBP().transform(BRICK))
    with pytest.warns(tk.TextureWarning, match="10 features of an unrecorded network"):
        distance = quality.fid(path, GRASS, tk.LBP())
    assert distance == pytest.approx(quality.fid(BRICK, GRASS, tk.LBP()))
    assert distance.network == "LBP()"
    with pytest.raises(ValueError, match=r"10 features .* but fid-inception has 2,048"):
        quality.fid(path, GRASS)
    with (
        pytest.warns(tk.TextureWarning, match="unrecorded"),
        pytest.raises(ValueError, match="first set has 10 features, but the second set has 18"),
    ):
        quality.fid(path, GRASS, tk.LBP(16, 2))
    with pytest.raises(ValueError, match=r"KID needs .* the second set has only the mean"):
        quality.kid(["never-read.png"] * 2, path, tk.LBP())
    with pytest.raises(ValueError, match="save needs"):
        quality.describe_set(path).save(tmp_path / "copy.npz")


@pytest.mark.parametrize(
    ("mu", "sigma", "message"),
    [
        ([0, 0], np.eye(3), r"mu of shape \(2,\) and sigma of shape \(3, 3\)"),
        ([0, np.nan], np.eye(2), "NaN or infinite"),
        ([0, 0], [[1, 2], [2, 1]], "positive semi-definite"),
        ([0, 0], [[1, 1], [0, 1]], "not symmetric"),
        ([None, None], np.eye(2), "does not hold statistics"),
    ],
)
def test_invalid_mu_and_sigma_are_rejected(tmp_path, mu, sigma, message):
    np.savez(path := tmp_path / "real.npz", mu=mu, sigma=sigma)
    with pytest.raises(ValueError, match=message):
        quality.fid(path, path)


def test_fid_error_names_missing_weights_file():
    with pytest.raises(FileNotFoundError, match="fid-inception needs the file pt_inception"):
        quality.fid(BRICK, GRASS)


def test_fid_on_gpu_matches_cpu(request):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    weights = request.getfixturevalue("random_inception")
    cpu, gpu = (quality.fid(BRICK, GRASS, weights=weights, device=d) for d in ("cpu", "cuda"))
    assert (gpu, gpu.weights) == (pytest.approx(cpu, rel=1e-4), cpu.weights)
