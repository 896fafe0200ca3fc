"""IBSI's configuration D on its CT phantom, from the NIfTI files to all features, in a new process
with a warm kernel cache. The baseline only imports NumPy, Numba, scikit-learn and SimpleITK and
reads the two files, so a speed-up of 0.33 means three times its cost. The second row compares a
lesion in a scan of 512 x 512 x 600 voxels with NumPy's sum over that scan."""

import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import texturekit as tk
from benchmarks.harness import Row, get_data_directory, run_python

TITLE = "Volumes"

CONFIGURATION_D = """
import sys
import texturekit as tk

radiomics = tk.Radiomics(
    spacing=2, outlier_sigma=3, binning="min-max", levels=32, aggregation="3d-merged"
)
print(radiomics(sys.argv[1], mask=sys.argv[2])[0])
"""
READING = """
import sys
import numba, numpy, SimpleITK, sklearn.base

for path in sys.argv[1:]:
    SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
"""
EXPECTED_MEAN = -23.5  # As published by IBSI.


def iter_rows():
    if "TEXTUREKIT_DATA" in os.environ:
        yield from iter_phantom_rows()
    else:
        print("volumes: set TEXTUREKIT_DATA to the directory with ibsi.tar.gz")
    voxels = np.random.default_rng(0).integers(-1000, 1000, (600, 512, 512), np.int16)
    mask = np.zeros(voxels.shape, np.uint8)
    mask[300:320, 200:230, 100:130] = 1
    volume, radiomics = tk.Volume(voxels, (1.5, 0.8, 0.8)), tk.Radiomics(spacing=1)
    label = "Resampling and 136 features of a lesion of 18,000 voxels"
    yield Row(label, "one sum of the scan", lambda: radiomics(volume, mask), voxels.sum)


def iter_phantom_rows():
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(get_data_directory() / "ibsi.tar.gz") as archive:
            archive.extractall(directory, filter="data")
        root = Path(directory, "ibsi/ct_phantom/nifti")
        paths = root / "image/phantom.nii.gz", root / "mask/mask.nii.gz"

        def run_configuration():
            mean = float(run_python("-c", CONFIGURATION_D, *paths))
            np.testing.assert_allclose(mean, EXPECTED_MEAN, atol=0.05)

        def run_reading():
            run_python("-c", READING, *paths)

        label = "Configuration D in a new process"
        yield Row(label, "imports and reading", run_configuration, run_reading, 0.334)
