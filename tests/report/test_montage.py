import numpy as np
import pytest
from PIL import Image

from texturekit.report import contact_sheet, review_sheet


def test_contact_sheet_orders_images_of_any_type(tmp_path):
    Image.new("RGB", (30, 30), (9, 8, 7)).save(tmp_path / "a.png")
    ramp = np.repeat([[1000, 3000]], 8, axis=1).repeat(16, axis=0).astype(np.uint16)
    images = [tmp_path / "a.png", np.full((8, 8), 0.2), ramp, np.full((4, 4), np.nan)]
    montage = contact_sheet(images, cell=16)
    positions = [(12, 12), (32, 12), (5, 32), (18, 32), (32, 32)]
    assert [montage.getpixel(position)[0] for position in positions] == [9, 51, 0, 255, 0]


def test_contact_sheet_scaling_ignores_masked_values():
    heights = np.ma.masked_equal(np.repeat([[-9999, 100, 120, 200]], 8, axis=1), -9999)
    montage = contact_sheet([heights.repeat(32, axis=0)], cell=32)
    assert [montage.getpixel((x, 20))[0] for x in (8, 16, 24, 32)] == [0, 0, 51, 255]


def test_contact_sheet_clips_long_labels():
    montage = np.asarray(contact_sheet(np.zeros((2, 8, 8)), ["$é\n" + "W" * 99, ""], cell=40))
    assert montage[44:, :44].min() < 100
    assert montage[44:, 44:].min() == 255


def test_review_sheet_puts_pairs_in_one_row():
    montage = review_sheet([(np.zeros((8, 8)), np.full((8, 8), 0.2))] * 2, cell=16, columns=1)
    assert [montage.getpixel((x, y))[0] for y in (12, 32) for x in (12, 32)] == [0, 51, 0, 51]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: contact_sheet([]), "at least one"),
        (lambda: contact_sheet([np.eye(4)], ["a", "b"]), "2 labels for 1"),
        (lambda: contact_sheet([np.eye(4)], cell=10**5), "too large"),
        (lambda: review_sheet([[np.eye(4)]]), "two images each"),
    ],
)
def test_montage_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
