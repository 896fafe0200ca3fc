"""Users' names as the text of a plot, a page or a table."""

import re

from texturekit._runtime.text import escape_surrogates

# XML forbids most of these, and no font draws them. A line feed starts a new line.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def escape_unprintable(name: object) -> str:
    """Return `name` with backslash escapes for control characters and bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], escape_surrogates(name))


def truncate_name(name: object, max_length: int) -> str:
    """Return the printable name, with its middle elided if it exceeds `max_length` characters."""
    text, prefix_length = escape_unprintable(name), max_length // 2
    if len(text) <= max_length:
        return text
    return f"{text[:prefix_length]}…{text[prefix_length + 1 - max_length :]}"
