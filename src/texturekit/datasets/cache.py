"""The cache directory for downloads and unpacked archives."""

import atexit
import functools
import os
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import platformdirs

from texturekit._runtime.outputs import create_temporary_directory


def cache_folder() -> Path:
    """Return the directory in `TEXTUREKIT_CACHE`, or else `texturekit` in the user's cache.

    It is safe to delete: its content can be downloaded or unpacked again.
    """
    directory = os.environ.get("TEXTUREKIT_CACHE") or platformdirs.user_cache_dir("texturekit")
    return Path(directory).expanduser().absolute()


def create_cache_directory(name: str) -> Path:
    """Return a subdirectory of the cache, or a temporary one if the cache is read-only."""
    directory = cache_folder() / name
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        directory = _get_fallback_cache() / name
        directory.mkdir(parents=True, exist_ok=True)
    return directory


@functools.cache
def _get_fallback_cache() -> Path:
    directory, stack = Path(tempfile.gettempdir(), f"texturekit-{uuid.uuid4().hex}"), ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(create_temporary_directory(directory, mode=0o700))
