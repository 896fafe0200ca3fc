import os
from concurrent.futures import ThreadPoolExecutor
from urllib.error import URLError

import numpy as np
import pyiqa
import pytest
import torch
from pyiqa.archs import brisque_arch, niqe_arch
from pyiqa.utils import download_util
from scipy import ndimage
from skimage import data

import texturekit as tk
from texturekit import quality
from texturekit.quality._iqa import filters, models

CLASSIC_METRICS = ["piqe", "niqe", "brisque"]
GRASS = data.grass()[:200, :230]


def test_classic_metrics_match_original_implementations(weights, iqa_data, official_scores):
    table = quality.score(iqa_data / "distorted", CLASSIC_METRICS)
    differences = np.abs(table.to_numpy() - official_scores[CLASSIC_METRICS].to_numpy())
    np.testing.assert_array_less(differences[:4].max(axis=0), [0.05, 0.1, 0.25])
    # A third of the last image is flat, where the original's score depends on its rounding.
    np.testing.assert_array_less(differences[4], [0.05, 0.1, 1])


@pytest.mark.parametrize("name", CLASSIC_METRICS)
def test_classic_metrics_match_pyiqa_without_flat_windows(weights, name):
    images = [GRASS, data.gravel()[:193, :201]]
    table = quality.score(images, [name, f"pyiqa:{name}"])
    np.testing.assert_allclose(table.iloc[:, 0], table.iloc[:, 1], atol=0.02)


def test_filters_match_pyiqa_and_scipy():
    from pyiqa.matlab_utils import imresize

    grey = GRASS[:33, :40].astype(float)
    batch = torch.tensor(grey)[None, None]
    np.testing.assert_allclose(
        filters.downsample_by_two(batch), imresize(batch, scale=0.5), atol=1e-4
    )
    mean, square = (
        ndimage.gaussian_filter(each, 7 / 6, mode="nearest", radius=3) for each in (grey, grey**2)
    )
    actual = filters.normalize_contrast(batch, padding="replicate", dtype=torch.float64)[0, 0]
    np.testing.assert_allclose(actual, (grey - mean) / (1 + np.sqrt(square - mean**2)), atol=1e-11)


def test_loading_leaves_pyiqa_modules_unchanged(weights):
    before = [dict(vars(each)) for each in (niqe_arch, download_util)]
    models._load_cached_model.cache_clear()
    quality.niqe(GRASS)
    assert [vars(niqe_arch), vars(download_util)] == before


def run_in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_concurrent_pyiqa_call_uses_original_filters(weights, monkeypatch):
    image = GRASS.copy()
    image[:100] = 77  # Where the two kinds of filter differ.
    path = str(weights / "brisque_svm_weights.pth")
    metric = pyiqa.create_metric("brisque", device="cpu", pretrained_model_path=path)

    def score_with_pyiqa():
        return metric(torch.tensor(image)[None, None] / 255).item()

    expected, concurrent_scores, original_filter = score_with_pyiqa(), [], filters._filter_separable
    assert abs(quality.brisque(image) - expected) > 0.1

    def filter_with_concurrent_call(*args, **options):
        monkeypatch.setattr(filters, "_filter_separable", original_filter)
        concurrent_scores.append(run_in_thread(score_with_pyiqa))
        return original_filter(*args, **options)

    monkeypatch.setattr(filters, "_filter_separable", filter_with_concurrent_call)
    quality.brisque(image)
    assert concurrent_scores == [expected]


def test_loading_does_not_redirect_other_threads(tmp_path, monkeypatch, capsys):
    default_directory, urls = tmp_path / "default", []
    monkeypatch.setattr(download_util, "DEFAULT_CACHE_DIR", str(default_directory))
    monkeypatch.setattr(
        download_util, "download_url_to_file", lambda url, *_, **__: urls.append(url)
    )

    def build_network():
        print("suppressed")
        path = run_in_thread(lambda: download_util.load_file_from_url("model.pth"))
        return path, download_util.DEFAULT_CACHE_DIR  # Some of pyiqa's modules import this name.

    path, retained_directory = models.load_network("niqe", tmp_path, build_network)
    assert (path, os.fspath(retained_directory)) == (
        str(default_directory / "model.pth"),
        str(default_directory),
    )
    assert urls == ["model.pth"]
    assert capsys.readouterr().out.startswith("Downloading")


@pytest.mark.parametrize("change", ["other window", "filter moved", "other downloader"])
def test_loading_rejects_changed_pyiqa_internals(weights, monkeypatch, change):
    normalize, statistics = (
        brisque_arch.normalize_img_with_gauss,
        brisque_arch.natural_scene_statistics,
    )
    if change == "other window":
        monkeypatch.setattr(
            brisque_arch,
            "normalize_img_with_gauss",
            lambda x, *_, **options: normalize(x, 5, 0.8, **options),
        )
    elif change == "filter moved":
        monkeypatch.setattr(
            brisque_arch, "natural_scene_statistics", lambda *args: statistics(*args)
        )
    else:
        monkeypatch.delattr(download_util, "DEFAULT_CACHE_DIR")
    models._load_cached_model.cache_clear()
    with pytest.raises(ImportError, match=r"does not work with pyiqa .* pip install pyiqa=="):
        quality.brisque(GRASS)


