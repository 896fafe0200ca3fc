import gzip
import io
import os
import pickle
import shutil
import stat
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import texturekit as tk
from tests.dataset_files import build_archive, make_image_files, make_pixels, write_files
from texturekit.datasets import archives, load_folder

FILES = make_image_files(["a/1.png", "a/2.png", "b/3.png"])
KINDS = ["tar", "tar.gz", "tar.bz2", "tar.xz", "zip", "tar.zst"]


def list_files(directory):
    return [p for p in directory.rglob("*") if p.is_file() and p.parent.name != "digests"]


def write_links(path, links, files=FILES, kind=tarfile.SYMTYPE):
    write_files(path, files)
    is_zip = path.suffix == ".zip"
    with zipfile.ZipFile(path, "a") if is_zip else tarfile.open(path, "a") as archive:
        for name, target in links.items():
            if is_zip:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = stat.S_IFLNK << 16
                archive.writestr(entry, target)
            else:
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = kind, target
                archive.addfile(entry)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_archive_is_unpacked_once(tmp_path, monkeypatch, kind):
    path = write_files(tmp_path / f"data.{kind}", FILES)
    load_folder(path)
    monkeypatch.delattr(archives, "_unpack_archive")
    data = pickle.loads(pickle.dumps(load_folder(path)))
    assert data.names[2] == f"{path}/b/3.png"
    np.testing.assert_array_equal(data.read(2), make_pixels("3"))


def test_multi_member_gzip_is_read_completely(tmp_path):
    tar = build_archive(FILES, "tar")
    (tmp_path / "data.tgz").write_bytes(gzip.compress(tar[:1024]) + gzip.compress(tar[1024:]))
    assert len(load_folder(tmp_path / "data.tgz")) == 3


def test_modified_archive_is_unpacked_again(tmp_path):
    old = load_folder(write_files(tmp_path / "data.tar", FILES))
    new = load_folder(write_files(tmp_path / "data.tar", make_image_files(["c/5.png", "d/6.png"])))
    np.testing.assert_array_equal([old.read(0), new.read(0)], [make_pixels("1"), make_pixels("5")])


@pytest.mark.parametrize("length", [0, 700, -3])
def test_corrupt_cache_file_is_rebuilt(tmp_path, cache, length):
    path = write_files(tmp_path / "data.tar.gz", FILES)
    load_folder(path)
    (unpacked,) = list_files(cache)
    unpacked.write_bytes(unpacked.read_bytes()[:length])
    np.testing.assert_array_equal(load_folder(path).read(2), make_pixels("3"))


def test_read_reports_deleted_cache(tmp_path, cache):
    data = load_folder(write_files(tmp_path / "data.zip", FILES))
    shutil.rmtree(cache)
    with pytest.raises(tk.ImageReadError, match="load the dataset again"):
        data.read(0)


def test_unwritable_cache_falls_back_to_temporary_directory(tmp_path, cache):
    cache.write_text("not a directory")
    assert load_folder(write_files(tmp_path / "data.zip", FILES)).read(0).shape == (12, 12)


def test_concurrent_unpacking_writes_one_cache_file(tmp_path, cache):
    path = write_files(tmp_path / "data.tar.gz", FILES | {"padding": bytes(2**23)})
    with ThreadPoolExecutor(6) as pool:
        images = list(pool.map(lambda _: load_folder(path).read(2), range(6)))
    np.testing.assert_array_equal(images, [make_pixels("3")] * 6)
    assert len(list_files(cache)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.995])
def test_truncated_archive_is_rejected(tmp_path, cache, kind, fraction):
    content = build_archive(FILES, kind)
    length = len(content.rstrip(b"\0"))
    (tmp_path / "data").write_bytes(content[: int(length * fraction)])
    with pytest.raises(OSError, match=r"cannot unpack .*data: it is truncated or corrupt"):
        load_folder(tmp_path / "data")
    assert not list_files(cache)


def test_tar_truncated_between_members_is_rejected(tmp_path):
    (tmp_path / "data.tar").write_bytes(build_archive(FILES, "tar")[:2048])
    with pytest.raises(OSError, match="truncated"):
        load_folder(tmp_path / "data.tar")


@pytest.mark.parametrize("kind", KINDS[1:-1])  # Plain tar, and by default zstd, have no checksum.
def test_corrupt_byte_is_detected(tmp_path, kind):
    content = bytearray(build_archive(FILES, kind))
    content[150] ^= 1
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(OSError, match="cannot unpack"):
        load_folder(tmp_path / "data")


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"<html>", "not a tar or zip")])
def test_non_archive_is_rejected(tmp_path, content, cause):
    (tmp_path / "data.zip").write_bytes(content)
    with pytest.raises(OSError, match=cause):
        load_folder(tmp_path / "data.zip")


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "{tmp}/out.png"])
def test_path_traversal_is_rejected(tmp_path, kind, name):
    path = write_files(tmp_path / f"data.{kind}", FILES | {name.format(tmp=tmp_path): b"x"})
    with pytest.raises(OSError, match="points outside"):
        load_folder(path)
    assert list_files(tmp_path) == [path]


