"""Each metric through its public call, input checks included, on one thread. Images are uint8 and
grey unless noted. SSIM's peer is five float32 `cv2.GaussianBlur` calls and the formula; ours is
float64. STSIM's is a float32 pyramid on `scipy.fft` with its filters built in advance. NIQE,
BRISQUE and PIQE run against a loop over pyiqa's loaded model on the CPU, and the Fréchet distance
against `np.cov` and `scipy.linalg.sqrtm`, both from the features."""

import functools
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy import linalg

from benchmarks import quality_baselines as baselines
from benchmarks.harness import Row, is_peer_installed, make_mosaic, make_patches
from texturekit import STSIM, quality

TITLE = "Quality metrics"


def with_sqrtm(a, b):
    first, second = np.cov(a.T), np.cov(b.T)
    root = linalg.sqrtm(first @ second).real
    return np.square(a.mean(axis=0) - b.mean(axis=0)).sum() + np.trace(first + second - 2 * root)


def make_frechet_row(n: int, target: float) -> Row:
    """On features like a network's: correlated, and not negative."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(2048, 2048)) / np.arange(1, 2049)[:, None] ** 0.5
    a, b = ((rng.normal(size=(n, 2048)) @ mixing + shift).clip(0) for shift in (0, 0.1))
    row = Row(
        f"Fréchet distance, {n:,} x 2,048 a side",
        "SciPy's sqrtm",
        lambda: quality.frechet_distance(a, b),
        lambda: with_sqrtm(a, b),
        target,
    )
    np.testing.assert_allclose(row.call(), row.peer(), rtol=1e-4)
    return row


def make_pyiqa_row(name: str, target: float, count: int = 1000) -> Row:
    """Needs the `iqa` extra, and TEXTUREKIT_WEIGHTS where pyiqa cannot download."""
    import pyiqa
    import torch

    from texturekit.quality._iqa import weights

    torch.set_num_threads(1)
    images = make_patches(count, 150)
    create = functools.partial(pyiqa.create_metric, name, device="cpu")
    model = weights.load_network(name, weights.resolve_weights_directory(None), create)

    def score_batch(images):
        return quality.score(images, name, device="cpu", progress=False)[name]

    def score_with_pyiqa(images):
        return [model(torch.tensor(image)[None, None] / 255).item() for image in images]

    # The scores differ by design on flat regions, which few of these images have.
    assert np.median(np.abs(score_batch(images[:50]) - score_with_pyiqa(images[:50]))) < 0.01
    label = f"{name.upper()}, {count:,} images of 150 x 150"
    return Row(
        label,
        "a loop over pyiqa",
        lambda: score_batch(images),
        lambda: score_with_pyiqa(images),
        target,
    )


def make_stsim_row() -> Row:
    images = make_patches(16, 128)
    row = Row(
        "STSIM-2, all pairs of 16 images of 128 x 128",
        "our own `stsim`, pair by pair",
        lambda: quality.stsim_matrix(images)[np.triu_indices(len(images), 1)],
        lambda: [quality.stsim(a, b) for i, a in enumerate(images) for b in images[i + 1 :]],
    )
    np.testing.assert_allclose(row.call(), row.peer())
    return row


def add_noise(image):
    noise = np.random.default_rng(0).integers(-20, 21, image.shape, np.int16)
    return (image + noise).clip(0, 255).astype(np.uint8)


def make_checked_row(label, peer_name, function, peer, arguments, target=None) -> Row:
    row = Row(label, peer_name, lambda: function(*arguments), lambda: peer(*arguments), target)
    np.testing.assert_allclose(row.call(), row.peer(), rtol=1e-3, atol=1e-4)
    return row


def iter_formula_rows() -> Iterator[Row]:
    grey = make_mosaic(512)
    color = np.dstack([grey, grey[::-1], grey.T])
    pair, color_pair = (add_noise(grey), grey), (add_noise(color), color)
    float_pair = [image / np.float32(255) for image in pair]
    small_pair, large_pair = ((add_noise(each), each) for each in map(make_mosaic, (32, 4096)))
    ssim = "OpenCV", quality.ssim, baselines.compute_ssim
    float_ssim = "OpenCV", quality.ssim, functools.partial(baselines.compute_ssim, peak=1)
    psnr = "`cv2.PSNR`", quality.psnr, cv2.PSNR
    float_psnr = "`cv2.PSNR`", quality.psnr, functools.partial(cv2.PSNR, R=1)
    mse = "`cv2.norm`", quality.mse, baselines.compute_mse
    correlation = "`np.corrcoef`", quality.correlation, baselines.compute_correlation
    entropy = "`np.bincount`", quality.entropy, baselines.compute_entropy
    gradient = "NumPy, float32", quality.gradient, baselines.compute_gradient
    yield make_checked_row("SSIM, 512 x 512", *ssim, pair, 4)
    yield make_checked_row("SSIM, 512 x 512 RGB", *ssim, color_pair)
    yield make_checked_row("SSIM, 512 x 512 float32", *float_ssim, float_pair)
    yield make_checked_row("SSIM, 32 x 32", *ssim, small_pair)
    for name, functions in ("PSNR", psnr), ("MSE", mse):
        yield make_checked_row(f"{name}, 512 x 512", *functions, pair, 0.333)
        yield make_checked_row(f"{name}, 4096 x 4096", *functions, large_pair, 1)
    yield make_checked_row("PSNR, 512 x 512 RGB", *psnr, color_pair)
    yield make_checked_row("PSNR, 512 x 512 float32", *float_psnr, float_pair)
    yield make_checked_row("PSNR, 32 x 32", *psnr, small_pair)
    yield make_checked_row("Correlation, 512 x 512", *correlation, pair, 10)
    yield make_checked_row("Correlation, 512 x 512 float32", *correlation, float_pair)
    yield make_checked_row("Entropy, 512 x 512", *entropy, [grey])
    yield make_checked_row("Gradient, 512 x 512", *gradient, [grey])


def iter_directory_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as root:
        directories = Path(root, "images"), Path(root, "references")
        references = make_patches(100, 256)
        for directory, images in zip(directories, (add_noise(references), references), strict=True):
            directory.mkdir()
            for index, image in enumerate(images):
                cv2.imwrite(directory / f"{index:03}.png", image)
        yield make_checked_row(
            "`score`, PSNR and SSIM of 100 pairs of PNG files of 256 x 256",
            "a loop over OpenCV",
            lambda a, b: quality.score(a, ["psnr", "ssim"], b, progress=False),
            baselines.score_directory,
            directories,
        )


def iter_rows() -> Iterator[Row]:
    warnings.filterwarnings("ignore", "niqe saw only one block|few samples|Matrix is")
    yield from iter_formula_rows()
    yield from iter_directory_rows()
    stsim = "SciPy", STSIM(), baselines.compute_stsim_features
    for height, width in (512, 512), (509, 523), (480, 640), (32, 32):
        image = make_mosaic(640)[:height, :width].copy()
        yield make_checked_row(f"`STSIM`, {height} x {width}", *stsim, [image], 4)
    yield make_stsim_row()
    if is_peer_installed("pyiqa"):
        yield make_pyiqa_row("niqe", 2.5)
        yield make_pyiqa_row("brisque", 2.5)
        yield make_pyiqa_row("piqe", 1.5)
    yield make_frechet_row(2500, 5)
    yield make_frechet_row(200, 50)
