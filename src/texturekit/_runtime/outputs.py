"""Atomic output files: none is overwritten by accident, and none is left partly written."""

import contextlib
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

_temporary_directories: set[Path] = set()
_registry_lock = threading.Lock()


def check_writable(paths: Iterable[str | os.PathLike[str]], overwrite: bool = False) -> None:
    """Reject output paths that exist or cannot be written. Creates nothing."""
    for path in map(Path, paths):
        if path.is_dir():
            raise IsADirectoryError(f"cannot write {path}: it is a directory")
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(
                f"{path} exists: choose another name, or replace it with --overwrite "
                "(overwrite=True in Python)"
            )
        parent = next(parent for parent in path.resolve().parents if os.path.lexists(parent))
        if not parent.is_dir():
            raise NotADirectoryError(f"cannot write {path}: {parent} is not a directory")
        if not os.access(parent, os.W_OK | os.X_OK):
            raise PermissionError(f"cannot write {path}: {parent} is read-only")


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block raises no error.

    An existing file keeps its mode, and a symbolic link keeps pointing at the new content.
    """
    check_writable([path], overwrite)
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # In its own directory: once that is removed, no writer can create the file again.
    with create_temporary_directory(path.with_name(f".{uuid.uuid4().hex}.part")) as directory:
        yield directory / "output"
        check_writable([path], overwrite)  # Another process may have written it meanwhile.
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, directory / "output")
        (directory / "output").replace(path)


@contextlib.contextmanager
def create_temporary_directory(directory: Path, mode: int = 0o777) -> Iterator[Path]:
    """Create `directory`, and remove it with its contents when the block or the process ends."""
    try:
        with _registry_lock:
            _temporary_directories.add(directory)
            directory.mkdir(mode)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        with _registry_lock:  # At shutdown, a writer blocks here and reports no missing file.
            _temporary_directories.discard(directory)


def remove_temporary_directories() -> None:
    """Remove those of all threads and block new ones, for a process that is about to exit."""
    _registry_lock.acquire()
    for directory in list(_temporary_directories) * 2:  # A writer may race with the first pass.
        shutil.rmtree(directory, ignore_errors=True)
