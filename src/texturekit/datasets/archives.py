"""Tar and zip archives, unpacked into one cache file from which members are read by offset.

One file is written much faster than thousands of small ones, and atomically. No member name becomes
a path, so none can write outside the cache. The file contains the unpacked bytes, a JSON index of
the members, and the index's offset in 8 bytes.
"""

import bz2
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, override

from texturekit._image.loader import DerivedImage, LoadedImage, load_image
from texturekit._io.decoded import DecodedImage
from texturekit._io.images import decode_image, wrap_read_errors
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.outputs import write_atomically
from texturekit.datasets.archive_links import Extent, expand_links, normalize_member_name
from texturekit.datasets.cache import create_cache_directory

MAX_UNPACKED_BYTES = 64 * 2**30
MAX_MEMBER_COUNT = 1_000_000
MAX_COMPRESSION_RATIO = 100
RATIO_CHECK_MIN_BYTES = 256 * 2**20
SIDECAR_SUFFIXES = (".aux.xml", ".msk")

_CHUNK_BYTES = 2**20
_MAX_LINK_BYTES = 4096
# FAT has the coarsest timestamps. A second write within this interval may not change them.
_TIMESTAMP_RESOLUTION_SECONDS = 2
_ZIP_UTF8_FLAG = 0x800
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # pzstd starts with a skippable frame.
}
_CORRUPTION_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)

# Each member's offset and size. A directory's name ends in a slash.
type _MemberIndex = dict[str, Extent]


@dataclass(slots=True)
class ArchiveMember(DerivedImage):
    """A file in an archive."""

    name: str
    cache_path: str
    offset: int
    size: int
    sidecars: tuple[ArchiveMember, ...] = ()
    """The members that hold its no-data value or its validity mask."""

    def read_bytes(self) -> bytes:
        try:
            with open(self.cache_path, "rb") as file:  # noqa: PTH123  (Path is slower)
                file.seek(self.offset)
                return file.read(self.size)
        except OSError as error:
            cause = "its cache file is missing; load the dataset again"
            raise ImageReadError(f"cannot read {self.name}: {cause}") from error

    @contextlib.contextmanager
    def open_image(self) -> Iterator[IO[bytes]]:
        """The equivalent of `open_image_file` for a member."""
        file = io.BytesIO(self.read_bytes())
        with wrap_read_errors(self.name):
            yield file

    def decode_image(self, as_stored: bool = False) -> DecodedImage:
        """The equivalent of `read_image_file` for a member."""
        with self.open_image() as file:
            if not self.sidecars:
                return decode_image(file, None, as_stored)
            with tempfile.TemporaryDirectory() as directory:  # GDAL finds sidecars by path.
                for member in self, *self.sidecars:
                    suffix, content = member.name.removeprefix(self.name), member.read_bytes()
                    # GDAL would also open a VRT, which can refer to files outside the archive.
                    if suffix == ".msk" and not content.startswith((b"II", b"MM")):
                        raise ImageReadError(f"cannot read {member.name}: it is not a TIFF file")
                    Path(directory, f"image{suffix}").write_bytes(content)
                return decode_image(file, Path(directory, "image"), as_stored)

    @override
    def load(self) -> LoadedImage:
        decoded: Any = self.decode_image()
        return load_image(decoded)


def open_archive(path: Path) -> dict[str, ArchiveMember]:
    """Return an archive's files and directories by name, unpacking it if it is not cached."""
    with path.open("rb") as archive:
        try:
            cache_path = create_cache_directory("unpacked") / _get_content_digest(archive)
            if (index := _read_index(cache_path)) is None:
                with write_atomically(cache_path, overwrite=True) as temporary_path:
                    index = _write_cache_file(archive, temporary_path)
        except _CORRUPTION_ERRORS as error:
            raise OSError(f"cannot unpack {path}: it is truncated or corrupt ({error})") from error
        # zipfile raises RuntimeError for encryption or an unknown compression method.
        except (OSError, ValueError, RuntimeError) as error:
            raise OSError(f"cannot unpack {path}: {error}") from error
    prefix, location = f"{path}/", str(cache_path)
    members = {name: ArchiveMember(prefix + name, location, *index[name]) for name in index}
    for name in filter(lambda name: name.endswith(SIDECAR_SUFFIXES), index):
        if image := members.get(name.removesuffix(".msk").removesuffix(".aux.xml")):
            image.sidecars += (members[name],)
    return members


def _get_content_digest(archive: IO[bytes]) -> str:
    """Hash the content, unless the file's ctime shows that a recorded digest is still valid."""
    status = os.fstat(archive.fileno())
    key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    record_path = create_cache_directory("digests") / "-".join(map(str, key))
    with contextlib.suppress(OSError, ValueError):
        if len(recorded := record_path.read_bytes()) == 16:
            return recorded.hex()
    _check_limits(status.st_size, status.st_size, 0)
    # On Windows, ctime is the time of creation.
    is_recordable = (
        os.name != "nt" and time.time() - status.st_ctime > _TIMESTAMP_RESOLUTION_SECONDS
    )
    digest = hashlib.file_digest(archive, "sha256").digest()[:16]  # type: ignore[call-overload]
    archive.seek(0)
    if is_recordable:
        with contextlib.suppress(OSError):
            record_path.write_bytes(digest)
    return digest.hex()


