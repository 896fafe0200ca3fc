"""The on-disk kernel cache. Reloading a module simulates a new process."""

import errno
import importlib.util
import os
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from texturekit._runtime import jit

SOURCE = """
from texturekit._runtime.jit import kernel

@kernel
def last(values):
    return values[-1]
"""
BYTES, FLOATS = np.array([1, 2], np.uint8), np.array([0.5, 1.5])


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def reload_kernel():
        spec = importlib.util.spec_from_file_location("toy", tmp_path / "toy.py")
        monkeypatch.setitem(sys.modules, "toy", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["toy"])
        return sys.modules["toy"].last

    return reload_kernel


def list_cache_files(kernel):
    return sorted(Path(kernel.stats.cache_path).iterdir())


def test_concurrent_builds_are_both_cached(load_kernel, monkeypatch):
    """`second` compiles and saves just before `first` renames its cache file."""
    first, second, replace = load_kernel(), load_kernel(), os.replace

    def replace_after_second_build(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert second(FLOATS) == 1.5
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_after_second_build)
    assert first(BYTES) == 2
    later = load_kernel()
    assert (later(BYTES), later(FLOATS)) == (2, 1.5)
    assert later.stats.cache_hits.total() == 2


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:-2000] + bytes(1000) + own[-1000:],
        lambda own, other: other,
    ],
    ids=["empty", "truncated", "zeroed", "swapped"],
)
def test_corrupt_cache_file_is_recompiled_and_replaced(load_kernel, corrupt):
    kernel = load_kernel()
    kernel(BYTES)
    [path] = list_cache_files(kernel)
    kernel(FLOATS)
    [other] = set(list_cache_files(kernel)) - {path}
    path.write_bytes(corrupt(path.read_bytes(), other.read_bytes()))
    for hit_count in (0, 1):
        kernel = load_kernel()
        assert kernel(BYTES) == 2
        assert kernel.stats.cache_hits.total() == hit_count


def test_full_disk_does_not_fail_call(load_kernel, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    kernel = load_kernel()
    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert kernel(BYTES) == 2
    assert list_cache_files(kernel) == []


def test_user_functions_can_call_overloads_compiled_for_a_kernel():
    @jit.inline
    def sum_repeated(value, count):
        return np.repeat(value, count).sum()

    def call_overload(value):
        return sum_repeated(value, 3)

    assert jit.kernel(call_overload)(np.int16(5)) == 15
    assert numba.njit(call_overload)(np.int16(7)) == 21
    assert numba.cfunc("int64(int16)")(call_overload).ctypes(9) == 27
