"""An index of the files in a directory or an archive, for the dataset readers."""

import functools
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from texturekit._image.loader import get_item_name
from texturekit._io.directories import get_file_identity, is_hidden, is_image_name, walk_directory
from texturekit._io.volumes import find_volumes
from texturekit._runtime.text import normalize_name
from texturekit._runtime.typing import FilePath
from texturekit.datasets.archives import ArchiveMember, open_archive

type IndexedFile = str | ArchiveMember


@dataclass
class FileIndex:
    """The non-hidden entries below `path`, by relative names such as `wool/a/1.png`."""

    path: Path
    files: dict[str, IndexedFile] = field(default_factory=dict)
    directories: set[str] = field(default_factory=set)
    has_volumes: bool = False
    """Whether `files` are volumes, and may be DICOM directories."""

    @functools.cached_property
    def images(self) -> dict[str, IndexedFile]:
        """The image files in natural order: `2.png` before `10.png`."""
        names = self.files if self.has_volumes else filter(is_image_name, self.files)
        return {name: self.files[name] for name in sorted(names, key=get_natural_sort_key)}

    def list_image_stems(self) -> list[tuple[str, IndexedFile]]:
        return [(PurePosixPath(name).stem, file) for name, file in self.images.items()]

    def match_images(self, pattern: str) -> list[tuple[re.Match[str], IndexedFile]]:
        """Return the match and the file of each image whose whole stem matches `pattern`."""
        stems = self.list_image_stems()
        return [(match, file) for stem, file in stems if (match := re.fullmatch(pattern, stem))]


def build_file_index(path: FilePath) -> FileIndex:
    """List a directory or an archive."""
    index = FileIndex(Path(path).expanduser())
    if not index.path.exists():
        raise FileNotFoundError(f"{index.path} does not exist")
    if not index.path.is_dir():
        _add_archive(index)
        return index
    # Absolute paths remain valid after a change of the working directory.
    for name, entry in walk_directory(index.path.absolute()):
        # A dangling link without a suffix is reported later, as an empty class.
        is_dangling = entry.is_symlink() and "." not in entry.name and not Path(entry).exists()
        if is_dangling or entry.is_dir():
            index.directories.add(normalize_name(name))
        else:
            _add_file(index, name, entry.path)
    return index


def index_volumes(index: FileIndex) -> FileIndex:
    """Return the index of the volumes of a directory that has no images, or else `index`."""
    root = index.path.absolute()
    if index.images or not root.is_dir() or not (paths := find_volumes(root)):
        return index
    files = {normalize_name(path.relative_to(root).as_posix()): str(path) for path in paths}
    return FileIndex(index.path, {**files}, index.directories - files.keys(), has_volumes=True)


def get_source_identity(source: object) -> Hashable:
    """Return a value that is equal for all names of one file or archive member, or else None."""
    if isinstance(source, str | os.PathLike):
        return get_file_identity(source)
    if type(source) is ArchiveMember:  # Empty members can share an offset.
        return (source.cache_path, source.offset) if source.size else source.name
    return None


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key under which runs of digits compare as numbers."""
    parts = re.split(r"(\d+)", name)
    return [*(int(part) if i % 2 else part for i, part in enumerate(parts)), -1, name]


def _add_file(index: FileIndex, name: str, file: IndexedFile) -> None:
    if (other := index.files.setdefault(normalize_name(name), file)) is not file:
        raise ValueError(f"{get_item_name(other)} exists in two Unicode normal forms: remove one")


def _add_archive(index: FileIndex) -> None:
    for name, member in open_archive(index.path).items():
        if any(map(is_hidden, name.split("/"))):
            continue
        if not name.endswith("/"):
            _add_file(index, name, member)
        name = normalize_name(name)
        # An archive need not list its directories.
        while (name := name.rpartition("/")[0]) and name not in index.directories:
            index.directories.add(name)
