"""The simulator runs Python, so only the real compiler can tell that a kernel compiles."""

from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda, types
from numba.cuda.cudadrv import nvvm

from texturekit._runtime.gpu import check_gpu
from texturekit.descriptors.patterns import cuda_kernels as kernels
from texturekit.descriptors.patterns import mappings, rules

pytestmark = pytest.mark.skipif(not nvvm.is_available(), reason="needs the CUDA toolkit")

HOPPER = 9, 0
IMAGES = types.uint8[::1], types.boolean[::1], types.UniTuple(types.int64, 2)
ROW, TABLE = types.float64[::1], types.float64[:, ::1]


@pytest.fixture
def compile_ptx(monkeypatch):
    gpu = SimpleNamespace(compute_capability=HOPPER)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    # As with device="cuda", `check_gpu` prepares the compiler. Its cache must not keep this result.
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    check_gpu.__wrapped__()
    return lambda kernel, *arguments: cuda.compile_ptx(kernel.py_func, arguments, cc=HOPPER)[0]


@pytest.mark.usefixtures("compile_ptx")
def test_check_gpu_leaves_numpy_unchanged():
    assert not hasattr(np, "row_stack")


@pytest.mark.parametrize(
    ("rule", "mapping"),
    [
        (rules.compute_lbp_codes, "u2"),
        (rules.compute_ltp_codes, "ri"),
        (rules.compute_clbp_codes, "riu2"),
    ],
)
def test_histogram_kernel_compiles_with_shared_atomics(compile_ptx, rule, mapping):
    kernel = kernels.build_histogram_kernel(
        rule, mappings.MAPPERS[mapping], 8, 1, ((0, 1, 0, 0),), 59, True
    )
    argument_types = ROW, types.uint32[::1], types.float64, TABLE, types.uint32[:, ::1]
    assert "atom.shared" in compile_ptx(kernel, *IMAGES, *argument_types)


def test_reduction_kernels_compile(compile_ptx):
    assert ".entry" in compile_ptx(kernels.build_contrast_kernel(8, 1), *IMAGES, ROW, TABLE)
    assert ".entry" in compile_ptx(kernels.compute_statistics, *IMAGES, TABLE)


@pytest.mark.parametrize("dtype", [types.uint8, types.int32, types.float32], ids=str)
def test_gather_grey_compiles(compile_ptx, dtype):
    assert ".entry" in compile_ptx(kernels.gather_grey, dtype[:, :, :, :], types.int64, dtype[::1])
