"""File names as text."""

import unicodedata


def escape_surrogates(name: object) -> str:
    """Return `name` as encodable text: a file name may contain bytes that are not UTF-8."""
    return str(name).encode(errors="backslashreplace").decode()


def normalize_name(name: str) -> str:
    """Return `name` in NFC, for comparison. macOS stores é as two code points, others as one."""
    return unicodedata.normalize("NFC", escape_surrogates(name))
