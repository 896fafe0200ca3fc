import base64
import csv
import io
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories

SPECIAL_NAMES = ["<script>alert(1)</script>", "=1+1 & {{ 7 * 7 }}", '"><b>$\\oops$ 布']


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def decode_images(self, media_type):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [base64.b64decode(src.split(",")[1]) for src in sources if media_type in src[:20]]


def test_report_is_complete_self_contained_and_escaped(tmp_path):
    data = make_patch_dataset(size=8, names=SPECIAL_NAMES, name=SPECIAL_NAMES[0])
    descriptors = dict(zip(SPECIAL_NAMES, ["lbp", "ltp:threshold=7", "moments"], strict=True))
    results = tk.evaluate(
        data, descriptors, degradations=["noise:psnr=30,20", "blur"], random_state=77
    )
    page = ParsedPage(results.save(tmp_path))

    assert "script" not in [tag for tag, _ in page.tags]
    links = [
        value for _, each in page.tags for key, value in each.items() if key in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    for expected in (
        *SPECIAL_NAMES,
        "random_state 77",
        "threshold=7",
        "scikit-learn",
        *results.cautions,
    ):
        assert expected in page.text
    assert f"{100 * results.summary['accuracy'][0]:.2f}%" in page.text
    plots = ["".join(ElementTree.fromstring(svg).itertext()) for svg in page.decode_images("svg")]
    assert len(plots) == 3
    assert all(name in plot for plot in plots for name in SPECIAL_NAMES)
    with (tmp_path / "per-class.csv").open(encoding="utf-8") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {
            *SPECIAL_NAMES[::2],
            f"'{SPECIAL_NAMES[1]}",
        }


def test_report_shows_confused_images(tmp_path):
    dark, bright, outlier = (np.full((9, 9), level, np.uint8) for level in (10, 200, 190))
    data = tk.Dataset([dark, bright, outlier, bright], ["a", "b", "a", "b"])
    page = ParsedPage(tk.evaluate(data, np.mean, cv=[([0, 1], [2, 3])]).save(tmp_path))
    assert "a classified as b" in page.text
    levels = [Image.open(io.BytesIO(png)).getpixel((0, 0)) for png in page.decode_images("png")]
    assert levels == [10, 190, 200]
    assert {"a as b: 1 of 1", "b as b: 1 of 1"} <= set(page.texts)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: np.where(np.eye(8), np.nan, image * 9.0),
        lambda image: (np.dstack([image] * 4), np.tri(8)),
        lambda image: np.dstack([image.astype(np.uint16)] * 7),
        lambda image: np.zeros((1, 900)),
    ],
    ids=["nan", "masked-rgba", "bands", "flat-strip"],
)
def test_report_renders_any_image_type(tmp_path, convert):
    data = make_patch_dataset(size=8)
    data = tk.Dataset(map(convert, data.images), data.labels)
    assert ParsedPage(tk.evaluate(data, lambda image: [0]).save(tmp_path)).decode_images("png")


def test_save_succeeds_after_images_are_deleted(tmp_path):
    data = make_patch_dataset(size=8)
    results = tk.evaluate(
        tk.Dataset(save_class_directories(tmp_path / "in", data), data.labels), "lbp"
    )
    shutil.rmtree(tmp_path / "in")
    assert "not readable" in ParsedPage(results.save(tmp_path)).text


@pytest.mark.parametrize("text", ["=A1", "+1", "-1+2", "@SUM(A1)", "\t=A1", " =A1", "\r=A1"])
def test_write_csv_escapes_formulas(text):
    file = io.StringIO()
    tk.report.write_csv(pd.DataFrame({text: [text, f"a\r{text}"], "n": [-1, 2]}), file)
    rows = list(csv.reader(io.StringIO(file.getvalue(), newline="")))
    assert [row[0][0] for row in rows] == ["'", "'", "a"]
    assert rows[1][1] == "-1"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.floats(allow_nan=False))
def test_write_csv_round_trips(text, number):
    file = io.StringIO()
    tk.report.write_csv(pd.DataFrame({"name": [f"a{text}"], "value": [number]}), file)
    _, (name, value) = csv.reader(io.StringIO(file.getvalue(), newline=""))
    assert (name, float(value)) == (f"a{text}", number)


def test_thumbnail_is_cropped_to_mask(tmp_path):
    mask = np.zeros((20, 60), bool)
    mask[2:8, 50:56] = True
    data = tk.Dataset([(np.full((20, 60), 90, np.uint8), mask)] * 4, list("abab"))
    page = ParsedPage(tk.evaluate(data, np.mean, cv=2).save(tmp_path))
    thumbnails = [np.asarray(Image.open(io.BytesIO(png))) for png in page.decode_images("png")]
    np.testing.assert_array_equal(thumbnails, np.full((6, 6, 6), 90))


def test_report_mentions_split_count_only_for_several(tmp_path):
    for cv, is_mean in (2, True), ("half", False):
        page = ParsedPage(
            tk.evaluate(make_patch_dataset(size=8), "lbp", cv=cv).save(tmp_path, overwrite=True)
        )
        assert ("correctly, over 2 splits" in page.text) == is_mean


def test_report_distinguishes_tie_from_best(tmp_path):
    data = tk.Dataset([np.full((8, 8), level, np.uint8) for level in (0, 99) * 4], list("ab" * 4))
    for other, expected in (np.max, "is one of 2 that tie for first place"), (np.std, "does best"):
        page = ParsedPage(tk.evaluate(data, [np.mean, other], cv=2).save(tmp_path, overwrite=True))
        assert f"mean with 1nn {expected}: it classifies 100.00%" in page.text
