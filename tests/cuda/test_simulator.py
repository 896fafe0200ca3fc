import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import cuda

import texturekit as tk

pytestmark = pytest.mark.skipif(cuda.is_available(), reason="test_counts.py runs on the GPU")


def test_count_tests_pass_in_simulator():
    test_file = Path(__file__).with_name("test_counts.py")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test_file],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    assert " passed" in process.stdout


def test_cuda_device_without_gpu_raises():
    with pytest.raises(ValueError, match="no CUDA GPU"):
        tk.LBP(device="cuda")(np.zeros((5, 5)))