@pytest.mark.parametrize("suffix", ["tar", "zip"])
@pytest.mark.parametrize(
    "links",
    [
        {"c": ".store/x"},
        {"c": ".alias/x/", ".alias": "./.store"},
        {"c/4.png": "../.store/x/4.png"},
        {"c/4.png": "../.alias/../x/4.png", ".alias": ".store/x"},
        {"c": ".other", ".other/4.png": "../.store/x/4.png"},
        {"c": ".store/x", ".store/x/up": "..", "a/root": "..", "a/loop.txt": "loop.txt"},
    ],
)
def test_symbolic_links_resolve_inside_archive(tmp_path, suffix, links):
    files = FILES | make_image_files([".store/x/4.png"])
    data = load_folder(write_links(tmp_path / f"data.{suffix}", links, files))
    assert data.labels.tolist() == list("aabc")
    np.testing.assert_array_equal(data.read(3), make_pixels("4"))


@pytest.mark.parametrize(
    ("kind", "target"), [(tarfile.SYMTYPE, "../a/1.png"), (tarfile.LNKTYPE, "a/1.png")]
)
def test_linked_member_counts_once(tmp_path, kind, target):
    with pytest.warns(tk.TextureWarning, match="repeated"):
        assert (
            len(load_folder(write_links(tmp_path / "a.tar", {"a/4.png": target}, kind=kind))) == 3
        )
    with pytest.raises(ValueError, match="one file with two labels"):
        load_folder(write_links(tmp_path / "b.tar", {"b/4.png": target}, kind=kind))


@pytest.mark.parametrize("suffix", ["tar", "zip"])
@pytest.mark.parametrize("links", [{"c": "../x"}, {"c": "{tmp}/x"}, {"c": "a/up/..", "a/up": ".."}])
def test_link_that_leaves_archive_is_rejected(tmp_path, suffix, links):
    links = {name: target.format(tmp=tmp_path) for name, target in links.items()}
    with pytest.raises(OSError, match="points outside"):
        load_folder(write_links(tmp_path / f"data.{suffix}", links))


def test_dangling_class_link_is_reported(tmp_path):
    (write_files(tmp_path / "data", FILES) / "c").symlink_to("missing")
    for path in tmp_path / "data", write_links(tmp_path / "data.tar", {"c": "missing"}):
        with pytest.raises(ValueError, match="no images in the class 'c'"):
            load_folder(path)


def test_expanded_links_count_toward_member_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 1000)
    links = {f"d{level}/{name}": f"../d{level + 1}" for level in range(30) for name in "xy"}
    with pytest.raises(OSError, match="more than 1,000 files"):
        load_folder(write_links(tmp_path / "data.tar", links))


def test_change_with_same_size_and_mtime_is_detected(tmp_path):
    for content in "12":
        files = {"head": bytes(2**21), "a/1.png": FILES[f"a/{content}.png"], "tail": bytes(2**21)}
        os.utime(write_files(tmp_path / "data.tar", files), (0, 0))
        image = load_folder(tmp_path / "data.tar").read(0)
        np.testing.assert_array_equal(image, make_pixels(content))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no time of last status change")
def test_unchanged_archive_is_hashed_once(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_TIMESTAMP_RESOLUTION_SECONDS", -1)
    load_folder(write_files(tmp_path / "data.tar", FILES))
    monkeypatch.delattr(archives, "hashlib")
    assert len(load_folder(tmp_path / "data.tar")) == 3


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("RATIO_CHECK_MIN_BYTES", 2**20, "more than 100 times its size"),
        ("MAX_UNPACKED_BYTES", 2**20, "GiB"),
        ("MAX_MEMBER_COUNT", 3, "more than 3 files"),
    ],
)
def test_exceeded_limit_is_rejected(tmp_path, cache, monkeypatch, kind, limit, value, message):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(OSError, match=f"{message}.*unpack it yourself"):
        load_folder(write_files(tmp_path / f"data.{kind}", FILES | {"zeros": bytes(2**22)}))
    assert not list_files(cache)


def test_oversized_archive_is_rejected_before_reading(monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 2**20)
    output = io.BytesIO()
    with pytest.raises(ValueError, match="GiB"):
        archives._unpack_archive(io.BytesIO(build_archive({"zeros": bytes(2**21)}, "tar")), output)
    assert not output.tell()


def test_decompression_bomb_is_rejected_early():
    bomb, output = io.BytesIO(gzip.compress(bytes(2**24)) * 4096), io.BytesIO()
    with pytest.raises(ValueError, match="times its size"):
        archives._unpack_archive(bomb, output)
    assert output.tell() < 2 * archives.RATIO_CHECK_MIN_BYTES
