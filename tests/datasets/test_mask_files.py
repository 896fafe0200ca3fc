import io

import numpy as np
import pytest
from PIL import Image

from tests.dataset_files import encode_image, make_image_files, make_pixels
from texturekit.datasets import load_folder

VALID = np.indices((12, 12))[1] < 8


def encode_mask(kind="PNG", valid=VALID):
    """A PNG mask has a palette with a white background, which only its indices get right."""
    image, file = (
        Image.fromarray(valid.astype(np.uint8) * (1 if kind == "PNG" else 255)),
        io.BytesIO(),
    )
    if kind == "PNG":
        image.putpalette([255, 255, 255, 255, 0, 0])
    image.save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/{}.png", "{}/{}_mask.png"),
        ("{}/{}.png", "{}/{}.Mask.jpg"),
        ("{}/{}.png", "{}/{}-roi.png"),
        ("{}/{}.png", "{}/{}.png.mask.png"),
        ("{}/{}.bmp", "{}/masks/{}.png"),
        ("{}/{}.png", "masks/{}/{}_mask.png"),
        ("{}/img_{}.png", "{}/mask_{}.png"),
        ("{}/images/{}.png", "{}/Masks/{}.png"),
        ("images/{}/{}.png", "masks/{}/{}.png"),
    ],
)
def test_masks_are_paired_with_images(write_dataset, image, mask):
    keys = [(label, number) for label in "ab" for number in "12"]
    files = make_image_files(image.format(*key) for key in keys)
    content = encode_mask("JPEG" if mask.endswith("jpg") else "PNG")
    data = load_folder(write_dataset(files | {mask.format(*key): content for key in keys}))
    assert (data.labels.tolist(), data.groups) == (list("aabb"), None)
    expected = np.ma.MaskedArray(make_pixels(image.format("b", 2)), ~VALID)
    assert data.read(3).tolist() == expected.tolist()


def test_masks_in_flat_directory_are_not_classes(write_dataset):
    masks = {f"masks/{label}.png": encode_mask() for label in ("cork", "wool")}
    data = load_folder(write_dataset(make_image_files(["cork.png", "wool.png"]) | masks), tile=6)
    assert data.labels.tolist() == ["cork", "cork", "wool", "wool"]


@pytest.mark.parametrize(
    ("extra_files", "message"),
    [
        ({"a/1_mask.png": encode_mask(), "b/1.png": b""}, r"b/1\.png has none"),
        ({"a/2_mask.png": encode_mask()}, r"match no image \(a/2_mask\.png"),
        ({"a/masks/x.png": encode_mask()}, r"match no image \(a/masks/x\.png"),
        ({"a/1_mask.png": encode_mask(), "a/1.bmp": b""}, r"matches a/1\.bmp, a/1\.png"),
        (dict.fromkeys(["a/1_mask.png", "a/1_mask_1.png"], encode_mask()), "several masks"),
        ({"a/1-roi.png": encode_image("overlay.png")}, "not a binary image"),
        ({"a/1-roi.png": encode_mask(valid=VALID[:9])}, "of the same shape"),
    ],
)
def test_uncertain_masks_are_rejected(write_dataset, extra_files, message):
    with pytest.raises(ValueError, match=f"{message}.*move the masks"):
        load_folder(write_dataset(make_image_files(["a/1.png"]) | extra_files))


@pytest.mark.parametrize(
    "names",
    [
        ["mask/1.png", "no_mask/1.png", "labels/1.png"],
        ["a/1_roi.png", "a/2_roi.png", "b/1_roi.png"],
        ["a/face_mask.png", "a/1.png", "b/segment.png"],
    ],
)
def test_photographs_named_like_masks_are_images(write_dataset, names):
    assert len(load_folder(write_dataset(make_image_files(names)))) == 3
