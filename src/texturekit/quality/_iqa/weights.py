"""Redirecting pyiqa to a directory of weights, for which it has no parameter."""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO
from unittest import mock

import pyiqa
from pyiqa.utils import download_util

from texturekit._runtime.typing import FilePath

# While a network is built, two names in pyiqa's downloader and the standard output are replaced.
# The proxies delegate to the originals in other threads, and in any module that retains them.
_is_loading = ContextVar("is_loading", default=False)
_loading_lock = threading.Lock()


class _MissingWeightsError(FileNotFoundError):
    """A weights file is not on disk and cannot be downloaded."""


def make_version_error(difference: str) -> ImportError:
    """Return the error for a pyiqa whose internals are not those that the wrappers rely on."""
    return ImportError(
        f"texturekit does not work with pyiqa {pyiqa.__version__}, where {difference}: "
        "run pip install pyiqa==0.1.16"
    )


def resolve_weights_directory(weights: FilePath | None) -> Path | None:
    """Return the directory that `weights` or else TEXTUREKIT_WEIGHTS names."""
    if not (path := weights or os.environ.get("TEXTUREKIT_WEIGHTS")):
        return None
    if not (directory := Path(path).expanduser()).is_dir():
        raise NotADirectoryError(f"the weights directory {path} does not exist or is a file")
    return directory.resolve()


def load_network(name: str, directory: Path | None, build: Callable[[], Any]) -> Any:
    """Build a pyiqa network silently, with weights from `directory` or else downloaded once."""
    if not {"DEFAULT_CACHE_DIR", "download_url_to_file"} <= vars(download_util).keys():
        raise make_version_error("the weights downloader has changed")
    try:
        with _loading_lock, _override_downloader(directory, name), warnings.catch_warnings():
            # These warnings concern how pyiqa calls its own dependencies.
            warnings.filterwarnings("ignore", module=r"(pyiqa|timm|torch|torchvision)\b")
            with contextlib.redirect_stdout(_FilteredStream(sys.stdout)):
                return build()
    except _MissingWeightsError, ImportError:
        raise
    except Exception as error:  # A corrupt file can raise any exception.
        cache_directory = directory or download_util.DEFAULT_CACHE_DIR
        raise OSError(
            f"cannot load {name} with the weights in {cache_directory}: {error}"
        ) from error


class _CacheDirectory:
    """A path that is `override` in the loading thread, and pyiqa's `default` in the others."""

    def __init__(self, override: Path | None, default: FilePath) -> None:
        self._override, self._default = override or default, default

    def __fspath__(self) -> str:
        return os.fspath(self._override if _is_loading.get() else self._default)

    __str__ = __fspath__


class _FilteredStream:
    """A stream that drops what the loading thread writes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if _is_loading.get() else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _override_downloader(directory: Path | None, name: str) -> Iterator[None]:
    download = download_util.download_url_to_file

    def download_weights(url: str, path: str, *args: Any, **options: Any) -> None:
        message = f"{name} needs the file {Path(path).name}"
        if directory and _is_loading.get():
            raise _MissingWeightsError(
                f"{message}, which is not in {directory}: copy it there from {url}"
            )
        try:
            download(url, path, *args, **options)
        except OSError as error:
            if not _is_loading.get():
                raise
            raise _MissingWeightsError(
                f"{message}, which could not be downloaded from {url} ({error}): save it in a "
                "directory, and pass that as weights=, --weights or TEXTUREKIT_WEIGHTS"
            ) from error

    cache_directory = _CacheDirectory(directory, download_util.DEFAULT_CACHE_DIR)
    proxies: dict[str, Any] = {
        "DEFAULT_CACHE_DIR": cache_directory,
        "download_url_to_file": download_weights,
    }
    with mock.patch.multiple(download_util, **proxies), _is_loading.set(True):
        yield
