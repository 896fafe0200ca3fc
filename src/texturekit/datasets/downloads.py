"""Downloads, which enter the cache only once they are complete and validated."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.progress import Display, ProgressOption, open_progress_display
from texturekit.datasets.cache import cache_folder, create_cache_directory

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16
_RETRY_DELAYS_SECONDS = (1, 2, 4)
_TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)

# Raises if a downloaded file has unexpected content. Without an MD5, it is the only check.
type _Validator = Callable[[Path, RemoteFile], object]


class _TransientError(OSError):
    """A failure that another attempt may not have."""


class RemoteFile(NamedTuple):
    """A file to download, with its MD5 if known, and its class if it contains only one."""

    url: str
    md5: str | None = None
    label: str | None = None

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


def download_files(
    name: str, remotes: Sequence[RemoteFile], validate: _Validator, progress: ProgressOption
) -> Path:
    """Download the files that are not cached, and return their directory."""
    directory = cache_folder() / "downloads" / name
    if all((directory / remote.file_name).exists() for remote in remotes):
        return directory
    directory = create_cache_directory(f"downloads/{name}")
    with open_progress_display(progress) as display:
        for number, remote in enumerate(remotes, 1):
            if not (path := directory / remote.file_name).exists():
                title = f"{remote.file_name}, file {number} of {len(remotes)}, kB"
                with write_atomically(path, overwrite=True) as temporary_path:
                    _download_with_retries(remote, temporary_path, validate, display, title)
    return directory


def _download_with_retries(
    remote: RemoteFile, path: Path, validate: _Validator, display: Display, title: str
) -> None:
    for attempt, delay in enumerate((0, *_RETRY_DELAYS_SECONDS), 1):
        time.sleep(delay)
        try:
            _fetch_url(remote.url, path, display, title)
            _validate_download(remote, path, validate)
        except _TransientError as error:
            if attempt > len(_RETRY_DELAYS_SECONDS):
                raise OSError(f"{error} ({attempt} attempts)") from error
        else:
            return


def _fetch_url(url: str, path: Path, display: Display, title: str) -> None:
    import pooch

    outer_error = sys.exception()
    with ExitStack() as stack:
        # pooch leaves the connection of a failed download open.
        hooks = {"response": lambda response, **_: stack.enter_context(response)}
        bar = _TqdmAdapter(display, title, stack) if display else False
        downloader = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS, hooks=hooks)
        try:
            downloader(url, path, None)
        except OSError as error:
            raise _convert_error(url, error, outer_error) from error


def _convert_error(url: str, error: OSError, outer_error: BaseException | None) -> OSError:
    """Replace the deeply nested message of requests by the error's type and its root cause."""
    import ssl

    from requests import exceptions

    root: BaseException = error
    while (inner := root.__cause__ or root.__context__) and inner is not outer_error:
        root = inner
    cause = f"{type(error).__name__}: {root}"
    is_transient = isinstance(error, exceptions.ConnectionError | exceptions.Timeout)
    if isinstance(error, exceptions.HTTPError) and (response := error.response) is not None:
        cause = f"the server returned HTTP {response.status_code} {response.reason}"
        is_transient = response.status_code in _TRANSIENT_STATUS_CODES
    elif isinstance(error, exceptions.ChunkedEncodingError):
        cause, is_transient = f"the transfer was interrupted: {root}", True
    is_transient &= not isinstance(root, ssl.SSLCertVerificationError)
    return (_TransientError if is_transient else OSError)(f"cannot download {url}: {cause}")


def _validate_download(remote: RemoteFile, path: Path, validate: _Validator) -> None:
    import pooch

    try:
        if remote.md5 not in (None, md5 := pooch.file_hash(path, "md5")):
            raise OSError(f"its MD5 is {md5}, not {remote.md5}")
        validate(path, remote)
    except (OSError, ValueError) as error:
        cause = str(error).replace(str(path), remote.file_name)
        # A corrupt file may be the result of the transfer. An intact but different one is not.
        error_type = _TransientError if isinstance(error, OSError) else OSError
        raise error_type(f"{remote.url} returned an unexpected file: {cause}") from error


class _TqdmAdapter:
    """A Rich progress bar with the part of tqdm's interface that pooch uses."""

    def __init__(self, display: Any, title: str, stack: ExitStack) -> None:
        self.total = self._received = 0
        self._display, self._task = display, display.add_task(title, total=None)
        stack.callback(display.remove_task, self._task)

    def update(self, byte_count: int) -> None:
        self._received += byte_count
        completed, total = self._received // 1000, self.total // 1000 or None
        self._display.update(self._task, completed=completed, total=total)

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        """`stack` removes the bar, since pooch does not call this after a failure."""