def _write_cache_file(archive: IO[bytes], path: Path) -> _MemberIndex:
    with path.open("w+b") as output:
        index = _unpack_archive(archive, output)
        index_offset = output.seek(0, os.SEEK_END)
        output.write(json.dumps(index).encode() + index_offset.to_bytes(8))
    return index


def _read_index(cache_path: Path) -> _MemberIndex | None:
    with contextlib.suppress(OSError, ValueError), cache_path.open("rb") as file:
        end = file.seek(-8, os.SEEK_END)
        start = int.from_bytes(file.read(8))
        if 0 < end - start < 1000 * MAX_MEMBER_COUNT:
            file.seek(start)
            return json.loads(file.read(end - start))
    return None


def _unpack_archive(archive: IO[bytes], output: IO[bytes]) -> _MemberIndex:
    header = archive.read(tarfile.BLOCKSIZE)
    packed_bytes = archive.seek(0, os.SEEK_END)
    _check_limits(packed_bytes, packed_bytes, 0)
    archive.seek(0)
    if header[257:262] == b"ustar":
        return _unpack_tar(archive, archive, output)
    if header.startswith(b"PK"):
        return _unpack_zip(archive, packed_bytes, output)
    for magic, decompressor in _DECOMPRESSORS.items():
        if header.startswith(magic):
            with decompressor(archive) as stream:
                return _unpack_tar(archive, stream, output)
    raise ValueError("it is not a tar or zip archive" if header else "the file is empty")


def _unpack_zip(archive: IO[bytes], packed_bytes: int, output: IO[bytes]) -> _MemberIndex:
    index, links = {}, {}
    with zipfile.ZipFile(archive) as zip_file:
        entries = zip_file.infolist()
        # zipfile reads no more of a member than its declared size.
        _check_limits(sum(entry.file_size for entry in entries), packed_bytes, len(entries))
        for entry in entries:
            name = entry.filename
            if not entry.flag_bits & _ZIP_UTF8_FLAG:  # macOS writes UTF-8 names without the flag.
                with contextlib.suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            name = normalize_member_name(name) + "/" * name.endswith(("/", "\\"))
            if stat.S_ISLNK(entry.external_attr >> 16) and entry.file_size <= _MAX_LINK_BYTES:
                target = zip_file.read(entry).decode(errors="surrogateescape")
                links[name] = posixpath.join(posixpath.dirname(name), target)
                continue
            start = output.tell()
            with zip_file.open(entry) as member:
                shutil.copyfileobj(member, output, _CHUNK_BYTES)
            index[name] = start, output.tell() - start
    return _add_links(index, links)


def _unpack_tar(archive: IO[bytes], stream: IO[bytes], output: IO[bytes]) -> _MemberIndex:
    while chunk := stream.read(_CHUNK_BYTES):
        output.write(chunk)
        _check_limits(output.tell(), archive.tell(), 0)
    output.seek(0)
    index: _MemberIndex = {}
    links: dict[str, str] = {}
    with tarfile.open(fileobj=output, mode="r:") as tar:
        for count, entry in enumerate(tar, 1):
            _check_limits(0, 0, count)
            name = normalize_member_name(entry.name)
            if entry.issparse():
                raise ValueError(f"{name} is a sparse file; pass the unpacked directory")
            links.pop(name, None)  # A later member replaces an earlier one.
            if entry.isfile() or entry.isdir():
                index[name + "/" * entry.isdir()] = entry.offset_data, entry.size
            elif entry.islnk() and (extent := index.get(normalize_member_name(entry.linkname))):
                index[name] = extent
            elif entry.islnk() or entry.issym():
                start = posixpath.dirname(name) if entry.issym() else ""
                links[name] = posixpath.join(start, entry.linkname)
                index.pop(name, None)
        # tarfile treats a missing or corrupt header as the end of the archive.
        output.seek(tar.offset)
        if output.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the end-of-archive marker is missing")
    return _add_links(index, links)


def _add_links(index: _MemberIndex, links: dict[str, str]) -> _MemberIndex:
    expanded = dict(index)
    for count, (name, extent) in enumerate(expand_links(index, links), len(index) + 1):
        _check_limits(0, 0, count)
        expanded[name] = extent
    return expanded


def _check_limits(unpacked_bytes: int, packed_bytes: int, member_count: int) -> None:
    if member_count > MAX_MEMBER_COUNT:
        violation = f"contains more than {MAX_MEMBER_COUNT:,} files"
    elif unpacked_bytes > MAX_UNPACKED_BYTES:
        violation = f"unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB"
    elif unpacked_bytes > max(RATIO_CHECK_MIN_BYTES, MAX_COMPRESSION_RATIO * packed_bytes):
        violation = f"unpacks to more than {MAX_COMPRESSION_RATIO} times its size"
    else:
        return
    raise ValueError(f"it {violation}; if you trust it, unpack it yourself and pass the directory")
