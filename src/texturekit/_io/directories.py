"""Finding image files in directories."""

import contextlib
import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from texturekit._runtime.typing import FilePath

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".ras", ".sun"}
    | {".avif", ".j2k", ".jfif", ".jp2", ".jpe", ".svs", ".tif", ".tiff", ".webp"}
    # These cannot be decoded, but must be reported and not silently ignored.
    | {".heic", ".heif", ".jxl"}
)


def is_hidden(name: str) -> bool:
    """Whether a file or directory is hidden, or is metadata of an operating system."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle")


def is_image_name(name: str) -> bool:
    """Whether a name has an image suffix."""
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def get_file_identity(path: FilePath) -> Hashable:
    """Return a value that is equal for all paths of one file, and all links to it."""
    with contextlib.suppress(OSError, ValueError):
        if (status := os.stat(path)).st_ino:  # noqa: PTH116  (a Path is slow)
            return status.st_dev, status.st_ino
    return os.path.abspath(path)  # noqa: PTH100  (removes "..")


def walk_directory(
    directory: FilePath, prefix: str = "", ancestors: tuple[str, ...] = ()
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the visible entries below `directory`, with relative names such as `wool/1.png`."""
    ancestors = (*ancestors, os.path.realpath(directory))
    with os.scandir(directory) as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name, entry
        elif os.path.realpath(entry) not in ancestors:  # A link to an ancestor is a cycle.
            yield prefix + entry.name, entry
            yield from walk_directory(entry, f"{prefix}{entry.name}/", ancestors)


def find_images(directory: FilePath) -> list[Path]:
    """Return the visible image files below `directory`, sorted."""
    entries = walk_directory(directory)
    names = [name for name, entry in entries if is_image_name(name) and not entry.is_dir()]
    return [Path(directory, name) for name in sorted(names, key=lambda name: name.split("/"))]


def list_image_paths(inputs: Iterable[Path]) -> list[str]:
    """Return the files in `inputs` and the images in its directories, each file once."""
    paths: dict[Hashable, str] = {}
    for path in inputs:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        if not (matches := find_images(path) if path.is_dir() else [path]):
            raise FileNotFoundError(f"there are no images in {path}")
        for match in matches:
            paths.setdefault(get_file_identity(match), str(match))
    return list(paths.values())
