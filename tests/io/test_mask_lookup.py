"""Each image gets its own mask, or the lookup fails."""

from pathlib import Path

import pytest

from texturekit._io.mask_lookup import find_input_files


@pytest.fixture
def find_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def find_pairs(files, inputs, mask):
        for path in map(Path, files.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        images, masks, *_ = find_input_files(list(map(Path, inputs.split())), Path(mask), None)
        return dict(zip(images, masks, strict=True))

    return find_pairs


NESTED = "photos/a.png photos/day2/a.png masks/a.png"


@pytest.mark.parametrize("mask", ["masks", "masks/{}.png", "masks/day2"])
@pytest.mark.parametrize("inputs", ["photos/day2", "photos/day2/a.png"])
def test_subdirectory_gets_its_own_masks(find_pairs, inputs, mask):
    pairs = find_pairs(f"{NESTED} masks/day2/a.png", inputs, mask)
    assert pairs == {"photos/day2/a.png": "masks/day2/a.png"}


@pytest.mark.parametrize("other_file", ["", "masks/day2/b.png"])
@pytest.mark.parametrize("mask", ["masks", "masks/{}.png"])
def test_mask_of_an_image_in_the_parent_is_not_taken(find_pairs, other_file, mask):
    with pytest.raises((ValueError, FileNotFoundError), match=r"photos/day2/a\.png"):
        find_pairs(f"{NESTED} {other_file}", "photos/day2", mask)


@pytest.mark.parametrize("mask", ["data/{}.png", "data"])
def test_image_that_matches_only_itself_is_not_dropped(find_pairs, mask):
    with pytest.raises((ValueError, FileNotFoundError), match=r"no file for data/b\.png"):
        find_pairs("data/a.jpg data/a.png data/b.png", "data/b.png data/a.jpg", mask)


def test_image_that_only_a_mask_matches_is_not_dropped(find_pairs):
    with pytest.raises(FileNotFoundError, match=r"no file for data/a_m_m\.png"):
        find_pairs("data/a.png data/a_m.png data/a_m_m.png", "data", "data/{}_m.png")


def test_masks_among_the_inputs_are_not_images(find_pairs):
    pairs = find_pairs("data/a.jpg data/a.png", "data", "data/{}.png")
    assert pairs == {"data/a.jpg": "data/a.png"}


def test_direct_and_mirrored_masks_are_ambiguous(find_pairs):
    with pytest.raises(ValueError, match="has two files"):
        find_pairs("photos/a.png masks/a.png masks/photos/a.png", "photos", "masks")
