"""The disk cache of compiled kernels, safe for processes that start together.

Numba numbers a kernel's builds and lists them in an index that it rewrites without a lock. Two
processes that compile for different dtypes can take the same number, and later ones then load the
wrong code. Here a build's file is named after a hash of its key, so there is no index.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from texturekit._runtime.outputs import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Numba's cache in the directory that Numba chooses, with one file per build."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.rpartition(".")[2]
        self._cache_file = BuildFiles(Path(self.cache_path), f"{module}.{function.__qualname__}")

    def save_overload(self, signature: Any, build: Any) -> None:
        """Store a build if that is possible. A full disk must not fail the call."""
        with contextlib.suppress(OSError):
            super().save_overload(signature, build)


class BuildFiles:
    """The builds of one kernel. A key holds the argument types, the processor and the code."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.name = directory, name

    def save(self, key: Any, build: Any) -> None:
        """Write the checksum of a build, then the build."""
        content = dumps((key, build))
        with write_atomically(self._get_path(key), overwrite=True) as temporary_path:
            temporary_path.write_bytes(_compute_checksum(content) + content)

    def load(self, key: Any) -> Any:
        """Return the build, or None if it is missing or damaged, so that it is compiled again."""
        try:
            stored = self._get_path(key).read_bytes()
        except OSError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        if _compute_checksum(content) != stored[:_CHECKSUM_BYTES]:
            return None
        stored_key, build = pickle.loads(content)
        return build if stored_key == key else None  # Unequal types may have equal reprs.

    def _get_path(self, key: Any) -> Path:
        target = repr((key, numba.__version__, sys.implementation.cache_tag))
        return self.directory / f"{self.name}.{_compute_checksum(target.encode()).hex()[:16]}.nbc"


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
