"""Every command and dataset loader gives the same result for each file format."""

import os
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data
import tifffile

import texturekit as tk
from tests.dataset_files import write_files
from tests.file_formats import (
    ENCODERS,
    UINT16_ENCODERS,
    encode_files,
    make_pillow_encoder,
    make_tiff_encoder,
)
from texturekit import cli

GRASS, BRICK = skimage.data.grass()[:36, :47], skimage.data.brick()[:36, :47]
LABELS = np.add(*np.indices(GRASS.shape)).astype(np.uint8) // 30
GLCM = "glcm:features=contrast,average=false"  # Not rotation invariant.
parametrize_bit_depth = pytest.mark.parametrize(
    ("encoders", "option"),
    [(ENCODERS, ""), (UINT16_ENCODERS, "--value-range 0,4080")],
    ids=["8", "16"],
)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line and returns its exit status and stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda line, *arguments: (cli.run([*line.split(), *arguments]), capsys.readouterr().err)


def assert_rows_close(rows, expected, row_count):
    np.testing.assert_allclose(rows, [expected] * row_count, 1e-5)


@parametrize_bit_depth
def test_extract_reads_every_format_with_masks_and_labels(run_cli, encoders, option):
    write_files(Path("photos"), encode_files(GRASS, encoders=encoders))
    glcm = tk.make_descriptor(GLCM)
    assert run_cli(f"extract photos -d {GLCM} {option} -o all.csv")[0] == 0
    assert_rows_close(pd.read_csv("all.csv", index_col="image"), glcm(GRASS), len(encoders))

    # macOS stores file names in Unicode normalisation form NFD.
    for directory, pixels in ("masks", LABELS % 2), ("cells", LABELS):
        # A mask means its stored values, which that encoder inverts.
        mask_encoders = {
            name: encoders["plain.TIF"] if "white" in name else encoder
            for name, encoder in encoders.items()
        }
        files = encode_files(pixels, encoders=mask_encoders).items()
        write_files(
            Path(directory),
            {unicodedata.normalize("NFD", name): content for name, content in files},
        )
    assert run_cli(f"extract photos -d {GLCM} {option} --mask masks -o masked.csv")[0] == 0
    assert_rows_close(
        pd.read_csv("masked.csv", index_col="image"), glcm(GRASS, LABELS % 2), len(encoders)
    )
    assert run_cli(f"extract photos -d {GLCM} {option} --labels cells -o cells.npz")[0] == 0
    with np.load("cells.npz") as table:
        assert_rows_close(
            table["features"].reshape(-1, 2, 4), glcm.regions(GRASS, LABELS), len(encoders)
        )


@parametrize_bit_depth
@pytest.mark.parametrize("is_large", [False, True])
def test_map_reads_every_format(run_cli, monkeypatch, encoders, option, is_large):
    if is_large:
        monkeypatch.setattr("texturekit._io.formats.tiff._MAX_UNTILED_BYTES", 0)
    write_files(Path("photos"), encode_files(GRASS, encoders=encoders))
    expected = tk.make_descriptor(GLCM).map(GRASS, 9, 9)
    for name in encoders:
        line = f"map -d {GLCM} -w 9 --step 9 {option} -o map.tif --overwrite"
        assert run_cli(line, f"photos/{name}")[0] == 0
        np.testing.assert_allclose(tifffile.imread("map.tif"), expected, 1e-5, err_msg=name)


@parametrize_bit_depth
def test_quality_reads_every_format(run_cli, encoders, option):
    write_files(Path("photos"), encode_files(GRASS, encoders=encoders))
    files = encode_files(BRICK, encoders=encoders).items()
    write_files(
        Path("clean"), {unicodedata.normalize("NFD", name): content for name, content in files}
    )
    Path("clean.png").write_bytes(ENCODERS["grey.png"](BRICK))
    expected = [tk.quality.psnr(GRASS, BRICK), tk.quality.ssim(GRASS, BRICK)]
    for reference in "clean", "clean.png":
        line = f"quality photos -r {reference} -m psnr,ssim {option} -o scores.csv --overwrite"
        assert run_cli(line)[0] == 0
        assert_rows_close(pd.read_csv("scores.csv")[["psnr", "ssim"]], expected, len(encoders))


@parametrize_bit_depth
def test_fid_reads_every_format(run_cli, encoders, option):
    write_files(
        Path("photos"), encode_files(GRASS, "a/", encoders) | encode_files(BRICK, "b/", encoders)
    )
    assert run_cli(f"fid photos -d {GLCM} {option} --save .")[0] == 0
    statistics = tk.quality.SetStatistics.load("photos.npz")
    expected = tk.make_descriptor(GLCM).transform([GRASS, BRICK]).repeat(len(encoders), axis=0)
    np.testing.assert_allclose(statistics.samples, expected, 1e-5)


