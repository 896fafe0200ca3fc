import numpy as np
import pytest
from numba import njit

from texturekit._kernels import simd
from texturekit._kernels.simd import LANES, allocate_aligned, reduce_sum


def apply_all_operations(values, mask, minimum, maximum):
    first, second = simd.load(values, 3), simd.load_alternate(values, 21)
    with_nan = simd.select_lanes(simd.load(mask, 2), first, np.nan)
    results = (
        (first + second) * first - second * 0.5 + 2,
        simd.select_lanes(simd.load(mask, 1), minimum(first, second), 7.0),
        maximum(first, 0.0) + simd.broadcast_like(values, 1.5),
        minimum(with_nan, second) + maximum(with_nan, second),
        simd.sqrt(abs(first)) / second,
        simd.log(abs(second)),
    )
    out = np.zeros((LANES + 8, LANES), np.float64)
    for row, result in enumerate(results):
        simd.store(out, row * LANES, result)
    simd.store(out, 6 * LANES, simd.to_float32(first))
    simd.store_first(out, 7 * LANES, first, 3)
    simd.transpose_block(values, 2, out, 8 * LANES)
    return out, (reduce_sum(first), simd.reduce_min(first), simd.reduce_max(first))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_operations_equal_their_numpy_bodies(dtype):
    random = np.random.default_rng(0)
    arguments = random.normal(size=300).astype(dtype), random.integers(0, 3, 20, np.uint8)
    vector_extremes = njit(lambda a, b: min(a, b)), njit(lambda a, b: max(a, b))
    compiled = njit(apply_all_operations)(*arguments, *vector_extremes)
    plain = apply_all_operations(*arguments, np.fmin, np.fmax)
    for actual, expected in zip(compiled, plain, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


def test_log_has_float32_accuracy_and_is_finite_at_zero():
    @njit
    def compute_logs(values):
        for i in range(0, len(values), LANES):
            simd.store(values, i, simd.log(simd.load(values, i)))
        return values

    values = np.geomspace(1e-30, 1e30, 2**18).astype(np.float32)
    exact = np.log(values, dtype=np.float64)
    np.testing.assert_allclose(compute_logs(values), exact, rtol=1.5e-7, atol=6e-8)
    assert np.isfinite(compute_logs(np.zeros(LANES, np.float32))).all()


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [allocate_aligned(length, np.float32) for length in range(1, 20)]
    assert [(len(array), array.ctypes.data % 64) for array in arrays] == [
        (n, 0) for n in range(1, 20)
    ]