@pytest.mark.parametrize("metric", [quality.piqe, quality.niqe, quality.brisque])
def test_classic_score_is_independent_of_image_format(weights, metric):
    expected = metric(GRASS)
    assert metric(GRASS / 255) == metric(np.dstack([GRASS] * 3)) == expected
    assert metric(GRASS * np.uint16(16), value_range=(0, 4080)) == expected
    assert metric(np.pad(GRASS / 255, 7, constant_values=np.nan)) == expected
    with pytest.raises(ValueError, match="fully valid rectangle"):
        metric(np.ma.array(GRASS, mask=np.eye(*GRASS.shape)))


def test_score_batches_by_shape_without_changing_scores(weights, monkeypatch):
    images = [data.camera()[20 * i :][: 200 + 96 * (i % 2), :200] for i in range(6)]
    expected = [[quality.measure(name, image) for name in CLASSIC_METRICS] for image in images]
    sizes, score_batch = [], models.IqaModel.score_batch
    monkeypatch.setattr(
        models.IqaModel,
        "score_batch",
        lambda *args: sizes.append(len(args[1])) or score_batch(*args),
    )
    monkeypatch.setattr(models, "InferenceModel", None)  # Each model is loaded already.
    np.testing.assert_allclose(
        quality.score(images, CLASSIC_METRICS, n_jobs=2), expected, atol=0.01
    )
    assert sizes == [3] * 6


def test_niqe_rejects_partial_block_and_warns_for_one_block(weights):
    with pytest.raises(ValueError, match="64 x 64 pixels, but niqe needs at least 96 x 96"):
        quality.niqe(GRASS[:64, :64])
    with pytest.warns(tk.TextureWarning, match="only one block") as caught:
        table = quality.score([GRASS[:size, :size] for size in (128, 150, 191, 192)], "niqe")
    assert len(caught) == 1
    assert str(caught[0].message).endswith("image 0, image 1, image 2")
    assert table["niqe"].notna().all()


@pytest.mark.parametrize("name", CLASSIC_METRICS)
def test_classic_metrics_give_nan_and_one_warning_for_flat_images(weights, name):
    flat = [np.full_like(GRASS, level) for level in (0, 128)]
    with pytest.warns(tk.TextureWarning, match="too little local contrast") as caught:
        scores = quality.score([flat[0], GRASS, flat[1]], name)[name]
    assert len(caught) == 1
    np.testing.assert_array_equal(scores, [np.nan, quality.measure(name, GRASS), np.nan])
    with pytest.warns(tk.TextureWarning, match="too little local contrast"):
        assert np.isnan(quality.measure(name, flat[1]))


def test_model_failure_affects_only_its_image(weights):
    stripes = np.tile(np.uint8([0, 255]), (200, 115))  # No product of neighbours has both signs.
    with pytest.warns(tk.TextureWarning, match="image 0"):
        scores = quality.score([stripes, GRASS], "niqe")["niqe"]
    np.testing.assert_allclose(scores, [np.nan, quality.niqe(GRASS)])


def test_measure_accepts_pyiqa_metric_names():
    image, reference = data.astronaut()[:64, :64], data.astronaut()[1:65, :64]
    tensors = [torch.tensor(each).permute(2, 0, 1)[None] / 255 for each in (image, reference)]
    expected = pyiqa.create_metric("gmsd", device="cpu")(*tensors).item()
    assert quality.measure("gmsd", image, reference) == pytest.approx(expected, rel=1e-3)
    assert quality.metric("gmsd") == quality.Metric("gmsd", False, True)
    with pytest.raises(ValueError, match="pyiqa: "):
        quality.measure("ms_ssim", image[:8], reference[:8])


def test_loading_errors_name_missing_and_corrupt_weights(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"niqe_modelparameters\.mat, which is not in"):
        quality.niqe(GRASS, weights=tmp_path)
    with pytest.raises(OSError, match="absent does not exist"):
        quality.niqe(GRASS, weights=tmp_path / "absent")
    assert not any(tmp_path.iterdir())
    (tmp_path / "niqe_modelparameters.mat").write_text("<html>")
    with pytest.raises(OSError, match="cannot load niqe with the weights in"):
        quality.niqe(GRASS, weights=tmp_path)


def test_download_error_explains_offline_use(tmp_path, monkeypatch):
    def raise_url_error(*_, **__):
        raise URLError("no network")

    monkeypatch.setattr(download_util, "download_url_to_file", raise_url_error)
    monkeypatch.setattr(download_util, "DEFAULT_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TEXTUREKIT_WEIGHTS")
    with pytest.raises(OSError, match=r"brisque_svm_weights\.pth.*no network.*TEXTUREKIT_WEIGHTS"):
        quality.brisque(GRASS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_classic_metrics_on_gpu_match_cpu(weights, iqa_data):
    tables = [
        quality.score(iqa_data / "distorted", CLASSIC_METRICS, device=d) for d in ("cpu", "cuda")
    ]
    np.testing.assert_allclose(*tables, rtol=0, atol=0.01)