@parametrize_bit_depth
@pytest.mark.parametrize("source", ["photos", "photos.zip", "photos.tar.gz"])
def test_evaluate_and_load_folder_read_every_format(run_cli, encoders, option, source):
    nfd_name = unicodedata.normalize("NFD", "prés verts")
    write_files(
        Path(source),
        encode_files(GRASS, f"{nfd_name}/", encoders) | encode_files(BRICK, "wall/", encoders),
    )
    line = f"evaluate {source} -d {GLCM} {option} --allow-copies -o out --class wall --class"
    assert run_cli(line, "prés verts")[0] == 0
    assert pd.read_csv("out/results.csv")["accuracy"].min() == 1
    tiles = tk.datasets.load_folder(source, classes=["prés verts"], tile=20)
    expected = tk.LBP(mapping="plain").transform([GRASS[:20, :20], GRASS[:20, 20:40]])
    actual = tk.LBP(mapping="plain").transform(tiles.images)
    assert_rows_close(actual.reshape(-1, *expected.shape), expected, len(encoders))


@pytest.mark.parametrize("source", ["data", "data.zip"])
@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("outex-tc12", "images/{:06}"),
        ("kylberg", "rug1/rug1-a-p{:03}"),
        ("brodatz", "D{}"),
        ("brodatz-rotated", "bark.{:03}"),
        ("vistex", "Bark.{:04}"),
        ("kth-tips", "cork/{}"),
    ],
)
def test_dataset_loaders_read_every_format(tmp_path, source, name, stem):
    split_files = {
        "000/classes.txt": b"tile005 1 1",
        "000/train.txt": b"000000.ras 1",
        "000/test.txt": b"".join(b"%06d.ras 1\n" % i for i in range(1, len(ENCODERS))),
    }
    files = split_files if name == "outex-tc12" else {}
    encoders = {stem.format(i) + Path(key).suffix: ENCODERS[key] for i, key in enumerate(ENCODERS)}
    path = write_files(tmp_path / source, files | encode_files(GRASS, encoders=encoders))
    data = tk.datasets.load(name, path, tile=0)
    plain = tk.LBP(mapping="plain")
    assert_rows_close(plain.transform(data.images), plain(GRASS), len(ENCODERS))


@pytest.mark.skipif(sys.platform != "linux", reason="needs non-UTF-8 file names")
@pytest.mark.parametrize(
    ("line", "table"),
    [
        ("evaluate photos -d lbp --allow-copies -o out", "out/per-class.csv"),
        ("extract photos -d lbp -o out.csv", "out.csv"),
        ("quality photos -o out.csv", "out.csv"),
    ],
)
def test_tables_escape_non_utf8_names(run_cli, line, table):
    latin_1 = os.fsdecode("pré/".encode("latin-1"))
    write_files(Path("photos"), encode_files(GRASS, latin_1) | encode_files(BRICK, "wall/"))
    assert run_cli(line)[0] == 0
    assert r"pr\udce9" in Path(table).read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (make_pillow_encoder("JPEG")(GRASS)[:-200], "it is truncated"),
        (make_tiff_encoder(compression="jpeg")(GRASS)[:-200], "it is truncated"),
        (make_tiff_encoder()(np.stack([GRASS] * 5)), "it is a stack of 5 images"),
        (
            make_tiff_encoder(extratags=[(42113, "s", 0, "0")])(np.stack([GRASS] * 5)),
            "it is a stack",
        ),
    ],
    ids=["empty", "jpeg", "tiff", "stack", "geotiff stack"],
)
@pytest.mark.parametrize(
    "line",
    [
        "evaluate photos -d lbp",
        "evaluate photos -d lbp --tile 18",
        "extract photos -d lbp",
        "extract photos/a/grey.png -d lbp --mask photos/b/bad.tif",
        "extract photos/a/grey.png -d lbp --labels photos/b/bad.tif",
        "map photos/b/bad.tif -w 7 -o map.tif",
        "quality photos/b/bad.tif",
        "fid photos/a photos/b -d lbp",
    ],
)
def test_commands_report_invalid_file_and_cause(run_cli, line, content, cause):
    encoders = dict(list(ENCODERS.items())[:5])
    write_files(
        Path("photos"), encode_files(GRASS, "a/", encoders) | encode_files(BRICK, "b/", encoders)
    )
    Path("photos/b/bad.tif").write_bytes(content)
    status, stderr = run_cli(line)
    assert status == 1
    assert f"bad.tif: {cause}" in stderr
