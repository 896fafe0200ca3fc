import numpy as np
import pytest

from texturekit._kernels.fourier import allocate_workspace, run_transform
from texturekit._kernels.fourier_plans import plan_transforms
from texturekit._kernels.simd import LANES


@pytest.mark.parametrize("lengths", [range(2, 140), [243, 480, 509, 512, 523, 625, 1001, 4099]])
def test_run_transform_matches_numpy(lengths):
    rng = np.random.default_rng(0)
    for length in lengths:
        limits = length // 2, length // 4, length // 8
        for limit, plan in zip(limits, plan_transforms(length, limits), strict=True):
            parts = rng.standard_normal((2, length, LANES), np.float32)
            parts[:, np.abs(np.arange(length) - length // 2) > limit] = 0
            work = allocate_workspace(plan.workspace_size)
            for array, part in zip(work, parts, strict=False):
                array[:] = np.nan
                array[: part.size] = part.ravel()
            run_transform(plan, work)
            real, imaginary = (each[plan.output_offset :][: length * LANES] for each in work[:2])
            spectrum = np.fft.ifftshift(parts[0].astype(float) + 1j * parts[1], 0)
            expected = np.fft.fftshift(np.fft.ifft(spectrum, axis=0, norm="forward"), 0).ravel()
            tolerance = 1e-6 * np.abs(expected).max()
            np.testing.assert_allclose(real + 1j * imaginary, expected, rtol=0, atol=tolerance)
