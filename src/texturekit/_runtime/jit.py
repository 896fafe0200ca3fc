"""The only module that sets Numba's options.

Kernels are serial and release the GIL; `run_in_threads` is the only level of parallelism.
Numba's own `parallel=True` would kill forked children.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable
from numpy.typing import DTypeLike

from texturekit._runtime.kernel_cache import KernelCache
from texturekit._runtime.kernel_library import KernelLibrary, LeafLibrary
from texturekit._runtime.typing import Array

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Lets float sums vectorise, and keeps NaN and infinity meaningful.
_REASSOCIATION_FLAGS = {"reassoc", "contract", "nsz", "arcp"}
_UNSIGNED_DTYPES = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

# A child forked while another thread compiles would inherit the lock, and wait for it forever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel[Function: Callable[..., Any]](
    function: Function, *callees: Callable[..., Any]
) -> Function:
    """Compile `function` on first use, with exact float arithmetic, and cache it on disk.

    `callees` are the functions it calls that its module does not import.
    """
    return _create_dispatcher(function, callees)


def sum_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but floats may be reordered. Not for comparisons that decide a count."""
    return _create_dispatcher(function, fastmath=_REASSOCIATION_FLAGS)


def leaf_kernel[Function: Callable[..., Any]](
    function: Function, *callees: Callable[..., Any]
) -> Function:
    """Like `kernel`, if it neither makes nor returns an array. It compiles in half the time."""
    return _create_dispatcher(function, callees, _nrt=False)


def leaf_sum_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Both a `leaf_kernel` and a `sum_kernel`."""
    return _create_dispatcher(function, fastmath=_REASSOCIATION_FLAGS, _nrt=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels, CUDA ones too, call `function`. It stays a plain Python function."""
    return register_jitable(error_model="numpy", forceinline=True)(function)


def leaf[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, for a function that neither makes nor returns an array.

    Numba then skips counting references to its arguments, which is atomic and can cost more than
    the function itself.
    """
    return register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)


def as_readonly(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return a contiguous, read-only view or copy, so that a kernel compiles once per dtype."""
    array = np.ascontiguousarray(array, dtype)
    if array.flags.writeable:
        array = array.view()
        array.setflags(False)  # type: ignore[call-arg]  # Twice as fast as with a keyword.
    return array


def as_unsigned(values: Array) -> Array:
    """View values as unsigned integers, so that a kernel that copies them compiles once a size."""
    return values.view(_UNSIGNED_DTYPES[values.itemsize])


class _KernelDispatcher(CPUDispatcher):
    """Compiles under `NUMBA_DISABLE_JIT` too, which users set to debug their own functions.

    Kernels cannot run as Python: they use vector instructions, and small integers would wrap.
    """

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        library_class = KernelLibrary if self.targetoptions.get("_nrt", True) else LeafLibrary
        with (
            _pause_garbage_collection(),
            _replace_attribute(numba.config, "DISABLE_JIT", 0),
            _replace_attribute(self.targetctx.codegen(), "_library_class", library_class),
            _replace_attribute(CPUContext, "create_cfunc_wrapper", _skip_cfunc_wrapper),
        ):
            return super().compile(signature)


def _skip_cfunc_wrapper(context: Any, library: KernelLibrary, *_: Any) -> None:
    library.mark_link_only()


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The compiler allocates millions of objects, which would trigger many full collections."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _replace_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, callees: tuple[Callable[..., Any], ...] = (), **options: Any
) -> Function:
    # Numba checks only the kernel's own file, so a changed callee would leave stale code in
    # the cache. The cache's file name comes from the qualified name.
    modules = (each.__module__ for each in (function, *callees))
    function.__qualname__ += "_" + _hash_sources(*modules)
    compiled = _KernelDispatcher(function, targetoptions=_OPTIONS | {"fastmath": False} | options)
    # With no writable directory the kernel still works, and is compiled in each process.
    with contextlib.suppress(RuntimeError):
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


@functools.cache
def _hash_sources(*module_names: str) -> str:
    """Hash the modules' source with that of the package's modules they import from."""
    # What the cache itself imports is no part of any kernel.
    seen, pending = {KernelCache.__module__}, set(module_names)
    while pending:
        name = pending.pop()
        seen.add(name)
        for value in list(vars(sys.modules[name]).values()):  # Other threads may be importing.
            origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if str(origin).startswith("texturekit.") and origin not in seen:
                pending.add(origin)
    sources = (inspect.getsource(sys.modules[name]) for name in sorted(seen))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:8]
