"""Converted copies and repeated files cannot change which images a split tests."""

import numpy as np
import pytest
import skimage.data
from PIL import Image
from sklearn.model_selection import PredefinedSplit

import texturekit as tk

TILES = list(skimage.data.grass()[:256, :32].reshape(8, 32, 32))
LABELS = [0, 1] * 4
SPLIT = [([0, 1, 2, 3], [4, 5, 6, 7])]


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_copy_in_another_colour_mode_is_an_error(mode):
    images = [*TILES[:7], np.asarray(Image.fromarray(TILES[1]).convert(mode))]
    with pytest.raises(ValueError, match="identical"):
        tk.evaluate(tk.Dataset(images, LABELS), "lbp", cv=SPLIT)


def test_index_lists_are_an_error_after_repeated_files_were_skipped():
    with pytest.warns(tk.TextureWarning, match="repeated"):
        data = tk.Dataset(
            [f"{max(index, 2)}.png" if index != 1 else "1.png" for index in range(9)], [*LABELS, 0]
        )
    with pytest.raises(ValueError, match="cv lists indices"):
        tk.evaluation.make_folds(data, SPLIT)


def test_predefined_split_indexes_all_rotated_images(tmp_path):
    for index, (tile, label) in enumerate(zip(TILES, LABELS, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(tile).save(tmp_path / str(label) / f"{index}.png")
    data = tk.datasets.load_folder(tmp_path, angles=[0, 30])
    folds = tk.evaluation.make_folds(data, PredefinedSplit(data.groups % 2))
    assert folds[0].test.tolist() == np.flatnonzero(data.groups % 2 == 0).tolist()
