"""Header fields of JPEG, JPEG 2000 and WebP data that Pillow does not expose."""

import struct
from typing import NamedTuple

_JPEG_MAGIC = b"\xff\xd8"
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_LOSSLESS_MARKER, _JPEG_EXIF_MARKER = 0xC3, 0xE1
# The SOC and SIZ markers, which start a JPEG 2000 codestream, and the COD marker (ISO 15444-1, A).
_J2K_START, _J2K_CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"
_J2K_DEPTH_OFFSET, _J2K_WAVELET_OFFSET = 42, 13


class JpegHeader(NamedTuple):
    """The frame header of a JPEG, and the EXIF data before it."""

    is_lossless: bool
    bit_depth: int
    height: int
    width: int
    channel_count: int
    exif: bytes


def read_jpeg_header(content: bytes) -> JpegHeader | None:
    """Return the header, or None if `content` is not a JPEG."""
    offset, exif = len(_JPEG_MAGIC), b""
    while content.startswith(_JPEG_MAGIC) and offset + 10 <= len(content):
        marker, length = struct.unpack_from(">xBH", content, offset)
        if marker in _JPEG_FRAME_MARKERS:
            fields = struct.unpack_from(">BHHB", content, offset + 4)
            return JpegHeader(marker == _JPEG_LOSSLESS_MARKER, *fields, exif)  # type: ignore[call-arg]
        if marker == _JPEG_EXIF_MARKER and content.startswith(b"Exif", offset + 4):
            exif = content[offset + 4 : offset + 2 + length]
        offset += 2 + length
    return None


def get_jpeg_2000_depth(content: bytes) -> int:
    """Return the bits per sample of the first component."""
    return (content[content.index(_J2K_START) + _J2K_DEPTH_OFFSET] & 0x7F) + 1


def is_lossy_codestream(content: bytes) -> bool:
    """Whether JPEG, WebP or JPEG 2000 data uses a lossy transform. Other data counts as lossy."""
    if header := read_jpeg_header(content):
        return not header.is_lossless
    if content.startswith(b"RIFF"):
        offset = 12
        while offset < len(content) and not content.startswith(b"VP8L", offset):
            offset += 8 + (int.from_bytes(content[offset + 4 : offset + 8], "little") + 1) // 2 * 2
        return offset >= len(content)
    if (offset := content.find(_J2K_START)) < 0:
        return True
    offset += 2
    while offset < len(content) and not content.startswith(_J2K_CODING_STYLE, offset):
        offset += 2 + int.from_bytes(content[offset + 2 : offset + 4])
    return content[offset + _J2K_WAVELET_OFFSET] == 0
