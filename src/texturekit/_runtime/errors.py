"""The package's own errors and warnings."""

import inspect
import warnings


class ImageReadError(OSError):
    """A file is not an image that can be read. The message names it and the cause."""


class UnknownRangeError(ValueError):
    """A value range is required, and neither `value_range` nor `fit` has set it."""


class TextureWarning(UserWarning):
    """A result was computed, but part of the input was clipped, empty or skipped."""


def emit_warning(message: str) -> None:
    """Issue a `TextureWarning` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("texturekit.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TextureWarning, stacklevel=level)


def format_name_list(names: list[str], max_count: int = 5) -> str:
    """Join the first `max_count` names for a message, and count the rest."""
    rest = len(names) - max_count
    return ", ".join(names[:max_count]) + (f" and {rest} more" if rest > 0 else "")
