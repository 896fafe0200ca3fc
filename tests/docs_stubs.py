"""Small stubs for the files, downloads and networks that the documentation's snippets use."""

import dataclasses
import functools
import pkgutil
import shutil

import numpy as np
import skimage.data
import tifffile
import zarr
from PIL import Image

import texturekit as tk
from tests.dataset_files import make_image_files, make_kylberg_files, write_files
from tests.patch_datasets import make_patch_dataset, save_class_directories
from tests.volume_files import write_volume


def make_files(directory):
    """Create the files that the snippets expect in the working directory."""
    for name in "photos", "my-photos":
        save_class_directories(directory / name, make_patch_dataset(6, size=48))
    sets = ["originals", "made", "made-a", "made-b", "real", "bigtex", "outex", "brodatz"]
    for index, name in enumerate(sets):
        (directory / name).mkdir()
        for number, image in enumerate([skimage.data.grass(), skimage.data.gravel()], 1):
            crop = image[8 * index :, 8 * index :][:256, :256]
            Image.fromarray(crop).save(directory / name / f"D{number}.png")
    shutil.copy(directory / "real" / "D1.png", directory / "photo.png")
    tifffile.imwrite(
        directory / "scene.tif",
        np.dstack([skimage.data.gravel()[i : i + 64, :80] for i in range(4)]),
        photometric="rgb",
        extrasamples=["unspecified"],
        planarconfig="contig",
    )
    write_files(directory / "Outex_TC_00012.tar.gz", _make_outex_files())
    voxels = skimage.data.gravel()[:12, :400].reshape(12, 20, 20).astype(np.int16)
    for case in "p1", "p2":
        write_volume(directory / f"cases/{case}.nii.gz", voxels)
        write_volume(directory / f"masks/{case}.nii.gz", np.ones(voxels.shape, np.uint8))
    for label in "rice1", "rice2":
        write_files(directory / "kylberg", make_kylberg_files(label, ("", "-r030")))


def _make_outex_files():
    """Return two classes, with enough images that every eighth still splits 80/10/10."""
    files = make_image_files([f"images/{i:06}.bmp" for i in range(192)], (16, 16))
    split_starts = {"000/train": 0, "000/test": 64, "001/train": 0, "001/test": 128}
    for name, first in split_starts.items():
        rows = [f"{i:06}.bmp {i // 32 % 2}\n" for i in range(first, first + 64)]
        files[f"{name}.txt"] = "".join(["64\n", *rows]).encode()
        files[f"{name[:3]}/classes.txt"] = b"2\ncanvas001 0 1\ntile005 1 1\n"
    return {f"Outex_TC_00012/{name}": content for name, content in files.items()}


def make_zarr_arrays(directory):
    zarr.create_array(directory / "scene.zarr", data=skimage.data.gravel()[:64], chunks=(32, 256))
    zarr.create_array(directory / "patches.zarr", data=np.stack(make_patch_dataset(2).images))


def write_brodatz_images(directory, image_count, shape=(128, 512)):
    """Write `image_count` images with Brodatz file names."""
    return write_files(
        directory, make_image_files([f"D{n + 1}.png" for n in range(image_count)], shape)
    )


def mock_networks(monkeypatch):
    """Use untrained networks with the real layer names, and one training or synthesis step."""
    from texturekit.evaluation.networks import NetworkClassifier

    fit = NetworkClassifier.fit

    @functools.wraps(fit)
    def fit_one_epoch(self, *data, **validation):
        overrides = {"epochs": 1, "size": 32, "iterations": 2}
        self.set_params(**{name: overrides[name] for name in overrides.keys() & self.get_params()})
        return fit(self, *data, **validation)

    monkeypatch.setattr(NetworkClassifier, "fit", fit_one_epoch)
    monkeypatch.setattr("texturekit._networks.loading._load_pretrained", _create_untrained_model)
    # Separate caches, so that other tests do not get the untrained networks.
    for loader in (
        "descriptors.deep.backbones._load_named_backbone",
        "quality.networks._build_inception_extractor",
    ):
        uncached = pkgutil.resolve_name(f"texturekit.{loader}").__wrapped__
        monkeypatch.setattr(f"texturekit.{loader}", functools.cache(uncached))
    recipes = tk.synthesis.RECIPES
    monkeypatch.setitem(recipes, "fast", dataclasses.replace(recipes["fast"], size=64, steps=1))


@functools.cache
def _create_untrained_model(name):
    import timm
    import torch

    torch.manual_seed(0)
    if name.startswith("vgg16"):
        widths = [w if w == "M" else w // 8 for w in timm.models.vgg.cfgs["vgg16"]]
        return timm.models.VGG(widths, num_classes=2, mlp_ratio=0.01)
    if name.startswith("resnet50"):
        return timm.create_model(name, layers=(1, 1, 1, 1), channels=(4, 64, 64, 4))
    return timm.create_model(name)
