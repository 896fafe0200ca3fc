"""Small directories and archives in the layouts of the benchmarks."""

import io
import tarfile
import zipfile
import zlib
from pathlib import PurePosixPath

import numpy as np
from PIL import Image


def make_pixels(name, shape=(12, 12)):
    """Return noise that depends only on the file's stem."""
    random = np.random.default_rng(zlib.crc32(PurePosixPath(name).stem.encode()))
    return random.integers(0, 256, shape, np.uint8)


def encode_image(name, shape=(12, 12)):
    file = io.BytesIO()
    kind = Image.registered_extensions()[PurePosixPath(name).suffix.lower()]
    Image.fromarray(make_pixels(name, shape)).save(file, kind)
    return file.getvalue()


def make_image_files(names, shape=(12, 12)):
    return {name: encode_image(name, shape) for name in names}


def make_outex_files(root="Outex_TC_00012/", suffix=".bmp", shape=(12, 12)):
    """Return two classes, two training images and two problems with two test images each."""
    files = make_image_files([f"{root}images/{i:06}{suffix}" for i in range(6)], shape)
    for problem, first in ("000", 2), ("001", 4):
        files[f"{root}{problem}/classes.txt"] = b"2\ncanvas001 0 1\ntile005 1 1\n"
        files[f"{root}{problem}/train.txt"] = b"2\n000000.ras 0\n000001.ras 1\n"
        files[f"{root}{problem}/test.txt"] = b"2\n%06d.ras 0\n%06d.ras 1\n" % (first, first + 1)
    return files


def make_kylberg_files(label, angles=("",)):
    names = (
        f"{label}-{photograph}-p00{i}{angle}"
        for photograph in "abcd"
        for i in "12"
        for angle in angles
    )
    return make_image_files(f"{label}-without-rotations/{name}.png" for name in names)


def build_archive(files, kind="tar.gz"):
    """Return the bytes of an archive. A name that ends in a slash is a directory."""
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w:" + kind[4:]) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write_files(path, files):
    """Write the files as a directory, or as an archive if `path` has a suffix."""
    if path.suffix:
        path.write_bytes(build_archive(files, path.name.partition(".")[2]))
        return path
    path.mkdir(exist_ok=True)
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (path / name).mkdir(exist_ok=True)
        else:
            (path / name).write_bytes(content)
    return path
